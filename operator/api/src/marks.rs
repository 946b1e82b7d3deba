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
/// Our label on a pod that the webhook held: a [`Holding`].
pub const HOLD_LABEL: &str = "rampmeter.dev/hold";
/// Our annotation on such a pod: a [`Stamp`] as JSON.
pub const STAMP_ANNOTATION: &str = "rampmeter.dev/stamp";
/// Written when the pod is released, as `rampmeter_wait::Grant` describes.
pub const GRANT_ANNOTATION: &str = "rampmeter.dev/grant";
/// Milliseconds from its own start after which the waiter frees itself.
pub const DEADLINE_ANNOTATION: &str = "rampmeter.dev/deadline-ms";
/// Why the pod waits, in words.
pub const REASON_ANNOTATION: &str = "rampmeter.dev/reason";

/// What an injected init container does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Copies the waiter into the pod.
    Install,
    /// Runs it.
    Wait,
}

impl Role {
    /// The container's name, to which a number is added if the pod has taken it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "rampmeter-install",
            Self::Wait => "rampmeter-wait",
        }
    }

    /// A verb and the folder that it works on.
    pub fn args(self) -> [&'static str; 2] {
        match self {
            Self::Install => ["install", "/.rampmeter/bin"],
            Self::Wait => ["wait", "/.rampmeter/pod"],
        }
    }

    /// The name alone would not do: a user's container may have it too.
    pub fn is_played_by<'a>(self, name: &str, args: impl IntoIterator<Item = &'a str>) -> bool {
        name.starts_with(self.name()) && args.into_iter().eq(self.args())
    }
}

/// How a pod is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holding {
    Gate,
    Waiter,
}

impl Holding {
    pub fn label(self) -> &'static str {
        match self {
            Self::Gate => "gate",
            Self::Waiter => "waiter",
        }
    }

    pub fn from_label(label: &str) -> Option<Self> {
        [Self::Gate, Self::Waiter].into_iter().find(|holding| holding.label() == label)
    }
}

/// What a pod needs in order to be paced, even after its policy has been changed or deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = (&str, u32)> {
        self.calls.iter().map(|(action, &count)| (action.as_str(), count))
    }
}
