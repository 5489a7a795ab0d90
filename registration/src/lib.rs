//! The service that agents call: enrolment, the long poll, content and status.
//!
//! Polls are answered from memory, which follows the store's feed. Writes queue for one task that
//! commits many at a time. This crate is internal and offers no stable API.

mod cache;
mod content;
mod enrol;
mod follow;
mod lane;
mod poll;
mod processes;
mod queue;
mod reader;
mod roster;
mod routes;
mod seat;
mod turns;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use pinnace_listener::BodyBudget;
use pinnace_protocol::{Reason, Refusal, Trust};
use pinnace_store::{Revision, Store};
use tokio::sync::{Notify, watch};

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
    /// Tells the roster's follower that a request waits for it.
    hurry: Notify,
    cache: cache::Cache,
    reader: reader::Reader,
    receipts: content::Receipts,
    queue: queue::Queue,
    lane: lane::Lane,
    bodies: BodyBudget,
    turns: turns::Turns,
    writer: writer::Writer,
    stopping: watch::Receiver<bool>,
}

impl Service {
    /// Waits until the roster has all that any process has committed by now.
    async fn catch_up(&self) -> Result<(), Refusal> {
        let latest = tokio::time::timeout(CATCH_UP_DEADLINE, self.store.latest()).await;
        self.reach(latest.ok().and_then(Result::ok).ok_or_else(writer::unavailable)?).await
    }

    async fn reach(&self, revision: Revision) -> Result<(), Refusal> {
        if self.roster.revision() >= revision {
            return Ok(());
        }
        self.hurry.notify_one();
        let caught_up = self.roster.caught_up(revision);
        let behind = |_| Refusal::new(Reason::Unavailable, "it has not caught up with its database yet");
        tokio::time::timeout(CATCH_UP_DEADLINE, caught_up).await.map_err(behind)
    }

    /// The revision of a position that an agent was given, maybe by another process. None if the store has lost it.
    async fn locate(&self, position: &str) -> Result<Option<Revision>, Refusal> {
        if self.roster.history.read().locate(position).is_none() {
            Box::pin(self.catch_up()).await?;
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
    let (receipts, queue) = (content::Receipts::load(&store).await?, queue::Queue::new(settings.max_queue));
    let writer = writer::Writer::start(store.clone(), settings, queue.clone());
    let cache = cache::Cache::default();
    let service = Arc::new(Service {
        reader: reader::Reader::start(store.clone(), cache.clone()),
        store,
        settings,
        announced,
        lane: lane::Lane::new(),
        bodies: BodyBudget::default(),
        turns: turns::Turns::new(),
        roster: Roster::default(),
        hurry: Notify::new(),
        cache,
        receipts,
        queue,
        writer,
        stopping,
    });
    let feed = follow::take_snapshot(&service).await?;
    tokio::spawn(follow::follow(service.clone(), feed));
    tokio::spawn(follow::record_last_seen(service.clone()));
    Ok(routes::router(service))
}
