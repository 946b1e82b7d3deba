//! One bucket as the scheduler sees it.
//!
//! A release is not a call. So a released pod first *reserves* its tokens, and they are spent only
//! once its calls are over. Whenever those calls come in between, the bucket has room for them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rampmeter_quota::Limit;
use rustc_hash::FxHashMap;

use super::derate;
use super::model::{Hold, Level, Profile};
use crate::limiter::{FULL_PACE, stretch};
use crate::{Backoff, Bucket, Limiter, MILLISECOND, Nanos, Quota, SECOND};

/// The most refill time that a pod costing more than the whole burst can owe.
const MAX_DEBT: Nanos = 60 * SECOND;
/// Releases this far apart call in different clock seconds, if the pods start promptly.
const CLOCK_SECOND: Nanos = 1_250 * MILLISECOND;
/// Timers fire late. Counting from when they were due keeps that from slowing the pace.
const TIMER_SLACK: Nanos = 10 * MILLISECOND;
/// From this clump on, in quarters of a pod, waiters are crowded on one node or two.
const CROWDED: u32 = 28;
/// How much longer the kubelet's tick can take on such a node.
const BUSY_TICK: Nanos = 200 * MILLISECOND;
const MAX_REMEMBERED_PACINGS: usize = 4_096;

/// How pods of one kind are paced on one bucket.
#[derive(Clone, Copy)]
pub(super) struct Pacing {
    /// The time between releases in a long queue.
    pub gap: Nanos,
    /// How long a pod that is expected to be prompt reserves its tokens.
    pub reserve_for: Nanos,
    /// The gap counts on delays being independent, so it has to be kept even in a short queue.
    statistical: bool,
    /// The bucket is deep enough to wait for every start to be seen, at no cost in pace.
    pub can_await_start: bool,
}

pub(super) struct Meter {
    pub name: String,
    /// Tokens that queued pods need.
    pub wanted: u64,
    limit: Limit,
    limiter: Limiter,
    reserved: u64,
    /// When reservations turn into spent tokens.
    settlements: BinaryHeap<Reverse<(Nanos, u64)>>,
    /// Caps what unpaced calls can take at half the refill, so they cannot starve the queue.
    unpaced_allowance: Bucket,
    next_even_release: Nanos,
    /// A statistical pace binds everyone until the calls that it was chosen for are over.
    cautious_pace: (u64, Nanos),
    last_second: VecDeque<(Nanos, u64)>,
    last_second_total: u64,
    pacings: FxHashMap<(u64, u64), Pacing>,
}

impl Meter {
    pub fn new(name: String, limit: Limit, bucket: Bucket) -> Self {
        Self {
            name,
            wanted: 0,
            limit,
            limiter: Limiter::new(bucket),
            reserved: 0,
            settlements: BinaryHeap::new(),
            unpaced_allowance: Bucket::full(bucket.quota().halved()),
            next_even_release: 0,
            cautious_pace: (FULL_PACE, 0),
            last_second: VecDeque::new(),
            last_second_total: 0,
            pacings: FxHashMap::default(),
        }
    }

    /// Keeps the tokens and what is about to be spent, and forgets the queue's part.
    pub fn reconfigure(&mut self, now: Nanos, limit: Limit, quota: Quota) {
        self.limit = limit;
        self.limiter.set_quota(now, quota);
        self.unpaced_allowance.set_quota(now, quota.halved());
        self.pacings.clear();
        self.wanted = 0;
        self.reserved = self.settlements.iter().map(|Reverse((_, tokens))| tokens).sum();
    }

    pub fn quota(&self) -> Quota {
        self.limiter.bucket.quota()
    }

