//! `rampmeter analyze`: finds API throttling and its causes in CloudTrail records.

mod args;
mod cause;
mod draft;
mod ledger;
mod read;
mod report;
mod sizing;
mod starts;
mod support;
mod text;

use std::process::ExitCode;

use anyhow::Result;
use rampmeter_report::Format;

pub use self::args::Args;
use self::draft::Draft;
use self::report::Report;

pub fn run(args: Args) -> Result<ExitCode> {
    rampmeter_report::print(&output(&args)?)?;
    Ok(ExitCode::SUCCESS)
}

/// What [`run`] prints.
pub fn output(args: &Args) -> Result<String> {
    let pool = args.pool()?;
    let trail = read::trail(&args.paths, &pool)?;
    if let Some(role) = &args.draft_policy {
        let draft = Draft::new(&trail, &pool, role, &args.draft)?;
        return match args.output {
            Format::Text => draft.yaml(),
            Format::Json => Ok(rampmeter_report::json(&draft)?),
        };
    }
    let mut report = Report::new(&trail, &pool, args.top)?;
    if args.support_request {
        report.support_request = Some(support::request(&report));
    }
    Ok(match args.output {
        Format::Text => report.support_request.take().unwrap_or_else(|| text::render(&report)),
        Format::Json => rampmeter_report::json(&report)?,
    })
}
