//! The two init containers and two volumes that make up the waiter.

use rampmeter_api::fit::items;
use rampmeter_api::marks::{self, Role};
use rampmeter_wait::{PROGRAM, file};
use serde_json::{Map, Value, json};

use super::shape::{Shape, VOLUME_PREFIX, is_injected, name};

/// The user that the waiter's own image has. Any other that is not root would do.
const NOBODY: u64 = 65_532;
/// Copying these keeps the QoS class, and what ResourceQuota and LimitRange see.
const COPIED_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

pub(super) struct Waiter {
    pub containers: Vec<Value>,
    pub volumes: Vec<Value>,
}

impl Waiter {
    /// The kubelet pulls an image only just before its container starts. Waiting inside the
    /// caller's image has the pull happen before the wait, not after it.
    pub fn for_pod(pod: &Shape, caller: &Value, image: &str) -> Self {
        let [install, wait, bin, about] = free_names(pod);
        let (bin_path, about_path) = (Role::Install.args()[1], Role::Wait.args()[1]);
        let container = |role: Role, name: &str| {
            json!({
                "name": name,
                "args": role.args(),
                // The image's own working directory may be closed to our user.
                "workingDir": "/",
                "resources": resources(caller),
                "securityContext": security_context(pod, caller),
            })
        };

        let mut install = container(Role::Install, &install);
        install["image"] = json!(image);
        install["imagePullPolicy"] = json!("IfNotPresent");
        install["volumeMounts"] = json!([{"name": bin, "mountPath": bin_path}]);

        let mut wait = container(Role::Wait, &wait);
        wait["command"] = json!([format!("{bin_path}/{PROGRAM}")]);
        for field in ["image", "imagePullPolicy"] {
            if let Some(value) = caller.get(field) {
                wait[field] = value.clone();
            }
        }
        wait["volumeMounts"] = json!([
            {"name": bin, "mountPath": bin_path, "readOnly": true},
            {"name": about, "mountPath": about_path, "readOnly": true},
        ]);

        let annotation = |key| format!("metadata.annotations['{key}']");
        let files = [
            (file::UID, "metadata.uid".to_owned()),
            (file::GRANT, annotation(marks::GRANT_ANNOTATION)),
            (file::DEADLINE, annotation(marks::DEADLINE_ANNOTATION)),
            (file::REASON, annotation(marks::REASON_ANNOTATION)),
        ]
        .map(|(path, field)| json!({"path": path, "fieldRef": {"fieldPath": field}}));
        let volumes = vec![
            // cluster-autoscaler will not drain a node for a pod whose emptyDir is on disk.
            json!({"name": bin, "emptyDir": {"medium": "Memory", "sizeLimit": "4Mi"}}),
            json!({"name": about, "downwardAPI": {"items": files}}),
        ];
        Self { containers: vec![install, wait], volumes }
    }
}

/// Names for the containers and volumes that the pod does not use itself.
fn free_names(pod: &Shape) -> [String; 4] {
    let volumes = items(&pod.spec["volumes"]).iter().filter(|it| !pod.is_our_volume(it));
    let taken: std::collections::HashSet<_> =
        pod.containers().filter(|it| !is_injected(it)).chain(volumes).map(name).collect();
    let free = |usual: &str| {
        let mut name = usual.to_owned();
        for number in 2.. {
            if !taken.contains(name.as_str()) {
                break;
            }
            name = format!("{usual}-{number}");
        }
        name
    };
    let [bin, about] = ["bin", "pod"].map(|name| free(&format!("{VOLUME_PREFIX}{name}")));
    [free(Role::Install.name()), free(Role::Wait.name()), bin, about]
}

fn resources(caller: &Value) -> Value {
    let mut resources = Map::new();
    for kind in ["requests", "limits"] {
        let all = caller["resources"][kind].as_object().into_iter().flatten();
        let copied: Map<_, _> = all
            .filter(|(resource, _)| COPIED_RESOURCES.contains(&resource.as_str()))
            .map(|(resource, amount)| (resource.clone(), amount.clone()))
            .collect();
        if !copied.is_empty() {
            resources.insert(kind.to_owned(), copied.into());
        }
    }
    resources.into()
}

/// Passes Pod Security `restricted`, and keeps what a cluster may have assigned to the caller.
fn security_context(pod: &Shape, caller: &Value) -> Value {
    let (own, shared) = (&caller["securityContext"], &pod.spec["securityContext"]);
    let user = own["runAsUser"].as_u64().or(shared["runAsUser"].as_u64());
    let mut context = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": true,
        "runAsUser": user.filter(|&user| user != 0).unwrap_or(NOBODY),
    });
    if shared["seccompProfile"].is_null() {
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    for field in ["runAsGroup", "seccompProfile", "seLinuxOptions", "appArmorProfile"] {
        if !own[field].is_null() {
            context[field] = own[field].clone();
        }
    }
    context
}
