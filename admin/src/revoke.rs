//! What `pinnace token revoke` calls.

use axum::Json;
use axum::extract::{Path, State};
use pinnace_crds::Kind;
use serde_json::{Value, json};

use crate::Service;
use crate::access::Admin;
use crate::error::{ApiError, Result};

/// Unlike a deletion, this reaches a token that has expired, and so has no object.
pub(crate) async fn revoke_token(
    State(service): State<Service>,
    Admin(actor): Admin,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Json<Value>> {
    let mut transaction = service.store.begin().await?;
    let revoked = transaction.revoke_tokens_named(&namespace, &name).await?;
    if revoked == 0 {
        return Err(ApiError::not_found(Kind::ClusterRegistrationToken, &name));
    }
    transaction.audit(actor.did("revoke", Kind::ClusterRegistrationToken.name(), (&namespace, &name), ""));
    transaction.commit().await?;
    Ok(Json(json!({"revoked": revoked})))
}
