//! The release loop: ticks the engine and carries out its commands.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::Shared;
use super::events::Events;
use crate::pacing::{Command, PodRef, PodWrite};
use crate::pod::PodView;

/// Tokens are granted only while there is room to write at once.
const CONCURRENT_WRITES: usize = 32;
/// A release that takes longer than this is no longer the one that was planned.
const WRITE_DEADLINE: Duration = Duration::from_secs(3);

/// Never returns. `term_left` says for how much longer this process may release, if it may.
pub async fn run(
    client: &Client,
    mut events: Events,
    shared: &Arc<Shared>,
    term_left: impl Fn() -> Option<Duration>,
) {
    let mut writes = JoinSet::new();
    loop {
        while writes.try_join_next().is_some() {}
        let room = CONCURRENT_WRITES.saturating_sub(writes.len());
        let (tick, term_left) = {
            let mut engine = shared.engine();
            let (now, term_left) = (shared.now(), term_left());
            if term_left.is_some() != engine.is_leading() {
                tracing::info!(leading = term_left.is_some(), "leadership changed");
                engine.set_leading(now, term_left.is_some());
            }
            (engine.tick(now, room), term_left)
        };
        for command in tick.commands {
            match command {
                Command::Write(write) => {
                    writes.spawn(patch(client.clone(), Arc::clone(shared), write));
                }
                Command::Evict(pod) => {
                    writes.spawn(evict(client.clone(), pod));
                }
                Command::Note(note) => events.publish(note),
            }
        }
        let has_room = writes.len() < CONCURRENT_WRITES;
        let due = tick.wake_at.filter(|_| has_room).map(|time| shared.clock.instant(time));
        let wake_at = due.into_iter().chain(term_left.map(|left| Instant::now() + left)).min();
        tokio::select! {
            () = shared.changed.notified() => {}
            Some(_) = writes.join_next(), if !has_room => {}
            () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
        }
    }
}

async fn patch(client: Client, shared: Arc<Shared>, write: PodWrite) {
    let PodRef { namespace, name, uid } = &write.pod;
    let pods = Api::<PodView>::namespaced(client, namespace);
    let params = PatchParams { field_manager: Some("rampmeter".to_owned()), ..Default::default() };
    let patch = Patch::Strategic(write.patch());
    let cause = match timeout(WRITE_DEADLINE, pods.patch_metadata(name, &params, &patch)).await {
        Ok(Ok(_)) => return tracing::debug!(namespace, name, write.is_release, "patched"),
        Ok(Err(kube::Error::Api(status))) if status.is_not_found() => return,
        // The message for an invalid pod is a diff of its spec, environment and all.
        Ok(Err(kube::Error::Api(status))) if status.is_invalid() => {
            "the patch was found invalid".to_owned()
        }
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server did not answer in time".to_owned(),
    };
    shared.metrics.failed_writes.inc();
    if write.is_release {
        shared.update(|engine, now| engine.release_failed(now, uid, &cause));
    }
}

async fn evict(client: Client, PodRef { namespace, name, uid }: PodRef) {
    let preconditions = Preconditions { uid: Some(uid), resource_version: None };
    let delete_options = Some(DeleteParams::default().preconditions(preconditions));
    let params = EvictParams { delete_options, ..EvictParams::default() };
    let pods = Api::<Pod>::namespaced(client, &namespace);
    if let Ok(Err(error)) = timeout(WRITE_DEADLINE, pods.evict(&name, &params)).await {
        tracing::warn!(namespace, name, %error, "cannot evict a pod whose waiter is broken");
    }
}
