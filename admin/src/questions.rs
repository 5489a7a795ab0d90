//! What `pinnace status`, `pinnace explain` and the web page call.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use pinnace_overview::{
    BundleReport, ClusterList, ClusterReport, Explanation, FleetStatus, Map, MapQuery, Search,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Service;
use crate::access::Caller;
use crate::error::{ApiError, Result};

/// Short enough for any proxy, and for times that are shown as ages.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// A query, which is refused as all else is.
pub(crate) struct Asked<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Asked<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Query::try_from_uri(&parts.uri).map(|Query(query)| Self(query)).map_err(ApiError::bad_request)
    }
}

#[derive(Deserialize)]
pub(crate) struct Params {
    #[serde(default)]
    namespace: String,
    cluster: Option<String>,
    after: Option<i64>,
}

pub(crate) async fn fleet(
    State(service): State<Service>,
    caller: Caller,
    Asked(params): Asked<Params>,
) -> Result<Json<FleetStatus>> {
    caller.need_namespace(&params.namespace)?;
    let namespace = Some(params.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let mut status = service.observer.fleet_status(&caller.audience(), namespace).await?;

    // It names the objects of any namespace.
    if !caller.namespaces.is_empty() && !status.mirror_trouble.is_empty() {
        status.mirror_trouble = "an admin of all namespaces sees the cause".into();
    }
    Ok(Json(status))
}

pub(crate) async fn bundle(
    State(service): State<Service>,
    caller: Caller,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Json<BundleReport>> {
    Ok(Json(service.observer.bundle_status(&caller.audience(), &namespace, &name).await?))
}

pub(crate) async fn cluster(
    State(service): State<Service>,
    caller: Caller,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Json<ClusterReport>> {
    Ok(Json(service.observer.cluster_status(&caller.audience(), &namespace, &name).await?))
}

pub(crate) async fn explain(
    State(service): State<Service>,
    caller: Caller,
    Path((namespace, bundle)): Path<(String, String)>,
    Asked(params): Asked<Params>,
) -> Result<Json<Explanation>> {
    let cluster = params.cluster.as_deref().filter(|cluster| !cluster.is_empty());
    Ok(Json(service.observer.explain(&caller.audience(), &namespace, &bundle, cluster).await?))
}

pub(crate) async fn search(
    State(service): State<Service>,
    caller: Caller,
    Asked(search): Asked<Search>,
) -> Result<Json<ClusterList>> {
    caller.need_namespace(&search.namespace)?;
    Ok(Json(service.observer.search(&caller.audience(), &search).await?))
}

pub(crate) async fn map(
    State(service): State<Service>,
    caller: Caller,
    Asked(query): Asked<MapQuery>,
) -> Result<Json<Map>> {
    caller.need_namespace(&query.namespace)?;
    Ok(Json(service.observer.map(&caller.audience(), &query).await?))
}

/// Answers once the store has left a revision, or after a while.
pub(crate) async fn changes(
    State(Service { store, mut stopping, .. }): State<Service>,
    Asked(params): Asked<Params>,
) -> Result<Json<Value>> {
    let mut commits = store.commits();
    commits.mark_unchanged();
    let revision = store.view().await?.revision();
    if params.after == Some(revision) {
        tokio::select! {
            _ = tokio::time::timeout(LONGEST_WAIT, commits.changed()) => {}
            () = async { drop(stopping.wait_for(|stopping| *stopping).await) } => {}
        }
    }
    Ok(Json(json!({"revision": store.view().await?.revision()})))
}
