//! The pacing engine: what the cluster shows goes in, and the writes to make come out.
//!
//! It does no I/O and reads no clock, so tests run it in virtual time. Every replica keeps one up
//! to date, to admit pods and to be ready to take over. Only the leader's gives commands.
//!
//! A pod's way through: [`intake`] decides how to hold it, [`sighting`] follows it on the watch,
//! [`duty`] queues it with the wasm core in [`pools`] and frees it, and [`report`] sums it all up.

mod backlog;
mod command;
mod conditions;
mod duty;
mod guest;
mod intake;
mod nodes;
mod pools;
mod report;
mod sighting;
mod survey;
mod tracked;

use std::collections::{BTreeMap, BTreeSet};

use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::{Fault, MILLISECOND, Nanos, Program};
use rustc_hash::FxHashMap;

pub use self::command::{Command, Note, PodRef, PodWrite, Subject};
use self::guest::Guest;
pub use self::intake::{Applicant, Ticket};
use self::nodes::Nodes;
use self::pools::Pools;
pub use self::report::Report;
pub use self::sighting::Source;
pub use self::survey::HeldPod;
use self::tracked::{Observation, PodId, Standing, Tracked};
use crate::catalog::{Catalog, Labels};
use crate::metrics::Metrics;

pub struct Setup {
    pub program: Program,
    /// Takes over if `program` is a user's own and fails.
    pub fallback: Option<Program>,
    pub waiter_image: String,
    /// No operator will be there later, so grants are to hold for every run of a waiter.
    pub farewell: bool,
    pub seed: u64,
}

#[derive(Debug, Default)]
pub struct Tick {
    pub commands: Vec<Command>,
    /// When to tick again, unless something happens first.
    pub wake_at: Option<Nanos>,
}

pub struct Engine {
    catalog: Catalog,
    pools: Pools,
    pods: FxHashMap<PodId, Box<Tracked>>,
    nodes: Nodes,
    timers: BTreeSet<(Nanos, PodId)>,
    leading: bool,
    farewell: bool,
    waiter_image: String,
    /// Why the waiter does not work, by namespace and policy.
    broken_waiters: BTreeMap<(String, String), String>,
    /// Namespaces whose pods have to be listed again, because a selector changed.
    census_due: BTreeSet<String>,
    commands: Vec<Command>,
    /// Counts changes that a report could show.
    revision: u64,
    metrics: Metrics,
}

