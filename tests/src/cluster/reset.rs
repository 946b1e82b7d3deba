//! Clearing a cluster between scenarios, much faster than starting another.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};

use super::{Cluster, OPERATOR_NAMESPACE, RELEASE, node};
use crate::eventually;

/// Marks a namespace whose name will not be used again.
pub const UNIQUE_LABEL: &str = "tests.rampmeter.dev/unique";

impl Cluster {
    /// Removes what a scenario made: namespaces, pods, pools, simulated nodes and other webhooks.
    /// The chart stays installed. Returns once the real node is quiet.
    pub async fn reset(&self) -> Result<()> {
        if !self.control_plane.api_server.is_running() {
            self.restart_api_server().await?;
        }
        for operator in self.operators().await? {
            // It may have been left frozen, or have just exited.
            let _ = operator.thaw();
        }
        let other_than =
            |name: &str| ListParams::default().fields(&format!("metadata.name!={name}"));
        self.delete(
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            None,
            &other_than(RELEASE),
        )
        .await?;
        self.delete(
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            None,
            &other_than(RELEASE),
        )
        .await?;

        let namespaces = Api::<Namespace>::all(self.client());
        let mut used = namespaces.list(&ListParams::default()).await?.items;
        used.retain(|namespace| {
            is_for_scenarios(&namespace.name_any())
                && namespace.metadata.deletion_timestamp.is_none()
        });
        try_join_all(used.iter().map(|namespace| self.clear(namespace.name_any()))).await?;
        self.delete(ours("QuotaPool", "quotapools"), None, &ListParams::default()).await?;
        self.delete(ApiResource::erase::<Node>(&()), None, &other_than(node::NAME)).await?;

        eventually(Duration::from_secs(120), "the last scenario's remains to go", async || {
            // A namespace takes seconds to go, which matters only if its name may come again.
            let reusable =
                namespaces.list(&ListParams::default().labels(&format!("!{UNIQUE_LABEL}"))).await?;
            let ending =
                reusable.iter().find(|namespace| namespace.metadata.deletion_timestamp.is_some());
            ensure!(
                ending.is_none(),
                "the namespace {:?} remains",
                ending.map(ResourceExt::name_any)
            );
            let containers = if self.has_kubelet() { node::containers() } else { Vec::new() };
            let mut owners = containers
                .iter()
                .filter_map(|(_, about)| about["io.kubernetes.cri.sandbox-namespace"].as_str());
            ensure!(!owners.any(is_for_scenarios), "containers still run");
            Ok(())
        })
        .await?;
        self.forget_operator_writes()
    }

    async fn clear(&self, namespace: String) -> Result<()> {
        // First, because a namespace that is ending admits no new pods.
        if namespace != "default" {
            Api::<Namespace>::all(self.client())
                .delete(&namespace, &DeleteParams::default())
                .await?;
        }
        for kind in [
            ApiResource::erase::<CronJob>(&()),
            ApiResource::erase::<Job>(&()),
            ApiResource::erase::<DaemonSet>(&()),
            ApiResource::erase::<StatefulSet>(&()),
            ApiResource::erase::<Deployment>(&()),
            ApiResource::erase::<ReplicaSet>(&()),
            ApiResource::erase::<Pod>(&()),
            ours("ThrottlePolicy", "throttlepolicies"),
        ] {
            // The API server gives up on a large collection after a minute, having done part of it.
            let delete =
                async || self.delete(kind.clone(), Some(&namespace), &ListParams::default()).await;
            eventually(Duration::from_secs(300), &format!("{} to be deleted", kind.plural), delete)
                .await?;
        }
        Ok(())
    }

    /// Deletes with no grace period. A kind that is not installed has nothing to delete.
    async fn delete(
        &self,
        kind: ApiResource,
        namespace: Option<&str>,
        which: &ListParams,
    ) -> Result<()> {
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &kind),
            None => Api::all_with(self.client(), &kind),
        };
        match api.delete_collection(&DeleteParams::background().grace_period(0), which).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }
}

fn is_for_scenarios(namespace: &str) -> bool {
    namespace != OPERATOR_NAMESPACE && !namespace.starts_with("kube-")
}

fn ours(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("rampmeter.dev", "v1alpha1", kind),
        plural,
    )
}
