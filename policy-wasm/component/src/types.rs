//! Types that several interfaces share.

use rampmeter_core::{Backoff, Jitter};
use rampmeter_quota::Limit;

use crate::wit::types as wit;

impl From<wit::Limit> for Limit {
    fn from(limit: wit::Limit) -> Self {
        let wit::Limit { burst, refill, period_seconds, share_percent, counted_per_second } = limit;
        Self { burst, refill, period_seconds, share_percent, counted_per_second }
    }
}

impl From<Limit> for wit::Limit {
    fn from(limit: Limit) -> Self {
        let Limit { burst, refill, period_seconds, share_percent, counted_per_second } = limit;
        Self { burst, refill, period_seconds, share_percent, counted_per_second }
    }
}

impl From<wit::BackoffPolicy> for Backoff {
    fn from(wit::BackoffPolicy { base, cap, jitter, max_attempts }: wit::BackoffPolicy) -> Self {
        let jitter = match jitter {
            wit::JitterKind::Full => Jitter::Full,
            wit::JitterKind::Equal => Jitter::Equal,
            wit::JitterKind::Decorrelated => Jitter::Decorrelated,
        };
        Self { base, cap, jitter, max_attempts }
    }
}
