//! Follows Fleet's resources in a management cluster, and writes their status back.
//!
//! A [`session`] lasts from one full listing to the first error. What it takes goes through the same admission as a write
//! to the admin API. Only a deletion that someone ordered there deletes anything here, and a finalizer keeps that order
//! until the upstream has seen it.

mod api;
mod backlog;
mod deletion;
mod intake;
mod logins;
mod object;
mod outflow;
mod rival;
mod secrets;
mod session;
mod source;

use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use pinnace_crds::Kind;
use pinnace_crds::support::Features;
use pinnace_metrics::upstream::{MIRROR_BACKLOG, MIRROR_CONNECTED, MIRROR_WRITES};
use pinnace_protocol::Backoff;
use pinnace_store::Store;

use self::api::Api;
use self::session::Session;

/// In the order in which they are taken, so that nothing is there before what limits it.
const KINDS: [Kind; 8] = [
    Kind::GitRepoRestriction,
    Kind::BundleNamespaceMapping,
    Kind::Cluster,
    Kind::ClusterGroup,
    Kind::ClusterRegistrationToken,
    Kind::ImageScan,
    Kind::Bundle,
    Kind::GitRepo,
];

/// A session that lasts this long counts as having worked.
const STEADY: Duration = Duration::from_secs(30);

pub struct Mirror {
    api: Api,
    /// Of one write to the management cluster.
    pause: Duration,
    features: Features,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    kind: Kind,
    namespace: String,
    name: String,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Store(#[from] pinnace_store::Error),
    #[error("cannot reach it: {0}")]
    Unreachable(String),
    #[error("it answers: {message}")]
    Refused { code: u16, message: String },
    #[error("{0}")]
    Unfit(String),
}

type Result<T> = std::result::Result<T, Error>;

impl Key {
    fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    fn beside(&self, kind: Kind, name: &str) -> Self {
        Self::new(kind, &self.namespace, name)
    }

    fn of_namespace(&self) -> Self {
        Self::new(Kind::Namespace, "", &self.namespace)
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind.name(), self.namespace, self.name)
    }
}

impl Mirror {
    /// Without a kubeconfig, it is the cluster that this pod runs in. That may be away for now, but must have no Fleet.
    pub async fn open(
        kubeconfig: Option<&Path>,
        writes_per_second: u32,
        features: Features,
    ) -> std::result::Result<Self, String> {
        let api = Api::connect(kubeconfig).await?;
        match tokio::time::timeout(Duration::from_secs(10), rival::find(&api)).await {
            Ok(Ok(Some(why))) => Err(why),
            _ => Ok(Self { api, pause: Duration::from_secs(1) / writes_per_second.max(1), features }),
        }
    }

    /// For the leader. Only the store's errors end it.
    pub async fn run(&self, store: &Store) -> pinnace_store::Result<Infallible> {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(15));
        MIRROR_BACKLOG.set([], 0);
        MIRROR_WRITES.add([], 0);
        loop {
            let start = Instant::now();
            let Err(error) = Session::run(self, store).await;
            if start.elapsed() > STEADY {
                backoff.reset();
            }
            match error {
                Error::Store(error) => return Err(error),
                // A watch has fallen too far behind, which a new listing mends.
                Error::Refused { code: 410, .. } => {}
                error => {
                    MIRROR_CONNECTED.set([], 0);
                    say(store, &format!("{error}; all stays as it was last seen")).await?;
                }
            }
            tokio::time::sleep(backoff.delay()).await;
        }
    }
}

/// Where `pinnace status` shows it. Nothing means that all is well.
async fn say(store: &Store, trouble: &str) -> pinnace_store::Result<()> {
    if store.note_mirror_trouble(trouble).await? && !trouble.is_empty() {
        tracing::warn!("the management cluster: {trouble}");
    }
    Ok(())
}
