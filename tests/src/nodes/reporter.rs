//! What a simulated kubelet tells the API server about one pod.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::core::{PartialObjectMeta, Request};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until};

use super::kubelet::Kubelet;
use super::options::draw;
use super::status::{self, Status};

/// Changes this close together reach the API server in one write.
const BATCH: Duration = Duration::from_millis(500);

pub struct Reporter<'a> {
    pub kubelet: &'a Kubelet,
    /// As it was first seen.
    pub pod: &'a Pod,
}

impl Reporter<'_> {
    /// Writes each status, late and in order. Each comes with the time at which it was true.
    pub async fn relay(
        &self,
        mut statuses: UnboundedReceiver<(Instant, Status)>,
        mut rng: fastrand::Rng,
    ) {
        let mut next = statuses.recv().await;
        while let Some((first, mut status)) = next.take() {
            sleep_until(first + draw(&mut rng, &self.kubelet.options.status_lag)).await;
            // When writes have fallen behind, all that is overdue goes at once.
            let overdue = Duration::from_secs_f64(self.kubelet.options.status_lag.end);
            while let Ok((at, later)) = statuses.try_recv() {
                if at > first + BATCH && at.elapsed() < overdue {
                    next = Some((at, later));
                    break;
                }
                status = later;
            }
            self.write_status(status.to_json()).await;
            if next.is_none() {
                next = statuses.recv().await;
            }
        }
    }

    /// Confirms that a deleted pod's containers are gone.
    pub async fn finish_deletion(&self, final_phase: Option<&str>) {
        // A Job keeps its finalizer on a pod until the pod has a final phase.
        if !self.pod.finalizers().is_empty() {
            self.write_status(json!({"phase": final_phase.unwrap_or("Failed")})).await;
        }
        let preconditions = Preconditions { uid: self.pod.uid(), resource_version: None };
        let now = DeleteParams::default().grace_period(0).preconditions(preconditions);
        let api = Api::<PartialObjectMeta<Pod>>::namespaced(
            self.kubelet.client.clone(),
            &self.namespace(),
        );
        self.insist(|| async { api.delete(&self.pod.name_any(), &now).await.map(drop) }).await;
    }

    pub async fn warn(&self, reason: &str, message: &str) {
        let event = json!({
            "metadata": {"generateName": format!("{}.x", self.pod.name_any())},
            "involvedObject": self.pod.object_ref(&()),
            "type": "Warning",
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": status::now(),
            "lastTimestamp": status::now(),
            "source": {"component": "kubelet"},
        });
        let api = Api::<Event>::namespaced(self.kubelet.client.clone(), &self.namespace());
        self.insist(|| async {
            let event = serde_json::from_value(event.clone()).map_err(kube::Error::SerdeError)?;
            api.create(&Default::default(), &event).await.map(drop)
        })
        .await;
    }

    async fn write_status(&self, status: Value) {
        // The UID keeps the write off a new pod of the same name.
        let patch =
            Patch::Strategic(json!({"metadata": {"uid": self.pod.uid()}, "status": status}));
        let pods = Request::new(Pod::url_path(&(), Some(&self.namespace())));
        self.insist(|| async {
            let request =
                pods.patch_subresource("status", &self.pod.name_any(), &Default::default(), &patch);
            // As text, because parsing ten thousand answers would cost more than all the rest.
            self.kubelet
                .client
                .request_text(request.map_err(kube::Error::BuildRequest)?)
                .await
                .map(drop)
        })
        .await;
    }

    /// Repeats a write until the API server has given its verdict.
    async fn insist<F: Future<Output = kube::Result<()>>>(&self, write: impl Fn() -> F) {
        loop {
            let permit = self.kubelet.writes.acquire().await;
            match write().await {
                Ok(()) => return,
                Err(kube::Error::Api(refusal)) if refusal.code < 500 && refusal.code != 429 => {
                    // The others mean that the pod or its namespace has gone.
                    if matches!(refusal.code, 400 | 422)
                        && !refusal.message.contains("metadata.uid")
                    {
                        eprintln!("a simulated kubelet's write was refused: {}", refusal.message);
                    }
                    return;
                }
                Err(_) => drop(permit),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn namespace(&self) -> String {
        self.pod.namespace().unwrap_or_default()
    }
}
