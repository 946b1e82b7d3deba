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
/// Opens saved state, and changes with its layout.
const SAVED_FORMAT: u64 = u32::from_le_bytes(*b"rmL1") as u64;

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
        if self.lowered_pace != FULL_PACE && decision == Decision::Granted {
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

    /// How long a call would wait behind `ahead` others, at the present pace.
    pub fn wait_behind(&self, now: Nanos, ahead: u32) -> Nanos {
        let mut bucket = self.bucket;
        bucket.spend(now, stretch(bucket.quota().refill_time(ahead), self.pace(now)));
        bucket.holds_at(bucket.quota().interval()).saturating_sub(now)
    }

    /// The length of what [`Limiter::save`] returns.
    pub const SAVED_BYTES: usize = 40;

    /// The quota and the whole state. Times keep the caller's epoch.
    pub fn save(&self) -> [u8; Self::SAVED_BYTES] {
        let quota = self.bucket.quota();
        let words = [
            SAVED_FORMAT | u64::from(quota.burst()) << 32,
            quota.interval(),
            self.bucket.full_at(),
            self.paused_until,
            self.lowered_pace | u64::from(self.failures) << 32,
        ];
        let mut saved = [0; Self::SAVED_BYTES];
        saved.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        saved
    }

    /// The inverse of [`Limiter::save`], or `None` for bytes that it cannot have written.
    pub fn restore(saved: &[u8]) -> Option<Self> {
        let (&[a, b, c, d, e], []) = saved.as_chunks() else { return None };
        let [head, interval, full_at, paused_until, tail] = [a, b, c, d, e].map(u64::from_le_bytes);
        let halves = |word: u64| (word & u64::from(u32::MAX), (word >> 32) as u32);
        let ((format, burst), (lowered_pace, failures)) = (halves(head), halves(tail));
        let bucket = Bucket::restore(Quota::restore(burst, interval)?, full_at);
        (format == SAVED_FORMAT && (SLOWEST_PACE..=FULL_PACE).contains(&lowered_pace))
            .then_some(Self { bucket, lowered_pace, paused_until, failures })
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
