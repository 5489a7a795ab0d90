//! Keeps the roster at the store's newest revision, and the store's last-seen times at the roster's.

use std::sync::Arc;
use std::time::Duration;

use pinnace_store::{Error, Feed, Interest, Result, SEEN_INTERVAL, Writes};
use tokio::time::{sleep, timeout};

use crate::Service;

/// In a rollout most commits are reports, which are not for us. After one of those we let more gather, unless a request waits.
const REST: Duration = Duration::from_millis(50);

/// Returns the feed that goes on from it.
pub(crate) async fn take_snapshot(service: &Service) -> Result<Feed> {
    let interest = Interest { deployments: Writes::Orders, agents: Writes::Orders, ..Interest::default() };
    let mut feed = service.store.feed(0, interest);
    let snapshot = feed.read().await?;
    service.roster.replace(snapshot).await;
    Ok(feed)
}

pub(crate) async fn follow(service: Arc<Service>, mut feed: Feed) {
    let mut last_error = String::new();
    loop {
        feed.wait().await;
        let outcome = match feed.read().await {
            Err(Error::Gone(_)) => take_snapshot(&service).await.map(|fresh| feed = fresh),
            Err(error) => Err(error),
            Ok(changes) => {
                if !service.roster.apply(changes).await {
                    let _ = timeout(REST, service.hurry.notified()).await;
                }
                Ok(())
            }
        };
        let error = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        if !error.is_empty() {
            if error != last_error {
                tracing::error!("cannot follow the store, so agents get what was last read: {error}");
            }
            sleep(Duration::from_secs(1)).await;
        }
        last_error = error;
    }
}

pub(crate) async fn record_last_seen(service: Arc<Service>) {
    loop {
        sleep(SEEN_INTERVAL).await;
        let polls = service.roster.take_seen();
        if !polls.is_empty()
            && let Err(error) = service.store.mark_seen(&polls).await
        {
            tracing::warn!("cannot record when agents were last seen: {error}");
            service.roster.put_back_seen(polls);
        }
    }
}
