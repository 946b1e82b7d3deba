//! `test`: the linters, then every test.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cargo::Profile;
use crate::{dist, embedding, generate, harness, release_check, tools};

pub fn run(sh: &Shell, filter: Option<&str>) -> Result<()> {
    if filter.is_none() {
        lint(sh)?;
    }
    harness::build(sh, Profile::Dev)?;
    embedding::prepare_tests(sh)?;
    tools::use_prometheus(sh)?;
    harness::enter(sh, Profile::Dev)?;
    Ok(cmd!(sh, "cargo test --workspace --no-fail-fast {filter...}").run()?)
}

/// Quickest first.
fn lint(sh: &Shell) -> Result<()> {
    tools::use_helm(sh)?;
    tools::use_shellcheck(sh)?;
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "shellcheck .ci/run").run()?;
    cmd!(sh, "helm lint --strict charts/rampmeter").env("KUBECONFIG", "/dev/null").run()?;
    release_check::audit(sh)?;
    cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    if cfg!(target_os = "linux") {
        dist::checked_waiter(sh)?;
    }
    generate::all(sh, generate::Mode::Check)?;
    embedding::lint(sh)
}
