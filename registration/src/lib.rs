//! The service that agents call: enrolment, the long poll, content and status.
//!
//! Polls are answered from memory, which follows the store's feed. Writes queue for one task that
//! commits many at a time. This crate is internal and offers no stable API.

mod content;
mod enrol;
mod roster;
mod routes;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use pinnace_store::{Interest, Store, Writes};
use tokio::sync::watch;

use crate::roster::Roster;

/// How often last-seen times are written, and so how exact they are.
const SEEN_INTERVAL: Duration = Duration::from_secs(10);

struct Service {
    store: Store,
    roster: Roster,
    content: content::Cache,
    writer: writer::Writer,
    stopping: watch::Receiver<bool>,
}

/// Loads who is enrolled and what each should have, and starts following the store.
/// Held polls return as soon as `stopping` turns true.
pub async fn start(store: Store, stopping: watch::Receiver<bool>) -> pinnace_store::Result<axum::Router> {
    let interest = Interest { deployments: Writes::Orders, agents: Writes::Orders, ..Interest::default() };
    let mut feed = store.feed(0, interest.clone());
    let writer = writer::Writer::start(store.clone());
    let service = Arc::new(Service {
        store,
        roster: Roster::default(),
        content: content::Cache::default(),
        writer,
        stopping,
    });
    service.roster.replace(feed.read().await?);

    let follower = service.clone();
    tokio::spawn(async move {
        loop {
            feed.wait().await;
            let outcome = match feed.read().await {
                Err(pinnace_store::Error::Gone(_)) => {
                    let mut fresh = follower.store.feed(0, interest.clone());
                    fresh.read().await.map(|snapshot| {
                        follower.roster.replace(snapshot);
                        feed = fresh;
                    })
                }
                changes => changes.map(|changes| follower.roster.apply(changes)),
            };
            if let Err(error) = outcome {
                tracing::error!("cannot follow the store, so agents get what was last read: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    });
    tokio::spawn(record_last_seen(service.clone()));
    Ok(routes::router(service))
}

async fn record_last_seen(service: Arc<Service>) {
    loop {
        tokio::time::sleep(SEEN_INTERVAL).await;
        let homes = service.roster.take_seen();
        if !homes.is_empty()
            && let Err(error) = service.store.mark_seen(&homes, pinnace_store::now()).await
        {
            tracing::warn!("cannot record when agents were last seen: {error}");
        }
    }
}
