//! The HTTPS endpoint that the API server calls.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::post;
use axum_server::Handle;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_http::timeout::TimeoutLayer;

use super::Shared;
use crate::admission::{self, Settings};
use crate::pacing::Applicant;

/// The API server accepts no object over 3 MiB.
const MAX_BODY_BYTES: usize = 4 << 20;
/// For the handshake, the headers and the body, each. The API server gives up sooner than this.
const SLOW: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    operation: String,
    dry_run: Option<bool>,
    #[serde(default)]
    object: Value,
}

struct Webhook {
    shared: Arc<Shared>,
    settings: Settings,
}

pub async fn serve(
    address: SocketAddr,
    tls: RustlsConfig,
    handle: Handle<SocketAddr>,
    shared: Arc<Shared>,
    settings: Settings,
) -> std::io::Result<()> {
    let app = Router::new()
        .route("/mutate", post(review))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, SLOW))
        .with_state(Arc::new(Webhook { shared, settings }));
    let acceptor = RustlsAcceptor::new(tls)
        .handshake_timeout(SLOW)
        .acceptor(axum_server::accept::NoDelayAcceptor);
    let server = axum_server::bind(address).acceptor(acceptor).first_request_timeout(SLOW);
    server.handle(handle).serve(app.into_make_service()).await
}

async fn review(State(webhook): State<Arc<Webhook>>, body: Bytes) -> Response {
    let started = Instant::now();
    let request = match serde_json::from_slice::<Review>(&body) {
        Ok(review) => review.request,
        // The parser's own message could quote the pod's environment.
        Err(error) => {
            let (line, column) = (error.line(), error.column());
            let cause = format!("not an AdmissionReview: see line {line}, column {column}\n");
            return (StatusCode::BAD_REQUEST, cause).into_response();
        }
    };
    let shared = &webhook.shared;
    let mut response = json!({"uid": request.uid, "allowed": true});
    if request.operation == "CREATE" {
        let decide = |applicant: &Applicant| {
            let dry_run = request.dry_run == Some(true);
            shared.engine().admit(shared.now(), applicant, shared.has_live_leader(), dry_run)
        };
        let patch =
            admission::mutate(&webhook.settings, &request.namespace, &request.object, decide);
        if !patch.is_empty() {
            response["patchType"] = json!("JSONPatch");
            response["patch"] = json!(ByteString(Value::from(patch).to_string().into_bytes()));
        }
    }
    shared.metrics.admission_seconds.observe(started.elapsed().as_secs_f64());
    let kind = "AdmissionReview";
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": kind, "response": response}))
        .into_response()
}
