//! The `buckets` interface.

use std::cell::Cell;

use rampmeter_core::{Bucket, Decision, Limiter, Nanos, Quota};

use crate::wit::buckets as wit;

impl wit::Guest for crate::Pacer {
    type Bucket = BucketResource;
}

pub struct BucketResource(Cell<Limiter>);

impl BucketResource {
    fn update<T>(&self, change: impl FnOnce(&mut Limiter) -> T) -> T {
        let mut limiter = self.0.get();
        let outcome = change(&mut limiter);
        self.0.set(limiter);
        outcome
    }
}

fn wait(decision: Decision) -> Option<Nanos> {
    match decision {
        Decision::Granted => Some(0),
        Decision::Wait(wait) => Some(wait),
        Decision::NeverFits => None,
    }
}

impl wit::GuestBucket for BucketResource {
    fn create(limit: wit::Limit) -> Result<wit::Bucket, String> {
        let quota = Quota::new(limit.into()).map_err(|error| error.to_string())?;
        Ok(wit::Bucket::new(Self(Cell::new(Limiter::new(Bucket::full(quota))))))
    }

    fn take(&self, now: Nanos, cost: u32) -> Result<Nanos, String> {
        wait(self.update(|limiter| limiter.take(now, cost)))
            .ok_or_else(|| format!("a cost of {cost} is more than the bucket can hold"))
    }

    fn take_many(&self, calls: Vec<wit::Call>) -> Vec<Nanos> {
        self.update(|limiter| {
            let take = |call: &wit::Call| wait(limiter.take(call.at, call.cost));
            calls.iter().map(take).map(|wait| wait.unwrap_or(Nanos::MAX)).collect()
        })
    }

    fn tokens(&self, now: Nanos) -> u32 {
        self.0.get().bucket().tokens(now)
    }
}
