//! Where released pods have lately started promptly, and so how many may be in flight there.

use rustc_hash::FxHashMap;

use super::model::Hold;
use super::queue::Group;
use crate::{Nanos, SECOND};

/// Loads are parts of a burst, in millionths.
pub(super) const WHOLE_BURST: u64 = 1_000_000;
/// An unproven site may tie up this much, which leaves the rest of the pool moving if it is slow.
const UNPROVEN_LOAD: u64 = WHOLE_BURST / 2;
/// How long a prompt start vouches for later ones.
const MEMORY: Nanos = 30 * SECOND;
/// The most by which experience shortens a hold's allowance for status lag.
const MOST_LEARNED: Nanos = 2 * SECOND;
/// How long kubelets and the scheduler may take to reconnect after an outage.
const RECONNECTING: Nanos = 20 * SECOND;
/// Clumps are counted in quarters of a pod. Past 8 pods, chance no longer evens anything out.
const MAX_CLUMP: u32 = 32;

#[derive(Default)]
struct Site {
    load: u64,
    proven_until: Nanos,
    last_release: Option<Nanos>,
    parked: Vec<Group>,
}

#[derive(Default)]
pub(super) struct Trust {
    sites: FxHashMap<u64, Site>,
    pool_proven_until: Nanos,
    wary_until: Nanos,
    /// A moving average, in thousandths, of how often a waiter is released alone on its node.
    alone: u32,
    /// By hold, the longest recent time from a release to a prompt start. It fades with each start.
    usual_lag: [Nanos; 2],
}

impl Trust {
    pub fn has_room(&self, now: Nanos, site: u64, load: u64) -> bool {
        self.sites.get(&site).is_none_or(|site| {
            site.load == 0 || now < site.proven_until || site.load + load <= UNPROVEN_LOAD
        })
    }

    /// Whether a pod released now can be expected to start promptly.
    pub fn expects_prompt(&self, now: Nanos) -> bool {
        (self.wary_until..self.pool_proven_until).contains(&now)
    }

    pub fn disrupted(&mut self, now: Nanos) {
        self.wary_until = now.saturating_add(RECONNECTING);
    }

    /// When a pod released now will be late. Where starts show quickly, a stall is noticed sooner.
    pub fn late_at(&self, now: Nanos, hold: Hold) -> Nanos {
        let usual = self.usual_lag[hold as usize];
        let learned = (usual + usual / 4).clamp(hold.prompt() - MOST_LEARNED, hold.prompt());
        now.saturating_add(if self.expects_prompt(now) { learned } else { hold.prompt() })
    }

    /// Records a start that was seen `lag` after its release, if that is known.
    pub fn started(&mut self, now: Nanos, site: u64, hold: Hold, lag: Option<Nanos>) {
        let prompt_lag = lag.filter(|&lag| lag <= hold.prompt());
        if let Some(lag) = prompt_lag {
            let usual = &mut self.usual_lag[hold as usize];
            *usual = lag.max(*usual - *usual / 64);
        }
        self.judge(now, site, prompt_lag.is_some());
    }

    /// How many waiters tend to start together on one node, in quarters.
    pub fn clump(&self) -> u32 {
        ((4_000 + self.alone / 2) / self.alone.max(1)).min(MAX_CLUMP)
    }

    pub fn park(&mut self, site: u64, group: Group) {
        self.sites.entry(site).or_default().parked.push(group);
    }

    pub fn launched(&mut self, now: Nanos, site: u64, hold: Hold, load: u64) {
        let site = self.sites.entry(site).or_default();
        site.load += load;
        let previous = site.last_release.replace(now);
        if hold == Hold::Waiter {
            let alone = previous.is_none_or(|at| now.saturating_sub(at) >= hold.spread());
            self.alone = (self.alone * 15 + if alone { 1_000 } else { 0 }) / 16;
        }
    }

    /// Records that a pod at this site started promptly, or is late.
    pub fn judge(&mut self, now: Nanos, site: u64, prompt: bool) {
        self.pool_proven_until = if prompt { now.saturating_add(MEMORY) } else { 0 };
        if let Some(site) = self.sites.get_mut(&site) {
            site.proven_until = self.pool_proven_until;
        }
    }

    /// Records that a pod at this site is stuck for reasons that say nothing about other sites.
    pub fn doubt(&mut self, site: u64) {
        if let Some(site) = self.sites.get_mut(&site) {
            site.proven_until = 0;
        }
    }

    /// Takes a pod's load off its site, and returns the groups that may now have room.
    pub fn landed(&mut self, key: u64, load: u64) -> Vec<Group> {
        let Some(site) = self.sites.get_mut(&key) else { return Vec::new() };
        site.load -= load;
        let parked = std::mem::take(&mut site.parked);
        if site.load == 0 && parked.is_empty() {
            self.sites.remove(&key);
        }
        parked
    }

    /// Forgets a site that was kept only for groups that have since left the queue.
    pub fn forget_if_idle(&mut self, key: u64) {
        if self.sites.get(&key).is_some_and(|site| site.load == 0) {
            self.sites.remove(&key);
        }
    }
}
