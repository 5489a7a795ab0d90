//! What `pinnace key` calls.

use axum::Json;
use axum::extract::State;
use pinnace_store::Error;
use serde_json::{Value, json};

use crate::Service;
use crate::access::Owner;
use crate::error::{ApiError, Result};

pub(crate) async fn status(State(service): State<Service>, _: Owner) -> Result<Json<Value>> {
    let key = service.store.key_id().await?;
    Ok(Json(json!({"encrypted": key.is_some(), "key": key})))
}

pub(crate) async fn rotate(State(service): State<Service>, Owner(actor): Owner) -> Result<Json<Value>> {
    // A large database can take longer than the caller waits.
    let store = service.store.clone();
    let task = tokio::spawn(async move { store.rotate_key(&actor).await });

    let is_scrubbed = match task.await.map_err(|_| Error::Corrupt("key"))? {
        Err(Error::Key(refusal)) => return Err(ApiError::refused(refusal)),
        outcome => outcome?,
    };
    Ok(Json(json!({"key": service.store.key_id().await?, "scrubbed": is_scrubbed})))
}
