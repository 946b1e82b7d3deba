//! The pools that pods draw on, each with a scheduler in the wasm core.

use std::collections::BTreeMap;
use std::sync::Arc;

use rampmeter_host::{Config, Draw, Event, Forecast, Level, Nanos, Pod, SECOND, Scheduler};
use rampmeter_quota::Pool;
use rustc_hash::FxHashMap;

use super::backlog::{Backlog, Share};
use super::guest::Guest;
use super::tracked::{Basis, PodId, Terms, Tracked, Treatment};
use crate::catalog::Catalog;

/// By pool and workload.
pub type Forecasts = BTreeMap<String, FxHashMap<u64, Forecast>>;

#[derive(Default)]
struct Queue {
    scheduler: Option<Scheduler>,
    /// Handed over in one call, before the next decision.
    news: Vec<Event>,
    wake_at: Option<Nanos>,
}

impl Queue {
    fn open(
        &mut self,
        guest: &mut Guest,
        pool: &Pool,
        empty_at: Option<Nanos>,
    ) -> Option<Scheduler> {
        if self.scheduler.is_none() {
            let config = Config::of(pool, guest.seed);
            self.scheduler = guest.ask(|core| core.scheduler(&config, empty_at));
        }
        self.scheduler
    }

    fn release(
        &mut self,
        guest: &mut Guest,
        pool: &Pool,
        empty_at: Option<Nanos>,
        now: Nanos,
        room: usize,
    ) -> Option<Vec<PodId>> {
        if self.news.is_empty() && self.wake_at.is_none_or(|time| time > now) {
            return None;
        }
        let news = std::mem::take(&mut self.news);
        self.wake_at = None;
        let scheduler = self.open(guest, pool, empty_at)?;
        guest.ask(|core| core.apply(scheduler, now, &news))?;
        let releases = guest.ask(|core| core.release(scheduler, now, room as u32))?;
        self.wake_at = releases.wake_at;
        Some(releases.pods)
    }
}

pub struct LivePool {
    pub pool: Pool,
    pub backlog: Backlog,
    enforced: Queue,
    observed: Queue,
    terms: FxHashMap<Basis, Arc<Terms>>,
}

pub struct Pools {
    pub guest: Guest,
    live: BTreeMap<String, LivePool>,
    /// Takes turns, so that one pool cannot use up all the room for writes.
    first_served: usize,
}

impl Pools {
    pub fn new(guest: Guest) -> Self {
        Self { guest, live: BTreeMap::new(), first_served: 0 }
    }

    /// A new instance, with empty buckets and no pods.
    pub fn restart(&mut self, now: Nanos) {
        self.guest.restart(now);
        for live in self.live.values_mut() {
            (live.enforced, live.observed) = Default::default();
        }
    }

    pub fn wake_at(&self) -> Option<Nanos> {
        if let Some(time) = self.guest.restart_at() {
            return Some(time);
        }
        let queues = self.live.values().flat_map(|live| [&live.enforced, &live.observed]);
        queues.filter_map(|it| if it.news.is_empty() { it.wake_at } else { Some(0) }).min()
    }

    pub fn get(&self, name: &str) -> Option<&LivePool> {
        self.live.get(name)
    }

    pub fn backlog(&mut self, name: &str) -> Option<&mut Backlog> {
        Some(&mut self.live.get_mut(name)?.backlog)
    }

    pub fn terms(&mut self, catalog: &Catalog, basis: Basis) -> Arc<Terms> {
        let live = self.live.entry(basis.stamp.pool.clone()).or_insert_with_key(|name| LivePool {
            pool: catalog.buckets_or_default(name),
            backlog: Backlog::default(),
            enforced: Queue::default(),
            observed: Queue::default(),
            terms: FxHashMap::default(),
        });
        let terms = live.terms.entry(basis).or_insert_with_key(|basis| {
            let draws = Draw::all_of(&live.pool.cost(basis.stamp.calls()));
            let bottleneck = bottleneck(&mut self.guest, &live.pool, basis, &draws);
            Arc::new(Terms { basis: basis.clone(), draws, bottleneck })
        });
        Arc::clone(terms)
    }

    /// Says whether the buckets changed, in which case all of the pool's pods need new terms.
    pub fn configure(&mut self, now: Nanos, name: &str, pool: Pool) -> bool {
        let Some(live) = self.live.get_mut(name).filter(|live| live.pool != pool) else {
            return false;
        };
        let config = Config::of(&pool, self.guest.seed);
        for queue in [&mut live.enforced, &mut live.observed] {
            let news = std::mem::take(&mut queue.news);
            if let Some(scheduler) = queue.scheduler {
                self.guest.ask(|core| core.apply(scheduler, now, &news));
                self.guest.ask(|core| core.configure(scheduler, now, &config));
            }
        }
        (live.pool, live.backlog) = (pool, Backlog::default());
        live.terms.clear();
        true
    }

