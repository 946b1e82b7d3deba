//! Counts the tracked pods: by stage, by policy and by pool.

use std::collections::{BTreeMap, BTreeSet};

use rampmeter_api::ObservedWaits;
use rampmeter_host::{Forecast, Level, Nanos, SECOND};
use rustc_hash::FxHashMap;

use super::Engine;
use super::pools::Forecasts;
use super::tracked::{Observation, Standing, Tracked, Treatment};
use crate::metrics::PoolSample;
use crate::pod::Stage;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct HeldPod {
    pub namespace: String,
    pub name: String,
    pub policy: String,
    pub hold: &'static str,
}

/// One policy's pods.
#[derive(Default)]
pub(super) struct Tally<'a> {
    pub waiting: u32,
    /// Those of the waiting pods that the forecast knows of.
    pub queued: u32,
    pub released: u32,
    pub unpaced: u32,
    pub longest: Option<Forecast>,
    /// The time between two releases, for pods that have yet to join the queue.
    pub gap: Nanos,
    pub observed: Option<ObservedWaits>,
    pub rivals: BTreeSet<&'a str>,
}

/// One pool's buckets and queue.
#[derive(Default)]
pub(super) struct Outlook {
    pub levels: Vec<Level>,
    pub waiting: u32,
    pub longest_wait: Nanos,
}

impl Engine {
    /// How many pods are at a stage that `which` accepts, leaving out those that were never held.
    pub fn count_pods(&self, which: impl Fn(Stage) -> bool) -> usize {
        self.pods
            .values()
            .filter(|pod| pod.terms.holding().is_some() && which(pod.facts.stage))
            .count()
    }

    pub fn held_pods(&self) -> Vec<HeldPod> {
        let held = self.pods.values().filter(|pod| pod.facts.stage.is_held());
        let mut pods: Vec<_> = held
            .filter_map(|pod| {
                Some(HeldPod {
                    namespace: pod.terms.namespace.clone(),
                    name: pod.name.to_string(),
                    policy: pod.terms.stamp.policy.clone(),
                    hold: pod.terms.holding()?.label(),
                })
            })
            .collect();
        pods.sort_unstable();
        pods
    }

    /// For every pool of the catalog, by name.
    pub(super) fn outlooks(&mut self, now: Nanos) -> BTreeMap<String, Outlook> {
        let mut outlooks = BTreeMap::new();
        for (name, _) in self.catalog.pools() {
            let levels = self.pools.levels(now, name).unwrap_or_default();
            outlooks.insert(name.to_owned(), Outlook { levels, ..Outlook::default() });
        }
        for pod in self.pods.values().filter(|pod| pod.is_waiting()) {
            let Some(outlook) = outlooks.get_mut(&pod.terms.stamp.pool) else { continue };
            outlook.waiting += 1;
            if pod.facts.stage == Stage::Waiting {
                outlook.longest_wait = outlook.longest_wait.max(now.saturating_sub(pod.since));
            }
        }
        outlooks
    }

    /// By namespace and policy.
    pub(super) fn tallies(&self, forecasts: &Forecasts) -> FxHashMap<(&str, &str), Tally<'_>> {
        let mut tallies: FxHashMap<(&str, &str), Tally> = FxHashMap::default();
        for pod in self.pods.values() {
            let namespace = pod.terms.namespace.as_str();
            let tally = tallies.entry((namespace, &pod.terms.stamp.policy)).or_default();
            tally.add(pod, forecasts);
            for rival in &pod.rivals {
                let others = pod.rivals.iter().filter(|other| *other != rival).map(String::as_str);
                tallies.entry((namespace, rival)).or_default().rivals.extend(others);
            }
        }
        tallies
    }

    /// Brings the gauges up to date. Only the leader's describe the queues.
    pub fn sample_gauges(&mut self, now: Nanos) {
        let outlooks = if self.leading { self.outlooks(now) } else { BTreeMap::new() };
        let mut samples = Vec::new();
        for ((name, entry), outlook) in self.catalog.pools().zip(outlooks.into_values()) {
            let Outlook { levels, waiting, longest_wait } = outlook;
            let buckets = entry.pool.buckets.iter().map(|it| it.name.as_str()).zip(levels);
            samples.push(PoolSample { name, waiting, longest_wait, buckets: buckets.collect() });
        }
        self.metrics.sample_pools(&samples);
        let not_ready = (self.catalog.policies())
            .filter(|(namespace, policy)| !self.catalog.problems(namespace, policy).is_empty());
        self.metrics.policies_not_ready.set(not_ready.count() as i64);
    }
}

impl Tally<'_> {
    fn add(&mut self, pod: &Tracked, forecasts: &Forecasts) {
        if let (Observation::WouldWait(wait), Treatment::Observed) =
            (pod.observation, pod.terms.treatment)
        {
            let observed = self.observed.get_or_insert_default();
            observed.pods += 1;
            observed.delayed += u32::from(wait >= SECOND);
            observed.longest_wait_seconds =
                observed.longest_wait_seconds.max((wait / SECOND) as u32);
        }
        if !pod.is_paced() {
            self.unpaced += u32::from(pod.facts.stage == Stage::Started);
        } else if !pod.is_waiting() {
            self.released += 1;
        } else {
            self.waiting += 1;
            self.queued += u32::from(pod.standing == Standing::Queued);
            self.gap = self.gap.max(pod.terms.bottleneck.map_or(0, |(_, gap)| gap));
            let of_pool = forecasts.get(&pod.terms.stamp.pool);
            let forecast = of_pool.and_then(|it| it.get(&pod.workload())).copied();
            self.longest = self.longest.into_iter().chain(forecast).max_by_key(|it| it.wait);
        }
    }
}
