//! The webhook's certificate: made, shared through a Secret, and rotated with no failed admission.
//!
//! Each certificate is self-signed. The webhook configuration trusts the newest two, and a replica
//! serves the newer one only once the API server has had time to learn of it.

mod pair;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use axum_server::tls_rustls::RustlsConfig;
use futures::{StreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use prometheus_client::metrics::gauge::Gauge;
use serde_json::json;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, timeout};

use self::pair::Pair;
use super::watch;

const CURRENT: [&str; 2] = ["tls.crt", "tls.key"];
const PREVIOUS: [&str; 2] = ["previous.crt", "previous.key"];
/// API servers pick up a changed webhook configuration within moments.
const PROPAGATION: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_SLEEP: Duration = Duration::from_secs(3_600);

pub struct Keeper {
    pub secrets: Api<Secret>,
    pub webhooks: Api<MutatingWebhookConfiguration>,
    /// Of the webhook configuration. The Secret's adds `-tls`.
    pub name: String,
    pub hosts: Vec<String>,
    /// Where the API server is to call, if not at the chart's Service.
    pub url: Option<String>,
    /// `None` if something else, such as cert-manager, fills the Secret and the `caBundle`.
    pub lifetime: Option<Duration>,
    pub expiry: Gauge,
}

#[derive(Default)]
struct Progress {
    served: Option<Pair>,
    /// The newest certificate, and when we first saw it trusted.
    trusted: Option<(Pair, Instant)>,
}

impl Keeper {
    /// Never returns. Sets `tls` once there is a certificate that the API server trusts.
    pub async fn run(self, tls: &Sender<Option<RustlsConfig>>) {
        let secret =
            watch::events(self.secrets.clone(), watch::named(&self.secret_name())).map(drop);
        let webhook = watch::events(self.webhooks.clone(), watch::named(&self.name)).map(drop);
        let mut changes = std::pin::pin!(stream::select(secret, webhook).ready_chunks(16));
        let mut progress = Progress::default();
        loop {
            let outcome = timeout(10 * RETRY, self.reconcile(&mut progress, tls)).await;
            let pause =
                outcome.unwrap_or_else(|_| Err(anyhow!("timed out"))).unwrap_or_else(|error| {
                    tracing::warn!(
                        error = format!("{error:#}"),
                        "the webhook's certificate is not in order"
                    );
                    RETRY
                });
            let _ = timeout(pause.min(LONGEST_SLEEP), changes.next()).await;
        }
    }

    fn secret_name(&self) -> String {
        format!("{}-tls", self.name)
    }

    /// Says how long until something is next due.
    async fn reconcile(
        &self,
        progress: &mut Progress,
        tls: &Sender<Option<RustlsConfig>>,
    ) -> Result<Duration> {
        let secret = self.secrets.get_opt(&self.secret_name()).await?;
        let current = Pair::read(secret.as_ref(), CURRENT);
        let Some(lifetime) = self.lifetime else {
            let current = current
                .with_context(|| format!("Secret {} has no certificate yet", self.secret_name()))?;
            self.serve(current, progress, tls).await?;
            return Ok(LONGEST_SLEEP);
        };
        let covers_hosts = |pair: &Pair| self.hosts.iter().all(|host| pair.hosts.contains(host));
        let is_fit = |pair: &Pair| covers_hosts(pair) && pair.rotate_in(lifetime).is_some();
        let Some(current) = current.clone().filter(is_fit) else {
            // If the Secret was wiped, what we serve has to stay trusted for now.
            self.rotate(secret, current.or(progress.served.clone()), lifetime).await?;
            return Ok(Duration::ZERO);
        };

        let previous =
            Pair::read(secret.as_ref(), PREVIOUS).filter(|it| it.expires > SystemTime::now());
        self.publish([Some(&current), previous.as_ref()]).await?;
        let trusted = progress.trusted.take().filter(|(pair, _)| *pair == current);
        let (_, since) =
            progress.trusted.insert(trusted.unwrap_or((current.clone(), Instant::now())));
        let unsettled = PROPAGATION.checked_sub(since.elapsed());
        let rotate_in = current.rotate_in(lifetime).unwrap_or_default();
        let settled = previous.filter(|it| unsettled.is_some() && covers_hosts(it));
        self.serve(settled.unwrap_or(current), progress, tls).await?;
        Ok(unsettled.unwrap_or(rotate_in))
    }

    /// If two replicas race, the API server lets one win and the other reads its result.
    async fn rotate(
        &self,
        secret: Option<Secret>,
        previous: Option<Pair>,
        lifetime: Duration,
    ) -> Result<()> {
        let mut data = BTreeMap::from(Pair::generate(&self.hosts, lifetime)?.entries(CURRENT));
        data.extend(previous.iter().flat_map(|pair| pair.entries(PREVIOUS)));
        let (name, params) = (self.secret_name(), PostParams::default());
        let outcome = match secret {
            Some(old) => {
                self.secrets.replace(&name, &params, &Secret { data: Some(data), ..old }).await
            }
            None => {
                let metadata = ObjectMeta { name: Some(name), ..ObjectMeta::default() };
                self.secrets
                    .create(&params, &Secret { metadata, data: Some(data), ..Secret::default() })
                    .await
            }
        };
        match outcome {
            Ok(_) => tracing::info!("made a new certificate for the webhook"),
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn publish(&self, pairs: [Option<&Pair>; 2]) -> Result<()> {
        // An uninstall deletes the configuration first, and the operator goes on draining.
        let Some(configuration) = self.webhooks.get_opt(&self.name).await? else { return Ok(()) };
        let bundle =
            ByteString(pairs.into_iter().flatten().flat_map(|it| it.certificate.clone()).collect());
        for webhook in configuration.webhooks.unwrap_or_default() {
            let mut wanted = json!({"caBundle": bundle});
            if let Some(url) = self.url.as_ref().filter(|_| webhook.client_config.url.is_none()) {
                (wanted["url"], wanted["service"]) = (json!(format!("{url}/mutate")), json!(null));
            } else if webhook.client_config.ca_bundle.as_ref() == Some(&bundle) {
                continue;
            }
            let version = json!({"resourceVersion": configuration.metadata.resource_version});
            let patch = json!({"metadata": version, "webhooks": [{"name": webhook.name, "clientConfig": wanted}]});
            self.webhooks
                .patch(&self.name, &PatchParams::default(), &Patch::Strategic(patch))
                .await?;
        }
        Ok(())
    }

    async fn serve(
        &self,
        pair: Pair,
        progress: &mut Progress,
        tls: &Sender<Option<RustlsConfig>>,
    ) -> Result<()> {
        if progress.served.as_ref() == Some(&pair) {
            return Ok(());
        }
        let config = RustlsConfig::from_pem(pair.certificate.clone(), pair.key.clone()).await?;
        tls.send_modify(|served| match served {
            Some(served) => served.reload_from_config(config.get_inner()),
            None => *served = Some(config),
        });
        self.expiry.set(pair.expires.duration_since(SystemTime::UNIX_EPOCH)?.as_secs().try_into()?);
        progress.served = Some(pair);
        Ok(())
    }
}