    /// `clump` is how many pods tend to start together on one node, in quarters.
    pub fn pacing(&mut self, profile: &Profile, tokens: u32, clump: u32) -> Pacing {
        // Gated pods have no node yet, so nothing says that their delays are independent.
        let clump = if profile.hold == Hold::Waiter { clump } else { 0 };
        if self.pacings.len() > MAX_REMEMBERED_PACINGS {
            self.pacings.clear();
        }
        let (quota, limit) = (self.quota(), self.limit);
        let key = (u64::from(tokens) << 32 | u64::from(clump), profile.call_window);
        *self.pacings.entry(key).or_insert_with(|| {
            let spread = start_spread(quota, limit, profile.hold, tokens, clump);
            Pacing::new(quota, profile, tokens, clump, spread)
        })
    }

    /// Spends the reservations whose calls are over.
    pub fn settle(&mut self, now: Nanos) {
        while let Some(&Reverse((at, tokens))) = self.settlements.peek()
            && at <= now
        {
            self.settlements.pop();
            self.reserved -= tokens;
            let (quota, pace) = (self.quota(), self.limiter.pace(at));
            let tokens = tokens as u32;
            let within = tokens.min(quota.burst());
            let slowdown = stretch(quota.refill_time(within), pace) - quota.refill_time(within);
            let debt = quota.refill_time(tokens - within).saturating_add(slowdown).min(MAX_DEBT);
            self.limiter.bucket.charge(at, within);
            self.limiter.bucket.spend(at, debt);
        }
        while let Some(&(at, tokens)) = self.last_second.front()
            && at.saturating_add(CLOCK_SECOND) <= now
        {
            self.last_second.pop_front();
            self.last_second_total -= tokens;
        }
    }

    /// No release of `tokens` is possible before this, while `claimed` more are kept for others.
    /// `Nanos::MAX` means that it takes news of a released pod.
    pub fn ready_at(&self, tokens: u32, claimed: u64) -> Nanos {
        let burst = u64::from(self.quota().burst());
        let own = u64::from(tokens).min(burst).saturating_add(claimed);
        let needed = own.saturating_add(self.reserved);
        let mut ready = if needed <= burst {
            self.limiter.bucket.holds_at(self.quota().refill_time(needed as u32))
        } else {
            self.settlements.peek().map_or(Nanos::MAX, |&Reverse((at, _))| at)
        };
        if let Some(&(oldest, _)) = self.last_second.front()
            && self.last_second_total.saturating_add(own) > u64::from(self.limit.burst)
        {
            ready = ready.max(oldest.saturating_add(CLOCK_SECOND));
        }
        ready.max(self.next_even_release)
    }

    /// Records a release. Its tokens stay reserved until [`Meter::settle_at`] says otherwise.
    pub fn release(&mut self, now: Nanos, profile: &Profile, tokens: u32, pacing: Pacing) {
        self.reserve(tokens);
        if self.guards_clock_seconds() {
            self.last_second.push_back((now, tokens.into()));
            self.last_second_total += u64::from(tokens);
        }

        let refill_time = self.quota().refill_time(tokens);
        let (mut pace, until) = self.cautious_pace;
        if now >= until {
            pace = FULL_PACE;
        }
        if pacing.statistical {
            let own = refill_time.saturating_mul(FULL_PACE).div_ceil(pacing.gap);
            if own <= pace {
                let spread = profile.hold.spread().saturating_add(profile.call_window);
                self.cautious_pace = (own, now.saturating_add(spread));
            }
        }
        let more_than_a_second =
            self.limit.counted_per_second && self.wanted > u64::from(self.quota().burst());
        if pacing.statistical || pace < FULL_PACE || more_than_a_second {
            let gap = pacing.gap.max(stretch(refill_time, pace));
            let gap = stretch(gap, self.limiter.pace(now)).min(MAX_DEBT);
            let due = self.next_even_release.max(now.saturating_sub(TIMER_SLACK));
            self.next_even_release = due.saturating_add(gap);
        }
    }

    /// A share of 100% asks for all that a bucket allows. Any less also keeps each clock second
    /// within the account's whole quota, in case the service counts that way.
    fn guards_clock_seconds(&self) -> bool {
        self.limit.counted_per_second && self.limit.share_percent < 100
    }

    pub fn reserve(&mut self, tokens: u32) {
        self.reserved += u64::from(tokens);
    }

