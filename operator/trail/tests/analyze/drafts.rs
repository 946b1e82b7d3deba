//! Drafted policies.

use rampmeter_api::ThrottlePolicy;
use serde_json::{Value, json};

use crate::{Trail, assert_has};

const BY_PATH: &str = "ssm:GetParametersByPath";

fn drafted(trail: &Trail, options: &[&str]) -> Value {
    let yaml = trail.analyze(&[&["--draft-policy", "shop"], options].concat()).unwrap();
    json!(serde_saphyr::from_str::<ThrottlePolicy>(&yaml).unwrap())
}

fn pods(count: i64, mut start: impl FnMut(&mut Trail, i64, &str)) -> Trail {
    let mut trail = Trail::default();
    (0..count).for_each(|pod| start(&mut trail, pod, &format!("shop-{pod}")));
    trail
}

#[test]
fn a_draft_counts_neither_retries_nor_later_polls() {
    let trail = pods(20, |trail, pod, key| {
        trail.calls(pod, key, BY_PATH, 3, pod as u32 % 4);
        trail.call(pod, key, "rds:DescribeDBClusters");
        (1..12).for_each(|poll| _ = trail.call(pod + poll * 10, key, "ssm:GetParameter"));
    });
    let policy = drafted(&trail, &["--name", "cart", "-n", "retail", "-l", "app=cart,tier=1"]);
    assert_eq!(policy["metadata"], json!({"name": "cart", "namespace": "retail"}));
    assert_eq!(policy["spec"]["selector"], json!({"matchLabels": {"app": "cart", "tier": "1"}}));
    assert_eq!(policy["spec"]["startupCalls"], json!({BY_PATH: 3, "rds:DescribeDBClusters": 1}));
}

#[test]
fn pods_that_were_all_throttled_still_show_what_they_call() {
    let trail = pods(20, |trail, pod, key| {
        trail.calls(0, key, BY_PATH, pod as u32 % 3, 9 - pod as u32 % 3)
    });
    assert_eq!(drafted(&trail, &[])["spec"]["startupCalls"], json!({BY_PATH: 9}));
    assert_has(&trail.analyze(&["--draft-policy", "shop"]).unwrap(), "check them");
}

#[test]
fn renewed_keys_do_not_hide_a_rollout() {
    let mut trail = pods(200, |trail, pod, key| _ = trail.call(pod * 400, key, "ssm:GetParameter"));
    (0..12).for_each(|pod| trail.calls(100_000, &format!("shop-new{pod}"), BY_PATH, 4, 0));
    assert_eq!(drafted(&trail, &[])["spec"]["startupCalls"], json!({BY_PATH: 4}));
}

#[test]
fn calls_that_come_over_seconds_give_a_call_window() {
    let trail = pods(6, |trail, pod, key| {
        [0, 8].iter().for_each(|at| _ = trail.call(pod + at, key, BY_PATH))
    });
    assert_eq!(drafted(&trail, &[])["spec"]["callWindowSeconds"], 8);
}

#[test]
fn a_role_that_is_unknown_or_ambiguous_is_refused() {
    let mut trail = pods(1, |trail, _, key| _ = trail.call(0, key, BY_PATH));
    assert_has(&trail.analyze(&["--draft-policy", "shpo"]).unwrap_err(), "nearest is \"shop\"");
    let other = "arn:aws:iam::444455556666:role/shop";
    trail.call(0, "shop-9", BY_PATH)["userIdentity"]["sessionContext"] =
        json!({"sessionIssuer": {"arn": other}});
    assert_has(&trail.analyze(&["--draft-policy", "shop"]).unwrap_err(), other);
    assert_has(&trail.analyze(&["--draft-policy", other]).unwrap(), "name: shop");
}

#[test]
fn text_from_a_record_cannot_add_to_the_manifest() {
    let mut trail = Trail::default();
    trail.call(0, "shop-1", BY_PATH)["userIdentity"]["arn"] = json!("x\nkind: Secret\n#/shop");
    assert_eq!(drafted(&trail, &[])["kind"], "ThrottlePolicy");
}
