//! QuotaPool: the quotas of one AWS account in one Region.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use rampmeter_quota::PoolSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The pool that works without being created.
pub const DEFAULT_POOL: &str = "default";

/// The quotas of one AWS account in one Region.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rampmeter.dev",
    version = "v1alpha1",
    kind = "QuotaPool",
    doc = "The quotas of one AWS account in one Region.",
    status = "QuotaPoolStatus",
    category = "rampmeter",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Share","type":"integer","jsonPath":".spec.sharePercent"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","jsonPath":".status.waiting"}"#,
    printcolumn = r#"{"name":"Buckets","type":"string","jsonPath":".status.summary"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type=='Ready')].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct QuotaPoolSpec {
    #[serde(flatten)]
    pub quotas: PoolSpec,
    /// The namespaces whose policies may draw on the pool. If empty, all may.
    #[serde(default)]
    #[schemars(schema_with = "crate::selector_schema")]
    pub namespace_selector: LabelSelector,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaPoolStatus {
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
    /// The buckets that policies draw on, with this cluster's part of their rates.
    #[serde(default)]
    pub summary: String,
    /// Every bucket of the pool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<BucketStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketStatus {
    /// The bucket's name.
    pub name: String,
    /// This cluster's part of the burst.
    pub burst: u32,
    /// This cluster's part of the refill rate.
    pub refill_per_second: f64,
    /// Tokens that are neither spent nor reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available: Option<u32>,
    /// Tokens that queued pods need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<u64>,
    /// Below 100 while the bucket recovers from real throttling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace_percent: Option<u32>,
}

impl From<&rampmeter_quota::Bucket> for BucketStatus {
    fn from(bucket: &rampmeter_quota::Bucket) -> Self {
        Self {
            name: bucket.name.clone(),
            burst: bucket.limit.shared_burst(),
            refill_per_second: (bucket.limit.shared_rate() * 1e6).round() / 1e6,
            ..Self::default()
        }
    }
}