impl Engine {
    pub fn new(now: Nanos, setup: Setup, metrics: Metrics) -> Self {
        Self {
            catalog: Catalog::default(),
            pools: Pools::new(Guest::new(now, setup.program, setup.fallback, setup.seed)),
            pods: FxHashMap::default(),
            nodes: Nodes::default(),
            timers: BTreeSet::new(),
            leading: false,
            farewell: setup.farewell,
            waiter_image: setup.waiter_image,
            broken_waiters: BTreeMap::new(),
            census_due: BTreeSet::new(),
            commands: Vec::new(),
            revision: 0,
            metrics,
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn is_leading(&self) -> bool {
        self.leading
    }

    pub fn set_leading(&mut self, now: Nanos, leading: bool) {
        if leading != self.leading {
            self.leading = leading;
            self.metrics.leader.set(leading.into());
            self.begin_term(now);
        }
    }

    /// Nobody knows what was spent just before, so a term begins with empty buckets.
    fn begin_term(&mut self, now: Nanos) {
        self.pools.restart(now);
        self.commands.clear();
        self.revisit(
            now,
            |_| true,
            |_, pod| {
                pod.standing = Standing::Idle;
                if let Observation::Pending(_) = pod.observation {
                    pod.observation = Observation::None;
                }
            },
        );
    }

    pub fn set_policy(
        &mut self,
        now: Nanos,
        namespace: &str,
        name: &str,
        policy: Option<ThrottlePolicy>,
    ) {
        let old = self.catalog.set_policy(namespace, name, policy);
        let new = self.catalog.policy(namespace, name);
        self.revision += 1;
        if old.as_ref().map(|it| &it.spec) != new.map(|it| &it.spec) {
            // An edit is how users ask for the waiter to be tried again.
            let key = (namespace.to_owned(), name.to_owned());
            match new
                .and_then(|policy| conditions::recorded_waiter_failure(policy, &self.waiter_image))
            {
                Some(failure) => self.broken_waiters.insert(key, failure),
                None => self.broken_waiters.remove(&key),
            };
            self.census_due.insert(namespace.to_owned());
            self.revisit(now, |pod| pod.terms.is_of(namespace, name), |_, _| {});
        }
    }

    pub fn set_pool(&mut self, now: Nanos, name: &str, pool: Option<QuotaPool>) {
        let deleted = pool.is_none();
        self.catalog.set_pool(name, pool);
        self.revision += 1;
        // Pods that are already held drain at a deleted pool's pace. `sweep` catches up afterwards.
        if !deleted {
            self.reconfigure(now, name);
            self.revisit(now, |pod| pod.terms.stamp.provisional, |_, _| {});
        }
    }

    fn reconfigure(&mut self, now: Nanos, name: &str) {
        if self.pools.configure(now, name, self.catalog.buckets_or_default(name)) {
            self.revisit(
                now,
                |pod| pod.terms.stamp.pool == name,
                |engine, pod| {
                    pod.terms = engine.pools.terms(&engine.catalog, pod.terms.basis.clone());
                    pod.counted = None;
                    pod.standing = pod.standing.forgotten_by_core();
                },
            );
        }
    }

    pub fn set_namespace(&mut self, name: &str, labels: Option<Labels>) {
        self.catalog.set_namespace(name, labels);
        self.revision += 1;
    }

    /// Lets go of what no pod needs any more. Call it now and then.
    pub fn sweep(&mut self, now: Nanos) {
        for name in self.pools.sweep(&self.catalog, now) {
            self.reconfigure(now, &name);
        }
    }

    /// Namespaces whose pods should be listed and shown to [`Engine::pod_seen`] as a census.
    pub fn take_census_due(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.census_due)
    }

    /// Treats a fault as a failover. Public so that tests can inject one.
    pub fn core_failed(&mut self, now: Nanos, fault: &Fault) {
        let replaced = self.pools.guest.fall_back();
        self.begin_term(now);
        self.metrics.core_faults.inc();
        let remedy = if replaced { "the built-in component replaces it" } else { "restarted it" };
        let note =
            Note::warning(Subject::Operator, "ComponentFailed", format!("{fault}; {remedy}"));
        self.commands.push(Command::Note(note));
    }

    /// Does what is due, with about `room` writes at most, so that each is made just in time.
    pub fn tick(&mut self, now: Nanos, room: usize) -> Tick {
        if let Some(fault) = self.pools.guest.due_fault(now) {
            self.core_failed(now, &fault);
        }
        while let Some(&(due, id)) = self.timers.first()
            && due <= now
            && self.commands.len() < room.div_ceil(2)
        {
            self.change(now, id, true, |_, _| {});
        }
        let (granted, observed) = self.pools.release(now, room.saturating_sub(self.commands.len()));
        for id in granted {
            self.change(now, id, true, |engine, pod| engine.granted(now, pod));
        }
        for id in observed {
            self.change(now, id, true, |engine, pod| engine.would_be_granted(now, pod));
        }
        let next_timer = self.timers.first().map(|&(due, _)| due);
        let wake_at = next_timer.into_iter().chain(self.pools.wake_at()).min();
        // A user's component may ask for any time, and must not make us spin.
        let wake_at = wake_at.map(|time| time.max(now + MILLISECOND));
        Tick { commands: std::mem::take(&mut self.commands), wake_at }
    }

    /// The one way to alter a tracked pod: it keeps backlog, timers and the core in step.
    fn change(
        &mut self,
        now: Nanos,
        id: PodId,
        may_write: bool,
        edit: impl FnOnce(&mut Self, &mut Tracked),
    ) {
        let Some(mut pod) = self.pods.remove(&id) else { return };
        if let Some(due) = pod.timer.take() {
            self.timers.remove(&(due, id));
        }
        edit(self, &mut pod);
        let duty = if self.leading { self.attend(now, &mut pod, may_write) } else { None };
        let share_changes = self.pools.recount(now, &mut pod);
        pod.timer = duty.into_iter().chain(share_changes).min();
        self.timers.extend(pod.timer.map(|due| (due, id)));
        self.pods.insert(id, pod);
        self.revision += 1;
    }

    fn revisit(
        &mut self,
        now: Nanos,
        which: impl Fn(&Tracked) -> bool,
        edit: impl Fn(&mut Self, &mut Tracked),
    ) {
        let pods = self.pods.values().filter(|pod| which(pod));
        let mut oldest_first: Vec<_> = pods.map(|pod| (pod.facts.created, pod.id)).collect();
        oldest_first.sort_unstable();
        for (_, id) in oldest_first {
            self.change(now, id, false, &edit);
        }
    }
}
