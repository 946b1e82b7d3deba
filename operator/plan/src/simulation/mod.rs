//! Plays a rollout in virtual time: controllers create pods, the [`pacer`] frees them, and they
//! call an [`account`].
//!
//! The delays are those of a healthy cluster whose nodes have the image already.

mod account;
mod judge;
mod pacer;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use anyhow::{Result, ensure};
use rampmeter_host::{Hold, MILLISECOND, Nanos, SECOND};

pub use self::account::Usage;
use self::account::{Account, Attempt, Caller};
use self::pacer::Pacer;
use crate::component::Programs;
use crate::scenario::Scenario;

/// From creation, or the removal of a gate, until the application runs.
const POD_START: Range<Nanos> = 420 * MILLISECOND..460 * MILLISECOND;
/// From creation until the waiter is seen running.
const WAITER_START: Nanos = 4 * SECOND;
/// From a waiter's grant until the application runs.
const WAITER_EXIT: Range<Nanos> = 350 * MILLISECOND..1_550 * MILLISECOND;
/// From a container's start until the API server shows it, or shows it ready.
const STATUS_LAG: Nanos = 1_750 * MILLISECOND;
/// News reaches the pacer in batches this far apart, as it does through a watch.
const NEWS_INTERVAL: Nanos = 250 * MILLISECOND;
/// The kubelet's wait before it restarts a failed container.
const RESTART_BACKOFF: Nanos = 10 * SECOND;
const HORIZON: Nanos = 10 * 365 * 86_400 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pacing {
    On,
    Off,
}

pub struct Outcome {
    pub herds: Vec<HerdOutcome>,
    /// By pool, then bucket.
    pub usage: Vec<Vec<Usage>>,
    pub throttled: u64,
}

#[derive(Clone, Copy, Default)]
pub struct HerdOutcome {
    /// Its last call, or its last start if it makes none.
    pub finished: Nanos,
    /// From joining the queue.
    pub longest_wait: Nanos,
    pub gated: u32,
    pub failed: u32,
}

/// The numbers are pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Create,
    Queue(u32),
    Call(u32),
    SeenRunning(u32),
    SeenReady(u32),
}

struct Pod {
    herd: usize,
    hold: Hold,
    queued: Nanos,
    started: Nanos,
    caller: Caller,
}

struct Simulation<'a> {
    scenario: &'a Scenario,
    pacer: Option<Pacer<'a>>,
    account: Account,
    chance: fastrand::Rng,
    now: Nanos,
    agenda: BinaryHeap<Reverse<(Nanos, Step)>>,
    pods: Vec<Pod>,
    /// For each herd, the pods that its controller does not want yet.
    unwanted: Vec<u32>,
    /// Herds take turns at creating the pods that they want, of which they have this many.
    wanted: VecDeque<(usize, u32)>,
    next_creation: Nanos,
    herds: Vec<HerdOutcome>,
}

pub fn run(scenario: &Scenario, programs: &Programs, pacing: Pacing) -> Result<Outcome> {
    let mut simulation = Simulation {
        scenario,
        pacer: (pacing == Pacing::On).then(|| Pacer::new(scenario, programs)).transpose()?,
        account: Account::new(scenario, &programs.built_in)?,
        chance: fastrand::Rng::with_seed(0),
        now: 0,
        agenda: BinaryHeap::new(),
        pods: Vec::with_capacity(scenario.pods() as usize),
        unwanted: scenario.herds.iter().map(|herd| herd.pods).collect(),
        wanted: VecDeque::new(),
        next_creation: 0,
        herds: vec![HerdOutcome::default(); scenario.herds.len()],
    };
    for (index, herd) in scenario.herds.iter().enumerate() {
        simulation.want(index, herd.at_once);
    }
    while simulation.advance()? {}
    let Simulation { account: Account { usage, throttled, .. }, herds, pacer, .. } = simulation;
    pacer.map(Pacer::finish).transpose()?;
    Ok(Outcome { herds, usage, throttled })
}

