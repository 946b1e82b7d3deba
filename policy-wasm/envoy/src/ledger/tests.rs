//! The ledger in virtual time.

use proptest::prelude::*;
use rampmeter_core::{MILLISECOND, SECOND};

use super::Admission::{Hold, Pass, Refuse};
use super::*;

const START: Nanos = 1_000_000 * SECOND;

/// Buckets as name, burst, seconds for each token, and action.
fn config(max_wait: u32, buckets: &[(&str, u32, u32, &str)]) -> Config {
    let buckets: Vec<_> = buckets
        .iter()
        .map(|(name, burst, period, action)| {
            serde_json::json!({
                "name": name, "burst": burst, "refill": 1, "periodSeconds": period,
                "actions": [format!("db:{action}")],
            })
        })
        .collect();
    let json =
        serde_json::json!({"sharePercent": 100, "maxWaitSeconds": max_wait, "buckets": buckets});
    Config::parse(json.to_string().as_bytes()).unwrap()
}

fn started() -> Ledger {
    let mut ledger = Ledger::default();
    ledger.advance(START);
    ledger
}

fn call(ledger: &mut Ledger, config: &Config, action: &str) -> Admission {
    ledger.admit(config, config.charge("db", Some(action)).unwrap())
}

fn waiting_at(ledger: &mut Ledger, time: Nanos) -> Vec<Ticket> {
    ledger.advance(START + time);
    ledger.serve();
    ledger.queue.iter().map(|&(ticket, _)| ticket).collect()
}

#[test]
fn passes_the_burst_holds_in_order_and_refuses_past_the_wait() {
    let (config, mut ledger) = (config(2, &[("db", 2, 1, "*")]), started());
    let admissions = [(); 5].map(|()| call(&mut ledger, &config, "Get"));
    assert_eq!(admissions, [Pass, Pass, Hold(3), Hold(4), Refuse(3 * SECOND)]);
    assert_eq!(ledger.serve(), SECOND);
    assert_eq!(waiting_at(&mut ledger, SECOND - 1), [3, 4]);
    assert_eq!(waiting_at(&mut ledger, SECOND), [4]);
}

#[test]
fn refuses_past_the_queue_limit_of_that_bucket_alone() {
    let config = config(3_600, &[("get", 1, 1, "Get"), ("put", 1, 1, "Put")]);
    let mut ledger = started();
    for _ in 0..=MAX_WAITING {
        assert!(!matches!(call(&mut ledger, &config, "Get"), Refuse(_)));
    }
    assert_eq!(call(&mut ledger, &config, "Get"), Refuse(1_001 * SECOND));
    assert_eq!(call(&mut ledger, &config, "Put"), Pass);
}

#[test]
fn a_cancelled_ticket_costs_nothing() {
    let (config, mut ledger) = (config(9, &[("db", 1, 1, "*")]), started());
    assert_eq!([(); 3].map(|()| call(&mut ledger, &config, "Get")), [Pass, Hold(2), Hold(3)]);
    assert_eq!(ledger.cancel(2), Some(2 * SECOND));
    assert!(waiting_at(&mut ledger, SECOND).is_empty());
    assert_eq!(ledger.cancel(3), None);
}

#[test]
fn a_call_that_needs_two_buckets_neither_blocks_nor_starves() {
    let config = config(60, &[("all", 3, 2, "*"), ("put", 1, 5, "Put")]);
    let mut ledger = started();
    let admissions = ["Put", "Put", "Get", "Get", "Get", "Get"];
    let admissions = admissions.map(|action| call(&mut ledger, &config, action));
    assert_eq!(admissions, [Pass, Hold(2), Pass, Hold(4), Hold(5), Hold(6)]);
    assert_eq!(waiting_at(&mut ledger, 4 * SECOND), [2, 6]);
    assert_eq!(waiting_at(&mut ledger, 5 * SECOND), [6]);
}

#[test]
fn no_change_of_configuration_hands_out_a_burst() {
    let mut ledger = started();
    assert_eq!(call(&mut ledger, &config(0, &[("db", 1, 1, "*")]), "Get"), Pass);
    let names = (0..100).map(|count| format!("renamed-{count}"));
    for name in ["db".to_owned()].into_iter().chain(names) {
        let raised = config(0, &[(&name, 50, 1, "*")]);
        assert_eq!(call(&mut ledger, &raised, "Get"), Refuse(SECOND), "{name}");
    }
    assert_eq!(ledger.slots.len(), MAX_SLOTS);
}

#[test]
fn a_clock_that_steps_back_stalls_nobody() {
    let (config, mut ledger) = (config(9, &[("db", 1, 1, "*")]), started());
    assert_eq!([(); 2].map(|()| call(&mut ledger, &config, "Get")), [Pass, Hold(2)]);
    ledger.advance(0);
    ledger.advance(SECOND);
    ledger.serve();
    assert!(!ledger.is_waiting(2));
}

#[test]
fn throttling_pauses_a_bucket_once_and_it_recovers() {
    let (config, mut ledger) = (config(0, &[("db", 5, 1, "*")]), started());
    let charge = config.charge("db", None).unwrap();
    assert!(ledger.throttled(&config, charge, START));
    assert!(!ledger.throttled(&config, charge, START));
    assert!(matches!(ledger.admit(&config, charge), Refuse(wait) if wait > SECOND));
    ledger.advance(START + 60 * SECOND);
    assert_eq!([(); 5].map(|()| ledger.admit(&config, charge)), [Pass; 5]);
}

proptest! {
    #[test]
    fn grants_in_order_within_the_quota_and_survives_encoding(
        burst in 1..6u32,
        gaps in prop::collection::vec(0..1_500u64, 1..60),
    ) {
        let (config, mut ledger) = (config(3_600, &[("db", burst, 1, "*")]), started());
        let (mut time, mut grants) = (0, Vec::new());
        for (calls, gap) in (1..).zip(gaps) {
            time += gap * MILLISECOND;
            ledger.advance(START + time);
            call(&mut ledger, &config, "Get");
            let waiting = waiting_at(&mut ledger, time);
            grants.resize(calls - waiting.len(), time);
            prop_assert!(waiting.into_iter().eq(grants.len() as u64 + 1..=calls as u64));
            prop_assert_eq!(Ledger::decode(&ledger.encode()), Some(ledger.clone()));
        }
        for (first, from) in grants.iter().enumerate() {
            for (count, to) in (1..).zip(&grants[first..]) {
                prop_assert!(count <= u64::from(burst) + (to - from) / SECOND);
            }
        }
    }

    #[test]
    fn damaged_bytes_are_refused_or_mean_what_they_say(
        at in any::<prop::sample::Index>(),
        byte in any::<u8>(),
        cut in 0..20usize,
    ) {
        let (config, mut ledger) = (config(9, &[("db", 1, 1, "*")]), started());
        for _ in 0..3 {
            call(&mut ledger, &config, "Get");
        }
        let mut bytes = ledger.encode();
        *at.get_mut(&mut bytes) = byte;
        bytes.truncate(bytes.len() - cut.saturating_sub(16));
        if let Some(mut damaged) = Ledger::decode(&bytes) {
            prop_assert_eq!(damaged.encode(), bytes);
            call(&mut damaged, &config, "Get");
        }
    }
}
