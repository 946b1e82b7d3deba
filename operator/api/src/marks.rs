//! The labels, annotations and names that rampmeter reads on pods or puts on them.
//!
//! A pod may still be held when rampmeter is upgraded, so every release reads what earlier ones wrote.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A user's label: the policy that a pod expects, which may not exist yet.
pub const POLICY_LABEL: &str = "rampmeter.dev/policy";
/// A user's annotation: `"true"` exempts the pod.
pub const SKIP_ANNOTATION: &str = "rampmeter.dev/skip";

pub const GATE: &str = "rampmeter.dev/startup";
/// Our label on a pod that the webhook held or observed: a [`Holding`].
pub const HOLD_LABEL: &str = "rampmeter.dev/hold";
/// Our annotation on such a pod: a [`Stamp`] as JSON.
pub const STAMP_ANNOTATION: &str = "rampmeter.dev/stamp";
/// `<pod UID>/<attempt>`, written when the pod is released.
pub const GRANT_ANNOTATION: &str = "rampmeter.dev/grant";
/// `<pod UID>/<serial>/<seconds>`: the waiter is to wait that much longer for a live leader.
pub const EXTEND_ANNOTATION: &str = "rampmeter.dev/extend";
/// Why the pod waits, in words.
pub const REASON_ANNOTATION: &str = "rampmeter.dev/reason";

/// The injected container that copies the waiter into the pod.
pub const INSTALL_CONTAINER: &str = "rampmeter-install";
/// The injected container that runs it.
pub const WAIT_CONTAINER: &str = "rampmeter-wait";

/// What the webhook did with a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holding {
    Gate,
    Waiter,
    /// Nothing, as its policy is in Observe mode.
    Observed,
}

/// What a pod needs in order to be paced, even after its policy has been changed or deleted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    pub policy: String,
    pub pool: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub calls: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub call_window_seconds: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub jitter_seconds: u32,
    pub max_wait_seconds: u32,
    /// The policy did not exist at admission, so only its name is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisional: bool,
    /// Added to the names of what was injected, because the pod had taken the usual ones.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub suffix: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Stamp {
    pub fn of(policy: &str, spec: &crate::ThrottlePolicySpec) -> Self {
        Self {
            policy: policy.to_owned(),
            pool: spec.pool.clone(),
            calls: spec.startup_calls.clone(),
            container: spec.container.clone(),
            call_window_seconds: spec.call_window_seconds,
            jitter_seconds: spec.jitter_seconds,
            max_wait_seconds: spec.max_wait_seconds,
            provisional: false,
            suffix: String::new(),
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = (&str, u32)> {
        self.calls.iter().map(|(action, &count)| (action.as_str(), count))
    }
}
