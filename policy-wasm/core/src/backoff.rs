//! Seeded jitter, and capped exponential backoff.

use crate::Nanos;

/// A uniform delay from zero to `max`. The same seed gives the same delay on every host.
pub fn jitter(max: Nanos, seed: u64) -> Nanos {
    fastrand::Rng::with_seed(seed).u64(0..=max)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jitter {
    /// From zero to the exponential ceiling, as AWS's SDKs do.
    Full,
    /// From half the ceiling to the ceiling.
    Equal,
    /// From the base to three times the previous delay.
    Decorrelated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub base: Nanos,
    pub cap: Nanos,
    pub jitter: Jitter,
    /// Attempts in all, the first one included.
    pub max_attempts: u32,
}

impl Backoff {
    /// With the cap reached or nearly so by then, older failures no longer shape a delay.
    const REMEMBERED_FAILURES: u32 = 64;

    /// The delay after failure number `failure`, counted from 0, or `None` if no attempt is left.
    /// One seed gives one caller's whole sequence of delays.
    pub fn delay(&self, failure: u32, seed: u64) -> Option<Nanos> {
        if failure >= self.max_attempts.saturating_sub(1) {
            return None;
        }
        let between = |low: Nanos, high: Nanos, failure: u32| {
            let seed = jitter(u64::MAX, seed).wrapping_add(failure.into());
            low + jitter(high - low, seed)
        };
        let growth = 1u64.checked_shl(failure).unwrap_or(u64::MAX);
        let ceiling = self.base.saturating_mul(growth).min(self.cap);
        Some(match self.jitter {
            Jitter::Full => between(0, ceiling, failure),
            Jitter::Equal => between(ceiling / 2, ceiling, failure),
            Jitter::Decorrelated => {
                let base = self.base.min(self.cap);
                (failure.saturating_sub(Self::REMEMBERED_FAILURES)..=failure)
                    .fold(base, |last, step| {
                        between(base, last.saturating_mul(3), step).min(self.cap)
                    })
            }
        })
    }
}

impl From<rampmeter_quota::BackoffSpec> for Backoff {
    /// A pool never gives up, and with equal jitter each of its pauses is a real one.
    fn from(spec: rampmeter_quota::BackoffSpec) -> Self {
        Self {
            base: u64::from(spec.base_seconds) * crate::SECOND,
            cap: u64::from(spec.max_seconds) * crate::SECOND,
            jitter: Jitter::Equal,
            max_attempts: u32::MAX,
        }
    }
}
