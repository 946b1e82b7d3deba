//! How far a pod has come, and what went wrong on the way, judged from the object alone.

use std::num::NonZeroU64;

use rampmeter_api::marks::{Holding, Role};
use rampmeter_host::{MILLISECOND, Nanos};
use rampmeter_quota::is_throttling_error;
use rampmeter_wait::Grant;

use super::view::ContainerStatus;
use super::{PodView, id_of};
use crate::clock;

const CANNOT_PULL: &[&str] =
    &["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
const CANNOT_RUN: &[&str] = &[
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "StartError",
    "OOMKilled",
    "CrashLoopBackOff",
];
/// Owners that replace a missing pod without counting it as a failure.
const REPLACING_OWNERS: &[&str] = &["ReplicaSet", "ReplicationController", "StatefulSet"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Held, but a release would not start it yet: it has another owner's gate, or no running waiter.
    Blocked,
    /// Held by us alone.
    Waiting,
    /// Not held, and about to start.
    Released,
    /// Not held, but it has no node, or a container that cannot be pulled or created.
    Stalled,
    /// Its calling container has run, or never will.
    Started,
}

impl Stage {
    pub fn is_held(self) -> bool {
        matches!(self, Self::Blocked | Self::Waiting)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    pub stage: Stage,
    pub created: Nanos,
    pub priority: i32,
    pub owner: Option<u64>,
    /// Its owner would make a new pod in its place.
    pub replaceable: bool,
    pub node: Option<NonZeroU64>,
    /// It asks not to be held.
    pub skip: bool,
    /// It carries a grant, so a release was ours.
    pub granted: bool,
    /// How often its calling container has started.
    pub runs: u32,
    /// When a container last ended with a throttling error.
    pub throttled_at: Option<Nanos>,
    /// Names the waiter's current run: its start in milliseconds, plus its restarts.
    pub waiter_run: Option<u64>,
    pub waiter_deadline: Nanos,
    /// Why an injected container cannot be pulled or run.
    pub waiter_failure: Option<Box<str>>,
}

impl Facts {
    /// `caller` is the container that the pod's policy names.
    pub fn of(pod: &PodView, caller: Option<&str>) -> Self {
        let injected = Injected::find(pod);
        let own: Vec<_> = statuses(pod).filter(|it| !injected.includes(&it.name)).collect();
        let waiter = injected.status(pod, injected.wait);
        let named = own.iter().find(|it| Some(it.name.as_str()) == caller);
        // A mesh may have put its own containers ahead of the waiter.
        let any = || after(pod, waiter).map(runs).max().unwrap_or(0);
        let runs = named.map_or_else(any, |status| runs(status));

        let waiter_run = waiter.and_then(|it| {
            let started = it.state.running.as_ref()?.started_at.map_or(0, clock::nanos);
            Some(started / MILLISECOND + u64::from(it.restart_count))
        });
        let grant = pod.annotations.grant.as_deref().and_then(|text| Grant::parse(text, pod.uid()));
        let granted_now = grant.is_some_and(|it| it.run.is_none() || it.run == waiter_run);

        let stage = if matches!(pod.status.phase.as_str(), "Succeeded" | "Failed") {
            Stage::Started
        } else if pod.has_our_gate() {
            if pod.spec.scheduling_gates.len() > 1 { Stage::Blocked } else { Stage::Waiting }
        } else if waiter_run.is_some() {
            if granted_now { Stage::Released } else { Stage::Waiting }
        } else if runs > 0 && !awaits_init_containers(pod, waiter) {
            Stage::Started
        } else if injected.wait.is_some() && !granted_now && waiter.is_none_or(|it| !succeeded(it))
        {
            Stage::Blocked
        } else if is_stalled(pod, &own) {
            Stage::Stalled
        } else {
            Stage::Released
        };

        let deadline = pod.annotations.deadline.as_deref().and_then(|it| it.parse::<u64>().ok());
        let controller = pod.controller.as_ref();
        Self {
            stage,
            created: pod.created.map_or(0, clock::nanos),
            priority: pod.spec.priority.unwrap_or(0),
            owner: controller.map(|owner| id_of(&owner.uid)),
            replaceable: controller.is_some_and(|it| REPLACING_OWNERS.contains(&it.kind.as_str())),
            node: pod.spec.node_name.as_ref().and_then(|name| NonZeroU64::new(id_of(name))),
            skip: pod.annotations.skip.as_deref() == Some("true"),
            granted: grant.is_some(),
            runs,
            throttled_at: throttling(pod).map(|(at, _)| at),
            waiter_run,
            waiter_deadline: deadline.unwrap_or(0).saturating_mul(MILLISECOND),
            waiter_failure: injected.failure(pod),
        }
    }

    /// When the running waiter started, by its node's clock.
    pub fn waiter_started(&self) -> Option<Nanos> {
        self.waiter_run.map(|run| run.saturating_mul(MILLISECOND))
    }

    /// The latest termination message that reports throttling.
    pub fn throttling_message(pod: &PodView) -> Option<&str> {
        throttling(pod).map(|(_, message)| message)
    }
}

/// The names of the containers that the webhook added.
#[derive(Default)]
struct Injected<'a> {
    install: Option<&'a str>,
    wait: Option<&'a str>,
}

impl<'a> Injected<'a> {
    fn find(pod: &'a PodView) -> Self {
        if pod.holding() != Some(Holding::Waiter) {
            return Self::default();
        }
        let find = |role: Role| {
            let mut containers = pod.spec.init_containers.iter();
            let ours = containers
                .find(|it| role.is_played_by(&it.name, it.args.iter().map(String::as_str)));
            ours.map(|container| container.name.as_str())
        };
        Self { install: find(Role::Install), wait: find(Role::Wait) }
    }

    fn includes(&self, name: &str) -> bool {
        [self.install, self.wait].contains(&Some(name))
    }

    fn status(&self, pod: &'a PodView, name: Option<&str>) -> Option<&'a ContainerStatus> {
        pod.status.init_container_statuses.iter().find(|it| Some(it.name.as_str()) == name)
    }

    fn failure(&self, pod: &PodView) -> Option<Box<str>> {
        // The wait runs in the pod's own image, so a failed pull there is not ours.
        let checks =
            [(self.install, CANNOT_PULL), (self.install, CANNOT_RUN), (self.wait, CANNOT_RUN)];
        checks.into_iter().find_map(|(name, reasons)| {
            let status = self.status(pod, name)?;
            let detail = status.state.waiting.as_ref().or(status.state.terminated.as_ref())?;
            let failed = reasons.contains(&detail.reason.as_str())
                || (name == self.install && detail.reason == "Error");
            failed.then(|| format!("{}: {}", status.name, detail.reason).into())
        })
    }
}

fn statuses(pod: &PodView) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses)
}

