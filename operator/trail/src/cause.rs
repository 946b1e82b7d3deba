//! Whether a bucket's trouble comes from starts, which pacing cures, or from polling.

use rampmeter_report::{Second, Tally};
use serde::Serialize;

/// No rollout keeps a bucket in trouble for most of this long.
const SUSTAINED_MINUTES: u64 = 30;
/// Trouble in fewer than one minute out of this many is not steady.
const RARE: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    None,
    StartupBursts,
    SteadyPolling,
    Mixed,
    /// Rare bursts from access keys that were already in use.
    OtherBursts,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub cause: Cause,
    /// Of the calls in troubled seconds, those that were among an access key's first.
    pub startup_percent: u64,
    pub advice: Vec<String>,
}

pub struct Evidence<'a> {
    pub bucket: &'a str,
    pub all: &'a Tally,
    pub startup: &'a Tally,
    pub calls_per_second: f64,
    pub fits_quota: bool,
    /// How long the whole trail is.
    pub minutes: u64,
}

impl Evidence<'_> {
    pub fn diagnose(&self) -> Diagnosis {
        // Whether AWS logs every throttled call is unknown, so going over the quota counts too.
        let any_throttled = self.all.throttled() > 0;
        let is_troubled = |second: &&Second| match any_throttled {
            true => second.throttled > 0,
            false => !self.fits_quota && f64::from(second.calls) > self.calls_per_second,
        };
        let troubled: Vec<_> = self.all.seconds().iter().filter(is_troubled).collect();
        let calls: u64 = troubled.iter().map(|second| u64::from(second.calls)).sum();
        let startup_calls: u64 = (self.startup.seconds().iter())
            .filter(|second| troubled.binary_search_by_key(&second.at, |it| it.at).is_ok())
            .map(|second| u64::from(second.calls))
            .sum();
        let startup_percent = startup_calls * 100 / calls.max(1);
        let minutes = troubled.chunk_by(|a, b| a.at / 60 == b.at / 60).count() as u64;

        let cause = match startup_percent {
            _ if troubled.is_empty() => Cause::None,
            // Some controllers take a new key for every poll.
            _ if minutes >= SUSTAINED_MINUTES && minutes * 2 > self.minutes => Cause::SteadyPolling,
            67.. => Cause::StartupBursts,
            34.. => Cause::Mixed,
            _ if minutes * RARE < self.minutes => Cause::OtherBursts,
            _ => Cause::SteadyPolling,
        };
        Diagnosis { cause, startup_percent, advice: advice(cause, self.bucket) }
    }
}

const PACE: &str = "Pacing pod starts helps. `--draft-policy ROLE` drafts a ThrottlePolicy.";
const POLL_LESS: &str = "Pacing pod starts does not help with polling. Have the top callers cache, \
    poll less often, read only what they need or react to events. For callers that you cannot \
    change, rampmeter's Envoy filter limits the rate.";
const FIND_OUT: &str = "If pods share one long-lived access key, these may be starts, and pacing \
    helps. If they are scheduled jobs or pollers in step, give each a random delay.";
const HIGHER_THROUGHPUT: &str = "Parameter Store's higher throughput is often the cheapest cure. \
    You can switch it on and off yourself, and AWS's example price is $0.05 for 10,000 parameters.";
const RAISE: &str = "AWS Support can raise this limit. `--support-request` writes the case.";

fn advice(cause: Cause, bucket: &str) -> Vec<String> {
    let cures: &[&str] = match cause {
        Cause::None => return Vec::new(),
        Cause::StartupBursts => &[PACE],
        Cause::SteadyPolling => &[POLL_LESS],
        Cause::Mixed => &[PACE, POLL_LESS],
        Cause::OtherBursts => &[FIND_OUT],
    };
    let first = (bucket == "ssm-read").then_some(HIGHER_THROUGHPUT);
    let last = (bucket == "rds").then_some(RAISE);
    first.into_iter().chain(cures.iter().copied()).chain(last).map(str::to_owned).collect()
}

impl Cause {
    pub fn words(self) -> &'static str {
        match self {
            Self::None => "no trouble",
            Self::StartupBursts => "start-up bursts",
            Self::SteadyPolling => "steady polling",
            Self::Mixed => "start-up bursts on top of polling",
            Self::OtherBursts => "rare bursts from access keys already in use",
        }
    }
}
