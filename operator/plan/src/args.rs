//! The command line.

use std::path::PathBuf;

use clap::value_parser;
use rampmeter_report::Format;

const EXAMPLES: &str = "\
Examples:
  # A cold start of the workloads in a file
  rampmeter plan -f examples/checkout.yaml

  # A rolling update of a chart, with a policy that it does not ship yet
  helm template shop ./chart | rampmeter plan -f - -f policy.yaml --rolling

  # What runs now, at 500 pods a workload, as a web page
  kubectl get deploy -n shop -o yaml |
    rampmeter plan -f - -f policy.yaml --replicas 500 --html plan.html

  # Fail a CI job if the rollout would take over four minutes
  rampmeter plan -f deploy/ --max-seconds 240";

/// Predict a rollout's throttling and paced time from its manifests
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or folders of manifests in YAML or JSON; - is standard input
    #[arg(short, long, required = true, num_args = 1.., value_name = "PATH")]
    pub(crate) filename: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    pub(crate) namespace: String,
    #[command(flatten)]
    pub(crate) rollout: Rollout,
    /// The format of the report
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub(crate) output: Format,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// Exit with status 1 if the paced rollout takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(crate) max_seconds: Option<f64>,
    /// Pace with this WebAssembly component instead of the built-in one
    #[arg(long, value_name = "FILE")]
    pub(crate) component: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Rollout {
    /// Predict a rolling update instead of a cold start
    #[arg(long)]
    pub rolling: bool,
    /// Give each workload that has a policy this many pods
    #[arg(long, value_name = "N")]
    pub replicas: Option<u32>,
    /// The nodes that the pods land on [default: one for every 10 pods]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub nodes: Option<u32>,
    /// How fast the cluster creates and schedules pods
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
    pub pods_per_second: u32,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&seconds| seconds >= 0.0).ok_or("expected a number of seconds")
}
