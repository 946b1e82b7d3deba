//! Reads manifests as people have them, and keeps the objects that bear on a rollout.

mod documents;
mod fields;
mod pod;
mod reader;
mod workload;

use std::collections::BTreeMap;

use rampmeter_api::{QuotaPool, ThrottlePolicy};

use self::pod::Labels;
pub use self::workload::{Deadline, Workload};

/// What tells one object from another. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Default)]
pub struct Manifests {
    pub policies: BTreeMap<Id, ThrottlePolicy>,
    pub workloads: BTreeMap<Id, Workload>,
    pub pools: BTreeMap<String, QuotaPool>,
    pub namespaces: BTreeMap<String, Labels>,
    pub priorities: BTreeMap<String, i32>,
    /// The `minReplicas` of autoscalers, by their target.
    pub floors: BTreeMap<Id, u32>,
}
