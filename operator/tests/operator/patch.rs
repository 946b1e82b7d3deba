//! The webhook's patch always applies, and touches only what is ours.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use rampmeter::admission::{Settings, mutate};
use rampmeter::pacing::Ticket;
use rampmeter_api::marks::{self, Holding, Stamp};
use serde_json::{Value, json};

type Choice = Option<(Holding, Option<&'static str>)>;

fn admit(pod: &Value, choice: Choice) -> (Value, usize) {
    let ticket = choice.map(|(holding, container)| Ticket {
        holding,
        stamp: Stamp { container: container.map(Into::into), ..Stamp::default() },
        reason: "\"quoted\" ~1/".into(),
        deadline: Some(1),
    });
    let settings = Settings { own_namespace: "own".into(), waiter_image: "waiter".into() };
    let operations = mutate(&settings, "shop", pod, |_| ticket);
    let (mut pod, count) = (pod.clone(), operations.len());
    let patch: json_patch::Patch = serde_json::from_value(operations.into()).unwrap();
    json_patch::patch(&mut pod, &patch).unwrap();
    (pod, count)
}

/// A list or map may be missing, null or empty, and it means the same.
fn normalized(mut pod: Value) -> Value {
    for part in ["metadata", "spec"] {
        let is_empty = |it: &Value| [json!(null), json!([]), json!({})].contains(it);
        pod[part].as_object_mut().unwrap().retain(|_, it| !is_empty(it));
    }
    pod
}

fn optional(filled: impl Strategy<Value = Value>) -> impl Strategy<Value = Option<Value>> {
    prop_oneof![1 => Just(None), 1 => Just(Some(Value::Null)), 4 => filled.prop_map(Some)]
}

fn named(names: &'static [&'static str]) -> impl Strategy<Value = Value> {
    subsequence(names, 0..=names.len()).prop_shuffle().prop_map(|names| {
        let item = |name| json!({"name": name, "image": name, "args": ["wait"], "fieldFromTheFuture": {"a": [1]}});
        names.into_iter().map(item).collect()
    })
}

fn pods() -> impl Strategy<Value = Value> {
    let map = || {
        subsequence(&["app", "a/b", "~", "rampmeter.dev/other"][..], 0..=4)
            .prop_map(|keys| keys.into_iter().map(|key| (key, "x")).collect())
    };
    let fields = (
        optional(map()),
        optional(map()),
        optional(named(&[
            "setup",
            "mesh",
            "rampmeter-wait",
            "rampmeter-install",
            "rampmeter-wait-2",
        ])),
        optional(named(&["data", "rampmeter-bin", "rampmeter-pod", "rampmeter-bin-2"])),
        optional(named(&["example.com/a", "example.com/b"])),
    );
    fields.prop_map(|(labels, annotations, init, volumes, gates)| {
        let mut pod = json!({"metadata": {"name": "p"}, "spec": {"containers": [{"name": "app", "image": "app"}], "futureField": 1.5}});
        let all = [("metadata", "labels", labels), ("metadata", "annotations", annotations), ("spec", "initContainers", init), ("spec", "volumes", volumes), ("spec", "schedulingGates", gates)];
        for (part, field, value) in all {
            value.into_iter().for_each(|value| pod[part][field] = value);
        }
        pod
    })
}

fn choices() -> impl Strategy<Value = Choice> {
    let containers = select(&[None, Some("app"), Some("mesh"), Some("absent")][..]);
    prop::option::weighted(0.8, (select(&[Holding::Gate, Holding::Waiter][..]), containers))
}

fn any_json() -> impl Strategy<Value = Value> {
    let keys = select(
        &[
            "metadata",
            "spec",
            "containers",
            "initContainers",
            "volumes",
            "labels",
            "annotations",
            "name",
            "resources",
            "securityContext",
        ][..],
    );
    let leaves = prop_oneof![
        Just(Value::Null),
        any::<i8>().prop_map(Value::from),
        "[a-z]{0,3}".prop_map(Value::from)
    ];
    leaves.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((keys.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn any_series_of_holds_applies_and_can_be_undone(original in pods(), choices in prop::collection::vec(choices(), 1..4)) {
        let mut pod = original.clone();
        for choice in choices {
            pod = admit(&pod, choice).0;
            prop_assert_eq!(admit(&pod, choice).1, 0, "a second admission changed it again");

            let names = |list: &str| pod["spec"][list].as_array().into_iter().flatten().map(|it| it["name"].to_string()).collect::<Vec<_>>();
            let own = |list: &str| original["spec"][list].as_array().map_or(0, Vec::len);
            let is = |holding| usize::from(choice.is_some_and(|(it, _)| it == holding));
            for (list, added) in [("initContainers", 2 * is(Holding::Waiter)), ("volumes", 2 * is(Holding::Waiter)), ("schedulingGates", is(Holding::Gate))] {
                prop_assert_eq!(names(list).len(), own(list) + added);
                prop_assert_eq!(BTreeSet::from_iter(names(list)).len(), own(list) + added, "a name is used twice");
            }
            prop_assert_eq!(normalized(admit(&pod, None).0), normalized(original.clone()));
        }
    }

    #[test]
    fn the_patch_applies_even_to_nonsense(mut spec in any_json(), metadata in any_json(), container in any_json(), choice in choices()) {
        if spec.is_object() {
            spec["containers"] = json!([container]);
        }
        let pod = json!({"metadata": metadata, "spec": spec});
        let patched = admit(&pod, choice).0;
        prop_assert_eq!(&patched["spec"]["containers"], &pod["spec"]["containers"]);
    }
}

#[test]
fn the_wait_runs_just_before_the_caller_and_in_its_image() {
    let container = |name| json!({"name": name, "image": name});
    let pod = json!({
        "metadata": {"annotations": {"kubectl.kubernetes.io/default-container": "app"}},
        "spec": {"initContainers": [container("migrate"), container("fetch")], "containers": [container("proxy"), container("app")]},
    });
    for (caller, position, image) in
        [(None, 1, "app"), (Some("fetch"), 2, "fetch"), (Some("proxy"), 3, "proxy")]
    {
        let held = admit(&pod, Some((Holding::Waiter, caller))).0;
        let wait = &held["spec"]["initContainers"][position];
        assert_eq!((&wait["name"], &wait["image"]), (&json!("rampmeter-wait"), &json!(image)));
        assert_eq!(held["metadata"]["labels"][marks::HOLD_LABEL], "waiter");
    }
}
