//! The ways in which the workspace is compiled.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::tools;

/// The wasm toolchain is another version of Rust, so it builds in a folder of its own.
const WASM_FOLDER: &str = "wasm-toolchain";

#[derive(Clone, Copy)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    pub fn folder(self, sh: &Shell) -> PathBuf {
        target(sh).join(match self {
            Self::Dev => "debug",
            Self::Release => "release",
        })
    }
}

/// Drops the variables with which `cargo run` described xtask's own package.
///
/// ring's build script watches them, so each switch between xtask and plain cargo would compile
/// it again, and kube after it.
#[allow(unsafe_code)]
pub fn forget_own_package() {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            // SAFETY: xtask has only one thread.
            unsafe { env::remove_var(&name) };
        }
    }
}

pub fn target(sh: &Shell) -> PathBuf {
    sh.current_dir().join(sh.var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Builds `targets`, such as `--bin rampmeter`, with the features that `cargo test --workspace` uses.
///
/// Any other selection unifies features differently and compiles wasmtime and kube again. Naming
/// an example is what brings in the features of dev-dependencies.
pub fn build(sh: &Shell, profile: Profile, targets: &[&str]) -> Result<()> {
    let release = matches!(profile, Profile::Release).then_some("--release");
    Ok(cmd!(sh, "cargo build --workspace {release...} --example crds {targets...}").run()?)
}

/// Builds a package's binary so that it runs with no libraries beside it.
///
/// The flag goes to the last crate alone: in `RUSTFLAGS` it would compile every dependency again.
pub fn build_static(sh: &Shell, package: &str, profile: &str, flags: &[&str]) -> Result<PathBuf> {
    cmd!(sh, "cargo rustc --package {package} --bin {package} --profile {profile} -- -C target-feature=+crt-static {flags...}").run()?;
    Ok(target(sh).join(profile).join(package))
}

/// Builds a package as a wasm module whose bytes do not depend on where anything is checked out.
pub fn build_wasm(sh: &Shell, package: &str) -> Result<PathBuf> {
    // Cargo skips link-time optimization for a crate that is also an rlib. The linker pads every
    // index to five bytes unless it is told not to.
    wasm_cargo(sh, "cargo", "rustc", package)?
        .args(["--crate-type", "cdylib", "--", "-Clink-arg=--compress-relocations"])
        .run()?;
    let module = format!("wasm32-unknown-unknown/wasm/{}.wasm", package.replace('-', "_"));
    Ok(target(sh).join(WASM_FOLDER).join(module))
}

/// Lints the code that is compiled for wasm alone.
pub fn clippy_wasm(sh: &Shell, package: &str) -> Result<()> {
    let clippy = wasm_cargo(sh, "cargo-clippy", "clippy", package)?;
    Ok(clippy.args(["--no-deps", "--", "-D", "warnings"]).run()?)
}

fn wasm_cargo<'a>(sh: &'a Shell, program: &str, task: &str, package: &str) -> Result<Cmd<'a>> {
    let toolchain = tools::wasm_rust(sh)?;
    let folder = target(sh).join(WASM_FOLDER);
    // Panic messages hold source paths. Those in the workspace are relative already.
    let home = sh
        .var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = sh
        .read_dir(home.context("CARGO_HOME is unknown")?.join("registry/src"))
        .unwrap_or_default();
    let remaps: Vec<_> = registries
        .iter()
        .map(|path| format!("--remap-path-prefix={}=/registry", path.display()))
        .collect();
    Ok(cmd!(sh, "{toolchain}/{program} {task} --package {package} --lib --profile wasm --target wasm32-unknown-unknown --target-dir {folder}")
        .env("CARGO", toolchain.join("cargo"))
        .env("RUSTC", toolchain.join("rustc"))
        .env("CARGO_ENCODED_RUSTFLAGS", remaps.join("\x1f")))
}
