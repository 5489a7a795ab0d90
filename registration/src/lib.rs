//! The service that agents call: enrolment, the long poll, content and status.
//!
//! Polls are answered from memory, which follows the store's feed. Writes queue for one task that
//! commits many at a time. This crate is internal and offers no stable API.

mod cache;
mod content;
mod enrol;
mod lane;
mod poll;
mod processes;
mod queue;
mod roster;
mod routes;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use pinnace_protocol::{Refusal, Trust};
use pinnace_store::{Interest, Revision, SEEN_INTERVAL, Store, Writes};
use tokio::sync::watch;

use crate::roster::Roster;

const CATCH_UP_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Settings {
    /// How many requests may wait for approval for each token, or for each Cluster that was known before.
    pub max_pending: i64,
    pub pending_ttl: Duration,
    /// How many requests may wait for the database.
    pub max_queue: u32,
}

/// The CAs that agents should trust.
pub struct Announcement {
    trust: Trust,
    tag: String,
}

impl From<Trust> for Announcement {
    fn from(trust: Trust) -> Self {
        Self { tag: trust.tag(), trust }
    }
}

struct Service {
    store: Store,
    settings: Settings,
    announced: watch::Receiver<Announcement>,
    roster: Roster,
    content: cache::Cache,
    receipts: content::Receipts,
    queue: queue::Queue,
    lane: lane::Lane,
    writer: writer::Writer,
    stopping: watch::Receiver<bool>,
}

impl Service {
    /// Waits until the roster has all that is committed by now.
    async fn catch_up(&self) -> Result<(), Refusal> {
        let caught_up = self.roster.caught_up(self.store.head());
        tokio::time::timeout(CATCH_UP_DEADLINE, caught_up).await.map_err(|_| writer::unavailable())
    }

    /// The revision of a position that an agent was given. None if the store has lost it.
    async fn locate(&self, position: &str) -> Result<Option<Revision>, Refusal> {
        if self.roster.history.read().locate(position).is_none() {
            self.catch_up().await?;
        }
        Ok(self.roster.history.read().locate(position))
    }
}

/// Loads who is enrolled and what each should have, and starts following the store.
/// Held polls return as soon as `stopping` turns true.
pub async fn start(
    store: Store,
    settings: Settings,
    announced: watch::Receiver<Announcement>,
    stopping: watch::Receiver<bool>,
) -> pinnace_store::Result<axum::Router> {
    let interest = Interest { deployments: Writes::Orders, agents: Writes::Orders, ..Interest::default() };
    let mut feed = store.feed(0, interest.clone());
    let (receipts, queue) = (content::Receipts::load(&store).await?, queue::Queue::new(settings.max_queue));
    let writer = writer::Writer::start(store.clone(), settings, queue.clone());
    let service = Arc::new(Service {
        store,
        settings,
        announced,
        lane: lane::Lane::new(),
        roster: Roster::default(),
        content: cache::Cache::default(),
        receipts,
        queue,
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
        for (period, homes) in service.roster.take_seen() {
            if let Err(error) =
                service.store.mark_seen(&homes, period.as_secs() as i64, pinnace_store::now()).await
            {
                tracing::warn!("cannot record when agents were last seen: {error}");
            }
        }
    }
}
