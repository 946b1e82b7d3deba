//! A pool's settings as users write them, in a QuotaPool or in the Envoy filter's configuration.

use serde::{Deserialize, Serialize};

/// The quotas of one AWS account in one Region.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct PoolSpec {
    /// The account's Parameter Store throughput setting, which picks the built-in SSM buckets.
    pub ssm_throughput: SsmThroughput,
    /// This cluster's part of every bucket. CI, pollers and people need the rest.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 100)))]
    pub share_percent: u32,
    /// How long a bucket pauses after signs of real throttling.
    pub backoff: BackoffSpec,
    /// Raised limits for built-in buckets, and buckets for any other scarce thing.
    #[cfg_attr(
        feature = "schema",
        schemars(
            length(max = 32),
            extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"])
        )
    )]
    pub buckets: Vec<BucketSpec>,
}

impl Default for PoolSpec {
    fn default() -> Self {
        Self {
            ssm_throughput: SsmThroughput::Standard,
            share_percent: 80,
            backoff: BackoffSpec::default(),
            buckets: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum SsmThroughput {
    #[default]
    Standard,
    Higher,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.baseSeconds <= self.maxSeconds",
        "message": "baseSeconds must not exceed maxSeconds",
    }]))
)]
#[serde(rename_all = "camelCase", default)]
pub struct BackoffSpec {
    /// The longest first pause. It doubles while throttling goes on.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 3600)))]
    pub base_seconds: u32,
    /// The longest pause of all.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 3600)))]
    pub max_seconds: u32,
}

impl Default for BackoffSpec {
    fn default() -> Self {
        Self { base_seconds: 1, max_seconds: 20 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct BucketSpec {
    /// A built-in bucket's name overrides that bucket and keeps its actions.
    #[cfg_attr(
        feature = "schema",
        schemars(length(min = 1, max = 63), regex(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]*$"))
    )]
    pub name: String,
    /// Calls that the whole account may make at once.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = crate::MAX_BURST)))]
    pub burst: u32,
    /// Calls that the whole account regains in each period.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = crate::MAX_REFILL)))]
    pub refill: u32,
    /// The length of that period.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = crate::MAX_PERIOD_SECONDS)))]
    #[serde(default = "one_second")]
    pub period_seconds: u32,
    /// Actions charged to this bucket, as `service:Action`. Each may end in `*`.
    #[cfg_attr(
        feature = "schema",
        schemars(length(max = 64), inner(length(max = 128), regex(pattern = crate::ACTION_PATTERN)))
    )]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
}

fn one_second() -> u32 {
    1
}
