//! Acts out the life of one pod on a simulated node.

use std::future::pending;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::{join, join_all};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::ResourceExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Machine;
use super::kubelet::Kubelet;
use super::options::draw;
use super::reporter::Reporter;
use super::status::{Exit, Status, is_sidecar};
use crate::aws::{REGION, Request};
use crate::workload::SECRETS_STORE_DRIVER;
use crate::workload::script::{Script, Then, throttling_message};

const WAITER: &str = "rampmeter-wait";
const GRANT: &str = "rampmeter.dev/grant";
const MAX_RESTART_BACKOFF: Duration = Duration::from_secs(300);
const MOUNT_BACKOFF: Range<Duration> = Duration::from_millis(500)..Duration::from_secs(122);

/// Runs until the pod is deleted.
pub async fn run(
    kubelet: Arc<Kubelet>,
    machine: Arc<Machine>,
    mut updates: watch::Receiver<Pod>,
    mut rng: fastrand::Rng,
) {
    let pod = updates.borrow().clone();
    let (Some(spec), Some(uid)) = (&pod.spec, &pod.metadata.uid) else {
        return;
    };
    let (sender, statuses) = mpsc::unbounded_channel();
    let life = Life {
        kubelet: &kubelet,
        machine: &machine,
        reporter: Reporter { kubelet: &kubelet, pod: &pod },
        spec,
        uid,
        updates: updates.clone(),
        status: Mutex::new(Status::new(uid, spec)),
        statuses: sender,
        rng: Mutex::new(rng.fork()),
    };
    let is_deleting =
        async { updates.wait_for(|pod| pod.metadata.deletion_timestamp.is_some()).await.is_ok() };
    tokio::select! {
        biased;
        is_deleting = is_deleting => if is_deleting {
            life.reporter.finish_deletion(life.final_phase()).await;
        },
        _ = join(life.live(), life.reporter.relay(statuses, rng)) => {}
    }
}

struct Life<'a> {
    kubelet: &'a Kubelet,
    machine: &'a Machine,
    reporter: Reporter<'a>,
    spec: &'a PodSpec,
    uid: &'a str,
    updates: watch::Receiver<Pod>,
    status: Mutex<Status>,
    statuses: mpsc::UnboundedSender<(Instant, Status)>,
    rng: Mutex<fastrand::Rng>,
}

