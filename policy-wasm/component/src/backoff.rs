//! The `backoff` interface.

use rampmeter_core::{Backoff, Nanos};

use crate::wit::backoff as wit;

impl wit::Guest for crate::Pacer {
    fn jitter(max: Nanos, seed: u64) -> Nanos {
        rampmeter_core::jitter(max, seed)
    }

    fn delay(policy: wit::BackoffPolicy, failure: u32, seed: u64) -> Option<Nanos> {
        Backoff::from(policy).delay(failure, seed)
    }
}
