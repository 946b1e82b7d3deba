//! What a quota is, which ones AWS sets, and which buckets an action is charged to.
//!
//! This crate only describes quotas. `rampmeter-core` enforces them.

mod action;
mod built_in;
mod limit;
mod pool;
mod spec;

pub use action::{ACTION_PATTERN, ACTION_SYNTAX, nearest};
pub use built_in::is_throttling_error;
pub use limit::{Limit, MAX_BURST, MAX_PERIOD_SECONDS, MAX_REFILL};
pub use pool::{Bucket, Cost, Pool, PoolError, UnknownAction};
pub use spec::{BackoffSpec, BucketSpec, PoolSpec, SsmThroughput};
