//! What can go wrong in mid-rollout.

use rampmeter_host::{Fault as GuestFault, MILLISECOND, Nanos, SECOND};

use crate::world::{World, pool};

/// From a leader's death until its Lease has expired and another has taken it.
const TAKEOVER: Nanos = 13 * SECOND;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillLeader,
    KillAll,
    HandOver,
    FreezeLeader,
    RestartApiServer,
    Trap,
    EditPolicy,
    DeletePolicy,
    EditPool,
    DeletePool,
    RecreatePod,
    RefusePatches,
}

const ALL: [Fault; 12] = {
    use Fault::*;
    [
        KillLeader,
        KillAll,
        HandOver,
        FreezeLeader,
        RestartApiServer,
        Trap,
        EditPolicy,
        DeletePolicy,
        EditPool,
        DeletePool,
        RecreatePod,
        RefusePatches,
    ]
};

/// Puts a few faults in the calendar, each once the last is over, and returns them with their times.
pub fn plan(world: &mut World) -> Vec<(f64, Fault)> {
    let mut at = 30 * SECOND + 300 * MILLISECOND;
    let mut one = |world: &mut World| {
        at += world.between(0, 4_500);
        let (fault, begins) = (ALL[world.rng.usize(..ALL.len())], at);
        world.after(begins, move |world| strike(world, fault));
        at += match fault {
            Fault::KillLeader | Fault::KillAll | Fault::FreezeLeader => TAKEOVER + 3 * SECOND,
            Fault::RestartApiServer => 9 * SECOND,
            Fault::HandOver => 2 * SECOND,
            _ => 0,
        };
        (begins as f64 / SECOND as f64, fault)
    };
    (0..world.rng.usize(1..=5)).map(|_| one(world)).collect()
}

fn strike(world: &mut World, fault: Fault) {
    let leader = world.leader.unwrap();
    let (other, team) = (1 - leader, world.rng.usize(..2));
    let held: Vec<_> = (0..world.pods.len()).filter(|&index| world.pods[index].is_held()).collect();
    let victim = world.rng.choice(held);
    let elect = |world: &mut World, delay| {
        world.leader = None;
        world.after(delay, move |world| world.leader = Some(other));
    };
    let restart = |world: &mut World, index: usize, delay| {
        world.replicas[index] = None;
        world.after(delay, move |world| world.start_replica(index));
    };
    match fault {
        Fault::KillLeader | Fault::KillAll => {
            restart(world, leader, 3 * SECOND);
            if matches!(fault, Fault::KillAll) {
                restart(world, other, 10 * SECOND);
            }
            elect(world, TAKEOVER);
        }
        Fault::HandOver => {
            restart(world, leader, SECOND);
            elect(world, 100 * MILLISECOND);
        }
        Fault::FreezeLeader => {
            set_deaf(world, leader, true);
            elect(world, TAKEOVER);
            world.after(TAKEOVER + 2 * SECOND, move |world| set_deaf(world, leader, false));
        }
        Fault::RestartApiServer => {
            world.api_is_down = true;
            world.replicas.iter_mut().flatten().for_each(|it| it.engine.watch_broke());
            let outage = world.between(1_000, 8_000);
            world.after(outage, |world| {
                world.api_is_down = false;
                (0..2).for_each(|index| world.relist(index));
            });
        }
        Fault::Trap => {
            let engine = &mut world.replicas[leader].as_mut().unwrap().engine;
            engine.core_failed(world.now, &GuestFault::Trapped("injected".into()));
        }
        Fault::EditPolicy => {
            if let Some(policy) = &mut world.policies[team] {
                policy.spec.max_wait_seconds += 1;
                policy.spec.startup_calls.values_mut().for_each(|count| *count += 1);
            }
        }
        Fault::DeletePolicy => world.policies[team] = None,
        Fault::EditPool => world.pool = Some(pool(world.rng.u32(80..=100))),
        Fault::DeletePool => world.pool = None,
        Fault::RecreatePod => {
            let Some(victim) = victim else { return };
            world.delete(victim);
            let (team, name) =
                (world.pods[victim].team, &world.pods[victim].object["metadata"]["name"]);
            // Without its policy or pool, the new pod would rightly start unpaced.
            if world.policies[team].is_some() && world.pool.is_some() {
                world.create(team, name.as_str().unwrap().to_owned());
            }
        }
        Fault::RefusePatches => {
            let until = world.now + world.between(1_000, 30_000);
            victim.into_iter().for_each(|victim| world.pods[victim].refuses_until = until);
        }
    }
    world.show_resources();
}

fn set_deaf(world: &mut World, index: usize, is_deaf: bool) {
    world.replicas[index].as_mut().unwrap().is_deaf = is_deaf;
    if !is_deaf {
        world.relist(index);
    }
}
