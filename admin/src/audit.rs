//! What `pinnace audit` calls.

use axum::Json;
use axum::extract::State;
use pinnace_crds::Kind;
use pinnace_store::{Audited, Deed, Inquiry, show_time};
use serde::{Deserialize, Serialize};

use crate::Service;
use crate::access::Caller;
use crate::error::{ApiError, Result};
use crate::questions::Asked;

const MAX_PAGE: i64 = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Params {
    namespace: String,
    /// Without a namespace: where to look a display name up.
    home: String,
    kind: String,
    name: String,
    actor: String,
    /// In seconds since 1970.
    since: i64,
    before: String,
    limit: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct AuditPage {
    /// The newest first.
    pub entries: Vec<AuditEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct AuditEntry {
    /// As `before`, it gives the next page.
    pub id: String,
    pub time: String,
    pub actor: String,
    pub source: String,
    pub action: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub detail: String,
}

pub(crate) async fn list(
    State(service): State<Service>,
    caller: Caller,
    Asked(mut params): Asked<Params>,
) -> Result<Json<AuditPage>> {
    caller.need_admin().and(caller.need_namespace(&params.namespace))?;
    let before = params
        .before
        .split_once('.')
        .and_then(|(revision, place)| revision.parse().ok().zip(place.parse().ok()));
    if before.is_none() && !params.before.is_empty() {
        return Err(ApiError::bad_request("before is not the id of an entry"));
    }
    if params.kind == Kind::Cluster.name() && !params.name.is_empty() {
        let namespace = [&params.namespace, &params.home]
            .into_iter()
            .find(|namespace| !namespace.is_empty())
            .map_or("", String::as_str);
        // A deleted one has its entries too.
        match service.observer.cluster_name(&caller.audience(), namespace, &params.name).await {
            Err(pinnace_overview::Error::NotFound(_)) => {}
            found => params.name = found?,
        }
    }
    let (Params { namespace, kind, name, actor, since, .. }, limit) =
        (&params, params.limit.unwrap_or(100).clamp(1, MAX_PAGE));
    let inquiry =
        Inquiry { namespaces: caller.among(namespace), kind, name, actor, since: *since, before, limit };
    let entries =
        service.store.view().await?.audit_log(&inquiry).await?.into_iter().map(|Audited { id, at, deed }| {
            let Deed { actor, action, kind, namespace, name, detail } = deed;
            AuditEntry {
                id: format!("{}.{}", id.0, id.1),
                time: show_time(at),
                actor: actor.name,
                source: actor.source,
                action,
                kind,
                namespace,
                name,
                detail,
            }
        });
    Ok(Json(AuditPage { entries: entries.collect() }))
}
