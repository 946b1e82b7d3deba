use std::num::NonZeroU32;
use std::time::Duration;

use governor::RateLimiter;
use governor::clock::{Clock, FakeRelativeClock};
use proptest::prelude::*;
use rampmeter_core::{Bucket, Decision, Nanos, Quota, SECOND};
use rampmeter_quota::{Limit, MAX_BURST, MAX_PERIOD_SECONDS, MAX_REFILL};

fn limits(burst: u32, refill: u32, period: u32) -> impl Strategy<Value = Limit> {
    (1..=burst, 1..=refill, 1..=period, 1..=100u32).prop_map(
        |(burst, refill, period_seconds, share_percent)| Limit {
            period_seconds,
            share_percent,
            ..Limit::new(burst, refill)
        },
    )
}

fn usual() -> impl Strategy<Value = Limit> {
    limits(400, 100, 3)
}

fn quota(limit: Limit) -> Quota {
    Quota::new(limit).unwrap()
}

/// Each is the time since the last request, and a cost.
fn requests() -> impl Strategy<Value = Vec<(Nanos, u32)>> {
    prop::collection::vec((prop_oneof![Just(0), 0..SECOND / 10, 0..10 * SECOND], 1..40u32), 1..80)
}

/// Checks every window by the definition of a bucket, in exact fractions.
fn assert_fits(limit: Limit, grants: &[(Nanos, u32)]) {
    let scale = u128::from(limit.period_seconds) * u128::from(SECOND) * 100;
    for (index, &(from, _)) in grants.iter().enumerate() {
        let mut taken = 0;
        for &(to, cost) in &grants[index..] {
            taken += u128::from(cost);
            let regained = u128::from(to - from) * u128::from(limit.refill * limit.share_percent);
            assert!(taken * scale <= u128::from(limit.shared_burst()) * scale + regained);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(256))]

    #[test]
    fn no_window_of_grants_exceeds_the_bucket_even_if_time_goes_backwards(
        limit in usual(),
        requests in requests(),
        setbacks in prop::collection::vec(prop_oneof![3 => Just(0), 1 => 0..20 * SECOND], 80),
    ) {
        let (mut bucket, mut now, mut grants) = (Bucket::full(quota(limit)), 100 * SECOND, Vec::new());
        for ((step, cost), setback) in requests.into_iter().zip(setbacks) {
            now += step;
            if bucket.take(now - setback, cost) == Decision::Granted {
                grants.push((now - setback, cost));
            }
        }
        grants.sort_unstable();
        assert_fits(limit, &grants);
    }

    #[test]
    fn a_promised_wait_is_exact(limit in usual(), requests in requests()) {
        let (mut bucket, mut now) = (Bucket::full(quota(limit)), 0);
        for (step, cost) in requests {
            now += step;
            match bucket.take(now, cost) {
                Decision::Wait(wait) => {
                    prop_assert_eq!(bucket.take(now + wait - 1, cost), Decision::Wait(1));
                    now += wait;
                    prop_assert_eq!(bucket.take(now, cost), Decision::Granted);
                }
                decision => prop_assert_eq!(decision == Decision::NeverFits, cost > limit.shared_burst()),
            }
        }
    }

    #[test]
    fn agrees_with_governor(limit in usual(), requests in requests()) {
        let (quota, clock) = (quota(limit), FakeRelativeClock::default());
        let theirs = governor::Quota::with_period(Duration::from_nanos(quota.interval())).unwrap();
        let theirs = theirs.allow_burst(NonZeroU32::new(quota.burst()).unwrap());
        let oracle = RateLimiter::direct_with_clock(theirs, clock.clone());
        let (mut bucket, mut now) = (Bucket::full(quota), 0);
        for (step, cost) in requests {
            now += step;
            clock.advance(Duration::from_nanos(step));
            let expected = match oracle.check_n(NonZeroU32::new(cost).unwrap()) {
                Ok(Ok(())) => Decision::Granted,
                Ok(Err(later)) => Decision::Wait(later.wait_time_from(clock.now()).as_nanos() as u64),
                Err(_) => Decision::NeverFits,
            };
            prop_assert_eq!(bucket.take(now, cost), expected);
        }
    }

    #[test]
    fn nothing_overflows(
        first in limits(MAX_BURST, MAX_REFILL, MAX_PERIOD_SECONDS),
        second in prop_oneof![
            limits(MAX_BURST, 2, MAX_PERIOD_SECONDS),
            Just(Limit { period_seconds: MAX_PERIOD_SECONDS, share_percent: 1, ..Limit::new(MAX_BURST, 1) }),
        ],
        steps in prop::collection::vec((prop_oneof![any::<u64>(), Just(u64::MAX), Just(0)], any::<u32>(), 0..4u8), 20),
    ) {
        let mut bucket = Bucket::full(quota(first));
        for (now, cost, operation) in steps {
            match operation {
                0 => drop(bucket.take(now, cost % (bucket.quota().burst() + 2))),
                1 => bucket.charge(now, cost),
                2 => bucket.drain_until(now),
                _ => bucket.set_quota(now, quota(if cost % 2 == 0 { first } else { second })),
            }
            prop_assert!(bucket.tokens(now) <= bucket.quota().burst());
        }
    }

    #[test]
    fn a_change_of_quota_hands_out_no_fresh_burst(old in usual(), new in usual(), spent in 0..400u32) {
        let mut bucket = Bucket::full(quota(old));
        bucket.charge(SECOND, spent);
        let before = bucket.tokens(SECOND);
        bucket.set_quota(SECOND, quota(new));
        prop_assert_eq!(bucket.tokens(SECOND), before.min(new.shared_burst()));
    }
}

#[test]
fn unasked_calls_never_leave_a_debt() {
    let mut bucket = Bucket::full(quota(Limit::new(10, 10)));
    bucket.charge(0, 1_000);
    assert_eq!((bucket.tokens(0), bucket.tokens(SECOND)), (0, 10));
}

#[test]
fn a_share_never_rounds_a_bucket_down_to_nothing() {
    let mut bucket = Bucket::full(quota(Limit { share_percent: 1, ..Limit::per_second(3) }));
    assert_eq!(bucket.take(0, 1), Decision::Granted);
    assert_eq!(bucket.take(0, 1), Decision::Wait(33_333_333_334));
}

#[test]
fn rejects_a_zero_rate_by_name() {
    assert_eq!(
        Quota::new(Limit::new(5, 0)).unwrap_err().to_string(),
        "refill must be from 1 to 1000000"
    );
}
