//! When each workload's queue will be through, with fair turns taken as a smooth flow.

use rustc_hash::FxHashMap;

use super::{Draw, Forecast, Profile, Scheduler, Waiting};
use crate::Nanos;

impl Scheduler {
    /// One entry for each workload that has queued pods, in no particular order.
    pub fn forecast(&mut self, now: Nanos) -> Vec<Forecast> {
        self.settle(now);
        let mut demands: Vec<Demands> = self.meters.iter().map(|_| Demands::default()).collect();
        for Waiting { profile, .. } in self.waiting.values() {
            for &Draw { bucket, tokens } in &profile.draws {
                let meter = &mut self.meters[bucket as usize];
                let pacing = meter.pacing(profile, tokens, self.flights.trust.clump());
                demands[bucket as usize].add(profile, meter.steady_gap(now, tokens, pacing));
            }
        }
        let mut forecasts: Vec<Forecast> = Vec::new();
        // One type of map for both indexes keeps the component small.
        let mut index: FxHashMap<(u64, u64), usize> = FxHashMap::default();
        for ((bucket, meter), demands) in (0..).zip(&self.meters).zip(demands) {
            for demand in demands.finishes() {
                let wait = meter.drained_in(now, demand.work);
                let forecast = Forecast { workload: demand.workload, wait, bucket };
                let at = *index.entry((demand.workload, 0)).or_insert(forecasts.len());
                match forecasts.get_mut(at) {
                    None => forecasts.push(forecast),
                    Some(known) if wait > known.wait => *known = forecast,
                    Some(_) => {}
                }
            }
        }
        forecasts
    }
}

/// What one workload's queued pods need from one bucket, as time.
struct Demand {
    priority: i32,
    namespace: u64,
    workload: u64,
    work: Nanos,
}

/// Adds up the demand on one bucket by workload.
#[derive(Default)]
struct Demands {
    list: Vec<Demand>,
    index: FxHashMap<(u64, u64), usize>,
}

impl Demands {
    fn add(&mut self, profile: &Profile, work: Nanos) {
        let Profile { priority, namespace, workload, .. } = *profile;
        let index = *self.index.entry((workload, priority as u64)).or_insert_with(|| {
            self.list.push(Demand { priority, namespace, workload, work: 0 });
            self.list.len() - 1
        });
        self.list[index].work = self.list[index].work.saturating_add(work);
    }

    /// For each workload, all the work that the bucket does until that workload is through.
    fn finishes(self) -> Vec<Demand> {
        let mut list = self.list;
        list.sort_unstable_by_key(|it| (!it.priority, it.namespace, it.work));
        let mut more_urgent: Nanos = 0;
        for rank in list.chunk_by_mut(|a, b| a.priority == b.priority) {
            let mut namespaces = Vec::new();
            for namespace in rank.chunk_by_mut(|a, b| a.namespace == b.namespace) {
                let workloads = Rivals::new(namespace.iter().map(|it| it.work).collect());
                for demand in namespace {
                    demand.work = workloads.total_when_given(demand.work);
                }
                namespaces.push(workloads.total_when_given(Nanos::MAX));
            }
            let namespaces = Rivals::new(namespaces);
            for demand in rank {
                demand.work = more_urgent.saturating_add(namespaces.total_when_given(demand.work));
            }
            more_urgent = more_urgent.saturating_add(namespaces.total_when_given(Nanos::MAX));
        }
        list
    }
}

/// Needs that are served at equal rates, each until it is met.
struct Rivals {
    needs: Vec<Nanos>,
    /// The sum of the `i` smallest needs.
    sums: Vec<Nanos>,
}

impl Rivals {
    fn new(needs: Vec<Nanos>) -> Self {
        let needs = std::collections::BinaryHeap::from(needs).into_sorted_vec();
        let mut sums: Vec<Nanos> = vec![0];
        for (index, &need) in needs.iter().enumerate() {
            sums.push(sums[index].saturating_add(need));
        }
        Self { needs, sums }
    }

    /// What all have been given together by the time that one has been given `amount`.
    fn total_when_given(&self, amount: Nanos) -> Nanos {
        let met = self.needs.partition_point(|&need| need <= amount);
        self.sums[met].saturating_add(amount.saturating_mul((self.needs.len() - met) as u64))
    }
}
