//! Private Linux namespaces, in which a kubelet can have its way without changing the machine.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, wait};

use super::{control_plane, node};

/// The kubelet refuses to start unless it finds, or can write, these machine-wide settings.
const KERNEL_SETTINGS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

/// Makes the next child of this process the first of a new PID namespace.
pub fn begin() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWPID).context("namespaces are not allowed here")
}

/// Runs `program` as the namespace's first process must, and returns its exit status.
/// When this process ends, the kernel kills every other.
pub fn init(mut program: Command) -> Result<i32> {
    set_pdeathsig(Signal::SIGKILL)?;
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET)?;
    isolate_files()?;
    build_network()?;
    let main = program.spawn()?.id().cast_signed();
    // Container shims detach themselves, and so become ours to reap.
    loop {
        match wait()? {
            WaitStatus::Exited(pid, status) if pid.as_raw() == main => return Ok(status),
            WaitStatus::Signaled(pid, signal, _) if pid.as_raw() == main => {
                return Ok(128 + signal as i32);
            }
            _ => {}
        }
    }
}

fn isolate_files() -> Result<()> {
    // First cut off from the machine's mounts; then shared, as the kubelet wants, among ourselves.
    change("/", MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    change("/", MsFlags::MS_REC | MsFlags::MS_SHARED)?;
    attach("proc", "/proc", "")?;
    attach("tmpfs", "/run", "")?;
    attach("tmpfs", "/var/log", "")?;
    // Some of the kubelet's paths are fixed. An overlay takes them without hiding a checkout nearby.
    fs::create_dir("/run/upper")?;
    fs::create_dir("/run/work")?;
    attach("overlay", "/var/lib", "lowerdir=/var/lib,upperdir=/run/upper,workdir=/run/work")?;
    for folder in ["/var/lib/kubelet", "/var/lib/cni"] {
        fs::create_dir_all(folder)?;
        attach("tmpfs", folder, "")?;
    }

    for folder in ["/proc/sys/vm", "/proc/sys/kernel"] {
        bind(folder, folder)?;
        change(folder, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY)?;
    }
    for (setting, value) in KERNEL_SETTINGS {
        let (real, private) =
            (format!("/proc/sys/{setting}"), format!("/run/{}", setting.replace('/', ".")));
        if fs::exists(&real)? {
            fs::write(&private, value)?;
            bind(&private, &real)?;
        }
    }
    Ok(())
}

/// One bridge for the pods, and no route out.
fn build_network() -> Result<()> {
    let (bridge, address, services) = (node::BRIDGE, node::IP, control_plane::SERVICE_RANGE);
    for step in [
        "link set lo up".to_owned(),
        // A bridge with no address of its own borrows a pod's, and changes it under the others' ARP caches.
        format!("link add {bridge} address 02:00:00:00:00:01 up type bridge"),
        format!("address add {address}/16 dev {bridge}"),
        format!("route add {services} dev {bridge}"),
    ] {
        ensure!(Command::new("ip").args(step.split(' ')).status()?.success(), "`ip {step}` failed");
    }
    Ok(())
}

fn attach(kind: &str, target: &str, options: &str) -> Result<()> {
    mount(Some(kind), target, Some(kind), MsFlags::empty(), Some(options))
        .with_context(|| format!("mounting {kind} on {target}"))
}

fn bind(source: &str, target: &str) -> Result<()> {
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .with_context(|| format!("binding {target}"))
}

fn change(target: &str, flags: MsFlags) -> Result<()> {
    mount(None::<&str>, target, None::<&str>, flags, None::<&str>)
        .with_context(|| format!("changing the mount {target}"))
}
