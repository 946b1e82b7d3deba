//! Runs a `rampmeter:pacing` component in wasmtime, with limits on its memory and time.

mod core;
mod program;
mod watchdog;

#[allow(unsafe_code, reason = "generated")]
mod bindings {
    wasmtime::component::bindgen!({
        path: "embedded/rampmeter.wit",
        world: "pacer",
        additional_derives: [PartialEq, Eq],
    });
}

pub use bindings::exports::rampmeter::pacing::buckets::{Quota, SsmThroughput};
pub use bindings::exports::rampmeter::pacing::scheduling::{
    Config, Draw, Event, Forecast, Hold, Level, NamedLimit, Pod, Profile, Releases, Workload,
};
pub use bindings::exports::rampmeter::pacing::types::{BackoffPolicy, JitterKind, Limit};

pub use self::core::{Bucket, Core, Fault, Scheduler};
pub use self::program::{Budget, LoadError, Program};

/// A point in time or a duration, in nanoseconds. The caller picks the epoch.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MILLISECOND;

impl From<rampmeter_quota::Limit> for Limit {
    fn from(limit: rampmeter_quota::Limit) -> Self {
        Self {
            burst: limit.burst,
            refill: limit.refill,
            period_seconds: limit.period_seconds,
            share_percent: limit.share_percent,
            counted_per_second: limit.counted_per_second,
        }
    }
}

impl Config {
    /// Draws then name buckets by their index in `pool`.
    pub fn of(pool: &rampmeter_quota::Pool, seed: u64) -> Self {
        let named = |bucket: &rampmeter_quota::Bucket| NamedLimit {
            name: bucket.name.clone(),
            limit: bucket.limit.into(),
        };
        let backoff = BackoffPolicy {
            base: u64::from(pool.backoff.base_seconds) * SECOND,
            cap: u64::from(pool.backoff.max_seconds) * SECOND,
            jitter: JitterKind::Equal,
            max_attempts: u32::MAX,
        };
        Self { buckets: pool.buckets.iter().map(named).collect(), backoff, seed }
    }
}

impl Level {
    /// The part of the refill rate that backoff leaves, from 0 to 1.
    pub fn pace_ratio(&self) -> f64 {
        f64::from(self.pace) / 1e3
    }

    /// The same, rounded down.
    pub fn pace_percent(&self) -> u32 {
        self.pace / 10
    }
}

impl Draw {
    pub fn all_of(cost: &rampmeter_quota::Cost) -> Vec<Self> {
        cost.tokens.iter().map(|&(bucket, tokens)| Self { bucket: bucket as u32, tokens }).collect()
    }
}
