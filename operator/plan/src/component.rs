//! Which component paces the prediction: the user's while it behaves, or else the built-in one.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use rampmeter_host::Program;

use crate::scenario::Scenario;

/// Up to here, compiling the component well takes longer than it saves.
const FEW_PODS: u64 = 20_000;
/// Well above what the host accepts, so that it is the one to refuse a larger file.
const MAX_READ_BYTES: u64 = 64 << 20;

pub struct Programs {
    /// Also plays AWS and its SDKs, so that a user's component is not its own judge.
    pub built_in: Program,
    pub custom: Option<Program>,
}

pub fn run<T>(
    custom: Option<&Path>,
    scenario: &Scenario,
    stderr: &mut Vec<String>,
    predict: impl Fn(&Programs) -> Result<T>,
) -> Result<T> {
    let built_in = match scenario.pods() {
        ..=FEW_PODS => Program::built_in_quickly()?,
        _ => Program::built_in()?,
    };
    if let Some(path) = custom {
        let programs = |custom| Programs { built_in: built_in.clone(), custom: Some(custom) };
        match load(path).and_then(|custom| predict(&programs(custom))) {
            Ok(prediction) => return Ok(prediction),
            Err(error) => stderr.push(format!(
                "warning: {}: {error:#}; using the built-in component instead",
                path.display()
            )),
        }
    }
    predict(&Programs { built_in, custom: None })
}

fn load(path: &Path) -> Result<Program> {
    let mut wasm = Vec::new();
    File::open(path)?.take(MAX_READ_BYTES).read_to_end(&mut wasm)?;
    Ok(Program::load(&wasm)?)
}
