//! The command line.

mod connect;
mod release;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::service;

const EXAMPLES: &str = "\
Examples:
  rampmeter analyze ./AWSLogs          Find out from CloudTrail what is throttled, and why
  rampmeter plan -f manifests/         Predict a rollout, with no cluster
  rampmeter status --watch             Follow the queues of the current cluster
  rampmeter release --dry-run          List the pods that are held";

/// Paces Kubernetes pod starts so that they stay inside AWS API quotas.
#[derive(Parser)]
#[command(name = "rampmeter", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Report throttling in CloudTrail records, and draft a policy
    Analyze(rampmeter_trail::Args),
    /// Predict how long a rollout takes, paced and unpaced
    Plan(rampmeter_plan::Args),
    /// Show the pools and queues of a cluster
    Status(status::Args),
    /// Free the held pods of a cluster, even with the operator gone
    Release(release::Args),
    /// Run the operator and its webhook, as the chart does
    Run(service::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Analyze(args) => rampmeter_trail::run(args),
            Command::Plan(args) => rampmeter_plan::run(args),
            Command::Status(args) => block_on(status::run(args)),
            Command::Release(args) => block_on(release::run(args)),
            Command::Run(args) => {
                let filter =
                    EnvFilter::try_from_default_env().unwrap_or_else(|_| LOG_FILTER.into());
                tracing_subscriber::fmt().json().flatten_event(true).with_env_filter(filter).init();
                block_on(service::run(args))
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "rampmeter", &mut script);
                rampmeter_report::print(&String::from_utf8(script)?)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// Only our own messages: kube logs the whole text of an object that it cannot parse.
const LOG_FILTER: &str = "rampmeter=info";

fn block_on(task: impl Future<Output = Result<()>>) -> Result<ExitCode> {
    // A thread for each core of a large node would only cost memory.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(task).map(|()| ExitCode::SUCCESS)
}
