//! Which nodes are busy setting up waiters. Pods start late and together there, well before a late
//! start shows in any status.

use std::num::NonZeroU64;

use rustc_hash::FxHashMap;

use crate::pod::{Facts, Stage};

/// This many waiters keep a two-core node busy for longer than the starts of gated pods may vary.
const BUSY_FROM: u32 = 4;

#[derive(Default)]
pub struct Nodes {
    /// By node, the held pods whose waiter does not run yet.
    setting_up: FxHashMap<NonZeroU64, u32>,
}

impl Nodes {
    pub fn add(&mut self, pod: &Facts) {
        if let Some(node) = being_set_up_on(pod) {
            *self.setting_up.entry(node).or_default() += 1;
        }
    }

    pub fn remove(&mut self, pod: &Facts) {
        let Some(node) = being_set_up_on(pod) else { return };
        if let Some(count @ 2..) = self.setting_up.remove(&node) {
            self.setting_up.insert(node, count - 1);
        }
    }

    pub fn is_busy(&self, node: NonZeroU64) -> bool {
        self.setting_up.get(&node).is_some_and(|&count| count >= BUSY_FROM)
    }
}

fn being_set_up_on(pod: &Facts) -> Option<NonZeroU64> {
    pod.node.filter(|_| pod.stage == Stage::Blocked)
}
