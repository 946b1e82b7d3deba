//! A throw-away Kubernetes cluster made of the real programs.
//!
//! It always has a control plane. With root on Linux it also has one node where pods really run.
//! Run programs that use it through `cargo xtask`, which fetches the tools and builds the images.

mod audit;
mod chart;
mod control_plane;
mod janitor;
#[cfg(target_os = "linux")]
mod namespaces;
mod node;
mod operator;
mod process;
mod reset;
mod sandbox;

#[cfg(not(target_os = "linux"))]
mod namespaces {
    pub fn begin() -> anyhow::Result<()> {
        anyhow::bail!("namespaces need Linux")
    }

    pub fn init(_program: std::process::Command) -> anyhow::Result<i32> {
        begin().map(|()| 0)
    }
}

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Namespace, Pod, ServiceAccount};
use kube::Api;
use serde_json::json;

pub use self::audit::Write;
pub use self::control_plane::check_tools;
pub use self::node::NAME as REAL_NODE;
pub use self::operator::Operator;
pub use self::sandbox::{Sandbox, enter_sandbox, leave_sandbox};
pub use nix::sys::signal::Signal;

use self::control_plane::ControlPlane;
use self::process::Daemon;
use crate::aws::{self, Quotas, StandIn};
use crate::{eventually, repository};

pub const OPERATOR_NAMESPACE: &str = "rampmeter-system";
/// The name of the Helm release, and of its Deployment and webhook configuration.
pub const RELEASE: &str = "rampmeter";
pub const WAITER_IMAGE: &str = concat!("rampmeter.dev/rampmeter-wait:", env!("CARGO_PKG_VERSION"));

/// The folder that holds the build under test.
pub fn dist() -> Result<PathBuf> {
    let folder = std::env::var_os("RAMPMETER_DIST")
        .context("RAMPMETER_DIST is not set; `cargo xtask` sets it")?;
    Ok(std::path::absolute(folder)?)
}

/// The `rampmeter` program under test.
pub fn binary() -> Result<PathBuf> {
    Ok(dist()?.join("rampmeter"))
}

pub struct Cluster {
    local_operators: Mutex<Vec<(Operator, Daemon)>>,
    node: Option<node::Node>,
    control_plane: ControlPlane,
    sandbox: Sandbox,
    has_images: AtomicBool,
    audit_offset: AtomicU64,
    names_given: AtomicU64,
}

impl Cluster {
    pub async fn start(sandbox: Sandbox) -> Result<Self> {
        check_tools()?;
        let boot = async {
            let control_plane = ControlPlane::start(&sandbox).await?;
            let node = match sandbox.why_simulated() {
                None => Some(node::Node::start(&sandbox, &control_plane.client).await?),
                Some(_) => None,
            };
            until_usable(&control_plane.client, "default").await?;
            anyhow::Ok((control_plane, node))
        };
        let (control_plane, node) = boot.await.with_context(|| {
            let logs = janitor::entries(sandbox.folder())
                .into_iter()
                .filter(|file| file.extension().is_some_and(|it| it == "log"));
            format!(
                "the cluster did not start\n{}",
                logs.map(|log| process::tail(&log, 5)).collect::<String>()
            )
        })?;
        Ok(Self {
            local_operators: Mutex::default(),
            node,
            control_plane,
            sandbox,
            has_images: AtomicBool::new(false),
            audit_offset: AtomicU64::new(0),
            names_given: AtomicU64::new(0),
        })
    }

    /// An administrator's client.
    pub fn client(&self) -> kube::Client {
        self.control_plane.client.clone()
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Whether pods really run, on the node [`REAL_NODE`].
    pub fn has_kubelet(&self) -> bool {
        self.node.is_some()
    }

    fn require_kubelet(&self) -> Result<()> {
        match self.sandbox.why_simulated() {
            Some(reason) => bail!("there is no real node: {reason}"),
            None => Ok(()),
        }
    }

    /// A fresh AWS account that pods can reach.
    pub fn aws(&self, quotas: Quotas) -> Result<StandIn> {
        StandIn::start(aws::Options { quotas, ip: self.sandbox.ip(), ..Default::default() })
    }

    /// Creates a namespace that is ready for pods, and returns its name: `prefix` and a number.
    pub async fn namespace(&self, prefix: &str) -> Result<String> {
        let name = self.unique_name(prefix);
        let namespace = serde_json::from_value(
            json!({"metadata": {"name": name, "labels": {reset::UNIQUE_LABEL: "true"}}}),
        )?;
        Api::<Namespace>::all(self.client()).create(&Default::default(), &namespace).await?;
        until_usable(&self.client(), &name).await?;
        Ok(name)
    }

    pub(crate) fn unique_name(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.names_given.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub async fn pods(&self, namespace: &str) -> Result<Vec<Pod>> {
        Ok(Api::namespaced(self.client(), namespace).list(&Default::default()).await?.items)
    }

    /// Waits until `count` pods of a namespace are running or have succeeded, and returns those.
    pub async fn until_started(
        &self,
        namespace: &str,
        count: usize,
        limit: Duration,
    ) -> Result<Vec<Pod>> {
        let api = Api::<Pod>::namespaced(self.client(), namespace);
        let started =
            kube::api::ListParams::default().fields("status.phase!=Pending,status.phase!=Failed");
        eventually(limit, &format!("{count} pods to start in {namespace}"), async || {
            let so_far = api.list_metadata(&started).await?.items.len();
            ensure!(so_far >= count, "{so_far} have");
            Ok(api.list(&started).await?.items)
        })
        .await
    }

    /// Runs kubectl in the repository's root and returns what it prints.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.kubectl_with_input(args, "").await
    }

    pub async fn kubectl_with_input(&self, args: &[&str], input: &str) -> Result<String> {
        self.run("kubectl".into(), args, input).await
    }

    /// `kubectl apply` of YAML or JSON, as text or as a `serde_json::Value`.
    pub async fn apply(&self, manifests: impl ToString) -> Result<String> {
        self.kubectl_with_input(&["apply", "--filename=-"], &manifests.to_string()).await
    }

    /// Runs Helm in the repository's root and returns what it prints.
    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        self.run("helm".into(), args, "").await
    }

    /// Runs `rampmeter` in the repository's root, as an administrator, and returns what it prints.
    pub async fn rampmeter(&self, args: &[&str]) -> Result<String> {
        self.run(binary()?, args, "").await
    }

    async fn run(&self, program: PathBuf, args: &[&str], input: &str) -> Result<String> {
        let mut command = self.sandbox.command(program);
        command.args(args).current_dir(repository());
        process::output(command, input).await
    }

    /// Has the scheduler bind nothing for this long, and then all that is due.
    pub async fn pause_scheduler(&self, time: Duration) -> Result<()> {
        let scheduler = self.control_plane.scheduler.as_ref().context("there is no scheduler")?;
        let pid = nix::unistd::Pid::from_raw(scheduler.pid().cast_signed());
        nix::sys::signal::kill(pid, Signal::SIGSTOP)?;
        tokio::time::sleep(time).await;
        Ok(nix::sys::signal::kill(pid, Signal::SIGCONT)?)
    }

    /// Kills the API server if it runs, starts it, and waits until it is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.control_plane.api_server.restart()?;
        self.control_plane.until_ready(&self.sandbox).await
    }
}

/// A namespace refuses pods until a controller has given it a service account.
async fn until_usable(client: &kube::Client, namespace: &str) -> Result<()> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    eventually(Duration::from_secs(60), "a default service account", async || {
        Ok(accounts.get("default").await.map(drop)?)
    })
    .await
}
