//! The report for a terminal.

use rampmeter_report::{Table, bullet, count, counted, heading, paragraph, safe, width};

use crate::cause::Cause;
use crate::ledger::short_name;
use crate::report::{Bucket, Report};
use crate::sizing::Size;

/// What the other columns of the callers' table take.
const BESIDE_CALLER: usize = 34;

pub fn render(report: &Report) -> String {
    let mut text = paragraph(&introduction(report));
    text.extend(report.notes.iter().map(|note| paragraph(note)));
    if report.buckets.is_empty() {
        text += &paragraph(
            "None of them is a call to Parameter Store, RDS or Secrets Manager that a known quota covers.",
        );
    } else {
        text += &format!("\n{}", overview(report));
    }
    text.extend(report.buckets.iter().map(details));
    if !report.throttled_elsewhere.is_empty() {
        text += &heading("Throttled outside the known quotas");
        let mut table = Table::new(["ACTION", "THROTTLED"]);
        for action in &report.throttled_elsewhere {
            table.row([&action.name, &count(action.throttled)]);
        }
        text += &table.to_string();
    }
    text
}

fn introduction(report: &Report) -> String {
    let (records, files) = (counted(report.records, "record"), counted(report.files, "file"));
    let mut text = format!("Read {records} in {files}.");
    if report.repeated_records > 0 {
        text += &format!(" Left out {}.", counted(report.repeated_records, "repeat"));
    }
    if report.rds_calls_by_aws_services > 0 {
        let calls = counted(report.rds_calls_by_aws_services, "RDS call");
        text += &format!(" Left out {calls} that AWS services made, which are limited apart.");
    }
    text
}

fn overview(report: &Report) -> Table {
    let mut table =
        Table::new(["ACCOUNT", "REGION", "BUCKET", "CALLS", "THROTTLED", "PEAK/S", "CAUSE"]);
    for bucket in &report.buckets {
        table.row([
            &bucket.account,
            &bucket.region,
            &bucket.name,
            &count(bucket.calls),
            &count(bucket.throttled),
            &count(bucket.peak_per_second.into()),
            bucket.diagnosis.cause.words(),
        ]);
    }
    table
}

fn details(bucket: &Bucket) -> String {
    let Bucket { name, account, region, diagnosis, .. } = bucket;
    let mut text = heading(&format!("{name} in {account}, {region}"));
    text += &format!("Calls per second from {} to {}\n", bucket.first_call, bucket.last_call);
    text += &bucket.timeline.chart(bucket.quota.refill_per_second.into());
    text += "\n";
    text.extend(measurements(bucket).iter().map(|line| bullet(line)));
    if diagnosis.cause != Cause::None {
        text += &bullet(&format!(
            "Cause: {}. In the seconds of trouble, {}% of the calls were among an access key's first.",
            diagnosis.cause.words(),
            diagnosis.startup_percent
        ));
    }
    text.extend(diagnosis.advice.iter().map(|advice| bullet(advice)));
    format!("{text}\n{}", callers(bucket))
}

/// The figures that both the report and a support request give.
pub fn measurements(bucket: &Bucket) -> Vec<String> {
    let Bucket { peak_hour: hour, quota, needed, .. } = bucket;
    let mut lines = vec![
        format!(
            "Peak second: {} at {}.",
            counted(bucket.peak_per_second.into(), "call"),
            bucket.peak_second
        ),
        format!(
            "Peak hour: {}, {} of them throttled, from {} to {}.",
            counted(hour.calls, "call"),
            count(hour.throttled),
            hour.start,
            hour.end
        ),
        format!("Current limit: {}.", size(*quota)),
    ];
    if let Some(both) = needed.both {
        lines.push(format!("Smallest limit that would have throttled nothing: {}.", size(both)));
    }
    // A quota that is published as calls per second has no burst to set apart.
    if !needed.is_within(*quota) && quota.burst != quota.refill_per_second {
        let burst = needed.burst_at_current_refill.map(|burst| Size { burst, ..*quota });
        let refill = (needed.refill_at_current_burst)
            .map(|refill_per_second| Size { refill_per_second, ..*quota });
        lines.extend(burst.map(|it| format!("Raising only the burst: {}.", size(it))));
        lines.extend(refill.map(|it| format!("Raising only the refill rate: {}.", size(it))));
    }
    if needed.is_within(*quota) && bucket.throttled > 0 {
        lines.push(
            "The recorded calls fit the current limit, yet some were throttled. So the records \
             lack some callers, or the real limit is lower."
                .to_owned(),
        );
    }
    lines
}

pub fn size(size: Size) -> String {
    format!("burst {}, refill {}/s", count(size.burst.into()), count(size.refill_per_second.into()))
}

fn callers(bucket: &Bucket) -> Table {
    let mut table = Table::new(["TOP", "NAME", "CALLS", "THROTTLED"]);
    let room = width().saturating_sub(BESIDE_CALLER).max(BESIDE_CALLER);
    for (title, callers) in [
        ("role", &bucket.top_roles),
        ("action", &bucket.top_actions),
        ("user agent", &bucket.top_user_agents),
    ] {
        for caller in callers {
            let name = safe(if title == "role" { short_name(&caller.name) } else { &caller.name });
            let name = console::truncate_str(&name, room, "…");
            table.row([title, &name, &count(caller.calls), &count(caller.throttled)]);
        }
    }
    table
}
