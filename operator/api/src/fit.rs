//! Which holds suit a pod. The webhook and `plan` both go by this.

use serde_json::Value;

use crate::Hold;
use crate::marks::{Holding, SKIP_ANNOTATION};

/// The driver whose volumes fetch secrets before any init container runs.
const SECRETS_STORE_DRIVER: &str = "secrets-store.csi.k8s.io";
const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];

/// Why a pod is never held, if it is not. Holding a node's own agents could keep the node from
/// ever taking other pods.
pub fn exemption<'a>(
    namespace: &str,
    mut owner_kinds: impl Iterator<Item = &'a str>,
    annotation: impl Fn(&str) -> Option<&'a str>,
) -> Option<&'static str> {
    if annotation(SKIP_ANNOTATION) == Some("true") {
        Some("its pods have the annotation rampmeter.dev/skip")
    } else if annotation("kubernetes.io/config.mirror").is_some() {
        Some("mirror pods are left alone")
    } else if owner_kinds.any(|kind| kind == "DaemonSet") {
        Some("a DaemonSet's pods are left alone")
    } else if namespace == "kube-system" {
        Some("kube-system is left alone")
    } else {
        None
    }
}

/// What a pod's spec means for its hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fit {
    pub can_gate: bool,
    pub can_wait: bool,
    /// It fetches secrets while its volumes mount, which is before any init container.
    pub mounts_secrets: bool,
}

impl Fit {
    /// The spec is raw JSON, so that a field which is wrong, or newer than our types, stops nothing.
    pub fn of(spec: &Value) -> Self {
        let volumes = items(&spec["volumes"]);
        Self {
            can_gate: spec["nodeName"].as_str().is_none_or(str::is_empty),
            can_wait: !is_windows(spec),
            mounts_secrets: volumes.iter().any(|it| it["csi"]["driver"] == SECRETS_STORE_DRIVER),
        }
    }

    pub fn allows(self, holding: Holding) -> bool {
        match holding {
            Holding::Gate => self.can_gate,
            Holding::Waiter => self.can_wait,
        }
    }

    /// The hold for a pod that allows any, or `None` if that is for the budget to decide: a gate
    /// if it covers the pod, or else the waiter. `is_delayed` says that it waits even on a quiet pool.
    pub fn choose(self, hold: Hold, is_delayed: bool) -> Option<Holding> {
        match hold {
            _ if !self.can_gate => Some(Holding::Waiter),
            _ if !self.can_wait => Some(Holding::Gate),
            Hold::SchedulingGate => Some(Holding::Gate),
            Hold::InitContainer => Some(Holding::Waiter),
            Hold::Auto if self.mounts_secrets => Some(Holding::Gate),
            Hold::Auto => is_delayed.then_some(Holding::Waiter),
        }
    }
}

/// The items of a JSON list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The init containers of a pod's spec, and then the others.
pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers"].into_iter().flat_map(|list| items(&spec[list]))
}

fn is_windows(spec: &Value) -> bool {
    let affinity = &spec["affinity"]["nodeAffinity"];
    let terms = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let allows_windows = |rule: &Value| {
        let lists = |os| items(&rule["values"]).iter().any(|it| it == os);
        OS_LABELS.iter().any(|label| rule["key"] == *label)
            && (rule["operator"] == "In" && lists("windows")
                || rule["operator"] == "NotIn" && lists("linux"))
    };
    let has_options = |it: &Value| !it["securityContext"]["windowsOptions"].is_null();
    spec["os"]["name"] == "windows"
        || OS_LABELS.iter().any(|label| spec["nodeSelector"][label] == "windows")
        || items(terms).iter().flat_map(|it| items(&it["matchExpressions"])).any(allows_windows)
        || has_options(spec)
        || containers(spec).any(has_options)
}
