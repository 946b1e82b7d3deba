//! An API server, two replicas of the operator and a calendar of what happens next.

use std::collections::BTreeMap;

use rampmeter::admission::{self, Settings};
use rampmeter::metrics::Metrics;
use rampmeter::pacing::{Command, Engine, PodWrite, Setup, Source};
use rampmeter::pod::{PodView, id_of};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::{MILLISECOND, Nanos, Program, SECOND};
use rampmeter_tests::aws::Account;
use rampmeter_tests::team::{RDS, SSM};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kubelet::{self, SimulatedPod};

pub const EPOCH: Nanos = 1_800_000_000 * SECOND;
pub const NAMESPACES: [&str; 2] = ["shop", "search"];

type Happening = Box<dyn FnOnce(&mut World)>;

pub struct Replica {
    pub engine: Engine,
    /// It sees and does nothing, as when frozen or cut off.
    pub is_deaf: bool,
    wake_at: Option<Nanos>,
}

pub struct World {
    pub now: Nanos,
    pub rng: fastrand::Rng,
    pub account: Account,
    pub pods: Vec<SimulatedPod>,
    pub nodes: Vec<Nanos>,
    pub replicas: [Option<Replica>; 2],
    pub leader: Option<usize>,
    pub api_is_down: bool,
    /// The messages of the Events that were asked for.
    pub notes: Vec<String>,
    pub policies: [Option<ThrottlePolicy>; 2],
    pub pool: Option<QuotaPool>,
    /// What each namespace's pods call.
    pub calls: [Vec<(&'static str, u32)>; 2],
    program: Program,
    fallback: Option<Program>,
    calendar: BTreeMap<(Nanos, u64), Happening>,
    entries: u64,
}

impl World {
    /// Two teams roll out at once, a moment after the leader's buckets have filled.
    pub fn new(program: &Program, fallback: Option<&Program>, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let calls =
            [vec![(SSM, rng.u32(8..=30))], vec![(SSM, rng.u32(1..=14)), (RDS, rng.u32(1..=60))]];
        let policies = [0, 1].map(|team| {
            let hold = ["Auto", "InitContainer", "SchedulingGate"][rng.usize(..3)];
            let calls: BTreeMap<_, _> = calls[team].iter().copied().collect();
            let spec = json!({"selector": {}, "startupCalls": calls, "hold": hold, "pool": "prod"});
            Some(ThrottlePolicy::new("app", serde_json::from_value(spec).unwrap()))
        });
        let mut world = Self {
            now: EPOCH,
            nodes: (0..rng.usize(1..=4)).map(|_| rng.u64(..SECOND)).collect(),
            pool: Some(pool(rng.u32(80..=100))),
            rng,
            account: Account::default(),
            pods: Vec::new(),
            replicas: [None, None],
            leader: Some(0),
            api_is_down: false,
            notes: Vec::new(),
            policies,
            calls,
            program: program.clone(),
            fallback: fallback.cloned(),
            calendar: BTreeMap::new(),
            entries: 0,
        };
        (0..2).for_each(|index| world.start_replica(index));
        for number in 0..world.rng.u64(14..22) {
            let delay = 30 * SECOND + number * 10 * MILLISECOND;
            world.after(delay, move |world| {
                world.create(number as usize % 2, format!("app-{number}"))
            });
        }
        world
    }

    pub fn describe(&self) -> String {
        let holds = self.policies.each_ref().map(|it| it.as_ref().map(|it| it.spec.hold));
        let throttled =
            self.account.calls().iter().find(|call| call.verdict.throttled).map(|it| it.at);
        format!(
            "{:?} under {holds:?} on {} nodes, first throttled at {throttled:?}",
            self.calls,
            self.nodes.len()
        )
    }

    pub fn after(&mut self, delay: Nanos, happening: impl FnOnce(&mut Self) + 'static) {
        self.entries += 1;
        self.calendar.insert((self.now + delay, self.entries), Box::new(happening));
    }

    pub fn between(&mut self, least: u64, most: u64) -> Nanos {
        self.rng.u64(least * MILLISECOND..=most * MILLISECOND)
    }

    pub fn run(&mut self, limit: Nanos) {
        while self.now < EPOCH + limit {
            (0..2).for_each(|index| self.tick(index));
            let awake = self.replicas.iter().flatten().filter(|it| !it.is_deaf);
            let wake_at = awake.filter_map(|it| it.wake_at).min().unwrap_or(Nanos::MAX);
            match self.calendar.first_entry() {
                Some(entry) if entry.key().0 <= wake_at => {
                    self.now = entry.key().0;
                    entry.remove()(self);
                }
                _ => self.now = wake_at,
            }
        }
    }

    pub fn stranded(&self) -> Vec<&str> {
        let stranded = self.pods.iter().filter(|pod| !pod.is_deleted && !pod.has_called);
        stranded.map(|pod| pod.object["metadata"]["name"].as_str().unwrap()).collect()
    }

    pub fn start_replica(&mut self, index: usize) {
        let setup = Setup {
            program: self.program.clone(),
            fallback: self.fallback.clone(),
            waiter_image: "waiter".into(),
            farewell: false,
            seed: self.rng.u64(..),
        };
        let engine = Engine::new(self.now, setup, Metrics::default());
        self.replicas[index] = Some(Replica { engine, is_deaf: false, wake_at: None });
        self.relist(index);
    }

    pub fn relist(&mut self, index: usize) {
        self.show_resources();
        let Some(Replica { engine, .. }) = &mut self.replicas[index] else { return };
        let live = || self.pods.iter().filter(|pod| !pod.is_deleted);
        for pod in live() {
            engine.pod_seen(self.now, &PodView::deserialize(&pod.object).unwrap(), Source::List);
        }
        engine.retain_pods(&live().map(|pod| id_of(pod.uid())).collect());
    }

    pub fn show_resources(&mut self) {
        for Replica { engine, .. } in self.replicas.iter_mut().flatten().filter(|it| !it.is_deaf) {
            engine.set_pool(self.now, "prod", self.pool.clone());
            for (namespace, policy) in NAMESPACES.iter().zip(&self.policies) {
                engine.set_policy(self.now, namespace, "app", policy.clone());
            }
        }
    }

    pub fn create(&mut self, team: usize, name: String) {
        let mut object = json!({
            "metadata": {
                "name": name,
                "namespace": NAMESPACES[team],
                "ownerReferences": [{"kind": "StatefulSet", "uid": NAMESPACES[team], "controller": true}],
            },
            "spec": {"containers": [{"name": "app", "image": "app"}]},
        });
        let (now, has_leader, first) = (self.now, self.leader.is_some(), self.rng.usize(..2));
        let answers = |index: &usize| self.replicas[*index].as_ref().is_some_and(|it| !it.is_deaf);
        if let Some(Replica { engine, .. }) =
            [first, 1 - first].into_iter().find(answers).and_then(|it| self.replicas[it].as_mut())
        {
            let settings = Settings { own_namespace: "own".into(), waiter_image: "waiter".into() };
            let patch = admission::mutate(&settings, NAMESPACES[team], &object, |pod| {
                engine.admit(now, pod, has_leader, false)
            });
            json_patch::patch(
                &mut object,
                &json_patch::Patch::deserialize(Value::from(patch)).unwrap(),
            )
            .unwrap();
        }
        object["metadata"]["uid"] = format!("uid-{}", self.pods.len()).into();
        object["metadata"]["creationTimestamp"] = json!(rampmeter::clock::timestamp(now));
        self.pods.push(SimulatedPod::new(object, team, self.rng.usize(..self.nodes.len())));
        self.changed(self.pods.len() - 1);
    }

    pub fn delete(&mut self, index: usize) {
        self.pods[index].is_deleted = true;
        for replica in self.replicas.iter_mut().flatten().filter(|it| !it.is_deaf) {
            replica.engine.pod_deleted(self.pods[index].uid());
        }
    }

    /// Shows a pod's new state to whoever watches.
    pub fn changed(&mut self, index: usize) {
        let view = PodView::deserialize(&self.pods[index].object).unwrap();
        for replica in self.replicas.iter_mut().flatten().filter(|it| !it.is_deaf) {
            replica.engine.pod_seen(self.now, &view, Source::Watch);
        }
        kubelet::notice(self, index);
    }

    fn tick(&mut self, index: usize) {
        let Some(replica) = self.replicas[index].as_mut().filter(|it| !it.is_deaf) else { return };
        replica.engine.set_leading(self.now, self.leader == Some(index));
        let tick = replica.engine.tick(self.now, 32);
        replica.wake_at = tick.wake_at;
        for command in tick.commands {
            match command {
                Command::Write(write) => {
                    let latency = self.between(2, 20);
                    self.after(latency, move |world| world.write(index, &write));
                }
                Command::Note(note) => self.notes.push(note.message),
                Command::Evict(pod) => panic!("{pod:?} has a working waiter"),
            }
        }
    }

    fn write(&mut self, by: usize, write: &PodWrite) {
        let found = self.pods.iter().position(|pod| !pod.is_deleted && pod.uid() == write.pod.uid);
        match found.filter(|&index| !self.api_is_down && self.pods[index].refuses_until <= self.now)
        {
            Some(index) => {
                let object = &mut self.pods[index].object;
                json_patch::merge(&mut object["metadata"], &write.patch()["metadata"]);
                if write.remove_gate {
                    object["spec"]["schedulingGates"] = json!([]);
                }
                self.changed(index);
                kubelet::refresh(self, index);
            }
            None => {
                if let Some(replica) = self.replicas[by].as_mut().filter(|_| write.is_release) {
                    replica.engine.release_failed(self.now, &write.pod.uid, "refused");
                }
            }
        }
    }
}

pub fn pool(share_percent: u32) -> QuotaPool {
    QuotaPool::new("prod", serde_json::from_value(json!({"sharePercent": share_percent})).unwrap())
}
