//! The operator's side of a simulation: it tells the component of pods and asks whom to release.
//!
//! The component may be a user's, so every answer is checked.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rampmeter_api::marks::Holding;
use rampmeter_host::{
    Budget, Config, Core, Draw, Event, Hold, Nanos, Pod, Profile, SECOND, Scheduler,
};

use crate::component::Programs;
use crate::scenario::Scenario;

const BASE_MEMORY: usize = 64 << 20;
const MEMORY_PER_POD: usize = 1 << 10;
const TIME_PER_CALL: Duration = Duration::from_secs(2);
/// For all the calls into a user's component, which could otherwise ask to be woken forever.
const BASE_TIME: Duration = Duration::from_secs(5);
const TIME_PER_POD: Duration = Duration::from_micros(500);

struct Pool {
    scheduler: Scheduler,
    /// By bucket, the tokens of pods that have been admitted and not yet seen running.
    ahead: Vec<u32>,
    /// What the component has not been told yet. Arrivals are by herd, and whether they are gated.
    arrivals: BTreeMap<(usize, bool), Vec<Pod>>,
    starts: Vec<Event>,
    wake_at: Option<Nanos>,
}

pub struct Pacer<'a> {
    scenario: &'a Scenario,
    core: Core,
    pools: Vec<Pool>,
    /// By herd.
    profiles: Vec<Profile>,
    /// By herd, what was ahead of its last pod that the budget did not cover.
    refused: Vec<Option<Vec<Draw>>>,
    nodes: u64,
    /// By pod.
    is_queued: Vec<bool>,
    time_limit: Option<Instant>,
}

impl<'a> Pacer<'a> {
    pub fn new(scenario: &'a Scenario, programs: &Programs) -> Result<Self> {
        let pods = scenario.pods() as usize;
        let budget = Budget {
            memory_bytes: BASE_MEMORY + pods * MEMORY_PER_POD,
            time_per_call: TIME_PER_CALL,
        };
        let mut core = Core::new(programs.custom.as_ref().unwrap_or(&programs.built_in), budget)?;
        let mut pools = Vec::new();
        for pool in &scenario.pools {
            pools.push(Pool {
                scheduler: core.scheduler(&Config::of(&pool.pool, 0), None)?,
                ahead: vec![0; pool.pool.buckets.len()],
                arrivals: BTreeMap::new(),
                starts: Vec::new(),
                wake_at: None,
            });
        }
        let mut namespaces = BTreeMap::new();
        let profiles = (0..).zip(&scenario.herds).map(|(workload, herd)| Profile {
            namespace: *namespaces.entry(&herd.id.namespace).or_insert(workload),
            workload,
            priority: herd.priority,
            draws: Draw::all_of(&scenario.cost(herd)),
            hold: Hold::Gate,
            call_window: u64::from(herd.spec.call_window_seconds) * SECOND,
        });
        Ok(Self {
            scenario,
            core,
            pools,
            profiles: profiles.collect(),
            refused: vec![None; scenario.herds.len()],
            nodes: scenario.nodes(),
            is_queued: vec![false; pods],
            time_limit: programs
                .custom
                .is_some()
                .then(|| Instant::now() + BASE_TIME + TIME_PER_POD * pods as u32),
        })
    }

    /// A new pod's hold, and its delay before it joins the queue.
    pub fn admit(&mut self, pod: u32, herd: usize) -> Result<(Hold, Nanos)> {
        self.check_time()?;
        let refused = &mut self.refused[herd];
        let (draws, herd) = (&self.profiles[herd].draws, &self.scenario.herds[herd]);
        let pool = &mut self.pools[herd.pool];
        let is_gated = match herd.holding {
            None => {
                let ahead =
                    draws.iter().map(|it| Draw { tokens: pool.ahead[it.bucket as usize], ..*it });
                // With no less ahead than at the last refusal, the answer would be the same.
                let is_hopeless = refused.as_ref().is_some_and(|then| {
                    ahead.clone().zip(then).all(|(now, then)| now.tokens >= then.tokens)
                });
                !is_hopeless && {
                    let ahead: Vec<_> = ahead.collect();
                    let covers = self.core.covers(pool.scheduler, &ahead, draws)?;
                    *refused = (!covers).then_some(ahead);
                    covers
                }
            }
            Some(holding) => holding == Holding::Gate,
        };
        draws.iter().for_each(|draw| pool.ahead[draw.bucket as usize] += draw.tokens);
        let most = u64::from(herd.spec.jitter_seconds) * SECOND;
        let jitter = if most > 0 { self.core.jitter(most, pod.into())? } else { 0 };
        ensure!(jitter <= most, "the component gave more jitter than was asked for");
        Ok((hold(is_gated), jitter))
    }

    pub fn queue(&mut self, pod: u32, herd: usize, hold: Hold) {
        let id = u64::from(pod);
        let site = match hold {
            Hold::Gate => self.nodes + herd as u64,
            Hold::Waiter => id % self.nodes,
        };
        let arrivals = &mut self.pools[self.scenario.herds[herd].pool].arrivals;
        arrivals.entry((herd, hold == Hold::Gate)).or_default().push(Pod { id, created: id, site });
        self.is_queued[pod as usize] = true;
    }

    pub fn running(&mut self, pod: u32, herd: usize) {
        let pool = &mut self.pools[self.scenario.herds[herd].pool];
        self.profiles[herd]
            .draws
            .iter()
            .for_each(|draw| pool.ahead[draw.bucket as usize] -= draw.tokens);
        pool.starts.push(Event::Started(pod.into()));
    }

    pub fn wake_at(&self) -> Option<Nanos> {
        self.pools.iter().filter_map(|pool| pool.wake_at).min()
    }

    /// Passes on the news, and returns the pods whose turn has come.
    pub fn release(&mut self, now: Nanos) -> Result<Vec<u32>> {
        self.check_time()?;
        let mut released = Vec::new();
        for pool in &mut self.pools {
            if !pool.starts.is_empty() || !pool.arrivals.is_empty() {
                let mut news = std::mem::take(&mut pool.starts);
                news.extend(std::mem::take(&mut pool.arrivals).into_iter().map(
                    |((herd, is_gated), pods)| {
                        Event::Queued((
                            Profile { hold: hold(is_gated), ..self.profiles[herd].clone() },
                            pods,
                        ))
                    },
                ));
                self.core.apply(pool.scheduler, now, &news)?;
            } else if pool.wake_at.is_none_or(|at| at > now) {
                continue;
            }
            let releases = self.core.release(pool.scheduler, now, u32::MAX)?;
            pool.wake_at = releases.wake_at;
            for pod in releases.pods {
                let was_queued = self.is_queued.get_mut(pod as usize).is_some_and(std::mem::take);
                ensure!(was_queued, "the component released a pod that was not waiting");
                released.push(pod as u32);
            }
        }
        Ok(released)
    }

    pub fn finish(self) -> Result<()> {
        ensure!(!self.is_queued.contains(&true), "the component never released some pods");
        Ok(())
    }

    fn check_time(&self) -> Result<()> {
        let in_time = self.time_limit.is_none_or(|limit| Instant::now() < limit);
        ensure!(in_time, "the component ran past its time limit for the whole rollout");
        Ok(())
    }
}

fn hold(is_gated: bool) -> Hold {
    if is_gated { Hold::Gate } else { Hold::Waiter }
}
