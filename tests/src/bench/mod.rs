//! The benchmarks behind `docs/performance.md`. They measure, and no test depends on them.

mod boto3;
pub mod core;
pub mod envoy;
pub mod offline;
mod plot;
pub mod reference;
mod rollout;
pub mod row;
pub mod scale;
pub mod simulated;

use self::rollout::Rollout;
use self::row::Row;

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
    series: Vec<plot::Series>,
}

impl Report {
    pub fn add(&mut self, row: Row) {
        eprintln!("{}: {}", row.case, row.measured);
        self.rows.push(row);
    }

    pub fn extend(&mut self, rows: Vec<Row>) {
        rows.into_iter().for_each(|row| self.add(row));
    }

    fn plot(&mut self, name: &str, rollout: &Rollout) {
        self.series.push(plot::Series::of(name, rollout));
    }

    /// A Markdown table.
    pub fn table(&self) -> String {
        let mut text = "| case | measured | target | met |\n|---|---|---|---|\n".to_owned();
        for Row { case, measured, target, met } in &self.rows {
            let met = met.map_or("", |met| if met { "yes" } else { "**no**" });
            text += &format!("| {case} | {measured} | {target} | {met} |\n");
        }
        text
    }

    /// Calls per second under each approach, as SVG, if any was measured.
    pub fn chart(&self) -> Option<String> {
        (!self.series.is_empty()).then(|| plot::svg(&self.series))
    }
}
