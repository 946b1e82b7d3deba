//! Runs end-to-end scenarios group by group on one cluster, and reports as `cargo test` does.
//!
//! A test target with `harness = false` calls [`run`] or [`run_with_chart`] from its `main`.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use libtest_mimic::{Arguments, Completion, Trial};
use tokio::runtime::Runtime;

use crate::cluster::{self, Cluster};

const DEFAULT_LIMIT: Duration = Duration::from_secs(120);
const LOG_LINES: usize = 8;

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
    group: String,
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
            group: name.to_owned(),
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

    /// Runs it at the same time as the others of this group, after one setup for all.
    pub fn group(self, group: &str) -> Self {
        Self { group: group.to_owned(), ..self }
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
    let names: Vec<_> = scenarios.iter().map(|it| (it.name.clone(), it.is_ignored)).collect();
    let is_selected = |scenario: &Scenario| {
        let trial = Trial::test(&scenario.name, || Ok(())).with_ignored_flag(scenario.is_ignored);
        !arguments.list && !arguments.is_filtered_out(&trial) && !arguments.is_ignored(&trial)
    };
    let selected: Vec<_> = scenarios.into_iter().filter(is_selected).collect();
    let stage = match cluster::check_tools() {
        Err(missing) => Err(missing.to_string()),
        Ok(()) if selected.is_empty() => Err("no scenario was selected".to_owned()),
        Ok(()) => Ok(Arc::new(Mutex::new(Stage::build(selected, with_chart)?))),
    };
    let trial = |(name, is_ignored): (String, bool)| {
        let stage = stage.clone();
        let trial = Trial::ignorable_test(name.clone(), move || {
            let outcome = match stage {
                Ok(stage) => stage.lock().unwrap_or_else(PoisonError::into_inner).outcome_of(&name),
                Err(reason) => skip(&reason),
            };
            outcome.map_err(|error| format!("{error:#}").into())
        });
        trial.with_ignored_flag(is_ignored)
    };
    Ok(libtest_mimic::run(&arguments, names.into_iter().map(trial).collect()).exit_code())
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
    unplayed: Vec<Scenario>,
    /// Of scenarios that were played along with an earlier one of their group.
    outcomes: HashMap<String, (Duration, Result<()>)>,
}

impl Stage {
    fn build(unplayed: Vec<Scenario>, with_chart: bool) -> Result<Self> {
        let sandbox = cluster::enter_sandbox()?;
        if let Some(reason) = sandbox.why_simulated() {
            eprintln!("Using simulated nodes only: {reason}");
        }
        let runtime = Runtime::new()?;
        let cluster = runtime.block_on(Cluster::start(sandbox))?;
        Ok(Self { cluster, runtime, with_chart, unplayed, outcomes: HashMap::new() })
    }

    fn outcome_of(&mut self, name: &str) -> Result<Completion> {
        if let Some(first) = self.unplayed.iter().find(|it| it.name == name) {
            let why_simulated = self.cluster.sandbox().why_simulated();
            if let Some(reason) = why_simulated.filter(|_| first.needs_kubelet) {
                return skip(reason);
            }
            let group = first.group.clone();
            let together = self.unplayed.extract_if(.., |it| it.group == group).collect();
            self.play(together)?;
        }
        let (time, outcome) = self.outcomes.remove(name).context("its group could not begin")?;
        print!("({time:.1?}) ");
        outcome.map(|()| Completion::Completed)
    }

    fn play(&mut self, scenarios: Vec<Scenario>) -> Result<()> {
        let cluster = &self.cluster;
        let mut outcomes = self.runtime.block_on(async {
            let began = Instant::now();
            // Before and not after, so that the last scenario's pods go with the sandbox for free.
            cluster.reset().await.context("clearing the cluster")?;
            if self.with_chart {
                cluster.install_chart(&[]).await.context("installing the chart")?;
            }
            print!("({:.1?} of setup) ", began.elapsed());
            let began = Instant::now();
            let play = async |Scenario { name, limit, body, .. }| {
                let body = AssertUnwindSafe(body(cluster)).catch_unwind();
                let outcome = match tokio::time::timeout(limit, body).await {
                    Ok(Ok(outcome)) => outcome,
                    Ok(Err(_)) => Err(anyhow!("it panicked, as printed above")),
                    Err(_) => Err(anyhow!("it took over {limit:?}")),
                };
                (name, (began.elapsed(), outcome))
            };
            anyhow::Ok(join_all(scenarios.into_iter().map(play)).await)
        })?;
        if let Some(error) = outcomes.iter_mut().find_map(|(_, (_, it))| it.as_mut().err()) {
            *error = anyhow!("{error:#}\n{}", self.evidence());
        }
        self.outcomes.extend(outcomes);
        Ok(())
    }

    /// What a reader of the failure would ask for first.
    fn evidence(&self) -> String {
        let warnings = [
            "get",
            "events",
            "-A",
            "--field-selector=type=Warning,reason!=MissingClusterDNS",
            "--sort-by=.lastTimestamp",
            "--request-timeout=10s",
        ];
        let warnings = self.runtime.block_on(self.cluster.kubectl(&warnings)).unwrap_or_default();
        let latest: String =
            warnings.lines().rev().take(10).flat_map(|line| [line, "\n"]).collect();
        format!("--- the latest warning Events\n{latest}{}", self.cluster.operator_logs(LOG_LINES))
    }
}
