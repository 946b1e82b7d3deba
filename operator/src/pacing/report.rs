//! The status of each policy and pool.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use rampmeter_api::{BucketStatus, QuotaPoolStatus, ThrottlePolicy, ThrottlePolicyStatus};
use rampmeter_host::{Level, Nanos, SECOND};
use rampmeter_quota::Pool;

use super::Engine;
use super::conditions::{Conditions, WAITER_UNAVAILABLE};
use super::survey::{Outlook, Tally};
use crate::catalog::PoolEntry;
use crate::clock;

/// The statuses that differ from what the objects show.
#[derive(Debug, Default)]
pub struct Report {
    /// By namespace and name.
    pub policies: Vec<(String, String, ThrottlePolicyStatus)>,
    pub pools: Vec<(String, QuotaPoolStatus)>,
}

impl Engine {
    pub fn report(&mut self, now: Nanos) -> Report {
        let outlooks = self.outlooks(now);
        let forecasts = self.pools.forecasts(now);
        let mut tallies = self.tallies(&forecasts);
        let mut report = Report::default();
        let mut in_use: BTreeSet<(&str, usize)> = BTreeSet::new();
        for (namespace, policy) in self.catalog.policies() {
            let tally = tallies.remove(&(namespace, policy.name())).unwrap_or_default();
            let pool = self.catalog.pool_for(namespace, &policy.spec.pool).ok().map(|it| &it.pool);
            let cost = pool.map(|pool| pool.cost(policy.spec.calls()).tokens).unwrap_or_default();
            in_use.extend(cost.iter().map(|&(bucket, _)| (policy.spec.pool.as_str(), bucket)));
            let levels = outlooks.get(policy.spec.pool.as_str()).map_or(&[][..], |it| &it.levels);
            let status = self.policy_status(now, (namespace, policy), tally, pool, &cost, levels);
            if policy.status.as_ref() != Some(&status) {
                report.policies.push((namespace.to_owned(), policy.name().to_owned(), status));
            }
        }
        for ((name, entry), outlook) in self.catalog.pools().zip(outlooks.values()) {
            let status =
                pool_status(now, entry, outlook, |bucket| in_use.contains(&(name, bucket)));
            if entry.object.as_ref().is_some_and(|it| it.status.as_ref() != Some(&status)) {
                report.pools.push((name.to_owned(), status));
            }
        }
        report
    }

    fn policy_status(
        &self,
        now: Nanos,
        (namespace, policy): (&str, &ThrottlePolicy),
        tally: Tally,
        pool: Option<&Pool>,
        cost: &[(usize, u32)],
        levels: &[Level],
    ) -> ThrottlePolicyStatus {
        let old = policy.status.as_ref();
        let mut conditions =
            Conditions::new(now, policy.metadata.generation, old.map(|it| &it.conditions));
        let problems = self.catalog.problems(namespace, policy);
        conditions.ready(
            problems.first().map(|it| it.reason),
            problems.iter().map(|it| it.message.clone()),
        );

        if !tally.rivals.is_empty() {
            let rivals =
                tally.rivals.iter().filter_map(|name| self.catalog.policy(namespace, name));
            let winner = rivals.map(ThrottlePolicy::rank).fold(policy.rank(), Ord::min).1;
            let names = tally.rivals.iter().take(10).copied().collect::<Vec<_>>().join(", ");
            let message =
                format!("some of its pods are also selected by {names}; {winner} applies to them");
            conditions.warn(
                "Conflict",
                if winner == policy.name() { "Wins" } else { "Overridden" },
                message,
            );
        }
        let bucket = |index: usize| pool.and_then(|pool| pool.buckets.get(index));
        let draws =
            || cost.iter().filter_map(|&(index, tokens)| Some((index, bucket(index)?, tokens)));
        if let Some((_, bucket, tokens)) =
            draws().find(|(_, it, tokens)| *tokens > it.limit.shared_burst())
        {
            let (name, burst) = (&bucket.name, bucket.limit.shared_burst());
            let message = format!(
                "one pod makes {tokens} calls on bucket {name}, of which this cluster's burst is \
                 {burst}; pods start alone, and may be throttled even so"
            );
            conditions.warn("CostExceedsBurst", "PodTooCostly", message);
        }
        conditions.backing_off(
            draws().filter_map(|(index, it, _)| Some((&*it.name, levels.get(index)?))),
        );
        if let Some(failure) =
            self.broken_waiters.get(&(namespace.to_owned(), policy.name().to_owned()))
        {
            conditions.warn(WAITER_UNAVAILABLE, "UsingGates", failure.clone());
        }

        let finish = tally.longest.map(|longest| {
            let latecomers = u64::from(tally.waiting - tally.queued).saturating_mul(tally.gap);
            let wait = longest.wait.saturating_add(latecomers).min(86_400 * SECOND);
            // A small change is not worth a write.
            let shown = old.and_then(|it| it.estimated_finish.clone());
            let is_close = |it: &Time| clock::nanos(it.0).abs_diff(now + wait) < SECOND + wait / 25;
            shown.filter(is_close).unwrap_or(Time(clock::timestamp(now + wait + SECOND / 2)))
        });
        ThrottlePolicyStatus {
            observed_generation: policy.metadata.generation,
            conditions: conditions.list,
            waiting: tally.waiting,
            released: tally.released,
            unpaced: tally.unpaced,
            estimated_finish: finish,
            limiting_bucket: tally
                .longest
                .and_then(|it| Some(bucket(it.bucket as usize)?.name.clone())),
            observed: tally.observed,
        }
    }
}

fn pool_status(
    now: Nanos,
    entry: &PoolEntry,
    outlook: &Outlook,
    in_use: impl Fn(usize) -> bool,
) -> QuotaPoolStatus {
    let generation = entry.object.as_ref().and_then(|it| it.metadata.generation);
    let old = entry.object.as_ref().and_then(|it| Some(&it.status.as_ref()?.conditions));
    let mut conditions = Conditions::new(now, generation, old);
    conditions.ready(
        entry.errors.first().map(|_| "InvalidBucket"),
        entry.errors.iter().map(ToString::to_string),
    );
    conditions.backing_off(entry.pool.buckets.iter().map(|it| &*it.name).zip(&outlook.levels));

    let buckets = entry.pool.buckets.iter().enumerate().map(|(index, bucket)| {
        let level = outlook.levels.get(index);
        BucketStatus {
            available: level.map(|it| it.available),
            wanted: level.map(|it| it.wanted),
            pace_percent: level.map(|it| it.pace_percent()),
            ..bucket.into()
        }
    });
    let buckets: Vec<_> = buckets.collect();
    let any_in_use = (0..buckets.len()).any(&in_use);
    let shown = buckets.iter().enumerate().filter(|&(index, _)| !any_in_use || in_use(index));
    let summary = shown.map(|(_, it)| format!("{} {}/s", it.name, it.refill_per_second));
    QuotaPoolStatus {
        observed_generation: generation,
        conditions: conditions.list,
        waiting: outlook.waiting,
        summary: summary.collect::<Vec<_>>().join(", "),
        buckets,
    }
}
