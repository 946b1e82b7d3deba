//! Reads the pod under admission. It stays raw JSON, so fields newer than our types are safe.

use rampmeter_api::SECRETS_STORE_DRIVER;
use rampmeter_api::marks::{self, Holding, Role};
use serde_json::Value;

use crate::pacing::Applicant;

const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];
/// Mesh injectors set this to the application's container when they put their proxy first.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// What a stamp with the longest list of calls takes, with the other annotations.
const MOST_MARK_BYTES: usize = 12 << 10;
pub(super) const VOLUME_PREFIX: &str = "rampmeter-";

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

fn plays(role: Role, container: &Value) -> bool {
    role.is_played_by(name(container), items(&container["args"]).iter().filter_map(Value::as_str))
}

pub(super) fn is_injected(container: &Value) -> bool {
    plays(Role::Install, container) || plays(Role::Wait, container)
}

pub(super) struct Shape<'a> {
    pub metadata: &'a Value,
    pub spec: &'a Value,
}

impl<'a> Shape<'a> {
    /// `None` if this is not a pod that the API server could accept.
    pub fn of(pod: &'a Value) -> Option<Self> {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        (metadata.is_object() && !items(&spec["containers"]).is_empty())
            .then_some(Self { metadata, spec })
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        self.metadata["annotations"][key].as_str()
    }

    /// Holding a node's own agents could keep the node from ever taking other pods.
    pub fn is_exempt(&self) -> bool {
        self.annotation(marks::SKIP_ANNOTATION) == Some("true")
            || self.annotation("kubernetes.io/config.mirror").is_some()
            || items(&self.metadata["ownerReferences"]).iter().any(|it| it["kind"] == "DaemonSet")
    }

    /// The API server would reject a pod whose annotations we took over its limit.
    pub fn has_room_for_marks(&self) -> bool {
        let annotations = self.metadata["annotations"].as_object().into_iter().flatten();
        let sizes = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len));
        sizes.sum::<usize>() <= MAX_ANNOTATION_BYTES - MOST_MARK_BYTES
    }

    pub fn applicant(&self, namespace: &'a str) -> Applicant<'a> {
        let labels = self.metadata["labels"].as_object().into_iter().flatten();
        let volumes = items(&self.spec["volumes"]);
        Applicant {
            namespace,
            labels: labels
                .filter_map(|(key, it)| Some((key.clone(), it.as_str()?.to_owned())))
                .collect(),
            can_gate: self.spec["nodeName"].as_str().is_none_or(str::is_empty),
            can_wait: !self.is_windows(),
            mounts_secrets: volumes.iter().any(|it| it["csi"]["driver"] == SECRETS_STORE_DRIVER),
            held_by: self.held_by(),
        }
    }

    /// A hold that is already in place and whole.
    pub fn held_by(&self) -> Option<Holding> {
        let containers = items(&self.spec["initContainers"]);
        let has = |role| containers.iter().any(|it| plays(role, it));
        let volumes = items(&self.spec["volumes"]).iter().filter(|it| self.is_our_volume(it));
        if has(Role::Install) && has(Role::Wait) && volumes.count() == 2 {
            return Some(Holding::Waiter);
        }
        let gated = items(&self.spec["schedulingGates"]).iter().any(|it| name(it) == marks::GATE);
        gated.then_some(Holding::Gate)
    }

    /// Ours are those that injected containers mount and no other container does.
    pub fn is_our_volume(&self, volume: &Value) -> bool {
        let mounts =
            |it: &&Value| items(&it["volumeMounts"]).iter().any(|it| name(it) == name(volume));
        let mut users = self.containers().filter(mounts).peekable();
        name(volume).starts_with(VOLUME_PREFIX) && users.peek().is_some() && users.all(is_injected)
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let spec = self.spec;
        ["initContainers", "containers"].into_iter().flat_map(move |list| items(&spec[list]))
    }

    /// Where the waiter goes among the pod's own init containers, and whose image it runs in.
    pub fn placement(&self, caller: Option<&str>) -> (usize, &'a Value) {
        let own_init: Vec<_> =
            items(&self.spec["initContainers"]).iter().filter(|it| !is_injected(it)).collect();
        let regular = items(&self.spec["containers"]);
        if let Some(position) = own_init.iter().position(|it| Some(name(it)) == caller) {
            return (position, own_init[position]);
        }
        let find = |wanted| regular.iter().find(|it| Some(name(it)) == wanted);
        match find(caller) {
            Some(container) => (own_init.len(), container),
            // The application's image is the one that a new release has to pull.
            None => (0, find(self.annotation(DEFAULT_CONTAINER)).unwrap_or(&regular[0])),
        }
    }

    fn is_windows(&self) -> bool {
        let affinity = &self.spec["affinity"]["nodeAffinity"];
        let terms =
            &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
        let allows_windows = |rule: &Value| {
            let lists = |os| items(&rule["values"]).iter().any(|it| it == os);
            OS_LABELS.iter().any(|label| rule["key"] == *label)
                && (rule["operator"] == "In" && lists("windows")
                    || rule["operator"] == "NotIn" && lists("linux"))
        };
        let has_options = |it: &Value| !it["securityContext"]["windowsOptions"].is_null();
        self.spec["os"]["name"] == "windows"
            || OS_LABELS.iter().any(|label| self.spec["nodeSelector"][label] == "windows")
            || items(terms).iter().flat_map(|it| items(&it["matchExpressions"])).any(allows_windows)
            || has_options(self.spec)
            || self.containers().any(has_options)
    }
}
