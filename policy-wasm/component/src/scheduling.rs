//! The `scheduling` interface.

use std::cell::RefCell;

use rampmeter_core::{
    Config, ConfigError, Draw, Event, Forecast, Hold, Level, NamedLimit, Nanos, Pod, Profile,
    Releases, Scheduler,
};

use crate::wit::scheduling as wit;

/// Past this a schedule would run out of memory, which traps.
const MAX_SCHEDULED_PODS: u64 = 2_000_000;

impl wit::Guest for crate::Pacer {
    type Scheduler = SchedulerResource;

    fn schedule(
        config: wit::Config,
        workloads: Vec<wit::Workload>,
        nodes: u32,
        lag: Nanos,
    ) -> Result<Vec<Nanos>, String> {
        if workloads.iter().map(|it| u64::from(it.pods)).sum::<u64>() > MAX_SCHEDULED_PODS {
            return Err(format!("a schedule may have at most {MAX_SCHEDULED_PODS} pods"));
        }
        let workloads = workloads.into_iter().map(|it| (it.profile.into(), it.pods)).collect();
        rampmeter_core::schedule(config.into(), workloads, nodes, lag).map_err(text)
    }
}

pub struct SchedulerResource(RefCell<Scheduler>);

impl SchedulerResource {
    /// For a component that wraps this scheduler in a resource of its own.
    pub fn new(config: wit::Config, empty_at: Option<Nanos>) -> Result<Self, String> {
        Ok(Self(RefCell::new(Scheduler::new(config.into(), empty_at).map_err(text)?)))
    }
}

impl wit::GuestScheduler for SchedulerResource {
    fn create(config: wit::Config, empty_at: Option<Nanos>) -> Result<wit::Scheduler, String> {
        Self::new(config, empty_at).map(wit::Scheduler::new)
    }

    fn configure(&self, now: Nanos, config: wit::Config) -> Result<(), String> {
        self.0.borrow_mut().configure(now, config.into()).map_err(text)
    }

    fn apply(&self, now: Nanos, events: Vec<wit::Event>) -> Result<(), String> {
        let mut scheduler = self.0.borrow_mut();
        events.into_iter().try_for_each(|event| scheduler.apply(now, event.into())).map_err(text)
    }

    fn release(&self, now: Nanos, limit: u32) -> wit::Releases {
        let Releases { pods, wake_at } = self.0.borrow_mut().release(now, limit as usize);
        wit::Releases { pods, wake_at }
    }

    fn covers(&self, ahead: Vec<wit::Draw>, own: Vec<wit::Draw>) -> Result<bool, String> {
        self.0.borrow().covers(&draws(ahead), &draws(own)).map_err(text)
    }

    fn forecasts(&self, now: Nanos) -> Vec<wit::Forecast> {
        let lower = |Forecast { workload, wait, bucket }| wit::Forecast { workload, wait, bucket };
        self.0.borrow_mut().forecast(now).into_iter().map(lower).collect()
    }

    fn levels(&self, now: Nanos) -> Vec<wit::Level> {
        let lower = |Level { available, reserved, wanted, pace }| wit::Level {
            available,
            reserved,
            wanted,
            pace,
        };
        self.0.borrow_mut().levels(now).into_iter().map(lower).collect()
    }
}

fn text(error: ConfigError) -> String {
    error.to_string()
}

fn draws(draws: Vec<wit::Draw>) -> Vec<Draw> {
    draws.into_iter().map(|wit::Draw { bucket, tokens }| Draw { bucket, tokens }).collect()
}

impl From<wit::Config> for Config {
    fn from(wit::Config { buckets, backoff, seed }: wit::Config) -> Self {
        let lift = |wit::NamedLimit { name, limit }| NamedLimit { name, limit: limit.into() };
        Self { buckets: buckets.into_iter().map(lift).collect(), backoff: backoff.into(), seed }
    }
}

impl From<wit::Profile> for Profile {
    fn from(profile: wit::Profile) -> Self {
        let wit::Profile { namespace, workload, priority, call_window, .. } = profile;
        let hold = match profile.hold {
            wit::Hold::Gate => Hold::Gate,
            wit::Hold::Waiter => Hold::Waiter,
        };
        Self { namespace, workload, priority, draws: draws(profile.draws), hold, call_window }
    }
}

impl From<wit::Pod> for Pod {
    fn from(wit::Pod { id, created, site }: wit::Pod) -> Self {
        Self { id, created, site }
    }
}

impl From<wit::Event> for Event {
    fn from(event: wit::Event) -> Self {
        match event {
            wit::Event::Queued((profile, pods)) => {
                Self::Queued(profile.into(), pods.into_iter().map(Pod::from).collect())
            }
            wit::Event::Escaped((profile, pod)) => Self::Escaped(profile.into(), pod.into()),
            wit::Event::Stalled(id) => Self::Stalled(id),
            wit::Event::Resumed(id) => Self::Resumed(id),
            wit::Event::Started(id) => Self::Started(id),
            wit::Event::Gone(id) => Self::Gone(id),
            wit::Event::Disrupted => Self::Disrupted,
            wit::Event::Spent(spent) => Self::Spent(draws(spent)),
            wit::Event::Throttled((drawn, sent_at)) => Self::Throttled(draws(drawn), sent_at),
        }
    }
}
