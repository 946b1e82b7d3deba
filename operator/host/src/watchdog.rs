//! The clock that interrupts a guest call which runs too long.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(250);

/// Advances the engine's epoch until it is dropped. It counts ticks, not time, so a process that
/// was frozen does not blame the guest on waking.
pub(crate) struct Watchdog {
    stopped: Arc<AtomicBool>,
}

impl Watchdog {
    pub fn start(engine: &Engine) -> Self {
        let stopped = Arc::new(AtomicBool::new(false));
        let (engine, stop) = (engine.clone(), Arc::clone(&stopped));
        thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        });
        Self { stopped }
    }

    /// Ticks that take at least `time`.
    pub fn ticks(time: Duration) -> u64 {
        time.div_duration_f64(TICK).ceil() as u64 + 1
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
    }
}
