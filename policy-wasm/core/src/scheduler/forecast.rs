//! When each workload's queue will be through, with fair turns taken as a smooth flow.

use rustc_hash::FxHashMap;

use super::model::Profile;
use crate::Nanos;

/// What one workload's queued pods need from one bucket, as time.
pub(super) struct Demand {
    pub priority: i32,
    pub namespace: u64,
    pub workload: u64,
    pub work: Nanos,
}

/// Adds up the demand on one bucket by workload.
#[derive(Default)]
pub(super) struct Demands {
    list: Vec<Demand>,
    index: FxHashMap<(u64, u64), usize>,
}

impl Demands {
    pub fn add(&mut self, profile: &Profile, work: Nanos) {
        let Profile { priority, namespace, workload, .. } = *profile;
        let index = *self.index.entry((workload, priority as u64)).or_insert_with(|| {
            self.list.push(Demand { priority, namespace, workload, work: 0 });
            self.list.len() - 1
        });
        self.list[index].work = self.list[index].work.saturating_add(work);
    }

    /// For each workload, all the work that the bucket does until that workload is through.
    pub fn finishes(self) -> Vec<Demand> {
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
