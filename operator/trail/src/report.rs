//! The findings for each account, Region and bucket, in the shape of `-o json`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use rampmeter_host::{Budget, Core, Program};
use rampmeter_quota::Pool;
use rampmeter_report::{Tally, Timeline};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::cause::{Diagnosis, Evidence};
use crate::ledger::{Kind, Trail};
use crate::sizing::{Needed, Size};
use crate::starts::Starts;

const HOUR: u64 = 3_600;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub files: u64,
    pub records: u64,
    pub repeated_records: u64,
    pub rds_calls_by_aws_services: u64,
    pub notes: Vec<String>,
    /// The most throttled first.
    pub buckets: Vec<Bucket>,
    /// Throttled actions that no bucket covers.
    pub throttled_elsewhere: Vec<Caller>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub support_request: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub account: String,
    pub region: String,
    pub name: String,
    /// Throttled ones included.
    pub calls: u64,
    pub throttled: u64,
    pub peak_per_second: u32,
    pub peak_second: Timestamp,
    pub peak_hour: Hour,
    pub quota: Size,
    pub needed: Needed,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub top_roles: Vec<Caller>,
    pub top_actions: Vec<Caller>,
    pub top_user_agents: Vec<Caller>,
    pub first_call: Timestamp,
    pub last_call: Timestamp,
    pub timeline: Timeline,
}

/// An hour of the clock.
#[derive(Serialize)]
pub struct Hour {
    pub start: Timestamp,
    pub end: Timestamp,
    pub calls: u64,
    pub throttled: u64,
}

#[derive(Serialize)]
pub struct Caller {
    pub name: String,
    pub calls: u64,
    pub throttled: u64,
}

/// The calls that one bucket of one account in one Region took.
#[derive(Default)]
struct Usage {
    all: Tally,
    startup: Tally,
    kinds: Vec<usize>,
}

impl Report {
    pub fn new(trail: &Trail, pool: &Pool, top: u16) -> Result<Self> {
        let mut places = BTreeMap::new();
        let mut usages: Vec<Usage> = Vec::new();
        let mut usages_of_kind = Vec::new();
        for (index, kind) in trail.kinds.iter().enumerate() {
            let usage_in = |bucket| {
                let place = (&kind.account, &kind.region, bucket);
                let usage = *places.entry(place).or_insert(usages.len());
                usages.resize_with(places.len(), Usage::default);
                usages[usage].kinds.push(index);
                usage
            };
            usages_of_kind.push(pool.covering(&kind.action).map(usage_in).collect::<Vec<_>>());
        }

        let starts = Starts::find(&trail.calls);
        let mut ranking = Ranking { trail, calls: vec![0; trail.kinds.len()], top: top.into() };
        for call in &trail.calls {
            ranking.calls[call.kind as usize] += 1;
            let (time, throttled) = (call.time.into(), trail.kind(call).throttled);
            for &usage in &usages_of_kind[call.kind as usize] {
                usages[usage].all.record(time, throttled);
                if starts.includes(call) {
                    usages[usage].startup.record(time, throttled);
                }
            }
        }

        let mut core = Core::new(&Program::built_in_quickly()?, Budget::BATCH)?;
        let mut buckets = Vec::new();
        for ((account, region, bucket), usage) in places {
            let place = (account.as_str(), region.as_str(), &pool.buckets[bucket]);
            buckets.extend(Bucket::new(place, &usages[usage], &ranking, &mut core)?);
        }
        buckets.sort_by_key(|bucket| Reverse((bucket.throttled, bucket.calls)));
        let uncovered: Vec<_> =
            (0..trail.kinds.len()).filter(|&kind| usages_of_kind[kind].is_empty()).collect();
        Ok(Self {
            files: trail.files,
            records: trail.records,
            repeated_records: trail.repeats,
            rds_calls_by_aws_services: trail.exempt,
            notes: trail.notes.clone(),
            buckets,
            throttled_elsewhere: ranking.by(&uncovered, |kind| &kind.action),
            support_request: None,
        })
    }
}

impl Bucket {
    /// None if all of its calls were exempt.
    fn new(
        (account, region, bucket): (&str, &str, &rampmeter_quota::Bucket),
        Usage { all, startup, kinds }: &Usage,
        ranking: &Ranking,
        core: &mut Core,
    ) -> Result<Option<Self>> {
        let Some(peak) = all.peak() else { return Ok(None) };
        let (first, last) = (all.seconds()[0].at, all.seconds()[all.seconds().len() - 1].at);
        let quota = Size { burst: bucket.limit.burst, refill_per_second: bucket.limit.refill };
        let needed = Needed::find(core, all, quota)?;
        let calls = &ranking.trail.calls;
        let evidence = Evidence {
            bucket: &bucket.name,
            all,
            startup,
            calls_per_second: bucket.limit.whole_rate(),
            fits_quota: needed.is_within(quota),
            minutes: u64::from(calls[calls.len() - 1].time / 60 - calls[0].time / 60) + 1,
        };
        Ok(Some(Self {
            account: account.to_owned(),
            region: region.to_owned(),
            name: bucket.name.clone(),
            calls: all.calls(),
            throttled: all.throttled(),
            peak_per_second: peak.calls,
            peak_second: timestamp(peak.at),
            peak_hour: Hour::busiest(all),
            quota,
            needed,
            diagnosis: evidence.diagnose(),
            top_roles: ranking.by(kinds, |kind| &kind.role),
            top_actions: ranking.by(kinds, |kind| &kind.action),
            top_user_agents: ranking.by(kinds, |kind| &kind.user_agent),
            first_call: timestamp(first),
            last_call: timestamp(last),
            timeline: all.timeline(first..=last),
        }))
    }
}

impl Hour {
    fn busiest(tally: &Tally) -> Self {
        let hours = tally.seconds().chunk_by(|a, b| a.at / HOUR == b.at / HOUR).map(|seconds| {
            let calls: u64 = seconds.iter().map(|it| u64::from(it.calls)).sum();
            let throttled: u64 = seconds.iter().map(|it| u64::from(it.throttled)).sum();
            (calls, throttled, seconds[0].at / HOUR * HOUR)
        });
        let (calls, throttled, start) = hours.max().unwrap_or_default();
        Self { start: timestamp(start), end: timestamp(start + HOUR), calls, throttled }
    }
}

fn timestamp(seconds: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + std::time::Duration::from_secs(seconds)
}

struct Ranking<'a> {
    trail: &'a Trail,
    /// By kind.
    calls: Vec<u64>,
    top: usize,
}

impl Ranking<'_> {
    fn by(&self, kinds: &[usize], name: fn(&Kind) -> &String) -> Vec<Caller> {
        let mut totals: FxHashMap<&String, (u64, u64)> = FxHashMap::default();
        for &index in kinds.iter().filter(|&&index| self.calls[index] > 0) {
            let (kind, calls) = (&self.trail.kinds[index], self.calls[index]);
            let total = totals.entry(name(kind)).or_default();
            *total = (total.0 + calls, total.1 + calls * u64::from(kind.throttled));
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_unstable_by_key(|&(name, total)| (Reverse(total), name));
        (totals.into_iter().take(self.top))
            .map(|(name, (calls, throttled))| Caller { name: name.clone(), calls, throttled })
            .collect()
    }
}
