//! The listener that Prometheus scrapes.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use http::StatusCode;
use pinnace_admin::Metrics;
use pinnace_metrics::plain;
use pinnace_overview::Audience;
use tokio::net::TcpListener;

pub async fn bind(address: Option<SocketAddr>) -> Result<Option<TcpListener>> {
    pinnace_metrics::upstream::start();
    let Some(address) = address else { return Ok(None) };
    let listener = plain::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} (--metrics-listen)"))?;
    tracing::info!(address = %listener.local_addr()?, "serving /metrics");
    Ok(Some(listener))
}

pub async fn serve(listener: Option<TcpListener>, metrics: Metrics) {
    let Some(listener) = listener else { return };
    let answer = move |path: &str| {
        let metrics = (path == "/metrics").then(|| metrics.clone());
        async move {
            match metrics {
                Some(metrics) => (StatusCode::OK, metrics.text(&Audience::default()).await),
                None => (StatusCode::NOT_FOUND, "only /metrics is served here\n".into()),
            }
        }
    };
    plain::serve(listener, answer).await;
}
