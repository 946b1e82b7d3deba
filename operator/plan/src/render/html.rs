//! The report as one web page, with no script and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rampmeter_report::{Timeline, count, duration, number};

use super::Grid;
use crate::report::{Bucket, Report};

/// A chart is stretched to its box, so these are only its units.
const EXTENT: f64 = 1_000.0;
/// Room above the highest line.
const HEADROOM: f64 = 1.12;

pub fn html(report: &Report) -> String {
    let title = super::title(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · rampmeter plan" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                p.muted { "rampmeter plan" }
                h1 { (title) }
                @if let Some(verdict) = super::verdict(report) { p.verdict { (verdict) } }
                @if report.pods > 0 {
                    dl {
                        @for (label, parts) in super::summary(report) {
                            div { dt { (label) } @for part in parts { dd { (part) } } }
                        }
                    }
                }
                (list("Warnings", super::warnings(report)))
                @for bucket in super::charted(report) { (chart(bucket)) }
                (table("Buckets", &super::buckets(report)))
                (table("Workloads", &super::workloads(report)))
                (list("Alternatives", report.alternatives.iter().map(super::alternative).collect()))
                footer.muted { @for note in super::footnotes(report) { p { (note) } } }
            }
        }
    };
    page.into_string()
}

fn list(title: &str, items: Vec<String>) -> Markup {
    html! { @if !items.is_empty() { h2 { (title) } ul { @for item in items { li { (item) } } } } }
}

fn table(title: &str, grid: &Grid) -> Markup {
    html! {
        @if !grid.rows.is_empty() {
            h2 { (title) }
            div.scrolls {
                table {
                    tr { @for title in grid.header { th { (title) } } }
                    @for row in &grid.rows { tr { @for cell in row { td { (cell) } } } }
                }
            }
        }
    }
}

fn chart(bucket: &Bucket) -> Markup {
    let (name, quota) = (super::bucket_name(bucket), bucket.refill_per_second);
    let series = [("unpaced", &bucket.unpaced), ("paced", &bucket.paced)];
    let peak = bucket.unpaced.peak_per_second.max(bucket.paced.peak_per_second);
    let top = quota.max(peak.into()) * HEADROOM;
    let seconds = bucket.paced.timeline.seconds() as f64;
    html! {
        h2 { (name) ": calls per second" }
        p.legend {
            @for (label, traffic) in series {
                span class=(label) { (label) ", peak " (count(traffic.peak_per_second.into())) "/s" }
            }
        }
        div.chart {
            svg viewBox=(format!("0 0 {EXTENT} {EXTENT}")) preserveAspectRatio="none" role="img"
                aria-label=(format!("Calls per second to {name}, unpaced and paced")) {
                @for (label, traffic) in series {
                    path class=(label) d=(outline(&traffic.timeline, top)) {}
                }
            }
            div.quota style=(format!("bottom: {:.2}%", 100.0 * quota / top)) {
                "quota " (number(quota)) "/s"
            }
        }
        div.axis {
            @for quarter in 0..=4 { span { (duration(seconds * f64::from(quarter) / 4.0)) } }
        }
    }
}

/// An SVG path around one bar for each step.
fn outline(timeline: &Timeline, top: f64) -> String {
    let steps = timeline.peak_per_second.len() as f64;
    let bars = (1..).zip(&timeline.peak_per_second).map(|(step, &calls)| {
        format!(
            "V{:.1}H{:.1}",
            EXTENT * (1.0 - f64::from(calls) / top),
            EXTENT * f64::from(step) / steps
        )
    });
    format!("M0 {EXTENT}{}V{EXTENT}", bars.collect::<String>())
}
