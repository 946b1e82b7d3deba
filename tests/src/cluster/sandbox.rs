//! Confines a run, so that nothing outlives it however it ends.
//!
//! The program starts copies of itself in other roles:
//!
//! ```text
//! program ─┬─ janitor             waits for the program to end, then removes what is left
//!          └─ init ── program     only for real pods: in private network, mount and PID namespaces
//! ```

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::{janitor, namespaces, node};

const ROLE: &str = "RAMPMETER_SANDBOX_ROLE";
const FOLDER: &str = "RAMPMETER_SANDBOX";

/// Where a cluster may keep files and start processes.
pub struct Sandbox {
    folder: PathBuf,
    /// `None` inside namespaces, where pods can really run.
    fallback: Option<Fallback>,
}

/// Without namespaces, a process group holds everything that the janitor must end.
struct Fallback {
    reason: String,
    /// Keeps the group in being.
    group_leader: Child,
    /// Sets to work when this process closes its input, by ending.
    _janitor: Child,
}

/// Call this first in `main`, before any thread starts: it may run the program again from the top.
pub fn enter_sandbox() -> Result<Sandbox> {
    let folder = || env::var_os(FOLDER).map(PathBuf::from).context("the sandbox has no folder");
    match env::var(ROLE).as_deref() {
        Ok("janitor") => {
            janitor::run(&folder()?, &io::read_to_string(io::stdin())?)?;
            process::exit(0)
        }
        Ok("init") => process::exit(namespaces::init(again("inside", &folder()?)?)?),
        Ok("inside") => Ok(Sandbox { folder: folder()?, fallback: None }),
        _ => create(),
    }
}

fn create() -> Result<Sandbox> {
    let folder = tempfile::Builder::new().prefix("rampmeter-").tempdir()?;
    // In a group of its own, so that Ctrl-C passes it by.
    let mut janitor =
        again("janitor", folder.path())?.process_group(0).stdin(Stdio::piped()).spawn()?;
    let folder = folder.keep();
    let orders = janitor.stdin.as_mut().context("the janitor has no input")?;

    if let Err(reason) = check_for_real_pods().and_then(|()| namespaces::begin()) {
        let group_leader = Command::new("cat")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()?;
        write!(orders, "group {}", group_leader.id())?;
        let fallback =
            Some(Fallback { reason: format!("{reason:#}"), group_leader, _janitor: janitor });
        return Ok(Sandbox { folder, fallback });
    }
    let mut init = again("init", &folder)?.spawn()?;
    write!(orders, "init {}", init.id())?;
    let status = init.wait()?;
    janitor.wait()?;
    process::exit(status.code().unwrap_or(1))
}

fn check_for_real_pods() -> Result<()> {
    ensure!(env::var_os("RAMPMETER_SIMULATE").is_none(), "RAMPMETER_SIMULATE is set");
    ensure!(
        cfg!(target_os = "linux") && nix::unistd::geteuid().is_root(),
        "real pods need root on Linux"
    );
    node::check_tools()
}

fn again(role: &str, folder: &Path) -> Result<Command> {
    // On Linux this path works even if a build has replaced the file meanwhile.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    let mut command = Command::new(program);
    let mut args = env::args_os();
    command.arg0(args.next().unwrap_or_default()).args(args).env(ROLE, role).env(FOLDER, folder);
    Ok(command)
}

impl Sandbox {
    /// A temporary folder, which also holds every component's log.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Why there can be no real kubelet here, if there cannot.
    pub fn why_simulated(&self) -> Option<&str> {
        self.fallback.as_ref().map(|fallback| fallback.reason.as_str())
    }

    /// The address at which pods and the API server reach this process.
    pub fn ip(&self) -> IpAddr {
        if self.fallback.is_some() { Ipv4Addr::LOCALHOST } else { node::IP }.into()
    }

    /// A command that ends with the sandbox, and sees none of the user's settings or credentials.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .stdin(Stdio::null());
        command.current_dir(&self.folder).env("HOME", &self.folder).env("TMPDIR", &self.folder);
        command.env("KUBECONFIG", self.kubeconfig());
        if let Some(fallback) = &self.fallback {
            command.process_group(fallback.group_leader.id().cast_signed());
        }
        command
    }

    /// An administrator's access to the cluster.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub(super) fn write(&self, name: &str, content: impl ToString) -> Result<()> {
        fs::write(self.folder.join(name), content.to_string())
            .with_context(|| format!("writing {name}"))
    }
}

/// Keeps a program that uses this harness from mistaking our sandbox for its own.
pub fn leave_sandbox(command: &mut Command) -> &mut Command {
    command.env_remove(ROLE)
}
