//! Decides when the queued pods of one pool start.
//!
//! The [`queue`] says whose turn it is, the [`meter`]s whether the buckets have room, and
//! [`turns`] puts the two together. [`flights`] closes the loop with what became of earlier releases.

mod derate;
mod flights;
mod forecast;
mod ids;
mod meter;
mod model;
mod queue;
mod rehearsal;
mod trust;
mod turns;

use std::rc::Rc;

use self::flights::{Flights, Launch};
use self::ids::IdMap;
use self::meter::Meter;
use self::model::MAX_BUCKETS;
pub use self::model::{
    Config, ConfigError, Draw, Event, Forecast, Hold, Level, NamedLimit, Pod, Profile, Releases,
};
use self::queue::{Group, Queue};
pub use self::rehearsal::schedule;
use self::trust::WHOLE_BURST;
use crate::{Backoff, Bucket, Nanos, Quota};

struct Waiting {
    pod: Pod,
    profile: Rc<Profile>,
    group: Group,
}

pub struct Scheduler {
    meters: Vec<Meter>,
    backoff: Backoff,
    seed: u64,
    queue: Queue,
    waiting: IdMap<Waiting>,
    flights: Flights,
    /// The last time that anything is known to have been spent.
    last_spent: Option<Nanos>,
    /// Scratch space: tokens that pods earlier in the order have claimed, by bucket.
    claims: Vec<u64>,
    /// The pods whose turn is next. Whatever changes the queue clears it.
    heads: Vec<u64>,
}

impl Scheduler {
    /// The buckets were empty at `empty_at`, or are full if there is no such time.
    pub fn new(config: Config, empty_at: Option<Nanos>) -> Result<Self, ConfigError> {
        let mut scheduler = Self {
            meters: Vec::new(),
            backoff: config.backoff,
            seed: config.seed,
            queue: Queue::new(),
            waiting: IdMap::default(),
            flights: Flights::default(),
            last_spent: empty_at,
            claims: Vec::new(),
            heads: Vec::new(),
        };
        scheduler.configure(0, config)?;
        Ok(scheduler)
    }

    /// Changes the buckets without handing out a fresh burst. Draws name buckets by index, so all
    /// pods are forgotten: tell the scheduler of them again.
    pub fn configure(&mut self, now: Nanos, config: Config) -> Result<(), ConfigError> {
        if config.buckets.len() > MAX_BUCKETS {
            return Err(ConfigError::TooManyBuckets);
        }
        let mut quotas = Vec::new();
        for NamedLimit { name, limit } in &config.buckets {
            let invalid = |cause| ConfigError::Quota { name: name.clone(), cause };
            quotas.push(Quota::new(*limit).map_err(invalid)?);
        }
        let mut old = std::mem::take(&mut self.meters);
        for (NamedLimit { name, limit }, quota) in config.buckets.into_iter().zip(quotas) {
            self.meters.push(match old.iter().position(|meter| meter.name == name) {
                Some(index) => {
                    let mut meter = old.swap_remove(index);
                    meter.reconfigure(now, limit, quota);
                    meter
                }
                // Its actions may have been charged to some other bucket until now.
                None => {
                    let emptied = self.last_spent.map(|at| Bucket::empty(quota, at));
                    Meter::new(name, limit, emptied.unwrap_or(Bucket::full(quota)))
                }
            });
        }
        (self.backoff, self.seed) = (config.backoff, config.seed);
        self.claims = vec![0; self.meters.len()];
        self.queue = Queue::new();
        self.heads.clear();
        self.waiting.clear();
        self.flights = Flights::default();
        Ok(())
    }

    /// An event about a pod that is not known changes nothing.
    pub fn apply(&mut self, now: Nanos, event: Event) -> Result<(), ConfigError> {
        match event {
            Event::Queued(profile, pods) => {
                let profile = self.checked(profile)?;
                self.enqueue(now, &profile, pods);
            }
            Event::Escaped(profile, pod) => {
                let profile = self.checked(profile)?;
                self.forget(now, pod.id);
                let launch = self.launch(pod, profile);
                self.flights.adopt(now, &mut self.meters, launch);
            }
            Event::Stalled(id) => self.flights.stalled(now, &mut self.meters, id),
            Event::Resumed(id) => self.flights.resumed(now, &mut self.meters, id),
            Event::Started(id) => match self.dequeue(id) {
                Some(Waiting { profile, .. }) => self.spend_unpaced(now, &profile.draws),
                None => self.flights.started(now, &mut self.meters, id),
            },
            Event::Gone(id) => self.forget(now, id),
            Event::Disrupted => self.flights.disrupted(now, &mut self.meters),
            Event::Spent(draws) => {
                self.check(&draws)?;
                self.spend_unpaced(now, &draws);
            }
            Event::Throttled(draws, sent_at) => {
                self.check(&draws)?;
                for draw in draws {
                    let meter = &mut self.meters[draw.bucket as usize];
                    meter.throttled(now, sent_at, &self.backoff, self.seed);
                }
            }
        }
        Ok(())
    }

