//! The reference rollout, 140 real pods of 9 SSM calls each, under each way of pacing it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::rollout::{Rollout, whole_quota};
use super::row::Row;
use super::{Report, boto3};
use crate::cluster::Cluster;
use crate::team::{Calls, SSM, Team, secs};

const PODS: u32 = 140;
const CALLS: Calls = &[(SSM, 9)];
const TOTAL: u32 = PODS * CALLS[0].1;
/// Tried in turn, until one throttles under 1% of the calls.
const SLEEP_WINDOWS: [u32; 4] = [60, 90, 120, 180];

pub async fn gate(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let rollout = paced(&whole_quota(cluster).await?, "SchedulingGate").await?;
    report.plot("rampmeter, gate", &rollout);
    report.add(rollout.row("140 real pods x 9 SSM calls, gate", Some(1.15)));
    Ok(())
}

pub async fn waiter(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let rollout = paced(&whole_quota(cluster).await?, "InitContainer").await?;
    report.plot("rampmeter, waiter", &rollout);
    let writes = cluster.operator_writes()?.iter().filter(|it| it.resource == "pods").count();
    let each = writes as f64 / f64::from(PODS);
    report.add(Row::judged(
        "API writes for a waiter",
        format!("{each:.2} a pod"),
        "about 2",
        each < 2.3,
    ));
    report.add(rollout.row("the same, waiter, from apply", None));
    report.add(
        rollout
            .counted_from_the_first_call()
            .row("the same, waiter, from the first call", Some(1.4)),
    );
    Ok(())
}

pub async fn defaults(cluster: &Cluster, report: &mut Report) -> Result<()> {
    for hold in ["SchedulingGate", "Auto"] {
        cluster.reset().await?;
        let rollout = paced(&Team::new(cluster).await?, hold).await?;
        report.add(rollout.row(&format!("the same, {hold}, at the default share of 80%"), None));
    }
    Ok(())
}

async fn paced(team: &Team<'_>, hold: &str) -> Result<Rollout> {
    let workload = team.policy("app", CALLS, json!({"hold": hold})).await?;
    Rollout::of(team, &workload.deployment(PODS), TOTAL).await
}

pub async fn alternatives(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let team = whole_quota(cluster).await?;
    let rollout = Rollout::of(&team, &team.workload("app", CALLS).deployment(PODS), TOTAL).await?;
    report.plot("no pacing", &rollout);
    report.add(rollout.row("the same, no pacing", None));

    cluster.reset().await?;
    for (mode, attempts) in [("standard", 3), ("standard", 10), ("adaptive", 10)] {
        let case = format!("boto3, {mode}, {attempts} attempts");
        let rollout = boto3::herd(PODS, CALLS[0].1, mode, attempts).await?;
        report.plot(&case, &rollout);
        report.add(rollout.row(&format!("140 clients of {case}"), None));
    }

    for window in SLEEP_WINDOWS {
        let team = whole_quota(cluster).await?;
        let mut sleeper = team.workload("app", &[]).delay(0.0, window.into()).exits();
        sleeper.container()["name"] = "sleep".into();
        let workload =
            team.workload("app", CALLS).spec("initContainers", json!([sleeper.container()]));
        let rollout = Rollout::of(&team, &workload.deployment(PODS), TOTAL).await?;
        let case = format!("random sleep of up to {window} s");
        report.add(rollout.row(&format!("the same pods, {case}"), None));
        if rollout.summary.throttled * 100 < rollout.summary.calls {
            report.plot(&case, &rollout);
            break;
        }
    }

    let rollout = rolling_update(&whole_quota(cluster).await?).await?;
    report.plot("maxSurge: 4", &rollout);
    report.add(rollout.row("the same pods, as an update with maxSurge: 4", None));
    Ok(())
}

/// Four pods are what one burst holds. It slows only updates, so there are old pods to replace.
async fn rolling_update(team: &Team<'_>) -> Result<Rollout> {
    let deployment = |calls| {
        let mut deployment = team.workload("app", calls).deployment(PODS);
        deployment["spec"]["strategy"] =
            json!({"rollingUpdate": {"maxSurge": 4, "maxUnavailable": 0}});
        deployment
    };
    team.apply(&deployment(&[])).await?;
    team.cluster.until_started(&team.namespace, PODS as usize, secs(120)).await?;
    Rollout::of(team, &deployment(CALLS), TOTAL).await
}

/// One pod at a time, with and without a policy in turn.
pub async fn quiet_pool(cluster: &Cluster, report: &mut Report) -> Result<()> {
    const TRIES: usize = 9;
    let team = whole_quota(cluster).await?;
    let workloads = [team.workload("plain", CALLS), team.policy("paced", CALLS, json!({})).await?];
    let mut times = [Vec::new(), Vec::new()];
    for attempt in 0..TRIES {
        for (index, workload) in workloads.iter().enumerate() {
            let (name, began) = (format!("pod-{attempt}-{index}"), team.aws.now());
            team.apply(&workload.pod(&name)).await?;
            times[index].push(team.until_calls_by(&name, 1, secs(30)).await?.first - began);
            cluster.until_started(&team.namespace, 2 * attempt + index + 1, secs(30)).await?;
        }
    }
    ensure!(
        team.held_by(rampmeter_api::marks::Holding::Gate).await? == TRIES,
        "not all were gated"
    );
    let [plain, paced] = times.map(|mut times: Vec<Duration>| {
        times.sort();
        times.get(TRIES / 2).copied()
    });
    let (plain, paced) = plain.zip(paced).context("no pod started")?;
    let delay = paced.as_secs_f64() - plain.as_secs_f64();
    let measured = format!("{paced:.0?} against {plain:.0?} with no policy, medians of {TRIES}");
    report.add(Row::judged("a pod on a quiet pool, Auto", measured, "0.3 s later", delay <= 0.3));
    Ok(())
}
