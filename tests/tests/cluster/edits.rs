//! Things that change, go missing or refuse in mid-rollout.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use rampmeter_api::marks::{self, Holding};
use rampmeter_tests::aws::Quotas;
use rampmeter_tests::cluster::{Cluster, WAITER_IMAGE};
use rampmeter_tests::nodes::Options;
use rampmeter_tests::team::{SSM, Team, secs};
use rampmeter_tests::webhook::OtherWebhook;
use serde_json::json;

pub async fn edited_and_deleted_resources_leave_the_queue_moving(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(4)).await?;
    let app = team.simulated("app", &[(SSM, 9)], json!({})).await?;
    team.apply(&app.deployment(50)).await?;
    team.until_unthrottled(60, secs(60)).await?;
    team.apply(&team.policy_manifest("app", &[(SSM, 1)], json!({"hold": "SchedulingGate"})))
        .await?;
    team.set_pool(
        json!({"sharePercent": 90, "buckets": [{"name": "rds", "burst": 9, "refill": 9}]}),
    )
    .await?;
    team.until_unthrottled(160, secs(60)).await?;
    team.kubectl("delete throttlepolicy app").await?;
    team.until_unthrottled(260, secs(60)).await?;
    team.kubectl(&format!("delete quotapool {}", team.namespace)).await?;
    team.until_unthrottled(450, secs(60)).await.map(drop)
}

pub async fn deleted_recreated_and_refused_pods_leave_the_queue_moving(
    cluster: &Cluster,
) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(4)).await?;
    let _refuser = OtherWebhook::start(&team, "UPDATE", |pod| {
        if pod["metadata"]["name"] == "app-0" {
            Err("app-0 is frozen".into())
        } else {
            Ok(json!([]))
        }
    })
    .await?;
    let app = team.simulated("app", &[(SSM, 9)], json!({"hold": "SchedulingGate"})).await?;
    team.apply(&app.stateful_set(40)).await?;
    ensure!(team.until_event("ReleaseFailed").await?.contains("app-0 is frozen"));
    let uid = async || {
        team.pods()
            .await?
            .into_iter()
            .find(|it| it.name_any() == "app-39")
            .and_then(|it| it.uid())
            .context("no app-39")
    };
    let before = rampmeter_tests::eventually(secs(30), "the last pod", uid).await?;
    team.kubectl("delete pod app-39").await?;

    team.until_unthrottled(39 * 9, secs(60)).await?;
    ensure!(uid().await? != before && team.calls_by("app-0").calls == 0);
    team.kubectl(&format!("delete mutatingwebhookconfiguration zz-{}", team.namespace)).await?;
    team.until_unthrottled(40 * 9, secs(90)).await.map(drop)
}

pub async fn max_wait_holds(cluster: &Cluster) -> Result<()> {
    let trickle = json!({"name": "ssm-read", "burst": 1, "refill": 1, "periodSeconds": 3600});
    let team = Team::with_pool(cluster, Quotas::standard(), json!({"buckets": [trickle]})).await?;
    let _nodes = team.nodes(Options::new(2)).await?;
    for (name, hold) in [("gated", "SchedulingGate"), ("waiting", "InitContainer")] {
        let app =
            team.simulated(name, &[(SSM, 1)], json!({"hold": hold, "maxWaitSeconds": 8})).await?;
        let began = team.aws.now();
        team.apply(&app.deployment(3)).await?;
        ensure!(team.until_calls_by(name, 3, secs(40)).await?.first > began + secs(8));
    }
    ensure!(team.until_event("MaxWaitExceeded").await?.contains("8 s"));
    Ok(())
}

pub async fn urgent_pods_pass_those_that_came_first(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(3)).await?;
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000});
    team.apply(&class).await?;
    let gate = json!({"hold": "SchedulingGate"});
    let usual = team.simulated("usual", &[(SSM, 9)], gate.clone()).await?;
    let urgent = team.simulated("urgent", &[(SSM, 9)], gate).await?;
    team.apply(&usual.deployment(45)).await?;
    team.until_unthrottled(45, secs(60)).await?;
    team.apply(&urgent.spec("priorityClassName", "urgent".into()).deployment(30)).await?;
    let last = team.until_calls_by("urgent", 270, secs(60)).await?.last;
    // With equal turns there would be 28 or so.
    let first = team.calls_by("urgent").first;
    let meanwhile =
        team.aws.summary_of(|it| it.caller.starts_with("usual") && (first..last).contains(&it.at));
    ensure!(meanwhile.calls < 15 * 9 && team.calls_by("usual").calls < 45 * 9, "{meanwhile}");
    Ok(())
}

pub async fn a_broken_waiter_image_turns_auto_to_gates(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(3).unpullable(WAITER_IMAGE)).await?;
    let app = team.simulated("app", &[(SSM, 9)], json!({})).await?;
    team.apply(&app.deployment(15)).await?;
    let message = team.until_condition("app", "WaiterUnavailable", "True").await?;
    ensure!(message.contains(WAITER_IMAGE) && message.contains("Image"), "{message}");
    team.until_unthrottled(135, secs(90)).await?;
    ensure!(team.held_by(Holding::Gate).await? == 15);
    Ok(())
}

pub async fn a_helm_release_is_paced_from_its_first_pod(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(4)).await?;
    let app = team.place(team.workload("app", &[(SSM, 9)])).label(marks::POLICY_LABEL, "app");
    // As a hook, the policy comes even later than Helm's usual order would have it.
    let mut policy = team.policy_manifest("app", &[(SSM, 9)], json!({}));
    policy["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install"});
    let chart = tempfile::tempdir()?;
    std::fs::create_dir(chart.path().join("templates"))?;
    std::fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")?;
    for (name, manifest) in [("policy", policy), ("app", app.deployment(30))] {
        std::fs::write(
            chart.path().join(format!("templates/{name}.yaml")),
            serde_saphyr::to_string(&manifest)?,
        )?;
    }
    cluster
        .helm(&["install", "app", &chart.path().to_string_lossy(), "-n", &team.namespace])
        .await?;
    team.until_unthrottled(270, secs(90)).await?;
    team.until_status("app", "all released", |it| (it.released, it.unpaced) == (30, 0)).await?;

    // Without the label, pods that come first slip through, and the policy counts them.
    team.apply(&team.place(team.workload("early", &[(SSM, 1)])).deployment(3)).await?;
    cluster.until_started(&team.namespace, 33, secs(30)).await?;
    team.policy("early", &[(SSM, 1)], json!({})).await?;
    team.until_status("early", "unpaced pods", |it| it.unpaced == 3).await.map(drop)
}

pub async fn a_pod_whose_policy_never_comes_starts_anyway(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(1)).await?;
    let app = team.place(team.workload("app", &[(SSM, 1)])).label(marks::POLICY_LABEL, "absent");
    team.apply(&app.pod("app")).await?;
    ensure!(team.until_unthrottled(1, secs(60)).await?.first > secs(25));
    ensure!(team.until_event("PolicyNotFound").await?.contains("absent"));
    Ok(())
}
