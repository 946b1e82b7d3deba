//! A pool's buckets, built-in and custom, and what a set of calls costs in them.

use crate::{BackoffSpec, BucketSpec, Limit, PoolSpec, action, built_in};

const MAX_CUSTOM_BUCKETS: usize = 32;
const MAX_BACKOFF_SECONDS: u32 = 3_600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub name: String,
    pub limit: Limit,
    pub actions: Vec<String>,
}

impl Bucket {
    pub fn covers(&self, action: &str) -> bool {
        self.actions.iter().any(|pattern| action::covers(pattern, action))
    }
}

/// Every bucket of one account in one Region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub buckets: Vec<Bucket>,
    pub backoff: BackoffSpec,
}

/// A part of a [`PoolSpec`] that was left out of the pool.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PoolError {
    #[error("sharePercent must be from 1 to 100")]
    Share,
    #[error("backoff needs 1 <= baseSeconds <= maxSeconds <= {MAX_BACKOFF_SECONDS}")]
    Backoff,
    #[error("buckets has more than {MAX_CUSTOM_BUCKETS} entries")]
    TooManyBuckets,
    #[error("bucket {bucket:?}: {field} must be from 1 to {max}")]
    OutOfRange { bucket: String, field: &'static str, max: u32 },
    #[error("bucket {0:?} is listed twice")]
    Duplicate(String),
    #[error("bucket {bucket:?}: {action:?} is not of the form service:Action or service:Prefix*")]
    BadAction { bucket: String, action: String },
    #[error(
        "bucket {bucket:?} lists no actions and overrides no built-in bucket of this \
         ssmThroughput; the nearest is {nearest:?}"
    )]
    NothingToOverride { bucket: String, nearest: String },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no bucket covers {action:?}; the nearest known action is {nearest:?}")]
pub struct UnknownAction {
    pub action: String,
    pub nearest: String,
}

/// What some calls take from a pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Tokens by index into [`Pool::buckets`], in order and without zeros.
    pub tokens: Vec<(usize, u32)>,
    pub unknown: Vec<UnknownAction>,
}

impl Pool {
    /// Builds the pool from whatever is valid in `spec`, and lists the rest.
    pub fn resolve(spec: &PoolSpec) -> (Self, Vec<PoolError>) {
        let mut errors = Vec::new();
        let mut share_percent = spec.share_percent;
        if !(1..=100).contains(&share_percent) {
            errors.push(PoolError::Share);
            share_percent = PoolSpec::default().share_percent;
        }
        let mut backoff = spec.backoff;
        if backoff.base_seconds == 0
            || !(backoff.base_seconds..=MAX_BACKOFF_SECONDS).contains(&backoff.max_seconds)
        {
            errors.push(PoolError::Backoff);
            backoff = BackoffSpec::default();
        }
        if spec.buckets.len() > MAX_CUSTOM_BUCKETS {
            errors.push(PoolError::TooManyBuckets);
        }

        let mut pool = Self { backoff, ..Self::built_in(spec.ssm_throughput) };
        for (position, custom) in spec.buckets.iter().enumerate().take(MAX_CUSTOM_BUCKETS) {
            if spec.buckets[..position].iter().any(|earlier| earlier.name == custom.name) {
                errors.push(PoolError::Duplicate(custom.name.clone()));
            } else if let Err(error) = pool.add(custom) {
                errors.push(error);
            }
        }
        for bucket in &mut pool.buckets {
            bucket.limit.share_percent = share_percent;
        }
        (pool, errors)
    }

    /// The whole of the quotas that AWS sets by default.
    pub fn built_in(throughput: crate::SsmThroughput) -> Self {
        let buckets = built_in::buckets(throughput).map(|&(name, limit, actions)| Bucket {
            name: name.to_owned(),
            limit,
            actions: actions.iter().map(|&action| action.to_owned()).collect(),
        });
        Self { buckets: buckets.collect(), backoff: BackoffSpec::default() }
    }

    fn add(&mut self, spec: &BucketSpec) -> Result<(), PoolError> {
        let bucket = spec.name.clone();
        let limit =
            Limit { period_seconds: spec.period_seconds, ..Limit::new(spec.burst, spec.refill) };
        if let Some((field, max)) = limit.out_of_range() {
            return Err(PoolError::OutOfRange { bucket, field, max });
        }
        if let Some(action) = spec.actions.iter().find(|it| !action::is_pattern(it)) {
            return Err(PoolError::BadAction { bucket, action: action.clone() });
        }

        if let Some(built_in) = self.buckets.iter_mut().find(|it| it.name == bucket) {
            // A raised limit is still counted per second if it holds one second's worth.
            let counted_per_second = built_in.limit.counted_per_second
                && u64::from(spec.burst) * u64::from(spec.period_seconds) == u64::from(spec.refill);
            built_in.limit = Limit { counted_per_second, ..limit };
            built_in.actions.extend_from_slice(&spec.actions);
        } else if spec.actions.is_empty() {
            let nearest = action::nearest(&bucket, self.buckets.iter().map(|it| it.name.as_str()));
            let nearest = nearest.unwrap_or_default().to_owned();
            return Err(PoolError::NothingToOverride { bucket, nearest });
        } else {
            self.buckets.push(Bucket { name: bucket, limit, actions: spec.actions.clone() });
        }
        Ok(())
    }

    /// The indices of every bucket that `action` is charged to.
    pub fn covering(&self, action: &str) -> impl Iterator<Item = usize> {
        (0..self.buckets.len()).filter(move |&index| self.buckets[index].covers(action))
    }

    /// Adds up calls, given as an action and a count.
    pub fn cost<'a>(&self, calls: impl IntoIterator<Item = (&'a str, u32)>) -> Cost {
        let mut totals = vec![0u32; self.buckets.len()];
        let mut unknown = Vec::new();
        for (action, count) in calls {
            let mut covered = false;
            for index in self.covering(action) {
                totals[index] = totals[index].saturating_add(count);
                covered = true;
            }
            if !covered {
                let known = self.buckets.iter().flat_map(|it| &it.actions).map(String::as_str);
                let nearest = action::nearest(action, known).unwrap_or_default().to_owned();
                unknown.push(UnknownAction { action: action.to_owned(), nearest });
            }
        }
        let tokens = totals.into_iter().enumerate().filter(|&(_, total)| total > 0).collect();
        Cost { tokens, unknown }
    }
}
