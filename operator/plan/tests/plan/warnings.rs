//! Each warning comes when it should, and a sound pair of manifests gets none.

use serde_json::{Value, json};

use crate::{assert_has, deployment, object, policy, pool, report, template, with};

fn sound() -> Value {
    policy(json!({"ssm:GetParameter": 3}))
}

#[track_caller]
fn assert_warns(objects: &[Value], reason: &str, words: &str) {
    let warnings = &report(objects, &[])["warnings"];
    let found = warnings.as_array().unwrap().iter().find(|warning| warning["reason"] == reason);
    assert_has(
        found.unwrap_or_else(|| panic!("no {reason} in {warnings:#}"))["message"].as_str().unwrap(),
        words,
    );
}

#[test]
fn sound_manifests_get_no_warning() {
    let service = object("v1", "Service", "web", json!({"replicas": "many"}));
    assert_eq!(
        report(&[sound(), pool(json!({})), deployment(100), service], &[])["warnings"],
        json!([])
    );
}

#[test]
fn a_selector_that_matches_nothing() {
    let elsewhere = with(sound(), "metadata.namespace", json!("shop"));
    assert_warns(
        &[elsewhere, deployment(1)],
        "NothingSelected",
        "would match Deployment default/web",
    );
    assert_warns(&[deployment(1)], "NoPolicy", "--draft-policy");
}

#[test]
fn an_action_whose_count_a_template_left_empty() {
    let policy = policy(json!({"ssm:GetParameter": null, "ssm:GetParameters": 1}));
    assert_warns(&[policy, deployment(1)], "NothingDeclared", "ssm:GetParameter has no count");
}

#[test]
fn unknown_names_come_with_the_nearest_one() {
    let field = |object, path| with(object, path, json!(1));
    let cases = [
        (policy(json!({"ssm:GetParamter": 1})), "UnknownAction", "\"ssm:GetParameter\""),
        (field(sound(), "spec.jiterSeconds"), "UnknownField", "\"jitterSeconds\""),
        (field(sound(), "spec.selector.matchLables"), "UnknownField", "\"matchLabels\""),
        (field(pool(json!({})), "spec.backoff.maxSecond"), "UnknownField", "\"maxSeconds\""),
        (field(deployment(1), "spec.replica"), "UnknownField", "\"replicas\""),
        (with(sound(), "kind", json!("ThrottlingPolicy")), "UnknownKind", "\"ThrottlePolicy\""),
        (with(deployment(1), "kind", json!("Deploymnet")), "UnknownKind", "\"Deployment\""),
        (with(sound(), "spec.container", json!("ap")), "UnknownContainer", "\"app\""),
        (with(sound(), "metadata.name", json!("webb")), "UnknownPolicy", "\"webb\""),
    ];
    for (object, reason, nearest) in cases {
        assert_warns(&[deployment(1), object], reason, nearest);
    }
}

#[test]
fn a_wait_that_outlasts_a_deadline() {
    let slow = policy(json!({"ssm:PutParameter": 2}));
    let impatient = with(deployment(40), "spec.progressDeadlineSeconds", json!(20));
    let job = json!({"parallelism": 40, "activeDeadlineSeconds": 20, "template": template()});
    assert_warns(&[slow.clone(), impatient], "ProgressDeadline", "progressDeadlineSeconds: 20");
    assert_warns(
        &[slow.clone(), object("batch/v1", "Job", "web", job)],
        "JobDeadline",
        "activeDeadlineSeconds: 20",
    );
    assert_warns(&[slow.clone(), deployment(500)], "HelmTimeout", "5 minutes");
    assert_warns(
        &[with(slow, "spec.maxWaitSeconds", json!(20)), deployment(40)],
        "MaxWait",
        "maxWaitSeconds: 20",
    );
}

#[test]
fn a_pod_that_costs_more_than_a_burst() {
    assert_warns(
        &[policy(json!({"ssm:GetParameter": 33})), deployment(2)],
        "CostExceedsBurst",
        "burst of 32",
    );
}

#[test]
fn a_secrets_store_volume_is_gated_unless_the_policy_forbids_it() {
    let volumes = json!([{"name": "secrets", "csi": {"driver": "secrets-store.csi.k8s.io"}}]);
    let workload = with(deployment(30), "spec.template.spec.volumes", volumes);
    assert_eq!(report(&[sound(), workload.clone()], &[])["workloads"][0]["gated"], 30);
    assert_warns(
        &[with(sound(), "spec.hold", json!("InitContainer")), workload],
        "UnpacedVolume",
        "SchedulingGate",
    );
}

#[test]
fn a_policy_that_ships_with_unlabelled_pods() {
    let workload = with(deployment(1), "spec.template.metadata.labels", json!({"app": "web"}));
    assert_warns(&[sound(), workload.clone()], "MissingPolicyLabel", "rampmeter.dev/policy: web");
    let installed = with(sound(), "metadata.uid", json!("1"));
    assert_eq!(report(&[installed, workload], &[])["warnings"], json!([]));
}

#[test]
fn policies_and_pools_that_do_not_apply_as_written() {
    let observer = with(with(sound(), "metadata.name", json!("a")), "spec.mode", json!("Observe"));
    assert_warns(&[sound(), observer, deployment(1)], "Conflict", "Only web applies");
    assert_warns(&[with(sound(), "spec.pool", json!("eu"))], "PoolNotFound", "QuotaPool eu");
    let closed = pool(json!({"namespaceSelector": {"matchLabels": {"team": "a"}}}));
    assert_warns(&[sound(), closed], "PoolForbidden", "namespaceSelector");
    let misspelled = pool(json!({"buckets": [{"name": "rsd", "burst": 1, "refill": 1}]}));
    assert_warns(&[sound(), misspelled], "InvalidPool", "\"rds\"");
    assert_warns(
        &[sound(), with(deployment(1), "kind", json!("DaemonSet"))],
        "Exempt",
        "DaemonSet",
    );
}
