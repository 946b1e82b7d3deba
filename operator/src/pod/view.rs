//! The few fields of a pod that pacing needs. The rest, its environment included, is never parsed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ObjectMeta;
use rampmeter_api::marks::{self, Holding, Stamp};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "RawPod")]
pub struct PodView {
    /// Only the name, namespace, UID and resource version.
    meta: ObjectMeta,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub created: Option<Timestamp>,
    pub deleting: bool,
    /// Its spec has changed since, as when another owner lifts a gate. Known from Kubernetes 1.34.
    pub edited: bool,
    pub(super) controller: Option<Owner>,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

impl PodView {
    pub fn name(&self) -> &str {
        self.meta.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.meta.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.meta.uid.as_deref().unwrap_or_default()
    }

    pub(super) fn has_our_gate(&self) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| gate.name == marks::GATE)
    }

    /// Our gate counts even without our label, so that nothing can leave it on a pod for good.
    pub fn holding(&self) -> Option<Holding> {
        let labelled = || Holding::from_label(self.labels.get(marks::HOLD_LABEL)?);
        self.has_our_gate().then_some(Holding::Gate).or_else(labelled)
    }

    /// A stamp that is missing or damaged costs nothing, so its pod is freed at once.
    pub fn stamp(&self) -> Stamp {
        let text = self.annotations.stamp.as_deref().unwrap_or_default();
        serde_json::from_str(text).unwrap_or_default()
    }
}

impl Resource for PodView {
    type DynamicType = ();
    type Scope = <Pod as Resource>::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        Pod::kind(&())
    }
    fn group(_: &()) -> Cow<'_, str> {
        Pod::group(&())
    }
    fn version(_: &()) -> Cow<'_, str> {
        Pod::version(&())
    }
    fn plural(_: &()) -> Cow<'_, str> {
        Pod::plural(&())
    }
    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

impl From<RawPod> for PodView {
    fn from(RawPod { metadata, spec, status }: RawPod) -> Self {
        let Metadata { name, namespace, uid, resource_version, labels, annotations, .. } = metadata;
        Self {
            meta: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() },
            labels,
            annotations,
            created: metadata.creation_timestamp,
            deleting: metadata.deletion_timestamp.is_some(),
            edited: metadata.generation > 1,
            controller: metadata
                .owner_references
                .into_iter()
                .find(|it| it.controller == Some(true)),
            spec,
            status,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawPod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    owner_references: Vec<Owner>,
}

/// The keys are those in [`marks`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Annotations {
    #[serde(rename = "rampmeter.dev/stamp")]
    stamp: Option<String>,
    #[serde(rename = "rampmeter.dev/grant")]
    pub(super) grant: Option<String>,
    #[serde(rename = "rampmeter.dev/deadline-ms")]
    pub(super) deadline: Option<String>,
    #[serde(rename = "rampmeter.dev/skip")]
    pub(super) skip: Option<String>,
    #[serde(rename = "rampmeter.dev/reason")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Owner {
    pub uid: String,
    pub kind: String,
    controller: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub node_name: Option<String>,
    pub priority: Option<i32>,
    pub scheduling_gates: Vec<Gate>,
    pub init_containers: Vec<InitContainer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct InitContainer {
    pub name: String,
    pub args: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Gate {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub phase: String,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub name: String,
    pub restart_count: u32,
    pub state: State,
    pub last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub waiting: Option<Detail>,
    pub running: Option<Detail>,
    pub terminated: Option<Detail>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Detail {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}
