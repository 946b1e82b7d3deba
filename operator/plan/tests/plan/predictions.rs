//! The figures, and how they are shown.

use std::ops::Range;

use serde_json::{Value, json};

use crate::{assert_has, deployment, object, plan, policy, pool, report, template, with};

fn reads(calls: u32) -> Value {
    policy(json!({"ssm:GetParameter": calls}))
}

#[track_caller]
fn assert_within(value: &Value, range: Range<f64>) {
    assert!(range.contains(&value.as_f64().unwrap()), "{value} is not in {range:?}");
}

#[test]
fn pacing_ends_the_throttling_of_a_herd() {
    let report = report(&[reads(9), deployment(140)], &[]);
    assert_eq!(report["minimumSeconds"], 30.5);
    assert_eq!(report["buckets"][0]["calls"], 1_260);
    // No pace can beat the pool's 80% share.
    assert_within(&report["pacedSeconds"], 38.3..80.0);
    assert_eq!([&report["paced"]["throttledCalls"], &report["paced"]["failedStarts"]], [0, 0]);
    assert_within(&report["buckets"][0]["paced"]["peakPerSecond"], 27.0..55.0);
    assert_within(&report["unpaced"]["throttledCalls"], 400.0..900.0);
    assert_within(&report["unpaced"]["failedStarts"], 90.0..140.0);
    assert_eq!(report["workloads"][0]["gated"], 1);
}

#[test]
fn the_minimum_is_that_of_the_slowest_bucket_at_its_whole_quota() {
    let policy = policy(json!({"SSM:getparameter": 1, "rds:DescribeDBClusters": 3}));
    let plain = report(&[policy.clone(), deployment(1)], &["--replicas", "200"]);
    assert_eq!([&plain["minimumSeconds"], &plain["buckets"][1]["minimumSeconds"]], [25.0, 4.0]);
    let raised =
        pool(json!({"sharePercent": 10, "buckets": [{"name": "rds", "burst": 400, "refill": 25}]}));
    assert_eq!(report(&[policy, raised, deployment(200)], &[])["minimumSeconds"], 8.0);
}

#[test]
fn workloads_share_a_pool_and_a_higher_priority_goes_first() {
    let urgent = with(deployment(50), "metadata.name", json!("urgent"));
    let urgent = with(urgent, "spec.template.spec.priorityClassName", json!("high"));
    let class = with(
        object("scheduling.k8s.io/v1", "PriorityClass", "high", json!(null)),
        "value",
        json!(9),
    );
    let report = report(&[reads(4), deployment(50), urgent, class], &[]);
    assert_eq!(report["minimumSeconds"], 9.0);
    let finish = |index: usize| report["workloads"][index]["pacedSeconds"].as_f64().unwrap();
    assert!(finish(0) + 4.0 < finish(1), "{:#}", report["workloads"]);
}

#[test]
fn each_kind_starts_its_own_number_of_pods_at_once() {
    let of =
        |version, kind, spec| with(object(version, kind, "web", spec), "spec.template", template());
    let surge = json!({"rollingUpdate": {"maxSurge": "15%", "maxUnavailable": 0}});
    let job = of("batch/v1", "Job", json!({"parallelism": 8, "completions": 6}));
    let cases = [
        (deployment(10), false, [10, 10]),
        (deployment(10), true, [10, 5]),
        (with(deployment(10), "spec.strategy", surge), true, [10, 2]),
        (with(deployment(10), "spec.strategy.type", json!("Recreate")), true, [10, 10]),
        (of("apps/v1", "StatefulSet", json!({"replicas": 4})), false, [4, 1]),
        (
            of("apps/v1", "StatefulSet", json!({"replicas": 4, "podManagementPolicy": "Parallel"})),
            false,
            [4, 4],
        ),
        (object("batch/v1", "CronJob", "web", json!({"jobTemplate": job})), false, [6, 6]),
    ];
    for (workload, rolling, expected) in cases {
        let report =
            report(&[reads(1), workload.clone()], if rolling { &["--rolling"] } else { &[] });
        assert_eq!([&report["pods"], &report["workloads"][0]["atOnce"]], expected, "{workload}");
        assert_eq!(
            report["buckets"][0]["paced"]["timeline"]["calls"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(Value::as_i64)
                .sum::<i64>(),
            expected[0]
        );
    }
}

#[test]
fn a_rolling_update_waits_for_each_pod_to_be_ready() {
    let one_by_one = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let workload =
        with(with(deployment(5), "spec.strategy", one_by_one), "spec.minReadySeconds", json!(20));
    let report = report(&[reads(3), workload], &["--rolling"]);
    assert_within(&report["pacedSeconds"], 80.0..95.0);
    assert_eq!([&report["unpaced"]["throttledCalls"], &report["workloads"][0]["gated"]], [0, 5]);
}

#[test]
fn pods_get_the_hold_that_the_webhook_would_give_them() {
    let windows = json!({"key": "kubernetes.io/os", "operator": "In", "values": ["windows"]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [windows]}]});
    let gated = |hold: &str, field: &str, value: Value| {
        let workload = with(deployment(30), &format!("spec.template.spec.{field}"), value);
        let policy = with(reads(9), "spec.hold", json!(hold));
        report(&[policy, workload], &[])["workloads"][0]["gated"].take()
    };
    let affinity = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
    assert_eq!(gated("InitContainer", affinity, terms), 30);
    assert_eq!(gated("SchedulingGate", "nodeName", json!("node-1")), 0);
}

