//! A real Envoy that runs the documented sidecar configuration in front of the stand-in for AWS.

mod clients;
mod config;
pub mod dist;

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

pub use self::clients::{Boto3, Outcome, output, signature_for};
pub use self::config::{Bootstrap, host};
use crate::aws::{Options, Quotas, StandIn};
use crate::{eventually, tls};

const WORKERS: &str = "4";
const PATIENCE: Duration = Duration::from_secs(60);

/// A stand-in with a certificate for the sidecar's hosts.
pub fn stand_in(quotas: Quotas, verify_signatures: bool) -> Result<StandIn> {
    let tls_hosts = ["ssm", "rds", "secretsmanager"].map(host).to_vec();
    StandIn::start(Options { quotas, tls_hosts, verify_signatures, ..Options::default() })
}

/// Killed when dropped.
pub struct Envoy {
    process: Child,
    folder: TempDir,
    admin: String,
    address: SocketAddr,
}

impl Envoy {
    /// Starts the sidecar with this configuration of the filter.
    pub async fn sidecar(dist: &Path, aws: &StandIn, filter: &Value) -> Result<Self> {
        Self::start(&Bootstrap::documented(dist, aws, filter)?).await
    }

    /// Returns once it serves. If it exits instead, the error holds its log.
    pub async fn start(bootstrap: &Bootstrap) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let log = File::create(folder.path().join("log"))?;
        let process = Command::new("envoy")
            .args(["--concurrency", WORKERS, "--disable-hot-restart", "--config-path"])
            .arg(bootstrap.write(folder.path())?)
            .arg("--admin-address-path")
            .arg(folder.path().join("admin"))
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .context("starting envoy")?;
        let mut envoy = Self { process, folder, admin: String::new(), address: ([0; 4], 0).into() };
        let address = eventually(PATIENCE, "Envoy to serve", async || envoy.serving().await).await;
        match address {
            Ok(Some(address)) => envoy.address = address,
            Ok(None) => bail!("Envoy exited:\n{}", envoy.log()),
            Err(error) => return Err(error.context(envoy.log())),
        }
        Ok(envoy)
    }

    /// The listener's address, or `None` if Envoy has exited.
    async fn serving(&mut self) -> Result<Option<SocketAddr>> {
        if self.process.try_wait()?.is_some() {
            return Ok(None);
        }
        self.admin = fs::read_to_string(self.folder.path().join("admin"))?;
        self.admin("ready").await?;
        let listeners = self.admin("listeners").await?;
        Ok(Some(listeners.trim().split_once("::").context("no listener")?.1.parse()?))
    }

    /// Replaces the listener of an Envoy that began with [`Bootstrap::reloadable`].
    pub async fn reload(&self, bootstrap: &Bootstrap) -> Result<()> {
        let before = self.stat("listener_manager.lds.update_success").await?;
        bootstrap.write(self.folder.path())?;
        eventually(PATIENCE, "the new listener", async || {
            let updates = self.stat("listener_manager.lds.update_success").await?;
            let warming = self.stat("listener_manager.total_listeners_warming").await?;
            ensure!(updates > before && warming == 0, "{}", self.log());
            Ok(())
        })
        .await
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub async fn admin(&self, path: &str) -> Result<String> {
        let request = tls::client(&[])?.build()?.get(format!("http://{}/{path}", self.admin));
        Ok(request.send().await?.error_for_status()?.text().await?)
    }

    async fn stat(&self, name: &str) -> Result<u64> {
        let line = self.admin(&format!("stats?filter=^{name}$")).await?;
        Ok(line.trim().rsplit(' ').next().unwrap_or_default().parse()?)
    }

    /// One of the filter's counters or gauges.
    pub async fn count(&self, name: &str) -> Result<u64> {
        self.stat(&format!("wasmcustom.rampmeter.{name}")).await.with_context(|| name.to_owned())
    }

    pub async fn wait_for_count(&self, name: &str, wanted: u64) -> Result<()> {
        eventually(PATIENCE, &format!("{name} to be {wanted}"), async || {
            let count = self.count(name).await?;
            ensure!(count == wanted, "it is {count}");
            Ok(())
        })
        .await
    }
}

impl Drop for Envoy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
