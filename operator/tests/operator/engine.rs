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
    show_at(engine, START, pod);
}

fn show_at(engine: &mut Engine, now: Nanos, pod: Value) {
    engine.pod_seen(now, &serde_json::from_value(pod).unwrap(), Source::Watch);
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

/// `db:Connect` has no token for an hour.
fn stamp(action: &str, calls: u32) -> String {
    json!({"policy": "app", "pool": "default", "calls": {action: calls}, "maxWaitSeconds": 1000})
        .to_string()
}

/// A gated pod that was created `age` seconds ago.
fn gated(uid: &str, age: u64, stamp: &str) -> Value {
    json!({
        "metadata": {
            "uid": uid,
            "creationTimestamp": rampmeter::clock::timestamp(START - age * SECOND),
            "labels": {marks::HOLD_LABEL: "gate"},
            "annotations": {marks::STAMP_ANNOTATION: stamp},
        },
        "spec": {"schedulingGates": [{"name": marks::GATE}]},
    })
}

/// A pod whose waiter has run for `seconds`, and gets no turn.
fn waiter(seconds: u64, deadline_ms: &str) -> Value {
    let running = json!({"startedAt": rampmeter::clock::timestamp(START - seconds * SECOND)});
    json!({
        "metadata": {
            "uid": "1",
            "labels": {marks::HOLD_LABEL: "waiter"},
            "annotations": {marks::STAMP_ANNOTATION: stamp("db:Connect", 1), marks::DEADLINE_ANNOTATION: deadline_ms},
        },
        "spec": {"initContainers": [{"name": "rampmeter-wait", "args": marks::Role::Wait.args()}]},
        "status": {"initContainerStatuses": [{"name": "rampmeter-wait", "state": {"running": running}}]},
    })
}

#[test]
fn a_waiters_deadline_is_pushed_back_in_time_and_twice_over_until_max_wait() {
    let mut engine = leader();
    show(&mut engine, waiter(0, "50000"));
    let (mut deadlines, mut released) = (vec![(0, 50_000)], Vec::new());
    for second in 0..=1_000 {
        let now = START + second * SECOND;
        for command in engine.tick(now, 32).commands {
            let Command::Write(write) = command else { continue };
            if write.is_release {
                released.push(second);
                continue;
            }
            let deadline = write.annotations[0].1.clone().unwrap();
            show_at(&mut engine, now, waiter(0, &deadline));
            deadlines.push((second, deadline.parse::<u64>().unwrap()));
        }
    }
    assert_eq!(deadlines[1..5], [(25, 100_000), (30, 100_001), (76, 200_002), (81, 200_003)]);
    assert_eq!((deadlines.len(), deadlines[10].1, released), (11, 1_000_001, vec![1_000]));
    let is_in_time = |pair: &[(u64, u64)]| pair[1].0 + 20 <= pair[0].1 / 1_000;
    assert!(deadlines.windows(2).all(is_in_time), "{deadlines:?}");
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
        let mut pod = gated("1", 600, &stamp("db:Connect", 1));
        pod["metadata"]["generation"] = generation.into();
        engine.pod_seen(START, &serde_json::from_value(pod).unwrap(), Source::List);
        assert_eq!(writes(&mut engine, 1_001)[0].0, released_at);
    }
}

#[test]
fn gated_pods_of_one_second_go_in_the_order_of_their_arrival() {
    let mut engine = leader();
    let uids: Vec<_> = (0..10).map(|it| it.to_string()).collect();
    for (ahead, uid) in (0..10).rev().zip(&uids) {
        let pod = gated(uid, 1, &stamp("ssm:GetParameter", 1));
        show_at(&mut engine, START - ahead * SECOND / 100, pod);
    }
    let released: Vec<_> = writes(&mut engine, 2).into_iter().map(|(_, it)| it.pod.uid).collect();
    assert_eq!(released, uids);
}

/// How many gated pods go to the node `ours` after one has started there, if no other ever does.
fn in_flight_on_a_stalling_node(engine: &mut Engine) -> usize {
    let pod = |uid: &str| gated(uid, 1, &stamp("ssm:GetParameter", 9));
    (0..40).for_each(|uid| show(engine, pod(&format!("gated-{uid}"))));
    let mut released = 0;
    for now in (START..START + 20 * SECOND).step_by(SECOND as usize / 100) {
        for command in engine.tick(now, 32).commands {
            let Command::Write(write) = command else { continue };
            let mut pod = pod(&write.pod.uid);
            pod["spec"] = json!({"nodeName": "ours"});
            if released == 0 {
                pod["status"] = json!({"containerStatuses": [{"state": {"running": {}}}]});
            }
            show_at(engine, now, pod);
            released += 1;
        }
    }
    released - 1
}

#[test]
fn no_more_than_a_burst_goes_to_a_node_while_it_sets_up_waiters() {
    let in_flight = |node: &str, later: fn(&mut Engine, Value)| {
        let mut engine = leader();
        for uid in 0..4 {
            let mut pod = waiter(0, "50000");
            (pod["metadata"]["uid"], pod["spec"]["nodeName"]) =
                (uid.to_string().into(), node.into());
            let mut arriving = pod.clone();
            arriving["status"] = json!({});
            show(&mut engine, arriving);
            later(&mut engine, pod);
        }
        in_flight_on_a_stalling_node(&mut engine)
    };
    assert_eq!(in_flight("ours", |_, _| {}), 3);

    // Elsewhere, and once the waiters run or are gone, the one prompt start is trusted.
    let trusting = in_flight_on_a_stalling_node(&mut leader());
    assert!(trusting > 4, "{trusting}");
    assert_eq!(in_flight("another", |_, _| {}), trusting);
    assert_eq!(in_flight("ours", show), trusting);
    let delete =
        |it: &mut Engine, pod: Value| it.pod_deleted(pod["metadata"]["uid"].as_str().unwrap());
    assert_eq!(in_flight("ours", delete), trusting);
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
