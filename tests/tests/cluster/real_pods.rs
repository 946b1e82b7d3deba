//! Pods that really run, on the one real node.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kube::ResourceExt;
use rampmeter_api::marks::Holding;
use rampmeter_tests::aws::{Quota, Quotas};
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::eventually;
use rampmeter_tests::team::{RDS, SSM, Team, secs};
use rampmeter_tests::workload::Workload;
use serde_json::json;

/// The waiters arrive once gated pods go at full pace. They keep the node so busy that those start
/// late and together.
pub async fn two_namespaces_share_the_default_pool_under_both_holds(
    cluster: &Cluster,
) -> Result<()> {
    let (shop, search) = (Team::new(cluster).await?, Team::new(cluster).await?);
    let calls = [(SSM, 9), (RDS, 5)];
    let under = async |team: &Team<'_>, name: &str, hold: &str| {
        team.policy(name, &calls, json!({"hold": hold, "pool": null})).await?;
        anyhow::Ok(Workload::new(&team.namespace, name).calls(&shop.aws, &calls))
    };
    let (gated, waiting, auto, cron) = tokio::try_join!(
        under(&shop, "gated", "SchedulingGate"),
        under(&search, "waiting", "InitContainer"),
        under(&search, "auto", "Auto"),
        under(&shop, "cron", "Auto"),
    )?;
    let mut cron_job = cron.job(4);
    cron_job["kind"] = "CronJob".into();
    cron_job["spec"] =
        json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": cron_job["spec"].take()}});
    let mut adopted = auto.pod("adopted");
    shop.apply(&cron_job).await?;
    let namespace = search
        .kubectl(&format!("get namespace {} -o jsonpath={{.metadata.uid}}", search.namespace))
        .await?;
    adopted["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Namespace", "name": search.namespace, "uid": namespace, "controller": true}]);
    shop.apply(&gated.deployment(26)).await?;
    shop.until_calls_by("gated", 8 * 14, secs(60)).await?;
    let manifests = [waiting.stateful_set(20), auto.job(12), auto.pod("bare"), adopted];
    try_join_all(manifests.iter().map(|manifest| shop.apply(manifest))).await?;
    shop.kubectl("create job cron-now --from=cronjob/cron").await?;

    let summary = shop.until_unthrottled(64 * 14, secs(150)).await?;
    print!("({summary}) ");
    ensure!(summary.throttled_by_counter * 100 < summary.calls, "{summary}");
    ensure!(
        shop.held_by(Holding::Gate).await? >= 26 && search.held_by(Holding::Waiter).await? >= 30
    );
    shop.until_status("gated", "all released", |it| {
        (it.released, it.waiting, it.unpaced) == (26, 0, 0)
    })
    .await?;
    search
        .until_status("waiting", "all released", |it| {
            (it.released, it.waiting, it.unpaced) == (20, 0, 0)
        })
        .await
        .map(drop)
}

pub async fn waiters_with_old_grants_queue_again_after_a_reboot(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let app = team.policy("app", &[(SSM, 15)], json!({"hold": "InitContainer"})).await?;
    team.apply(&app.deployment(8)).await?;
    let pods = cluster.until_started(&team.namespace, 8, secs(60)).await?;
    let names: Vec<_> = pods.iter().map(ResourceExt::name_any).collect();
    names.iter().try_for_each(|name| cluster.reboot_pod(&team.namespace, name))?;
    // Their own deadlines are further off than this.
    team.until_unthrottled(2 * 8 * 15, secs(44)).await.map(drop)
}

pub async fn jitter_alone_spreads_starts(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    team.policy("app", &[], json!({"startupCalls": null, "jitterSeconds": 15})).await?;
    team.apply(&team.workload("app", &[(SSM, 1)]).deployment(10)).await?;
    let summary = team.until_unthrottled(10, secs(40)).await?;
    ensure!(summary.span() > secs(3) && team.held_by(Holding::Waiter).await? == 10, "{summary}");
    team.until_status("app", "all released", |it| (it.released, it.unpaced) == (10, 0))
        .await
        .map(drop)
}

pub async fn a_waiter_says_why_it_waits_and_ends_promptly(cluster: &Cluster) -> Result<()> {
    let bucket = json!({"name": "slow", "burst": 1, "refill": 1, "periodSeconds": 3600, "actions": ["db:Connect"]});
    let quotas = Quotas::standard().with(Quota::new("slow", 9, 9, &["db:Connect"]));
    let team = Team::with_pool(cluster, quotas, json!({"buckets": [bucket]})).await?;
    let app = team.policy("app", &[("db:Connect", 1)], json!({"hold": "InitContainer"})).await?;
    let app = app.spec("terminationGracePeriodSeconds", 300.into());
    for name in ["deleted", "skipped"] {
        team.apply(&app.pod(name)).await?;
        eventually(secs(30), "the waiter's log", async || {
            let log = team.kubectl(&format!("logs {name} -c rampmeter-wait")).await?;
            ensure!(log.contains("ThrottlePolicy app, on bucket slow"), "{log}");
            Ok(())
        })
        .await?;
    }
    let began = Instant::now();
    team.kubectl("delete pod deleted").await?;
    ensure!(began.elapsed() < secs(60), "the waiter ignored SIGTERM");
    ensure!(team.aws.call_count() == 0);
    team.kubectl("annotate pod skipped rampmeter.dev/skip=true").await?;
    team.until_calls_by("skipped", 1, secs(20)).await.map(drop)
}
