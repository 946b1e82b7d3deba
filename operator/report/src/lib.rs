//! What rampmeter's reports share: output formats, tables, figures and a chart.

pub mod chart;
mod figures;
mod output;
mod text;
mod timeline;

pub use figures::{count, counted, duration, number};
pub use output::{Format, json, print};
pub use text::{Table, bullet, heading, paragraph, safe, width};
pub use timeline::{Second, Tally, Timeline};
