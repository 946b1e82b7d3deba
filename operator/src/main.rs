//! The `rampmeter` binary, which also works as `kubectl-rampmeter`.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    rampmeter::cli::Cli::parse().run().unwrap_or_else(|error| {
        eprintln!("error: {}", rampmeter_report::safe(&format!("{error:#}")));
        ExitCode::from(2)
    })
}
