//! The pacing logic of rampmeter, with no I/O: time and seeds come in as arguments.
//!
//! - [`Bucket`] is a token bucket in integer time.
//! - [`Backoff`] and [`jitter`] give seeded delays.
//! - [`Limiter`] is a bucket that slows down when the service throttles anyway.
//! - [`Scheduler`] decides when queued pods start, so that their later calls fit the buckets.

mod backoff;
mod bucket;
mod limiter;
mod scheduler;

pub use backoff::{Backoff, Jitter, jitter};
pub use bucket::{Bucket, Decision, Quota, QuotaError};
pub use limiter::Limiter;
pub use scheduler::{
    Config, ConfigError, Draw, Event, Forecast, Hold, Level, NamedLimit, Pod, Profile, Releases,
    Scheduler, schedule,
};

/// A point in time or a duration, in nanoseconds. The host picks the epoch.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MILLISECOND;
