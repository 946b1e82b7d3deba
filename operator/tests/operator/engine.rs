//! The engine's slower duties, which a real cluster would take minutes to show.

use rampmeter::metrics::Metrics;
use rampmeter::pacing::{Applicant, Command, Engine, PodWrite, Setup, Source};
use rampmeter_api::fit::Fit;
use rampmeter_api::marks::{self, Holding};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::{Nanos, Program, SECOND};
use serde_json::{Value, json};

pub const START: Nanos = 1_800_000_000 * SECOND;

/// A leader whose default pool has a bucket of one token an hour for `db:Connect`.
pub fn leader() -> Engine {
    static PROGRAM: std::sync::LazyLock<Program> =
        std::sync::LazyLock::new(|| Program::built_in().unwrap());
    let setup = Setup {
        program: PROGRAM.clone(),
        fallback: None,
        waiter_image: "waiter".into(),
        farewell: false,
        seed: 1,
    };
    let mut engine = Engine::new(START, setup, Metrics::default());
    let bucket = json!({"name": "db", "burst": 1, "refill": 1, "periodSeconds": 3600, "actions": ["db:Connect"]});
    let spec = serde_json::from_value(json!({"buckets": [bucket]})).unwrap();
    engine.set_pool(START, "default", Some(QuotaPool::new("default", spec)));
    engine.set_leading(START, true);
    engine
}

/// The writes of the next `seconds`, each with the second that it was made in.
pub fn writes(engine: &mut Engine, seconds: u64) -> Vec<(u64, PodWrite)> {
    let (mut now, mut writes) = (START, Vec::new());
    while now < START + seconds * SECOND {
        let tick = engine.tick(now, 32);
        for command in tick.commands {
            if let Command::Write(write) = command {
                writes.push(((now - START) / SECOND, write));
            }
        }
        now = tick.wake_at.unwrap_or(Nanos::MAX);
    }
    writes
}

pub fn show(engine: &mut Engine, pod: Value) {
    engine.pod_seen(START, &serde_json::from_value(pod).unwrap(), Source::Watch);
}

fn set_policy(engine: &mut Engine, spec: Value) {
    engine.set_policy(
        START,
        "shop",
        "app",
        Some(ThrottlePolicy::new("app", serde_json::from_value(spec).unwrap())),
    );
}

fn applicant() -> Applicant<'static> {
    Applicant {
        namespace: "shop",
        labels: Default::default(),
        fit: Fit::of(&json!({})),
        held_by: None,
    }
}

/// A pod whose waiter has run for `seconds`, on the bucket that has no token for an hour.
fn waiter(seconds: u64, deadline_ms: &str) -> Value {
    let stamp = json!({"policy": "app", "pool": "default", "calls": {"db:Connect": 1}, "maxWaitSeconds": 1000});
    let running = json!({"startedAt": rampmeter::clock::timestamp(START - seconds * SECOND)});
    json!({
        "metadata": {
            "uid": "1",
            "labels": {marks::HOLD_LABEL: "waiter"},
            "annotations": {marks::STAMP_ANNOTATION: stamp.to_string(), marks::DEADLINE_ANNOTATION: deadline_ms},
        },
        "spec": {"initContainers": [{"name": "rampmeter-wait", "args": marks::Role::Wait.args()}]},
        "status": {"initContainerStatuses": [{"name": "rampmeter-wait", "state": {"running": running}}]},
    })
}

#[test]
fn a_waiters_deadline_is_pushed_back_in_time_and_twice_over_until_max_wait() {
    let mut engine = leader();
    show(&mut engine, waiter(0, "50000"));
    let mut deadlines = Vec::new();
    for second in 0..1_000 {
        let now = START + second * SECOND;
        for command in engine.tick(now, 32).commands {
            let Command::Write(write) = command else { continue };
            let deadline = write.annotations[0].1.clone().unwrap();
            engine.pod_seen(
                now,
                &serde_json::from_value(waiter(0, &deadline)).unwrap(),
                Source::Watch,
            );
            deadlines.push((second, deadline.parse::<u64>().unwrap()));
        }
    }
    assert_eq!(deadlines[..4], [(25, 100_000), (30, 100_001), (76, 200_002), (81, 200_003)]);
    assert_eq!((deadlines.len(), deadlines[9].1), (10, 1_000_001));
}

#[test]
fn an_extension_counts_from_the_waiters_start_and_is_repeated_until_it_shows() {
    let mut engine = leader();
    show(&mut engine, waiter(20, "50000"));
    let seconds: Vec<_> = writes(&mut engine, 21).iter().map(|(second, _)| *second).collect();
    assert_eq!(seconds, [5, 10, 15, 20]);
}

