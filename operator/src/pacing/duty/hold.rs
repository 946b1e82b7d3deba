//! Duties to a pod that is still held: its place in the queue, its time limit and its stamp.

use rampmeter_api::Mode;
use rampmeter_api::marks::{self, Stamp};
use rampmeter_host::{Nanos, SECOND};

use super::{Step, permit};
use crate::clock::seconds;
use crate::pacing::intake::POLICY_PATIENCE_SECONDS;
use crate::pacing::tracked::{Basis, Flight, Standing, Tracked};
use crate::pacing::{Command, Engine, PodWrite};
use crate::pod::Stage;

/// Long enough for the kubelet's second try at a pull.
const EVICT_AFTER: Nanos = 20 * SECOND;

impl Engine {
    /// Looks after a pod that we still hold.
    pub(super) fn hold(&mut self, now: Nanos, pod: &mut Tracked, may_write: bool) -> Step {
        if now < pod.retry_at {
            return Ok(Some(pod.retry_at));
        }
        if pod.facts.skip || pod.dismissed {
            permit(may_write)?;
            pod.standing = Standing::Flying(Flight::begin(now, pod, true));
            return Ok(None);
        }
        if pod.terms.stamp.provisional
            && let Some(until) = self.settle_stamp(now, pod, may_write)?
        {
            return Ok(Some(until));
        }
        if pod.facts.stage == Stage::Blocked || pod.is_self_timed() {
            self.withdraw(pod);
            return Ok(None);
        }

        let stamp = &pod.terms.stamp;
        let jitter = self.pools.guest.jitter(seconds(stamp.jitter_seconds), pod.id);
        // Lowering the policy's limit is a way out for pods that are already held.
        let policy = self.catalog.policy(&pod.terms.namespace, &stamp.policy);
        let max_wait = policy.map_or(stamp.max_wait_seconds, |it| it.spec.max_wait_seconds);
        let (joins_at, limit) = (pod.since + jitter, jitter + seconds(max_wait));
        if now >= pod.since + limit {
            permit(may_write)?;
            if !pod.terms.draws.is_empty() {
                self.metrics.forced_starts.inc();
                let message =
                    format!("Started without its turn, after maxWaitSeconds ({max_wait} s).");
                self.warn(pod, "MaxWaitExceeded", message);
            }
            pod.standing = Standing::Flying(Flight::begin(now, pod, true));
            return Ok(None);
        }
        if now >= joins_at && pod.standing == Standing::Idle {
            self.enqueue(pod);
        }
        let next = if now < joins_at { joins_at } else { pod.since + limit };
        Ok(Some(self.extend_deadline(now, pod, limit, may_write)?.map_or(next, |it| it.min(next))))
    }

    /// Gives a pod the terms of the policy that it named, or says how long to go on waiting for it.
    fn settle_stamp(&mut self, now: Nanos, pod: &mut Tracked, may_write: bool) -> Step {
        let Basis { namespace, stamp: provisional, treatment } = pod.terms.basis.clone();
        let give_up_at = pod.facts.created.min(pod.since) + seconds(POLICY_PATIENCE_SECONDS);
        let policy = self.catalog.policy(&namespace, &provisional.policy);
        // A release's pool arrives about when its policy does, but on another watch.
        let is_whole = policy.is_some_and(|it| self.catalog.pool(&it.spec.pool).is_some());
        if !is_whole && now < give_up_at && !self.farewell {
            return Ok(Some(give_up_at));
        }
        permit(may_write)?;
        let stamp = match policy.filter(|policy| policy.spec.mode == Mode::Enforce) {
            // The waiter is already in place, before all containers.
            Some(policy) => Stamp { container: None, ..self.catalog.stamp(&namespace, policy) },
            None => Stamp { provisional: false, ..provisional },
        };
        if policy.is_none() {
            let message =
                format!("ThrottlePolicy {} did not appear; starting unpaced.", stamp.policy);
            self.warn(pod, "PolicyNotFound", message);
        }
        let text = serde_json::json!(stamp).to_string();
        pod.terms = self.pools.terms(&self.catalog, Basis { namespace, stamp, treatment });
        let mut annotations = vec![(marks::STAMP_ANNOTATION, Some(text))];
        if !pod.terms.draws.is_empty() {
            let (reason, deadline) = self.quote(now, &pod.terms);
            annotations.push((marks::REASON_ANNOTATION, Some(reason)));
            let waited = now.saturating_sub(pod.since);
            annotations.extend(deadline.map(|it| pod.extend_to(now, it + waited)));
        }
        self.annotate(pod, annotations);
        Ok(None)
    }

    /// Injected containers cannot be taken out again, so only a new pod gets past a broken one.
    pub(super) fn rescue(&mut self, now: Nanos, pod: &mut Tracked, may_write: bool) -> Step {
        let Some(failure) = pod.facts.waiter_failure.clone() else {
            pod.evict_at = None;
            return Ok(None);
        };
        let evict_at = *pod.evict_at.get_or_insert(now + EVICT_AFTER);
        if now >= evict_at {
            permit(may_write)?;
            let remedy = if pod.facts.replaceable {
                self.commands.push(Command::Evict(pod.reference()));
                "Evicting the pod"
            } else {
                "Mend that or delete the pod"
            };
            let message =
                format!("The waiter cannot run ({failure}). {remedy}: new pods are gated.");
            self.warn(pod, "WaiterFailed", message);
            pod.evict_at =
                Some(now + if pod.facts.replaceable { EVICT_AFTER } else { 3_600 * SECOND });
        }
        Ok(pod.evict_at)
    }

    pub(super) fn annotate(
        &mut self,
        pod: &Tracked,
        annotations: Vec<(&'static str, Option<String>)>,
    ) {
        let write =
            PodWrite { pod: pod.reference(), annotations, remove_gate: false, is_release: false };
        self.commands.push(Command::Write(write));
    }
}
