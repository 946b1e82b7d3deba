//! Objects as the first release stored them. Every later release has to read these whole.

use rampmeter::pod::{Facts, PodView, Stage};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::SECOND;
use serde_json::{Value, json};

use crate::engine::{leader, show, writes};

fn stored(index: usize) -> Value {
    serde_saphyr::from_multiple::<Value>(include_str!("stored-0.1.yaml")).unwrap().remove(index)
}

#[test]
fn a_policy_and_a_pool_lose_no_field() {
    assert_eq!(json!(serde_json::from_value::<ThrottlePolicy>(stored(0)).unwrap()), stored(0));
    assert_eq!(json!(serde_json::from_value::<QuotaPool>(stored(1)).unwrap()), stored(1));
}

#[test]
fn a_held_pod_is_understood_and_freed() {
    let pod: PodView = serde_json::from_value(stored(2)).unwrap();
    let text =
        stored(2)["metadata"]["annotations"]["rampmeter.dev/stamp"].as_str().map(String::from);
    assert_eq!(json!(pod.stamp()), serde_json::from_str::<Value>(&text.unwrap()).unwrap());
    let facts = Facts::of(&pod, Some("app"));
    assert_eq!(
        (facts.stage, facts.waiter_deadline, facts.granted),
        (Stage::Waiting, 75 * SECOND, true)
    );

    let mut engine = leader();
    show(&mut engine, stored(2));
    let (_, write) = writes(&mut engine, 10).into_iter().find(|(_, it)| it.is_release).unwrap();
    let grant = &write.patch()["metadata"]["annotations"]["rampmeter.dev/grant"];
    assert!(grant.as_str().unwrap().starts_with("7c1e/1798761600001/"), "{grant}");
}
