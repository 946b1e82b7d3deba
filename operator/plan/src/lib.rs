//! `rampmeter plan`: predicts a rollout's API calls and pace from its manifests.

mod alternatives;
mod args;
mod component;
mod deadlines;
mod input;
mod render;
mod report;
mod scenario;
mod simulation;
mod warnings;

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rampmeter_report::{Format, duration, safe};

pub use self::args::Args;
use self::input::Manifests;
use self::report::Report;
use self::scenario::Scenario;
use self::warnings::Warnings;

pub fn run(args: Args) -> Result<ExitCode> {
    let output = output(&args)?;
    output.stderr.iter().for_each(|line| eprintln!("{}", safe(line)));
    rampmeter_report::print(&output.stdout)?;
    Ok(if output.too_slow { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// What [`run`] prints, and whether it fails.
#[derive(Debug)]
pub struct Output {
    pub stdout: String,
    pub stderr: Vec<String>,
    /// The rollout takes longer than `--max-seconds`.
    pub too_slow: bool,
}

/// Also writes the HTML report, if one is asked for.
pub fn output(args: &Args) -> Result<Output> {
    let mut warnings = Warnings::default();
    let manifests = Manifests::read(&args.filename, &args.namespace, &mut warnings)?;
    let scenario = Scenario::new(&manifests, &args.rollout, &mut warnings)?;
    let mut stderr = Vec::new();
    let report = component::run(args.component.as_deref(), &scenario, &mut stderr, |programs| {
        Report::predict(&scenario, programs, warnings.clone())
    })?;

    if let Some(path) = &args.html {
        fs::write(path, render::html(&report)).with_context(|| format!("cannot write {path:?}"))?;
    }
    let exceeded = args.max_seconds.filter(|&limit| report.paced_seconds > limit);
    stderr.extend(exceeded.map(|limit| {
        let time = duration(report.paced_seconds);
        format!("error: the paced rollout takes {time}, which is more than --max-seconds {limit}")
    }));
    let stdout = match args.output {
        Format::Text => render::text(&report),
        Format::Json => rampmeter_report::json(&report)?,
    };
    Ok(Output { stdout, stderr, too_slow: exceeded.is_some() })
}
