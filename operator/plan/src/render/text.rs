//! The report for a terminal.

use rampmeter_report::{Table, bullet, heading, paragraph};

use super::Grid;
use crate::report::Report;

pub fn text(report: &Report) -> String {
    let mut text = heading(&super::title(report)).trim_start().to_owned();
    text.extend(super::verdict(report).map(|verdict| format!("\n{}", paragraph(&verdict))));
    if report.pods > 0 {
        text += "\n";
        for (label, parts) in super::summary(report) {
            text += &paragraph(&format!("{label:16}{}", parts.join(", ")));
        }
    }
    for bucket in super::charted(report) {
        for (label, traffic) in [("unpaced", &bucket.unpaced), ("paced", &bucket.paced)] {
            text += &heading(&format!("{}: calls per second, {label}", super::bucket_name(bucket)));
            text += &traffic.timeline.chart(bucket.refill_per_second);
        }
    }
    text.extend([super::buckets(report), super::workloads(report)].map(table));
    text += &list("Warnings", super::warnings(report).into_iter());
    text += &list("Alternatives", report.alternatives.iter().map(super::alternative));
    let footnotes = super::footnotes(report);
    if !footnotes.is_empty() {
        text += &format!("\n{}", paragraph(&footnotes.join(" ")));
    }
    text
}

fn table(grid: Grid) -> String {
    if grid.rows.is_empty() {
        return String::new();
    }
    let mut table = Table::new(grid.header.iter().map(|title| title.to_uppercase()));
    grid.rows.into_iter().for_each(|row| table.row(row));
    format!("\n{table}")
}

fn list(title: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| bullet(&item)).collect();
    if items.is_empty() { items } else { heading(title) + &items }
}
