//! Lists a namespace's pods again after a policy changes, as nothing is kept of unselected ones.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use kube::api::ListParams;
use kube::{Api, Client};
use rustc_hash::FxHashSet;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::watch::PAGE_SIZE;
use crate::pacing::Source;
use crate::pod::{PodView, id_of};

const EVERY: Duration = Duration::from_secs(2);
const PAGE_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Census {
    /// While a list is under way: the pods of which the watch has since shown something newer.
    overtaken: Mutex<Option<FxHashSet<u64>>>,
}

impl Census {
    fn overtaken<T>(&self, access: impl FnOnce(&mut Option<FxHashSet<u64>>) -> T) -> T {
        access(&mut self.overtaken.lock().expect("the census panicked"))
    }

    pub fn overtaken_for(&self, pod: &PodView) {
        self.overtaken(|pods| pods.as_mut().map(|pods| pods.insert(id_of(pod.uid()))));
    }

    pub async fn run(&self, shared: &Shared, client: &Client) {
        let mut due = BTreeSet::new();
        loop {
            sleep(EVERY).await;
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

    async fn list(&self, shared: &Shared, api: Api<PodView>) -> anyhow::Result<()> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = timeout(PAGE_DEADLINE, api.list(&params)).await??;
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
