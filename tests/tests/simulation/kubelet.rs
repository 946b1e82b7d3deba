//! Scheduler and kubelet, with the delays measured on a real node.

use std::time::Duration;

use rampmeter::clock::timestamp;
use rampmeter_api::marks;
use rampmeter_host::{MILLISECOND, Nanos, SECOND};
use serde_json::{Value, json};

use crate::world::{EPOCH, World};

pub struct SimulatedPod {
    pub object: Value,
    pub team: usize,
    pub is_deleted: bool,
    pub has_called: bool,
    /// Another webhook refuses patches of it until then.
    pub refuses_until: Nanos,
    node: usize,
    is_scheduled: bool,
    /// When its waiter started, while that runs.
    waiting_since: Option<Nanos>,
    /// The annotations as its downward API volume shows them.
    files: Value,
    /// The status on the node, which the API server gets a little later.
    status: Value,
}

impl SimulatedPod {
    pub fn new(object: Value, team: usize, node: usize) -> Self {
        let (files, status) = (object["metadata"]["annotations"].clone(), json!({}));
        let (is_deleted, has_called, is_scheduled, waiting_since) = (false, false, false, None);
        Self {
            object,
            team,
            is_deleted,
            has_called,
            refuses_until: 0,
            node,
            is_scheduled,
            waiting_since,
            files,
            status,
        }
    }

    pub fn uid(&self) -> &str {
        self.object["metadata"]["uid"].as_str().unwrap()
    }

    pub fn is_held(&self) -> bool {
        !self.is_deleted && (!self.is_scheduled || self.waiting_since.is_some())
    }
}

/// Schedules and starts a pod once it has no gate.
pub fn notice(world: &mut World, index: usize) {
    let pod = &mut world.pods[index];
    if pod.is_scheduled || pod.object["spec"]["schedulingGates"][0].is_object() {
        return;
    }
    pod.is_scheduled = true;
    pod.object["spec"]["nodeName"] = format!("node-{}", pod.node).into();
    let has_waiter = pod.object["spec"]["initContainers"].is_array();
    let binding = world.between(10, 100);
    world.after(binding, move |world| deliver(world, index));
    if has_waiter {
        let delay = world.between(1_500, 2_500);
        world.after(delay, move |world| {
            world.pods[index].waiting_since = Some(world.now);
            let running = json!({"running": {"startedAt": timestamp(world.now)}});
            report(
                world,
                index,
                json!({"initContainerStatuses": [{"name": "rampmeter-wait", "state": running}]}),
            );
            look(world, index);
        });
    } else {
        let delay = world.between(420, 700);
        world.after(delay, move |world| start(world, index));
    }
}

/// After a patch. One refresh in 80 is lost.
pub fn refresh(world: &mut World, index: usize) {
    let delay = if world.rng.u32(..80) == 0 {
        world.between(60_000, 90_000)
    } else {
        world.between(20, 200)
    };
    if world.pods[index].waiting_since.is_some() {
        world.after(delay, move |world| {
            world.pods[index].files = world.pods[index].object["metadata"]["annotations"].clone();
            look(world, index);
        });
    }
}

/// What the waiter does.
fn look(world: &mut World, index: usize) {
    let pod = &mut world.pods[index];
    let Some(since) = pod.waiting_since else { return };
    let deadline: u64 = pod.files[marks::DEADLINE_ANNOTATION].as_str().unwrap().parse().unwrap();
    let deadline = since + deadline * MILLISECOND;
    if pod.files[marks::GRANT_ANNOTATION].is_null() && world.now < deadline {
        return world.after(deadline - world.now, move |world| look(world, index));
    }
    pod.waiting_since = None;
    let next_tick = SECOND - (world.now + world.nodes[pod.node]) % SECOND;
    world.after(next_tick + 200 * MILLISECOND, move |world| start(world, index));
}

fn start(world: &mut World, index: usize) {
    let pod = &mut world.pods[index];
    if pod.is_deleted {
        return;
    }
    pod.has_called = true;
    for &(action, count) in &world.calls[pod.team] {
        for _ in 0..count {
            world.account.call(Duration::from_nanos(world.now - EPOCH), action);
        }
    }
    let status = json!({
        "initContainerStatuses": [{"name": "rampmeter-wait", "state": {"terminated": {"exitCode": 0}}}],
        "containerStatuses": [{"name": "app", "state": {"running": {}}}],
    });
    let status = if pod.object["spec"]["initContainers"].is_array() {
        status
    } else {
        json!({"containerStatuses": status["containerStatuses"]})
    };
    report(world, index, status);
}

fn report(world: &mut World, index: usize, status: Value) {
    world.pods[index].status = status;
    let lag = world.between(500, 1_800);
    world.after(lag, move |world| deliver(world, index));
}

fn deliver(world: &mut World, index: usize) {
    let pod = &mut world.pods[index];
    if world.api_is_down {
        world.after(SECOND, move |world| deliver(world, index));
    } else if !pod.is_deleted {
        pod.object["status"] = pod.status.clone();
        world.changed(index);
    }
}
