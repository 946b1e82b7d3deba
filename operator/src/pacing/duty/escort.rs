//! Duties to a pod that may go: the patch that frees it, repeated until it has worked.

use rampmeter_api::marks::{self, Holding};
use rampmeter_host::{BackoffPolicy, Event, JitterKind, MILLISECOND, Nanos, SECOND};
use rampmeter_wait::Grant;

use super::{Step, deadline, permit};
use crate::pacing::intake::{BLIND_SPREAD, WAITER_GRACE};
use crate::pacing::tracked::{Flight, Standing, Tracked};
use crate::pacing::{Command, Engine, PodWrite};
use crate::pod::{Stage, id_of};

/// The kubelet drops about one refresh in 80, and any later patch mends it. Any later than this,
/// and the mended pod could start outside the time that its tokens are reserved for.
const SECOND_PATCH: Nanos = 200 * MILLISECOND;
/// By then a waiter's exit shows in the pod's status. The wait doubles with each further patch.
const THIRD_PATCH: Nanos = 4 * SECOND;
const LONGEST_PATCH_PAUSE: Nanos = 60 * SECOND;
/// A release shows on the watch, with a node, well within this. The kubelet takes seconds to report
/// a start, so this is the earliest sign that the API server or the scheduler has a backlog.
const TRANSIT: Nanos = 450 * MILLISECOND;
const AFTER_REFUSAL: BackoffPolicy = BackoffPolicy {
    base: 2 * SECOND,
    cap: 120 * SECOND,
    jitter: JitterKind::Equal,
    max_attempts: u32::MAX,
};

impl Engine {
    /// The core has given this pod its turn.
    pub(in crate::pacing) fn granted(&mut self, now: Nanos, pod: &mut Tracked) {
        if pod.standing == Standing::Queued && pod.terms.holding().is_some() {
            pod.standing = Standing::Flying(Flight::begin(now, pod, false));
        }
    }

    /// Follows a pod that may go, and patches it for as long as anything of ours still holds it.
    pub(super) fn escort(&mut self, now: Nanos, pod: &mut Tracked, may_write: bool) -> Step {
        let Standing::Flying(mut flight) = pod.standing else { return Ok(None) };
        if std::mem::take(&mut flight.unannounced) {
            self.pools.tell(&pod.terms, Event::Escaped(pod.for_core()));
        }
        let stalled = pod.facts.stage == Stage::Stalled;
        if stalled != std::mem::replace(&mut flight.stalled, stalled) {
            self.pools.tell(
                &pod.terms,
                if stalled { Event::Stalled(pod.id) } else { Event::Resumed(pod.id) },
            );
        }
        let on_busy_node = pod.facts.node.is_some_and(|node| self.nodes.is_busy(node));
        let has_arrived = !pod.facts.stage.is_held() && pod.facts.node.is_some() && !on_busy_node;
        flight.in_transit &= !stalled && !has_arrived;
        if flight.in_transit && (on_busy_node || now >= flight.since + TRANSIT) {
            flight.in_transit = false;
            self.pools.tell(&pod.terms, Event::Resumed(pod.id));
        }
        let overdue_at = flight.in_transit.then_some(flight.since + TRANSIT);
        pod.standing = Standing::Flying(flight);
        if !pod.facts.stage.is_held() && pod.facts.waiter_run.is_none() {
            return Ok(overdue_at);
        }
        if now >= flight.next_patch {
            permit(may_write)?;
            self.write_grant(now, pod, flight);
            let is_waiter = pod.facts.waiter_run.is_some();
            flight.next_patch = now
                + match flight.patches {
                    0 if is_waiter => SECOND_PATCH,
                    patches => {
                        (THIRD_PATCH << patches.saturating_sub(1).min(4)).min(LONGEST_PATCH_PAUSE)
                    }
                };
            flight.patches += 1;
            pod.standing = Standing::Flying(flight);
        }
        Ok(overdue_at.into_iter().chain([flight.next_patch]).min())
    }

    fn write_grant(&mut self, now: Nanos, pod: &Tracked, flight: Flight) {
        let holding = pod.terms.holding().unwrap_or(Holding::Gate);
        let is_release = flight.patches == 0 && pod.facts.stage.is_held();
        let run = flight.run.filter(|_| !self.farewell && !pod.facts.skip);
        // The time differs from whatever an earlier leader wrote.
        let grant = Grant { uid: &pod.uid, run, attempt: (now / MILLISECOND % 1_000_000) as u32 };
        let mut annotations = vec![(marks::GRANT_ANNOTATION, Some(grant.to_string()))];
        if is_release {
            annotations.push((marks::REASON_ANNOTATION, None));
            if holding == Holding::Waiter {
                // For when its node comes back and no leader answers.
                let deadline = WAITER_GRACE + self.pools.guest.jitter(BLIND_SPREAD, pod.id);
                annotations.push(deadline::annotation(deadline));
            }
            self.metrics.released(holding, now.saturating_sub(pod.since));
        }
        let remove_gate = holding == Holding::Gate;
        self.commands.push(Command::Write(PodWrite {
            pod: pod.reference(),
            annotations,
            remove_gate,
            is_release,
        }));
    }

    /// The pod queues again after a pause, so that a late retry cannot bunch with other releases.
    pub fn release_failed(&mut self, now: Nanos, uid: &str, cause: &str) {
        self.change(now, id_of(uid), false, |engine, pod| {
            if pod.facts.stage.is_held() && matches!(pod.standing, Standing::Flying(_)) {
                engine.withdraw(pod);
                pod.retry_at =
                    now + engine.pools.guest.backoff(AFTER_REFUSAL, pod.failed_releases, pod.id);
                pod.failed_releases += 1;
                engine.warn(pod, "ReleaseFailed", format!("Will try again: {cause}"));
            }
        });
    }
}
