//! Simulated nodes, for scale and for what one real node cannot show.
//!
//! They are Node objects and a kubelet inside this process. No container runs: the kubelet acts out
//! each pod's start with the delays measured on a real one, reports it to the real API server, and
//! makes the pod's calls itself. Only pods that ask, through [`place`], land on them.

mod kubelet;
mod machine;
mod options;
mod pod;
mod reporter;
mod status;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub use self::machine::Machine;
pub use self::options::Options;

use self::kubelet::Kubelet;
use crate::aws::LiveAccount;
use crate::cluster::Cluster;
use crate::workload::push;

/// The key of the simulated nodes' label and taint. Its value is `true`.
pub const SIMULATED: &str = "tests.rampmeter.dev/simulated";
/// The label by which scenarios that run together keep to their own nodes.
pub const GROUP: &str = "tests.rampmeter.dev/group";

/// Sends a pod, given by its spec, to the simulated nodes.
pub fn place(spec: &mut Value) {
    spec["nodeSelector"][SIMULATED] = "true".into();
    push(&mut spec["tolerations"], json!({"key": SIMULATED, "operator": "Exists"}));
}

/// A group of simulated nodes, whose kubelet runs until this is dropped.
pub struct Nodes {
    kubelet: Arc<Kubelet>,
    prefix: String,
    rng: Mutex<fastrand::Rng>,
    _task: JoinSet<()>,
}

impl Nodes {
    /// Their pods' calls go to `account`, whatever endpoint the pods name.
    pub async fn start(cluster: &Cluster, account: &LiveAccount, options: Options) -> Result<Self> {
        let (count, mut rng) = (options.count, fastrand::Rng::with_seed(options.seed));
        let kubelet = Arc::new(Kubelet::new(cluster.client(), account.clone(), options));
        let mut task = JoinSet::new();
        task.spawn(kubelet.clone().run(rng.fork()));
        let nodes = Self {
            kubelet,
            prefix: cluster.unique_name("simulated"),
            rng: Mutex::new(rng),
            _task: task,
        };
        nodes.add(count).await?;
        Ok(nodes)
    }

    /// Adds nodes that have no images yet, as an autoscaler does.
    pub async fn add(&self, count: usize) -> Result<()> {
        let api = Api::<Node>::all(self.kubelet.client.clone());
        for _ in 0..count {
            let name = format!("{}-{}", self.prefix, self.kubelet.machines().len());
            let rng = self.rng.lock().unwrap_or_else(PoisonError::into_inner).fork();
            self.kubelet.machines().insert(name.clone(), Arc::new(Machine::new(&name, rng)));
            api.create(&Default::default(), &serde_json::from_value(self.manifest(&name))?).await?;
        }
        Ok(())
    }

    /// The nodes, by name, to stall or reboot one by one.
    pub fn machines(&self) -> Vec<Arc<Machine>> {
        self.kubelet.machines().values().cloned().collect()
    }

    /// Makes every node too busy to start a container for this long.
    pub fn stall(&self, period: Duration) {
        self.machines().iter().for_each(|machine| machine.stall(period));
    }

    fn manifest(&self, name: &str) -> Value {
        let group = self.kubelet.options.namespace.as_deref().unwrap_or_default();
        let room = json!({"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "4Ti", "pods": self.kubelet.options.pods_per_node.to_string()});
        json!({
            "metadata": {"name": name, "labels": {SIMULATED: "true", GROUP: group, "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
            "spec": {"taints": [{"key": SIMULATED, "value": "true", "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}]},
        })
    }
}
