//! Which policy applies to a pod.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use crate::{Mode, ThrottlePolicy};

/// The driver whose volumes fetch secrets before any init container runs.
pub const SECRETS_STORE_DRIVER: &str = "secrets-store.csi.k8s.io";

/// A label selector that has been parsed once. One that is not valid matches nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Matcher(Option<Selector>);

impl Matcher {
    pub fn new(selector: &LabelSelector) -> Self {
        Self(Selector::try_from(selector.clone()).ok())
    }

    pub fn is_valid(&self) -> bool {
        self.0.is_some()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}

impl ThrottlePolicy {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Of several policies that select a pod, the one with the lowest rank applies.
    pub fn rank(&self) -> (Mode, &str) {
        (self.spec.mode, self.name())
    }
}
