//! Which replica releases pods.
//!
//! The library competes for the Lease and renews it. Whether we lead is judged only from the Lease
//! as the watch shows it, so a process that was frozen knows at once that its time has run out.

use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{Instant, sleep, timeout};

use super::{Shared, watch};

const DURATION: Duration = Duration::from_secs(12);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// We stop releasing this long after our last renewal, well before another replica may take over.
const LEAD_FOR: Duration = Duration::from_secs(9);
const RETRY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct LeaseView {
    holder: Option<String>,
    /// By the holder's clock.
    renewed: Option<Timestamp>,
    /// When we saw that renewal, by ours.
    seen: Option<Instant>,
}

impl LeaseView {
    pub fn is_live(&self) -> bool {
        self.holder.is_some() && self.seen.is_some_and(|seen| seen.elapsed() < DURATION)
    }

    /// How much longer `identity` may release, if it may.
    pub fn term_left(&self, identity: &str) -> Option<Duration> {
        let renewed = self.renewed.filter(|_| self.holder.as_deref() == Some(identity))?;
        LEAD_FOR.checked_sub(age(renewed))
    }
}

fn age(time: Timestamp) -> Duration {
    Timestamp::now().duration_since(time).max(SignedDuration::ZERO).unsigned_abs()
}

pub async fn follow(shared: &Shared, leases: Api<Lease>, name: &str) {
    let mut events = std::pin::pin!(watch::events(leases, watch::named(name)));
    while let Some(event) = events.next().await {
        let (spec, is_news) = match event {
            Event::Apply(lease) => (lease.spec.unwrap_or_default(), true),
            Event::InitApply(lease) => (lease.spec.unwrap_or_default(), false),
            Event::Delete(_) => (Default::default(), true),
            Event::Init | Event::InitDone => continue,
        };
        let renewed = spec.renew_time.map(|time| time.0);
        shared.lease.send_modify(|view| {
            if renewed != view.renewed {
                let unseen_for = renewed.filter(|_| !is_news).map_or(Duration::ZERO, age);
                view.seen = Instant::now().checked_sub(unseen_for);
            }
            (view.holder, view.renewed) = (spec.holder_identity, renewed);
        });
        shared.wake();
    }
}

pub struct Candidate {
    pub client: Client,
    pub namespace: String,
    pub name: String,
    pub identity: String,
}

impl Candidate {
    async fn manager(&self) -> kube_lease_manager::Result<LeaseManager> {
        LeaseManagerBuilder::new(self.client.clone(), &self.name)
            .with_namespace(&self.namespace)
            .with_identity(&self.identity)
            .with_duration(DURATION.as_secs())
            .with_grace((DURATION - RENEW_EVERY).as_secs())
            .build()
            .await
    }

    pub async fn campaign(&self, shared: &Shared) {
        loop {
            let compete = async {
                let manager = self.manager().await?;
                loop {
                    manager.changed().await?;
                }
            };
            let outcome: kube_lease_manager::Result<()> = tokio::select! {
                outcome = compete => outcome,
                () = self.needs_fresh_start(shared) => Ok(()),
            };
            if let Err(error) = outcome {
                tracing::warn!(%error, "cannot reach the Lease");
                sleep(RETRY).await;
            }
        }
    }

    /// The library sleeps until another's Lease would expire, for which a clean handover cannot
    /// wait. Nor has it a deadline for its calls, and one that hangs shows as a missed renewal.
    async fn needs_fresh_start(&self, shared: &Shared) {
        let mut views = shared.lease.subscribe();
        loop {
            let was_others =
                views.borrow_and_update().holder.as_ref().is_some_and(|it| *it != self.identity);
            let is_silent = timeout(2 * RENEW_EVERY, views.changed()).await.is_err();
            if is_silent || (was_others && views.borrow().holder.is_none()) {
                return;
            }
        }
    }

    pub async fn resign(&self) {
        if let Err(error) = async { self.manager().await?.release().await }.await {
            tracing::warn!(%error, "cannot give up the Lease, so it has to expire");
        }
    }
}
