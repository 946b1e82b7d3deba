//! The order in which pods get their turn.
//!
//! The queue is a tree: priority, then lane (the set of buckets drawn on), namespace, workload,
//! site and pod. Lanes, namespaces and workloads take fair turns by self-clocked fair queueing:
//! each has a tag that grows with the tokens it is given, and the lowest tag goes next. Sites and
//! pods go by age. A workload that this order neglects for minutes gets a turn out of order. Every
//! operation costs O(log n).

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;
use slab::Slab;

use super::model::{Pod, Profile};
use crate::{Nanos, SECOND};

const ROOT: usize = 0;
/// A lane that other buckets held up may catch up by this much refill time, and no more.
const MAX_ARREARS: Nanos = 2 * SECOND;
/// Well within a Deployment's default progress deadline of 600 s.
const NEGLECT: Nanos = 240 * SECOND;
/// A neglected workload that cannot use its turn for this long makes way for the next one.
const OFFER: Nanos = 30 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tier {
    Root,
    Priority,
    Lane,
    Namespace,
    Workload,
    Site,
}

struct Node {
    tier: Tier,
    parent: usize,
    key: u64,
    /// Its place in the parent's order.
    tag: u64,
    /// The tag of the child that was served last.
    clock: u64,
    /// The children that have a pod to offer, as tag and index. A site holds age and pod id.
    order: BTreeSet<(u64, u64)>,
    children: u32,
    listed: bool,
    /// For a workload: when it counts as neglected.
    neglected_at: Nanos,
    /// For a workload: the time of its one entry in the checkups that counts.
    checkup: Nanos,
}

/// The pods of one workload at one site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Group(usize);

pub(super) struct Queue {
    nodes: Slab<Node>,
    index: FxHashMap<(u64, u64), usize>,
    /// Workloads by when to see whether they are neglected. Entries may be out of date.
    checkups: BinaryHeap<Reverse<(Nanos, u64)>>,
    /// Since when the first of those has been offered a turn.
    offered_at: Option<Nanos>,
    /// Neglected workloads get every other turn at most, so that priority still counts.
    favoured_last: bool,
}

impl Queue {
    pub fn new() -> Self {
        let mut nodes = Slab::new();
        nodes.insert(Node::new(Tier::Root, ROOT, 0, 0));
        Self {
            nodes,
            index: FxHashMap::default(),
            checkups: BinaryHeap::new(),
            offered_at: None,
            favoured_last: false,
        }
    }

    /// The group that pods of this profile and site join. Push a pod to it before anything else.
    /// `weight` is one pod's cost, as refill time.
    pub fn group(&mut self, now: Nanos, profile: &Profile, site: u64, weight: Nanos) -> Group {
        let rank = (i64::from(i32::MAX) - i64::from(profile.priority)) as u64;
        let lane = profile.draws.iter().fold(0, |set, draw| set | 1 << draw.bucket);
        let path = [
            (Tier::Priority, rank),
            (Tier::Lane, lane),
            (Tier::Namespace, profile.namespace),
            (Tier::Workload, profile.workload),
            (Tier::Site, site),
        ];
        Group(path.into_iter().fold(ROOT, |parent, (tier, key)| {
            *self.index.entry((parent as u64, key)).or_insert_with(|| {
                self.nodes[parent].children += 1;
                // Paying for the first turn in advance keeps newcomers from starving the others.
                let turn = self.nodes[parent].clock.saturating_add(weight);
                let tag = if tier == Tier::Priority { key } else { turn };
                let neglected_at = now.saturating_add(NEGLECT);
                let index = self.nodes.insert(Node {
                    neglected_at,
                    checkup: neglected_at,
                    ..Node::new(tier, parent, key, tag)
                });
                if tier == Tier::Workload {
                    self.checkups.push(Reverse((neglected_at, index as u64)));
                }
                index
            })
        }))
    }

    pub fn push(&mut self, Group(group): Group, pod: Pod) {
        let node = &mut self.nodes[group];
        let is_new = node.order.is_empty();
        node.order.insert((pod.created, pod.id));
        if is_new {
            self.list(group);
        } else if node.listed && pod.created < node.tag {
            self.retag(group, pod.created);
        }
    }

    pub fn remove(&mut self, Group(group): Group, pod: Pod) {
        let node = &mut self.nodes[group];
        node.order.remove(&(pod.created, pod.id));
        match node.order.first() {
            // Sites whose pods are equally old take turns, since one node starts its pods together.
            Some(&(oldest, _)) => {
                let behind_its_peers = node.tag.saturating_add(1);
                self.retag(group, oldest.max(behind_its_peers));
            }
            None => {
                self.unlist(group);
                self.prune(group);
            }
        }
    }

