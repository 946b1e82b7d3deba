//! One running instance of a component, and typed calls into it.

use wasmtime::component::ResourceAny;
use wasmtime::{Store, StoreLimits, StoreLimitsBuilder, Trap};

use crate::bindings::Pacer;
use crate::bindings::exports::rampmeter::pacing::{buckets, scheduling};
use crate::watchdog::Watchdog;
use crate::{
    BackoffPolicy, Budget, Config, Draw, Event, Forecast, Level, Limit, Nanos, Program, Quota,
    Releases, SsmThroughput, Workload,
};

const MAX_TABLE_ELEMENTS: usize = 100_000;

/// After any fault but [`Fault::Refused`], the instance is poisoned: make a new one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the component refused: {0}")]
    Refused(String),
    #[error("the component ran past its time limit")]
    TimedOut,
    #[error("the component ran out of memory")]
    OutOfMemory,
    #[error("the component trapped: {0}")]
    Trapped(String),
}

impl From<wasmtime::Error> for Fault {
    fn from(error: wasmtime::Error) -> Self {
        let cause = error.root_cause().to_string();
        match error.downcast_ref() {
            Some(Trap::Interrupt) => Self::TimedOut,
            // `StoreLimits` has no error type of its own.
            None if cause.contains("growing memory") => Self::OutOfMemory,
            _ => Self::Trapped(cause),
        }
    }
}

/// A scheduler inside the [`Core`] that made it.
#[derive(Clone, Copy, Debug)]
pub struct Scheduler(ResourceAny);

/// A bucket inside the [`Core`] that made it.
#[derive(Clone, Copy, Debug)]
pub struct Bucket(ResourceAny);

type Guest = Store<StoreLimits>;

/// The methods are those of the WIT world, where they are documented.
pub struct Core {
    store: Guest,
    pacer: Pacer,
    ticks_per_call: u64,
    /// Keeps the watchdog running.
    _program: Program,
}

