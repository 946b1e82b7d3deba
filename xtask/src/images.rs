//! `FROM scratch` images, built by buildah with no daemon.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{cargo, tools};

/// The registry in the chart's default values.
const DEFAULT_REGISTRY: &str = "rampmeter.dev";

pub const OPERATOR: Image = Image { name: "operator", program: "rampmeter" };
pub const WAIT: Image = Image { name: "wait", program: "rampmeter-wait" };
pub const WORKLOAD: Image = Image { name: "workload", program: "caller" };
pub const ENVOY: Image = Image { name: "envoy", program: "rampmeter-envoy" };

pub struct Image {
    /// Names its Containerfile and its archive.
    name: &'static str,
    /// Names its entrypoint and its repository.
    program: &'static str,
}

impl Image {
    pub fn tag(&self, registry: &str) -> String {
        format!("{}/{}:{}", registry.trim_end_matches('/'), self.program, env!("CARGO_PKG_VERSION"))
    }

    /// Writes `<name>-image.tar` into `folder`, tagged as the chart expects, unless it is up to date.
    pub fn archive(&self, sh: &Shell, binary: &Path, folder: &Path) -> Result<()> {
        let archive = folder.join(format!("{}-image.tar", self.name));
        if is_newer(&archive, &[binary.to_owned(), self.containerfile(sh)]) {
            return Ok(());
        }
        // A store of our own leaves the user's alone, and vfs needs no mounts.
        let scratch = sh.create_temp_dir()?;
        let scratch = scratch.path();
        let (file, context, tag) =
            (self.containerfile(sh), self.stage(sh, binary)?, self.tag(DEFAULT_REGISTRY));
        let buildah = || {
            cmd!(sh, "buildah --root {scratch}/store --runroot {scratch}/run --storage-driver vfs")
                .quiet()
        };
        eprintln!("Building {tag}");
        buildah()
            .args(["build", "--quiet", "--timestamp=0", "--tag", &tag, "--file"])
            .args([file, context])
            .ignore_stdout()
            .run()?;
        let partial = archive.with_extension("partial");
        sh.remove_path(&partial)?;
        buildah()
            .args(["push", "--quiet", &tag, &format!("docker-archive:{}:{tag}", partial.display())])
            .run()?;
        Ok(std::fs::rename(partial, archive)?)
    }

    /// Builds it in the user's own store.
    pub fn publish(&self, sh: &Shell, binary: &Path, publisher: &Publisher) -> Result<()> {
        let &Publisher { builder, registry, push } = publisher;
        let (file, context, tag) =
            (self.containerfile(sh), self.stage(sh, binary)?, self.tag(registry));
        cmd!(sh, "{builder} build --tag {tag} --file {file} {context}").run()?;
        if push {
            // Like Docker, expect no certificate of a registry on this machine.
            let is_local =
                matches!(registry.split([':', '/']).next(), Some("localhost" | "127.0.0.1"));
            let plain = (is_local && builder == "buildah").then_some("--tls-verify=false");
            cmd!(sh, "{builder} push {plain...} {tag}").run()?;
        }
        Ok(())
    }

    fn containerfile(&self, sh: &Shell) -> PathBuf {
        sh.current_dir().join(format!("images/{}.Containerfile", self.name))
    }

    /// Lays out the image's files, and returns that build context.
    fn stage(&self, sh: &Shell, binary: &Path) -> Result<PathBuf> {
        let context = cargo::target(sh).join("images").join(self.name);
        sh.remove_path(&context)?;
        let program = sh.create_dir(&context)?.join(self.program);
        if binary.extension().is_some_and(|extension| extension == "wasm") {
            sh.copy_file(binary, &context)?;
            return Ok(context);
        }
        cmd!(sh, "strip -o {program} {binary}").quiet().run()?;
        // Builds for the tests share their binary with `cargo test`, and so bring its libraries.
        for library in shared_libraries(sh, binary)? {
            let copy = context.join(library.strip_prefix("/")?);
            sh.create_dir(copy.parent().unwrap_or(&context))?;
            sh.copy_file(library, copy)?;
        }
        cmd!(sh, "chmod -R a+rX {context}").quiet().run()?;
        Ok(context)
    }
}

/// Builds images for a user's registry.
pub struct Publisher<'a> {
    builder: &'static str,
    registry: &'a str,
    push: bool,
}

impl<'a> Publisher<'a> {
    pub fn find(sh: &Shell, registry: &'a str, push: bool) -> Result<Self> {
        let builder = ["buildah", "docker"].into_iter().find(|it| tools::is_installed(sh, it));
        let builder = builder.context("install buildah or Docker to build the images")?;
        Ok(Self { builder, registry, push })
    }
}

/// None, for a static binary.
pub fn shared_libraries(sh: &Shell, binary: &Path) -> Result<Vec<PathBuf>> {
    let listing = cmd!(sh, "ldd {binary}").quiet().ignore_status().ignore_stderr().read()?;
    Ok(listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect())
}

/// Whether `output` exists and was written after all of `inputs`.
pub fn is_newer(output: &Path, inputs: &[PathBuf]) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    modified(output).is_some_and(|output| inputs.iter().all(|input| modified(input) < Some(output)))
}
