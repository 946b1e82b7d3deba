//! What rampmeter's reports share: output formats, tables, figures and a chart.

pub mod chart;
mod figures;
mod output;
mod text;

pub use figures::{count, counted, duration, number};
pub use output::{Format, print};
pub use text::{Table, bullet, heading, paragraph, safe, width};
