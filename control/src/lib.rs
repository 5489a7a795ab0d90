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
use std::time::Duration;

use pinnace_crds::Kind;
use pinnace_protocol::{TlsMode, Trust};
use pinnace_store::{Interest, Result, Store, Transaction, Writes, now};
use tokio::sync::watch;

use crate::fleet::{Effect, Fleet, Input};

/// How long a watch may be away and still resume.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(3600);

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

/// Runs the controllers for ever.
pub async fn run(store: &Store, settings: &Settings) {
    tokio::join!(
        persist("placement", || place(store, settings.drift)),
        persist("tokens", || tokens::run(store, settings)),
        persist("sweep", || sweep::run(store)),
        persist("compaction", || compact(store)),
    );
}

/// After a failure a controller's memory may be ahead of the store, so it starts over from the store.
async fn persist<F: Future<Output = Result<Infallible>>>(controller: &str, start: impl Fn() -> F) {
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
        let effects = fleet.step(Input::decode(feed.read().await?)?, now());
        if !effects.is_empty() {
            let mut transaction = store.begin().await?;
            for effect in effects {
                write(&mut transaction, effect).await?;
            }
            transaction.commit().await?;
        }
        if fleet.has_backlog() { tokio::task::yield_now().await } else { feed.wait().await }
    }
}

async fn write(transaction: &mut Transaction, effect: Effect) -> Result<()> {
    match effect {
        Effect::Options(json) => transaction.put_blob(json).await.map(drop),
        Effect::Place { home, cluster, bundle, placement } => {
            transaction.place(&home, &cluster.namespace, &cluster.name, &bundle, &placement).await
        }
        Effect::Forget { home, bundle } => transaction.forget_deployment(&home, &bundle).await,
        Effect::Status { kind, id, uid, status } => {
            transaction.put_status(kind, &id.namespace, &id.name, &uid, &status).await
        }
    }
}

async fn compact(store: &Store) -> Result<Infallible> {
    loop {
        tokio::time::sleep(TOMBSTONE_LIFE / 4).await;
        let mut transaction = store.begin().await?;
        transaction.compact(now().saturating_sub_unsigned(TOMBSTONE_LIFE.as_secs())).await?;
        transaction.commit().await?;
    }
}
