//! The operator's writes, as the API server's audit log has them.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::sync::atomic::Ordering;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Cluster, OPERATOR_NAMESPACE};

pub const LOG: &str = "audit.jsonl";

/// One attempt to change something.
#[derive(Clone, Debug)]
pub struct Write {
    pub verb: String,
    /// Such as `pods` or `throttlepolicies/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    /// The HTTP status of the answer.
    pub code: u64,
}

/// Logs nothing else, so that it is cheap enough to leave on.
pub fn policy() -> Value {
    let rule = json!({
        "level": "Metadata",
        "userGroups": [format!("system:serviceaccounts:{OPERATOR_NAMESPACE}")],
        "verbs": ["create", "update", "patch", "delete", "deletecollection"],
    });
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [rule]})
}

impl Cluster {
    /// Every write by the operator's service account since the last [`Cluster::reset`].
    pub fn operator_writes(&self) -> Result<Vec<Write>> {
        let mut log = File::open(self.sandbox.folder().join(LOG))?;
        log.seek(SeekFrom::Start(self.audit_offset.load(Ordering::Relaxed)))?;
        // The last line may be half written.
        let log = io::read_to_string(log)?;
        Ok(log
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .map(|event| write(&event))
            .collect())
    }

    pub(super) fn forget_operator_writes(&self) -> Result<()> {
        let length = self.sandbox.folder().join(LOG).metadata()?.len();
        self.audit_offset.store(length, Ordering::Relaxed);
        Ok(())
    }
}

fn write(event: &Value) -> Write {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &event["objectRef"];
    let resource =
        [&object["resource"], &object["subresource"]].into_iter().filter_map(Value::as_str);
    Write {
        verb: text(&event["verb"]),
        resource: resource.collect::<Vec<_>>().join("/"),
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
    }
}
