//! What the pods of one simulated node share: its tick, its images and its load.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::options::draw;

/// From the tick on which the kubelet notices an exit until the next container runs.
const START_AFTER_TICK: Duration = Duration::from_millis(200);

pub struct Machine {
    name: String,
    /// A past tick. The kubelet looks at its containers once a second.
    tick: Instant,
    state: Mutex<State>,
    pub(super) rebooted: Notify,
}

struct State {
    rng: fastrand::Rng,
    busy_until: Instant,
    /// When each image that was asked for is, or will be, there.
    images: HashMap<String, Instant>,
}

impl Machine {
    pub(super) fn new(name: &str, mut rng: fastrand::Rng) -> Self {
        let now = Instant::now();
        let tick = now - draw(&mut rng, &(0.0..1.0));
        let state = Mutex::new(State { rng, busy_until: now, images: HashMap::new() });
        Self { name: name.to_owned(), tick, state, rebooted: Notify::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts no container for this long, and then all that are due together.
    pub fn stall(&self, period: Duration) {
        self.state().busy_until = Instant::now() + period;
    }

    /// Kills every container. The pods stay, and start over from their volumes and init containers.
    pub fn reboot(&self) {
        self.rebooted.notify_waiters();
    }

    /// The first pod to need an image begins its pull, and the others wait for the same one.
    pub(super) async fn pull(&self, image: &str, seconds: &Range<f64>) {
        let done = {
            let State { rng, images, .. } = &mut *self.state();
            *images.entry(image.to_owned()).or_insert_with(|| Instant::now() + draw(rng, seconds))
        };
        sleep_until(done).await;
    }

    pub(super) async fn until_idle(&self) {
        loop {
            let busy_until = self.state().busy_until;
            if busy_until <= Instant::now() {
                return;
            }
            sleep_until(busy_until).await;
        }
    }

    /// Waits until the kubelet has noticed what just happened and could start the next container.
    pub(super) async fn until_noticed(&self) {
        let next_tick = self.tick + Duration::from_secs(self.tick.elapsed().as_secs() + 1);
        sleep_until(next_tick + START_AFTER_TICK).await;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
