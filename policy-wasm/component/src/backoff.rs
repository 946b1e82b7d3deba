//! The `backoff` interface.

use rampmeter_core::{Backoff, Nanos};

use crate::wit::backoff as wit;

impl<T: crate::StockBuckets> wit::Guest for T {
    fn jitter(max: Nanos, seed: u64) -> Nanos {
        rampmeter_core::jitter(max, seed)
    }

    fn delay(policy: wit::BackoffPolicy, failure: u32, seed: u64) -> Option<Nanos> {
        Backoff::from(policy).delay(failure, seed)
    }

    fn is_throttling_error(text: String) -> bool {
        rampmeter_quota::is_throttling_error(&text)
    }
}
