//! Programs from conda-forge, fetched once into a cache that all clones share.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub const HELP: &str = "\
Environment:
  RAMPMETER_CACHE               Where tools are kept [default: ~/.cache/rampmeter]
  RAMPMETER_KUBERNETES_VERSION  Another version of Kubernetes to test against
  RAMPMETER_ETCD_VERSION        Likewise, of etcd
  RAMPMETER_HELM_VERSION        Likewise, of Helm
  RAMPMETER_SIMULATE            If set, use simulated nodes even where real pods could run";

/// Pinned, because the committed component must come out the same byte for byte.
const WASM_RUST: &str = "1.96.0";

/// Puts etcd and Kubernetes on the shell's `PATH`.
pub fn use_kubernetes(sh: &Shell) -> Result<()> {
    let kubernetes = version(sh, "KUBERNETES", "1.34.3");
    let etcd = version(sh, "ETCD", "3");
    let mut packages = vec![format!("etcd={etcd}")];
    packages
        .extend(["server", "node", "client"].map(|part| format!("kubernetes-{part}={kubernetes}")));
    add_to_path(sh, &fetch(sh, &format!("kubernetes-{kubernetes}-etcd-{etcd}"), &packages)?)
}

/// Puts Helm on the shell's `PATH`.
pub fn use_helm(sh: &Shell) -> Result<()> {
    let helm = version(sh, "HELM", "4.2.0");
    add_to_path(sh, &fetch(sh, &format!("helm-{helm}"), &[format!("kubernetes-helm={helm}")])?)
}

/// Puts Prometheus on the shell's `PATH`.
pub fn use_prometheus(sh: &Shell) -> Result<()> {
    add_to_path(sh, &fetch(sh, "prometheus-2", &["prometheus=2.34".to_owned()])?)
}

/// Puts ShellCheck on the shell's `PATH`, unless it is there.
pub fn use_shellcheck(sh: &Shell) -> Result<()> {
    if is_installed(sh, "shellcheck") {
        return Ok(());
    }
    add_to_path(sh, &fetch(sh, "shellcheck", &["shellcheck".to_owned()])?)
}

/// Puts Python on the shell's `PATH`, with Envoy and all else in `tests/requirements.txt`.
pub fn use_python(sh: &Shell) -> Result<()> {
    let bin = fetch(sh, "python-3.13", &["python=3.13".to_owned(), "pip".to_owned()])?;
    // With every version pinned and present, pip asks no index.
    cmd!(sh, "{bin}/python -m pip install --quiet --root-user-action=ignore --disable-pip-version-check --requirement tests/requirements.txt").quiet().run()?;
    add_to_path(sh, &bin)
}

/// Puts Node and npm on the shell's `PATH`.
pub fn use_node(sh: &Shell) -> Result<()> {
    add_to_path(sh, &fetch(sh, "node-24", &["nodejs=24".to_owned()])?)
}

/// The `bin` folder of a Rust toolchain that has the wasm target.
pub fn wasm_rust(sh: &Shell) -> Result<PathBuf> {
    let packages =
        ["rust", "rust-std-wasm32-unknown-unknown"].map(|name| format!("{name}={WASM_RUST}"));
    fetch(sh, &format!("rust-wasm-{WASM_RUST}"), &packages)
}

pub fn is_installed(sh: &Shell, program: &str) -> bool {
    env::split_paths(&sh.var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

/// Installs `packages` under `name` in the cache if they are not there, and returns their `bin` folder.
pub fn fetch(sh: &Shell, name: &str, packages: &[String]) -> Result<PathBuf> {
    let cache = sh.create_dir(cache(sh)?)?;
    let prefix = cache.join(name);
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    // Written last, so that an interrupted download is begun again.
    let receipt = prefix.join("fetched");
    if sh.read_file(&receipt).ok() != Some(packages.join(" ")) {
        let client =
            ["micromamba", "mamba", "conda"].into_iter().find(|client| is_installed(sh, client));
        let client = client.with_context(|| {
            format!("install micromamba, mamba or conda, to fetch {name} from conda-forge")
        })?;
        eprintln!("Fetching {} into {}", packages.join(", "), prefix.display());
        sh.remove_path(&prefix)?;
        cmd!(sh, "{client} create --yes --quiet --prefix {prefix} --override-channels --channel conda-forge {packages...}").quiet().run()?;
        sh.write_file(&receipt, packages.join(" "))?;
    }
    Ok(prefix.join("bin"))
}

pub fn add_to_path(sh: &Shell, folder: &Path) -> Result<()> {
    let path = sh.var_os("PATH").unwrap_or_default();
    sh.set_var(
        "PATH",
        env::join_paths([folder.to_owned()].into_iter().chain(env::split_paths(&path)))?,
    );
    Ok(())
}

fn version(sh: &Shell, tool: &str, default: &str) -> String {
    sh.var(format!("RAMPMETER_{tool}_VERSION")).unwrap_or_else(|_| default.to_owned())
}

fn cache(sh: &Shell) -> Result<PathBuf> {
    if let Some(cache) = sh.var_os("RAMPMETER_CACHE") {
        return Ok(cache.into());
    }
    let caches = sh
        .var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(caches.context("there is no home folder: set RAMPMETER_CACHE")?.join("rampmeter"))
}
