//! A ThrottlePolicy for one role, inferred from what each of its access keys calls first.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use rampmeter_quota::{Pool, nearest};
use rampmeter_report::{count, counted, safe};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::args::DraftArgs;
use crate::ledger::{Trail, short_name};
use crate::starts::Starts;

/// Keys that appear within this many seconds are taken for one rollout.
const ROLLOUT_SECONDS: u32 = 600;
/// Fewer keys than this are no rollout, and weak evidence.
const FEW_KEYS: usize = 5;
/// The most that a policy may declare for one action.
const MAX_CALLS: u32 = 100_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    #[serde(skip)]
    comments: Vec<String>,
    api_version: &'static str,
    kind: &'static str,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Serialize)]
struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    selector: Selector,
    startup_calls: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_window_seconds: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Selector {
    match_labels: BTreeMap<String, String>,
}

/// What one key called first.
#[derive(Default)]
struct Start<'a> {
    first: u32,
    last: u32,
    attempts: BTreeMap<&'a str, u32>,
    served: BTreeMap<&'a str, u32>,
}

impl Start<'_> {
    fn is_clean(&self) -> bool {
        self.attempts == self.served
    }
}

impl Draft {
    pub fn new(trail: &Trail, pool: &Pool, role: &str, args: &DraftArgs) -> Result<Self> {
        let role = find_role(trail, role)?;
        let starts = starts_of(trail, pool, role);
        let sample = largest_rollout(&starts);
        let clean: Vec<_> = sample.iter().filter(|start| start.is_clean()).collect();
        let startup_calls = startup_calls(sample, &clean);
        ensure!(
            !startup_calls.is_empty(),
            "the records of {} show no access keys that begin with calls under a known quota",
            safe(role)
        );
        // Times are in whole seconds, so calls in two adjacent ones may have come together.
        let window = high(clean.iter().map(|start| start.last - start.first));

        let name = args.name.clone().unwrap_or_else(|| dns_label(short_name(role)));
        ensure!(!name.is_empty(), "the role's name makes no name for a policy; give --name");
        let mut match_labels: BTreeMap<_, _> = args.selector.iter().cloned().collect();
        let mut comments = vec![
            format!("Drafted for {role}"),
            format!(
                "from the first calls of {}, {} of them never throttled.",
                counted(sample.len() as u64, "access key"),
                count(clean.len() as u64)
            ),
        ];
        if clean.is_empty() {
            comments.push("Retries and failed starts blur the counts: check them.".to_owned());
        }
        if sample.len() < FEW_KEYS {
            comments.push("If pods share a key, the counts are those of all its pods.".to_owned());
        }
        if match_labels.is_empty() {
            match_labels.insert("app".to_owned(), name.clone());
            comments.push("The selector is a guess: CloudTrail has no pod labels.".to_owned());
        }
        comments.push(format!("Label the pods with rampmeter.dev/policy: {name}"));
        comments.extend_from_slice(&trail.notes);
        Ok(Self {
            comments,
            api_version: "rampmeter.dev/v1alpha1",
            kind: "ThrottlePolicy",
            metadata: Metadata { name, namespace: args.namespace.clone() },
            spec: Spec {
                selector: Selector { match_labels },
                startup_calls,
                call_window_seconds: (window > 1).then_some(window),
            },
        })
    }

    pub fn yaml(&self) -> Result<String> {
        let comments: String = self.comments.iter().map(|it| format!("# {}\n", safe(it))).collect();
        Ok(comments + &serde_saphyr::to_string(self)?)
    }
}

