//! The parts of a pod and of any object's metadata that a prediction needs.
//!
//! These are not k8s-openapi's types, so that a mistake in some other field stops nothing.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Id;

pub type Labels = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map")]
pub struct Metadata {
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub namespace: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub owner_references: Vec<Reference>,
}

#[derive(Deserialize)]
#[serde(expecting = "a map")]
pub struct Reference {
    kind: String,
    name: String,
}

impl Reference {
    pub fn beside(&self, other: &Id) -> Id {
        Id { namespace: other.namespace.clone(), name: self.name.clone(), kind: self.kind.clone() }
    }
}

#[derive(Default, Deserialize)]
#[serde(expecting = "a map")]
pub struct Template {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map")]
pub struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    pub priority: Option<i32>,
    pub priority_class_name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map")]
struct Container {
    name: String,
    readiness_probe: Probe,
    startup_probe: Probe,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map")]
struct Probe {
    initial_delay_seconds: u32,
}

impl PodSpec {
    pub fn container_names(&self) -> impl Iterator<Item = &str> {
        self.init_containers.iter().chain(&self.containers).map(|it| it.name.as_str())
    }

    /// The least time from its start until it can be ready.
    pub fn probe_seconds(&self) -> u32 {
        let probes = self.containers.iter().flat_map(|it| [&it.readiness_probe, &it.startup_probe]);
        probes.map(|probe| probe.initial_delay_seconds).max().unwrap_or(0)
    }
}
