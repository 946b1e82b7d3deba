//! The figures, the cause and the limits that would have been enough.

use serde_json::json;

use crate::{Trail, assert_has};

const GET: &str = "ssm:GetParameter";
const DESCRIBE: &str = "rds:DescribeDBClusters";

fn herd(trail: &mut Trail, second: i64) {
    for pod in 0..30 {
        trail.calls(second + pod % 2, &format!("shop-{second}.{pod}"), GET, 2, 2);
    }
}

#[test]
fn calls_are_counted_by_account_region_and_bucket() {
    let mut trail = Trail::default();
    trail.calls(3_700, "shop-1", GET, 4, 1);
    trail.calls(10, "ci-1", "ssm:GetParametersByPath", 2, 0);
    trail.call(10, "shop-1", GET)["awsRegion"] = json!("eu-west-1");
    trail.call(10, "shop-1", GET)["recipientAccountId"] = json!("444455556666");
    trail.call(10, "shop-1", DESCRIBE)["errorCode"] = json!("Throttling");
    trail.call(10, "shop-1", DESCRIBE)["errorCode"] = json!("AccessDenied");
    trail.calls(10, "shop-1", "ec2:DescribeInstances", 5, 2);
    let report = trail.report();

    let rows = report["buckets"].as_array().unwrap().iter().map(|bucket| {
        json!(
            ["account", "region", "name", "calls", "throttled", "peakPerSecond"]
                .map(|it| &bucket[it])
        )
    });
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            json!(["111122223333", "us-east-1", "ssm-read", 7, 1, 5]),
            json!(["111122223333", "us-east-1", "rds", 2, 1, 2]),
            json!(["111122223333", "eu-west-1", "ssm-read", 1, 0, 1]),
            json!(["444455556666", "us-east-1", "ssm-read", 1, 0, 1]),
        ]
    );
    let busiest = &report["buckets"][0];
    assert_eq!(busiest["peakSecond"], "2026-12-01T10:01:40Z");
    assert_eq!(busiest["peakHour"]["start"], "2026-12-01T10:00:00Z");
    assert_eq!(
        busiest["topRoles"][0],
        json!({"name": "arn:aws:iam::111122223333:role/shop", "calls": 5, "throttled": 1})
    );
    assert_eq!(busiest["topActions"][1]["name"], "ssm:GetParametersByPath");
    assert_eq!(busiest["topUserAgents"][1]["name"], "ci/1.0");
    assert_eq!(
        report["throttledElsewhere"],
        json!([{"name": "ec2:DescribeInstances", "calls": 2, "throttled": 2}])
    );
}

#[test]
fn only_rds_leaves_out_the_calls_of_aws_services() {
    let mut trail = Trail::default();
    for action in [DESCRIBE, GET] {
        trail.call(0, "stack-1", action)["userIdentity"]["invokedBy"] =
            json!("cloudformation.amazonaws.com");
    }
    let report = trail.report();
    assert_eq!(report["rdsCallsByAwsServices"], 1);
    assert_eq!(report["buckets"].as_array().unwrap().len(), 1);
    assert_eq!(
        [&report["buckets"][0]["name"], &report["buckets"][0]["cause"]],
        ["ssm-read", "none"]
    );
}

#[test]
fn new_keys_in_a_herd_are_start_up_bursts() {
    let mut trail = Trail::default();
    (0..600).for_each(|second| trail.calls(second, "poller-1", GET, 1, 0));
    herd(&mut trail, 300);
    let text = trail.analyze(&[]).unwrap();
    assert_has(&text, "Cause: start-up bursts.");
    assert_has(&text, "Pacing pod starts helps.");
    assert_has(&text, "would have throttled nothing: burst 61, refill 61/s");
}

#[test]
fn one_key_that_never_rests_is_steady_polling() {
    let mut trail = Trail::default();
    (0..50).for_each(|second| trail.calls(second, "poller-1", GET, 40, 5));
    let text = trail.analyze(&[]).unwrap();
    assert_has(&text, "Cause: steady polling.");
    assert_has(&text, "does not help with polling. Have the top callers cache");
}

#[test]
fn a_new_key_for_every_poll_is_still_polling() {
    let mut trail = Trail::default();
    (0..60).for_each(|minute| trail.calls(minute * 60, &format!("sync-{minute}"), GET, 3, 1));
    assert_eq!(trail.report()["buckets"][0]["cause"], "steady-polling");
}

#[test]
fn a_rare_burst_from_an_old_key_is_neither() {
    let mut trail = Trail::default();
    trail.calls(0, "shared-1", GET, 1, 0);
    trail.calls(7_200, "shared-1", GET, 40, 20);
    assert_eq!(trail.report()["buckets"][0]["cause"], "other-bursts");
}

/// 100 calls in each of 6 seconds, so a burst of 600 less 5 seconds of refill is just enough.
fn rds_spike() -> Trail {
    let mut trail = Trail::default();
    (0..6).for_each(|second| trail.calls(second, &format!("shop-{second}"), DESCRIBE, 60, 40));
    trail
}

#[test]
fn the_smallest_limits_are_exact() {
    let needed = json!({"burst": 500, "refillPerSecond": 20, "burstAtCurrentRefill": 540, "refillAtCurrentBurst": 60});
    assert_eq!(rds_spike().report()["buckets"][0]["needed"], needed);
}

#[test]
fn a_support_request_has_what_a_case_needs() {
    let text = rds_spike().analyze(&["--support-request", "--limit", "rds=400/20"]).unwrap();
    for wanted in [
        "Amazon RDS API rate limit for 111122223333 in us-east-1",
        "Use case: [",
        "Busiest actions: rds:DescribeDBClusters (600 calls)",
        "Calling tools: shop/1.0 (600 calls)",
        "240 of them throttled, from 2026-12-01T09:00:00Z to 2026-12-01T10:00:00Z",
        "Current limit: burst 400, refill 20/s",
        "Requested limit: burst 600, refill 20/s",
        "Already tried: [",
    ] {
        assert_has(&text, wanted);
    }
}

#[test]
fn a_limit_must_be_well_formed_and_name_a_bucket() {
    assert_has(&rds_spike().analyze(&["--limit", "rds=600"]).unwrap_err(), "as in rds=600/24");
    assert_has(&rds_spike().analyze(&["--limit", "rsd=6/2"]).unwrap_err(), "nearest is \"rds\"");
}

#[test]
fn a_user_agent_cannot_drive_the_terminal() {
    let mut trail = Trail::default();
    herd(&mut trail, 0);
    trail.call(0, "shop-1", GET)["userAgent"] = json!("\x1b[2Jcurl");
    for options in [&[][..], &["--support-request"]] {
        assert_has(&trail.analyze(options).unwrap(), r"\u{1b}[2Jcurl");
    }
}
