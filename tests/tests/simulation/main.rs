//! The real admission code, pacing engine and wasm core, run through random faults in virtual time.

mod faults;
mod kubelet;
mod world;

use rampmeter_host::{Program, SECOND};

use self::world::World;

const SCHEDULES: u64 = 1_000;
const THREADS: u64 = 2;

#[test]
fn through_any_faults_nothing_is_throttled_and_every_pod_starts() {
    let program = Program::built_in().unwrap();
    let only = std::env::var("RAMPMETER_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let run = |thread: u64| -> Vec<String> {
        let seeds = (0..SCHEDULES)
            .filter(|&seed| seed % THREADS == thread && only.is_none_or(|it| it == seed));
        seeds
            .filter_map(|seed| {
                play(&program, seed).err().map(|it| format!("RAMPMETER_SEED={seed}: {it}"))
            })
            .collect()
    };
    let failures: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || run(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(
        failures.is_empty(),
        "{} failed:\n{}",
        failures.len(),
        failures[..failures.len().min(8)].join("\n")
    );
}

fn play(program: &Program, seed: u64) -> Result<(), String> {
    let mut world = World::new(program, None, seed);
    let schedule = faults::plan(&mut world);
    world.run(900 * SECOND);
    let (summary, stranded) = (world.account.summary(), world.stranded());
    if summary.calls == 0 || summary.throttled > 0 || !stranded.is_empty() {
        return Err(format!(
            "{summary}; stranded: {stranded:?}; {}; faults: {schedule:?}",
            world.describe()
        ));
    }
    Ok(())
}

#[test]
fn a_users_component_that_misbehaves_is_reported_and_replaced() {
    let dist = rampmeter_tests::cluster::dist().unwrap();
    let built_in = Program::built_in().unwrap();
    let cases = [
        ("custom-order", None),
        ("faulty-traps", Some("trapped")),
        ("faulty-loops", Some("time limit")),
        ("faulty-eats-memory", Some("memory")),
    ];
    for (name, fault) in cases {
        let program =
            Program::load(&std::fs::read(dist.join(name).with_extension("wasm")).unwrap()).unwrap();
        let mut world = World::new(&program, Some(&built_in), 1);
        world.run(900 * SECOND);
        assert_eq!((world.account.summary().throttled, world.stranded()), (0, vec![]), "{name}");
        let reports: Vec<_> = world.notes.iter().filter(|it| it.contains("replaces it")).collect();
        assert_eq!(reports.len(), usize::from(fault.is_some()), "{name}: {reports:?}");
        assert!(
            reports.iter().zip(fault).all(|(report, fault)| report.contains(fault)),
            "{reports:?}"
        );
    }
}

#[test]
fn the_judge_notices_pods_that_start_unpaced() {
    let mut world = World::new(&Program::built_in().unwrap(), None, 1);
    world.replicas = [None, None];
    world.run(60 * SECOND);
    assert!(world.account.summary().throttled > 0 && world.stranded().is_empty());
}
