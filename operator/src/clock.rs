//! Time as the pacing engine sees it: nanoseconds since the Unix epoch, on a clock that never jumps.

use std::time::Duration;

use jiff::Timestamp;
use rampmeter_host::{Nanos, SECOND};
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
    origin_nanos: Nanos,
}

impl Clock {
    pub fn start() -> Self {
        Self { origin: Instant::now(), origin_nanos: nanos(Timestamp::now()) }
    }

    pub fn now(&self) -> Nanos {
        self.origin_nanos + self.origin.elapsed().as_nanos() as Nanos
    }

    pub fn instant(&self, time: Nanos) -> Instant {
        self.origin + Duration::from_nanos(time.saturating_sub(self.origin_nanos))
    }
}

pub fn nanos(time: Timestamp) -> Nanos {
    time.as_nanosecond().try_into().unwrap_or(0)
}

/// In whole seconds, as the API server stores it.
pub fn timestamp(time: Nanos) -> Timestamp {
    Timestamp::from_second((time / SECOND) as i64).unwrap_or(Timestamp::MAX)
}

pub fn seconds(count: u32) -> Nanos {
    Nanos::from(count) * SECOND
}
