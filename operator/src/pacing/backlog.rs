//! What the unstarted pods of one pool still need. Every replica keeps this sum, to admit pods by.

use std::collections::VecDeque;
use std::sync::Arc;

use rampmeter_api::marks::Holding;
use rampmeter_host::{Draw, Nanos, SECOND};
use rustc_hash::FxHashMap;

use super::tracked::{Terms, Tracked};
use crate::pod::{Stage, id_of};

/// An admitted pod that the watch has not shown by then was probably rejected.
const ADMISSION_MEMORY: Nanos = 5 * SECOND;
/// A pod that gets no further for this long no longer keeps others out of the fast lane.
const LANE_PATIENCE: Nanos = 600 * SECOND;

/// One pod's part of the backlog.
#[derive(Clone)]
pub struct Share {
    terms: Arc<Terms>,
    held: bool,
    /// A new gated pod would have to wait for it, or could start together with it.
    in_lane: bool,
}

impl Share {
    /// Also says when the share will change by itself.
    pub fn of(now: Nanos, pod: &Tracked) -> (Option<Self>, Option<Nanos>) {
        let Some(holding) = pod.terms.holding() else { return (None, None) };
        let expiry = pod.since.saturating_add(LANE_PATIENCE);
        let (in_lane, expiry) = match (pod.facts.stage, holding) {
            (Stage::Started, _) => return (None, None),
            (Stage::Waiting, _) => (true, None),
            (Stage::Blocked, Holding::Waiter) => (false, None),
            _ => (now < expiry, (now < expiry).then_some(expiry)),
        };
        (
            Some(Self { terms: Arc::clone(&pod.terms), held: pod.facts.stage.is_held(), in_lane }),
            expiry,
        )
    }

    pub fn pool(&self) -> &str {
        &self.terms.stamp.pool
    }
}

#[derive(Default)]
pub struct Backlog {
    /// Tokens of the pods in the lane, by bucket.
    lane: FxHashMap<u32, u64>,
    /// The time that held pods need, by the bucket that limits them and then by policy.
    work: FxHashMap<usize, Work>,
    admitted: VecDeque<(Nanos, Share)>,
}

#[derive(Default)]
struct Work {
    total: Nanos,
    by_policy: FxHashMap<u64, Nanos>,
}

/// The work that is ahead of a new pod.
#[derive(Default)]
pub struct Ahead {
    pub in_all: Nanos,
    /// With fair turns, if no more pods come.
    pub by_turns: Nanos,
}

impl Backlog {
    pub fn add(&mut self, share: &Share) {
        self.adjust(share, u64::saturating_add);
    }

    pub fn remove(&mut self, share: &Share) {
        self.adjust(share, u64::saturating_sub);
    }

    fn adjust(&mut self, Share { terms, held, in_lane }: &Share, by: fn(u64, u64) -> u64) {
        for draw in terms.draws.iter().filter(|_| *in_lane) {
            let tokens = self.lane.entry(draw.bucket).or_default();
            *tokens = by(*tokens, draw.tokens.into());
        }
        if let Some((bucket, gap)) = terms.bottleneck.filter(|_| *held) {
            let work = self.work.entry(bucket).or_default();
            work.total = by(work.total, gap);
            let policy = policy_id(terms);
            match by(work.by_policy.get(&policy).copied().unwrap_or(0), gap) {
                0 => work.by_policy.remove(&policy),
                own => work.by_policy.insert(policy, own),
            };
        }
    }

    /// Counts a pod from its admission until the watch shows it. A herd is admitted faster than that.
    pub fn expect(&mut self, now: Nanos, terms: Arc<Terms>) {
        let share = Share { in_lane: terms.holding() == Some(Holding::Gate), held: true, terms };
        self.add(&share);
        self.admitted.push_back((now, share));
    }

    /// An admitted pod has no UID yet, so the oldest one on the same terms stands for this one.
    pub fn arrived(&mut self, terms: &Arc<Terms>) {
        let position = self.admitted.iter().position(|(_, it)| Arc::ptr_eq(&it.terms, terms));
        if let Some((_, share)) = position.and_then(|position| self.admitted.remove(position)) {
            self.remove(&share);
        }
    }

    pub fn forget_rejected(&mut self, now: Nanos) {
        while let Some((_, share)) =
            self.admitted.pop_front_if(|(at, _)| *at + ADMISSION_MEMORY < now)
        {
            self.remove(&share);
        }
    }

    pub fn lane(&self) -> Vec<Draw> {
        let draw = |(&bucket, &tokens): (&u32, &u64)| Draw {
            bucket,
            tokens: tokens.try_into().unwrap_or(u32::MAX),
        };
        self.lane.iter().map(draw).collect()
    }

    pub fn ahead_of(&self, terms: &Terms) -> Ahead {
        let Some(work) = terms.bottleneck.and_then(|(bucket, _)| self.work.get(&bucket)) else {
            return Ahead::default();
        };
        let own = work.by_policy.get(&policy_id(terms)).copied().unwrap_or(0);
        let by_turns = work.by_policy.values().map(|&other| other.min(own)).sum();
        Ahead { in_all: work.total, by_turns }
    }

    pub fn holds_pods(&self) -> bool {
        self.work.values().any(|work| work.total > 0)
    }
}

fn policy_id(terms: &Terms) -> u64 {
    id_of((&terms.namespace, &terms.stamp.policy))
}
