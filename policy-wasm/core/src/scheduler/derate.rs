//! How much slower than the refill rate pods must go when their calls come after varying delays.

use crate::limiter::FULL_PACE;
use crate::{Nanos, Quota};

/// The bound below must put the chance of an overflow under e^-TAIL. The simulation in
/// `tests/spread.rs` checks that this throttles fewer than 1 call in 10,000.
const TAIL: f64 = 9.5;
/// Window lengths tried between zero and the whole spread.
const WINDOWS: u32 = 24;

/// The least gap between releases of `cost` tokens that is safe for any delays within `spread`.
pub(super) fn certain_gap(quota: Quota, cost: u32, spread: Nanos) -> Nanos {
    let (fitting, shortfall) = fit(quota, cost);
    (spread.saturating_add(shortfall) / fitting).max(quota.refill_time(cost))
}

/// The inverse of [`certain_gap`]: the widest spread for which `gap` is certain.
pub(super) fn covered_spread(quota: Quota, cost: u32, gap: Nanos) -> Nanos {
    let (fitting, shortfall) = fit(quota, cost);
    gap.saturating_mul(fitting).saturating_sub(shortfall)
}

/// How many pods a full bucket holds, and the refill time that one more would need.
fn fit(quota: Quota, cost: u32) -> (u64, Nanos) {
    let cost = cost.clamp(1, quota.burst());
    (u64::from(quota.burst() / cost), quota.refill_time(cost - quota.burst() % cost))
}

/// The fastest pace at which evenly spaced groups of `tokens`, each delayed independently within
/// `spread`, almost never overflow the bucket. Zero if there is none.
pub(super) fn likely_pace(quota: Quota, tokens: f64, spread: Nanos) -> u64 {
    // In groups: room beside the one that arrives, and what the bucket regains within the spread.
    let room = f64::from(quota.burst()) / tokens - 1.0;
    let refill = spread as f64 / (quota.interval() as f64 * tokens);
    if room < 1.0 {
        return 0;
    }
    let (mut safe, mut too_fast) = (0, FULL_PACE + 1);
    while too_fast - safe > 1 {
        let pace = (safe + too_fast) / 2;
        if overflow_is_rare(room, refill, refill * pace as f64 / FULL_PACE as f64) {
            safe = pace;
        } else {
            too_fast = pace;
        }
    }
    safe
}

/// Applies Bennett's tail bound to the arrivals in windows of every length.
fn overflow_is_rare(room: f64, refill: f64, releases: f64) -> bool {
    let mut part = 1.0;
    (0..WINDOWS).all(|_| {
        let excess = room + (refill - releases) * part;
        let variance = releases * part * (1.0 - part + part * part / 3.0);
        // Arrivals in a short window are skewed like a Poisson count, in a long one not at all.
        let skew = f64::max(1.0 - 2.0 * part, 0.05);
        let ratio = excess * skew / variance;
        part *= 0.75;
        variance / (skew * skew) * ((1.0 + ratio) * (1.0 + ratio).ln() - ratio) >= TAIL
    })
}
