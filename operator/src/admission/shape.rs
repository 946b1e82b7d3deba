//! Reads the pod under admission. It stays raw JSON, so fields newer than our types are safe.

use rampmeter_api::fit::{self, Fit, items};
use rampmeter_api::marks::{self, Holding, Role};
use serde_json::Value;

use crate::pacing::Applicant;

/// Mesh injectors set this to the application's container when they put their proxy first.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// What a stamp with the longest list of calls takes, with the other annotations.
const MOST_MARK_BYTES: usize = 12 << 10;
pub(super) const VOLUME_PREFIX: &str = "rampmeter-";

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

    pub fn is_exempt(&self, namespace: &str) -> bool {
        let owners = items(&self.metadata["ownerReferences"]).iter();
        let kinds = owners.filter_map(|owner| owner["kind"].as_str());
        fit::exemption(namespace, kinds, |key| self.annotation(key)).is_some()
    }

    /// The API server would reject a pod whose annotations we took over its limit.
    pub fn has_room_for_marks(&self) -> bool {
        let annotations = self.metadata["annotations"].as_object().into_iter().flatten();
        let sizes = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len));
        sizes.sum::<usize>() <= MAX_ANNOTATION_BYTES - MOST_MARK_BYTES
    }

    pub fn applicant(&self, namespace: &'a str) -> Applicant<'a> {
        let labels = self.metadata["labels"].as_object().into_iter().flatten();
        Applicant {
            namespace,
            labels: labels
                .filter_map(|(key, it)| Some((key.clone(), it.as_str()?.to_owned())))
                .collect(),
            fit: Fit::of(self.spec),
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
        fit::containers(self.spec)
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
}