impl Simulation<'_> {
    /// Plays the next moment in which anything happens, if there is one.
    fn advance(&mut self) -> Result<bool> {
        let next_step = self.agenda.peek().map(|&Reverse((at, _))| at);
        let next_wake = self.pacer.as_ref().and_then(Pacer::wake_at);
        let Some(next) = next_step.into_iter().chain(next_wake).min() else { return Ok(false) };
        ensure!(next < HORIZON, "the rollout would take more than ten years");
        self.now = next.max(self.now);
        while let Some(&Reverse((at, step))) = self.agenda.peek()
            && at <= self.now
        {
            self.agenda.pop();
            self.take(step)?;
        }
        if let Some(pacer) = &mut self.pacer {
            pacer.release(self.now)?.into_iter().for_each(|id| self.release(id));
        }
        Ok(true)
    }

    fn take(&mut self, step: Step) -> Result<()> {
        match (step, &mut self.pacer) {
            (Step::Create, _) => self.create()?,
            (Step::Call(id), _) => self.call(id)?,
            (Step::SeenReady(id), _) => self.want(self.pods[id as usize].herd, 1),
            (Step::Queue(id), Some(pacer)) => {
                let pod = &mut self.pods[id as usize];
                pod.queued = self.now;
                pacer.queue(id, pod.herd, pod.hold);
            }
            (Step::SeenRunning(id), Some(pacer)) => pacer.running(id, self.pods[id as usize].herd),
            (Step::Queue(_) | Step::SeenRunning(_), None) => {}
        }
        Ok(())
    }

    fn plan(&mut self, at: Nanos, step: Step) {
        self.agenda.push(Reverse((at, step)));
    }

    fn tell_pacer(&mut self, at: Nanos, step: Step) {
        self.plan(at.next_multiple_of(NEWS_INTERVAL), step);
    }

    fn want(&mut self, herd: usize, pods: u32) {
        let pods = pods.min(self.unwanted[herd]);
        if pods > 0 {
            if self.wanted.is_empty() {
                self.plan(self.next_creation, Step::Create);
            }
            self.unwanted[herd] -= pods;
            self.wanted.push_back((herd, pods));
        }
    }

    fn create(&mut self) -> Result<()> {
        let Some((herd, pods)) = self.wanted.pop_front() else { return Ok(()) };
        self.wanted.extend((pods > 1).then_some((herd, pods - 1)));
        self.next_creation = self.now + SECOND / u64::from(self.scenario.rollout.pods_per_second);
        if !self.wanted.is_empty() {
            self.plan(self.next_creation, Step::Create);
        }

        let id = self.pods.len() as u32;
        let admission = self.pacer.as_mut().map(|pacer| pacer.admit(id, herd)).transpose()?;
        let hold = admission.map_or(Hold::Gate, |(hold, _)| hold);
        self.pods.push(Pod { herd, hold, queued: self.now, started: 0, caller: Caller::default() });
        match admission {
            Some((Hold::Gate, jitter)) => self.tell_pacer(self.now + jitter, Step::Queue(id)),
            Some((Hold::Waiter, jitter)) => {
                self.tell_pacer(self.now + WAITER_START + jitter, Step::Queue(id))
            }
            None => self.release(id),
        }
        Ok(())
    }

    fn release(&mut self, id: u32) {
        let pod = &mut self.pods[id as usize];
        let outcome = &mut self.herds[pod.herd];
        outcome.longest_wait = outcome.longest_wait.max(self.now - pod.queued);
        outcome.gated += u32::from(pod.hold == Hold::Gate);
        let started = self.now
            + self.chance.u64(if pod.hold == Hold::Gate { POD_START } else { WAITER_EXIT });
        pod.started = started;
        let window = u64::from(self.scenario.herds[pod.herd].spec.call_window_seconds) * SECOND;
        let first_call = started + self.chance.u64(0..=window);
        self.plan(first_call, Step::Call(id));
        if self.pacer.is_some() {
            self.tell_pacer(started + STATUS_LAG, Step::SeenRunning(id));
        }
    }

    fn call(&mut self, id: u32) -> Result<()> {
        let pod = &mut self.pods[id as usize];
        let outcome = &mut self.herds[pod.herd];
        outcome.finished = self.now;
        let up_at = match self.account.attempt(self.now, pod.herd, &mut pod.caller)? {
            Attempt::NextAfter(pause) => {
                self.plan(self.now + pause, Step::Call(id));
                return Ok(());
            }
            Attempt::Last => self.now,
            Attempt::GaveUp => {
                outcome.failed += 1;
                self.now + RESTART_BACKOFF
            }
        };
        if self.unwanted[pod.herd] > 0 {
            let probed_at =
                pod.started + u64::from(self.scenario.herds[pod.herd].ready_seconds) * SECOND;
            self.plan(up_at.max(probed_at) + STATUS_LAG, Step::SeenReady(id));
        }
        Ok(())
    }
}
