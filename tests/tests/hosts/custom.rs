//! Components other than the built-in one: the example, and those that misbehave.

use std::path::Path;

use anyhow::{Context, Result};
use rampmeter_host::{Budget, Core, Fault, LoadError, Profile, Program, Workload};
use rampmeter_tests::envoy::dist;

use crate::wasmtime::{config, profile, queued};

fn load(dist: &Path, name: &str) -> Result<Program> {
    Ok(Program::load(&std::fs::read(dist.join(name)).context(name.to_owned())?)?)
}

#[test]
fn the_example_releases_the_cheapest_pods_first() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let dear = Profile { workload: 2, priority: 1_000, ..profile("gate", 9) };
    let cheap = profile("gate", 1);
    for (program, first) in [(Program::built_in()?, 0), (load(&dist, "custom-order.wasm")?, 10)] {
        let mut core = Core::new(&program, Budget::SERVICE)?;
        let scheduler = core.scheduler(&config(40), None)?;
        core.apply(scheduler, 0, &[queued(dear.clone(), 0..10), queued(cheap.clone(), 10..20)])?;
        assert_eq!(core.release(scheduler, 0, 1)?.pods, [first]);

        let workloads = [&dear, &cheap].map(|it| Workload { profile: it.clone(), pods: 100 });
        let times = core.schedule(&config(40), &workloads, 1, 0)?;
        assert_eq!(times[199] < times[99], first == 10, "{times:?}");
    }
    Ok(())
}

#[test]
fn each_misbehaviour_is_reported_as_its_own_fault() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let trap = "wasm trap: wasm `unreachable` instruction executed".to_owned();
    for (name, fault) in [
        ("faulty-loops.wasm", Fault::TimedOut),
        ("faulty-traps.wasm", Fault::Trapped(trap)),
        ("faulty-eats-memory.wasm", Fault::OutOfMemory),
    ] {
        let program = load(&dist, name)?;
        let mut core = Core::new(&program, Budget::SERVICE)?;
        let scheduler = core.scheduler(&config(1_000), None)?;
        core.apply(scheduler, 0, &[queued(profile("gate", 0), 0..9)])?;
        assert_eq!(core.release(scheduler, 0, 100)?.pods.len(), 5, "{name}");
        assert_eq!(core.release(scheduler, 0, 100), Err(fault.clone()));

        let mut fresh = Core::new(&program, Budget::SERVICE)?;
        assert_eq!(fresh.schedule(&config(40), &[], 1, 0), Err(fault));
    }
    Ok(())
}

#[test]
fn a_module_or_another_world_is_not_loaded() {
    let (module, empty_component) = (b"\0asm\x01\0\0\0", b"\0asm\x0d\0\x01\0");
    assert!(matches!(Program::load(module), Err(LoadError::Invalid(_))));
    assert!(matches!(Program::load(empty_component), Err(LoadError::WrongInterface(_))));
}
