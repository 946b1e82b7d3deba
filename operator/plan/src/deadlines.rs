//! Warns of time limits that a paced rollout would outlast. All times are in seconds.

use rampmeter_report::duration;

use crate::input::Deadline;
use crate::scenario::Herd;
use crate::warnings::{Reason, Warnings};

const HELM_TIMEOUT_SECONDS: f64 = 300.0;

pub fn of_helm(rollout: f64, warnings: &mut Warnings) {
    if rollout > HELM_TIMEOUT_SECONDS {
        let message = format!(
            "The paced rollout takes {}, but Helm waits only 5 minutes with --wait or --atomic. Give it a longer --timeout.",
            duration(rollout)
        );
        warnings.add(Reason::HelmTimeout, message);
    }
}

pub fn of_herd(herd: &Herd, wait: f64, finish: f64, warnings: &mut Warnings) {
    let id = &herd.id;
    let (waits, limit) =
        (format!("Pods of {id} wait up to {}", duration(wait)), herd.spec.max_wait_seconds);
    if wait > limit.into() {
        let message = format!(
            "{waits}, but maxWaitSeconds: {limit} in the policy {} lets them start unpaced before \
             that. The paced figures assume that you raise it.",
            herd.policy
        );
        warnings.add(Reason::MaxWait, message);
    }
    match herd.deadline {
        Some(Deadline::Progress(limit)) if wait > limit.into() => {
            let message = format!(
                "{waits}, which outlasts progressDeadlineSeconds: {limit}. The rollout is marked \
                 as failed if none of them becomes ready for that long."
            );
            warnings.add(Reason::ProgressDeadline, message);
        }
        Some(Deadline::Job(limit)) if finish > limit.into() => {
            let message = format!(
                "The last pod of {id} starts after {}, which outlasts activeDeadlineSeconds: {limit}. The Job would fail.",
                duration(finish)
            );
            warnings.add(Reason::JobDeadline, message);
        }
        _ => {}
    }
}
