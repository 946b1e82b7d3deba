//! The overview as tables.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use rampmeter_api::{READY, ThrottlePolicyStatus};
use rampmeter_report::{Table, bullet, duration, heading, number};

use super::Overview;

pub(super) fn describe(Overview { pools, policies }: &Overview) -> String {
    let known = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
    let mut notes = Vec::new();
    let mut buckets =
        Table::new(["POOL", "BUCKET", "BURST", "PER SECOND", "AVAILABLE", "WANTED", "PACE"]);
    for pool in pools {
        notes.extend(trouble(&format!("pool {}", pool.name), &pool.status.conditions));
        for bucket in &pool.status.buckets {
            buckets.row([
                pool.name.clone(),
                bucket.name.clone(),
                bucket.burst.to_string(),
                number(bucket.refill_per_second),
                known(bucket.available.map(|it| it.to_string())),
                known(bucket.wanted.map(|it| it.to_string())),
                known(bucket.pace_percent.map(|it| format!("{it}%"))),
            ]);
        }
    }
    let mut queues = Table::new([
        "NAMESPACE",
        "POLICY",
        "POOL",
        "MODE",
        "WAITING",
        "RELEASED",
        "UNPACED",
        "OUTLOOK",
    ]);
    for policy in policies {
        let status = &policy.status;
        notes.extend(trouble(&format!("{}/{}", policy.namespace, policy.name), &status.conditions));
        let counts = [status.waiting, status.released, status.unpaced].map(|it| it.to_string());
        let names = [
            policy.namespace.clone(),
            policy.name.clone(),
            policy.pool.clone(),
            format!("{:?}", policy.mode),
        ];
        queues.row(names.into_iter().chain(counts).chain([known(outlook(status))]));
    }
    let mut text = String::new();
    if !pools.is_empty() {
        text += &format!("{}{buckets}\n", heading("Pools"));
    }
    text += &heading("Queues");
    text += &if policies.is_empty() {
        "There is no ThrottlePolicy.\n".to_owned()
    } else {
        queues.to_string()
    };
    if !notes.is_empty() {
        text += &format!("\n{}{}", heading("Warnings"), notes.concat());
    }
    text
}

fn trouble(subject: &str, conditions: &[Condition]) -> Vec<String> {
    let is_bad = |it: &&Condition| (it.type_ == READY) != (it.status == "True");
    let line = |it: &Condition| {
        bullet(&format!("{subject}: {} ({}): {}", it.type_, it.reason, it.message))
    };
    conditions.iter().filter(is_bad).map(line).collect()
}

pub(super) fn outlook(status: &ThrottlePolicyStatus) -> Option<String> {
    if let Some(observed) = &status.observed {
        let longest = duration(observed.longest_wait_seconds.into());
        return Some(format!(
            "{} of {} would wait, up to {longest}",
            observed.delayed, observed.pods
        ));
    }
    let left =
        status.estimated_finish.as_ref()?.0.duration_since(Timestamp::now()).as_secs().max(1);
    Some(format!("{} more, on {}", duration(left as f64), status.limiting_bucket.as_ref()?))
}
