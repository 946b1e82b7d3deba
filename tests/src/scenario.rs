//! Runs end-to-end scenarios one after another on one cluster, and reports as `cargo test` does.
//!
//! A test target with `harness = false` calls [`run`] or [`run_with_chart`] from its `main`.

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Completion, Trial};
use tokio::runtime::Runtime;

use crate::cluster::{self, Cluster};

const DEFAULT_LIMIT: Duration = Duration::from_secs(120);
const LOG_LINES: usize = 60;

/// A [`Scenario`] named after its function, an `async fn(&Cluster) -> anyhow::Result<()>`.
#[macro_export]
macro_rules! scenario {
    ($function:path) => {
        $crate::scenario::Scenario::new(stringify!($function), $function)
    };
}

type Body = Box<dyn for<'a> FnOnce(&'a Cluster) -> LocalBoxFuture<'a, Result<()>> + Send>;

pub struct Scenario {
    name: String,
    needs_kubelet: bool,
    is_ignored: bool,
    limit: Duration,
    body: Body,
}

impl Scenario {
    pub fn new(
        name: &str,
        body: impl AsyncFnOnce(&Cluster) -> Result<()> + Send + 'static,
    ) -> Self {
        let body: Body = Box::new(move |cluster| Box::pin(body(cluster)));
        Self {
            name: name.to_owned(),
            needs_kubelet: false,
            is_ignored: false,
            limit: DEFAULT_LIMIT,
            body,
        }
    }

    /// Skips it, with the reason, where pods cannot really run. With `CI` set it fails there.
    pub fn needs_kubelet(self) -> Self {
        Self { needs_kubelet: true, ..self }
    }

    /// Runs it only with `--ignored` or `--include-ignored`.
    pub fn ignored(self) -> Self {
        Self { is_ignored: true, ..self }
    }

    pub fn time_limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }
}

/// Runs the scenarios on a cluster with nothing installed.
pub fn run(scenarios: Vec<Scenario>) -> Result<ExitCode> {
    run_suite(scenarios, false)
}

/// Runs the scenarios, each with the chart installed at its default values.
pub fn run_with_chart(scenarios: Vec<Scenario>) -> Result<ExitCode> {
    run_suite(scenarios, true)
}

fn run_suite(scenarios: Vec<Scenario>, with_chart: bool) -> Result<ExitCode> {
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    let is_selected = |scenario: &Scenario| {
        let trial = Trial::test(&scenario.name, || Ok(())).with_ignored_flag(scenario.is_ignored);
        !arguments.list && !arguments.is_filtered_out(&trial) && !arguments.is_ignored(&trial)
    };
    let stage = match cluster::check_tools() {
        Err(missing) => Err(missing.to_string()),
        Ok(()) if scenarios.iter().any(is_selected) => Ok(Arc::new(Stage::build(with_chart)?)),
        Ok(()) => Err("no scenario was selected".to_owned()),
    };
    let trial = |scenario: Scenario| {
        let (stage, is_ignored) = (stage.clone(), scenario.is_ignored);
        let trial = Trial::ignorable_test(scenario.name.clone(), move || {
            let outcome = stage.map_or_else(|reason| skip(&reason), |stage| stage.play(scenario));
            outcome.map_err(|error| format!("{error:#}").into())
        });
        trial.with_ignored_flag(is_ignored)
    };
    Ok(libtest_mimic::run(&arguments, scenarios.into_iter().map(trial).collect()).exit_code())
}

fn skip(reason: &str) -> Result<Completion> {
    anyhow::ensure!(
        std::env::var_os("CI").is_none(),
        "CI is set, so this may not be skipped: {reason}"
    );
    Ok(Completion::ignored_with(format!("SKIPPED: {reason}")))
}

struct Stage {
    cluster: Cluster,
    runtime: Runtime,
    with_chart: bool,
}

impl Stage {
    fn build(with_chart: bool) -> Result<Self> {
        let sandbox = cluster::enter_sandbox()?;
        if let Some(reason) = sandbox.why_simulated() {
            eprintln!("Using simulated nodes only: {reason}");
        }
        let runtime = Runtime::new()?;
        Ok(Self { cluster: runtime.block_on(Cluster::start(sandbox))?, runtime, with_chart })
    }

    fn play(&self, scenario: Scenario) -> Result<Completion> {
        let cluster = &self.cluster;
        if let Some(reason) = cluster.sandbox().why_simulated().filter(|_| scenario.needs_kubelet) {
            return skip(reason);
        }
        let outcome = self.runtime.block_on(async {
            let began = Instant::now();
            // Before and not after, so that the last scenario's pods go with the sandbox for free.
            cluster.reset().await.context("clearing the cluster")?;
            if self.with_chart {
                cluster.install_chart(&[]).await.context("installing the chart")?;
            }
            let (setup, began) = (began.elapsed(), Instant::now());
            let body = AssertUnwindSafe((scenario.body)(cluster)).catch_unwind();
            let outcome = tokio::time::timeout(scenario.limit, body).await;
            print!("({:.1?}, after {setup:.1?} of setup) ", began.elapsed());
            let outcome = outcome.with_context(|| format!("it took over {:?}", scenario.limit))?;
            outcome.map_err(|_| anyhow!("it panicked, as printed above"))?
        });
        outcome
            .map(|()| Completion::Completed)
            .map_err(|error| anyhow!("{error:#}\n{}", self.evidence()))
    }

    /// What a reader of the failure would ask for first.
    fn evidence(&self) -> String {
        let warnings = [
            "get",
            "events",
            "-A",
            "--field-selector=type=Warning",
            "--sort-by=.lastTimestamp",
            "--request-timeout=10s",
        ];
        let warnings = self.runtime.block_on(self.cluster.kubectl(&warnings)).unwrap_or_default();
        let latest: String =
            warnings.lines().rev().take(10).flat_map(|line| [line, "\n"]).collect();
        format!("--- the latest warning Events\n{latest}{}", self.cluster.operator_logs(LOG_LINES))
    }
}
