//! The ThrottlePolicy and QuotaPool resources, and the marks that rampmeter puts on pods.

pub mod fit;
pub mod marks;
mod policy;
mod pool;
mod select;

pub use policy::{
    Hold, Mode, ObservedWaits, ThrottlePolicy, ThrottlePolicySpec, ThrottlePolicyStatus,
};
pub use pool::{BucketStatus, DEFAULT_POOL, QuotaPool, QuotaPoolSpec, QuotaPoolStatus};
pub use select::Matcher;

/// The condition that both kinds have. It is false while a part of the spec cannot be honoured.
pub const READY: &str = "Ready";

/// Adds to the schema of a label selector what the built-in kinds check in code.
fn selector_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
    use serde_json::json;

    let mut schema = <LabelSelector as schemars::JsonSchema>::json_schema(generator);
    if let Some(expressions) = schema.pointer_mut("/properties/matchExpressions") {
        expressions["maxItems"] = json!(64);
        let requirement = &mut expressions["items"];
        requirement["properties"]["operator"]["enum"] =
            json!(["In", "NotIn", "Exists", "DoesNotExist"]);
        requirement["x-kubernetes-validations"] = json!([{
            "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "message": "values is required for In and NotIn, and not allowed for Exists and DoesNotExist",
        }]);
    }
    schema
}