    /// Whether a new pod would go with next to no wait, given the tokens that pods ahead of it
    /// still need. Only half of each burst counts, as such pods may all start late.
    pub fn covers(&self, ahead: &[Draw], draws: &[Draw]) -> Result<bool, ConfigError> {
        self.check(draws)?;
        Ok(draws.iter().all(|draw| {
            let same_bucket = ahead.iter().filter(|other| other.bucket == draw.bucket);
            let before: u64 = same_bucket.map(|other| u64::from(other.tokens)).sum();
            let burst = self.meters[draw.bucket as usize].quota().burst();
            before == 0 || before + u64::from(draw.tokens) <= u64::from(burst / 2)
        }))
    }

    pub fn levels(&mut self, now: Nanos) -> Vec<Level> {
        self.settle(now);
        self.meters.iter().map(|meter| meter.level(now)).collect()
    }

    fn settle(&mut self, now: Nanos) {
        self.meters.iter_mut().for_each(|meter| meter.settle(now));
    }

    fn enqueue(&mut self, now: Nanos, profile: &Rc<Profile>, pods: Vec<Pod>) {
        let weight = self.weight(profile);
        self.waiting.reserve(pods.len());
        self.heads.clear();
        // The last pod's site and group, which the next one usually shares.
        let mut last = None;
        for pod in pods {
            if self.waiting.contains_key(&pod.id) || self.flights.contains(pod.id) {
                self.forget(now, pod.id);
                last = None;
            }
            let known = last.filter(|&(site, _)| site == pod.site).map(|(_, group)| group);
            let group = known.unwrap_or_else(|| self.queue.group(now, profile, pod.site, weight));
            last = Some((pod.site, group));
            self.queue.push(group, pod);
            for draw in &profile.draws {
                self.meters[draw.bucket as usize].wanted += u64::from(draw.tokens);
            }
            self.waiting.insert(pod.id, Waiting { pod, profile: Rc::clone(profile), group });
        }
    }

    fn take(&mut self, id: u64) -> Option<Waiting> {
        let waiting = self.waiting.remove(&id)?;
        self.queue.remove(waiting.group, waiting.pod);
        self.heads.clear();
        for draw in &waiting.profile.draws {
            self.meters[draw.bucket as usize].wanted -= u64::from(draw.tokens);
        }
        Some(waiting)
    }

    /// Takes out a pod that will not be granted.
    fn dequeue(&mut self, id: u64) -> Option<Waiting> {
        let waiting = self.take(id)?;
        self.flights.trust.forget_if_idle(waiting.pod.site);
        Some(waiting)
    }

    fn forget(&mut self, now: Nanos, id: u64) {
        if self.dequeue(id).is_none() {
            self.flights.gone(now, &mut self.meters, id);
        }
    }

    fn spend_unpaced(&mut self, now: Nanos, draws: &[Draw]) {
        for draw in draws {
            self.meters[draw.bucket as usize].spend_unpaced(now, draw.tokens);
        }
        self.last_spent = Some(now);
    }

    fn launch(&self, pod: Pod, profile: Rc<Profile>) -> Launch {
        Launch { id: pod.id, site: pod.site, load: self.load(&profile), profile }
    }

    /// A pod's cost as refill time in its scarcest bucket, which makes buckets comparable.
    fn weight(&self, profile: &Profile) -> Nanos {
        let time = |draw: &Draw| self.meters[draw.bucket as usize].quota().refill_time(draw.tokens);
        profile.draws.iter().map(time).max().unwrap_or(0)
    }

    /// A pod's cost as a part of the burst that it strains most.
    fn load(&self, profile: &Profile) -> u64 {
        let burst = |draw: &Draw| u64::from(self.meters[draw.bucket as usize].quota().burst());
        let part = |draw: &Draw| (u64::from(draw.tokens) * WHOLE_BURST).div_ceil(burst(draw));
        profile.draws.iter().map(part).max().unwrap_or(0)
    }

    fn checked(&self, mut profile: Profile) -> Result<Rc<Profile>, ConfigError> {
        self.check(&profile.draws)?;
        profile.draws.retain(|draw| draw.tokens > 0);
        Ok(Rc::new(profile))
    }

    fn check(&self, draws: &[Draw]) -> Result<(), ConfigError> {
        let mut seen = 0u64;
        for &Draw { bucket, .. } in draws {
            if bucket as usize >= self.meters.len() || seen & 1 << bucket != 0 {
                return Err(ConfigError::BadDraw(bucket));
            }
            seen |= 1 << bucket;
        }
        Ok(())
    }
}
