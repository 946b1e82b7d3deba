//! AWS's side of a simulation: whole quotas that throttle, and SDKs that retry.

use anyhow::Result;
use rampmeter_host::{
    BackoffPolicy, Budget, Core, JitterKind, MILLISECOND, Nanos, Program, SECOND,
};
use rampmeter_quota::Limit;
use rampmeter_report::Tally;

use super::judge::Judge;
use crate::scenario::Scenario;

/// The default of AWS's SDKs.
const SDK_RETRIES: BackoffPolicy =
    BackoffPolicy { base: SECOND, cap: 20 * SECOND, jitter: JitterKind::Full, max_attempts: 3 };
/// Drawing each sleep anew from the component would dominate a large rollout.
const SAMPLED_CALLS: u64 = 1_000;
/// A pod makes its calls one after another.
const ROUND_TRIP: Nanos = 10 * MILLISECOND;

/// What one bucket saw.
#[derive(Clone, Default)]
pub struct Usage {
    pub tally: Tally,
    pub last_call: Nanos,
    /// Pods that gave up on a call that this bucket throttled.
    pub failed: u64,
}

/// How far one pod has come with its calls.
#[derive(Default)]
pub struct Caller {
    action: usize,
    served: u32,
    failures: u32,
}

pub enum Attempt {
    NextAfter(Nanos),
    Last,
    GaveUp,
}

struct Action {
    pool: usize,
    buckets: Vec<usize>,
    calls: u32,
}

pub struct Account {
    /// By pool, then bucket.
    pub usage: Vec<Vec<Usage>>,
    pub throttled: u64,
    core: Core,
    buckets: Vec<Vec<Judge>>,
    /// The sleeps after each failure, as the component drew them for [`SAMPLED_CALLS`] calls.
    sleeps: Vec<Vec<Nanos>>,
    chance: fastrand::Rng,
    /// By herd.
    scripts: Vec<Vec<Action>>,
}

impl Account {
    pub fn new(scenario: &Scenario, program: &Program) -> Result<Self> {
        let mut core = Core::new(program, Budget::BATCH)?;
        let mut buckets: Vec<Vec<_>> = Vec::new();
        for pool in &scenario.pools {
            let whole = pool.pool.buckets.iter().map(|it| Limit { share_percent: 100, ..it.limit });
            buckets
                .push(whole.map(|limit| Judge::new(&mut core, limit)).collect::<Result<_, _>>()?);
        }
        let scripts = scenario.herds.iter().map(|herd| {
            let actions = herd.spec.calls().map(|(action, calls)| Action {
                pool: herd.pool,
                buckets: scenario.pools[herd.pool].pool.covering(action).collect(),
                calls,
            });
            actions.filter(|it| it.calls > 0 && !it.buckets.is_empty()).collect()
        });
        let usage = buckets.iter().map(|pool| vec![Usage::default(); pool.len()]).collect();
        let mut sleeps = Vec::new();
        for failure in 0..SDK_RETRIES.max_attempts {
            let drawn = (0..SAMPLED_CALLS).map(|seed| core.delay(SDK_RETRIES, failure, seed));
            sleeps.push(drawn.filter_map(Result::transpose).collect::<Result<_, _>>()?);
        }
        let chance = fastrand::Rng::with_seed(1);
        Ok(Self { usage, throttled: 0, core, buckets, sleeps, chance, scripts: scripts.collect() })
    }

    /// Makes a pod's next call, or tries its last one again.
    pub fn attempt(&mut self, now: Nanos, herd: usize, caller: &mut Caller) -> Result<Attempt> {
        let script = &self.scripts[herd];
        let Some(action) = script.get(caller.action) else { return Ok(Attempt::Last) };
        for &bucket in &action.buckets {
            let throttled = self.buckets[action.pool][bucket].throttles(&mut self.core, now)?;
            let usage = &mut self.usage[action.pool][bucket];
            usage.tally.record(now / SECOND, throttled);
            usage.last_call = now;
            if throttled {
                self.throttled += 1;
                let sleep = self.chance.choice(&self.sleeps[caller.failures as usize]);
                caller.failures += 1;
                usage.failed += u64::from(sleep.is_none());
                return Ok(sleep.map_or(Attempt::GaveUp, |it| Attempt::NextAfter(ROUND_TRIP + it)));
            }
        }
        *caller = match caller.served + 1 {
            served if served < action.calls => Caller { served, failures: 0, ..*caller },
            _ => Caller { action: caller.action + 1, ..Caller::default() },
        };
        Ok(if caller.action < script.len() {
            Attempt::NextAfter(ROUND_TRIP)
        } else {
            Attempt::Last
        })
    }
}
