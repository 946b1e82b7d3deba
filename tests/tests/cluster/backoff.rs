//! Calls that the queue did not plan: restarts, unpaced pods and an unseen neighbour.

use anyhow::{Context, Result, ensure};
use kube::Api;
use rampmeter_api::{BucketStatus, QuotaPool, marks};
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::eventually;
use rampmeter_tests::nodes::Options;
use rampmeter_tests::team::{RDS, SSM, Team, secs};
use serde_json::json;

async fn until_bucket(
    team: &Team<'_>,
    name: &str,
    holds: impl Fn(&BucketStatus) -> bool,
) -> Result<()> {
    let pools = Api::<QuotaPool>::all(team.cluster.client());
    eventually(secs(90), &format!("bucket {name}"), async || {
        let buckets = pools.get(&team.namespace).await?.status.unwrap_or_default().buckets;
        let bucket = buckets.iter().find(|it| it.name == name).context("it has no status")?;
        ensure!(holds(bucket), "{bucket:?}");
        Ok(())
    })
    .await
}

pub async fn a_crash_loop_is_charged_but_starves_nobody(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(4).restart_backoff(secs(2))).await?;
    let looping = team.simulated("looping", &[(RDS, 20)], json!({})).await?;
    let healthy = team.simulated("healthy", &[(RDS, 5)], json!({})).await?;
    team.apply(&healthy.pod("healthy-first")).await?;
    until_bucket(&team, "rds", |it| it.available > Some(220)).await?;

    team.apply(&looping.crashes().annotation(marks::SKIP_ANNOTATION, "true").deployment(4)).await?;
    until_bucket(&team, "rds", |it| it.available < Some(100)).await?;
    team.apply(&healthy.deployment(20)).await?;
    team.until_calls_by("healthy", 105, secs(90)).await?;
    ensure!(team.status("looping").await?.unpaced == 4);
    // None of those crashes showed throttling.
    until_bucket(&team, "rds", |it| it.pace_percent == Some(100)).await?;
    ensure!(team.status("healthy").await?.conditions.len() == 1);
    Ok(())
}

pub async fn settles_beside_a_neighbour_and_recovers(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(5)).await?;
    let app = team.simulated("app", &[(SSM, 5)], json!({"hold": "SchedulingGate"})).await?;
    team.aws.set_neighbour(SSM, 21.0);
    team.apply(&app.crashes_when_throttled().deployment(170)).await?;
    team.until_condition("app", "BackingOff", "True").await?;
    let slowed = team.aws.now();
    team.until_status("app", "an empty queue", |it| it.released > 100).await?;
    team.until_status("app", "an empty queue", |it| it.waiting == 0).await?;
    let settled = team.aws.summary_of(|call| call.at > slowed + secs(4));
    let rate = (settled.calls - settled.throttled) as f64 / settled.span().as_secs_f64();
    print!("(beside 21 calls/s: {rate:.1}/s, {settled}) ");
    ensure!(rate > 13.0 && settled.throttled * 10 < settled.calls, "{rate} calls/s: {settled}");

    team.aws.set_neighbour(SSM, 0.0);
    until_bucket(&team, "ssm-read", |it| it.pace_percent > Some(75)).await
}

pub async fn failed_mounts_slow_the_bucket(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(3)).await?;
    let app = team.simulated("app", &[(SSM, 5)], json!({})).await?;
    team.aws.set_neighbour(SSM, 28.0);
    team.apply(&app.secrets_store_volume().deployment(30)).await?;
    until_bucket(&team, "ssm-read", |it| it.pace_percent.is_some_and(|pace| pace < 90)).await?;
    cluster.until_started(&team.namespace, 30, secs(120)).await.map(drop)
}
