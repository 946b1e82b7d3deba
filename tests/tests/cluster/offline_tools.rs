//! `plan` and `analyze`, held against what the cluster really does.

use anyhow::{Context, Result, ensure};
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::nodes::Options;
use rampmeter_tests::team::{SSM, Team, secs};
use serde_json::{Value, json};

pub async fn plan_predicts_the_cluster(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(10)).await?;
    let deployment = team.simulated("app", &[(SSM, 9)], json!({})).await?.deployment(80);
    let policy = team.policy_manifest("app", &[(SSM, 9)], json!({"pool": null}));
    let file = tempfile::NamedTempFile::with_suffix(".yaml")?;
    std::fs::write(&file, format!("{policy}\n---\n{deployment}\n"))?;
    let plan = cluster
        .rampmeter(&["plan", "-f", &file.path().to_string_lossy(), "--nodes=10", "-o", "json"])
        .await?;
    let predicted = serde_json::from_str::<Value>(&plan)?["pacedSeconds"]
        .as_f64()
        .context("no pacedSeconds")?;

    tokio::time::sleep(crate::explanations::OTHERS_SETTLE).await;
    let began = team.aws.now();
    team.apply(&deployment).await?;
    let real = (team.until_unthrottled(720, secs(120)).await?.last - began).as_secs_f64();
    print!("(planned {predicted:.1} s, took {real:.1} s) ");
    ensure!((predicted / real - 1.0).abs() < 0.15, "planned {predicted} s, took {real} s");
    Ok(())
}

pub async fn a_policy_drafted_from_a_trail_ends_the_throttling(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(4)).await?;
    let workload = |name| team.place(team.workload(name, &[(SSM, 7), ("ssm:GetParameter", 2)]));
    team.apply(&workload("before").deployment(40)).await?;
    ensure!(team.until_calls_by("before", 360, secs(60)).await?.throttled > 0);
    let trail = tempfile::tempdir()?;
    team.aws.write_cloudtrail(trail.path())?;

    let args = format!(
        "analyze {} --draft-policy before --namespace {} --selector app=after",
        trail.path().display(),
        team.namespace
    );
    let mut policy: Value =
        serde_saphyr::from_str(&cluster.rampmeter(&args.split(' ').collect::<Vec<_>>()).await?)?;
    ensure!(policy["spec"]["startupCalls"] == json!({SSM: 7, "ssm:GetParameter": 2}), "{policy}");
    policy["spec"]["mode"] = "Enforce".into();
    team.apply(&policy).await?;
    team.until_condition(policy["metadata"]["name"].as_str().context("no name")?, "Ready", "True")
        .await?;
    team.apply(&workload("after").deployment(40)).await?;
    let summary = team.until_calls_by("after", 360, secs(90)).await?;
    ensure!(summary.throttled == 0, "{summary}");
    Ok(())
}
