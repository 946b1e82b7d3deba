//! Calls counted by the second, and the same in few enough steps to draw.

use std::ops::RangeInclusive;

use serde::Serialize;

use crate::chart;

const MAX_STEPS: u64 = 600;

/// A second in which something called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Second {
    pub at: u64,
    /// Throttled ones included.
    pub calls: u32,
    pub throttled: u32,
}

/// Keeps only the seconds that had calls, so a quiet year costs nothing.
#[derive(Clone, Debug, Default)]
pub struct Tally(Vec<Second>);

impl Tally {
    /// Calls must be recorded in time order.
    pub fn record(&mut self, at: u64, throttled: bool) {
        match self.0.last_mut() {
            Some(last) if last.at == at => {
                last.calls += 1;
                last.throttled += u32::from(throttled);
            }
            _ => self.0.push(Second { at, calls: 1, throttled: throttled.into() }),
        }
    }

    pub fn seconds(&self) -> &[Second] {
        &self.0
    }

    pub fn calls(&self) -> u64 {
        self.0.iter().map(|second| u64::from(second.calls)).sum()
    }

    pub fn throttled(&self) -> u64 {
        self.0.iter().map(|second| u64::from(second.throttled)).sum()
    }

    /// The first of the busiest seconds.
    pub fn peak(&self) -> Option<Second> {
        self.0.iter().rev().max_by_key(|second| second.calls).copied()
    }

    pub fn timeline(&self, span: RangeInclusive<u64>) -> Timeline {
        let seconds = span.end() - span.start() + 1;
        let step_seconds = seconds.div_ceil(MAX_STEPS);
        let steps = seconds.div_ceil(step_seconds) as usize;
        let mut timeline = Timeline {
            step_seconds,
            calls: vec![0; steps],
            throttled: vec![0; steps],
            peak_per_second: vec![0; steps],
        };
        for second in self.0.iter().filter(|second| span.contains(&second.at)) {
            let step = ((second.at - span.start()) / step_seconds) as usize;
            timeline.calls[step] += u64::from(second.calls);
            timeline.throttled[step] += u64::from(second.throttled);
            timeline.peak_per_second[step] = timeline.peak_per_second[step].max(second.calls);
        }
        timeline
    }
}

/// Each list has one entry for each step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    pub step_seconds: u64,
    pub calls: Vec<u64>,
    pub throttled: Vec<u64>,
    pub peak_per_second: Vec<u32>,
}

impl Timeline {
    pub fn seconds(&self) -> u64 {
        self.step_seconds * self.calls.len() as u64
    }

    pub fn chart(&self, quota_per_second: f64) -> String {
        chart::peaks(&self.peak_per_second, self.seconds(), quota_per_second, crate::width())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_timeline_keeps_every_call_and_the_peak() {
        let mut tally = Tally::default();
        for (at, throttled) in [(100, false), (101, false), (101, true), (6_099, true)] {
            tally.record(at, throttled);
        }
        let timeline = tally.timeline(100..=6_099);
        assert_eq!((timeline.step_seconds, timeline.seconds()), (10, 6_000));
        assert_eq!((timeline.calls[0], timeline.peak_per_second[0]), (3, 2));
        assert_eq!((timeline.throttled[0], timeline.throttled[599]), (1, 1));
        assert_eq!(tally.peak(), Some(Second { at: 101, calls: 2, throttled: 1 }));
    }
}
