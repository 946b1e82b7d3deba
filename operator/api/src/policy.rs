//! ThrottlePolicy: which pods to pace, and what each of them calls while starting.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Paces the starts of the selected pods, so that what they call while starting fits a quota.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rampmeter.dev",
    version = "v1alpha1",
    kind = "ThrottlePolicy",
    doc = "Paces the starts of the selected pods, so that what they call while starting fits a quota.",
    namespaced,
    status = "ThrottlePolicyStatus",
    category = "rampmeter",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Pool","type":"string","jsonPath":".spec.pool"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","jsonPath":".status.waiting"}"#,
    printcolumn = r#"{"name":"Released","type":"integer","jsonPath":".status.released"}"#,
    printcolumn = r#"{"name":"Unpaced","type":"integer","jsonPath":".status.unpaced"}"#,
    printcolumn = r#"{"name":"Finish","type":"string","jsonPath":".status.estimatedFinish"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type=='Ready')].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.startupCalls) && size(self.startupCalls) > 0) || self.jitterSeconds > 0",
    "message": "set startupCalls or jitterSeconds, or the policy does nothing",
}]))]
pub struct ThrottlePolicySpec {
    /// The pods of this namespace that the policy applies to.
    #[schemars(schema_with = "crate::selector_schema")]
    pub selector: LabelSelector,
    /// How often one pod calls each action while starting, such as `ssm:GetParameter: 3`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "calls_schema")]
    pub startup_calls: BTreeMap<String, u32>,
    /// The QuotaPool that the calls are charged to.
    #[serde(default = "default_pool")]
    #[schemars(length(min = 1, max = 253), regex(pattern = "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub pool: String,
    /// Where pods wait: on their node (InitContainer), before scheduling (SchedulingGate), or
    /// wherever suits each pod (Auto).
    #[serde(default)]
    pub hold: Hold,
    /// The first container that calls. If unset, pods wait before all of their containers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// The calls come at varying times, up to this long after that container starts.
    #[serde(default)]
    #[schemars(range(max = 600))]
    pub call_window_seconds: u32,
    /// Enforce holds pods. Observe reports the waits and changes no start.
    #[serde(default)]
    pub mode: Mode,
    /// A random delay of up to this long, before a pod joins the queue.
    #[serde(default)]
    #[schemars(range(max = 3600))]
    pub jitter_seconds: u32,
    /// This long after joining the queue, a pod starts anyway, with a warning Event.
    #[serde(default = "default_max_wait")]
    #[schemars(range(min = 1, max = 86400))]
    pub max_wait_seconds: u32,
}

impl ThrottlePolicySpec {
    pub fn calls(&self) -> impl Iterator<Item = (&str, u32)> {
        self.startup_calls.iter().map(|(action, &count)| (action.as_str(), count))
    }
}

fn default_pool() -> String {
    crate::DEFAULT_POOL.to_owned()
}

fn default_max_wait() -> u32 {
    1800
}

fn calls_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": "object",
        "maxProperties": 64,
        "additionalProperties": {"type": "integer", "minimum": 0, "maximum": 100_000},
        "x-kubernetes-validations": [{
            "rule": format!(
                "self.all(action, size(action) <= 128 && action.matches('{}'))",
                rampmeter_quota::ACTION_SYNTAX
            ),
            "message": "each key must be an action of the form service:Action, such as ssm:GetParameter",
        }],
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Hold {
    #[default]
    Auto,
    InitContainer,
    SchedulingGate,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Mode {
    #[default]
    Enforce,
    Observe,
}

/// The counts are of pods that exist now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThrottlePolicyStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, and warnings while they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Pods that are held.
    #[serde(default)]
    pub waiting: u32,
    /// Pods that were held and have been let go.
    #[serde(default)]
    pub released: u32,
    /// Matching pods that started without being paced.
    #[serde(default)]
    pub unpaced: u32,
    /// When the last queued pod should be released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_finish: Option<Time>,
    /// The bucket that the queued pods wait for longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limiting_bucket: Option<String>,
    /// In Observe mode, the waits that Enforce would have imposed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<ObservedWaits>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObservedWaits {
    /// Pods whose wait has been worked out.
    pub pods: u32,
    /// Those of them that would have waited for a second or more.
    pub delayed: u32,
    /// The longest of their waits.
    pub longest_wait_seconds: u32,
}
