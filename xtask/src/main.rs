//! `cargo xtask`: fetches tools, then builds, tests and measures rampmeter.

mod cargo;
mod check;
mod dist;
mod embedding;
mod generate;
mod harness;
mod images;
mod release_check;
mod tools;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use xshell::Shell;

use crate::cargo::Profile;

/// Builds, tests and measures rampmeter. Needs Rust and micromamba, mamba or conda.
#[derive(Parser)]
#[command(bin_name = "cargo xtask", after_help = tools::HELP)]
enum Task {
    /// Roll out an example on a throw-away cluster, first unpaced and then paced
    Demo,
    /// Run the linters and every test
    Test {
        /// Run only the tests whose names contain this, and no linters
        filter: Option<String>,
    },
    /// Measure a release build beside the alternatives
    Bench {
        /// Arguments for the benchmark program
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Rebuild the committed files that are made from source: the wasm component, the CRDs, the reference
    Generate {
        /// Only the wasm component
        #[arg(long)]
        component: bool,
        /// Change nothing, and fail if a file is stale
        #[arg(long)]
        check: bool,
    },
    /// Build a package of this workspace that implements the WIT world, as a component
    Component { package: String, output: PathBuf },
    /// Fill target/dist with the binary, the wasm files, the chart and the images
    Dist,
    /// Try each documented way to install. Needs root, and docker-registry from Debian
    ReleaseCheck,
    /// Build the images for your own registry
    Images {
        /// Such as registry.example.com/platform
        #[arg(long)]
        registry: String,
        /// Push them, with the login that buildah or Docker has
        #[arg(long)]
        push: bool,
    },
    /// Run a command with the cluster tools on PATH and a development build in RAMPMETER_DIST
    Env {
        /// Keep the last development build as it is
        #[arg(long)]
        no_build: bool,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

fn main() -> Result<()> {
    cargo::forget_own_package();
    let task = Task::parse();
    let sh = &Shell::new()?;
    sh.change_dir(
        Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask is in no workspace")?,
    );
    match task {
        Task::Demo => harness::run(sh, Profile::Dev, "demo", &[]),
        Task::Test { filter } => check::run(sh, filter.as_deref()),
        Task::Bench { args } => {
            embedding::prepare_envoy(sh, Profile::Release)?;
            harness::run(sh, Profile::Release, "bench", &args)
        }
        Task::Generate { component, check } => {
            let mode = if check { generate::Mode::Check } else { generate::Mode::Write };
            if component { generate::component(sh, mode) } else { generate::all(sh, mode) }
        }
        Task::Component { package, output } => {
            embedding::build_component(sh, &package, &std::path::absolute(output)?)
        }
        Task::ReleaseCheck => release_check::run(sh),
        Task::Dist => dist::run(sh),
        Task::Images { registry, push } => dist::publish(sh, &registry, push),
        Task::Env { no_build, command } => {
            if !no_build {
                harness::build(sh, Profile::Dev)?;
                embedding::prepare_tests(sh)?;
            }
            tools::use_python(sh)?;
            tools::use_node(sh)?;
            tools::use_prometheus(sh)?;
            harness::enter(sh, Profile::Dev)?;
            harness::exec(sh, command[0].as_ref(), &command[1..])
        }
    }
}
