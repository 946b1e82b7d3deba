//! The engine's slower duties, which a real cluster would take minutes to show.

use rampmeter::metrics::Metrics;
use rampmeter::pacing::{Applicant, Command, Engine, PodWrite, Setup, Source};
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
        can_gate: true,
        can_wait: true,
        mounts_secrets: false,
        held_by: None,
    }
}

#[test]
fn a_waiters_deadline_is_pushed_back_in_time_and_with_few_writes_until_max_wait() {
    let mut engine = leader();
    let stamp = json!({"policy": "app", "pool": "default", "calls": {"db:Connect": 1}, "maxWaitSeconds": 1000});
    show(
        &mut engine,
        json!({
            "metadata": {
                "uid": "1",
                "labels": {marks::HOLD_LABEL: "waiter"},
                "annotations": {marks::STAMP_ANNOTATION: stamp.to_string(), marks::DEADLINE_ANNOTATION: "50000"},
            },
            "spec": {"initContainers": [{"name": "rampmeter-wait", "args": marks::Role::Wait.args()}]},
            "status": {"initContainerStatuses": [{"name": "rampmeter-wait", "state": {"running": {}}}]},
        }),
    );
    let writes = writes(&mut engine, 1_001);
    let release = writes.iter().position(|(_, write)| write.is_release).unwrap();
    let mut deadline = 50;
    for (second, write) in &writes[..release] {
        assert!(second + 20 < deadline);
        deadline = write.annotations[0].1.as_ref().unwrap().parse::<u64>().unwrap() / 1_000;
    }
    assert_eq!((release, deadline, writes[release].0), (5, 1_000, 1_000));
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
        engine.admit(START, &Applicant { can_wait: false, ..applicant() }, false, false),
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
