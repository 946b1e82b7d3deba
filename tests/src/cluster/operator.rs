//! The operator's replicas as processes that a test can measure, freeze and kill.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::janitor::entries;
use super::process::{self, Daemon};
use super::{Cluster, OPERATOR_NAMESPACE, RELEASE, WAITER_IMAGE, binary, node};
use crate::{eventually, tls};

const POD_METRICS_PORT: u16 = 8080;
const POD_WEBHOOK_PORT: u16 = 9443;

/// One running replica: a real pod's process, or a local one.
#[derive(Clone, Debug)]
pub struct Operator {
    /// Its pod's name, and its identity in the Lease.
    pub name: String,
    pub pid: Pid,
    pub metrics_address: SocketAddr,
    pub webhook_address: SocketAddr,
}

impl Operator {
    pub fn signal(&self, signal: Signal) -> Result<()> {
        kill(self.pid, signal).with_context(|| format!("sending {signal} to {}", self.name))
    }

    /// A pod's container is then restarted by the kubelet; a local process stays dead.
    pub fn kill(&self) -> Result<()> {
        self.signal(Signal::SIGKILL)
    }

    pub fn freeze(&self) -> Result<()> {
        self.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&self) -> Result<()> {
        self.signal(Signal::SIGCONT)
    }

    /// Its resident memory, in bytes. Linux only.
    pub fn rss(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let line =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("it has exited")?;
        Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
    }

    /// The processor time that it has used, in steps of 10 ms. Linux only.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        let (_, fields) = stat.rsplit_once(") ").context("unreadable process status")?;
        let user_and_system = fields.split(' ').skip(11).take(2).map(str::parse::<u64>);
        Ok(Duration::from_millis(10 * user_and_system.sum::<Result<u64, _>>()?))
    }

    /// Fetches a path such as `/metrics` or `/readyz`.
    pub async fn get(&self, path: &str) -> Result<String> {
        let client = tls::client(&[])?.timeout(Duration::from_secs(5)).build()?;
        let response = client.get(format!("http://{}{path}", self.metrics_address)).send().await?;
        Ok(response.error_for_status()?.text().await?)
    }

    fn of(pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref()?;
        let ip = status.pod_ip.as_ref()?.parse().ok()?;
        let container = status.container_statuses.as_ref()?.first()?;
        container.state.as_ref()?.running.as_ref()?;
        let ports = pod.spec.as_ref()?.containers.first()?.ports.as_deref().unwrap_or_default();
        let address = |name: &str, default| {
            let port = ports.iter().find(|port| port.name.as_deref() == Some(name));
            SocketAddr::new(
                ip,
                port.and_then(|port| port.container_port.try_into().ok()).unwrap_or(default),
            )
        };
        Some(Self {
            name: pod.name_any(),
            pid: node::container_pid(container.container_id.as_ref()?).ok()?,
            metrics_address: address("metrics", POD_METRICS_PORT),
            webhook_address: address("webhook", POD_WEBHOOK_PORT),
        })
    }
}

impl Cluster {
    /// The replicas that are running now and not being deleted.
    pub async fn operators(&self) -> Result<Vec<Operator>> {
        let mut pods = self.pods(OPERATOR_NAMESPACE).await?;
        pods.retain(|pod| {
            pod.metadata.deletion_timestamp.is_none()
                && pod.owner_references().iter().any(|owner| owner.kind == "ReplicaSet")
        });
        let local = self.local_operators();
        let local = local
            .iter()
            .filter(|(_, daemon)| daemon.is_running())
            .map(|(operator, _)| operator.clone());
        Ok(pods.iter().filter_map(Operator::of).chain(local).collect())
    }

    /// The running replica that the Lease names. An error if there is none at this moment.
    pub async fn leader(&self) -> Result<Operator> {
        let leases = Api::<Lease>::namespaced(self.client(), OPERATOR_NAMESPACE)
            .list(&Default::default())
            .await?;
        let holders: Vec<_> =
            leases.into_iter().filter_map(|lease| lease.spec?.holder_identity).collect();
        let leader = self
            .operators()
            .await?
            .into_iter()
            .find(|operator| holders.iter().any(|holder| holder.starts_with(&operator.name)));
        leader.with_context(|| format!("no running replica is among the Lease holders {holders:?}"))
    }

    /// Runs one more replica as a local process, with the installed chart's service account.
    /// It points the webhook at itself. Returns once it is ready.
    pub async fn start_local_operator(&self) -> Result<Operator> {
        let deployment =
            Api::<Deployment>::namespaced(self.client(), OPERATOR_NAMESPACE).get(RELEASE).await;
        let pod = deployment.context("install the chart first")?.spec.template.spec;
        let account = pod.and_then(|pod| pod.service_account_name);
        let account = account.context("the chart names no service account")?;
        let token = self
            .kubectl(&["create", "token", &account, "--duration=24h", "-n", OPERATOR_NAMESPACE])
            .await?;
        self.sandbox.write("operator.kubeconfig", self.control_plane.kubeconfig(token.trim()))?;

        let (name, [webhook, metrics]) =
            (format!("{}-local", self.unique_name(RELEASE)), process::free_ports()?);
        let args = format!(
            "run --namespace {OPERATOR_NAMESPACE} --name {RELEASE} --identity {name} --waiter-image {WAITER_IMAGE}
             --webhook-port {webhook} --metrics-port {metrics} --webhook-url https://127.0.0.1:{webhook}"
        );
        let mut command = self.sandbox.command(binary()?);
        command.args(args.split_whitespace()).env("KUBECONFIG", "operator.kubeconfig");
        command.envs(std::env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)));
        let daemon = Daemon::spawn(&self.sandbox, &name, command)?;
        let operator = Operator {
            name,
            pid: Pid::from_raw(daemon.pid().cast_signed()),
            metrics_address: (Ipv4Addr::LOCALHOST, metrics).into(),
            webhook_address: (Ipv4Addr::LOCALHOST, webhook).into(),
        };
        let ready = eventually(Duration::from_secs(60), "the local operator", async || {
            if daemon.is_running() { operator.get("/readyz").await.map(drop) } else { Ok(()) }
        });
        ready.await.with_context(|| process::tail(daemon.log(), 20))?;
        ensure!(
            daemon.is_running(),
            "the local operator exited\n{}",
            process::tail(daemon.log(), 20)
        );
        self.local_operators().push((operator.clone(), daemon));
        Ok(operator)
    }

    /// The last `lines` from each local replica, and from each container of the operator's pods.
    pub fn operator_logs(&self, lines: usize) -> String {
        let mut logs: Vec<_> =
            self.local_operators().iter().map(|(_, daemon)| daemon.log().to_owned()).collect();
        if self.has_kubelet() {
            // Straight from the node, which works while the API server is down.
            let mut pods = entries("/var/log/pods".as_ref());
            pods.retain(|pod| pod.to_string_lossy().contains(&format!("/{OPERATOR_NAMESPACE}_")));
            logs.extend(
                pods.iter().flat_map(|pod| entries(pod)).flat_map(|container| entries(&container)),
            );
        }
        logs.iter().map(|log| process::tail(log, lines)).collect()
    }

    pub(super) fn local_operators(&self) -> MutexGuard<'_, Vec<(Operator, Daemon)>> {
        self.local_operators.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
