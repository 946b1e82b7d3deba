//! A component that works until it has released five pods, or is asked for a whole schedule, and
//! then loops, traps or eats memory.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use rampmeter_component::wit::scheduling::{
    Config, Draw, Event, Forecast, Guest, GuestScheduler, Level, Nanos, Releases, Scheduler,
    Workload,
};
use rampmeter_component::{SchedulerResource, StockBuckets};

/// xtask overwrites the `?` in the built module with the fault's initial: one build gives all three.
static FAULT: [u8; 16] = *b"rampmeter-fault?";
static PODS_LEFT: AtomicU32 = AtomicU32::new(5);

fn misbehave() -> ! {
    let [.., initial] = *black_box(&FAULT);
    loop {
        match initial {
            b'l' => black_box(()),
            b'e' => std::mem::forget(black_box(Vec::<u8>::with_capacity(16 << 20))),
            _ => panic!("this component traps on purpose"),
        }
    }
}

pub struct Faulty(SchedulerResource);

impl StockBuckets for Faulty {}

impl Guest for Faulty {
    type Scheduler = Self;

    fn schedule(_: Config, _: Vec<Workload>, _: u32, _: Nanos) -> Result<Vec<Nanos>, String> {
        misbehave()
    }
}

impl GuestScheduler for Faulty {
    fn create(config: Config, empty_at: Option<Nanos>) -> Result<Scheduler, String> {
        Ok(Scheduler::new(Self(SchedulerResource::new(config, empty_at)?)))
    }

    fn release(&self, now: Nanos, limit: u32) -> Releases {
        let left = PODS_LEFT.load(Ordering::Relaxed);
        if left == 0 {
            misbehave()
        }
        let releases = self.0.release(now, limit.min(left));
        PODS_LEFT.store(left - releases.pods.len() as u32, Ordering::Relaxed);
        releases
    }

    fn configure(&self, now: Nanos, config: Config) -> Result<(), String> {
        self.0.configure(now, config)
    }

    fn apply(&self, now: Nanos, events: Vec<Event>) -> Result<(), String> {
        self.0.apply(now, events)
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
rampmeter_component::export!(Faulty);
