//! Runs a command beside a throw-away cluster, for experiments.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use rampmeter_tests::aws::Quotas;
use rampmeter_tests::cluster::{self, Cluster};
use rampmeter_tests::nodes::{Nodes, Options};

/// Runs a command beside a throw-away cluster, which ends with it.
///
/// The command gets KUBECONFIG, RAMPMETER_SANDBOX (the folder with the logs) and CALLER_ENDPOINT
/// (a stand-in for AWS, whose record is summarised at the end).
#[derive(Parser)]
struct Args {
    /// Install the chart first
    #[arg(long)]
    install: bool,
    /// Add this many simulated nodes
    #[arg(long, default_value_t = 0)]
    nodes: usize,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let sandbox = cluster::enter_sandbox()?;
    if let Some(reason) = sandbox.why_simulated() {
        eprintln!("There is no real node: {reason}");
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let cluster = runtime.block_on(Cluster::start(sandbox))?;
    let aws = cluster.aws(Quotas::standard())?;
    let _nodes = runtime.block_on(Nodes::start(&cluster, &aws, Options::new(args.nodes)))?;
    if args.install {
        runtime.block_on(cluster.install_chart(&[])).with_context(|| cluster.operator_logs(30))?;
    }

    let status = cluster::leave_sandbox(&mut Command::new(&args.command[0]))
        .args(&args.command[1..])
        .env("KUBECONFIG", cluster.sandbox().kubeconfig())
        .env("KUBECACHEDIR", cluster.sandbox().folder().join("kubectl-cache"))
        .env("RAMPMETER_SANDBOX", cluster.sandbox().folder())
        .env("CALLER_ENDPOINT", aws.endpoint())
        .envs([("NO_PROXY", "*"), ("no_proxy", "*")])
        .status()
        .with_context(|| format!("running {}", args.command[0].display()))?;
    if aws.call_count() > 0 {
        eprintln!("AWS stand-in: {}", aws.summary());
    }
    Ok(status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}
