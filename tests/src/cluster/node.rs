//! The one real node: containerd, the kubelet and kube-proxy.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node as NodeObject;
use kube::Api;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::janitor::entries;
use super::process::{self, Daemon};
use super::{Cluster, Sandbox, dist};
use crate::{eventually, workload};

pub const NAME: &str = "node-1";
pub const IP: Ipv4Addr = Ipv4Addr::new(10, 88, 0, 1);
pub const BRIDGE: &str = "pods0";
const POD_RANGE: &str = "10.88.0.0/16";
const WORKLOAD_ARCHIVE: &str = "workload-image.tar";
/// A folder for each running container. `/run` is the sandbox's own.
const TASKS: &str = "/run/containerd/io.containerd.runtime.v2.task/k8s.io";

pub struct Node {
    _daemons: [Daemon; 3],
}

pub fn check_tools() -> Result<()> {
    for program in ["containerd", "ctr", "runc", "ip", "iptables", "kubelet", "kube-proxy"] {
        ensure!(process::is_installed(program), "real pods need {program}");
    }
    network_plugins()?;
    ensure!(
        dist()?.join(WORKLOAD_ARCHIVE).exists(),
        "real pods need images, which xtask builds with buildah"
    );
    Ok(())
}

fn network_plugins() -> Result<&'static str> {
    let folders = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];
    folders
        .into_iter()
        .find(|folder| Path::new(folder).join("bridge").exists())
        .context("real pods need the CNI plugins")
}

impl Node {
    pub async fn start(sandbox: &Sandbox, client: &kube::Client) -> Result<Self> {
        configure_containerd(sandbox)?;
        let containerd = Daemon::start(sandbox, "containerd", "--config=containerd.toml")?;
        let archive = dist()?.join(WORKLOAD_ARCHIVE);
        eventually(Duration::from_secs(30), "containerd", async || import(sandbox, &archive).await)
            .await?;

        sandbox.write("kubelet.json", kubelet_config(sandbox))?;
        let common = format!("--kubeconfig=kubeconfig --hostname-override={NAME}");
        let kubelet = Daemon::start(
            sandbox,
            "kubelet",
            &format!("{common} --config=kubelet.json --node-ip={IP}"),
        )?;
        // The zeros keep it from tuning the machine's connection tracking.
        let proxy = format!(
            "{common} --proxy-mode=iptables --oom-score-adj=0 --conntrack-max-per-core=0
             --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0"
        );
        let proxy = Daemon::start(sandbox, "kube-proxy", &proxy)?;

        let nodes = Api::<NodeObject>::all(client.clone());
        let ready = async || {
            let conditions = nodes
                .get(NAME)
                .await?
                .status
                .and_then(|status| status.conditions)
                .unwrap_or_default();
            let ready = conditions
                .iter()
                .find(|condition| condition.type_ == "Ready")
                .context("no Ready condition")?;
            ensure!(ready.status == "True", "{}", ready.message.as_deref().unwrap_or_default());
            Ok(())
        };
        // About one kubelet in sixty has been seen never to get there.
        if let Err(error) = eventually(Duration::from_secs(30), "the node", ready).await {
            eprintln!("{error:#}\n{}Starting the kubelet again", process::tail(kubelet.log(), 10));
            kubelet.restart()?;
            eventually(Duration::from_secs(60), "the node", ready).await?;
        }
        Ok(Self { _daemons: [kubelet, proxy, containerd] })
    }
}

fn configure_containerd(sandbox: &Sandbox) -> Result<()> {
    let (folder, plugins, image) =
        (sandbox.folder().display(), network_plugins()?, workload::IMAGE);
    let addresses =
        json!({"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]});
    let bridge = json!({"type": "bridge", "bridge": BRIDGE, "isGateway": true, "hairpinMode": true, "ipam": addresses});
    fs::create_dir(sandbox.folder().join("cni"))?;
    sandbox.write(
        "cni/pods.conflist",
        json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}),
    )?;
    let config = format!(
        r#"version = 2
        root = "{folder}/containerd"
        plugins."io.containerd.internal.v1.opt".path = "{folder}/opt"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{image}"
        disable_apparmor = true
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
        "#
    );
    sandbox.write("containerd.toml", config)
}

/// A kubelet that is a guest on its machine: it evicts nothing and manages no control groups of its own.
fn kubelet_config(sandbox: &Sandbox) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        // Its port is open only inside the sandbox's network.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "failSwapOn": false,
        "featureGates": {"KubeletInUserNamespace": true},
        "imageGCHighThresholdPercent": 100,
        "maxPods": 500,
        "resolvConf": "",
        "volumePluginDir": sandbox.folder().join("volume-plugins"),
    })
}

async fn import(sandbox: &Sandbox, archive: &Path) -> Result<()> {
    let mut ctr = sandbox.command("ctr");
    ctr.args(["--namespace=k8s.io", "images", "import"]).arg(std::path::absolute(archive)?);
    process::output(ctr, "").await.map(drop)
}

/// The first process of a container, by its ID in a pod's status.
pub(super) fn container_pid(id: &str) -> Result<Pid> {
    let task = Path::new(TASKS).join(id.trim_start_matches("containerd://"));
    Ok(Pid::from_raw(fs::read_to_string(task.join("init.pid"))?.trim().parse()?))
}

/// The running containers, sandboxes included, each with the annotations that name its pod.
pub(super) fn containers() -> Vec<(String, Value)> {
    let describe = |task: PathBuf| {
        let mut spec: Value =
            serde_json::from_slice(&fs::read(task.join("config.json")).ok()?).ok()?;
        Some((task.file_name()?.to_str()?.to_owned(), spec["annotations"].take()))
    };
    entries(Path::new(TASKS)).into_iter().filter_map(describe).collect()
}

impl Cluster {
    /// Loads an image archive into the real node.
    pub async fn import_image(&self, archive: &Path) -> Result<()> {
        self.require_kubelet()?;
        import(&self.sandbox, archive).await
    }

    /// Kills a real pod's sandbox and containers as a reboot would, so that its init containers run again.
    pub fn reboot_pod(&self, namespace: &str, name: &str) -> Result<()> {
        self.require_kubelet()?;
        let mut containers = containers();
        containers.retain(|(_, about)| {
            about["io.kubernetes.cri.sandbox-namespace"] == namespace
                && about["io.kubernetes.cri.sandbox-name"] == name
        });
        ensure!(!containers.is_empty(), "{namespace}/{name} is not running on {NAME}");
        // The sandbox first, or the kubelet might restart a container inside it.
        containers.sort_by_key(|(_, about)| about["io.kubernetes.cri.container-type"] != "sandbox");
        for (id, _) in containers {
            // One that has just exited needs no killing.
            let _ = container_pid(&id).map(|pid| kill(pid, Signal::SIGKILL));
        }
        Ok(())
    }
}
