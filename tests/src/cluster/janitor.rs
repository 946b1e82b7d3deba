//! Removes what a run leaves: processes, control groups and files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// `orders` names the run's processes: `group <id>`, or `init <pid>` of its PID namespace.
pub fn run(folder: &Path, orders: &str) -> Result<()> {
    match orders.split_once(' ') {
        Some(("group", id)) => {
            // An error means that the group is empty already.
            let _ = killpg(Pid::from_raw(id.parse()?), Signal::SIGKILL);
        }
        Some(("init", pid)) => {
            persist(|| has_ended(pid)).context("the sandbox's processes did not end")?;
            remove_cgroups(folder)?;
        }
        _ => {}
    }
    persist(|| fs::remove_dir_all(folder)).with_context(|| format!("removing {}", folder.display()))
}

/// The first process of a PID namespace becomes a zombie only after all others are gone.
fn has_ended(pid: &str) -> io::Result<()> {
    match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) if !stat.contains(") Z ") => Err(ErrorKind::ResourceBusy.into()),
        _ => Ok(()),
    }
}

/// Killed containers leave empty groups, which slow down every later kubelet on the machine.
fn remove_cgroups(folder: &Path) -> Result<()> {
    let containers = entries(&folder.join("containerd/io.containerd.runtime.v2.task/k8s.io"));
    // Version 2 has one hierarchy, and version 1 has one for each controller.
    let root = Path::new("/sys/fs/cgroup");
    for hierarchy in entries(root).into_iter().chain([root.to_owned()]) {
        let parent = hierarchy.join("k8s.io");
        if !parent.is_dir() {
            continue;
        }
        for id in containers.iter().filter_map(|path| path.file_name()) {
            persist(|| fs::remove_dir(parent.join(id)))
                .with_context(|| format!("removing a group in {}", parent.display()))?;
        }
        // Refused, as it should be, while another cluster has groups there.
        let _ = fs::remove_dir(parent);
    }
    Ok(())
}

pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Tries for a minute, since dying processes may still write. What does not exist counts as done.
fn persist(mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    for _ in 0..1200 {
        match attempt() {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                thread::sleep(Duration::from_millis(50))
            }
            _ => return Ok(()),
        }
    }
    attempt()
}