#[test]
fn jitter_alone_spreads_starts() {
    let report =
        report(&[with(policy(json!({})), "spec.jitterSeconds", json!(60)), deployment(50)], &[]);
    assert_within(&report["pacedSeconds"], 55.0..67.0);
}

#[test]
fn alternatives_have_their_time_and_price_and_a_cheap_cure_comes_first() {
    let objects = [reads(9), deployment(140)];
    let alternatives = &report(&objects, &[])["alternatives"];
    assert_eq!(alternatives[0]["name"], "ssm-higher-throughput");
    assert_eq!([&alternatives[0]["maxDollars"], &alternatives[0]["minimumSeconds"]], [0.0063, 0.0]);
    assert_eq!(
        [&alternatives[1]["callsSaved"], &alternatives[1]["minimumSeconds"]],
        [1_120.0, 2.5]
    );
    let text = plan(&objects, &[]).unwrap().stdout;
    assert_has(text.lines().nth(2).unwrap(), "higher throughput first");
    assert_has(&text, "quota 40/s");
}

#[test]
fn a_setting_that_does_not_cure_is_not_put_first() {
    let policy = policy(json!({"ssm:GetParameter": 1, "rds:DescribeDBClusters": 9}));
    let text = plan(&[policy, deployment(140)], &[]).unwrap().stdout;
    assert_has(text.lines().nth(2).unwrap(), "Unpaced");
}

#[test]
fn max_seconds_fails_only_a_slower_rollout() {
    let run = |limit| plan(&[reads(9), deployment(140)], &["--max-seconds", limit]);
    assert!(!run("90").unwrap().too_slow);
    let slow = run("31").unwrap();
    assert!(slow.too_slow);
    assert_has(&slow.stderr[0], "more than --max-seconds 31");
    assert_has(&run("NaN").unwrap_err(), "expected a number of seconds");
}

#[test]
fn a_name_stays_text_in_the_page_and_in_the_terminal() {
    let workload = with(deployment(100), "metadata.name", json!("<script>\x1b[2J"));
    let file = tempfile::NamedTempFile::new().unwrap();
    let text =
        plan(&[reads(3), workload], &["--html", file.path().to_str().unwrap()]).unwrap().stdout;
    assert_has(&text, r"<script>\u{1b}[2J");
    let page = std::fs::read_to_string(file.path()).unwrap();
    assert_has(&page, "&lt;script&gt;");
    assert_has(&page, "<svg");
    assert!(["<script", "src=", "href="].iter().all(|it| !page.contains(it)), "{page}");
}

#[test]
fn a_rollout_beyond_the_limits_is_refused() {
    assert_has(&plan(&[reads(1), deployment(u32::MAX)], &[]).unwrap_err(), "limit of 1,000,000");
    assert_has(
        &plan(&[reads(100_000), deployment(2_000)], &[]).unwrap_err(),
        "limit of 100,000,000",
    );
}
