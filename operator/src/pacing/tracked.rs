//! What the engine remembers of one pod. All that matters can be read from the pod again.

use std::ops::Deref;
use std::sync::Arc;

use rampmeter_api::marks::{Holding, Stamp};
use rampmeter_host::{Draw, Hold, Nanos, Pod, Profile, SECOND};

use super::PodRef;
use super::backlog::Share;
use crate::clock::seconds;
use crate::pod::{Facts, id_of};

pub type PodId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Treatment {
    Held(Holding),
    /// Queued on buckets of its own, only to report the wait.
    Observed,
    /// Selected by a policy but never held. Its calls are charged as they happen.
    Unpaced,
}

/// What a pod is paced by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Basis {
    pub namespace: String,
    pub stamp: Stamp,
    pub treatment: Treatment,
}

/// A [`Basis`] priced in its pool's buckets, shared by all pods that have it.
#[derive(Debug)]
pub struct Terms {
    pub basis: Basis,
    pub draws: Vec<Draw>,
    /// The bucket that limits such pods, and the time between their releases.
    pub bottleneck: Option<(usize, Nanos)>,
}

impl Deref for Terms {
    type Target = Basis;

    fn deref(&self) -> &Basis {
        &self.basis
    }
}

impl Basis {
    pub fn is_of(&self, namespace: &str, policy: &str) -> bool {
        self.namespace == namespace && self.stamp.policy == policy
    }

    pub fn holding(&self) -> Option<Holding> {
        match self.treatment {
            Treatment::Held(holding) => Some(holding),
            Treatment::Observed | Treatment::Unpaced => None,
        }
    }

    pub fn profile(&self, draws: &[Draw], workload: u64, priority: i32) -> Profile {
        Profile {
            namespace: id_of(&self.namespace),
            workload,
            priority,
            draws: draws.to_vec(),
            // An observed herd is priced as `Auto` would hold it.
            hold: if self.holding() == Some(Holding::Gate) { Hold::Gate } else { Hold::Waiter },
            call_window: seconds(self.stamp.call_window_seconds),
        }
    }
}

/// What the leader has done about a pod in this term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The core does not know it.
    Idle,
    Queued,
    Flying(Flight),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flight {
    pub since: Nanos,
    /// The run of the waiter that the grant is for.
    pub run: Option<u64>,
    pub patches: u32,
    pub next_patch: Nanos,
    pub stalled: bool,
    /// It has yet to be seen free on a node that is not busy, and the core still expects it on time.
    pub in_transit: bool,
    /// The core has to be told of it, as a pod that is already on its way.
    pub unannounced: bool,
}

impl Flight {
    pub fn begin(now: Nanos, pod: &Tracked, unannounced: bool) -> Self {
        let run = pod.facts.waiter_run;
        Self {
            since: now,
            run,
            patches: 0,
            next_patch: now,
            stalled: false,
            in_transit: true,
            unannounced,
        }
    }
}

impl Standing {
    pub fn forgotten_by_core(self) -> Self {
        match self {
            Self::Flying(flight) => {
                Self::Flying(Flight { unannounced: true, stalled: false, ..flight })
            }
            Self::Idle | Self::Queued => Self::Idle,
        }
    }
}

pub struct Tracked {
    pub id: PodId,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub terms: Arc<Terms>,
    /// All the policies that select it, if there are several.
    pub rivals: Box<[String]>,
    pub facts: Facts,
    /// When it reached its stage.
    pub since: Nanos,
    pub standing: Standing,
    pub timer: Option<Nanos>,
    /// Its part of the pool's backlog.
    pub counted: Option<Share>,
    /// It is to be freed without waiting for its turn.
    pub dismissed: bool,
    pub failed_releases: u32,
    /// No release is tried before this, after one failed.
    pub retry_at: Nanos,
    /// When to evict it, while its waiter cannot run.
    pub evict_at: Option<Nanos>,
    /// The latest deadline that we know its waiter to have been sent.
    pub extended_to: Nanos,
    /// When to send that again.
    pub repeat_extension_at: Option<Nanos>,
    pub observation: Observation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    None,
    /// It was created at this time, and its wait is being worked out.
    Pending(Nanos),
    WouldWait(Nanos),
}

impl Tracked {
    pub fn reference(&self) -> PodRef {
        let namespace = self.terms.namespace.clone();
        PodRef { namespace, name: self.name.to_string(), uid: self.uid.to_string() }
    }

    /// Pods without an owner take their turns together, by policy.
    pub fn workload(&self) -> u64 {
        self.facts.owner.unwrap_or_else(|| id_of((&self.terms.namespace, &self.terms.stamp.policy)))
    }

    pub fn for_core(&self) -> (Profile, Pod) {
        let site = match self.terms.holding() {
            Some(Holding::Waiter) => self.facts.node.map_or(0, Into::into),
            Some(Holding::Gate) => self.facts.owner.unwrap_or(self.id),
            None => self.id,
        };
        // A pod whose release was refused goes to the back, so that it holds up no other.
        let created = (self.facts.created + self.place_in_second()).max(self.retry_at);
        let profile = self.terms.profile(&self.terms.draws, self.workload(), self.facts.priority);
        (profile, Pod { id: self.id, created, site })
    }

    /// Creation times are whole seconds, within which gated pods go in the order that we saw them.
    /// Waiters stay equally old, which has their nodes take turns.
    fn place_in_second(&self) -> Nanos {
        let seen_after = self.since.saturating_sub(self.facts.created);
        let is_gated = self.terms.holding() == Some(Holding::Gate);
        if is_gated { (seen_after / 1_000).min(SECOND - 1) } else { 0 }
    }

    /// Its waiter only has a random delay to sit out, and needs no leader for that.
    pub fn is_self_timed(&self) -> bool {
        let stamp = &self.terms.stamp;
        self.terms.holding() == Some(Holding::Waiter)
            && stamp.calls.is_empty()
            && !stamp.provisional
            && self.facts.waiter_deadline <= seconds(stamp.jitter_seconds)
    }

    /// It is held, and has not been given its turn.
    pub fn is_waiting(&self) -> bool {
        self.terms.holding().is_some()
            && self.facts.stage.is_held()
            && !matches!(self.standing, Standing::Flying(_))
    }

    /// Whether it was, or will be, started by the rules of its policy.
    pub fn is_paced(&self) -> bool {
        self.terms.holding().is_some()
            && (self.facts.stage.is_held() || self.facts.granted || self.is_self_timed())
    }
}
