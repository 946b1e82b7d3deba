//! What the test harness needs around it: tools on `PATH`, and a build to test in `RAMPMETER_DIST`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::cargo::{self, Profile};
use crate::{dist, images, tools};

/// Builds everything, then hands over to one of the harness's programs.
pub fn run(sh: &Shell, profile: Profile, program: &str, args: &[OsString]) -> Result<()> {
    enter(sh, profile)?;
    cargo::build(sh, profile, &["--bin", program])?;
    build(sh, profile)?;
    exec(sh, &profile.folder(sh).join(program), args)
}

/// Sets the shell's environment for the harness.
pub fn enter(sh: &Shell, profile: Profile) -> Result<()> {
    tools::use_kubernetes(sh)?;
    tools::use_helm(sh)?;
    sh.set_var("RAMPMETER_DIST", folder(sh, profile));
    Ok(())
}

/// Builds the operator and, where real pods can run, the images.
pub fn build(sh: &Shell, profile: Profile) -> Result<()> {
    cargo::build(sh, profile, &["--bin", "rampmeter"])?;
    let folder = sh.create_dir(folder(sh, profile))?;
    let operator = profile.folder(sh).join("rampmeter");
    // A new link, not a copy over the old file, which may be running.
    sh.remove_path(folder.join("rampmeter"))?;
    sh.hard_link(&operator, folder.join("rampmeter"))?;

    let is_root = cmd!(sh, "id -u").quiet().read()? == "0";
    if is_root && ["buildah", "containerd"].iter().all(|tool| tools::is_installed(sh, tool)) {
        images::OPERATOR.archive(sh, &operator, &folder)?;
        images::WAIT.archive(sh, &dist::build_waiter(sh)?, &folder)?;
        images::WORKLOAD.archive(sh, &build_caller(sh, &folder)?, &folder)?;
    }
    Ok(())
}

/// Replaces this process, so that the terminal, signals and the exit status are the program's own.
pub fn exec(sh: &Shell, program: &Path, args: &[OsString]) -> Result<()> {
    let error = Command::from(sh.cmd(program).args(args)).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

pub fn folder(sh: &Shell, profile: Profile) -> PathBuf {
    profile.folder(sh).join("dist")
}

/// The caller uses only `std`, so rustc alone can build it, without its package's dependencies.
fn build_caller(sh: &Shell, folder: &Path) -> Result<PathBuf> {
    let caller = folder.join("caller");
    let sources = ["tests/src/bin/caller.rs", "tests/src/workload/script.rs"]
        .map(|path| sh.current_dir().join(path));
    if !images::is_newer(&caller, &sources) {
        let main = &sources[0];
        cmd!(sh, "rustc --edition 2024 -O -C panic=abort -C strip=symbols -C target-feature=+crt-static {main} -o {caller}").run()?;
    }
    Ok(caller)
}