#[test]
fn a_new_process_counts_max_wait_from_creation_unless_another_gate_came_between() {
    for (generation, released_at) in [(1, 400), (2, 1_000)] {
        let mut engine = leader();
        let stamp = json!({"policy": "app", "pool": "default", "calls": {"db:Connect": 1}, "maxWaitSeconds": 1000});
        let pod = json!({
            "metadata": {
                "generation": generation,
                "creationTimestamp": rampmeter::clock::timestamp(START - 600 * SECOND),
                "annotations": {marks::STAMP_ANNOTATION: stamp.to_string()},
            },
            "spec": {"schedulingGates": [{"name": marks::GATE}]},
        });
        engine.pod_seen(START, &serde_json::from_value(pod).unwrap(), Source::List);
        assert_eq!(writes(&mut engine, 1_001)[0].0, released_at);
    }
}

#[test]
fn gated_pods_of_one_second_go_in_the_order_of_their_arrival() {
    let mut engine = leader();
    let stamp = json!({"policy": "app", "pool": "default", "calls": {"ssm:GetParameter": 1}, "maxWaitSeconds": 1000});
    let uids: Vec<_> = (0..10).map(|it| it.to_string()).collect();
    for (ahead, uid) in (0..10).rev().zip(&uids) {
        let pod = json!({
            "metadata": {
                "uid": uid,
                "creationTimestamp": rampmeter::clock::timestamp(START - SECOND),
                "annotations": {marks::STAMP_ANNOTATION: stamp.to_string()},
            },
            "spec": {"schedulingGates": [{"name": marks::GATE}]},
        });
        let seen = START - ahead * SECOND / 100;
        engine.pod_seen(seen, &serde_json::from_value(pod).unwrap(), Source::Watch);
    }
    let released: Vec<_> = writes(&mut engine, 2).into_iter().map(|(_, it)| it.pod.uid).collect();
    assert_eq!(released, uids);
}

#[test]
fn a_new_pod_is_observed_even_if_a_census_shows_it_first() {
    let mut engine = leader();
    set_policy(
        &mut engine,
        json!({"selector": {}, "startupCalls": {"rds:Any": 1}, "mode": "Observe"}),
    );
    for (uid, age) in [("new", 1), ("old", 60)] {
        let created = rampmeter::clock::timestamp(START - age * SECOND);
        let pod =
            json!({"metadata": {"uid": uid, "namespace": "shop", "creationTimestamp": created}});
        engine.pod_seen(START, &serde_json::from_value(pod).unwrap(), Source::Census);
    }
    writes(&mut engine, 1);
    let (.., status) = engine.report(START + SECOND).policies.remove(0);
    assert_eq!(status.observed.map(|it| it.pods), Some(1));
}

#[test]
fn a_gate_with_no_stamp_is_removed_at_once() {
    let mut engine = leader();
    show(
        &mut engine,
        json!({"metadata": {"uid": "1"}, "spec": {"schedulingGates": [{"name": marks::GATE}]}}),
    );
    assert!(matches!(&writes(&mut engine, 1)[..], [(0, PodWrite { remove_gate: true, .. })]));
}

#[test]
fn auto_gates_half_a_burst_and_gives_a_herd_waiters_whose_deadlines_spread() {
    let mut engine = leader();
    set_policy(&mut engine, json!({"selector": {}, "startupCalls": {"ssm:GetParameter": 4}}));
    let tickets: Vec<_> =
        (0..104).map(|_| engine.admit(START, &applicant(), true, false).unwrap()).collect();
    assert_eq!(tickets.iter().position(|it| it.holding == Holding::Waiter), Some(4));
    let deadlines: Vec<_> = tickets[4..].iter().map(|it| it.deadline.unwrap()).collect();
    assert!(deadlines.is_sorted() && deadlines[99] - deadlines[0] > 25 * SECOND, "{deadlines:?}");

    // None of them was ever created.
    assert_eq!(
        engine.admit(START + 6 * SECOND, &applicant(), true, false).unwrap().holding,
        Holding::Gate
    );
}

#[test]
fn with_no_live_leader_nothing_new_is_gated() {
    let mut engine = leader();
    set_policy(
        &mut engine,
        json!({"selector": {}, "startupCalls": {"ssm:GetParameter": 4}, "hold": "SchedulingGate"}),
    );
    assert_eq!(engine.admit(START, &applicant(), false, false).unwrap().holding, Holding::Waiter);
    assert_eq!(
        engine.admit(
            START,
            &Applicant { fit: Fit::of(&json!({"os": {"name": "windows"}})), ..applicant() },
            false,
            false
        ),
        None
    );
}

#[test]
fn nothing_is_kept_of_pods_that_no_policy_selects() {
    let mut engine = leader();
    set_policy(&mut engine, json!({"selector": {"matchLabels": {"app": "a"}}, "jitterSeconds": 1}));
    for app in ["a", "b"] {
        show(
            &mut engine,
            json!({"metadata": {"uid": app, "namespace": "shop", "labels": {"app": app}}}),
        );
    }
    assert_eq!(["a", "b"].map(|uid| engine.is_tracking(rampmeter::pod::id_of(uid))), [true, false]);
}
