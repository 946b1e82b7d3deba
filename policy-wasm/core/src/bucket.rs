//! A token bucket in integer time, kept as the moment at which it will be full again.

use std::hint::select_unpredictable;

use rampmeter_quota::Limit;

use crate::{Nanos, SECOND};

/// A burst and a refill rate, neither of which can be zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    burst: u32,
    interval: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} must be from 1 to {max}")]
pub struct QuotaError {
    pub field: &'static str,
    pub max: u32,
}

impl Quota {
    /// Our share of `limit`.
    pub fn new(limit: Limit) -> Result<Self, QuotaError> {
        if let Some((field, max)) = limit.out_of_range() {
            return Err(QuotaError { field, max });
        }
        let period = u64::from(limit.period_seconds) * SECOND * 100;
        let tokens = u64::from(limit.refill) * u64::from(limit.share_percent);
        // Rounding the interval up can only make us slower than the service, never faster.
        Ok(Self { burst: limit.shared_burst(), interval: period.div_ceil(tokens) })
    }

    pub fn burst(&self) -> u32 {
        self.burst
    }

    /// The time that one token takes to come back.
    pub fn interval(&self) -> Nanos {
        self.interval
    }

    /// The time that `tokens` take to come back.
    #[inline]
    pub fn refill_time(&self, tokens: u32) -> Nanos {
        // In wasm a checked multiplication is a slow call, and within the burst none is needed.
        if tokens <= self.burst {
            self.interval * u64::from(tokens)
        } else {
            self.interval.saturating_mul(u64::from(tokens))
        }
    }

    /// The time from empty to full. The ranges in [`Limit`] keep it from overflowing.
    pub fn capacity(&self) -> Nanos {
        self.interval * u64::from(self.burst)
    }

    /// The same refill rate with a burst of at most `burst`, and at least 1.
    pub fn capped(self, burst: u32) -> Self {
        Self { burst: burst.clamp(1, self.burst), ..self }
    }

    /// Rebuilds a saved quota, if its arithmetic is as safe as that of one from a [`Limit`].
    pub(crate) fn restore(burst: u32, interval: Nanos) -> Option<Self> {
        let capacity = interval.checked_mul(burst.into())?;
        (1..=Nanos::MAX / 4).contains(&capacity).then_some(Self { burst, interval })
    }

    /// The same burst at half the refill rate.
    pub(crate) fn halved(self) -> Self {
        Self { interval: self.interval * 2, ..self }
    }
}

/// Ordered from best to worst, so several buckets together answer with their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Granted,
    /// Nothing was taken. The same request succeeds after exactly this long, if no other does first.
    Wait(Nanos),
    /// The cost is more than a full bucket holds.
    NeverFits,
}

/// A time earlier than one already seen is safe: it finds fewer tokens, never more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    quota: Quota,
    full_at: Nanos,
}

impl Bucket {
    pub fn full(quota: Quota) -> Self {
        Self { quota, full_at: 0 }
    }

    pub fn empty(quota: Quota, now: Nanos) -> Self {
        Self { quota, full_at: now.saturating_add(quota.capacity()) }
    }

    /// Rebuilds a bucket from its [`Bucket::full_at`].
    pub fn restore(quota: Quota, full_at: Nanos) -> Self {
        Self { quota, full_at }
    }

    pub fn quota(&self) -> Quota {
        self.quota
    }

    pub fn full_at(&self) -> Nanos {
        self.full_at
    }

    /// Whole tokens in the bucket.
    pub fn tokens(&self, now: Nanos) -> u32 {
        let missing = self.full_at.saturating_sub(now);
        (self.quota.capacity().saturating_sub(missing) / self.quota.interval) as u32
    }

    /// The first moment at which the bucket holds `level`, given as refill time, or is full.
    #[inline]
    pub(crate) fn holds_at(&self, level: Nanos) -> Nanos {
        self.full_at.saturating_sub(self.quota.capacity().saturating_sub(level))
    }

    /// Takes refill time whether or not it is there, which may leave a debt.
    #[inline]
    pub(crate) fn spend(&mut self, now: Nanos, amount: Nanos) {
        self.full_at = self.full_at.max(now).saturating_add(amount);
    }

    /// What [`Bucket::take`] would answer.
    #[inline]
    pub fn check(&self, now: Nanos, cost: u32) -> Decision {
        if cost > self.quota.burst {
            return Decision::NeverFits;
        }
        // A bucket at the end of time stays shut, as it can no longer record what it gives.
        if self.full_at == Nanos::MAX {
            return Decision::NeverFits;
        }
        match self.holds_at(self.quota.interval * u64::from(cost)).saturating_sub(now) {
            0 => Decision::Granted,
            wait => Decision::Wait(wait),
        }
    }

    /// Takes `cost` tokens if they are all there.
    #[inline]
    pub fn take(&mut self, now: Nanos, cost: u32) -> Decision {
        let decision = self.check(now, cost);
        let mut spent = *self;
        spent.spend(now, self.quota.interval * u64::from(cost.min(self.quota.burst)));
        // Near the limit, grants and waits alternate with no pattern, so a branch would be slow.
        self.full_at =
            select_unpredictable(decision == Decision::Granted, spent.full_at, self.full_at);
        decision
    }

    /// Records calls that were made without asking. They can empty the bucket but leave no debt,
    /// because the service takes no token for a call that it throttles.
    pub fn charge(&mut self, now: Nanos, cost: u32) {
        let floor = self.full_at.max(now.saturating_add(self.quota.capacity()));
        self.spend(now, self.quota.refill_time(cost));
        self.full_at = self.full_at.min(floor);
    }

    /// Makes sure that the bucket holds nothing until `time`.
    pub fn drain_until(&mut self, time: Nanos) {
        self.full_at = self.full_at.max(Self::empty(self.quota, time).full_at);
    }

    /// Changes the quota and keeps the tokens, or the debt, so a change hands out no fresh burst.
    pub fn set_quota(&mut self, now: Nanos, quota: Quota) {
        if quota == self.quota {
            return;
        }
        let (old, missing) = (self.quota, self.full_at.saturating_sub(now));
        let debt = missing.saturating_sub(old.capacity());
        let held = old.capacity().saturating_sub(missing);
        let held = u128::from(held) * u128::from(quota.interval) / u128::from(old.interval);
        let held = held.min(quota.capacity().into()) as Nanos;
        let full_at = now.saturating_add(quota.capacity() - held).saturating_add(debt);
        *self = Self { quota, full_at };
    }
}
