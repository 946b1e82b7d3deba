//! A bucket that pauses and slows down when the service throttles anyway, and then recovers.

use crate::{Backoff, Bucket, Decision, Nanos, Quota, SECOND};

/// A pace is a part of the refill rate, in thousandths.
pub(crate) const FULL_PACE: u64 = 1_000;
/// Each bout of throttling leaves this much of the pace. A cut to a half would waste too much.
const PACE_KEPT: u64 = 700;
const SLOWEST_PACE: u64 = 50;
/// Regaining 1% a second probes gently enough that the service's own burst absorbs the overshoot.
const RECOVERY_STEP: Nanos = SECOND / 10;
/// After this long without throttling, the next pause is a short one again.
const CALM: Nanos = 10 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limiter {
    pub(crate) bucket: Bucket,
    /// The pace at `paused_until`, from where it recovers.
    lowered_pace: u64,
    paused_until: Nanos,
    /// Bouts of throttling in a row.
    failures: u32,
}

impl Limiter {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, lowered_pace: FULL_PACE, paused_until: 0, failures: 0 }
    }

    pub fn bucket(&self) -> &Bucket {
        &self.bucket
    }

    /// The part of the refill rate that is in use, in thousandths.
    #[inline]
    pub fn pace(&self, now: Nanos) -> u64 {
        if self.lowered_pace == FULL_PACE {
            return FULL_PACE;
        }
        let regained = now.saturating_sub(self.paused_until) / RECOVERY_STEP;
        (self.lowered_pace + regained).min(FULL_PACE)
    }

    pub fn paused_until(&self) -> Nanos {
        self.paused_until
    }

    /// Takes `cost` tokens if they are all there. At a lowered pace they come back more slowly.
    #[inline]
    pub fn take(&mut self, now: Nanos, cost: u32) -> Decision {
        let decision = self.bucket.take(now, cost);
        if decision == Decision::Granted && self.lowered_pace != FULL_PACE {
            let usual = self.bucket.quota().refill_time(cost);
            self.bucket.spend(now, stretch(usual, self.pace(now)) - usual);
        }
        decision
    }

    /// Reports that a call let through at `sent_at` was throttled, and says whether that was news.
    /// Calls from before the last pause ended say nothing about the pace since.
    pub fn throttled(&mut self, now: Nanos, sent_at: Nanos, backoff: &Backoff, seed: u64) -> bool {
        if sent_at.min(now) < self.paused_until {
            return false;
        }
        if sent_at.saturating_sub(self.paused_until) > CALM {
            self.failures = 0;
        }
        let pause = backoff.delay(self.failures, seed ^ now).unwrap_or(backoff.cap);
        self.lowered_pace = (self.pace(sent_at) * PACE_KEPT / FULL_PACE).max(SLOWEST_PACE);
        self.paused_until = now.saturating_add(pause);
        self.failures = self.failures.saturating_add(1);
        self.bucket.drain_until(self.paused_until);
        true
    }

    /// See [`Bucket::set_quota`].
    pub fn set_quota(&mut self, now: Nanos, quota: Quota) {
        self.bucket.set_quota(now, quota);
    }
}

/// The time that work of length `time` takes at `pace`.
#[inline]
pub(crate) fn stretch(time: Nanos, pace: u64) -> Nanos {
    if pace >= FULL_PACE {
        return time;
    }
    (time.saturating_mul(FULL_PACE) / pace.max(1)).max(time)
}
