//! `dist` and `images`: what a release consists of.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{cargo, embedding, generate, images, tools};

/// Every init-held pod keeps a copy of the waiter in memory.
const MAX_WAITER_BYTES: u64 = 1_000_000;

pub fn run(sh: &Shell) -> Result<()> {
    ensure!(tools::is_installed(sh, "buildah"), "install buildah to build the images");
    tools::use_helm(sh)?;
    generate::component(sh, generate::Mode::Check)?;
    let (operator, waiter) = (build_operator(sh)?, checked_waiter(sh)?);

    let folder = cargo::target(sh).join("dist");
    sh.remove_path(&folder)?;
    sh.create_dir(&folder)?;
    sh.copy_file(&operator, &folder)?;
    sh.copy_file(generate::COMPONENT, &folder)?;
    cmd!(sh, "helm package charts/rampmeter --destination {folder}")
        .env("KUBECONFIG", "/dev/null")
        .run()?;
    images::OPERATOR.archive(sh, &operator, &folder)?;
    images::WAIT.archive(sh, &waiter, &folder)?;
    let filter = embedding::build_filter(sh)?;
    sh.copy_file(&filter, folder.join(embedding::FILTER))?;
    images::ENVOY.archive(sh, &filter, &folder)?;
    for file in sh.read_dir(&folder)? {
        println!("{:>8} kB  {}", file.metadata()?.len().div_ceil(1000), file.display());
    }
    Ok(())
}

pub fn publish(sh: &Shell, registry: &str, push: bool) -> Result<()> {
    // Quickest first, so that a missing tool or a refused login shows before the long build.
    let publisher = images::Publisher::find(sh, registry, push)?;
    images::WAIT.publish(sh, &checked_waiter(sh)?, &publisher)?;
    images::ENVOY.publish(sh, &embedding::build_filter(sh)?, &publisher)?;
    images::OPERATOR.publish(sh, &build_operator(sh)?, &publisher)?;
    let verb = if push { "Pushed" } else { "Built" };
    for image in [images::OPERATOR, images::WAIT, images::ENVOY] {
        println!("{verb} {}", image.tag(registry));
    }
    Ok(())
}

pub fn build_waiter(sh: &Shell) -> Result<PathBuf> {
    // Fixed addresses save 40 kB, and the waiter reads nothing from a network.
    build_static(sh, "rampmeter-wait", "waiter", &["-Crelocation-model=static"])
}

/// Builds the waiter, and fails if it is too large.
pub fn checked_waiter(sh: &Shell) -> Result<PathBuf> {
    let waiter = build_waiter(sh)?;
    let size = waiter.metadata()?.len();
    ensure!(
        size < MAX_WAITER_BYTES,
        "the waiter has {size} bytes, and must stay under {MAX_WAITER_BYTES}; \
         with static glibc that takes `#![no_main]`, as Rust's own start-up code brings 140 kB"
    );
    Ok(waiter)
}

fn build_operator(sh: &Shell) -> Result<PathBuf> {
    build_static(sh, "rampmeter", "release", &[])
}

fn build_static(sh: &Shell, package: &str, profile: &str, flags: &[&str]) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "the images hold Linux binaries, so build them on Linux");
    let binary = cargo::build_static(sh, package, profile, flags).with_context(|| {
        format!("cannot build {package}, which needs a static libc: glibc-static on Fedora")
    })?;
    let libraries = images::shared_libraries(sh, &binary)?;
    ensure!(libraries.is_empty(), "{package} is not static: it needs {libraries:?}");
    Ok(binary)
}
