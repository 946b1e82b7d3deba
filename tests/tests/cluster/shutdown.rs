//! The operator goes away for good, and no pod stays held.

use anyhow::{Result, ensure};
use rampmeter_api::marks;
use rampmeter_tests::cluster::{Cluster, OPERATOR_NAMESPACE, RELEASE};
use rampmeter_tests::nodes::Options;
use rampmeter_tests::team::{SSM, Team, secs};
use serde_json::{Value, json};

use crate::admission::dry_run;
use crate::webhook::until_only_replicas;

pub async fn with_the_operator_dead_waiters_free_themselves_and_release_frees_gates(
    cluster: &Cluster,
) -> Result<()> {
    let teams = [Team::new(cluster).await?, Team::new(cluster).await?, Team::new(cluster).await?];
    let [alone, paced, hurried] = &teams;
    let _nodes = (paced.nodes(Options::new(3)).await?, hurried.nodes(Options::new(3)).await?);
    let gate = json!({"hold": "SchedulingGate"});
    let (waiting, gated, rushed) = tokio::try_join!(
        alone.policy("app", &[(SSM, 12)], json!({"hold": "InitContainer"})),
        paced.simulated("app", &[(SSM, 12)], gate.clone()),
        hurried.simulated("app", &[(SSM, 12)], gate),
    )?;
    paced.apply(&gated.deployment(30)).await?;
    hurried.apply(&rushed.deployment(30)).await?;
    alone.apply(&waiting.deployment(10)).await?;
    rampmeter_tests::eventually(secs(20), "all pods", async || {
        ensure!(
            alone.pods().await?.len() + paced.pods().await?.len() + hurried.pods().await?.len()
                == 70
        );
        Ok(())
    })
    .await?;
    let replicas = cluster.operators().await?;
    replicas.iter().try_for_each(|it| it.freeze())?;
    cluster
        .kubectl(&["scale", "deployment", RELEASE, "--replicas=0", "-n", OPERATOR_NAMESPACE])
        .await?;
    replicas.iter().try_for_each(|it| it.kill())?;
    until_only_replicas(cluster, 0).await?;
    let newcomer = dry_run(cluster, &gated.pod("newcomer")).await?;
    ensure!(newcomer["metadata"]["labels"][marks::HOLD_LABEL].is_null());

    let held = async |args: &[&str]| {
        let report =
            cluster.rampmeter(&[&["release", "--dry-run", "-o", "json"], args].concat()).await?;
        anyhow::Ok(serde_json::from_str::<Value>(&report)?["pods"].as_array().map_or(0, Vec::len))
    };
    let others = held(&["-n", &paced.namespace]).await?;
    ensure!(others > 15 && held(&[]).await? > 2 * 15);
    cluster.rampmeter(&["release", "--now", "-n", &hurried.namespace]).await?;
    ensure!(hurried.until_calls_by("", 360, secs(20)).await?.throttled > 0);
    ensure!(held(&["-n", &paced.namespace]).await? == others);
    cluster.rampmeter(&["release", "--namespace", &paced.namespace]).await?;
    paced.until_unthrottled(360, secs(20)).await?;

    let summary = alone.until_calls_by("", 120, secs(90)).await?;
    let by_themselves = alone.aws.summary_of(|call| call.at > secs(40));
    ensure!(
        by_themselves.calls >= 72 && by_themselves.span() > secs(5) && summary.throttled == 0,
        "{by_themselves}"
    );
    Ok(())
}

pub async fn uninstall_frees_every_pod_at_pace_and_keeps_policies(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(3)).await?;
    let waiting = team.policy("waiting", &[(SSM, 9)], json!({"hold": "InitContainer"})).await?;
    let gated = team.simulated("gated", &[(SSM, 9)], json!({"hold": "SchedulingGate"})).await?;
    team.apply(&waiting.deployment(6)).await?;
    team.apply(&gated.deployment(20)).await?;
    team.apply(
        &gated
            .clone()
            .spec("schedulingGates", json!([{"name": "example.com/queue"}]))
            .pod("foreign"),
    )
    .await?;
    team.until_unthrottled(9, secs(30)).await?;

    cluster.helm(&["uninstall", RELEASE, "-n", OPERATOR_NAMESPACE, "--wait"]).await?;
    team.until_unthrottled(26 * 9, secs(10)).await?;
    ensure!(
        team.kubectl("get pod foreign -o jsonpath={.spec.schedulingGates[*].name}").await?
            == "example.com/queue"
    );
    ensure!(team.kubectl("get throttlepolicies -o name").await?.lines().count() == 2);
    let kinds = "mutatingwebhookconfigurations,clusterroles,priorityclasses,secrets,jobs";
    let remains = cluster.kubectl(&["get", kinds, "-A", "-o", "name"]).await?;
    ensure!(!remains.contains("rampmeter"), "{remains}");
    Ok(())
}
