//! Who gets what: placement, status rollups, and what runs out with time.
//!
//! [`fleet::Fleet`] holds the fleet in memory and turns each batch of changes into writes, without
//! I/O. This file only carries batches in and writes out. The crate is internal and offers no stable API.

mod fleet;
mod index;
mod placement;
mod rollup;
mod sweep;
#[cfg(test)]
mod tests;
mod tokens;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use pinnace_crds::Kind;
use pinnace_protocol::{TlsMode, Trust};
use pinnace_store::{Error, Interest, Result, Store, Transaction, Writes, now};
use tokio::sync::watch;

use crate::fleet::{Effects, Fleet, Input};

/// How long a watch may be away and still resume.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(3600);

/// After a step, changes gather for this many times as long as it took, so that a busy fleet gets fewer and larger ones.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(100);

/// What agents do about drift where a bundle does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drift {
    Correct,
    Report,
}

pub struct Settings {
    pub drift: Drift,
    /// Where agents find the upstream.
    pub url: String,
    /// The CAs that they should trust.
    pub trust: watch::Receiver<Trust>,
    pub tls_mode: Option<TlsMode>,
}

/// Runs the controllers whenever this process leads, for ever.
pub async fn run(store: &Store, settings: &Settings) {
    persist("leader", || async {
        let lead = store.lead().await?;
        if store.is_shared() {
            tracing::info!("this replica leads: it runs the controllers");
        }
        let store = &lead.store;
        let controllers = async {
            tokio::join!(
                persist("placement", || place(store, settings.drift)),
                persist("tokens", || tokens::run(store, settings)),
                persist("sweep", || sweep::run(store)),
                persist("compaction", || compact(store)),
            )
        };
        tokio::select! {
            lost = lead.keep() => lost,
            (never, ..) = controllers => match never {},
        }
    })
    .await;
}

/// After a failure a controller's memory may be ahead of the store, so it starts over from the store.
async fn persist<F: Future<Output = Result<Infallible>>>(
    controller: &str,
    start: impl Fn() -> F,
) -> Infallible {
    loop {
        let Err(error) = start().await;
        tracing::error!(controller, "starting over: {error}");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

async fn place(store: &Store, drift: Drift) -> Result<Infallible> {
    let kinds = vec![Kind::Bundle, Kind::Cluster, Kind::ClusterGroup];
    let mut feed = store.feed(
        0,
        Interest { kinds, objects: Writes::Orders, deployments: Writes::Reports, agents: Writes::Reports },
    );
    let mut fleet = Fleet::new(drift);
    loop {
        let (changes, started) = (feed.read().await?, Instant::now());
        // A step over a large fleet would stall the requests that share its thread.
        let step = move || {
            let effects = fleet.step(Input::decode(changes, fleet.is_loading())?, now());
            Result::Ok((fleet, effects))
        };
        let effects;
        (fleet, effects) = tokio::task::spawn_blocking(step).await.map_err(|_| Error::Corrupt("fleet"))??;
        let rest = (started.elapsed() * REST_FACTOR).min(LONGEST_REST);
        if !effects.is_empty() {
            write(store.begin().await?, effects).await?;
        }
        tokio::time::sleep(rest).await;
        if !fleet.has_backlog() {
            feed.wait().await
        }
    }
}

async fn write(mut transaction: Transaction, effects: Effects) -> Result<()> {
    transaction.put_blobs(effects.options).await?;
    transaction.forget_deployments(&effects.forgotten).await?;
    transaction.place(&Vec::from_iter(effects.placed.into_values())).await?;
    transaction.put_statuses(&effects.statuses).await?;
    transaction.commit().await
}

async fn compact(store: &Store) -> Result<Infallible> {
    loop {
        tokio::time::sleep(TOMBSTONE_LIFE / 4).await;
        let mut transaction = store.begin().await?;
        transaction.compact(now().saturating_sub_unsigned(TOMBSTONE_LIFE.as_secs())).await?;
        transaction.commit().await?;
    }
}
