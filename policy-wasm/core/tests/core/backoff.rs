use proptest::prelude::*;
use rampmeter_core::{Backoff, Jitter, SECOND, jitter};

const SDK: Backoff =
    Backoff { base: SECOND, cap: 20 * SECOND, jitter: Jitter::Full, max_attempts: 10 };

proptest! {
    #![proptest_config(ProptestConfig::with_cases(512))]

    #[test]
    fn delays_stay_within_their_bounds(base: u64, cap: u64, failure in prop_oneof![0..70u32, any::<u32>()], seed: u64) {
        let delay = |jitter| Backoff { base, cap, jitter, max_attempts: u32::MAX }.delay(failure.min(u32::MAX - 2), seed).unwrap();
        let ceiling = (u128::from(base) << failure.min(64)).min(cap.into()) as u64;
        prop_assert!(delay(Jitter::Full) <= ceiling);
        prop_assert!((ceiling / 2..=ceiling).contains(&delay(Jitter::Equal)));
        prop_assert!((base.min(cap)..=cap).contains(&delay(Jitter::Decorrelated)));
    }

    #[test]
    fn a_decorrelated_delay_is_at_most_three_times_the_last(seed: u64, failure in 0..8u32) {
        let backoff = Backoff { jitter: Jitter::Decorrelated, ..SDK };
        prop_assert!(backoff.delay(failure + 1, seed).unwrap() <= 3 * backoff.delay(failure, seed).unwrap());
    }
}

#[test]
fn three_attempts_have_two_delays() {
    let backoff = Backoff { max_attempts: 3, ..SDK };
    assert_eq!([0, 1, 2].map(|failure| backoff.delay(failure, 1).is_some()), [true, true, false]);
}

#[test]
fn full_jitter_averages_half_of_a_ceiling_that_doubles_up_to_the_cap() {
    for (failure, ceiling) in [(0, 1.0), (1, 2.0), (4, 16.0), (5, 20.0), (8, 20.0)] {
        let total: u64 = (0..4_000).map(|seed| SDK.delay(failure, seed).unwrap()).sum();
        let mean = total as f64 / 4_000.0 / SECOND as f64;
        assert!((mean / ceiling - 0.5).abs() < 0.02, "{mean} after failure {failure}");
    }
}

#[test]
fn consecutive_seeds_spread_evenly() {
    let mut tenths = [0; 10];
    (0..10_000).for_each(|seed| tenths[(jitter(10 * SECOND - 1, seed) / SECOND) as usize] += 1);
    assert!(tenths.iter().all(|count| (880..1_120).contains(count)), "{tenths:?}");
}
