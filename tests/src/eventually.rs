//! Waiting for a condition in a system that gets there by itself.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Repeats `check` until it succeeds, and returns its value.
///
/// A check says "not yet" with an error, as from `ensure!`; the last one explains a timeout.
pub async fn eventually<T>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let (started, mut last) = (Instant::now(), anyhow!("the check never returned"));
    let deadline = started + limit;
    while let Ok(outcome) = timeout_at(deadline, check()).await {
        match outcome {
            Ok(value) => return Ok(value),
            Err(error) => last = error,
        }
        if Instant::now() >= deadline {
            break;
        }
        // Long waits poll less, to leave the processor to what they wait for.
        sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(500)),
        )
        .await;
    }
    Err(last.context(format!("waited {limit:?} for {what}")))
}