fn find_role<'a>(trail: &'a Trail, wanted: &str) -> Result<&'a str> {
    let roles: BTreeSet<&str> = trail.kinds.iter().map(|kind| kind.role.as_str()).collect();
    let is_wanted = |role: &&str| *role == wanted || short_name(role).eq_ignore_ascii_case(wanted);
    match roles.iter().copied().filter(is_wanted).collect::<Vec<_>>()[..] {
        [role] => Ok(role),
        [] => {
            let names = roles.iter().map(|role| short_name(role));
            let hint =
                nearest(short_name(wanted), names).map(|it| format!("; the nearest is {it:?}"));
            bail!("no role {wanted:?} made a call under a known quota{}", hint.unwrap_or_default())
        }
        ref several => bail!("several roles are named {wanted:?}; give one of {several:?}"),
    }
}

/// In time order.
fn starts_of<'a>(trail: &'a Trail, pool: &Pool, role: &str) -> Vec<Start<'a>> {
    let is_declarable = |action: &str| {
        let name = action.split_once(':').map_or("", |(_, name)| name);
        pool.covering(action).next().is_some() && name.chars().all(|c| c.is_ascii_alphanumeric())
    };
    let counts: Vec<_> =
        trail.kinds.iter().map(|it| it.role == role && is_declarable(&it.action)).collect();
    let runs = Starts::find(&trail.calls);
    let (mut starts, mut by_key) = (Vec::new(), FxHashMap::default());
    for call in trail.calls.iter().filter(|call| counts[call.kind as usize] && runs.includes(call))
    {
        let index = *by_key.entry(call.key).or_insert(starts.len());
        starts.resize_with(by_key.len(), || Start { first: call.time, ..Start::default() });
        let (start, kind) = (&mut starts[index], trail.kind(call));
        start.last = call.time;
        *start.attempts.entry(&kind.action).or_default() += 1;
        *start.served.entry(&kind.action).or_default() += u32::from(!kind.throttled);
    }
    starts
}

/// A running pod's key looks new as well, when it is renewed and when the trail begins. The keys
/// of a rollout stand out by calling the most within a short time.
fn largest_rollout<'a, 'b>(starts: &'a [Start<'b>]) -> &'a [Start<'b>] {
    let calls = |start: &Start| start.attempts.values().map(|&it| u64::from(it)).sum::<u64>();
    let (mut from, mut total, mut best) = (0, 0, (0, starts));
    for (to, start) in starts.iter().enumerate() {
        total += calls(start);
        while start.first - starts[from].first > ROLLOUT_SECONDS {
            total -= calls(&starts[from]);
            from += 1;
        }
        if total > best.0 && to - from + 1 >= FEW_KEYS {
            best = (total, &starts[from..=to]);
        }
    }
    best.1
}

/// Declaring too many calls only slows a rollout, so doubt is settled upwards.
fn startup_calls(all: &[Start], clean: &[&Start]) -> BTreeMap<String, u32> {
    let actions: BTreeSet<&str> = all.iter().flat_map(|it| it.attempts.keys().copied()).collect();
    let estimate = |action: &str| {
        let of = |counts: &BTreeMap<&str, u32>| counts.get(action).copied().unwrap_or(0);
        let served = all.iter().map(|start| of(&start.served));
        if clean.is_empty() {
            // Attempts include retries, so the start that needed the fewest is the closest.
            let attempts = all.iter().map(|start| of(&start.attempts)).filter(|&it| it > 0);
            served.max().max(attempts.min()).unwrap_or(0)
        } else {
            high(served).max(high(clean.iter().map(|start| of(&start.served))))
        }
    };
    (actions.into_iter())
        .map(|action| (action.to_owned(), estimate(action).min(MAX_CALLS)))
        .filter(|&(_, calls)| calls > 0)
        .collect()
}

/// The 90th percentile, which leaves out the odd debugging session.
fn high(values: impl Iterator<Item = u32>) -> u32 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get((values.len() * 9).div_ceil(10).saturating_sub(1)).copied().unwrap_or(0)
}

/// The closest thing to `text` that can be both a Kubernetes name and a label value.
pub fn dns_label(text: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    text.chars().map(plain).take(63).collect::<String>().trim_matches('-').to_owned()
}
