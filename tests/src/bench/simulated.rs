//! Rollouts on 50 simulated nodes, for a range of sizes, costs and buckets.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;

use super::Report;
use super::rollout::Rollout;
use crate::aws::{Quota, Quotas};
use crate::cluster::Cluster;
use crate::nodes::Options;
use crate::team::{RDS, SSM, Team, secs};

const CONNECT: &str = "orders-db:Connect";

struct Case {
    pods: u32,
    action: &'static str,
    calls: u32,
    hold: &'static str,
    target: Option<f64>,
}

const fn case(pods: u32, action: &'static str, calls: u32, hold: &'static str) -> Case {
    Case { pods, action, calls, hold, target: None }
}

pub async fn targets(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let ssm = Case { target: Some(1.2), ..case(1_000, SSM, 3, "Auto") };
    let rds = Case { target: Some(1.1), ..case(200, RDS, 5, "Auto") };
    together(cluster, &[ssm], report).await?;
    together(cluster, &[rds], report).await
}

/// Each has an account and nodes of its own. They share only the API server and the operator.
pub async fn variety(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let cases = [
        case(370, SSM, 7, "Auto"),
        case(190, SSM, 13, "Auto"),
        case(80, SSM, 30, "Auto"),
        case(190, SSM, 13, "SchedulingGate"),
        case(80, SSM, 30, "SchedulingGate"),
        case(60, RDS, 17, "Auto"),
        case(230, CONNECT, 2, "Auto"),
    ];
    together(cluster, &cases, report).await?;
    together(cluster, &[case(2_300, SSM, 1, "Auto")], report).await
}

async fn together(cluster: &Cluster, cases: &[Case], report: &mut Report) -> Result<()> {
    cluster.reset().await?;
    let rollouts = try_join_all(cases.iter().map(async |case| {
        let quotas = Quotas::standard().with(Quota::new("orders-db", 35, 7, &[CONNECT]));
        let bucket = json!({"name": "orders-db", "burst": 35, "refill": 7, "actions": [CONNECT]});
        let team =
            Team::with_pool(cluster, quotas, json!({"sharePercent": 100, "buckets": [bucket]}))
                .await?;
        let _nodes = team.nodes(Options::new(50).seed(fastrand::u64(..))).await?;
        let workload =
            team.simulated("app", &[(case.action, case.calls)], json!({"hold": case.hold})).await?;
        if case.action == RDS {
            // A new leader's buckets are empty, and the bound assumes a full one.
            tokio::time::sleep(secs(25)).await;
        }
        Rollout::of(&team, &workload.deployment(case.pods), case.pods * case.calls).await
    }))
    .await?;
    for (Case { pods, action, calls, hold, target }, rollout) in cases.iter().zip(rollouts) {
        let service = action.split(':').next().unwrap_or(action);
        report.add(
            rollout
                .row(&format!("{pods} simulated pods x {calls} {service} calls, {hold}"), *target),
        );
    }
    Ok(())
}
