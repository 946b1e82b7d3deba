//! The report in words and tables, which a terminal and a web page both show.

mod html;
mod text;

use std::collections::BTreeMap;

use rampmeter_report::{count, counted, duration, number};

pub use self::html::html;
pub use self::text::text;
use crate::alternatives::Change;
use crate::report::{Alternative, Bucket, Report, Totals};
use crate::warnings::Warning;

// What goes beyond these is only in JSON.
const MAX_ROWS: usize = 30;
const MAX_ALIKE: usize = 10;
const MAX_CHARTS: usize = 4;

struct Grid {
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

fn title(report: &Report) -> String {
    let rollout = if report.rolling { "Rolling update" } else { "Cold start" };
    let workloads = counted(report.workloads.len() as u64, "workload");
    format!("{rollout} of {} in {workloads}", counted(report.pods, "pod"))
}

/// What a reader should know first, if pacing is not the simplest answer.
fn verdict(report: &Report) -> Option<String> {
    let now = report.unpaced;
    if now.throttled_calls == 0 {
        return (!report.buckets.is_empty())
            .then(|| "On its own, this rollout fits the quotas without pacing.".to_owned());
    }
    report.alternatives.iter().find_map(|Alternative { change, unpaced, .. }| {
        let Change::SsmHigherThroughput { max_dollars } = *change else { return None };
        let gain = match unpaced {
            Totals { throttled_calls: 0, .. } => "no call is throttled",
            Totals { failed_starts: 0, .. } if now.failed_starts > 0 => {
                "SDK retries get every pod started"
            }
            _ => return None,
        };
        Some(format!(
            "Try Parameter Store's higher throughput first. It is an account setting that costs at \
             most {} for this rollout, and with it {gain}, even without pacing.",
            dollars(max_dollars)
        ))
    })
}

/// Each entry is a label, a time, and remarks on it.
fn summary(report: &Report) -> [(&'static str, Vec<String>); 3] {
    let bound = match report.buckets.first().filter(|bucket| bucket.minimum_seconds > 0.0) {
        Some(bucket) => format!("at the account's whole {} quota", bucket.name),
        None => "as the calls fit in one burst".to_owned(),
    };
    [
        ("Unpaced", outcome(report.unpaced)),
        ("Paced", outcome(report.paced)),
        ("Least possible", vec![duration(report.minimum_seconds), bound]),
    ]
}

fn outcome(totals: Totals) -> Vec<String> {
    vec![
        duration(totals.seconds),
        counted(totals.throttled_calls, "throttled call"),
        counted(totals.failed_starts, "failed start"),
    ]
}

/// A mistake that many workloads share must not bury the others.
fn warnings(report: &Report) -> Vec<String> {
    let mut seen = BTreeMap::<_, usize>::new();
    let is_shown = |warning: &&Warning| {
        let count = seen.entry(warning.reason).or_default();
        *count += 1;
        *count <= MAX_ALIKE
    };
    let all = &report.warnings.0;
    let mut lines: Vec<_> = all.iter().filter(is_shown).map(|it| it.message.clone()).collect();
    let hidden = (all.len() - lines.len()) as u64;
    lines.extend(
        (hidden > 0).then(|| format!("{} more like these; -o json lists all.", count(hidden))),
    );
    lines
}

fn alternative(alternative: &Alternative) -> String {
    let change = match alternative.change {
        Change::SsmHigherThroughput { max_dollars } => format!(
            "Parameter Store's higher throughput costs at most {} a rollout, at AWS's example price \
             of $0.05 for 10,000 parameters. While it is on, the Region's other reads are billed too.",
            dollars(max_dollars)
        ),
        Change::BatchGetParameters { calls_saved } => format!(
            "Reading ten parameters with each GetParameters, in place of one with each GetParameter, saves {}.",
            counted(calls_saved, "call")
        ),
    };
    format!(
        "{change} Unpaced: {}. Paced: {}.",
        outcome(alternative.unpaced).join(", "),
        duration(alternative.paced_seconds)
    )
}

fn dollars(amount: f64) -> String {
    format!("${:.2}", (amount * 100.0).ceil() / 100.0)
}

fn buckets(report: &Report) -> Grid {
    let row = |bucket: &Bucket| {
        vec![
            bucket_name(bucket),
            format!("{}/s, burst {}", number(bucket.refill_per_second), count(bucket.burst.into())),
            format!("{}%", bucket.share_percent),
            count(bucket.calls),
            duration(bucket.minimum_seconds),
            duration(bucket.paced.totals.seconds),
            format!(
                "{} throttled, {} failed",
                count(bucket.unpaced.totals.throttled_calls),
                count(bucket.unpaced.totals.failed_starts)
            ),
        ]
    };
    Grid {
        header: &["Bucket", "Quota", "Share", "Calls", "Least", "Paced", "Unpaced"],
        rows: report.buckets.iter().map(row).collect(),
    }
}

fn bucket_name(bucket: &Bucket) -> String {
    match bucket.pool.as_str() {
        rampmeter_api::DEFAULT_POOL => bucket.name.clone(),
        pool => format!("{pool}/{}", bucket.name),
    }
}

/// The slowest first.
fn workloads(report: &Report) -> Grid {
    let mut workloads: Vec<_> = report.workloads.iter().collect();
    workloads.sort_by(|a, b| b.paced_seconds.total_cmp(&a.paced_seconds));
    let rows = workloads.iter().take(MAX_ROWS).map(|it| {
        vec![
            format!("{} {}/{}", it.kind, it.namespace, it.name),
            it.policy.clone(),
            count(it.pods.into()),
            count(it.at_once.into()),
            count(it.gated.into()),
            duration(it.longest_wait_seconds),
            duration(it.paced_seconds),
        ]
    });
    Grid {
        header: &["Workload", "Policy", "Pods", "At once", "Gated", "Longest wait", "Paced"],
        rows: rows.collect(),
    }
}

/// The slowest bucket, and any other that would throttle.
fn charted(report: &Report) -> impl Iterator<Item = &Bucket> {
    let others = report.buckets.iter().skip(1).filter(|it| it.unpaced.totals.throttled_calls > 0);
    report.buckets.first().into_iter().chain(others).take(MAX_CHARTS)
}

fn footnotes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    if report.workloads.len() > MAX_ROWS {
        notes.push(format!("The table has the {MAX_ROWS} slowest workloads; -o json lists all."));
    }
    if let Some(first) = report.workloads_without_policy.first() {
        let workloads = counted(report.workloads_without_policy.len() as u64, "workload");
        notes.push(format!("Left out {workloads} that no policy selects, such as {first}."));
    }
    if report.pods > 0 {
        notes.push(format!(
            "Times run from apply to the last call. They assume {} a second, {} with the image \
             already pulled, 3 attempts a call, and no other caller in the account.",
            counted(report.pods_per_second.into(), "new pod"),
            counted(report.nodes, "node")
        ));
    }
    notes
}
