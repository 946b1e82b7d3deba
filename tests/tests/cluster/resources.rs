//! What the API server refuses, and what only the operator can report.

use anyhow::{Context, Result, ensure};
use rampmeter_api::marks::{self, Stamp};
use rampmeter_tests::aws::Quotas;
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::team::{SSM, Team, secs};
use rampmeter_tests::{eventually, repository};
use serde_json::json;

use crate::admission::dry_run;

pub async fn rejects_nonsense_and_names_the_field(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let policies = [
        (json!({"startupCalls": {SSM: -1}}), "spec.startupCalls"),
        (json!({"startupCalls": {"GetParameter": 1}}), "service:Action"),
        (json!({"selector": null}), "spec.selector"),
        (json!({"startupCalls": null}), "startupCalls or jitterSeconds"),
        (json!({"hold": "Gate"}), "spec.hold"),
        (json!({"maxWaitSeconds": 0}), "spec.maxWaitSeconds"),
        (json!({"jitterSeconds": -1}), "spec.jitterSeconds"),
        (
            json!({"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            "values is required",
        ),
        (json!({"startupCall": {}}), "startupCall"),
    ];
    for (more, expected) in policies {
        let refusal = team.apply(&team.policy_manifest("bad", &[(SSM, 1)], more)).await.err();
        ensure!(format!("{refusal:?}").contains(expected), "wanted {expected} in {refusal:?}");
    }
    let bucket = json!({"name": "rds", "burst": 1, "refill": 1});
    let pools = [
        (json!({"buckets": [{"name": "rds", "burst": 1, "refill": 0}]}), "spec.buckets[0].refill"),
        (json!({"buckets": [bucket, bucket]}), "duplicate"),
        (
            json!({"buckets": [{"name": "x", "burst": 1, "refill": 1, "actions": ["a*:b"]}]}),
            "actions[0]",
        ),
        (json!({"sharePercent": 0}), "spec.sharePercent"),
        (json!({"backoff": {"baseSeconds": 30}}), "baseSeconds must not exceed"),
    ];
    for (spec, expected) in pools {
        let refusal = team.set_pool(spec).await.err();
        ensure!(format!("{refusal:?}").contains(expected), "wanted {expected} in {refusal:?}");
    }
    Ok(())
}

pub async fn reports_what_only_the_operator_can_know(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let typo = team.policy("typo", &[(SSM, 1), ("ssm:GetParamter", 1)], json!({})).await?;
    let message = team.until_condition("typo", "Ready", "False").await?;
    ensure!(message.contains("nearest known action is \"ssm:GetParameter\""), "{message}");
    let is_held = async |pod| {
        anyhow::Ok(
            dry_run(cluster, &pod).await?["metadata"]["labels"][marks::HOLD_LABEL].is_string(),
        )
    };
    ensure!(is_held(typo.pod("a")).await?, "the valid action should still pace it");

    let lost = team.policy("lost", &[(SSM, 1)], json!({"pool": "defualt"})).await?;
    let message = team.until_condition("lost", "Ready", "False").await?;
    ensure!(message.contains("does not exist; the nearest is \"default\""), "{message}");
    ensure!(!is_held(lost.pod("a")).await?);

    team.policy("costly", &[(SSM, 33)], json!({})).await?;
    team.until_condition("costly", "CostExceedsBurst", "True").await?;

    let spec = json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}, "buckets": [{"name": "rsd", "burst": 1, "refill": 1}]});
    let outsider = Team::with_pool(cluster, Quotas::standard(), spec).await?;
    let app = outsider.policy("app", &[(SSM, 1)], json!({})).await?;
    ensure!(outsider.until_condition("app", "Ready", "False").await?.contains("namespaceSelector"));
    ensure!(!is_held(app.pod("a")).await?);
    outsider.kubectl(&format!("label namespace {} tier=gold", outsider.namespace)).await?;
    outsider.until_condition("app", "Ready", "True").await?;
    ensure!(is_held(app.pod("a")).await?);
    eventually(secs(20), "the pool's status", async || {
        let table =
            outsider.kubectl(&format!("get quotapool {} -o wide", outsider.namespace)).await?;
        ensure!(
            ["False", "ssm-read 32/s", "the nearest is \"rds\""]
                .iter()
                .all(|it| table.contains(it)),
            "{table}"
        );
        Ok(())
    })
    .await
}

pub async fn reports_overlapping_policies(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let all = |mode| json!({"selector": {"matchLabels": null}, "mode": mode});
    for (name, mode) in [("a", "Observe"), ("c", "Enforce"), ("b", "Enforce")] {
        team.policy(name, &[(SSM, 1)], all(mode)).await?;
    }
    team.apply(&team.place(team.workload("app", &[])).pod("app")).await?;
    let pods = team.pods().await?;
    let stamp =
        pods[0].metadata.annotations.as_ref().and_then(|it| it.get(marks::STAMP_ANNOTATION));
    ensure!(serde_json::from_str::<Stamp>(stamp.context("it has no stamp")?)?.policy == "b");
    for name in ["a", "b", "c"] {
        let message = team.until_condition(name, "Conflict", "True").await?;
        ensure!(message.contains("b applies"), "{message}");
    }
    Ok(())
}

pub async fn accepts_every_example(cluster: &Cluster) -> Result<()> {
    cluster.kubectl(&["create", "namespace", "shop"]).await?;
    let mut args = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        .map(String::from)
        .to_vec();
    for folder in ["examples", "examples/recipes"] {
        for entry in repository().join(folder).read_dir()? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "yaml") {
                args.push(format!("--filename={}", path.display()));
            }
        }
    }
    // `shop` was not made by `apply`, which kubectl would warn of.
    args.push("--server-side".into());
    let applied = cluster.kubectl(&args.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    ensure!(applied.matches("throttlepolicy").count() >= 6, "{applied}");
    Ok(())
}
