//! What is read from a pod's status.

use proptest::prelude::*;
use rampmeter::pod::{Facts, Stage};
use rampmeter_api::marks::{self, Role};
use serde_json::{Value, json};

/// A pod whose mesh starts before our waiter. The states are those of the mesh, waiter and app.
fn facts(grant: &str, [mesh, waiter, app]: [&Value; 3]) -> Facts {
    let status = |name, state| json!({"name": name, "state": state});
    let pod = json!({
        "metadata": {"uid": "u", "labels": {marks::HOLD_LABEL: "waiter"}, "annotations": {marks::GRANT_ANNOTATION: grant}},
        "spec": {"initContainers": [{"name": "mesh"}, {"name": "rampmeter-wait", "args": Role::Wait.args()}]},
        "status": {
            "initContainerStatuses": [status("mesh", mesh), status("rampmeter-wait", waiter)],
            "containerStatuses": [status("app", app)],
        },
    });
    Facts::of(&serde_json::from_value(pod).unwrap(), None)
}

fn states() -> [Value; 5] {
    [
        json!({"waiting": {"reason": "PodInitializing"}}),
        json!({"running": {"startedAt": "1970-01-01T00:00:07Z"}}),
        json!({"terminated": {"exitCode": 0, "startedAt": "1970-01-01T00:00:07Z"}}),
        json!({"waiting": {"reason": "ImagePullBackOff"}}),
        json!({"terminated": {"exitCode": 255, "startedAt": "1970-01-01T00:00:01Z"}}),
    ]
}

#[test]
fn follows_a_pod_from_its_mesh_through_the_wait_to_its_start() {
    let [pending, running, done, unpullable, ran_before_a_reboot] = &states();
    for (grant, states, stage, runs) in [
        ("", [running, pending, pending], Stage::Blocked, 0),
        ("", [running, running, pending], Stage::Waiting, 0),
        ("copied/7000/1", [running, running, pending], Stage::Waiting, 0),
        ("u/7000/1", [running, running, pending], Stage::Released, 0),
        ("u/7000/1", [running, done, pending], Stage::Released, 0),
        ("u/7000/1", [running, done, unpullable], Stage::Stalled, 0),
        ("u/7000/1", [running, done, running], Stage::Started, 1),
        ("u/1000/1", [running, running, ran_before_a_reboot], Stage::Waiting, 1),
        ("u/7000/1", [running, done, ran_before_a_reboot], Stage::Released, 1),
    ] {
        let facts = facts(grant, states);
        assert_eq!((facts.stage, facts.runs), (stage, runs), "{grant}: {states:?}");
    }
}

proptest! {
    #[test]
    fn a_running_waiter_waits_until_it_has_a_grant_for_this_run(
        grant in "[uv/0-9]{0,12}",
        others in prop::array::uniform2(prop::sample::select(states().to_vec())),
    ) {
        prop_assume!(!grant.starts_with("u/7000/"));
        let facts = facts(&grant, [&others[0], &states()[1], &others[1]]);
        prop_assert_eq!((facts.stage, facts.waiter_failure), (Stage::Waiting, None));
    }
}
