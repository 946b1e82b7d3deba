//! Decides at admission whether and how to hold a pod, and what to tell it about its wait.

use rampmeter_api::fit::Fit;
use rampmeter_api::marks::{Holding, POLICY_LABEL, Stamp};
use rampmeter_api::{DEFAULT_POOL, Hold, Mode};
use rampmeter_host::{Nanos, SECOND};

use super::Engine;
use super::tracked::{Basis, Terms, Treatment};
use crate::catalog::Labels;
use crate::clock::seconds;

/// How long a pod waits for the policy that it names to appear.
pub(super) const POLICY_PATIENCE_SECONDS: u32 = 30;
/// No waiter frees itself sooner than this, which outlasts a change of leader.
pub(super) const WAITER_GRACE: Nanos = 45 * SECOND;
/// Waiters that know nothing of a queue spread their deadlines over this long.
pub(super) const BLIND_SPREAD: Nanos = 60 * SECOND;

/// What the choice of a hold depends on.
pub struct Applicant<'a> {
    pub namespace: &'a str,
    pub labels: Labels,
    pub fit: Fit,
    /// It is being admitted again, or is a copy of a pod that we held.
    pub held_by: Option<Holding>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub holding: Holding,
    pub stamp: Stamp,
    pub reason: String,
    /// How long after its start the waiter frees itself.
    pub deadline: Option<Nanos>,
}

impl Engine {
    pub fn admit(
        &mut self,
        now: Nanos,
        pod: &Applicant,
        has_leader: bool,
        dry_run: bool,
    ) -> Option<Ticket> {
        let (stamp, hold) = self.stamp_for(pod)?;
        let namespace = pod.namespace.to_owned();
        let waiter_works =
            !self.broken_waiters.contains_key(&(namespace.clone(), stamp.policy.clone()));
        let mut basis = Basis { namespace, stamp, treatment: Treatment::Held(Holding::Gate) };
        let gated = self.pools.terms(&self.catalog, basis.clone());
        if gated.draws.is_empty() && gated.stamp.jitter_seconds == 0 && !gated.stamp.provisional {
            return None;
        }
        self.pools.backlog(&gated.stamp.pool)?.forget_rejected(now);

        let is_delayed = gated.stamp.provisional || gated.stamp.jitter_seconds > 0;
        let preferred = pod.fit.choose(hold, is_delayed).unwrap_or_else(|| {
            if self.pools.covers(&gated) == Some(true) { Holding::Gate } else { Holding::Waiter }
        });
        let works = |holding| match holding {
            // Only a leader removes a gate.
            Holding::Gate => has_leader,
            Holding::Waiter => waiter_works,
        };
        let mut choices =
            pod.held_by.into_iter().chain([preferred, Holding::Gate, Holding::Waiter]);
        let holding = choices.find(|&it| pod.fit.allows(it) && works(it))?;

        basis.treatment = Treatment::Held(holding);
        let terms = self.pools.terms(&self.catalog, basis);
        let (reason, deadline) = self.quote(now, &terms);
        let ticket = Ticket { holding, stamp: terms.stamp.clone(), reason, deadline };
        if !dry_run && pod.held_by.is_none() {
            self.pools.backlog(&ticket.stamp.pool)?.expect(now, terms);
        }
        Some(ticket)
    }

    fn stamp_for(&self, pod: &Applicant) -> Option<(Stamp, Hold)> {
        let winner = self.catalog.selecting(pod.namespace, &pod.labels).into_iter().next();
        if let Some(policy) = winner.filter(|policy| policy.spec.mode == Mode::Enforce) {
            return Some((self.catalog.stamp(pod.namespace, policy), policy.spec.hold));
        }
        let named = pod.labels.get(POLICY_LABEL).filter(|name| !name.is_empty())?;
        let stamp = Stamp {
            policy: named.clone(),
            pool: DEFAULT_POOL.to_owned(),
            max_wait_seconds: POLICY_PATIENCE_SECONDS,
            provisional: true,
            ..Stamp::default()
        };
        self.catalog.policy(pod.namespace, named).is_none().then_some((stamp, Hold::Auto))
    }

    /// Words for a pod that joins the backlog now, and its waiter's deadline.
    ///
    /// Deadlines follow the order of arrival at half the real pace. So a live leader rarely has to
    /// extend one, and without a leader the pods still start spread out.
    pub(super) fn quote(&mut self, now: Nanos, terms: &Terms) -> (String, Option<Nanos>) {
        let Stamp { policy, pool, jitter_seconds, max_wait_seconds, .. } = &terms.stamp;
        let jitter = seconds(*jitter_seconds);
        let live = self.pools.get(pool);
        let (reason, deadline) = if terms.stamp.provisional {
            let reason = format!(
                "Waiting up to {POLICY_PATIENCE_SECONDS} s for ThrottlePolicy {policy} to be created."
            );
            (reason, WAITER_GRACE + self.pools.guest.jitter(BLIND_SPREAD, now))
        } else if let (Some(live), Some((bucket, gap))) = (live, terms.bottleneck) {
            let (ahead, bucket) = (live.backlog.ahead_of(terms), &live.pool.buckets[bucket]);
            let burst = f64::from(bucket.limit.shared_burst()) / bucket.limit.shared_rate();
            let queueing = (ahead.by_turns as f64 / SECOND as f64 - burst).max(0.0);
            let wait =
                queueing.min(f64::from(*max_wait_seconds)) + f64::from(*jitter_seconds) / 2.0;
            let reason = format!(
                "Paced by ThrottlePolicy {policy}, on bucket {} of pool {pool}: a wait of about {wait:.0} s.",
                bucket.name
            );
            let turn =
                WAITER_GRACE + ahead.in_all.saturating_mul(2) + self.pools.guest.jitter(gap, now);
            (reason, turn.min(seconds(*max_wait_seconds)) + jitter)
        } else {
            let delay = self.pools.guest.jitter(jitter, now);
            (
                format!(
                    "Delayed by ThrottlePolicy {policy}: a random wait of up to {jitter_seconds} s."
                ),
                delay,
            )
        };
        (reason, (terms.holding() == Some(Holding::Waiter)).then_some(deadline))
    }
}
