//! What the engine asks to have written to the cluster.

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Write(PodWrite),
    Note(Note),
    /// Has a pod whose waiter cannot run replaced by its owner.
    Evict(PodRef),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodWrite {
    pub pod: PodRef,
    /// `None` removes the annotation.
    pub annotations: Vec<(&'static str, Option<String>)>,
    pub remove_gate: bool,
    /// If it fails, tell [`super::Engine::release_failed`].
    pub is_release: bool,
}

impl PodWrite {
    /// A strategic merge patch. The UID keeps it off a later pod of the same name, and other
    /// owners' gates stay.
    pub fn patch(&self) -> Value {
        let annotations: serde_json::Map<_, _> =
            self.annotations.iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect();
        let mut patch = json!({"metadata": {"uid": self.pod.uid, "annotations": annotations}});
        if self.remove_gate {
            let ours = json!({"$patch": "delete", "name": rampmeter_api::marks::GATE});
            patch["spec"] = json!({"schedulingGates": [ours]});
        }
        patch
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod(PodRef),
    Operator,
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub subject: Subject,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    pub fn normal(subject: Subject, reason: &'static str, message: String) -> Self {
        Self { subject, is_warning: false, reason, message }
    }

    pub fn warning(subject: Subject, reason: &'static str, message: String) -> Self {
        Self { subject, is_warning: true, reason, message }
    }
}
