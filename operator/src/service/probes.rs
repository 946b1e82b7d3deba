//! The plain HTTP port: health probes and metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::sync::watch::Receiver;

use super::Shared;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(
    address: SocketAddr,
    shared: Arc<Shared>,
    ready: Receiver<bool>,
) -> std::io::Result<()> {
    let readiness = move || async move {
        if *ready.borrow() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    };
    // Taking the lock makes the probe fail if the engine is stuck.
    let probed = Arc::clone(&shared);
    let liveness = move || async move { probed.engine().revision().to_string() };
    let metrics = move || async move {
        shared.engine().sample_gauges(shared.now());
        ([(header::CONTENT_TYPE, OPEN_METRICS)], shared.metrics.encode())
    };
    let app = Router::new()
        .route("/readyz", get(readiness))
        .route("/livez", get(liveness))
        .route("/metrics", get(metrics));
    axum_server::bind(address).serve(app.into_make_service()).await
}
