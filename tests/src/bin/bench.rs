//! `cargo xtask bench`: measures rampmeter beside the alternatives, and prints a table.

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use rampmeter_tests::bench::{Report, core, envoy, offline, reference, scale, simulated};
use rampmeter_tests::cluster::{self, Cluster};
use rampmeter_tests::repository;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// What to measure. If none is given, everything
    parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// `plan` and `analyze`
    Offline,
    /// The wasm core through wasmtime
    Core,
    /// The Envoy filter
    Envoy,
    /// The reference rollout with gates
    Gate,
    /// The reference rollout with the waiter
    Waiter,
    /// The reference rollout under default settings
    Defaults,
    /// The reference rollout with no pacing, retries, random sleeps and maxSurge
    Alternatives,
    /// One pod on a quiet pool
    Quiet,
    /// Large rollouts on simulated nodes
    Simulated,
    /// Other sizes, costs and buckets on simulated nodes
    Variety,
    /// Memory, webhook latency and release rate with 10,000 pods and 1,000 policies
    Scale,
}

impl Part {
    fn needs_cluster(self) -> bool {
        !matches!(self, Self::Core | Self::Offline | Self::Envoy)
    }

    fn needs_kubelet(self) -> bool {
        matches!(
            self,
            Self::Gate | Self::Waiter | Self::Defaults | Self::Alternatives | Self::Quiet
        )
    }

    async fn run(self, cluster: Option<&Cluster>, report: &mut Report) -> Result<()> {
        let on = || cluster.context("there is no cluster");
        match self {
            Self::Core => core::run(report),
            Self::Offline => offline::run(&cluster::binary()?).map(|rows| report.extend(rows)),
            Self::Envoy => envoy::run(&cluster::dist()?).await.map(|rows| report.extend(rows)),
            Self::Gate => reference::gate(on()?, report).await,
            Self::Waiter => reference::waiter(on()?, report).await,
            Self::Defaults => reference::defaults(on()?, report).await,
            Self::Alternatives => reference::alternatives(on()?, report).await,
            Self::Quiet => reference::quiet_pool(on()?, report).await,
            Self::Simulated => simulated::targets(on()?, report).await,
            Self::Variety => simulated::variety(on()?, report).await,
            Self::Scale => scale::run(on()?, report).await,
        }
    }
}

fn main() -> Result<()> {
    let Args { parts } = Args::parse();
    let parts = if parts.is_empty() { Part::value_variants() } else { &parts };
    let (on_cluster, mut alone): (Vec<Part>, _) = parts.iter().partition(|it| it.needs_cluster());
    // Linux starts a child's peak memory at its parent's, so measure it while this process is small.
    alone.sort_by_key(|&part| part != Part::Offline);
    let sandbox = cluster::enter_sandbox()?;
    let mut report = Report::default();
    let outcome = tokio::runtime::Runtime::new()?.block_on(async {
        for part in alone {
            part.run(None, &mut report).await?;
        }
        if on_cluster.is_empty() {
            return Ok(());
        }
        let cluster = Cluster::start(sandbox).await?;
        cluster.install_chart(&[]).await.with_context(|| cluster.operator_logs(20))?;
        for part in on_cluster {
            match cluster.sandbox().why_simulated().filter(|_| part.needs_kubelet()) {
                Some(reason) => eprintln!("SKIPPED a part that needs real pods: {reason}"),
                None => part.run(Some(&cluster), &mut report).await?,
            }
        }
        anyhow::Ok(())
    });
    println!("\n{}", report.table());
    if let Some(chart) = report.chart() {
        let path = repository().join("target/calls-per-second.svg");
        std::fs::write(&path, chart)?;
        println!("The chart is in {}.", path.display());
    }
    outcome
}
