//! What `pinnace audit` calls, and the words for an edit.

use axum::Json;
use axum::extract::State;
use pinnace_crds::Kind;
use pinnace_crds::labels::{APPLIED_SAFEGUARDS, VALUES_FILES};
use pinnace_store::{Audited, Deed, Inquiry, show_time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

/// The paths that differ. Only labels and switches show their values.
pub(crate) fn edits(old: &Value, new: &Value) -> String {
    fn compare(path: &[&str], old: &Value, new: &Value, found: &mut Vec<String>) {
        let is_opaque = path.last().is_some_and(|key| ["values", "templateValues"].contains(key));
        match (path, old, new) {
            _ if old == new => {}
            (["status" | "apiVersion" | "kind"], ..) => {}
            (["metadata", key], ..) if !["labels", "annotations"].contains(key) => {}
            (["metadata", "annotations", key], ..)
                if key.starts_with("kubectl.kubernetes.io/")
                    || [VALUES_FILES, APPLIED_SAFEGUARDS].contains(key) => {}
            (["metadata", "labels", key], ..) => found.push(match (old.as_str(), new.as_str()) {
                (Some(old), Some(new)) => format!("label {key}={new} (was {old})"),
                (_, Some(new)) => format!("label {key}={new}"),
                (old, None) => format!("label {key} removed (was {})", old.unwrap_or_default()),
            }),
            (_, Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) if !is_opaque => {
                let keys = std::collections::BTreeSet::from_iter(
                    [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()),
                );
                keys.into_iter()
                    .for_each(|key| compare(&[path, &[key]].concat(), &old[key], &new[key], found));
            }
            (_, _, Value::Bool(switch)) => found.push(format!("{}={switch}", path.join("."))),
            (_, _, Value::Null) => found.push(format!("{} removed", path.join("."))),
            _ => found.push(path.join(".")),
        }
    }
    let mut found = Vec::new();
    compare(&[], old, new, &mut found);
    found.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_is_told_by_its_paths_and_without_its_values() {
        let old = json!({"metadata": {"generation": 1, "labels": {"env": "dev", "a": "b"}}, "spec": {"namespace": "x", "helm": {"values": {"pin": 1}}}, "status": 1});
        let new = json!({"metadata": {"generation": 2, "labels": {"env": "prod"}}, "spec": {"paused": true, "helm": {"values": {"pin": 2}}}, "data": {"key": "c2VjcmV0"}});
        assert_eq!(
            edits(&old, &new),
            "data.key, label a removed (was b), label env=prod (was dev), spec.helm.values, spec.namespace removed, spec.paused=true"
        );
    }
}
