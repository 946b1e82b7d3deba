//! The operator with thousands of held pods and 1,000 policies: memory, latency and release rate.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams};
use rampmeter::pacing::{PodRef, PodWrite};
use rampmeter::pod::PodView;
use rampmeter_api::marks;
use serde_json::{Value, json};
use tokio::time::{interval, sleep};

use super::Report;
use super::row::Row;
use crate::aws::Quotas;
use crate::cluster::{Cluster, Operator};
use crate::team::{Team, secs};
use crate::{eventually, webhook};

const POLICIES: usize = 1_000;
const CALLS: &[(&str, u32)] = &[("db:Connect", 1)];
/// As many as the operator has.
const CONCURRENT_WRITES: usize = 32;
const MIB: f64 = (1 << 20) as f64;

fn pool(per_hour: bool) -> Value {
    let (size, period) = if per_hour { (1, 3_600) } else { (1_000_000, 1) };
    json!({"buckets": [{"name": "db", "burst": size, "refill": size, "periodSeconds": period, "actions": ["db:Connect"]}]})
}

async fn apply_all(team: &Team<'_>, count: usize, manifest: impl Fn(usize) -> Value) -> Result<()> {
    let applies = stream::iter(0..count).map(async |number| team.apply(&manifest(number)).await);
    applies.buffer_unordered(8).try_collect().await
}

/// The sum of a metric's series.
async fn metric(operator: &Operator, name: &str) -> Result<usize> {
    let metrics = operator.get("/metrics").await?;
    let values = metrics
        .lines()
        .filter(|line| line.starts_with(name))
        .filter_map(|line| line.rsplit(' ').next());
    Ok(values.map(str::parse::<f64>).sum::<Result<f64, _>>()? as usize)
}

async fn until_metric(operator: &Operator, name: &str, wanted: usize) -> Result<()> {
    eventually(secs(300), name, async || {
        let value = metric(operator, name).await?;
        ensure!(value == wanted, "it is {value}, not {wanted}");
        Ok(())
    })
    .await
}

pub async fn run(cluster: &Cluster, report: &mut Report) -> Result<()> {
    cluster.reset().await?;
    let operator = cluster.leader().await?;
    let team = Team::with_pool(cluster, Quotas::standard(), pool(true)).await?;
    let policy = |number| {
        team.policy_manifest(&format!("app-{number}"), CALLS, json!({"hold": "SchedulingGate"}))
    };
    apply_all(&team, POLICIES, policy).await?;
    until_quiet(cluster).await?;
    webhook_latency(&team, &operator, report).await?;

    // No scheduler has this name, so that only the writer under test loads the API server.
    let pod = |app: &str, name: String| {
        team.workload(app, CALLS).spec("schedulerName", "none".into()).pod(&name)
    };
    for pods in [1_000, 10_000] {
        let bare_pods = 1_000;
        team.set_pool(pool(true)).await?;
        sleep(secs(1)).await;
        apply_all(&team, pods + bare_pods, |it| {
            pod(&format!("app-{}", it % POLICIES), format!("held-{pods}-{it}"))
        })
        .await?;
        until_quiet(cluster).await?;
        let waiting = metric(&operator, "rampmeter_waiting_pods").await?;
        ensure!(waiting + 1 >= pods + bare_pods, "only {waiting} wait");
        let memory = operator.rss()? as f64 / MIB;
        let case = format!("operator memory, {waiting} waiting pods, {POLICIES} policies");
        report.add(Row::judged(&case, format!("{memory:.1} MiB"), "64 MiB", memory <= 64.0));
        if pods == 10_000 {
            let before = operator.cpu_time()?;
            sleep(secs(20)).await;
            let share = (operator.cpu_time()? - before).div_duration_f64(secs(20)) * 100.0;
            report.add(Row::judged(
                "its CPU while they all wait",
                format!("{share:.2}% of a core"),
                "near zero",
                share < 1.0,
            ));
            apply_all(&team, 3_000, |it| pod("unrelated", format!("unrelated-{it}"))).await?;
            let growth = operator.rss()? as f64 / MIB - memory;
            report.add(Row::judged(
                "its growth with 3,000 unrelated pods",
                format!("{growth:.1} MiB"),
                "none",
                growth < 1.0,
            ));
        }

        let bare = bare_rate(&team, &format!("held-{pods}-"), bare_pods).await?;
        until_quiet(cluster).await?;
        let (held, writes_before) =
            (metric(&operator, "rampmeter_waiting_pods").await?, cluster.operator_writes()?.len());
        let began = Instant::now();
        team.set_pool(pool(false)).await?;
        until_metric(&operator, "rampmeter_waiting_pods", 0).await?;
        let rate = held as f64 / began.elapsed().as_secs_f64();
        let measured = format!(
            "{rate:.0} pods/s against {bare:.0} for a bare client, {:.0}%",
            100.0 * rate / bare
        );
        report.add(Row::judged(
            &format!("releasing {held} held pods"),
            measured,
            "80%",
            rate >= 0.8 * bare,
        ));
        until_quiet(cluster).await?;
        let writes = cluster.operator_writes()?.split_off(writes_before);
        let count =
            |resource: &str| writes.iter().filter(|it| it.resource.contains(resource)).count();
        let each = count("pods") as f64 / held as f64;
        let measured = format!(
            "{each:.2} a pod; {} of status and {} Events in all",
            count("/status"),
            count("events")
        );
        report.add(Row::judged("API writes for those", measured, "about 1 a pod", each < 1.1));
    }
    Ok(())
}

