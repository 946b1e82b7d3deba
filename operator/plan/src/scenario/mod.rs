//! Pairs workloads with their policies and pools, as the operator would, and warns of what is off.

mod policy;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use rampmeter_api::marks::Holding;
use rampmeter_api::{DEFAULT_POOL, Matcher, ThrottlePolicySpec};
use rampmeter_quota::{Cost, Pool, PoolSpec};
use rampmeter_report::count;

use self::policy::{Policy, selecting};
use crate::args::Rollout;
use crate::input::{Deadline, Id, Manifests};
use crate::warnings::{Reason, Warnings, hint};

const MAX_PODS: u64 = 1_000_000;
const MAX_CALLS: u64 = 100_000_000;
const PODS_PER_NODE: u64 = 10;

/// Workloads that all roll out at the same moment.
#[derive(Clone)]
pub struct Scenario {
    pub pools: Vec<NamedPool>,
    pub herds: Vec<Herd>,
    /// Workloads that no policy selects, so that their calls are unknown.
    pub unselected: Vec<Id>,
    pub rollout: Rollout,
}

#[derive(Clone)]
pub struct NamedPool {
    pub name: String,
    pub spec: PoolSpec,
    pub pool: Pool,
}

/// The pods of one workload.
#[derive(Clone)]
pub struct Herd {
    pub id: Id,
    pub policy: String,
    pub spec: ThrottlePolicySpec,
    /// `None` if the budget decides for each pod.
    pub holding: Option<Holding>,
    /// An index into [`Scenario::pools`].
    pub pool: usize,
    pub pods: u32,
    pub at_once: u32,
    pub ready_seconds: u32,
    pub priority: i32,
    pub deadline: Option<Deadline>,
}

impl Scenario {
    pub fn new(manifests: &Manifests, rollout: &Rollout, warnings: &mut Warnings) -> Result<Self> {
        let mut scenario = Self {
            pools: Vec::new(),
            herds: Vec::new(),
            unselected: Vec::new(),
            rollout: *rollout,
        };
        let mut policies = BTreeMap::<&str, Vec<Policy>>::new();
        for (id, object) in &manifests.policies {
            let pool = scenario.pool(&object.spec.pool, manifests, warnings);
            let policy = Policy { id, object, matcher: Matcher::of_policy(object), pool };
            policy.review(&scenario.pools[pool], manifests, warnings);
            policies.entry(&id.namespace).or_default().push(policy);
        }
        if policies.is_empty() {
            let message = "There is no ThrottlePolicy to say what pods call. Add one with another \
                           -f; `rampmeter analyze --draft-policy` drafts it from CloudTrail.";
            warnings.add(Reason::NoPolicy, message.to_owned());
        }

        let mut used = BTreeSet::new();
        for (id, workload) in &manifests.workloads {
            let nearby = policies.get(id.namespace.as_str()).map_or(&[][..], Vec::as_slice);
            let selecting = selecting(id, workload, nearby, warnings);
            used.extend(selecting.iter().map(|policy| policy.id));
            match selecting.first() {
                Some(policy) => {
                    scenario.herds.extend(policy.herd(id, workload, manifests, rollout, warnings))
                }
                None => scenario.unselected.push(id.clone()),
            }
        }
        for policy in policies.values().flatten().filter(|policy| !used.contains(policy.id)) {
            warnings.add(Reason::NothingSelected, policy.selects_nothing(manifests));
        }

        let (pods, calls) = (scenario.pods(), scenario.calls(|_| true));
        ensure!(
            pods <= MAX_PODS,
            "{} pods are more than the limit of {}",
            count(pods),
            count(MAX_PODS)
        );
        ensure!(
            calls <= MAX_CALLS,
            "{} calls are more than the limit of {}",
            count(calls),
            count(MAX_CALLS)
        );
        Ok(scenario)
    }

    fn pool(&mut self, name: &str, manifests: &Manifests, warnings: &mut Warnings) -> usize {
        if let Some(index) = self.pools.iter().position(|pool| pool.name == name) {
            return index;
        }
        let spec = manifests.pools.get(name).map(|pool| pool.spec.quotas.clone());
        if spec.is_none() && name != DEFAULT_POOL {
            let hint = hint(name, manifests.pools.keys().map(String::as_str));
            let message = format!(
                "QuotaPool {name} is not in these manifests, so AWS's default quotas are assumed{hint}."
            );
            warnings.add(Reason::PoolNotFound, message);
        }
        let spec = spec.unwrap_or_default();
        let (pool, errors) = Pool::resolve(&spec);
        for error in errors {
            warnings.add(Reason::InvalidPool, format!("QuotaPool {name}: {error}."));
        }
        self.pools.push(NamedPool { name: name.to_owned(), spec, pool });
        self.pools.len() - 1
    }

    pub fn pods(&self) -> u64 {
        self.herds.iter().map(|herd| u64::from(herd.pods)).sum()
    }

    pub fn nodes(&self) -> u64 {
        self.rollout.nodes.map_or(self.pods().div_ceil(PODS_PER_NODE).max(1), u64::from)
    }

    /// The declared calls of all pods to the actions that `counts`.
    pub fn calls(&self, counts: impl Fn(&str) -> bool) -> u64 {
        let calls =
            self.herds.iter().flat_map(|herd| herd.spec.calls().map(|call| (herd.pods, call)));
        calls
            .filter(|(_, (action, _))| counts(action))
            .map(|(pods, (_, calls))| u64::from(pods) * u64::from(calls))
            .fold(0, u64::saturating_add)
    }

    /// Of one pod.
    pub fn cost(&self, herd: &Herd) -> Cost {
        self.pools[herd.pool].pool.cost(herd.spec.calls())
    }
}
