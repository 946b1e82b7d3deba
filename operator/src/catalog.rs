//! The policies, pools and namespaces of the cluster, and what they mean for a pod.

use std::collections::BTreeMap;

use rampmeter_api::marks::Stamp;
use rampmeter_api::{DEFAULT_POOL, Matcher, QuotaPool, ThrottlePolicy};
use rampmeter_quota::{Pool, PoolError, PoolSpec, nearest};

pub type Labels = BTreeMap<String, String>;

pub struct PolicyEntry {
    pub policy: ThrottlePolicy,
    matcher: Matcher,
}

pub struct PoolEntry {
    /// `None` for the default pool while nobody has created it.
    pub object: Option<QuotaPool>,
    pub pool: Pool,
    pub errors: Vec<PoolError>,
    namespaces: Matcher,
}

impl PoolEntry {
    fn new(object: Option<QuotaPool>) -> Self {
        let spec = object.as_ref().map(|it| it.spec.clone()).unwrap_or_default();
        let (pool, errors) = Pool::resolve(&spec.quotas);
        Self { object, pool, errors, namespaces: Matcher::new(&spec.namespace_selector) }
    }
}

/// Why a policy cannot be honoured in full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

pub struct Catalog {
    /// By namespace, then name.
    policies: BTreeMap<String, BTreeMap<String, PolicyEntry>>,
    pools: BTreeMap<String, PoolEntry>,
    namespaces: BTreeMap<String, Labels>,
}

impl Default for Catalog {
    fn default() -> Self {
        let pools = BTreeMap::from([(DEFAULT_POOL.to_owned(), PoolEntry::new(None))]);
        Self { policies: BTreeMap::new(), pools, namespaces: BTreeMap::new() }
    }
}

impl Catalog {
    /// Stores or removes a policy, and returns the one that it replaces.
    pub fn set_policy(
        &mut self,
        namespace: &str,
        name: &str,
        policy: Option<ThrottlePolicy>,
    ) -> Option<ThrottlePolicy> {
        let policies = self.policies.entry(namespace.to_owned()).or_default();
        let old = match policy {
            Some(policy) => {
                let matcher = Matcher::of_policy(&policy);
                policies.insert(name.to_owned(), PolicyEntry { policy, matcher })
            }
            None => policies.remove(name),
        };
        if policies.is_empty() {
            self.policies.remove(namespace);
        }
        old.map(|entry| entry.policy)
    }

    pub fn set_pool(&mut self, name: &str, pool: Option<QuotaPool>) {
        if pool.is_some() || name == DEFAULT_POOL {
            self.pools.insert(name.to_owned(), PoolEntry::new(pool));
        } else {
            self.pools.remove(name);
        }
    }

    pub fn set_namespace(&mut self, name: &str, labels: Option<Labels>) {
        match labels {
            Some(labels) => self.namespaces.insert(name.to_owned(), labels),
            None => self.namespaces.remove(name),
        };
    }

    pub fn policy(&self, namespace: &str, name: &str) -> Option<&ThrottlePolicy> {
        Some(&self.policies.get(namespace)?.get(name)?.policy)
    }

    pub fn policies(&self) -> impl Iterator<Item = (&str, &ThrottlePolicy)> {
        self.policies.iter().flat_map(|(namespace, entries)| {
            entries.values().map(move |entry| (namespace.as_str(), &entry.policy))
        })
    }

    pub fn pool(&self, name: &str) -> Option<&PoolEntry> {
        self.pools.get(name)
    }

    pub fn pools(&self) -> impl Iterator<Item = (&str, &PoolEntry)> {
        self.pools.iter().map(|(name, entry)| (name.as_str(), entry))
    }

    /// The buckets to pace by. Pods that are already held outlive their pool.
    pub fn buckets_or_default(&self, name: &str) -> Pool {
        let default = || Pool::resolve(&PoolSpec::default()).0;
        self.pools.get(name).map_or_else(default, |entry| entry.pool.clone())
    }

    /// The policies that select a pod or that it names, the winner first.
    pub fn selecting(&self, namespace: &str, labels: &Labels) -> Vec<&ThrottlePolicy> {
        let entries = self.policies.get(namespace).into_iter().flat_map(BTreeMap::values);
        let mut policies: Vec<_> = entries
            .filter(|entry| entry.matcher.matches(labels))
            .map(|entry| &entry.policy)
            .collect();
        policies.sort_by_key(|policy| policy.rank());
        policies
    }

    /// What a policy asks of its pods, without the calls if it has no pool to charge them to.
    pub fn stamp(&self, namespace: &str, policy: &ThrottlePolicy) -> Stamp {
        let mut stamp = Stamp::of(policy.name(), &policy.spec);
        if self.pool_for(namespace, &stamp.pool).is_err() {
            stamp.calls.clear();
        }
        stamp
    }

    pub fn pool_for(&self, namespace: &str, name: &str) -> Result<&PoolEntry, Problem> {
        let Some(entry) = self.pools.get(name) else {
            let nearest = nearest(name, self.pools.keys().map(String::as_str)).unwrap_or_default();
            let message = format!("QuotaPool {name:?} does not exist; the nearest is {nearest:?}");
            return Err(Problem { reason: "PoolNotFound", message });
        };
        if entry.namespaces.matches(self.namespaces.get(namespace).unwrap_or(&Labels::new())) {
            return Ok(entry);
        }
        let message =
            format!("the namespaceSelector of QuotaPool {name:?} does not select {namespace:?}");
        Err(Problem { reason: "PoolForbidden", message })
    }

    pub fn problems(&self, namespace: &str, policy: &ThrottlePolicy) -> Vec<Problem> {
        let entry = match self.pool_for(namespace, &policy.spec.pool) {
            Ok(entry) => entry,
            Err(problem) => return vec![problem],
        };
        let unknown = entry.pool.cost(policy.spec.calls()).unknown.into_iter();
        unknown.map(|it| Problem { reason: "UnknownAction", message: it.to_string() }).collect()
    }
}
