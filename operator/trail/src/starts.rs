//! Tells the calls of a starting process from all others.
//!
//! With IRSA or Pod Identity each process gets its own access key, so a key's first run of calls
//! is usually one pod's start.

use rustc_hash::FxHashMap;

use crate::ledger::{Call, Fingerprint};

/// A longer pause ends a start. SDKs sleep for at most this long between attempts.
const LONGEST_PAUSE: u32 = 20;
/// A run that lasts longer than this, or has calls in more seconds than that, is polling.
const LONGEST_START: u32 = 60;
const MOST_BUSY_SECONDS: u32 = 20;
/// Of a run that turns into polling, only this much is the start.
const BEFORE_POLLING: u32 = 4;

/// One key's first run of calls, in seconds since 1970.
struct Run {
    first: u32,
    last: u32,
    busy_seconds: u32,
}

pub struct Starts(FxHashMap<Fingerprint, Run>);

impl Starts {
    /// `calls` are in time order.
    pub fn find(calls: &[Call]) -> Self {
        let mut runs = FxHashMap::default();
        for &Call { key, time, .. } in calls {
            let Some(key) = key else { continue };
            let run = runs.entry(key).or_insert(Run { first: time, last: time, busy_seconds: 1 });
            if (1..=LONGEST_PAUSE).contains(&(time - run.last)) {
                run.last = time;
                run.busy_seconds += 1;
            }
        }
        for run in runs.values_mut() {
            if run.last - run.first > LONGEST_START || run.busy_seconds > MOST_BUSY_SECONDS {
                run.last = run.first + BEFORE_POLLING;
            }
        }
        Self(runs)
    }

    pub fn includes(&self, call: &Call) -> bool {
        call.key.and_then(|key| self.0.get(&key)).is_some_and(|run| call.time <= run.last)
    }
}
