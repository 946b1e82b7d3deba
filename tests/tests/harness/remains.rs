//! A cluster that is cut short leaves nothing behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{kill, killpg};
use nix::unistd::Pid;
use rampmeter_tests::cluster::{self, Cluster, Signal};
use rampmeter_tests::workload::Workload;
use rampmeter_tests::{eventually, repository};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::PATIENCE;

pub async fn none_after_sigkill_with_a_running_pod(_: &Cluster) -> Result<()> {
    let pod = Workload::new("default", "app").pod("app");
    let script = format!(
        "echo '{pod}' | kubectl apply -f - >/dev/null && kubectl wait --for=condition=Ready pod/app >/dev/null &&
         kubectl get pod/app -o 'jsonpath={{..containerID}}' && echo"
    );
    let run = Run::start(&script, &[]).await?;
    let id = run.first_line.strip_prefix("containerd://").context("no container ran")?;
    let hierarchies = list("/sys/fs/cgroup".as_ref()).into_iter().chain(["/sys/fs/cgroup".into()]);
    let cgroups: Vec<_> = hierarchies
        .map(|root| root.join("k8s.io").join(id))
        .filter(|group| group.exists())
        .collect();
    assert!(!cgroups.is_empty(), "the container has no control group");

    kill(run.pid()?, Signal::SIGKILL)?;
    run.until_gone().await?;
    assert!(!cgroups.iter().any(|group| group.exists()), "some of {cgroups:?} remain");
    Ok(())
}

pub async fn none_after_an_interruption_without_namespaces(_: &Cluster) -> Result<()> {
    let run = Run::start("echo up", &[("RAMPMETER_SIMULATE", "1")]).await?;
    // As Ctrl-C does, this signals the whole group. SIGINT itself is ignored in a background job.
    killpg(run.pid()?, Signal::SIGTERM)?;
    run.until_gone().await
}

/// A second cluster, whose command has run a script and now sleeps.
struct Run {
    child: Child,
    temp: TempDir,
    first_line: String,
}

impl Run {
    async fn start(script: &str, environment: &[(&str, &str)]) -> Result<Self> {
        let (temp, mut command) =
            (tempfile::tempdir()?, Command::new(env!("CARGO_BIN_EXE_cluster")));
        cluster::leave_sandbox(command.as_std_mut());
        command
            .args(["--", "sh", "-c", &format!("{script} && exec sleep 600")])
            .current_dir(repository());
        command.env("TMPDIR", temp.path()).envs(environment.iter().copied());
        let mut child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let output = child.stdout.take().context("no output")?;
        let first_line =
            BufReader::new(output).lines().next_line().await?.context("the script failed")?;
        let run = Self { child, temp, first_line };
        ensure!(!list(run.temp.path()).is_empty(), "the cluster keeps its files elsewhere");
        ensure!(
            !cfg!(target_os = "linux") || run.processes().len() >= 4,
            "its processes cannot be told apart"
        );
        Ok(run)
    }

    fn pid(&self) -> Result<Pid> {
        Ok(Pid::from_raw(self.child.id().context("it has exited")?.cast_signed()))
    }

    /// Those whose environment names its temporary folder.
    fn processes(&self) -> Vec<PathBuf> {
        let mark = self.temp.path().to_string_lossy();
        let is_ours = |process: &PathBuf| {
            fs::read(process.join("environ"))
                .is_ok_and(|it| String::from_utf8_lossy(&it).contains(&*mark))
        };
        list("/proc".as_ref()).into_iter().filter(is_ours).collect()
    }

    async fn until_gone(&self) -> Result<()> {
        eventually(PATIENCE, "every file and process to go", async || {
            let remains = [list(self.temp.path()), self.processes()].concat();
            ensure!(remains.is_empty(), "{remains:?} remain");
            Ok(())
        })
        .await
    }
}

fn list(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
