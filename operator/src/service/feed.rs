//! Feeds the engine with policies, pools, namespaces, pods and failed mounts.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Event as CoreEvent, Namespace};
use kube::api::PartialObjectMeta;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, ResourceExt};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::Nanos;
use rustc_hash::FxHashSet;
use tokio::sync::watch::Sender;

use super::Shared;
use super::census::Census;
use super::watch::{Watchable, events, events_noting_breaks};
use crate::pacing::{Engine, Source};
use crate::pod::{PodView, id_of};

/// Calls `set` for each object that changes, with `None` once it is gone or cannot be read.
async fn mirror<K: Watchable>(
    shared: &Shared,
    api: Api<DeserializeGuard<K>>,
    synced: &Sender<usize>,
    set: impl Fn(&mut Engine, Nanos, &str, &str, Option<K>),
) {
    let key = |it: &DeserializeGuard<K>| (it.namespace().unwrap_or_default(), it.name_any());
    let set = |(namespace, name): &(String, String), object| {
        shared.update(|engine, now| set(engine, now, namespace, name, object));
    };
    let (mut known, mut unlisted) = (BTreeSet::new(), BTreeSet::new());
    let mut first_sync = Some(synced);
    let mut events = std::pin::pin!(events(api, Config::default()));
    while let Some(event) = events.next().await {
        match event {
            Event::Init => unlisted.append(&mut known),
            Event::Apply(object) | Event::InitApply(object) => {
                let key = key(&object);
                let object = object
                    .0
                    .inspect_err(|it| tracing::error!(?key, error = it.error, "cannot read"));
                let object = object.ok().map(|mut object| {
                    let meta = object.meta_mut();
                    (meta.managed_fields, meta.annotations) = (None, None);
                    object
                });
                set(&key, object);
                unlisted.remove(&key);
                known.insert(key);
            }
            Event::Delete(object) => {
                set(&key(&object), None);
                known.remove(&key(&object));
            }
            Event::InitDone => {
                std::mem::take(&mut unlisted).iter().for_each(|key| set(key, None));
                first_sync.take().inspect(|synced| synced.send_modify(|count| *count += 1));
            }
        }
    }
}

/// Never returns. Sets `synced` once the engine has seen everything.
pub async fn everything(shared: &Shared, client: &Client, synced: &Sender<bool>) {
    let kinds = Sender::new(0);
    let policies =
        mirror::<ThrottlePolicy>(shared, Api::all(client.clone()), &kinds, Engine::set_policy);
    let pools = mirror::<QuotaPool>(
        shared,
        Api::all(client.clone()),
        &kinds,
        |engine, now, _, name, pool| {
            engine.set_pool(now, name, pool);
        },
    );
    let namespaces = mirror::<PartialObjectMeta<Namespace>>(
        shared,
        Api::all(client.clone()),
        &kinds,
        |engine, _, _, name, it| {
            engine.set_namespace(name, it.map(|it| it.metadata.labels.unwrap_or_default()));
        },
    );
    let pods = async {
        // Which pods matter depends on the policies.
        let _ = kinds.subscribe().wait_for(|&count| count == 3).await.is_ok();
        shared.engine().take_census_due();
        let census = Census::default();
        tokio::join!(
            pods(shared, Api::all(client.clone()), synced, &census),
            census.run(shared, client)
        )
    };
    tokio::join!(policies, pools, namespaces, pods, failed_mounts(shared, client));
}

pub async fn pods(shared: &Shared, api: Api<PodView>, synced: &Sender<bool>, census: &Census) {
    let mut listed = FxHashSet::default();
    let broke = || shared.update(|engine, _| engine.watch_broke());
    let mut events = std::pin::pin!(events_noting_breaks(api, Config::default(), broke));
    while let Some(event) = events.next().await {
        shared.update(|engine, now| match event {
            Event::Init => listed.clear(),
            Event::InitApply(pod) => {
                engine.pod_seen(now, &pod, Source::List);
                listed.extend(Some(id_of(pod.uid())).filter(|&id| engine.is_tracking(id)));
            }
            Event::InitDone => {
                engine.retain_pods(&std::mem::take(&mut listed));
                synced.send_replace(true);
            }
            Event::Apply(pod) => {
                census.overtaken_for(&pod);
                engine.pod_seen(now, &pod, Source::Watch);
            }
            Event::Delete(pod) => {
                census.overtaken_for(&pod);
                engine.pod_deleted(pod.uid());
            }
        });
    }
}

async fn failed_mounts(shared: &Shared, client: &Client) {
    let config = Config::default().fields("reason=FailedMount,involvedObject.kind=Pod");
    let mut events = std::pin::pin!(events(Api::<CoreEvent>::all(client.clone()), config));
    while let Some(event) = events.next().await {
        // Listed Events are old news.
        if let Event::Apply(CoreEvent { message: Some(message), involved_object, .. }) = event
            && rampmeter_quota::is_throttling_error(&message)
        {
            let uid = involved_object.uid.unwrap_or_default();
            shared.update(|engine, now| engine.mount_throttled(now, &uid, &message));
        }
    }
}
