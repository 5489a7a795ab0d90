//! `/healthz`, `/readyz` and `/metrics`. None depends on the upstream, since the agent works without it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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

/// Without a status there are no metrics.
pub async fn serve(
    listener: TcpListener,
    is_ready: Arc<AtomicBool>,
    status: Option<watch::Receiver<Status>>,
) {
    let answer = move |path: &str| {
        std::future::ready(match (path, &status) {
            ("/readyz", _) if !is_ready.load(Ordering::Relaxed) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the agent has not read its state from the cluster yet\n".into(),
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
