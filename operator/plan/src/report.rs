//! The prediction, in the shape of `-o json`.

use anyhow::Result;
use rampmeter_host::{MILLISECOND, Nanos, SECOND};
use rampmeter_quota::Limit;
use rampmeter_report::{Timeline, duration};
use rayon::prelude::*;
use serde::Serialize;

use crate::alternatives::{self, Change};
use crate::component::Programs;
use crate::input::Deadline;
use crate::scenario::{Herd, Scenario};
use crate::simulation::{self, HerdOutcome, Outcome, Pacing, Usage};
use crate::warnings::{Reason, Warnings};

const HELM_TIMEOUT_SECONDS: f64 = 300.0;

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

        let herds = || scenario.herds.iter().zip(&paced.herds);
        herds().for_each(|(herd, outcome)| warn_of_deadlines(herd, outcome, &mut warnings));
        let totals = Totals::of(&paced);
        if totals.seconds > HELM_TIMEOUT_SECONDS {
            let message = format!(
                "The paced rollout takes {}, but Helm waits only 5 minutes with --wait or --atomic. Give it a longer --timeout.",
                duration(totals.seconds)
            );
            warnings.add(Reason::HelmTimeout, message);
        }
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
            workloads: herds().map(Workload::new).collect(),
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

fn warn_of_deadlines(herd: &Herd, outcome: &HerdOutcome, warnings: &mut Warnings) {
    let (id, wait, finish) = (&herd.id, seconds(outcome.longest_wait), seconds(outcome.finished));
    let (waits, limit) =
        (format!("Pods of {id} wait up to {}", duration(wait)), herd.spec.max_wait_seconds);
    if wait > limit.into() {
        let message = format!(
            "{waits}, but maxWaitSeconds: {limit} in the policy {} lets them start unpaced before \
             that. The paced figures assume that you raise it.",
            herd.policy
        );
        warnings.add(Reason::MaxWait, message);
    }
    match herd.deadline {
        Some(Deadline::Progress(limit)) if wait > limit.into() => {
            let message = format!(
                "{waits}, which outlasts progressDeadlineSeconds: {limit}. The rollout is marked \
                 as failed if none of them becomes ready for that long."
            );
            warnings.add(Reason::ProgressDeadline, message);
        }
        Some(Deadline::Job(limit)) if finish > limit.into() => {
            let message = format!(
                "The last pod of {id} starts after {}, which outlasts activeDeadlineSeconds: {limit}. The Job would fail.",
                duration(finish)
            );
            warnings.add(Reason::JobDeadline, message);
        }
        _ => {}
    }
}
