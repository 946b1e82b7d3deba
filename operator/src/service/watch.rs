//! Watches that resume promptly after any failure.

use std::fmt::Debug;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

/// Small pages keep a list of large pods from setting the operator's peak memory.
pub(super) const PAGE_SIZE: u32 = 200;
/// kube's default backoff grows to 30 s, for which the closed loop would be blind.
const RETRY: Duration = Duration::from_secs(1);
/// A connection that died in silence is noticed only when its watch should have ended.
const WATCH_SECONDS: u32 = 30;

pub fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}

pub trait Watchable:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Watchable
    for K
{
}

pub fn events<K: Watchable>(api: Api<K>, config: Config) -> impl Stream<Item = Event<K>> {
    events_noting_breaks(api, config, || {})
}

pub fn events_noting_breaks<K: Watchable>(
    api: Api<K>,
    config: Config,
    broke: impl Fn() + Copy,
) -> impl Stream<Item = Event<K>> {
    watcher(api, config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS)).filter_map(
        move |event| async move {
            if let Err(error) = &event {
                tracing::warn!(kind = %K::kind(&()), %error, "the watch broke, and will resume");
                broke();
                sleep(RETRY).await;
            }
            event.ok()
        },
    )
}