impl Life<'_> {
    async fn live(&self) {
        let succeeded = loop {
            tokio::select! {
                succeeded = self.boot() => break succeeded,
                () = self.machine.rebooted.notified() => {}
            }
        };
        self.report(|status| {
            status.final_phase = Some(if succeeded { "Succeeded" } else { "Failed" })
        });
    }

    /// Returns, with whether all went well, only if every container ends for good.
    async fn boot(&self) -> bool {
        self.report(Status::begin);
        self.mount().await;
        sleep(self.draw(&self.kubelet.options.sandbox_start)).await;
        self.report(|status| status.has_sandbox = true);

        let init = self.spec.init_containers.as_deref().unwrap_or_default();
        for (index, container) in init.iter().enumerate() {
            if is_sidecar(container) {
                self.start(index, container).await;
                self.act(container, true).await;
            } else if !self.supervise(index, container, true).await {
                return false;
            }
            self.machine.until_noticed().await;
        }
        let main = self.spec.containers.iter().zip(init.len()..);
        let outcomes =
            join_all(main.map(|(container, index)| self.supervise(index, container, false))).await;
        !outcomes.contains(&false)
    }

    /// A Secrets Store CSI volume makes the containers' calls for them, and starts over if throttled.
    async fn mount(&self) {
        let Some(volume) = self.secrets_volume() else {
            return;
        };
        let mut backoff = MOUNT_BACKOFF.start;
        self.machine.until_idle().await;
        while self
            .spec
            .containers
            .iter()
            .any(|container| self.call(&script(container), true).is_some())
        {
            let message = format!(
                "MountVolume.SetUp failed for volume \"{volume}\" : rpc error: code = Unknown desc = failed to mount secrets \
                 store objects for pod {}, err: {REGION}: Failed fetching parameters: ThrottlingException: Rate exceeded",
                self.reporter.pod.name_any()
            );
            join(self.reporter.warn("FailedMount", &message), sleep(backoff)).await;
            backoff = MOUNT_BACKOFF.end.min(backoff * 2);
        }
    }

    fn secrets_volume(&self) -> Option<&str> {
        let mut volumes = self.spec.volumes.iter().flatten();
        Some(
            &volumes
                .find(|volume| {
                    volume.csi.as_ref().is_some_and(|csi| csi.driver == SECRETS_STORE_DRIVER)
                })?
                .name,
        )
    }

    /// Runs a container as often as the restart policy asks, and returns whether it last succeeded.
    async fn supervise(&self, index: usize, container: &Container, is_init: bool) -> bool {
        let mut backoff = Duration::ZERO;
        loop {
            self.start(index, container).await;
            let exit = self.act(container, is_init).await;
            let succeeded = exit.code == 0;
            self.report(|status| status.containers[index].exit(exit));
            match self.spec.restart_policy.as_deref() {
                Some("Never") => return succeeded,
                policy if succeeded && (is_init || policy == Some("OnFailure")) => return true,
                _ => self.machine.until_noticed().await,
            }
            if !backoff.is_zero() {
                self.report(|status| status.containers[index].wait("CrashLoopBackOff"));
                sleep(backoff).await;
            }
            backoff =
                (backoff * 2).max(self.kubelet.options.restart_backoff).min(MAX_RESTART_BACKOFF);
        }
    }

    /// An image is pulled only just before its container starts.
    async fn start(&self, index: usize, container: &Container) {
        let image = container.image.as_deref().unwrap_or_default();
        let Some(pull_time) = self.kubelet.options.pull_of(image) else {
            self.report(|status| status.containers[index].wait("ErrImagePull"));
            self.reporter
                .warn("Failed", &format!("Failed to pull image \"{image}\": not found"))
                .await;
            self.machine.until_noticed().await;
            self.report(|status| status.containers[index].wait("ImagePullBackOff"));
            return pending().await;
        };
        self.machine.pull(image, &pull_time).await;
        self.machine.until_idle().await;
        self.report(|status| status.containers[index].start());
    }

    /// Does what the container's process would. An init container exits where another would sleep.
    async fn act(&self, container: &Container, is_init: bool) -> Exit {
        if container.name == WAITER {
            self.until_granted().await;
            return Exit { code: 0, message: None };
        }
        let script = script(container);
        if is_init || self.secrets_volume().is_none() {
            sleep(script.delay_at(self.random())).await;
            if let Some(action) = self.call(&script, script.crash_on_throttle) {
                return Exit { code: 1, message: Some(throttling_message(action)) };
            }
        }
        if script.then == Then::Sleep && !is_init {
            pending::<()>().await;
        }
        Exit { code: i32::from(script.then == Then::Crash), message: None }
    }

    /// Makes a script's calls. If `is_strict`, stops at the first that is throttled and returns it.
    fn call<'s>(&self, script: &'s Script, is_strict: bool) -> Option<&'s str> {
        let (pod, access_key) =
            (self.reporter.pod.name_any(), format!("caller-{:016x}", self.random().to_bits()));
        script.actions().find(|&action| {
            let request = Request {
                access_key: access_key.clone(),
                user_agent: "caller".into(),
                ..action.into()
            };
            self.kubelet.account.call(request.by(&pod)).throttled && is_strict
        })
    }

    async fn until_granted(&self) {
        let (mut updates, options) = (self.updates.clone(), &self.kubelet.options);
        // Like the waiter, it takes a grant that is there at its start to be for an earlier run.
        let stale = updates.borrow().annotations().get(GRANT).cloned();
        let is_granted = |pod: &Pod| {
            pod.annotations().get(GRANT).is_some_and(|grant| {
                grant.starts_with(self.uid)
                    && (grant.contains("/final/") || Some(grant) != stale.as_ref())
            })
        };
        if is_granted(&updates.borrow()) {
            return;
        }
        let Ok(granted) = updates.wait_for(is_granted).await.map(|pod| pod.metadata.clone()) else {
            return pending().await;
        };
        if self.random() < options.lost_refreshes {
            // The kubelet's own status writes do not count as a patch.
            let patched = updates.wait_for(|pod| {
                pod.metadata.annotations != granted.annotations
                    || pod.metadata.labels != granted.labels
            });
            drop(timeout(self.draw(&options.periodic_sync), patched).await);
        }
        sleep(self.draw(&options.annotation_refresh)).await;
    }

    fn report(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut status);
        // The receiver lives as long as this does.
        let _ = self.statuses.send((Instant::now(), status.clone()));
    }

    fn final_phase(&self) -> Option<&'static str> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner).final_phase
    }

    fn random(&self) -> f64 {
        self.rng.lock().unwrap_or_else(PoisonError::into_inner).f64()
    }

    fn draw(&self, seconds: &Range<f64>) -> Duration {
        draw(&mut self.rng.lock().unwrap_or_else(PoisonError::into_inner), seconds)
    }
}

/// A container with settings that `caller` would refuse crashes, as it would.
fn script(container: &Container) -> Script {
    let variable = |name: &str| {
        container.env.iter().flatten().rfind(|variable| variable.name == name)?.value.clone()
    };
    Script::read(variable).unwrap_or(Script { then: Then::Crash, ..Script::default() })
}