    pub fn cancel(&mut self, tokens: u32) {
        self.reserved -= u64::from(tokens);
    }

    /// Has reserved tokens spent at `time`.
    pub fn settle_at(&mut self, time: Nanos, tokens: u32) {
        self.settlements.push(Reverse((time, tokens.into())));
    }

    pub fn spend_unpaced(&mut self, now: Nanos, tokens: u32) {
        let tokens = tokens.min(self.unpaced_allowance.tokens(now));
        self.unpaced_allowance.charge(now, tokens);
        self.limiter.bucket.charge(now, tokens);
    }

    pub fn throttled(&mut self, now: Nanos, sent_at: Nanos, backoff: &Backoff, seed: u64) {
        self.limiter.throttled(now, sent_at, backoff, seed);
    }

    /// The time between releases in a long queue, with every rule counted in.
    pub fn steady_gap(&self, now: Nanos, tokens: u32, pacing: Pacing) -> Nanos {
        let per_second = u64::from(self.limit.burst / tokens.max(1)).max(1);
        let guard = if self.guards_clock_seconds() { CLOCK_SECOND / per_second } else { 0 };
        stretch(pacing.gap, self.limiter.pace(now)).max(guard)
    }

    /// When a queue that needs `work` of refill time will be through.
    pub fn drained_in(&self, now: Nanos, work: Nanos) -> Nanos {
        let reserved = self.quota().interval().saturating_mul(self.reserved);
        let full_in = self.limiter.bucket.full_at().saturating_sub(now);
        work.saturating_add(reserved)
            .saturating_add(full_in)
            .saturating_sub(self.quota().capacity())
    }

    pub fn level(&self, now: Nanos) -> Level {
        Level {
            available: u64::from(self.limiter.bucket.tokens(now)).saturating_sub(self.reserved)
                as u32,
            reserved: self.reserved,
            wanted: self.wanted,
            pace: self.limiter.pace(now) as u32,
        }
    }
}

/// How much the delay from a release to a start may vary. Even a busy node's slow tick must fit the
/// account's whole quota, for which a smaller share has often left room already.
fn start_spread(quota: Quota, limit: Limit, hold: Hold, tokens: u32, clump: u32) -> Nanos {
    let (usual, busy) = (hold.spread(), hold.spread() + BUSY_TICK);
    match Quota::new(Limit { share_percent: 100, ..limit }) {
        Ok(whole) if clump >= CROWDED => {
            let gap = derate::certain_gap(whole, tokens.min(quota.burst()), busy);
            derate::covered_spread(quota, tokens, gap).clamp(usual, busy)
        }
        _ => usual,
    }
}

impl Pacing {
    fn new(quota: Quota, profile: &Profile, tokens: u32, clump: u32, start_spread: Nanos) -> Self {
        let within = tokens.min(quota.burst());
        let refill_time = quota.refill_time(within);
        let best_gap = |group: f64, spread: Nanos| {
            let certain = derate::certain_gap(quota, within, spread);
            if certain == refill_time || group == 0.0 {
                return certain;
            }
            match derate::likely_pace(quota, f64::from(within) * group, spread) {
                0 => certain,
                pace => certain.min(stretch(refill_time, pace)),
            }
        };
        let spread = start_spread.saturating_add(profile.call_window);
        // A call window is an upper bound, so the pods may also all call the moment they start.
        let mut gap = best_gap(f64::from(clump) / 4.0, start_spread);
        if profile.call_window > 0 {
            gap = gap.max(best_gap(1.0, spread));
        }
        let statistical = gap < derate::certain_gap(quota, within, spread);
        let seen_within = profile.hold.prompt().saturating_add(profile.call_window);
        Self {
            gap: gap.saturating_add(quota.refill_time(tokens - within).min(MAX_DEBT)),
            reserve_for: if statistical {
                derate::covered_spread(quota, within, gap)
            } else {
                spread
            },
            statistical,
            can_await_start: derate::certain_gap(quota, within, seen_within) == refill_time,
        }
    }
}
