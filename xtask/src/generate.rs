//! Committed files that are made from source, so that a plain `cargo build` needs no wasm target.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wit_component::ComponentEncoder;
use xshell::{Shell, cmd};

use crate::cargo::{self, Profile};

pub const COMPONENT: &str = "operator/host/embedded/rampmeter.wasm";
const CRD_FOLDERS: [&str; 2] = ["crds", "charts/rampmeter/files/crds"];

#[derive(Clone, Copy)]
pub enum Mode {
    Write,
    Check,
}

/// What each path should hold; `None` if it should not exist.
type Files = BTreeMap<PathBuf, Option<Vec<u8>>>;

pub fn all(sh: &Shell, mode: Mode) -> Result<()> {
    component(sh, mode)?;
    cargo::build(sh, Profile::Dev, &["--example", "reference"])?;
    crds(sh, mode)?;
    let example = Profile::Dev.folder(sh).join("examples/reference");
    let page = cmd!(sh, "{example} charts/rampmeter/values.yaml").quiet().output()?.stdout;
    settle(sh, mode, Files::from([("docs/reference.md".into(), Some(page))]))
}

pub fn component(sh: &Shell, mode: Mode) -> Result<()> {
    let module = sh.read_binary_file(cargo::build_wasm(sh, "rampmeter-component")?)?;
    let component = wrap(&module)?;
    let wit = sh.read_binary_file("policy-wasm/component/wit/rampmeter.wit")?;
    let path = Path::new(COMPONENT);
    settle(
        sh,
        mode,
        Files::from([(path.to_owned(), Some(component)), (path.with_extension("wit"), Some(wit))]),
    )
}

/// Makes a component of a module that wit-bindgen built.
pub fn wrap(module: &[u8]) -> Result<Vec<u8>> {
    ComponentEncoder::default().validate(true).module(module)?.encode()
}

fn crds(sh: &Shell, mode: Mode) -> Result<()> {
    let (example, scratch) = (Profile::Dev.folder(sh).join("examples/crds"), sh.create_temp_dir()?);
    cmd!(sh, "{example}").arg(scratch.path()).quiet().run()?;

    let mut files = Files::new();
    for folder in CRD_FOLDERS {
        let within = |path: &Path| Path::new(folder).join(path.file_name().unwrap_or_default());
        for old in sh.read_dir(folder).unwrap_or_default() {
            if old.extension().is_some_and(|extension| extension == "yaml") {
                files.insert(within(&old), None);
            }
        }
        for new in sh.read_dir(scratch.path())? {
            files.insert(within(&new), Some(sh.read_binary_file(&new)?));
        }
    }
    settle(sh, mode, files)
}

fn settle(sh: &Shell, mode: Mode, mut files: Files) -> Result<()> {
    files.retain(|path, wanted| sh.read_binary_file(path).ok() != *wanted);
    if let Mode::Check = mode {
        ensure!(files.is_empty(), "stale, run `cargo xtask generate`: {:?}", files.keys());
    }
    for (path, wanted) in files {
        eprintln!("Updating {}", path.display());
        match wanted {
            Some(content) => sh.write_file(path, content)?,
            None => sh.remove_path(path)?,
        }
    }
    Ok(())
}
