//! The record of calls, and the figures that tests judge it by.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use super::{Quotas, Verdict};

/// One judged call.
#[derive(Clone, Debug)]
pub struct Call {
    /// On the account's clock.
    pub at: Duration,
    pub action: String,
    pub region: String,
    pub caller: String,
    pub access_key: String,
    pub user_agent: String,
    pub verdict: Verdict,
}

/// The figures of a set of calls. Without calls, all are zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub calls: usize,
    pub throttled: usize,
    pub throttled_by_counter: usize,
    pub first: Duration,
    pub last: Duration,
    /// Calls in each clock second, from the first call's to the last's.
    pub per_second: Vec<u32>,
    /// The least time in which the tightest quota allows these calls: (calls - burst) / rate.
    pub bound: Duration,
}

impl Summary {
    pub(super) fn new(calls: &[&Call], quotas: &Quotas) -> Self {
        let times = || calls.iter().map(|call| call.at);
        let (Some(first), Some(last)) = (times().min(), times().max()) else {
            return Self::default();
        };
        let second = |at: Duration| (at.as_secs() - first.as_secs()) as usize;
        let mut per_second = vec![0; second(last) + 1];
        for at in times() {
            per_second[second(at)] += 1;
        }
        Self {
            calls: calls.len(),
            throttled: calls.iter().filter(|call| call.verdict.throttled).count(),
            throttled_by_counter: calls
                .iter()
                .filter(|call| call.verdict.throttled_by_counter)
                .count(),
            first,
            last,
            per_second,
            bound: bound(calls, quotas),
        }
    }

    /// From the first call to the last.
    pub fn span(&self) -> Duration {
        self.last - self.first
    }
}

fn bound(calls: &[&Call], quotas: &Quotas) -> Duration {
    let mut longest = Duration::ZERO;
    for quota in quotas.iter() {
        let mut by_region = HashMap::<&str, usize>::new();
        for call in calls.iter().filter(|call| quota.covers(&call.action)) {
            *by_region.entry(&call.region).or_default() += 1;
        }
        longest =
            by_region.into_values().map(|calls| quota.bound(calls)).fold(longest, Duration::max);
    }
    longest
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} calls in {:.1?} (bound {:.1?}), {} throttled, {} by a per-second counter",
            self.calls,
            self.span(),
            self.bound,
            self.throttled,
            self.throttled_by_counter
        )
    }
}