    /// Moves the group's workload, namespace and lane back by one pod's `weight`.
    pub fn charge(&mut self, now: Nanos, Group(group): Group, weight: Nanos) {
        let mut index = self.nodes[group].parent;
        let neglected_at = &mut self.nodes[index].neglected_at;
        self.favoured_last = std::mem::replace(neglected_at, now.saturating_add(NEGLECT)) <= now;
        while self.nodes[index].tier != Tier::Priority {
            let Node { tier, parent, tag, children, .. } = self.nodes[index];
            // A lane stands for all of its namespaces, and gets a turn for each.
            let step = if tier == Tier::Lane { weight / u64::from(children) } else { weight };
            let parent_node = &mut self.nodes[parent];
            parent_node.clock = parent_node.clock.max(tag);
            if parent_node.children > 1 {
                let caught_up = tag.max(parent_node.clock.saturating_sub(MAX_ARREARS));
                self.retag(index, caught_up.saturating_add(step));
            }
            index = parent;
        }
    }

    /// Passes over a group until [`Queue::unpark`].
    pub fn park(&mut self, Group(group): Group) {
        self.unlist(group);
    }

    /// A group that has emptied since it was parked is ignored.
    pub fn unpark(&mut self, Group(group): Group) {
        if self.nodes.get(group).is_some_and(|node| node.tier == Tier::Site) {
            self.list(group);
        }
    }

    /// The next pod of the workload that has gone longest without a turn, if that is too long.
    fn neglected(&mut self, now: Nanos) -> Option<u64> {
        while let Some(&Reverse((due, index))) = self.checkups.peek()
            && due < now
        {
            let workload = self
                .nodes
                .get(index as usize)
                .filter(|it| it.tier == Tier::Workload && it.checkup == due);
            let next_checkup = match workload {
                Some(it) if it.neglected_at >= now => Some(it.neglected_at),
                Some(it)
                    if it.listed
                        && now.saturating_sub(*self.offered_at.get_or_insert(now)) < OFFER =>
                {
                    return self.first_pod(index, 2).filter(|_| !self.favoured_last);
                }
                Some(_) => Some(now.saturating_add(NEGLECT)),
                None => None,
            };
            self.checkups.pop();
            if let Some(due) = next_checkup {
                self.nodes[index as usize].checkup = due;
                self.checkups.push(Reverse((due, index)));
            }
            self.offered_at = None;
        }
        None
    }

    /// Adds the next pod of each lane, in the order of their turns.
    pub fn heads(&mut self, now: Nanos, heads: &mut Vec<u64>) {
        let favoured = self.neglected(now);
        heads.extend(favoured);
        for &(_, priority) in &self.nodes[ROOT].order {
            for &(_, lane) in &self.nodes[priority as usize].order {
                heads.extend(self.first_pod(lane, 4).filter(|&id| Some(id) != favoured));
            }
        }
    }

    fn first_pod(&self, index: u64, tiers_below: usize) -> Option<u64> {
        (0..tiers_below)
            .try_fold(index, |index, _| Some(self.nodes[index as usize].order.first()?.1))
    }

    fn list(&mut self, mut index: usize) {
        while index != ROOT && !self.nodes[index].listed {
            let parent = self.nodes[index].parent;
            let clock = self.nodes[parent].clock;
            let node = &mut self.nodes[index];
            node.listed = true;
            node.tag = match (node.tier, node.order.first()) {
                (Tier::Site, Some(&(oldest, _))) => oldest,
                _ => node.tag.max(clock),
            };
            let entry = (node.tag, index as u64);
            self.nodes[parent].order.insert(entry);
            index = parent;
        }
    }

    fn unlist(&mut self, mut index: usize) {
        while index != ROOT && self.nodes[index].listed {
            self.nodes[index].listed = false;
            let Node { parent, tag, .. } = self.nodes[index];
            self.nodes[parent].order.remove(&(tag, index as u64));
            if !self.nodes[parent].order.is_empty() {
                break;
            }
            index = parent;
        }
    }

    fn retag(&mut self, index: usize, new_tag: u64) {
        let Node { parent, tag, listed, .. } = self.nodes[index];
        // An only child is first whatever its tag.
        if self.nodes[parent].children == 1 {
            return;
        }
        self.nodes[index].tag = new_tag;
        if listed {
            let order = &mut self.nodes[parent].order;
            order.remove(&(tag, index as u64));
            order.insert((new_tag, index as u64));
        }
    }

    fn prune(&mut self, mut index: usize) {
        while index != ROOT && self.nodes[index].children == 0 {
            let Node { parent, key, .. } = self.nodes.remove(index);
            self.index.remove(&(parent as u64, key));
            self.nodes[parent].children -= 1;
            index = parent;
        }
    }
}

impl Node {
    fn new(tier: Tier, parent: usize, key: u64, tag: u64) -> Self {
        Self {
            tier,
            parent,
            key,
            tag,
            clock: 0,
            order: BTreeSet::new(),
            children: 0,
            neglected_at: 0,
            checkup: 0,
            listed: false,
        }
    }
}