impl Core {
    pub fn new(program: &Program, budget: Budget) -> Result<Self, Fault> {
        let limits = StoreLimitsBuilder::new()
            .memory_size(budget.memory_bytes)
            .memories(1)
            .table_elements(MAX_TABLE_ELEMENTS)
            .tables(16)
            .instances(16)
            .trap_on_grow_failure(true)
            .build();
        let mut store = Store::new(program.linked.engine(), limits);
        store.limiter(|limits| limits);
        // An answer is copied out of the guest, where the limit above does not reach.
        store.set_hostcall_fuel(budget.memory_bytes / 4);
        let ticks_per_call = Watchdog::ticks(budget.time_per_call);
        store.set_epoch_deadline(ticks_per_call);
        let pacer = program.linked.instantiate(&mut store)?;
        Ok(Self { store, pacer, ticks_per_call, _program: program.clone() })
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&Pacer, &mut Guest) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.store.set_epoch_deadline(self.ticks_per_call);
        Ok(call(&self.pacer, &mut self.store)?)
    }

    fn call_scheduler<T>(
        &mut self,
        call: impl FnOnce(scheduling::GuestScheduler, &mut Guest) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.call(|pacer, store| call(pacer.rampmeter_pacing_scheduling().scheduler(), store))
    }

    fn call_bucket<T>(
        &mut self,
        call: impl FnOnce(buckets::GuestBucket, &mut Guest) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.call(|pacer, store| call(pacer.rampmeter_pacing_buckets().bucket(), store))
    }

    pub fn jitter(&mut self, max: Nanos, seed: u64) -> Result<Nanos, Fault> {
        self.call(|pacer, store| pacer.rampmeter_pacing_backoff().call_jitter(store, max, seed))
    }

    pub fn delay(
        &mut self,
        policy: BackoffPolicy,
        failure: u32,
        seed: u64,
    ) -> Result<Option<Nanos>, Fault> {
        self.call(|it, store| {
            it.rampmeter_pacing_backoff().call_delay(store, policy, failure, seed)
        })
    }

    pub fn is_throttling_error(&mut self, text: &str) -> Result<bool, Fault> {
        self.call(|it, store| it.rampmeter_pacing_backoff().call_is_throttling_error(store, text))
    }

    pub fn built_in(&mut self, action: &str, ssm: SsmThroughput) -> Result<Quota, Fault> {
        self.call(|it, store| it.rampmeter_pacing_buckets().call_built_in(store, action, ssm))?
            .map_err(Fault::Refused)
    }

    pub fn bucket(&mut self, limit: Limit) -> Result<Bucket, Fault> {
        self.call_bucket(|it, store| it.call_create(store, limit))?
            .map(Bucket)
            .map_err(Fault::Refused)
    }

    pub fn take(&mut self, bucket: Bucket, now: Nanos, cost: u32) -> Result<Nanos, Fault> {
        self.call_bucket(|it, store| it.call_take(store, bucket.0, now, cost))?
            .map_err(Fault::Refused)
    }

    pub fn take_many(
        &mut self,
        bucket: Bucket,
        times: &[Nanos],
        costs: &[u32],
    ) -> Result<Vec<Nanos>, Fault> {
        self.call_bucket(|it, store| it.call_take_many(store, bucket.0, times, costs))
    }

    pub fn tokens(&mut self, bucket: Bucket, now: Nanos) -> Result<u32, Fault> {
        self.call_bucket(|it, store| it.call_tokens(store, bucket.0, now))
    }

    pub fn throttled(
        &mut self,
        bucket: Bucket,
        now: Nanos,
        sent_at: Nanos,
        policy: BackoffPolicy,
        seed: u64,
    ) -> Result<bool, Fault> {
        self.call_bucket(|it, store| it.call_throttled(store, bucket.0, now, sent_at, policy, seed))
    }

    pub fn set_limit(&mut self, bucket: Bucket, now: Nanos, limit: Limit) -> Result<(), Fault> {
        self.call_bucket(|it, store| it.call_set_limit(store, bucket.0, now, limit))?
            .map_err(Fault::Refused)
    }

    pub fn save(&mut self, bucket: Bucket) -> Result<Vec<u8>, Fault> {
        self.call_bucket(|it, store| it.call_save(store, bucket.0))
    }

    pub fn restore(&mut self, saved: &[u8]) -> Result<Bucket, Fault> {
        self.call_bucket(|it, store| it.call_restore(store, saved))?
            .map(Bucket)
            .map_err(Fault::Refused)
    }

    pub fn drop_bucket(&mut self, bucket: Bucket) -> Result<(), Fault> {
        self.call(|_, store| bucket.0.resource_drop(store))
    }

    pub fn scheduler(
        &mut self,
        config: &Config,
        empty_at: Option<Nanos>,
    ) -> Result<Scheduler, Fault> {
        let created = self.call_scheduler(|it, store| it.call_create(store, config, empty_at))?;
        created.map(Scheduler).map_err(Fault::Refused)
    }

    pub fn configure(&mut self, of: Scheduler, now: Nanos, config: &Config) -> Result<(), Fault> {
        self.call_scheduler(|it, store| it.call_configure(store, of.0, now, config))?
            .map_err(Fault::Refused)
    }

    pub fn apply(&mut self, to: Scheduler, now: Nanos, events: &[Event]) -> Result<(), Fault> {
        self.call_scheduler(|it, store| it.call_apply(store, to.0, now, events))?
            .map_err(Fault::Refused)
    }

    pub fn release(&mut self, from: Scheduler, now: Nanos, limit: u32) -> Result<Releases, Fault> {
        self.call_scheduler(|it, store| it.call_release(store, from.0, now, limit))
    }

    pub fn covers(&mut self, of: Scheduler, ahead: &[Draw], draws: &[Draw]) -> Result<bool, Fault> {
        self.call_scheduler(|it, store| it.call_covers(store, of.0, ahead, draws))?
            .map_err(Fault::Refused)
    }

    pub fn forecasts(&mut self, of: Scheduler, now: Nanos) -> Result<Vec<Forecast>, Fault> {
        self.call_scheduler(|it, store| it.call_forecasts(store, of.0, now))
    }

    pub fn levels(&mut self, of: Scheduler, now: Nanos) -> Result<Vec<Level>, Fault> {
        self.call_scheduler(|it, store| it.call_levels(store, of.0, now))
    }

    pub fn drop_scheduler(&mut self, scheduler: Scheduler) -> Result<(), Fault> {
        self.call(|_, store| scheduler.0.resource_drop(store))
    }

    pub fn schedule(
        &mut self,
        config: &Config,
        workloads: &[Workload],
        nodes: u32,
        lag: Nanos,
    ) -> Result<Vec<Nanos>, Fault> {
        self.call(|pacer, store| {
            pacer.rampmeter_pacing_scheduling().call_schedule(store, config, workloads, nodes, lag)
        })?
        .map_err(Fault::Refused)
    }
}
