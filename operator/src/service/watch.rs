//! Feeds the engine with policies, pools, namespaces, pods and failed mounts.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Mutex;
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{Event as CoreEvent, Namespace};
use kube::api::{ListParams, PartialObjectMeta};
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::Nanos;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use tokio::sync::watch::Sender;
use tokio::time::sleep;

use super::Shared;
use crate::pacing::{Engine, Source};
use crate::pod::{PodView, id_of};

/// Small pages keep a list of large pods from setting the operator's peak memory.
const PAGE_SIZE: u32 = 200;
/// kube's default backoff grows to 30 s, for which the closed loop would be blind.
const RETRY: Duration = Duration::from_secs(1);
const CENSUS_EVERY: Duration = Duration::from_secs(2);

pub fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}

pub fn events<K>(api: Api<K>, config: Config) -> impl Stream<Item = Event<K>> + Send
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    watcher(api, config.page_size(PAGE_SIZE)).filter_map(|event| async {
        if let Err(error) = &event {
            tracing::warn!(kind = %K::kind(&()), %error, "the watch broke, and will resume");
            sleep(RETRY).await;
        }
        event.ok()
    })
}

/// Calls `set` for each object that changes, with `None` once it is gone or cannot be read.
async fn mirror<K>(
    shared: &Shared,
    api: Api<DeserializeGuard<K>>,
    synced: &Sender<usize>,
    set: impl Fn(&mut Engine, Nanos, &str, &str, Option<K>),
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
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
    let mut events = std::pin::pin!(events(api, Config::default()));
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

/// Nothing is kept of pods that no policy selects, so after a policy changes they are listed again.
#[derive(Default)]
pub struct Census {
    /// While a list is under way: the pods of which the watch has since shown something newer.
    overtaken: Mutex<Option<FxHashSet<u64>>>,
}

impl Census {
    fn overtaken<T>(&self, access: impl FnOnce(&mut Option<FxHashSet<u64>>) -> T) -> T {
        access(&mut self.overtaken.lock().expect("the census panicked"))
    }

    fn overtaken_for(&self, pod: &PodView) {
        self.overtaken(|pods| pods.as_mut().map(|pods| pods.insert(id_of(pod.uid()))));
    }

    async fn run(&self, shared: &Shared, client: &Client) {
        let mut due = BTreeSet::new();
        loop {
            sleep(CENSUS_EVERY).await;
            due.append(&mut shared.engine().take_census_due());
            for namespace in std::mem::take(&mut due) {
                self.overtaken(|pods| *pods = Some(FxHashSet::default()));
                if let Err(error) =
                    self.list(shared, Api::namespaced(client.clone(), &namespace)).await
                {
                    tracing::warn!(namespace, %error, "cannot list pods, and will try again");
                    due.insert(namespace);
                }
                self.overtaken(|pods| *pods = None);
            }
        }
    }

    async fn list(&self, shared: &Shared, api: Api<PodView>) -> kube::Result<()> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = api.list(&params).await?;
            for pod in &page.items {
                if !self.overtaken(|pods| {
                    pods.as_ref().is_some_and(|it| it.contains(&id_of(pod.uid())))
                }) {
                    shared.update(|engine, now| engine.pod_seen(now, pod, Source::Census));
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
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
