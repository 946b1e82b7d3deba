//! Writes the status of policies and pools, at a bounded rate.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::discovery::ApiResource;
use kube::{Api, Client};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::Shared;

const ROUND: Duration = Duration::from_millis(500);
const WRITES_PER_ROUND: usize = 20;
const CONCURRENT_WRITES: usize = 4;
/// One object's status is written no more often than this.
const REST: Duration = Duration::from_secs(2);
/// Buckets refill and recover without any pod changing.
const REFRESH: Duration = Duration::from_secs(15);

/// A namespace, which a pool lacks, and a name.
type Key = (Option<String>, String);

pub async fn publish(shared: &Shared, client: &Client) {
    let mut written: BTreeMap<Key, Instant> = BTreeMap::new();
    let (mut reported, mut refreshed) = (None, Instant::now());
    loop {
        sleep(ROUND).await;
        let revision = shared.engine().revision();
        if refreshed.elapsed() > REFRESH {
            shared.update(|engine, now| engine.sweep(now));
            written.retain(|_, at| at.elapsed() < 10 * REFRESH);
            refreshed = Instant::now();
        } else if reported == Some(revision) {
            continue;
        }
        let report = shared.update(|engine, now| engine.is_leading().then(|| engine.report(now)));
        let report = report.unwrap_or_default();
        let pools = report.pools.into_iter().map(|(name, it)| ((None, name), json!(it)));
        let policies = report.policies.into_iter();
        let policies = policies.map(|(namespace, name, it)| ((Some(namespace), name), json!(it)));
        let mut stale: Vec<(Key, Value)> = pools.chain(policies).collect();
        reported = stale.is_empty().then_some(revision);

        stale.retain(|(key, _)| written.get(key).is_none_or(|at| at.elapsed() >= REST));
        stale.sort_by_cached_key(|(key, _)| written.get(key).copied());
        stale.truncate(WRITES_PER_ROUND);
        written.extend(stale.iter().map(|(key, _)| (key.clone(), Instant::now())));
        let writes = stream::iter(stale);
        writes
            .for_each_concurrent(CONCURRENT_WRITES, |(key, status)| write(client, key, status))
            .await;
    }
}

async fn write(client: &Client, (namespace, name): Key, mut status: Value) {
    let api: Api<DynamicObject> = match &namespace {
        Some(namespace) => {
            // A merge patch removes only the fields that it sets to null.
            for optional in ["estimatedFinish", "limitingBucket", "observed"] {
                status[optional] = status[optional].take();
            }
            Api::namespaced_with(
                client.clone(),
                namespace,
                &ApiResource::erase::<ThrottlePolicy>(&()),
            )
        }
        None => Api::all_with(client.clone(), &ApiResource::erase::<QuotaPool>(&())),
    };
    let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"status": status})));
    match timeout(REST, api.patch_status(&name, &params, &patch)).await {
        Ok(Err(kube::Error::Api(status))) if status.is_not_found() => {}
        Ok(Err(error)) => tracing::warn!(namespace, name, %error, "cannot write a status"),
        Ok(Ok(_)) | Err(_) => {}
    }
}
