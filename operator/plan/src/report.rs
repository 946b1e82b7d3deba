//! The prediction, in the shape of `-o json`.

use anyhow::Result;
use rampmeter_host::{MILLISECOND, Nanos, SECOND};
use rampmeter_quota::Limit;
use rampmeter_report::Timeline;
use rayon::prelude::*;
use serde::Serialize;

use crate::alternatives::{self, Change};
use crate::component::Programs;
use crate::deadlines;
use crate::scenario::{Herd, Scenario};
use crate::simulation::{self, HerdOutcome, Outcome, Pacing, Usage};
use crate::warnings::Warnings;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub rolling: bool,
    pub pods: u64,
    pub nodes: u64,
    pub pods_per_second: u32,
    /// The least time in which the account's whole quota allows the calls of the slowest bucket.
    pub minimum_seconds: f64,
    /// From applying the manifests to the last call.
    pub paced_seconds: f64,
    pub paced: Totals,
    pub unpaced: Totals,
    pub alternatives: Vec<Alternative>,
    pub warnings: Warnings,
    pub workloads: Vec<Workload>,
    pub workloads_without_policy: Vec<String>,
    /// Those that are called, the slowest first.
    pub buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub seconds: f64,
    pub throttled_calls: u64,
    pub failed_starts: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alternative {
    #[serde(flatten)]
    pub change: Change,
    pub minimum_seconds: f64,
    pub paced_seconds: f64,
    pub unpaced: Totals,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub policy: String,
    pub pods: u32,
    pub at_once: u32,
    /// The others get the waiter.
    pub gated: u32,
    pub longest_wait_seconds: f64,
    pub paced_seconds: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub pool: String,
    pub name: String,
    /// As declared, so without retries.
    pub calls: u64,
    pub burst: u32,
    pub refill_per_second: f64,
    pub share_percent: u32,
    pub minimum_seconds: f64,
    pub paced: Traffic,
    pub unpaced: Traffic,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    #[serde(flatten)]
    pub totals: Totals,
    pub peak_per_second: u32,
    /// A bucket's two timelines cover the same time.
    pub timeline: Timeline,
}

impl Report {
    pub fn predict(
        scenario: &Scenario,
        programs: &Programs,
        mut warnings: Warnings,
    ) -> Result<Self> {
        let play = |scenario: &Scenario| {
            let run = |pacing| simulation::run(scenario, programs, pacing);
            let (paced, unpaced) = rayon::join(|| run(Pacing::On), || run(Pacing::Off));
            anyhow::Ok((paced?, unpaced?))
        };
        let try_out = |(change, scenario): (Change, Scenario)| {
            let (paced, unpaced) = play(&scenario)?;
            Ok(Alternative {
                change,
                minimum_seconds: minimum_seconds(&scenario),
                paced_seconds: Totals::of(&paced).seconds,
                unpaced: Totals::of(&unpaced),
            })
        };
        let (outcomes, alternatives) = rayon::join(
            || play(scenario),
            || alternatives::of(scenario).into_par_iter().map(try_out).collect::<Result<_>>(),
        );
        let ((paced, unpaced), alternatives) = (outcomes?, alternatives?);

        let workloads: Vec<_> =
            scenario.herds.iter().zip(&paced.herds).map(Workload::new).collect();
        for (herd, it) in scenario.herds.iter().zip(&workloads) {
            deadlines::of_herd(herd, it.longest_wait_seconds, it.paced_seconds, &mut warnings);
        }
        let totals = Totals::of(&paced);
        deadlines::of_helm(totals.seconds, &mut warnings);
        let mut buckets: Vec<_> =
            demands(scenario).map(|it| Bucket::new(scenario, &it, &paced, &unpaced)).collect();
        buckets.sort_by(|a, b| b.minimum_seconds.total_cmp(&a.minimum_seconds));
        Ok(Self {
            rolling: scenario.rollout.rolling,
            pods: scenario.pods(),
            nodes: scenario.nodes(),
            pods_per_second: scenario.rollout.pods_per_second,
            minimum_seconds: minimum_seconds(scenario),
            paced_seconds: totals.seconds,
            paced: totals,
            unpaced: Totals::of(&unpaced),
            alternatives,
            warnings,
            workloads,
            workloads_without_policy: scenario.unselected.iter().map(ToString::to_string).collect(),
            buckets,
        })
    }
}

fn seconds(time: Nanos) -> f64 {
    (time / MILLISECOND) as f64 / 1_000.0
}

/// All that is declared for one bucket.
struct Demand {
    pool: usize,
    bucket: usize,
    limit: Limit,
    calls: u64,
}

impl Demand {
    fn minimum_seconds(&self) -> f64 {
        self.calls.saturating_sub(self.limit.burst.into()) as f64 / self.limit.whole_rate()
    }
}

fn demands(scenario: &Scenario) -> impl Iterator<Item = Demand> {
    let mut calls = std::collections::BTreeMap::<_, u64>::new();
    for herd in scenario.herds.iter().filter(|herd| herd.pods > 0) {
        for (bucket, tokens) in scenario.cost(herd).tokens {
            *calls.entry((herd.pool, bucket)).or_default() +=
                u64::from(tokens) * u64::from(herd.pods);
        }
    }
    calls.into_iter().map(|((pool, bucket), calls)| Demand {
        pool,
        bucket,
        limit: scenario.pools[pool].pool.buckets[bucket].limit,
        calls,
    })
}

fn minimum_seconds(scenario: &Scenario) -> f64 {
    demands(scenario).map(|demand| demand.minimum_seconds()).fold(0.0, f64::max)
}

impl Totals {
    fn of(outcome: &Outcome) -> Self {
        Self {
            seconds: seconds(outcome.herds.iter().map(|herd| herd.finished).max().unwrap_or(0)),
            throttled_calls: outcome.throttled,
            failed_starts: outcome.herds.iter().map(|herd| u64::from(herd.failed)).sum(),
        }
    }
}

impl Workload {
    fn new((herd, outcome): (&Herd, &HerdOutcome)) -> Self {
        Self {
            kind: herd.id.kind.clone(),
            namespace: herd.id.namespace.clone(),
            name: herd.id.name.clone(),
            policy: herd.policy.clone(),
            pods: herd.pods,
            at_once: herd.at_once,
            gated: outcome.gated,
            longest_wait_seconds: seconds(outcome.longest_wait),
            paced_seconds: seconds(outcome.finished),
        }
    }
}

impl Bucket {
    fn new(scenario: &Scenario, demand: &Demand, paced: &Outcome, unpaced: &Outcome) -> Self {
        let [paced, unpaced] = [paced, unpaced].map(|it| &it.usage[demand.pool][demand.bucket]);
        let last_second = paced.last_call.max(unpaced.last_call) / SECOND;
        let traffic = |usage: &Usage| Traffic {
            totals: Totals {
                seconds: seconds(usage.last_call),
                throttled_calls: usage.tally.throttled(),
                failed_starts: usage.failed,
            },
            peak_per_second: usage.tally.peak().map_or(0, |second| second.calls),
            timeline: usage.tally.timeline(0..=last_second),
        };
        let pool = &scenario.pools[demand.pool];
        Self {
            pool: pool.name.clone(),
            name: pool.pool.buckets[demand.bucket].name.clone(),
            calls: demand.calls,
            burst: demand.limit.burst,
            refill_per_second: demand.limit.whole_rate(),
            share_percent: demand.limit.share_percent,
            minimum_seconds: demand.minimum_seconds(),
            paced: traffic(paced),
            unpaced: traffic(unpaced),
        }
    }
}
