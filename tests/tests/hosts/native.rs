//! The cases on the core itself, with no wasm.

use data_encoding::HEXLOWER;
use rampmeter_core::{
    Backoff, Bucket, Config, Decision, Draw, Event, Hold, Jitter, Limiter, NamedLimit, Pod,
    Profile, Quota, SECOND, Scheduler,
};
use rampmeter_quota::{Limit, Pool, SsmThroughput};

use crate::cases::{Call, or_none, spaced};

/// The component refuses a larger schedule, which would not fit its memory.
const MAX_PODS: u64 = 2_000_000;

#[derive(Default)]
pub struct Host {
    bucket: Option<Limiter>,
    scheduler: Option<Scheduler>,
}

/// From burst, refill, period and share.
pub fn limit(numbers: &[u64]) -> Limit {
    let [burst, refill, period_seconds, share_percent] = [0, 1, 2, 3].map(|at| numbers[at] as u32);
    Limit { period_seconds, share_percent, ..Limit::new(burst, refill) }
}

fn policy(base: u64, cap: u64) -> Backoff {
    Backoff { base, cap, jitter: Jitter::Equal, max_attempts: u32::MAX }
}

fn config(rate: u64) -> Config {
    let only = NamedLimit { name: "only".to_owned(), limit: limit(&[rate, rate, 1, 100]) };
    Config { buckets: vec![only], backoff: policy(SECOND, SECOND), seed: 1 }
}

fn profile(hold: &str, tokens: u64) -> Profile {
    let hold = if hold == "gate" { Hold::Gate } else { Hold::Waiter };
    let draws = vec![Draw { bucket: 0, tokens: tokens as u32 }];
    Profile { namespace: 1, workload: 1, priority: 0, draws, hold, call_window: 0 }
}

impl Host {
    /// `None` is an error.
    pub fn answer(&mut self, Call { name, words, numbers }: &Call) -> Option<String> {
        let ok = || "ok".to_owned();
        Some(match (*name, &numbers[..]) {
            ("jitter", &[max, seed]) => rampmeter_core::jitter(max, seed).to_string(),
            ("delay", &[base, cap, attempts, failure, seed]) => {
                let jitter = match words[0] {
                    "full" => Jitter::Full,
                    "equal" => Jitter::Equal,
                    _ => Jitter::Decorrelated,
                };
                let policy = Backoff { base, cap, jitter, max_attempts: attempts as u32 };
                or_none(policy.delay(failure as u32, seed))
            }
            ("is-throttling-error", _) => {
                rampmeter_quota::is_throttling_error(words[0]).to_string()
            }
            ("built-in", _) => {
                let pool = Pool::built_in(match words[1] {
                    "higher" => SsmThroughput::Higher,
                    _ => SsmThroughput::Standard,
                });
                let found = &pool.buckets[pool.covering(words[0]).next()?];
                format!("{} {} {}", found.name, found.limit.burst, found.limit.refill)
            }
            ("create", numbers) => {
                self.bucket = Some(Limiter::new(Bucket::full(Quota::new(limit(numbers)).ok()?)));
                ok()
            }
            ("restore", _) => {
                self.bucket = Some(Limiter::restore(&HEXLOWER.decode(words[0].as_bytes()).ok()?)?);
                ok()
            }
            ("take", &[now, cost]) => self.take(now, cost)?.to_string(),
            ("take-many", numbers) => {
                spaced(numbers.chunks(2).map(|it| self.take(it[0], it[1]).unwrap_or(u64::MAX)))
            }
            ("tokens", &[now]) => self.bucket?.bucket().tokens(now).to_string(),
            ("throttled", &[now, sent_at, base, cap, seed]) => {
                self.bucket.as_mut()?.throttled(now, sent_at, &policy(base, cap), seed).to_string()
            }
            ("set-limit", [now, numbers @ ..]) => {
                self.bucket.as_mut()?.set_quota(*now, Quota::new(limit(numbers)).ok()?);
                ok()
            }
            ("save", _) => HEXLOWER.encode(&self.bucket?.save()),
            ("schedule", &[_, pods, ..]) if pods > MAX_PODS => return None,
            ("schedule", &[rate, pods, tokens, nodes, lag]) => {
                let workloads = vec![(profile(words[0], tokens), pods as u32)];
                spaced(rampmeter_core::schedule(config(rate), workloads, nodes as u32, lag).ok()?)
            }
            ("queue", &[rate, pods, tokens]) => {
                let scheduler = self.scheduler.insert(Scheduler::new(config(rate), None).ok()?);
                let pods = (0..pods).map(|id| Pod { id, created: id, site: id }).collect();
                scheduler.apply(0, Event::Queued(profile(words[0], tokens), pods)).ok()?;
                ok()
            }
            ("started", &[now, pod]) => {
                self.scheduler.as_mut()?.apply(now, Event::Started(pod)).ok()?;
                ok()
            }
            ("release", &[now]) => {
                let releases = self.scheduler.as_mut()?.release(now, 100);
                format!("{} wake {}", spaced(releases.pods), or_none(releases.wake_at))
                    .trim()
                    .to_owned()
            }
            _ => panic!("no such call: {name} {words:?}"),
        })
    }

    fn take(&mut self, now: u64, cost: u64) -> Option<u64> {
        match self.bucket.as_mut()?.take(now, cost as u32) {
            Decision::Granted => Some(0),
            Decision::Wait(wait) => Some(wait),
            Decision::NeverFits => None,
        }
    }
}
