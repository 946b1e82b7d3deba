//! What a host tells the scheduler, and what it gets back.

use rampmeter_quota::Limit;

use crate::{Backoff, MILLISECOND, Nanos, QuotaError, SECOND};

/// Sets of buckets are kept as bits of one word.
pub(super) const MAX_BUCKETS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedLimit {
    /// A bucket keeps its tokens across a change of configuration if it keeps its name.
    pub name: String,
    pub limit: Limit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub buckets: Vec<NamedLimit>,
    pub backoff: Backoff,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("bucket {name}: {cause}")]
    Quota { name: String, cause: QuotaError },
    #[error("a pool may have at most {MAX_BUCKETS} buckets")]
    TooManyBuckets,
    #[error("a draw names bucket {0}, which the pool lacks or which another draw names too")]
    BadDraw(u32),
}

/// Tokens from the bucket with this index in [`Config::buckets`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Draw {
    pub bucket: u32,
    pub tokens: u32,
}

/// Where a pod waits, which decides how soon and how evenly it starts once released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Before scheduling.
    Gate,
    /// In an init container, on its node.
    Waiter,
}

impl Hold {
    /// How much the delay from release to first call varies on a healthy node.
    pub(super) fn spread(self) -> Nanos {
        match self {
            Self::Gate => 500 * MILLISECOND,
            // The kubelet looks for exited containers once a second.
            Self::Waiter => 1_200 * MILLISECOND,
        }
    }

    /// A pod not seen running this long after its release is late on any cluster. Most of it is
    /// status lag.
    pub(super) fn prompt(self) -> Nanos {
        match self {
            Self::Gate => 3_500 * MILLISECOND,
            Self::Waiter => 4_500 * MILLISECOND,
        }
    }

    /// How long a late pod keeps its tokens. A gated pod may still have an image to pull.
    pub(super) fn patience(self) -> Nanos {
        match self {
            Self::Gate => 60 * SECOND,
            Self::Waiter => 30 * SECOND,
        }
    }
}

/// What the pods of one workload have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub namespace: u64,
    /// Unique across namespaces.
    pub workload: u64,
    pub priority: i32,
    pub draws: Vec<Draw>,
    pub hold: Hold,
    /// The calls come at varying times, up to this long after the pod starts.
    pub call_window: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pod {
    pub id: u64,
    /// Within a workload, lower goes first.
    pub created: u64,
    /// Pods of one site tend to be late together: a waiter's node, or a gated pod's owner.
    pub site: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// These pods wait for their turn. A pod that is already known starts over.
    Queued(Profile, Vec<Pod>),
    /// This pod was let go without our grant and has not started yet.
    Escaped(Profile, Pod),
    /// This released pod cannot start for now: it has no node, or no image.
    Stalled(u64),
    /// This pod, which had stalled, is slow to reach a node or is on a busy one, may start at any moment.
    Resumed(u64),
    Started(u64),
    Gone(u64),
    /// Calls that nobody asked for: a restart, or a pod that was never held.
    Spent(Vec<Draw>),
    /// A pod that was released at this time, and draws on these buckets, was throttled.
    Throttled(Vec<Draw>, Nanos),
    /// The control plane was out of reach, so nodes may learn of releases late and all at once.
    Disrupted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Releases {
    pub pods: Vec<u64>,
    /// When to ask again, unless an event comes first.
    pub wake_at: Option<Nanos>,
}

/// When a workload's last queued pod will be released, if nothing else arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    pub workload: u64,
    pub wait: Nanos,
    /// The bucket that it waits for longest.
    pub bucket: u32,
}

/// The state of one bucket, for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// Tokens that are neither spent nor reserved.
    pub available: u32,
    /// Tokens kept for released pods that may not have called yet.
    pub reserved: u64,
    /// Tokens that queued pods need.
    pub wanted: u64,
    /// The part of the refill rate that backoff leaves, in thousandths.
    pub pace: u32,
}
