//! The running instance of the wasm component, and what takes its place when it fails.

use rampmeter_host::{BackoffPolicy, Budget, Core, Fault, Nanos, Program, SECOND};

/// A core that fails again at once is restarted no more often than this.
const RESTART_PAUSE: Nanos = SECOND;

/// After a fault it answers nothing until it is restarted.
pub struct Guest {
    pub started: Nanos,
    pub seed: u64,
    core: Result<Core, Fault>,
    program: Program,
    fallback: Option<Program>,
}

impl Guest {
    pub fn new(now: Nanos, program: Program, fallback: Option<Program>, seed: u64) -> Self {
        Self { started: now, seed, core: Core::new(&program, Budget::SERVICE), program, fallback }
    }

    pub fn ask<T>(&mut self, call: impl FnOnce(&mut Core) -> Result<T, Fault>) -> Option<T> {
        call(self.core.as_mut().ok()?).map_err(|fault| self.core = Err(fault)).ok()
    }

    pub fn restart(&mut self, now: Nanos) {
        (self.core, self.started) = (Core::new(&self.program, Budget::SERVICE), now);
    }

    /// When to restart it, if it has failed.
    pub fn restart_at(&self) -> Option<Nanos> {
        let pause = if self.fallback.is_some() { 0 } else { RESTART_PAUSE };
        self.core.is_err().then_some(self.started + pause)
    }

    /// Its fault, once it is time for a restart.
    pub fn due_fault(&self, now: Nanos) -> Option<Fault> {
        self.restart_at().filter(|&time| time <= now).and(self.core.as_ref().err()).cloned()
    }

    /// Gives up on a user's component, if one is in use.
    pub fn fall_back(&mut self) -> bool {
        self.fallback.take().map(|built_in| self.program = built_in).is_some()
    }

    pub fn jitter(&mut self, max: Nanos, seed: u64) -> Nanos {
        if max == 0 {
            return 0;
        }
        self.ask(|core| core.jitter(max, seed)).map_or(max, |delay| delay.min(max))
    }

    pub fn backoff(&mut self, policy: BackoffPolicy, failure: u32, seed: u64) -> Nanos {
        let delay = self.ask(|core| core.delay(policy, failure, seed)).flatten();
        delay.map_or(policy.cap, |delay| delay.min(policy.cap))
    }
}
