//! A terminal chart of calls per second against a quota.

use crate::{duration, number};

const ROWS: usize = 8;
/// A cell filled to each eighth.
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const QUOTA_LINE: char = '▔';

/// Draws `series`, the calls in each second, in lines of at most `width` characters.
///
/// A column is one second where that fits. Otherwise it shows the busiest of its seconds, because
/// an average would hide the peaks that get throttled.
pub fn calls_per_second(series: &[u32], quota_per_second: f64, width: usize) -> String {
    peaks(series, series.len() as u64, quota_per_second, width)
}

/// The same for a longer time: `series` has the busiest second of each equal part of `seconds`.
pub fn peaks(series: &[u32], seconds: u64, quota_per_second: f64, width: usize) -> String {
    let peak = series.iter().copied().max().map_or(0.0, f64::from);
    let scale = Scale::new(peak, quota_per_second);
    let labels: Vec<_> = (0..=ROWS).map(|row| scale.label(row)).collect();
    let margin = labels.iter().map(String::len).max().unwrap_or(0);
    let legend = format!(" quota {}/s", number(quota_per_second));

    let room = width.saturating_sub(margin + 2 + legend.len()).max(1);
    let seconds_per_column = series.len().div_ceil(room).max(1);
    let columns: Vec<u32> = series
        .chunks(seconds_per_column)
        .filter_map(|seconds| seconds.iter().copied().max())
        .collect();

    let mut lines = Vec::new();
    for row in (1..=ROWS).rev() {
        let is_quota = row == scale.quota_row;
        let cells: String = columns
            .iter()
            .map(|&calls| match scale.eighths(calls, row) {
                0 if is_quota => QUOTA_LINE,
                eighths => BLOCKS[eighths],
            })
            .collect();
        let legend = if is_quota { legend.as_str() } else { "" };
        lines.push(format!("{:>margin$} │{cells}{legend}", labels[row]));
    }
    lines.push(format!("{:>margin$} └{}", labels[0], "─".repeat(columns.len())));
    let end = format!(" {}", duration(seconds as f64));
    let axis = columns.len().saturating_sub(1);
    lines.push(format!("{:margin$}  0{end:>axis$}", ""));
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// The vertical axis. Rows count from 1, upwards.
///
/// The quota always falls on a row's upper edge, so whatever shows above its line is over it. The
/// rows below and those above each have an even scale of their own.
struct Scale {
    quota: f64,
    top: f64,
    quota_row: usize,
}

impl Scale {
    fn new(peak: f64, quota: f64) -> Self {
        let top = peak.max(quota);
        let highest = if peak > quota { ROWS - 1 } else { ROWS };
        let quota_row = ((ROWS as f64 * quota / top).round() as usize).clamp(1, highest);
        Self { quota, top, quota_row }
    }

    fn label(&self, row: usize) -> String {
        match row {
            0 => number(0.0),
            _ if row == self.quota_row => number(self.quota),
            ROWS => number(self.top),
            _ => String::new(),
        }
    }

    /// How far `calls` fill the cell in `row`. Rounded up, so that a single call shows.
    fn eighths(&self, calls: u32, row: usize) -> usize {
        let (calls, below) = (f64::from(calls), self.quota_row as f64);
        let rows = if calls <= self.quota {
            calls / self.quota * below
        } else {
            below + (calls - self.quota) / (self.top - self.quota) * (ROWS as f64 - below)
        };
        ((rows * 8.0).ceil() as usize).saturating_sub((row - 1) * 8).min(8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_bars_against_the_quota() {
        let expected = "\
80 │ █
   │ █
   │ █
   │ █
40 │▔██▔▔▔▔▔ quota 40/s
   │ ██
   │ ██▄
   │████▁
 0 └────────
    0    8 s
";
        assert_eq!(calls_per_second(&[10, 80, 40, 15, 1, 0, 0, 0], 40.0, 80), expected);
    }

    #[test]
    fn a_spike_far_over_the_quota_leaves_its_line_at_the_quota() {
        let chart = calls_per_second(&[882, 41, 40, 0], 40.0, 80);
        let rows: Vec<_> = chart.lines().collect();
        assert_eq!([rows[0], rows[6], rows[7]], ["882 │█", "    │█▁", " 40 │███▔ quota 40/s"]);
    }

    #[test]
    fn a_long_series_fits_the_width_and_keeps_its_peak() {
        let mut series = vec![1; 1000];
        series[567] = 80;
        let chart = calls_per_second(&series, 40.0, 60);
        assert!(chart.lines().all(|line| line.chars().count() <= 60), "{chart}");
        assert_eq!(chart.lines().next().unwrap().matches('█').count(), 1, "{chart}");
        assert!(chart.ends_with("16 min 40 s\n"), "{chart}");
    }

    #[test]
    fn names_the_quota_whatever_the_input() {
        for (series, quota, width) in [(&[][..], 40.0, 80), (&[0], 0.0, 0), (&[u32::MAX], 0.25, 5)]
        {
            let chart = calls_per_second(series, quota, width);
            assert!(chart.contains(&format!("quota {quota}/s")), "{chart}");
        }
    }
}
