//! Clusters on which released pods do not start promptly, all under default settings.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use rampmeter_api::marks::Holding;
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::nodes::Options;
use rampmeter_tests::team::{SSM, Team, secs};
use serde_json::json;
use tokio::time::sleep;

pub async fn a_rollout_that_lands_all_at_once_on_new_nodes(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let nodes = team.nodes(Options::new(0)).await?;
    let app = team.simulated("app", &[(SSM, 5)], json!({})).await?;
    // Arriving one by one, each finds a pool with no queue.
    for number in 0..40 {
        team.apply(&app.pod(&format!("app-{number}"))).await?;
        sleep(secs(1) / 2).await;
    }
    ensure!(team.aws.call_count() == 0 && team.held_by(Holding::Waiter).await? >= 34);
    nodes.add(6).await?;
    team.until_unthrottled(200, secs(90)).await.map(drop)
}

pub async fn image_pulls_overlap_the_wait(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(10).pull_time("new-release", 5.0..40.0)).await?;
    let app = team.simulated("app", &[(SSM, 5)], json!({})).await?;
    team.apply(&app.image("new-release").deployment(80)).await?;
    let summary = team.until_unthrottled(400, secs(120)).await?;
    ensure!(summary.throttled_by_counter * 100 < summary.calls, "{summary}");
    let waiting_in = |pod: &Pod| pod.spec.as_ref()?.init_containers.as_ref()?.last()?.image.clone();
    ensure!(
        team.pods().await?.iter().filter_map(waiting_in).filter(|it| it == "new-release").count()
            >= 70
    );
    Ok(())
}

pub async fn a_busy_node_that_starts_pods_late_and_together(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let nodes = team.nodes(Options::new(2)).await?;
    let gated = team.simulated("gated", &[(SSM, 5)], json!({"hold": "SchedulingGate"})).await?;
    let auto = team.simulated("auto", &[(SSM, 5)], json!({})).await?;
    nodes.stall(secs(20));
    team.apply(&gated.deployment(30)).await?;
    team.apply(&auto.deployment(30)).await?;
    team.until_unthrottled(300, secs(120)).await.map(drop)
}

/// It runs alone, as all scenarios share the scheduler.
pub async fn a_scheduler_that_falls_behind_in_mid_rollout(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(4)).await?;
    let app = team.simulated("app", &[(SSM, 5)], json!({"hold": "SchedulingGate"})).await?;
    team.apply(&app.deployment(50)).await?;
    team.until_unthrottled(80, secs(60)).await?;
    cluster.pause_scheduler(secs(3)).await?;
    team.until_unthrottled(250, secs(60)).await.map(drop)
}

pub async fn another_owners_gate_that_frees_a_whole_group(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(5)).await?;
    let app = team.simulated("app", &[(SSM, 9)], json!({"hold": "SchedulingGate"})).await?;
    team.apply(&app.spec("schedulingGates", json!([{"name": "example.com/queue"}])).deployment(40))
        .await?;
    sleep(secs(25)).await;
    let (api, pods) =
        (Api::<Pod>::namespaced(cluster.client(), &team.namespace), team.pods().await?);
    let gates = |pod: &Pod| pod.spec.as_ref()?.scheduling_gates.as_ref().map(Vec::len);
    ensure!(
        pods.len() == 40 && pods.iter().all(|pod| gates(pod) == Some(2)),
        "tokens were spent early"
    );
    let lift = Patch::Strategic(
        json!({"spec": {"schedulingGates": [{"$patch": "delete", "name": "example.com/queue"}]}}),
    );
    try_join_all(
        pods.iter()
            .map(async |pod| api.patch(&pod.name_any(), &PatchParams::default(), &lift).await),
    )
    .await?;
    let summary = team.until_unthrottled(360, secs(90)).await?;
    ensure!(summary.throttled_by_counter == 0, "{summary}");
    Ok(())
}

pub async fn pods_that_never_start_do_not_stall_the_pool(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(5).unpullable("missing")).await?;
    let gate = json!({"hold": "SchedulingGate"});
    let mut homeless = team.simulated("homeless", &[(SSM, 9)], gate.clone()).await?;
    homeless.template["spec"]["nodeSelector"]["zone"] = "nowhere".into();
    let imageless = team.simulated("imageless", &[(SSM, 9)], gate).await?.image("missing");
    let healthy = team.simulated("healthy", &[(SSM, 9)], json!({})).await?;
    for workload in [homeless, imageless, healthy] {
        team.apply(&workload.deployment(20)).await?;
    }
    // A reservation that had to expire would take a minute.
    team.until_unthrottled(180, secs(55)).await.map(drop)
}

pub async fn calls_that_come_late_in_a_wide_window(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(8)).await?;
    let app = team.simulated("app", &[(SSM, 3)], json!({"callWindowSeconds": 15})).await?;
    team.apply(&app.delay(5.0, 15.0).deployment(60)).await?;
    team.until_unthrottled(180, secs(120)).await.map(drop)
}

pub async fn secrets_store_pods_behind_cold_nodes(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let nodes = team.nodes(Options::new(0)).await?;
    let app = team.simulated("app", &[(SSM, 3)], json!({})).await?;
    team.apply(&app.secrets_store_volume().deployment(60)).await?;
    sleep(secs(30)).await;
    ensure!(team.held_by(Holding::Gate).await? == 60);
    let shown = team.status("app").await?.released;
    ensure!((1..=10).contains(&shown), "an autoscaler would see {shown} pods");
    nodes.add(4).await?;
    team.until_unthrottled(180, secs(90)).await.map(drop)
}
