//! The build under test, for tests that need one and no cluster.
//!
//! Where it is missing, a test says that it was skipped and returns early; or fails, if `CI` is set.

use std::io::Write;
use std::path::PathBuf;
use std::{env, io, thread};

use anyhow::{Result, ensure};

/// The folder that `RAMPMETER_DIST` names.
pub fn folder() -> Result<Option<PathBuf>> {
    match env::var_os("RAMPMETER_DIST") {
        Some(folder) => Ok(Some(folder.into())),
        None => skip("it needs the build and the tools that `cargo xtask test` provides"),
    }
}

/// A file in it that not every machine can build.
pub fn file(name: &str) -> Result<Option<PathBuf>> {
    match folder()?.map(|folder| folder.join(name)) {
        Some(path) if !path.exists() => skip(&format!("{name} was not built")),
        path => Ok(path),
    }
}

fn skip(reason: &str) -> Result<Option<PathBuf>> {
    ensure!(env::var_os("CI").is_none(), "CI is set, so this may not be skipped: {reason}");
    // Unlike `eprintln!`, this is not captured.
    writeln!(io::stderr(), "SKIPPED {}: {reason}", thread::current().name().unwrap_or_default())?;
    Ok(None)
}
