//! The cases on the component, in the host that the operator uses.

use anyhow::{Context, Result, bail};
use data_encoding::HEXLOWER;
use rampmeter_host::{
    BackoffPolicy, Bucket, Budget, Config, Core, Draw, Event, Fault, Hold, JitterKind, NamedLimit,
    Pod, Profile, Program, SECOND, Scheduler, SsmThroughput, Workload,
};

use crate::cases::{Call, or_none, spaced};
use crate::native::limit;

pub struct Host {
    core: Core,
    bucket: Option<Bucket>,
    scheduler: Option<Scheduler>,
}

fn policy(base: u64, cap: u64) -> BackoffPolicy {
    BackoffPolicy { base, cap, jitter: JitterKind::Equal, max_attempts: u32::MAX }
}

pub fn config(rate: u64) -> Config {
    let only = NamedLimit { name: "only".to_owned(), limit: limit(&[rate, rate, 1, 100]).into() };
    Config { buckets: vec![only], backoff: policy(SECOND, SECOND), seed: 1 }
}

pub fn profile(hold: &str, tokens: u64) -> Profile {
    let hold = if hold == "gate" { Hold::Gate } else { Hold::Waiter };
    let draws = vec![Draw { bucket: 0, tokens: tokens as u32 }];
    Profile { namespace: 1, workload: 1, priority: 0, draws, hold, call_window: 0 }
}

pub fn queued(profile: Profile, ids: std::ops::Range<u64>) -> Event {
    Event::Queued((profile, ids.map(|id| Pod { id, created: id, site: id }).collect()))
}

impl Host {
    pub fn new() -> Result<Self> {
        let core = Core::new(&Program::built_in()?, Budget::BATCH)?;
        Ok(Self { core, bucket: None, scheduler: None })
    }

    /// A refusal is an answer; a trap is not.
    pub fn answer(&mut self, call: &Call) -> Result<String> {
        match self.call(call) {
            Err(error) if matches!(error.downcast_ref(), Some(Fault::Refused(_))) => {
                Ok("error".to_owned())
            }
            answer => answer.with_context(|| format!("{} {:?}", call.name, call.words)),
        }
    }

    fn call(&mut self, Call { name, words, numbers }: &Call) -> Result<String> {
        let (core, ok) = (&mut self.core, || "ok".to_owned());
        let (bucket, scheduler) = (self.bucket, self.scheduler);
        let (bucket, scheduler) =
            (|| bucket.context("no bucket"), || scheduler.context("no queue"));
        Ok(match (*name, &numbers[..]) {
            ("jitter", &[max, seed]) => core.jitter(max, seed)?.to_string(),
            ("delay", &[base, cap, attempts, failure, seed]) => {
                let jitter = match words[0] {
                    "full" => JitterKind::Full,
                    "equal" => JitterKind::Equal,
                    _ => JitterKind::Decorrelated,
                };
                let policy = BackoffPolicy { base, cap, jitter, max_attempts: attempts as u32 };
                or_none(core.delay(policy, failure as u32, seed)?)
            }
            ("is-throttling-error", _) => core.is_throttling_error(words[0])?.to_string(),
            ("built-in", _) => {
                let throughput = match words[1] {
                    "higher" => SsmThroughput::Higher,
                    _ => SsmThroughput::Standard,
                };
                let quota = core.built_in(words[0], throughput)?;
                format!("{} {} {}", quota.name, quota.limit.burst, quota.limit.refill)
            }
            ("create", numbers) => {
                self.bucket = Some(core.bucket(limit(numbers).into())?);
                ok()
            }
            ("restore", _) => {
                let saved = HEXLOWER.decode(words[0].as_bytes()).ok().context("not hex")?;
                self.bucket = Some(core.restore(&saved)?);
                ok()
            }
            ("take", &[now, cost]) => core.take(bucket()?, now, cost as u32)?.to_string(),
            ("take-many", numbers) => {
                let (times, costs): (Vec<_>, Vec<_>) =
                    numbers.chunks(2).map(|it| (it[0], it[1] as u32)).unzip();
                spaced(core.take_many(bucket()?, &times, &costs)?)
            }
            ("tokens", &[now]) => core.tokens(bucket()?, now)?.to_string(),
            ("throttled", &[now, sent_at, base, cap, seed]) => {
                core.throttled(bucket()?, now, sent_at, policy(base, cap), seed)?.to_string()
            }
            ("set-limit", [now, numbers @ ..]) => {
                core.set_limit(bucket()?, *now, limit(numbers).into())?;
                ok()
            }
            ("save", _) => HEXLOWER.encode(&core.save(bucket()?)?),
            ("schedule", &[rate, pods, tokens, nodes, lag]) => {
                let workload = Workload { profile: profile(words[0], tokens), pods: pods as u32 };
                spaced(core.schedule(&config(rate), &[workload], nodes as u32, lag)?)
            }
            ("queue", &[rate, pods, tokens]) => {
                let scheduler = *self.scheduler.insert(core.scheduler(&config(rate), None)?);
                core.apply(scheduler, 0, &[queued(profile(words[0], tokens), 0..pods)])?;
                ok()
            }
            ("started", &[now, pod]) => {
                core.apply(scheduler()?, now, &[Event::Started(pod)])?;
                ok()
            }
            ("release", &[now]) => {
                let releases = core.release(scheduler()?, now, 100)?;
                format!("{} wake {}", spaced(releases.pods), or_none(releases.wake_at))
                    .trim()
                    .to_owned()
            }
            _ => bail!("no such call"),
        })
    }
}
