//! The running operator: watches feed the pacing engine, and its commands become API calls.

pub(crate) mod census;
mod certificates;
pub(crate) mod events;
pub(crate) mod feed;
pub(crate) mod lease;
mod probes;
mod run;
mod status;
mod watch;
mod webhook;
pub(crate) mod writer;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rampmeter_host::Nanos;
use tokio::sync::Notify;

use self::lease::LeaseView;
pub use self::run::{Args, run};
use crate::clock::Clock;
use crate::metrics::Metrics;
use crate::pacing::{Engine, Setup};

/// The API server answers or gives up within a minute, and our watches end sooner than that.
const SILENCE: Duration = Duration::from_secs(65);

/// What the operator's tasks have in common.
pub struct Shared {
    engine: Mutex<Engine>,
    clock: Clock,
    /// Wakes the release loop.
    changed: Notify,
    lease: tokio::sync::watch::Sender<LeaseView>,
    pub metrics: Metrics,
}

impl Shared {
    pub fn new(setup: Setup) -> Arc<Self> {
        let (clock, metrics) = (Clock::start(), Metrics::default());
        let engine = Mutex::new(Engine::new(clock.now(), setup, metrics.clone()));
        Arc::new(Self { engine, clock, changed: Notify::new(), lease: Default::default(), metrics })
    }

    pub fn now(&self) -> Nanos {
        self.clock.now()
    }

    /// After a panic the engine may be half changed, so every task that needs it ends too.
    pub fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().expect("the pacing engine panicked")
    }

    /// Tells the engine something, and wakes the release loop if that changed anything.
    pub fn update<T>(&self, change: impl FnOnce(&mut Engine, Nanos) -> T) -> T {
        let mut engine = self.engine();
        let before = engine.revision();
        let outcome = change(&mut engine, self.now());
        if engine.revision() != before {
            self.wake();
        }
        outcome
    }

    pub fn wake(&self) {
        self.changed.notify_one();
    }

    pub fn has_live_leader(&self) -> bool {
        self.lease.borrow().is_live()
    }
}

/// A client that never retries by itself: a late retry would bunch releases or outlive the Lease.
pub(crate) fn client(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    // kube's watcher has no deadline for its lists, so one on a dead connection would never end.
    (config.read_timeout, config.reset_reader_on_write) = (Some(SILENCE), true);
    config.try_into()
}
