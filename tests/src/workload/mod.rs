//! Manifests of pods that call the AWS stand-in, on the real node or on simulated ones.

pub(crate) mod script;

use serde_json::{Value, json};

use crate::aws::StandIn;
use crate::nodes;

/// The image of `caller`, which the real node always has.
pub const IMAGE: &str = concat!("rampmeter.dev/caller:", env!("CARGO_PKG_VERSION"));
/// The driver whose volumes fetch their parameters as they are mounted.
pub const SECRETS_STORE_DRIVER: &str = "secrets-store.csi.k8s.io";

/// A pod template with the label `app: <name>` and one container, `app`.
///
/// It passes Pod Security `restricted`. The manifests are plain JSON, for a test to bend further.
#[derive(Clone, Debug)]
pub struct Workload {
    name: String,
    namespace: String,
    pub template: Value,
}

impl Workload {
    pub fn new(namespace: &str, name: &str) -> Self {
        let template = json!({
            "metadata": {"labels": {"app": name}},
            "spec": {
                // A token would cost the small test node a mount and an API call for every pod.
                "automountServiceAccountToken": false,
                "terminationGracePeriodSeconds": 1,
                "containers": [{
                    "name": "app",
                    "image": IMAGE,
                    "env": [],
                    "securityContext": {
                        "runAsNonRoot": true,
                        "allowPrivilegeEscalation": false,
                        "capabilities": {"drop": ["ALL"]},
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                }],
            },
        });
        Self { name: name.to_owned(), namespace: namespace.to_owned(), template }
    }

    /// What each start calls, as in `&[("ssm:GetParametersByPath", 3)]`.
    pub fn calls(self, aws: &StandIn, calls: &[(&str, u32)]) -> Self {
        let calls: Vec<_> =
            calls.iter().map(|(action, count)| format!("{action}={count}")).collect();
        self.env("CALLER_ENDPOINT", &aws.endpoint()).env("CALLER_CALLS", &calls.join(","))
    }

    /// Calls after a random delay in this range of seconds, as a JVM does.
    pub fn delay(self, least: f64, most: f64) -> Self {
        self.env("CALLER_DELAY", &format!("{least}-{most}"))
    }

    /// Exits with status 0 after its calls.
    pub fn exits(self) -> Self {
        self.env("CALLER_THEN", "exit")
    }

    /// Crashes after its calls, at every start, with no sign of throttling.
    pub fn crashes(self) -> Self {
        self.env("CALLER_THEN", "crash")
    }

    /// Crashes at its first throttled call, with AWS's error as its termination message.
    pub fn crashes_when_throttled(self) -> Self {
        self.env("CALLER_ON_THROTTLE", "crash")
    }

    /// Makes its calls as a Secrets Store CSI volume is mounted, and none from the container.
    /// Only simulated nodes have that driver.
    pub fn secrets_store_volume(mut self) -> Self {
        let attributes = json!({"secretProviderClass": self.name});
        let csi = json!({"driver": SECRETS_STORE_DRIVER, "readOnly": true, "volumeAttributes": attributes});
        push(&mut self.template["spec"]["volumes"], json!({"name": "secrets", "csi": csi}));
        push(
            &mut self.container()["volumeMounts"],
            json!({"name": "secrets", "mountPath": "/secrets", "readOnly": true}),
        );
        self
    }

    pub fn on_simulated_nodes(mut self) -> Self {
        nodes::place(&mut self.template["spec"]);
        self
    }

    pub fn image(mut self, image: &str) -> Self {
        self.container()["image"] = image.into();
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        push(&mut self.container()["env"], json!({"name": name, "value": value}));
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.template["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.template["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Sets a field of the pod's spec.
    pub fn spec(mut self, field: &str, value: Value) -> Self {
        self.template["spec"][field] = value;
        self
    }

    pub fn container(&mut self) -> &mut Value {
        &mut self.template["spec"]["containers"][0]
    }

    pub fn pod(&self, name: &str) -> Value {
        let mut pod = self.manifest("v1", "Pod", self.template["spec"].clone());
        pod["metadata"] = self.template["metadata"].clone();
        pod["metadata"]["name"] = name.into();
        pod["metadata"]["namespace"] = self.namespace.as_str().into();
        pod
    }

    pub fn deployment(&self, replicas: u32) -> Value {
        self.manifest("apps/v1", "Deployment", self.replicated(replicas))
    }

    /// Its pods start all at once.
    pub fn stateful_set(&self, replicas: u32) -> Value {
        let mut spec = self.replicated(replicas);
        spec["serviceName"] = self.name.as_str().into();
        spec["podManagementPolicy"] = "Parallel".into();
        self.manifest("apps/v1", "StatefulSet", spec)
    }

    /// Its pods start all at once, and exit after their calls.
    pub fn job(&self, pods: u32) -> Value {
        let template = self.clone().exits().spec("restartPolicy", "Never".into()).template;
        self.manifest(
            "batch/v1",
            "Job",
            json!({"completions": pods, "parallelism": pods, "template": template}),
        )
    }

    fn replicated(&self, replicas: u32) -> Value {
        json!({"replicas": replicas, "selector": {"matchLabels": {"app": self.name}}, "template": self.template})
    }

    fn manifest(&self, api_version: &str, kind: &str, spec: Value) -> Value {
        let metadata = json!({"name": self.name, "namespace": self.namespace});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }
}

/// Appends to a JSON list that may not exist yet.
pub(crate) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
