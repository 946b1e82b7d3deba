//! The smallest limits that would have throttled nothing, found by replaying the calls through
//! the component's buckets.

use std::ops::RangeInclusive;

use rampmeter_host::{Core, Fault, SECOND};
use rampmeter_quota::{Limit, MAX_BURST, MAX_REFILL};
use rampmeter_report::Tally;
use serde::Serialize;

const SECONDS_PER_REPLAY: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub burst: u32,
    pub refill_per_second: u32,
}

/// A burst can make up for a refill rate, so there is no single smallest pair. A figure is missing
/// if no value up to 1,000,000 would do.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Needed {
    /// With the two in about the proportion that they have now.
    #[serde(flatten)]
    pub both: Option<Size>,
    pub burst_at_current_refill: Option<u32>,
    pub refill_at_current_burst: Option<u32>,
}

impl Needed {
    pub fn find(core: &mut Core, tally: &Tally, now: Size) -> Result<Self, Fault> {
        let peak = tally.peak().map_or(1, |second| second.calls);
        let bursts = peak..=tally.calls().min(MAX_BURST.into()) as u32;
        let refills = 1..=peak.min(MAX_REFILL);
        let mut fits = |burst, refill| fits(core, tally, burst, refill);

        let in_proportion = |refill: u32| {
            let burst = u64::from(refill) * u64::from(now.burst) / u64::from(now.refill_per_second);
            burst.clamp(1, MAX_BURST.into()) as u32
        };
        let both = match least(1..=MAX_REFILL, |refill| fits(in_proportion(refill), refill))? {
            Some(refill_per_second) => least(bursts.clone(), |it| fits(it, refill_per_second))?
                .map(|burst| Size { burst, refill_per_second }),
            None => None,
        };
        Ok(Self {
            both,
            burst_at_current_refill: least(bursts, |burst| fits(burst, now.refill_per_second))?,
            refill_at_current_burst: least(refills, |refill| fits(now.burst, refill))?,
        })
    }

    pub fn is_within(&self, quota: Size) -> bool {
        self.burst_at_current_refill.is_some_and(|burst| burst <= quota.burst)
    }
}

fn fits(core: &mut Core, tally: &Tally, burst: u32, refill: u32) -> Result<bool, Fault> {
    // The core rounds a token's refill time up to whole nanoseconds, which would put answers off
    // by one. So the bucket gets a rate that divides a second, and the clock is scaled to match.
    let bucket = core.bucket(Limit::new(burst, MAX_REFILL).into())?;
    let one_second = SECOND / u64::from(MAX_REFILL) * u64::from(refill);
    let mut all_granted = true;
    for seconds in tally.seconds().chunks(SECONDS_PER_REPLAY) {
        let (times, costs): (Vec<_>, Vec<_>) =
            seconds.iter().map(|it| (it.at * one_second, it.calls)).unzip();
        all_granted = core.take_many(bucket, &times, &costs)?.iter().all(|&wait| wait == 0);
        if !all_granted {
            break;
        }
    }
    core.drop_bucket(bucket)?;
    Ok(all_granted)
}

/// The least value that is enough, given that any larger one is too.
fn least(
    range: RangeInclusive<u32>,
    mut is_enough: impl FnMut(u32) -> Result<bool, Fault>,
) -> Result<Option<u32>, Fault> {
    let ((mut low, mut high), mut found) = (range.into_inner(), None);
    while low <= high {
        let middle = low.midpoint(high);
        if is_enough(middle)? {
            (found, high) = (Some(middle), middle - 1);
        } else {
            low = middle + 1;
        }
    }
    Ok(found)
}
