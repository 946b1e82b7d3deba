//! Admission webhooks: somebody else's that runs after ours, and a direct line to our own.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::cluster::{Cluster, OPERATOR_NAMESPACE, Operator, RELEASE};
use crate::team::Team;
use crate::tls::Identity;

/// Its configuration is named `zz-<namespace>`.
pub struct OtherWebhook {
    _server: JoinSet<std::io::Result<()>>,
}

impl OtherWebhook {
    /// `judge` gives a pod's JSON Patch, or the reason to refuse it.
    pub async fn start(
        team: &Team<'_>,
        operation: &str,
        judge: impl Fn(&Value) -> Result<Value, String> + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let review = move |Json(mut review): Json<Value>| async move {
            let request = review["request"].take();
            review["response"] = match judge(&request["object"]) {
                Ok(patch) => {
                    json!({"allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.to_string().into())})
                }
                Err(message) => json!({"allowed": false, "status": {"message": message}}),
            };
            review["response"]["uid"] = request["uid"].clone();
            Json(review)
        };
        let identity = Identity::new(vec![Ipv4Addr::LOCALHOST.to_string()])?;
        let tls = RustlsConfig::from_pem(identity.certificate.into(), identity.key.into()).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("https://{}/", listener.local_addr()?);
        let mut server = JoinSet::new();
        let app = Router::new().route("/", post(review));
        server.spawn(axum_server::from_tcp_rustls(listener, tls)?.serve(app.into_make_service()));

        team.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            // Webhooks run in the order of their names.
            "metadata": {"name": format!("zz-{}", team.namespace)},
            "webhooks": [{
                "name": "other.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "failurePolicy": "Ignore",
                "clientConfig": {"url": url, "caBundle": ByteString(identity.ca.into())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.namespace}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": [operation]}],
            }],
        }))
        .await?;
        Ok(Self { _server: server })
    }
}

/// A client that trusts our own webhook as the API server does, and the URL of one replica.
pub async fn connect(cluster: &Cluster, replica: &Operator) -> Result<(reqwest::Client, String)> {
    let configurations = kube::Api::<MutatingWebhookConfiguration>::all(cluster.client());
    let webhook = configurations.get(RELEASE).await?.webhooks.and_then(|mut it| it.pop());
    let bundle =
        webhook.and_then(|it| it.client_config.ca_bundle).context("there is no caBundle")?;
    let bundle = String::from_utf8(bundle.0)?;
    let certificates: Vec<_> = bundle.split_inclusive("-----END CERTIFICATE-----\n").collect();
    let (host, address) = (format!("{RELEASE}.{OPERATOR_NAMESPACE}.svc"), replica.webhook_address);
    let client = crate::tls::client(&certificates)?.resolve(&host, address).build()?;
    Ok((client, format!("https://{host}:{}/mutate", address.port())))
}

/// The request that the API server would send for a dry run of this pod.
pub fn review_of(pod: &Value) -> Value {
    let namespace = &pod["metadata"]["namespace"];
    let request = json!({"uid": "1", "namespace": namespace, "operation": "CREATE", "dryRun": true, "object": pod});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