/// Waits until the operator has written no status for a moment.
async fn until_quiet(cluster: &Cluster) -> Result<()> {
    let statuses = || {
        anyhow::Ok(cluster.operator_writes()?.iter().filter(|it| it.resource != "leases").count())
    };
    eventually(secs(300), "the operator to go quiet", async || {
        let before = statuses()?;
        sleep(secs(2)).await;
        ensure!(statuses()? == before);
        Ok(())
    })
    .await
}

/// Frees some held pods with the operator's own patch, from a client that does nothing else.
async fn bare_rate(team: &Team<'_>, prefix: &str, count: usize) -> Result<f64> {
    let api = Api::<PodView>::namespaced(team.cluster.client(), &team.namespace);
    let mut pods = api.list(&ListParams::default().labels(marks::HOLD_LABEL)).await?.items;
    pods.retain(|pod| pod.name().starts_with(prefix));
    let free = async |pod: &PodView| {
        let pod = PodRef {
            namespace: team.namespace.clone(),
            name: pod.name().into(),
            uid: pod.uid().into(),
        };
        let annotations = vec![
            (marks::GRANT_ANNOTATION, Some(format!("{}/final/1", pod.uid))),
            (marks::REASON_ANNOTATION, None),
        ];
        let write = PodWrite { pod, annotations, remove_gate: true, is_release: true };
        api.patch_metadata(
            &write.pod.name,
            &PatchParams::default(),
            &Patch::Strategic(write.patch()),
        )
        .await
        .map(drop)
    };
    let began = Instant::now();
    stream::iter(&pods[..count])
        .map(free)
        .buffer_unordered(CONCURRENT_WRITES)
        .try_collect::<()>()
        .await?;
    Ok(count as f64 / began.elapsed().as_secs_f64())
}

/// Requests leave on time whether or not earlier ones have been answered.
async fn webhook_latency(team: &Team<'_>, operator: &Operator, report: &mut Report) -> Result<()> {
    const REQUESTS: usize = 5_000;
    const WARM_UP: usize = 250;
    let (client, url) = webhook::connect(team.cluster, operator).await?;
    let (mut ticks, mut requests) = (interval(Duration::from_millis(2)), Vec::new());
    for number in 0..WARM_UP + REQUESTS {
        let pod = team
            .workload(&format!("app-{}", number % POLICIES), CALLS)
            .spec("nodeName", "bound".into())
            .pod("pod");
        let request = client.post(&url).json(&webhook::review_of(&pod));
        ticks.tick().await;
        requests.push(tokio::spawn(async move {
            let began = Instant::now();
            let answer = request.send().await?.error_for_status()?.text().await?;
            ensure!(answer.contains("JSONPatch"), "{answer}");
            Ok(began.elapsed())
        }));
    }
    let times = futures::future::try_join_all(requests.split_off(WARM_UP)).await?;
    let mut times = times.into_iter().collect::<Result<Vec<_>>>()?;
    times.sort();
    let (median, p99) = (times[REQUESTS / 2], times[REQUESTS * 99 / 100]);
    let case =
        format!("the webhook over TLS, {POLICIES} policies in one namespace, 500 requests/s");
    report.add(Row::judged(
        &case,
        format!("p99 {p99:.2?}, median {median:.2?}"),
        "p99 2 ms",
        p99 <= Duration::from_millis(2),
    ));
    Ok(())
}
