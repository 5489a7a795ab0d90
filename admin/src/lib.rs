//! The service that operators call: our resources, in the Kubernetes API's own form.
//!
//! One generic handler serves every kind in [`pinnace_crds::Kind`]. The crate is internal and offers no stable API.

mod admit;
mod apply;
mod approve;
mod backup;
mod body;
mod ca;
mod deployment;
mod discovery;
mod dump;
mod error;
mod filter;
mod openapi;
mod patch;
mod present;
mod protobuf;
mod read;
mod repos;
mod restored;
mod revoke;
mod rollouts;
mod rotate;
mod route;
mod selection;
mod table;
mod unmatched;
mod watch;
mod write;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{delete, get, post, put};
use pinnace_crds::Digest;
use pinnace_listener::Peer;
use pinnace_store::Store;

use crate::error::{ApiError, Result};

#[derive(Clone)]
struct Service {
    store: Store,
    stopping: tokio::sync::watch::Receiver<bool>,
    backing_up: std::sync::Arc<tokio::sync::Mutex<()>>,
}

/// `admin` is the digest of the one bearer token that is let in. Watches end when `stopping` turns true.
pub fn router(store: Store, admin: Digest, stopping: tokio::sync::watch::Receiver<bool>) -> Router {
    Router::new()
        .route("/pinnace/v1/namespaces/{namespace}/applied/{name}", put(apply::apply))
        .route("/pinnace/v1/namespaces/{namespace}/approve", post(approve::approve))
        .route("/pinnace/v1/namespaces/{namespace}/deny", post(approve::deny))
        .route("/pinnace/v1/namespaces/{namespace}/rotate", post(rotate::rotate))
        .route("/pinnace/v1/namespaces/{namespace}/tokens/{name}", delete(revoke::revoke_token))
        .route("/pinnace/v1/namespaces/{namespace}/resume", post(restored::resume))
        .route("/pinnace/v1/namespaces/{namespace}/orphans/{bundle}/remove", post(restored::remove_orphan))
        .route("/pinnace/v1/namespaces/{namespace}/rollback/{bundle}", post(rollouts::roll_back))
        .route(
            "/pinnace/v1/namespaces/{namespace}/removals/{plural}/approve",
            post(rollouts::approve_removals),
        )
        .route("/pinnace/v1/backup", get(backup::backup))
        .route("/pinnace/v1/ca", get(ca::status))
        .route("/pinnace/v1/ca/{step}", post(ca::advance))
        .fallback(route::dispatch)
        .with_state(Service { store, stopping, backing_up: Default::default() })
        .layer(middleware::from_fn_with_state(admin, authenticate))
}

async fn authenticate(State(admin): State<Digest>, request: Request, next: Next) -> Result<Response> {
    let bearer =
        request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // Comparing digests tells a caller who times it nothing about the token.
    if bearer.map(Digest::of) != Some(admin) {
        return Err(ApiError::unauthorized());
    }
    request.extensions().get().map(Peer::prove);
    Ok(next.run(request).await)
}
