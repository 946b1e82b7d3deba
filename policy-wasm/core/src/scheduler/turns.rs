//! Goes through the queue's order and grants the pods for which the buckets have room.

use super::{Draw, Releases, Scheduler, Waiting};
use crate::{Nanos, SECOND};

/// A pod that is this close to its turn keeps its tokens in the buckets that it is not short of.
/// Otherwise pods that need only one bucket each could starve a pod that needs both.
const CLAIM_AHEAD: Nanos = 3 * SECOND;

enum Turn {
    Release(u64),
    Park(u64),
    WaitUntil(Nanos),
}

impl Scheduler {
    /// Grants up to `limit` pods whose turn has come. Free them at once.
    pub fn release(&mut self, now: Nanos, limit: usize) -> Releases {
        let mut pods = Vec::new();
        let wake_at = self.release_into(now, limit, &mut pods);
        Releases { pods, wake_at: (wake_at < Nanos::MAX).then_some(wake_at) }
    }

    pub(super) fn release_into(
        &mut self,
        now: Nanos,
        limit: usize,
        released: &mut Vec<u64>,
    ) -> Nanos {
        self.flights.expire(now, &mut self.meters);
        for group in self.flights.unparked.drain(..) {
            self.queue.unpark(group);
            self.heads.clear();
        }
        self.settle(now);
        while released.len() < limit {
            match self.next_turn(now) {
                Turn::Release(id) => {
                    self.grant(now, id);
                    released.push(id);
                }
                Turn::Park(id) => {
                    let Waiting { pod, group, .. } = self.waiting[&id];
                    self.queue.park(group);
                    self.heads.clear();
                    self.flights.trust.park(pod.site, group);
                }
                Turn::WaitUntil(time) => {
                    return time.min(self.flights.next_expiry().unwrap_or(Nanos::MAX));
                }
            }
        }
        now
    }

    fn next_turn(&mut self, now: Nanos) -> Turn {
        let mut wake_at = Nanos::MAX;
        self.claims.fill(0);
        if self.heads.is_empty() {
            self.queue.heads(now, &mut self.heads);
        }
        for &id in &self.heads {
            let Waiting { pod, profile, .. } = &self.waiting[&id];
            if !self.flights.trust.has_room(now, pod.site, self.load(profile)) {
                return Turn::Park(id);
            }
            let (mut ready, mut short_of) = (0, 0u64);
            for &Draw { bucket, tokens } in &profile.draws {
                let at =
                    self.meters[bucket as usize].ready_at(tokens, self.claims[bucket as usize]);
                ready = ready.max(at);
                short_of |= u64::from(at > now) << bucket;
            }
            if short_of == 0 && ready < Nanos::MAX {
                return Turn::Release(id);
            }
            wake_at = wake_at.min(ready);
            for &Draw { bucket, tokens } in &profile.draws {
                let claim = &mut self.claims[bucket as usize];
                if short_of & 1 << bucket != 0 {
                    *claim = u64::MAX;
                    // Once this bucket has caught up, those behind may have the rest of it.
                    wake_at =
                        wake_at.min(later(self.meters[bucket as usize].ready_at(tokens, 0), now));
                } else if ready - now <= CLAIM_AHEAD {
                    *claim = claim.saturating_add(tokens.into());
                }
            }
        }
        Turn::WaitUntil(wake_at)
    }

    fn grant(&mut self, now: Nanos, id: u64) {
        let Waiting { group, profile, .. } = &self.waiting[&id];
        self.queue.charge(now, *group, self.weight(profile));
        if let Some(Waiting { pod, profile, .. }) = self.take(id) {
            let launch = self.launch(pod, profile);
            self.flights.grant(now, &mut self.meters, launch);
            self.last_spent = Some(now);
        }
    }
}

/// `time` if it is still to come, or else never.
fn later(time: Nanos, now: Nanos) -> Nanos {
    if time > now { time } else { Nanos::MAX }
}
