//! Whether this process is of use: what it tells probes, and what it does about its connections if it is not.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use pinnace_store::Store;
use tokio::sync::watch;
use tokio::time::{interval, timeout};

const LOOK_INTERVAL: Duration = Duration::from_secs(10);
/// Failed looks in a row that are more than a restart of the database.
const MAX_FAILURES: u32 = 3;

pub fn probes(store: &Store) -> Router {
    // Anyone may ask, so they take turns at one of the database's connections.
    let store = std::sync::Arc::new(tokio::sync::Mutex::new(store.clone()));
    let ready = async move || match store.lock().await.view().await {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the database cannot be read\n"),
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready))
}

/// A load balancer keeps only new connections from a replica that is not ready, so its callers would stay for ever.
pub async fn hang_up_while_cut_off(store: Store, hang_ups: watch::Sender<()>) {
    let (mut looks, mut failures) = (interval(LOOK_INTERVAL), 0_u32);
    looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        looks.tick().await;
        let is_there = matches!(timeout(LOOK_INTERVAL, store.latest()).await, Ok(Ok(_)));
        failures = if is_there { 0 } else { failures.saturating_add(1) };
        if failures == MAX_FAILURES {
            tracing::warn!(
                "the database stays away, so agents are sent to try another replica after each poll"
            );
        }
        if failures >= MAX_FAILURES {
            hang_ups.send_replace(());
        }
    }
}
