//! Watches for pods bound to simulated nodes, and keeps one task going for each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::{Machine, Options, pod};
use crate::aws::LiveAccount;

/// All nodes share one process, which has only so many sockets.
const CONCURRENT_WRITES: usize = 32;

pub struct Kubelet {
    pub client: kube::Client,
    pub account: LiveAccount,
    pub options: Options,
    pub writes: Semaphore,
    machines: Mutex<BTreeMap<String, Arc<Machine>>>,
}

impl Kubelet {
    pub fn new(client: kube::Client, account: LiveAccount, options: Options) -> Self {
        Self {
            client,
            account,
            options,
            writes: Semaphore::new(CONCURRENT_WRITES),
            machines: Mutex::default(),
        }
    }

    pub fn machines(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Machine>>> {
        self.machines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run(self: Arc<Self>, mut rng: fastrand::Rng) {
        let bound = watcher::Config::default().fields("spec.nodeName!=");
        // Decoding the pods of every other scenario too would stall these nodes for a second.
        let api: Api<Pod> = match &self.options.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let mut events = pin!(watcher::watcher(api, bound).default_backoff());
        // By UID. A pod's task ends when its sender is dropped.
        let mut pods = HashMap::<String, watch::Sender<Pod>>::new();
        let (mut listed, mut tasks) = (HashSet::new(), JoinSet::new());

        while let Some(event) = events.next().await {
            while tasks.try_join_next().is_some() {}
            match event {
                Ok(Event::Apply(mut pod) | Event::InitApply(mut pod)) => {
                    let uid = pod.uid().unwrap_or_default();
                    listed.insert(uid.clone());
                    // The bulk of a pod, and of no use here.
                    (pod.metadata.managed_fields, pod.status) = (None, None);
                    if let Some(known) = pods.get(&uid) {
                        known.send_replace(pod);
                    } else if let Some(machine) = self.machine_of(&pod) {
                        let (sender, updates) = watch::channel(pod);
                        pods.insert(uid, sender);
                        tasks.spawn(pod::run(self.clone(), machine, updates, rng.fork()));
                    }
                }
                Ok(Event::Delete(pod)) => drop(pods.remove(&pod.uid().unwrap_or_default())),
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitDone) => pods.retain(|uid, _| listed.contains(uid)),
                // Tests stop the API server on purpose, and the watcher recovers by itself.
                Err(_) => {}
            }
        }
    }

    fn machine_of(&self, pod: &Pod) -> Option<Arc<Machine>> {
        self.machines().get(pod.spec.as_ref()?.node_name.as_ref()?).cloned()
    }
}
