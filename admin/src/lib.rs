//! The service that operators call: our resources, in the Kubernetes API's own form.
//!
//! One generic handler serves every kind in [`pinnace_crds::Kind`]. The crate is internal and offers no stable API.

mod access;
mod apply;
mod approve;
mod audit;
mod backup;
mod body;
mod ca;
mod credentials;
mod deployment;
mod discovery;
mod error;
mod events;
mod filter;
mod key;
mod limits;
mod login;
mod metrics;
mod mirrored;
mod openapi;
mod page;
mod patch;
mod present;
mod protobuf;
mod questions;
mod read;
mod redact;
mod restored;
mod restrictions;
mod revoke;
mod rollouts;
mod rotate;
mod route;
mod selection;
mod table;
mod unmatched;
mod watch;
mod write;

use axum::routing::{delete, get, post, put};
use axum::{Router, middleware};
use pinnace_crds::Digest;
use pinnace_crds::support::Features;
use pinnace_listener::BodyBudget;
use pinnace_overview::Observer;
use pinnace_protocol::Credential;
use pinnace_store::{Recipient, Store};

pub use crate::audit::{AuditEntry, AuditPage};
pub use crate::credentials::{CredentialLine, CredentialRequest};
pub use crate::metrics::Metrics;

#[derive(Clone)]
struct Service {
    store: Store,
    observer: Observer,
    metrics: Metrics,
    features: Features,
    keys: std::sync::Arc<Keys>,
    stopping: tokio::sync::watch::Receiver<bool>,
    backing_up: std::sync::Arc<tokio::sync::Mutex<()>>,
}

pub struct Keys {
    /// The digest of the token in `admin.kubeconfig`.
    pub root: Digest,
    /// Signs the logins to the web page.
    pub tickets: Credential,
    /// For a backup that names none.
    pub backup_recipients: Vec<Recipient>,
}

/// Watches end when `stopping` turns true.
pub fn router(
    store: Store,
    observer: Observer,
    metrics: Metrics,
    features: Features,
    keys: Keys,
    stopping: tokio::sync::watch::Receiver<bool>,
) -> Router {
    let service = Service {
        store,
        observer,
        metrics,
        features,
        keys: keys.into(),
        stopping,
        backing_up: Default::default(),
    };
    let namespaced = Router::new()
        .route("/applied/{name}", put(apply::apply))
        .route("/approve", post(approve::approve))
        .route("/deny", post(approve::deny))
        .route("/rotate", post(rotate::rotate))
        .route("/tokens/{name}", delete(revoke::revoke_token))
        .route("/resume", post(restored::resume))
        .route("/orphans/{bundle}/remove", post(restored::remove_orphan))
        .route("/rollback/{bundle}", get(rollouts::stand_in).post(rollouts::roll_back))
        .route("/removals/{plural}/approve", post(rollouts::approve_removals))
        .route("/status/bundles/{name}", get(questions::bundle))
        .route("/status/clusters/{name}", get(questions::cluster))
        .route("/explain/{bundle}", get(questions::explain));
    let own = Router::new()
        .nest("/namespaces/{namespace}", namespaced)
        .route("/status", get(questions::fleet))
        .route("/clusters", get(questions::search))
        .route("/map", get(questions::map))
        .route("/changes", get(questions::changes))
        .route("/audit", get(audit::list))
        .route("/whoami", get(login::whoami))
        .route("/ticket", get(login::ticket))
        .route("/credentials", get(credentials::list).post(credentials::issue))
        .route("/credentials/{name}", delete(credentials::revoke))
        .route("/backup", get(backup::backup))
        .route("/key", get(key::status))
        .route("/key/rotate", post(key::rotate))
        .route("/ca", get(ca::status))
        .route("/ca/{step}", post(ca::advance));
    Router::new()
        .nest("/pinnace/v1", own)
        .route("/metrics", get(metrics::scrape))
        .fallback(route::dispatch)
        .layer(middleware::from_fn_with_state(BodyBudget::default(), limits::enforce))
        .layer(middleware::from_fn_with_state(service.clone(), login::authenticate))
        .with_state(service)
        .merge(page::router())
}
