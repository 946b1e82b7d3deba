//! The text of a limit-increase case for AWS Support, filled with what was measured.

use rampmeter_report::{bullet, count, counted, heading, paragraph};

use crate::cause::Cause;
use crate::report::{Bucket, Caller, Report};
use crate::sizing::Size;
use crate::text;

/// The next peak will not be exactly the last one.
const HEADROOM_PERCENT: u32 = 20;

pub fn request(report: &Report) -> String {
    let troubled: Vec<_> =
        report.buckets.iter().filter(|it| it.diagnosis.cause != Cause::None).collect();
    let mut text: String = report.notes.iter().map(|note| paragraph(note)).collect();
    text += &paragraph(match troubled.is_empty() {
        true => {
            "No call was throttled and all fit the current limits, so there is nothing to ask for."
        }
        false => "Fill in the parts in [brackets], and open one case for each subject.",
    });
    if troubled.iter().any(|bucket| bucket.name == "ssm-read") {
        text += &paragraph(
            "For Parameter Store, try its higher throughput first. It is a setting that you can \
             switch on and off yourself, and it needs no case.",
        );
    }
    text + &troubled.into_iter().map(case).collect::<String>()
}

fn case(bucket: &Bucket) -> String {
    let Bucket { account, region, .. } = bucket;
    let service = match bucket.name.split('-').next() {
        Some("rds") => "Amazon RDS",
        Some("ssm") => "Systems Manager Parameter Store",
        _ => "Secrets Manager",
    };
    let mut text =
        heading(&format!("Subject: Raise the {service} API rate limit for {account} in {region}"));
    text += "\n";
    text += &paragraph(&format!(
        "From {} to {}, CloudTrail recorded {} under this limit, of which {} were throttled. The \
         pattern is {}.",
        bucket.first_call,
        bucket.last_call,
        counted(bucket.calls, "call"),
        count(bucket.throttled),
        bucket.diagnosis.cause.words(),
    ));
    text += "\n";
    let about_us = [
        format!("Account ID: {account}"),
        format!("Region: {region}"),
        "Use case: [what these calls are for, and what fails when they are throttled]".to_owned(),
        format!("Busiest actions: {}", list(&bucket.top_actions)),
        format!("Calling tools: {}", list(&bucket.top_user_agents)),
    ];
    let wish = [
        format!("Requested limit: {}.", wanted(bucket)),
        "Already tried: [caching, batching, retries with backoff, pacing of starts]".to_owned(),
        "Planned events: [the dates of any launch or migration, or none]".to_owned(),
    ];
    let lines = about_us.into_iter().chain(text::measurements(bucket)).chain(wish);
    text + &lines.map(|line| bullet(&line)).collect::<String>()
}

/// Short spikes call for a larger burst, and sustained throttling for a higher refill rate.
fn wanted(Bucket { needed, quota, diagnosis, .. }: &Bucket) -> String {
    let padded = |value: u32| (value * (100 + HEADROOM_PERCENT)).div_ceil(100);
    let has_own_burst = quota.burst != quota.refill_per_second;
    let one_figure = match diagnosis.cause {
        _ if !has_own_burst => None,
        Cause::StartupBursts | Cause::OtherBursts => {
            needed.burst_at_current_refill.map(|burst| Size { burst: padded(burst), ..*quota })
        }
        Cause::SteadyPolling => needed
            .refill_at_current_burst
            .map(|refill| Size { refill_per_second: padded(refill), ..*quota }),
        Cause::Mixed | Cause::None => None,
    };
    let both = needed.both.map(|size| Size {
        burst: padded(size.burst).max(quota.burst),
        refill_per_second: padded(size.refill_per_second).max(quota.refill_per_second),
    });
    match one_figure.or(both).filter(|_| !needed.is_within(*quota)) {
        Some(size) => {
            format!("{}, which is the measured need plus {HEADROOM_PERCENT}%", text::size(size))
        }
        None => "[these records do not show what is needed]".to_owned(),
    }
}

fn list(callers: &[Caller]) -> String {
    let entry = |caller: &Caller| format!("{} ({})", caller.name, counted(caller.calls, "call"));
    callers.iter().map(entry).collect::<Vec<_>>().join("; ")
}
