//! How a pool's spec becomes buckets, and calls become costs.

use proptest::prelude::*;
use rampmeter_quota::{Pool, PoolError, is_throttling_error};
use serde_json::{Value, json};

fn resolve(spec: Value) -> (Pool, Vec<PoolError>) {
    Pool::resolve(&serde_json::from_value(spec).unwrap())
}

fn cost(pool: &Pool, calls: &[(&str, u32)]) -> Vec<(String, u32)> {
    let tokens = pool.cost(calls.iter().copied()).tokens.into_iter();
    tokens.map(|(bucket, tokens)| (pool.buckets[bucket].name.clone(), tokens)).collect()
}

#[test]
fn an_action_is_charged_to_every_bucket_that_covers_it_in_any_letter_case() {
    let (pool, errors) = resolve(
        json!({"buckets": [{"name": "all-ssm", "burst": 9, "refill": 9, "actions": ["SSM:Get*"]}]}),
    );
    assert_eq!(errors, []);
    let calls = [
        ("ssm:getparameter", 2),
        ("ssm:GetParameters", 1),
        ("RDS:Anything", 4),
        ("ssm:PutParameter", 0),
    ];
    assert_eq!(
        cost(&pool, &calls),
        [("ssm-read".into(), 3), ("rds".into(), 4), ("all-ssm".into(), 3)]
    );
}

#[test]
fn an_override_keeps_the_built_in_actions_and_is_shared() {
    let (pool, _) = resolve(json!({"buckets": [{"name": "rds", "burst": 600, "refill": 24}]}));
    let rds = &pool.buckets[pool.covering("rds:DescribeDBClusters").next().unwrap()];
    assert_eq!((rds.limit.shared_burst(), rds.limit.shared_rate()), (480, 19.2));
}

#[test]
fn an_unknown_action_comes_with_the_nearest_known_one() {
    let (pool, _) = resolve(json!({}));
    let hint = |action| pool.cost([(action, 1)]).unknown.remove(0).nearest;
    assert_eq!(hint("ssm:GetParametersByPth"), "ssm:GetParametersByPath");
    assert_eq!(hint("ssm:GetParamter"), "ssm:GetParameter");
    assert_eq!(hint("rsd:DescribeDBClusters"), "rds:*");
}

#[test]
fn rejects_an_override_of_a_bucket_that_the_throughput_setting_removes() {
    let (pool, errors) = resolve(
        json!({"ssmThroughput": "Higher", "buckets": [{"name": "ssm-read", "burst": 1, "refill": 1}]}),
    );
    assert!(
        matches!(&errors[..], [PoolError::NothingToOverride { bucket, .. }] if bucket == "ssm-read")
    );
    assert_eq!(cost(&pool, &[("ssm:GetParameter", 1)]), [("ssm-get-parameter".into(), 1)]);
}

#[test]
fn knows_throttling_errors_from_other_failures() {
    for text in [
        "An error occurred (ThrottlingException) when calling the GetParameter operation",
        "An error occurred (Throttling) when calling the DescribeDBClusters operation",
        "api error Throttling: Rate exceeded",
    ] {
        assert!(is_throttling_error(text), "{text}");
    }
    for text in
        ["AccessDeniedException", "Throttling request took 1.2s", "CPU throttling is high", ""]
    {
        assert!(!is_throttling_error(text), "{text}");
    }
}

proptest! {
    #[test]
    fn any_spec_resolves_to_buckets_that_are_in_range(
        share in 0..120u32,
        buckets in prop::collection::vec(("rds|x|y", 0..3u32, any::<u32>(), 0..4_000u32, prop::collection::vec("[a-bé:*]{0,5}", 0..3)), 0..5),
        action in "\\PC{0,8}",
    ) {
        let buckets: Vec<_> = buckets.into_iter().map(|(name, burst, refill, period, actions)| {
            json!({"name": name, "burst": burst, "refill": refill % 1_100_000, "periodSeconds": period, "actions": actions})
        }).collect();
        let (pool, _) = resolve(json!({"sharePercent": share, "buckets": buckets}));
        for bucket in &pool.buckets {
            prop_assert_eq!(bucket.limit.out_of_range(), None);
            prop_assert!(bucket.actions.iter().all(|it| it.is_ascii() && it.matches(':').count() == 1));
        }
        let cost = pool.cost([(action.as_str(), 1)]);
        prop_assert_eq!(cost.tokens.is_empty(), !cost.unknown.is_empty());
    }
}
