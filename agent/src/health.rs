//! `/healthz`, `/readyz` and `/metrics`. For the agent that has the lock none depends on the upstream, since it works without.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use pinnace_crds::{DeploymentReport, State};
use pinnace_metrics::{Scrape, agent, plain};
use pinnace_protocol::report::Status;
use tokio::net::TcpListener;
use tokio::sync::watch;

/// As far as the agent knows: whether a newer version is held back, it does not.
pub fn state(report: &DeploymentReport) -> State {
    let states = [
        (report.pending, State::Pending),
        (!report.error.is_empty(), State::ErrApplied),
        (!report.waiting.is_empty() || report.applied_deployment_id.is_empty(), State::WaitApplied),
        (!report.non_ready_status.is_empty(), State::NotReady),
        (!report.modified_status.is_empty(), State::Modified),
    ];
    states.into_iter().find(|(holds, _)| *holds).map_or(State::Ready, |(_, state)| state)
}

fn metrics(status: &Status) -> String {
    let mut scrape = Scrape::default();
    for wanted in [
        State::Pending,
        State::ErrApplied,
        State::WaitApplied,
        State::NotReady,
        State::Modified,
        State::Ready,
    ] {
        let count = status
            .deployments
            .values()
            .filter(|it| !it.report.removed && state(&it.report) == wanted)
            .count();
        scrape.set(&agent::DEPLOYMENTS, [&wanted.to_string()], count as i64);
    }
    scrape.text()
}

/// Without a status there are no metrics. A pod waits for its port, which on the host's network the old pod has until it ends.
pub async fn start(
    address: SocketAddr,
    is_in_a_pod: bool,
    is_ready: Arc<AtomicBool>,
    status: Option<watch::Receiver<Status>>,
) -> std::io::Result<()> {
    let mut bound = match plain::bind(address).await {
        Err(error) if is_in_a_pod && error.kind() == std::io::ErrorKind::AddrInUse => {
            tracing::info!("waiting for {address} to be free");
            None
        }
        bound => Some(bound?),
    };
    tokio::spawn(async move {
        loop {
            if let Some(listener) = bound {
                return serve(listener, is_ready, status).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            bound = plain::bind(address).await.ok();
        }
    });
    Ok(())
}

async fn serve(listener: TcpListener, is_ready: Arc<AtomicBool>, status: Option<watch::Receiver<Status>>) {
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, "serving /healthz and /readyz");
    }
    let answer = move |path: &str| {
        std::future::ready(match (path, &status) {
            ("/readyz", _) if !is_ready.load(Ordering::Relaxed) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the agent has not read its state from the cluster yet, or has yet to show that it can replace another\n".into(),
            ),
            ("/healthz" | "/readyz", _) => (StatusCode::OK, "ok\n".into()),
            ("/metrics", Some(status)) => (StatusCode::OK, metrics(&status.borrow())),
            _ => (
                StatusCode::NOT_FOUND,
                "only /healthz and /readyz are served, and with --metrics, /metrics\n".into(),
            ),
        })
    };
    plain::serve(listener, answer).await;
}
