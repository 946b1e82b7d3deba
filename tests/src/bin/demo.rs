//! Rolls out the example on a throw-away cluster, first unpaced and then paced, and compares the two.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rampmeter_report::chart;
use rampmeter_tests::aws::{Quota, Quotas, StandIn, Summary};
use rampmeter_tests::cluster::{self, Cluster};
use rampmeter_tests::nodes::{self, Nodes};
use rampmeter_tests::{eventually, repository, workload};
use serde_json::{Value, json};

const EXAMPLE: &str = "examples/checkout.yaml";
const POLICY_LABEL: &str = "rampmeter.dev/policy";
const SIMULATED_NODES: usize = 10;
const ROLLOUT_LIMIT: Duration = Duration::from_secs(300);
const CHART_WIDTH: usize = 80;

fn main() -> Result<()> {
    let sandbox = cluster::enter_sandbox()?;
    let example = Example::read()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        match sandbox.why_simulated() {
            None => println!("Starting a Kubernetes cluster with one real node"),
            Some(reason) => println!("Starting a Kubernetes control plane with {SIMULATED_NODES} simulated nodes ({reason})"),
        }
        let cluster = Cluster::start(sandbox).await?;
        compare(&cluster, &example).await.inspect_err(|_| eprintln!("{}", cluster.operator_logs(20)))
    })
}

async fn compare(cluster: &Cluster, example: &Example) -> Result<()> {
    println!("Installing charts/rampmeter with Helm");
    cluster.install_chart(&[]).await?;

    let calls: Vec<_> =
        example.calls.iter().map(|(action, count)| format!("{count} x {action}")).collect();
    println!(
        "\n{EXAMPLE} has {} pods. As it starts, each calls a stand-in for AWS:",
        example.replicas
    );
    println!("{}\n", calls.join(", "));
    let unpaced = roll_out(cluster, example, false).await?;
    println!("Deleting those pods");
    cluster.reset().await?;
    let paced = roll_out(cluster, example, true).await?;

    // One time axis for both charts.
    let seconds = unpaced.per_second.len().max(paced.per_second.len());
    for mut run in [unpaced, paced.clone()] {
        run.per_second.resize(seconds, 0);
        println!("\n{}: calls per second to {}\n", run.title, run.quota.name);
        println!(
            "{}",
            chart::calls_per_second(&run.per_second, run.quota.per_second(), CHART_WIDTH)
        );
        let Summary { calls, throttled, bound, .. } = run.summary;
        let percent = 100 * throttled / calls.max(1);
        println!(
            "{throttled} of {calls} calls throttled ({percent}%). Total time {:.1?}; the quota needs {bound:.1?}.",
            run.total
        );
    }
    ensure!(paced.summary.throttled == 0, "the paced rollout was throttled");
    println!(
        "The defaults leave a fifth of the quota to others, and have a herd wait on its nodes."
    );
    println!("docs/performance.md shows what sharePercent and hold: SchedulingGate gain.");
    Ok(())
}

#[derive(Clone)]
struct Run {
    title: &'static str,
    summary: Summary,
    /// From `kubectl apply` to the last call.
    total: Duration,
    /// The quota that binds, and the calls to it in each second since `kubectl apply`.
    quota: Quota,
    per_second: Vec<u32>,
}

async fn roll_out(cluster: &Cluster, example: &Example, is_paced: bool) -> Result<Run> {
    let title = if is_paced { "With the ThrottlePolicy" } else { "Without the ThrottlePolicy" };
    let aws = cluster.aws(Quotas::standard())?;
    let simulated = if cluster.has_kubelet() { 0 } else { SIMULATED_NODES };
    let _nodes = Nodes::start(cluster, &aws, nodes::Options::new(simulated)).await?;

    println!("{title}");
    let per_pod = example.calls_where(|_| true);
    let style = ProgressStyle::with_template(
        "  {bar:40} {pos}/{len} pods started, {msg} calls throttled, {elapsed}",
    )?;
    let progress = ProgressBar::new(example.replicas as u64).with_style(style).with_message("0");
    let began = aws.now();
    cluster.apply(example.manifests(&aws, is_paced, simulated > 0)).await?;
    let summary = eventually(ROLLOUT_LIMIT, "every pod to make its calls", async || {
        let summary = aws.summary();
        progress.set_position((summary.calls / per_pod) as u64);
        progress.set_message(summary.throttled.to_string());
        ensure!(summary.calls >= example.replicas * per_pod, "{summary}");
        Ok(summary)
    })
    .await?;
    progress.finish();

    let quotas = Quotas::standard();
    let bound = |quota: &&Quota| {
        quota.bound(example.replicas * example.calls_where(|action| quota.covers(action)))
    };
    let quota = quotas.iter().max_by_key(bound).context("there are no quotas")?.clone();
    let binding = aws.summary_of(|call| quota.covers(&call.action));
    let mut per_second = vec![0; binding.first.as_secs().saturating_sub(began.as_secs()) as usize];
    per_second.extend(binding.per_second);
    Ok(Run { title, total: summary.last - began, summary, quota, per_second })
}

struct Example {
    objects: Vec<Value>,
    replicas: usize,
    /// The policy's `startupCalls`.
    calls: BTreeMap<String, usize>,
}

impl Example {
    fn read() -> Result<Self> {
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&std::fs::read_to_string(repository().join(EXAMPLE))?)?;
        let spec = |kind: &str| {
            let object = objects.iter().find(|object| object["kind"] == kind);
            object.map(|object| &object["spec"]).with_context(|| format!("{EXAMPLE} has no {kind}"))
        };
        let replicas = serde_json::from_value(spec("Deployment")?["replicas"].clone())
            .context("reading replicas")?;
        let calls = serde_json::from_value(spec("ThrottlePolicy")?["startupCalls"].clone())
            .context("reading startupCalls")?;
        let example = Self { objects, replicas, calls };
        ensure!(example.calls_where(|_| true) > 0, "the policy in {EXAMPLE} declares no calls");
        Ok(example)
    }

    /// How many of one pod's calls have such an action.
    fn calls_where(&self, keep: impl Fn(&str) -> bool) -> usize {
        self.calls.iter().filter(|(action, _)| keep(action)).map(|(_, count)| count).sum()
    }

    /// The example, with pods that really make the calls that its policy declares.
    fn manifests(&self, aws: &StandIn, is_paced: bool, is_simulated: bool) -> Value {
        let calls: Vec<_> =
            self.calls.iter().map(|(action, count)| format!("{action}={count}")).collect();
        let mut objects = self.objects.clone();
        objects.retain(|object| is_paced || object["kind"] != "ThrottlePolicy");
        for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
            let template = &mut deployment["spec"]["template"];
            let container = &mut template["spec"]["containers"][0];
            container["image"] = workload::IMAGE.into();
            container["env"] = json!([
                {"name": "CALLER_ENDPOINT", "value": aws.endpoint()},
                {"name": "CALLER_CALLS", "value": calls.join(",")},
            ]);
            if is_simulated {
                nodes::place(&mut template["spec"]);
            }
            if !is_paced && let Some(labels) = template["metadata"]["labels"].as_object_mut() {
                labels.remove(POLICY_LABEL);
            }
        }
        json!({"apiVersion": "v1", "kind": "List", "items": objects})
    }
}
