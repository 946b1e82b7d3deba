//! The leader's duties to one pod: queue it, free it, and see that it really starts.

mod deadline;
mod escort;
mod hold;
mod observe;

use rampmeter_host::{Event, Nanos, SECOND};

use super::tracked::{Flight, Standing, Tracked, Treatment};
use super::{Command, Engine, Note, Subject};
use crate::pod::Stage;

/// A new leader expects a pod to start soon only if it moved this recently.
const RECENT: Nanos = 60 * SECOND;

/// A step either is done, with the time of the next one, or has a write to make and must not yet.
type Step = Result<Option<Nanos>, NeedsToWrite>;
struct NeedsToWrite;

fn permit(may_write: bool) -> Result<(), NeedsToWrite> {
    may_write.then_some(()).ok_or(NeedsToWrite)
}

impl Engine {
    /// Does what is due for a pod and says when to look again. Writes are left to a tick, which
    /// knows how many there is room for.
    pub(super) fn attend(
        &mut self,
        now: Nanos,
        pod: &mut Tracked,
        may_write: bool,
    ) -> Option<Nanos> {
        let step = match pod.terms.treatment {
            Treatment::Held(_) => self.attend_held(now, pod, may_write),
            Treatment::Observed => {
                self.attend_observed(pod);
                Ok(None)
            }
            Treatment::Unpaced => Ok(None),
        };
        step.unwrap_or(Some(now))
    }

    fn attend_held(&mut self, now: Nanos, pod: &mut Tracked, may_write: bool) -> Step {
        let stage = pod.facts.stage;
        if stage == Stage::Started {
            self.started(now, pod);
            return Ok(None);
        }
        if let Standing::Flying(flight) = pod.standing
            && pod.facts.waiter_run.is_some_and(|run| flight.run.is_some_and(|it| it != run))
        {
            // Its node came back, and the grant was for an earlier run.
            self.withdraw(pod);
        }
        if !matches!(pod.standing, Standing::Flying(_)) {
            if stage.is_held() {
                let evict_at = self.rescue(now, pod, may_write)?;
                let next = self.hold(now, pod, may_write)?;
                if !matches!(pod.standing, Standing::Flying(_)) {
                    return Ok(next.into_iter().chain(evict_at).min());
                }
            } else if pod.standing == Standing::Queued
                || now < pod.since + RECENT
                || pod.facts.waiter_run.is_some()
            {
                pod.standing = Standing::Flying(Flight::begin(now, pod, true));
            }
        }
        self.escort(now, pod, may_write)
    }

    /// Has held pods freed without waiting for their turn.
    pub fn dismiss(&mut self, now: Nanos) {
        self.revisit(
            now,
            |pod| !pod.dismissed && pod.facts.stage.is_held(),
            |_, pod| pod.dismissed = true,
        );
    }

    fn started(&mut self, now: Nanos, pod: &mut Tracked) {
        if let Standing::Flying(flight) = pod.standing {
            self.metrics.release_lag_seconds.observe((now - flight.since) as f64 / SECOND as f64);
        }
        if std::mem::replace(&mut pod.standing, Standing::Idle) != Standing::Idle {
            self.pools.tell(&pod.terms, Event::Started(pod.id));
        }
    }

    fn enqueue(&mut self, pod: &mut Tracked) {
        let (profile, entry) = pod.for_core();
        self.pools.tell(&pod.terms, Event::Queued((profile, vec![entry])));
        pod.standing = Standing::Queued;
    }

    pub(super) fn withdraw(&mut self, pod: &mut Tracked) {
        if std::mem::replace(&mut pod.standing, Standing::Idle) != Standing::Idle {
            self.pools.tell(&pod.terms, Event::Gone(pod.id));
        }
    }

    fn warn(&mut self, pod: &Tracked, reason: &'static str, message: String) {
        self.commands.push(Command::Note(Note::warning(
            Subject::Pod(pod.reference()),
            reason,
            message,
        )));
    }
}
