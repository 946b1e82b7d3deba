//! The `buckets` interface.

use std::cell::Cell;

use rampmeter_core::{Bucket, Decision, Limiter, Nanos, Quota};
use rampmeter_quota::{Pool, SsmThroughput};

use crate::wit::buckets as wit;

impl<T: crate::StockBuckets> wit::Guest for T {
    type Bucket = BucketResource;

    fn built_in(action: String, throughput: wit::SsmThroughput) -> Result<wit::Quota, String> {
        let pool = Pool::built_in(match throughput {
            wit::SsmThroughput::Standard => SsmThroughput::Standard,
            wit::SsmThroughput::Higher => SsmThroughput::Higher,
        });
        match pool.buckets.iter().find(|bucket| bucket.covers(&action)) {
            Some(it) => Ok(wit::Quota { name: it.name.clone(), limit: it.limit.into() }),
            None => Err(format!("no built-in quota covers {action}")),
        }
    }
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

fn quota(limit: wit::Limit) -> Result<Quota, String> {
    Quota::new(limit.into()).map_err(|error| error.to_string())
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
        Ok(wit::Bucket::new(Self(Cell::new(Limiter::new(Bucket::full(quota(limit)?))))))
    }

    fn take(&self, now: Nanos, cost: u32) -> Result<Nanos, String> {
        wait(self.update(|limiter| limiter.take(now, cost)))
            .ok_or_else(|| format!("a cost of {cost} is more than the bucket can hold"))
    }

    fn take_many(&self, mut times: Vec<Nanos>, mut costs: Vec<u32>) -> Vec<Nanos> {
        costs.resize(times.len(), 1);
        self.update(|limiter| {
            for (time, cost) in times.iter_mut().zip(costs) {
                *time = wait(limiter.take(*time, cost)).unwrap_or(Nanos::MAX);
            }
        });
        times
    }

    fn tokens(&self, now: Nanos) -> u32 {
        self.0.get().bucket().tokens(now)
    }

    fn throttled(&self, now: Nanos, sent_at: Nanos, policy: wit::BackoffPolicy, seed: u64) -> bool {
        self.update(|limiter| limiter.throttled(now, sent_at, &policy.into(), seed))
    }

    fn set_limit(&self, now: Nanos, limit: wit::Limit) -> Result<(), String> {
        quota(limit).map(|quota| self.update(|limiter| limiter.set_quota(now, quota)))
    }

    fn save(&self) -> Vec<u8> {
        self.0.get().save().to_vec()
    }

    fn restore(saved: Vec<u8>) -> Result<wit::Bucket, String> {
        let limiter = Limiter::restore(&saved).ok_or("these bytes are not a saved bucket")?;
        Ok(wit::Bucket::new(Self(Cell::new(limiter))))
    }
}
