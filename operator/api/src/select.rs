//! Which policy applies to a pod.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use crate::marks::POLICY_LABEL;
use crate::{Mode, ThrottlePolicy};

/// A label selector that has been parsed once. One that is not valid matches nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Matcher {
    selector: Option<Selector>,
    policy: Option<String>,
}

impl Matcher {
    pub fn new(selector: &LabelSelector) -> Self {
        Self { selector: Selector::try_from(selector.clone()).ok(), policy: None }
    }

    /// Also matches the pods that name the policy in their label.
    pub fn of_policy(policy: &ThrottlePolicy) -> Self {
        Self { policy: Some(policy.name().to_owned()), ..Self::new(&policy.spec.selector) }
    }

    pub fn is_valid(&self) -> bool {
        self.selector.is_some()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.policy.is_some() && self.policy.as_ref() == labels.get(POLICY_LABEL)
            || self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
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
