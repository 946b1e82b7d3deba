//! `release-check`: tries each documented way to install, and audits what a release is made of.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::cargo::{self, Profile};
use crate::{dist, harness, tools};

/// The binary's crate and those that it is built from, by what their names add to `rampmeter`.
const PUBLISHED: [&str; 8] = ["", "-api", "-host", "-plan", "-quota", "-report", "-trail", "-wait"];

pub fn run(sh: &Shell) -> Result<()> {
    audit(sh)?;
    install_with_cargo(sh)?;
    dist::run(sh)?;
    harness::build(sh, Profile::Dev)?;
    harness::enter(sh, Profile::Dev)?;
    Ok(cmd!(sh, "cargo test --workspace --test cluster -- --ignored install::").run()?)
}

/// Quick enough to be part of every test run.
pub fn audit(sh: &Shell) -> Result<()> {
    let packages = ["cargo-deny=0.19", "actionlint=1.7"].map(String::from);
    let bin = tools::fetch(sh, "auditors", &packages)?;
    cmd!(sh, "{bin}/actionlint").run()?;
    Ok(cmd!(sh, "{bin}/cargo-deny check --hide-inclusion-graph licenses bans sources").run()?)
}

/// From the last commit, and from the packaged crates, both outside the checkout.
fn install_with_cargo(sh: &Shell) -> Result<()> {
    let (checkout, target, scratch) = (sh.current_dir(), cargo::target(sh), sh.create_temp_dir()?);
    let (packages, builds) = (target.join("package"), target.join("install"));
    sh.remove_path(&packages)?;
    let selected = PUBLISHED.map(|suffix| format!("--package=rampmeter{suffix}"));
    cmd!(sh, "cargo package {selected...} --no-verify --allow-dirty --exclude-lockfile").run()?;

    let _outside = sh.push_dir(scratch.path());
    let plan = |root: &str| {
        let example = checkout.join("examples/checkout.yaml");
        let report = cmd!(sh, "{root}/bin/rampmeter plan -f {example} -o json").read()?;
        ensure!(report.contains("minimumSeconds"), "plan printed {report}");
        Ok(())
    };
    let install = || cmd!(sh, "cargo install --debug --target-dir {builds}");
    let url = format!("file://{}", checkout.display());
    install().args(["--root=from-git", "--locked", "--git", &url, "rampmeter"]).run()?;
    plan("./from-git")?;

    let suffix = concat!("-", env!("CARGO_PKG_VERSION"), ".crate");
    let mut from_crates = install().args(["--root=from-crates", "--path"]);
    from_crates = from_crates.arg(concat!("rampmeter-", env!("CARGO_PKG_VERSION")));
    for archive in sh.read_dir(&packages)? {
        let file = archive.file_name().and_then(|it| it.to_str()).context("an odd file name")?;
        if let Some(name) = file.strip_suffix(suffix) {
            cmd!(sh, "tar xf {archive}").run()?;
            let folder = scratch.path().join(Path::new(file).with_extension(""));
            from_crates =
                from_crates.arg(format!("--config=patch.crates-io.{name}.path={folder:?}"));
        }
    }
    from_crates.run()?;
    plan("./from-crates")
}
