//! The wasm core through wasmtime: scheduling a long queue, and bucket decisions beside `governor`.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use governor::RateLimiter;
use governor::clock::FakeRelativeClock;
use rampmeter_host::{Budget, Config, Core, Draw, Hold, Profile, Program, SECOND, Workload};
use rampmeter_quota::{Limit, Pool, SsmThroughput};

use super::Report;
use super::row::Row;

fn best_of_three<T>(mut run: impl FnMut() -> Result<T>) -> Result<(Duration, T)> {
    let mut time = || {
        let began = Instant::now();
        run().map(|outcome| (began.elapsed(), outcome))
    };
    [time()?, time()?, time()?].into_iter().min_by_key(|(time, _)| *time).context("nothing ran")
}

pub fn run(report: &mut Report) -> Result<()> {
    let program = Program::built_in()?;
    let pool = Pool::built_in(SsmThroughput::Standard);
    let shapes = [
        (10_000, 10, Hold::Gate),
        (100_000, 100, Hold::Gate),
        (1_000_000, 1, Hold::Gate),
        (1_000_000, 1_000, Hold::Gate),
        (1_000_000, 1_000, Hold::Waiter),
    ];
    for (pods, workloads, hold) in shapes {
        let workload = |workload: u64| {
            let draws = vec![Draw { bucket: 0, tokens: 1 + (workload % 9) as u32 }];
            let profile = Profile {
                namespace: workload % 20,
                workload,
                priority: 0,
                draws,
                hold,
                call_window: 0,
            };
            Workload { profile, pods: pods / workloads }
        };
        let queue: Vec<_> = (0..workloads.into()).map(workload).collect();
        let (time, releases) = best_of_three(|| {
            Ok(Core::new(&program, Budget::BATCH)?.schedule(
                &Config::of(&pool, 1),
                &queue,
                50,
                2 * SECOND,
            )?)
        })?;
        ensure!(releases.len() == pods as usize && !releases.contains(&u64::MAX));
        let case = format!("scheduling {pods} pods of {workloads} workloads in the core, {hold:?}")
            .replace("Hold::", "");
        let measured = format!("{time:.2?}, {:.2?} a pod", time / pods);
        report.add(match pods {
            1_000_000 => Row::judged(&case, measured, "1 s", time <= Duration::from_secs(1)),
            _ => Row::plain(&case, measured),
        });
    }
    call_windows(&program, report)?;
    decisions(&program, report)
}

/// The pace that a long queue is given in virtual time.
fn call_windows(program: &Program, report: &mut Report) -> Result<()> {
    const PODS: u32 = 2_000;
    let config = Config::of(&Pool::built_in(SsmThroughput::Standard), 1);
    let mut core = Core::new(program, Budget::BATCH)?;
    for seconds in [0, 2, 15] {
        let mut part_of_the_rate = |tokens: u32| {
            let (draws, call_window) = (vec![Draw { bucket: 0, tokens }], seconds * SECOND);
            let profile = Profile {
                namespace: 0,
                workload: 0,
                priority: 0,
                draws,
                hold: Hold::Waiter,
                call_window,
            };
            let releases =
                core.schedule(&config, &[Workload { profile, pods: PODS }], 50, 2 * SECOND)?;
            let time = Duration::from_nanos(releases.into_iter().max().unwrap_or(0));
            anyhow::Ok(format!("{:.0}%", f64::from(PODS * tokens) / time.as_secs_f64() / 0.4))
        };
        let parts =
            [1, 3, 5, 9].map(&mut part_of_the_rate).into_iter().collect::<Result<Vec<_>>>()?;
        let case = format!(
            "SSM's rate used with a call window of {seconds} s, at 1, 3, 5 and 9 calls a pod"
        );
        report.add(Row::plain(&case, parts.join(", ")));
    }
    Ok(())
}

/// Both get the same times and costs, and have to give the same answers.
fn decisions(program: &Program, report: &mut Report) -> Result<()> {
    const COUNT: u32 = 4_000_000;
    const BATCH: usize = 1_000;
    let (mut rng, mut at) = (fastrand::Rng::with_seed(1), 0);
    let call = |_| {
        at += rng.u64(..SECOND / 10);
        (at, rng.u32(1..=5))
    };
    let (times, costs): (Vec<_>, Vec<_>) = (0..COUNT).map(call).unzip();

    let mut core = Core::new(program, Budget::BATCH)?;
    let (ours, granted) = best_of_three(|| {
        let (bucket, mut granted) = (core.bucket(Limit::per_second(40).into())?, 0);
        for (times, costs) in times.chunks(BATCH).zip(costs.chunks(BATCH)) {
            granted +=
                core.take_many(bucket, times, costs)?.iter().filter(|&&wait| wait == 0).count();
        }
        Ok(granted)
    })?;
    let (theirs, expected) = best_of_three(|| {
        let (clock, mut now) = (FakeRelativeClock::default(), 0);
        let quota = governor::Quota::per_second(NonZeroU32::new(40).context("zero")?);
        let limiter = RateLimiter::direct_with_clock(quota, clock.clone());
        let decide = |&(&at, &cost): &(&u64, &u32)| {
            clock.advance(Duration::from_nanos(at - std::mem::replace(&mut now, at)));
            NonZeroU32::new(cost)
                .is_some_and(|cost| matches!(black_box(limiter.check_n(cost)), Ok(Ok(()))))
        };
        Ok(times.iter().zip(&costs).filter(decide).count())
    })?;
    ensure!(granted == expected, "we granted {granted} and governor {expected}");
    let (ratio, each) =
        (theirs.div_duration_f64(ours), |time: Duration| time.as_nanos() as f64 / f64::from(COUNT));
    let measured =
        format!("{:.1} ns against {:.1} ns, {ratio:.1}x the rate", each(ours), each(theirs));
    report.add(Row::judged(
        "a bucket decision, in batches of 1,000, beside governor",
        measured,
        "2x",
        ratio >= 2.0,
    ));
    Ok(())
}
