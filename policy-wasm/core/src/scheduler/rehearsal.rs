//! Runs a whole queue in virtual time, as a healthy cluster would take it.

use std::collections::VecDeque;

use super::{Config, ConfigError, Event, Pod, Profile, Scheduler};
use crate::{MILLISECOND, Nanos};

/// A start that is seen this shortly before the next decision needs no decision of its own.
const GRAIN: Nanos = 250 * MILLISECOND;

/// The release time of every pod, in the order given, when all are queued at time zero on full
/// buckets and each is seen running about `lag` after its release.
///
/// A workload is a profile and a number of pods. Waiters are spread over `nodes` nodes.
pub fn schedule(
    config: Config,
    workloads: Vec<(Profile, u32)>,
    nodes: u32,
    lag: Nanos,
) -> Result<Vec<Nanos>, ConfigError> {
    let mut scheduler = Scheduler::new(config, None)?;
    let mut total = 0;
    for (profile, count) in workloads {
        let site = |id: u64| match profile.hold {
            super::Hold::Gate => !profile.workload,
            super::Hold::Waiter => id % u64::from(nodes.max(1)),
        };
        let ids = total..total + u64::from(count);
        let pods = ids.map(|id| Pod { id, created: id, site: site(id) }).collect();
        scheduler.apply(0, Event::Queued(profile, pods))?;
        total += u64::from(count);
    }

    let mut times = vec![Nanos::MAX; total as usize];
    let mut starting: VecDeque<(Nanos, u64)> = VecDeque::new();
    let mut released = Vec::new();
    let mut now: Nanos = 0;
    while now < Nanos::MAX {
        while let Some((_, id)) = starting.pop_front_if(|&mut (at, _)| at <= now) {
            scheduler.apply(now, Event::Started(id))?;
        }
        let wake_at = scheduler.release_into(now, usize::MAX, &mut released);
        for id in released.drain(..) {
            times[id as usize] = now;
            starting.push_back((now.saturating_add(lag), id));
        }
        let next_start = starting.front().map_or(Nanos::MAX, |&(at, _)| at);
        now = if wake_at.saturating_sub(next_start) < GRAIN { wake_at } else { next_start };
    }
    Ok(times)
}
