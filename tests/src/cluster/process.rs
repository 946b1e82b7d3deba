//! Child processes: servers that log to a file, and commands that run to their end.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;

use super::Sandbox;

/// A server that is killed when dropped.
pub struct Daemon {
    log: PathBuf,
    process: Mutex<(Command, Child)>,
}

impl Daemon {
    /// Starts `program`; `args` are split at white space.
    pub fn start(sandbox: &Sandbox, program: &str, args: &str) -> Result<Self> {
        let mut command = sandbox.command(program);
        command.args(args.split_whitespace());
        Self::spawn(sandbox, program, command)
    }

    /// Starts `command`, with its output in `<name>.log`.
    pub fn spawn(sandbox: &Sandbox, name: &str, mut command: Command) -> Result<Self> {
        let log = sandbox.folder().join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        let child = command
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("starting {name}"))?;
        Ok(Self { log, process: Mutex::new((command, child)) })
    }

    pub fn pid(&self) -> u32 {
        self.process().1.id()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.process().1.try_wait(), Ok(None))
    }

    /// Kills it without warning.
    pub fn stop(&self) -> Result<()> {
        let child = &mut self.process().1;
        child.kill()?;
        child.wait()?;
        Ok(())
    }

    pub fn restart(&self) -> Result<()> {
        self.stop()?;
        let (command, child) = &mut *self.process();
        *child = command.spawn()?;
        Ok(())
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    fn process(&self) -> MutexGuard<'_, (Command, Child)> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // If this fails, the sandbox ends it.
        let _ = self.stop();
    }
}

/// Runs `command` on `input` and returns what it prints. A failure carries its error output.
pub async fn output(command: Command, input: &str) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("starting `{line}`"))?;
    let mut stdin = child.stdin.take().context("the command has no input")?;
    // A command that stops reading early says why in its own output.
    let (_, output) = tokio::join!(
        async move { stdin.write_all(input.as_bytes()).await },
        child.wait_with_output()
    );
    let output = output?;
    ensure!(
        output.status.success(),
        "`{line}` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// The last `lines` of a log, under its name.
pub fn tail(log: &Path, lines: usize) -> String {
    let content = fs::read(log).unwrap_or_default();
    let content = String::from_utf8_lossy(&content);
    let all: Vec<_> = content.lines().collect();
    format!("--- {}\n{}\n", log.display(), all[all.len().saturating_sub(lines)..].join("\n"))
}

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

/// Distinct ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
