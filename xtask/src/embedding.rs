//! The core in other hosts: the Envoy filter, custom components, and the Python and Node examples.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::cargo::{self, Profile};
use crate::{generate, harness, images, tools};

pub const FILTER: &str = "rampmeter-envoy.wasm";
const NODE_EXAMPLE: &str = "examples/embed/node";
const PYTHON: [&str; 4] = ["examples/embed/python", "tests/envoy", "tests/hosts", "tests/python"];
/// `tests/faulty` reads its fault from the last byte of this.
const FAULT_MARKER: &[u8] = b"rampmeter-fault?";

pub fn build_filter(sh: &Shell) -> Result<PathBuf> {
    cargo::build_wasm(sh, "rampmeter-envoy")
}

pub fn build_component(sh: &Shell, package: &str, output: &Path) -> Result<()> {
    let module = sh.read_binary_file(cargo::build_wasm(sh, package)?)?;
    Ok(sh.write_file(output, generate::wrap(&module)?)?)
}

/// Puts the filter into the build under test, and Envoy and boto3 on the shell's `PATH`.
pub fn prepare_envoy(sh: &Shell, profile: Profile) -> Result<()> {
    let (folder, filter) = (sh.create_dir(harness::folder(sh, profile))?, build_filter(sh)?);
    sh.copy_file(&filter, folder.join(FILTER))?;
    if tools::is_installed(sh, "buildah") {
        images::ENVOY.archive(sh, &filter, &folder)?;
    }
    tools::use_python(sh)
}

/// The same, with the other components and the other hosts.
pub fn prepare_tests(sh: &Shell) -> Result<()> {
    prepare_envoy(sh, Profile::Dev)?;
    let folder = harness::folder(sh, Profile::Dev);
    build_component(sh, "custom-order", &folder.join("custom-order.wasm"))?;

    let mut module = sh.read_binary_file(cargo::build_wasm(sh, "rampmeter-faulty")?)?;
    let marker = module.windows(FAULT_MARKER.len()).position(|bytes| bytes == FAULT_MARKER);
    let last = marker.context("the faulty component has no marker")? + FAULT_MARKER.len() - 1;
    for fault in ["loops", "traps", "eats-memory"] {
        module[last] = fault.as_bytes()[0];
        sh.write_file(folder.join(format!("faulty-{fault}.wasm")), generate::wrap(&module)?)?;
    }
    prepare_node(sh)
}

pub fn lint(sh: &Shell) -> Result<()> {
    cargo::clippy_wasm(sh, "rampmeter-envoy")?;

    tools::use_python(sh)?;
    let cache = cargo::target(sh).join("mypy");
    cmd!(sh, "ruff check --no-cache {PYTHON...}").run()?;
    cmd!(sh, "ruff format --no-cache --check {PYTHON...}").run()?;
    cmd!(sh, "mypy --strict --cache-dir {cache} {PYTHON...}").run()?;

    prepare_node(sh)?;
    let bin = sh.current_dir().join(NODE_EXAMPLE).join("node_modules/.bin");
    cmd!(sh, "{bin}/oxlint --deny-warnings {NODE_EXAMPLE} tests/hosts").run()?;
    Ok(cmd!(sh, "{bin}/tsc --project {NODE_EXAMPLE}").run()?)
}

/// Installs the example's packages, and has jco transpile the committed component.
fn prepare_node(sh: &Shell) -> Result<()> {
    tools::use_node(sh)?;
    let example = sh.current_dir().join(NODE_EXAMPLE);
    let (installed, wanted) = ("node_modules/.package-lock.json", "package-lock.json");
    if !images::is_newer(&example.join(installed), &[example.join(wanted)]) {
        let _within = sh.push_dir(&example);
        cmd!(sh, "npm ci --ignore-scripts --no-audit --no-fund").run()?;
    }
    Ok(cmd!(sh, "node {NODE_EXAMPLE}/transpile.mjs").arg(generate::COMPONENT).run()?)
}
