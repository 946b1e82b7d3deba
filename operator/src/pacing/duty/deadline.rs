//! Pushes back the deadline of a queued waiter, so that it frees itself only if no leader is left.

use rampmeter_api::marks;
use rampmeter_host::{MILLISECOND, Nanos, SECOND};

use super::{Step, permit};
use crate::pacing::Engine;
use crate::pacing::intake::WAITER_GRACE;
use crate::pacing::tracked::Tracked;

/// A waiter's deadline is pushed back while there is still time for a change of leader.
const EXTEND_AHEAD: Nanos = 25 * SECOND;
/// As with a grant, the kubelet may drop the refresh, and any later patch mends it.
const REPEAT_AFTER: Nanos = 5 * SECOND;

pub(super) fn annotation(deadline: Nanos) -> (&'static str, Option<String>) {
    (marks::DEADLINE_ANNOTATION, Some((deadline / MILLISECOND).to_string()))
}

impl Tracked {
    /// Records a new deadline, and returns the annotation to write.
    pub(super) fn extend_to(
        &mut self,
        now: Nanos,
        deadline: Nanos,
    ) -> (&'static str, Option<String>) {
        (self.extended_to, self.repeat_extension_at) = (deadline, Some(now + REPEAT_AFTER));
        annotation(deadline)
    }
}

impl Engine {
    /// Doubling keeps the deadlines of a queue spread out, and needs few writes.
    pub(super) fn extend_deadline(
        &mut self,
        now: Nanos,
        pod: &mut Tracked,
        limit: Nanos,
        may_write: bool,
    ) -> Step {
        let Some(started) = pod.facts.waiter_started() else { return Ok(None) };
        if let Some(due) = pod.repeat_extension_at {
            if now < due {
                return Ok(Some(due));
            }
            permit(may_write)?;
            let was_written = pod.facts.waiter_deadline + MILLISECOND > pod.extended_to;
            let repeat = pod.extend_to(now, pod.extended_to + MILLISECOND);
            self.annotate(pod, vec![repeat]);
            if !was_written {
                return Ok(pod.repeat_extension_at);
            }
            pod.repeat_extension_at = None;
        }

        let deadline = pod.facts.waiter_deadline.max(pod.extended_to);
        if deadline >= limit {
            return Ok(None);
        }
        // After an outage, a waiter has run for longer than we have seen it.
        let began = started.max(pod.facts.created).min(pod.since);
        let due = (began + deadline).saturating_sub(EXTEND_AHEAD);
        if now < due {
            return Ok(Some(due));
        }
        permit(may_write)?;
        let extended = (deadline * 2).max(now - began + WAITER_GRACE).min(limit);
        let extension = pod.extend_to(now, extended);
        self.annotate(pod, vec![extension]);
        Ok(pod.repeat_extension_at)
    }
}
