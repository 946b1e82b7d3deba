//! One long rollout, during which the operator and the API server fail in every way.

use std::time::Duration;

use anyhow::{Result, ensure};
use rampmeter_tests::cluster::{Cluster, OPERATOR_NAMESPACE, Signal};
use rampmeter_tests::eventually;
use rampmeter_tests::nodes::Options;
use rampmeter_tests::team::{SSM, Team, secs};
use serde_json::json;
use tokio::time::sleep;

use crate::webhook::until_only_replicas;

const PODS: u32 = 60;
const CALLS: u32 = 14;
/// Beside the outage: an empty bucket's refill, and the delay from a release to its calls.
const RESTART_OF_CALLS: Duration = Duration::from_millis(2_500);

pub async fn a_rollout_survives_every_failure_in_turn(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(4)).await?;
    for (name, hold) in [("gated", "SchedulingGate"), ("waiting", "InitContainer")] {
        let app = team.simulated(name, &[(SSM, CALLS)], json!({"hold": hold})).await?;
        team.apply(&app.deployment(PODS / 2)).await?;
    }
    team.until_unthrottled(4 * CALLS as usize, secs(30)).await?;
    let delete = async |pod: &str| {
        cluster.kubectl(&["delete", "pod", pod, "-n", OPERATOR_NAMESPACE, "--wait=false"]).await
    };

    let leader = cluster.leader().await?;
    resumes(&team, "a handover", secs(3), async { delete(&leader.name).await.map(drop) }).await?;
    until_two_are_ready(cluster).await?;

    // Deleting the pod too keeps the kubelet from bringing the same replica back.
    let leader = cluster.leader().await?;
    resumes(&team, "a crash", secs(20), async {
        leader.freeze()?;
        delete(&leader.name).await?;
        leader.signal(Signal::SIGKILL)
    })
    .await?;
    until_two_are_ready(cluster).await?;

    let leader = cluster.leader().await?;
    resumes(&team, "a freeze", secs(20), async { leader.freeze() }).await?;
    leader.thaw()?;
    eventually(secs(5), "the woken leader to stand down", async || {
        ensure!(leader.get("/metrics").await?.contains("rampmeter_leader 0"));
        Ok(())
    })
    .await?;

    let replicas = cluster.operators().await?;
    resumes(&team, "the death of all", secs(20), async {
        replicas.iter().try_for_each(|it| it.kill())
    })
    .await?;
    resumes(&team, "an API server restart", secs(40), cluster.restart_api_server()).await?;

    let crd = "customresourcedefinition/throttlepolicies.rampmeter.dev";
    let columns = "/spec/versions/0/additionalPrinterColumns";
    let outdate = json!([{"op": "remove", "path": format!("{columns}/3")}]).to_string();
    cluster.kubectl(&["patch", crd, "--type=json", "-p", &outdate]).await?;
    ensure!(team.aws.call_count() < (PODS * CALLS) as usize, "the rollout is over already");
    cluster.install_chart(&["podAnnotations.upgraded=yes"]).await?;
    ensure!(cluster.kubectl(&["get", crd, "-o", "json"]).await?.contains(".status.waiting"));

    let summary = team.until_unthrottled((PODS * CALLS) as usize, secs(90)).await?;
    ensure!(summary.calls == (PODS * CALLS) as usize, "{summary}");
    Ok(())
}

async fn until_two_are_ready(cluster: &Cluster) -> Result<()> {
    until_only_replicas(cluster, 2).await?;
    cluster
        .kubectl(&["wait", "pods", "--all", "--for=condition=Ready", "-n", OPERATOR_NAMESPACE])
        .await
        .map(drop)
}

/// Causes a failure, waits for calls to go on, and checks the longest silence since.
async fn resumes(
    team: &Team<'_>,
    what: &str,
    within: Duration,
    fail: impl Future<Output = Result<()>>,
) -> Result<()> {
    let began = team.aws.now();
    fail.await?;
    // Pods that were already released call meanwhile.
    sleep(RESTART_OF_CALLS).await;
    team.until_unthrottled(team.aws.call_count() + 2 * CALLS as usize, secs(90)).await?;
    let times: Vec<_> = team.aws.calls().iter().map(|call| call.at.max(began)).collect();
    let silence = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default();
    print!("({what}: {silence:.1?} with no call) ");
    ensure!(silence < within + RESTART_OF_CALLS, "after {what}, calls stopped for {silence:?}");
    Ok(())
}
