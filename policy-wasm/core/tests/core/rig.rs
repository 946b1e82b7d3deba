//! Drives a scheduler in virtual time, and judges calls by a bucket of its own.

use std::collections::BTreeSet;
use std::ops::Range;

use rampmeter_core::{
    Config, Draw, Event, Hold, NamedLimit, Nanos, Pod, Profile, SECOND, Scheduler,
};
use rampmeter_quota::{BackoffSpec, Limit};

pub const SSM: Limit = Limit::per_second(40);
pub const RDS: Limit = Limit::new(300, 12);

pub fn config(limits: &[Limit]) -> Config {
    let named = |(index, &limit): (usize, &Limit)| NamedLimit { name: index.to_string(), limit };
    Config {
        buckets: limits.iter().enumerate().map(named).collect(),
        backoff: BackoffSpec::default().into(),
        seed: 1,
    }
}

pub fn draws(tokens: &[u32]) -> Vec<Draw> {
    (0..).zip(tokens).map(|(bucket, &tokens)| Draw { bucket, tokens }).collect()
}

/// Gated pods of a workload that has its namespace to itself. `tokens` is by bucket.
pub fn profile(workload: u64, tokens: &[u32]) -> Profile {
    Profile {
        namespace: workload,
        workload,
        priority: 0,
        draws: draws(tokens),
        hold: Hold::Gate,
        call_window: 0,
    }
}

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}

pub struct Rig {
    pub scheduler: Scheduler,
    pub now: Nanos,
    /// By pod, in seconds. Infinite until it is released.
    pub released: Vec<f64>,
    /// Pods that are released but never seen to start.
    pub stuck: Range<usize>,
    starts: BTreeSet<(Nanos, u64)>,
}

impl Rig {
    pub fn new(limits: &[Limit]) -> Self {
        let scheduler = Scheduler::new(config(limits), None).unwrap();
        Self { scheduler, now: 0, released: Vec::new(), stuck: 0..0, starts: BTreeSet::new() }
    }

    pub fn tell(&mut self, event: Event) {
        self.scheduler.apply(self.now, event).unwrap();
    }

    /// Returns their ids.
    pub fn queue(&mut self, profile: Profile, count: usize) -> Range<usize> {
        let ids = self.released.len()..self.released.len() + count;
        self.released.resize(ids.end, f64::INFINITY);
        let pods =
            ids.clone().map(|id| Pod { id: id as u64, created: id as u64, site: profile.workload });
        self.tell(Event::Queued(profile.clone(), pods.collect()));
        ids
    }

    /// Each released pod is seen running two seconds later.
    pub fn run_for(&mut self, time: f64) {
        let end = self.now + (time * SECOND as f64) as Nanos;
        while self.now < end {
            while let Some(&(at, id)) = self.starts.first()
                && at <= self.now
            {
                self.starts.pop_first();
                self.tell(Event::Started(id));
            }
            let releases = self.scheduler.release(self.now, usize::MAX);
            for id in releases.pods {
                self.released[id as usize] = seconds(self.now);
                if !self.stuck.contains(&(id as usize)) {
                    self.starts.insert((self.now + 2 * SECOND, id));
                }
            }
            assert!(
                releases.wake_at.is_none_or(|time| time > self.now),
                "it asks to be called in a loop"
            );
            let next = releases.wake_at.into_iter().chain(self.starts.first().map(|&(at, _)| at));
            self.now = next.fold(end, Nanos::min);
        }
    }

    pub fn count(&self, ids: &Range<usize>) -> usize {
        self.released[ids.clone()].iter().filter(|time| time.is_finite()).count()
    }

    pub fn last(&self, ids: &Range<usize>) -> f64 {
        self.released[ids.clone()].iter().copied().fold(0.0, f64::max)
    }
}

/// How many of these calls, each a time in seconds and a count, AWS's whole bucket would refuse.
pub fn throttled(limit: Limit, mut calls: Vec<(f64, u32)>) -> u64 {
    calls.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (burst, mut refused) = (f64::from(limit.burst), 0);
    let (mut tokens, mut last) = (burst, 0.0);
    for (time, count) in calls {
        tokens = burst.min(tokens + (time - last) * limit.whole_rate());
        let served = count.min((tokens + 1e-6) as u32);
        (tokens, last) = (tokens - f64::from(served), time);
        refused += u64::from(count - served);
    }
    refused
}
