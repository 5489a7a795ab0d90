//! What `pinnace backup` calls.

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;

use crate::Service;
use crate::access::Owner;
use crate::error::{ApiError, Result};

pub(crate) async fn backup(State(service): State<Service>, Owner(actor): Owner) -> Result<Response> {
    // Each holds one of the few connections that all reads share.
    let turn = service
        .backing_up
        .clone()
        .try_lock_owned()
        .map_err(|_| ApiError::refused("another backup is under way"))?;
    let noted = async {
        let mut transaction = service.store.begin().await?;
        transaction.audit(actor.did("backup", "Upstream", ("", ""), ""));
        transaction.commit().await
    };
    // A backup matters most when nothing can be written.
    if let Err(error) = noted.await {
        tracing::warn!(
            by = actor.name,
            source = actor.source,
            "a backup is missing from the audit log: {error}"
        );
    }
    let (view, (sender, mut pieces)) = (service.store.view().await?, mpsc::channel(4));
    tokio::spawn(async move {
        let (revision, outcome) = (view.revision(), view.back_up(&sender).await);
        drop(turn);
        match outcome {
            Ok(()) => tracing::info!(revision, "sent a backup"),
            Err(error) => {
                tracing::error!("cannot send a backup: {error}");
                let _ = sender.try_send(Err(error));
            }
        }
    });
    let body = Body::from_stream(futures::stream::poll_fn(move |context| pieces.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/zstd"), (header::CACHE_CONTROL, "no-store")], body)
        .into_response())
}
