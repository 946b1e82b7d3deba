//! A component that releases the cheapest pods first, which gets the most pods running soonest.
//!
//! It only rewrites priorities on their way to the built-in scheduler, which still keeps the quota.

use rampmeter_component::wit::scheduling::{
    Config, Draw, Event, Forecast, Guest, GuestScheduler, Level, Nanos, Profile, Releases,
    Scheduler, Workload,
};
use rampmeter_component::{Pacer, SchedulerResource, StockBuckets};

/// The order itself. It replaces the pod's own priority.
fn rank(profile: &mut Profile) {
    profile.priority =
        profile.draws.iter().fold(0, |rank: i32, draw| rank.saturating_sub_unsigned(draw.tokens));
}

pub struct CheapestFirst(SchedulerResource);

impl StockBuckets for CheapestFirst {}

impl Guest for CheapestFirst {
    type Scheduler = Self;

    fn schedule(
        config: Config,
        mut workloads: Vec<Workload>,
        nodes: u32,
        lag: Nanos,
    ) -> Result<Vec<Nanos>, String> {
        workloads.iter_mut().for_each(|workload| rank(&mut workload.profile));
        Pacer::schedule(config, workloads, nodes, lag)
    }
}

impl GuestScheduler for CheapestFirst {
    fn create(config: Config, empty_at: Option<Nanos>) -> Result<Scheduler, String> {
        Ok(Scheduler::new(Self(SchedulerResource::new(config, empty_at)?)))
    }

    fn apply(&self, now: Nanos, mut events: Vec<Event>) -> Result<(), String> {
        for event in &mut events {
            if let Event::Queued((profile, _)) = event {
                rank(profile);
            }
        }
        self.0.apply(now, events)
    }

    fn configure(&self, now: Nanos, config: Config) -> Result<(), String> {
        self.0.configure(now, config)
    }

    fn release(&self, now: Nanos, limit: u32) -> Releases {
        self.0.release(now, limit)
    }

    fn covers(&self, ahead: Vec<Draw>, draws: Vec<Draw>) -> Result<bool, String> {
        self.0.covers(ahead, draws)
    }

    fn forecasts(&self, now: Nanos) -> Vec<Forecast> {
        self.0.forecasts(now)
    }

    fn levels(&self, now: Nanos) -> Vec<Level> {
        self.0.levels(now)
    }
}

#[cfg(target_family = "wasm")]
rampmeter_component::export!(CheapestFirst);