    /// Drops unused terms and pools, and names the pools whose deletion can now take effect.
    pub fn sweep(&mut self, catalog: &Catalog, now: Nanos) -> Vec<String> {
        self.live.retain(|name, live| {
            live.backlog.forget_rejected(now);
            live.terms.retain(|_, terms| Arc::strong_count(terms) > 1);
            let keep = catalog.pool(name).is_some() || !live.terms.is_empty();
            for scheduler in [&live.enforced, &live.observed].iter().filter_map(|it| it.scheduler) {
                if !keep {
                    self.guest.ask(|core| core.drop_scheduler(scheduler));
                }
            }
            keep
        });
        let drained = self.live.iter().filter(|(_, live)| !live.backlog.holds_pods());
        drained.map(|(name, _)| name.clone()).collect()
    }

    pub fn tell(&mut self, terms: &Terms, event: Event) {
        if let Some(live) = self.live.get_mut(&terms.stamp.pool) {
            // An observed pod queues apart, but its real calls are spent like any other's.
            let is_rehearsal = terms.treatment == Treatment::Observed
                && !matches!(event, Event::Spent(_) | Event::Throttled(_));
            if is_rehearsal { &mut live.observed } else { &mut live.enforced }.news.push(event);
        }
    }

    pub fn tell_all(&mut self, event: &Event) {
        self.live.values_mut().for_each(|live| live.enforced.news.push(event.clone()));
    }

    /// The pods to free now, at most `room`, and the observed pods whose turn it would be.
    pub fn release(&mut self, now: Nanos, room: usize) -> (Vec<PodId>, Vec<PodId>) {
        let (mut granted, mut observed) = (Vec::new(), Vec::new());
        let (term_start, guest) = (Some(self.guest.started), &mut self.guest);
        let mut pools: Vec<_> = self.live.values_mut().collect();
        self.first_served = (self.first_served + 1) % pools.len().max(1);
        pools.rotate_left(self.first_served);
        for LivePool { pool, enforced, observed: rehearsal, .. } in pools {
            let room = room.saturating_sub(granted.len());
            granted
                .extend(enforced.release(guest, pool, term_start, now, room).unwrap_or_default());
            observed.extend(rehearsal.release(guest, pool, None, now, 1_000).unwrap_or_default());
        }
        (granted, observed)
    }

    /// Brings the pod's part of the backlog up to date, and says when that is next needed.
    pub fn recount(&mut self, now: Nanos, pod: &mut Tracked) -> Option<Nanos> {
        self.uncount(pod);
        let (share, changes_at) = Share::of(now, pod);
        self.backlog(share.as_ref()?.pool())?.add(share.as_ref()?);
        pod.counted = share;
        changes_at
    }

    pub fn uncount(&mut self, pod: &mut Tracked) {
        if let Some(share) = pod.counted.take()
            && let Some(backlog) = self.backlog(share.pool())
        {
            backlog.remove(&share);
        }
    }

    /// Whether a pod on these terms may take the fast lane.
    pub fn covers(&mut self, terms: &Terms) -> Option<bool> {
        let live = self.live.get_mut(&terms.stamp.pool)?;
        let term_start = Some(self.guest.started);
        let scheduler = live.enforced.open(&mut self.guest, &live.pool, term_start)?;
        self.guest.ask(|core| core.covers(scheduler, &live.backlog.lane(), &terms.draws))
    }

    pub fn levels(&mut self, now: Nanos, name: &str) -> Option<Vec<Level>> {
        let scheduler = self.live.get(name)?.enforced.scheduler?;
        self.guest.ask(|core| core.levels(scheduler, now))
    }

    pub fn forecasts(&mut self, now: Nanos) -> Forecasts {
        let of_pool = |(name, live): (&String, &LivePool)| {
            let scheduler = live.enforced.scheduler?;
            let forecasts = self.guest.ask(|core| core.forecasts(scheduler, now))?;
            Some((name.clone(), forecasts.into_iter().map(|it| (it.workload, it)).collect()))
        };
        self.live.iter().filter_map(of_pool).collect()
    }
}

/// Asks a scratch scheduler how long one such pod occupies its scarcest bucket.
fn bottleneck(
    guest: &mut Guest,
    pool: &Pool,
    basis: &Basis,
    draws: &[Draw],
) -> Option<(usize, Nanos)> {
    basis.holding().filter(|_| !draws.is_empty())?;
    let config = Config::of(pool, guest.seed);
    let pod = Event::Queued((basis.profile(draws, 0, 0), vec![Pod { id: 0, created: 0, site: 0 }]));
    let forecasts = guest.ask(|core| {
        let scratch = core.scheduler(&config, Some(0))?;
        core.apply(scratch, 0, &[pod])?;
        let forecasts = core.forecasts(scratch, 0)?;
        core.drop_scheduler(scratch).map(|()| forecasts)
    })?;
    let forecast = forecasts.first().filter(|it| (it.bucket as usize) < pool.buckets.len())?;
    Some((forecast.bucket as usize, forecast.wait.min(3_600 * SECOND)))
}