/// The containers that start after the waiter, or all if there is none.
fn after<'a>(
    pod: &'a PodView,
    waiter: Option<&ContainerStatus>,
) -> impl Iterator<Item = &'a ContainerStatus> {
    let position = waiter.and_then(|waiter| statuses(pod).position(|it| it.name == waiter.name));
    statuses(pod).skip(position.map_or(0, |position| position + 1))
}

fn runs(status: &ContainerStatus) -> u32 {
    let ran = status.state.running.is_some()
        || status.state.terminated.is_some()
        || status.last_state.terminated.is_some();
    status.restart_count.saturating_add(ran.into())
}

fn succeeded(status: &ContainerStatus) -> bool {
    status.state.terminated.as_ref().is_some_and(|it| it.exit_code == 0)
}

/// After a node comes back, containers that ran before wait behind the waiter again.
fn awaits_init_containers(pod: &PodView, waiter: Option<&ContainerStatus>) -> bool {
    let Some(waiter) = waiter else { return false };
    let waiter_started = waiter.state.terminated.as_ref().and_then(|it| it.started_at);
    let ran_since = |status: &ContainerStatus| {
        let mut runs =
            [&status.state.running, &status.state.terminated, &status.last_state.terminated]
                .into_iter()
                .flatten();
        runs.any(|run| run.started_at >= waiter_started)
    };

    // A container runtime may drop its record of a finished init container, so a running one decides.
    let running = pod.status.container_statuses.iter().any(|it| it.state.running.is_some());
    !running && (!succeeded(waiter) || !after(pod, Some(waiter)).any(ran_since))
}

fn is_stalled(pod: &PodView, own: &[&ContainerStatus]) -> bool {
    let unschedulable = pod.spec.node_name.is_none()
        && pod.status.conditions.iter().any(|it| it.reason.as_deref() == Some("Unschedulable"));
    let mut reasons = own.iter().filter_map(|it| Some(it.state.waiting.as_ref()?.reason.as_str()));
    unschedulable
        || !pod.spec.scheduling_gates.is_empty()
        || reasons.any(|reason| CANNOT_PULL.contains(&reason) || CANNOT_RUN.contains(&reason))
}

fn throttling(pod: &PodView) -> Option<(Nanos, &str)> {
    statuses(pod)
        .flat_map(|status| [&status.state.terminated, &status.last_state.terminated])
        .flatten()
        .filter(|end| end.exit_code != 0 && is_throttling_error(&end.message))
        .map(|end| (end.finished_at.map_or(0, clock::nanos), end.message.as_str()))
        .max()
}
