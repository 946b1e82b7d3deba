//! Works out the wait that a pod under an Observe policy would have had.

use rampmeter_host::{Nanos, SECOND};

use crate::clock::seconds;
use crate::pacing::tracked::{Observation, Standing, Tracked};
use crate::pacing::{Command, Engine, Note, Subject};

impl Engine {
    pub(super) fn attend_observed(&mut self, pod: &mut Tracked) {
        if matches!(pod.observation, Observation::Pending(_)) && pod.standing == Standing::Idle {
            self.enqueue(pod);
        }
    }

    /// The core would have given this observed pod its turn now.
    pub(in crate::pacing) fn would_be_granted(&mut self, now: Nanos, pod: &mut Tracked) {
        let Observation::Pending(created) = pod.observation else { return };
        let jitter = self.pools.guest.jitter(seconds(pod.terms.stamp.jitter_seconds), pod.id);
        let wait = now - created + jitter;
        pod.observation = Observation::WouldWait(wait);
        self.started(now, pod);
        if wait >= SECOND {
            let policy = &pod.terms.stamp.policy;
            let message =
                format!("ThrottlePolicy {policy} would have held it for {} s.", wait / SECOND);
            self.commands.push(Command::Note(Note::normal(
                Subject::Pod(pod.reference()),
                "WouldWait",
                message,
            )));
        }
    }
}
