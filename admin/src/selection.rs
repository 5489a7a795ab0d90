//! The objects that one of our own verbs is about: some by name, or all that match a selector.

use std::collections::BTreeSet;

use axum::body::Body;
use axum::http::HeaderMap;
use pinnace_crds::{Kind, labels};
use pinnace_store::{Actor, Page, Record, Transaction};
use serde::{Deserialize, Serialize};

use crate::error::{ApiError, Result};
use crate::{body, filter};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selection {
    names: BTreeSet<String>,
    /// Empty for all.
    selector: Option<String>,
    pub as_new: bool,
    dry_run: bool,
}

/// What became of one object.
#[derive(Serialize)]
pub(crate) struct Outcome {
    pub name: String,
    pub done: bool,
    pub message: String,
}

impl Outcome {
    pub(crate) fn of(name: &str, result: std::result::Result<String, String>) -> Self {
        Self { name: name.into(), done: result.is_ok(), message: result.unwrap_or_else(|why| why) }
    }
}

async fn with_display_name(
    transaction: &mut Transaction,
    namespace: &str,
    name: &str,
) -> Result<Option<Record>> {
    let mut named = transaction.all(Kind::Cluster, namespace).await?;
    named.retain(|record| {
        record.labels().is_ok_and(|labels| labels.get(labels::DISPLAY_NAME).is_some_and(|own| own == name))
    });
    match named.len() {
        0 | 1 => Ok(named.pop()),
        count => Err(ApiError::refused(format!(
            "{count} clusters have the display name {name:?}; use the name of one"
        ))),
    }
}

impl Selection {
    pub(crate) async fn read(headers: &HeaderMap, body: Body) -> Result<Self> {
        let selection: Self = body::request("a selection", headers, body).await?;
        if selection.names.is_empty() != selection.is_bulk() {
            return Err(ApiError::bad_request("give either names or a selector"));
        }
        Ok(selection)
    }

    pub(crate) fn is_bulk(&self) -> bool {
        self.selector.is_some()
    }

    pub(crate) async fn find(
        &self,
        transaction: &mut Transaction,
        kind: Kind,
        namespace: &str,
    ) -> Result<Vec<Record>> {
        let mut found = Vec::new();
        for name in &self.names {
            let mut record = transaction.get(kind, namespace, name).await?;
            if record.is_none() && kind == Kind::Cluster {
                record = with_display_name(transaction, namespace, name).await?;
            }
            found.push(record.ok_or_else(|| ApiError::not_found(kind, name))?);
        }
        found.sort_by(|one, other| one.name.cmp(&other.name));
        found.dedup_by(|one, other| one.name == other.name);
        let Some(selector) = self.selector.as_deref().map(filter::parse_labels).transpose()? else {
            return Ok(found);
        };
        for record in transaction
            .list(kind, Page { namespace: Some(namespace), after: ("", ""), limit: i64::MAX })
            .await?
        {
            if selector.matches(&record.labels()?) {
                found.push(record);
            }
        }
        Ok(found)
    }

    pub(crate) async fn finish(
        &self,
        mut transaction: Transaction,
        (actor, action): (&Actor, &str),
        (kind, namespace): (Kind, &str),
        outcomes: Vec<Outcome>,
    ) -> Result<axum::Json<serde_json::Value>> {
        if !self.dry_run {
            let done = || outcomes.iter().filter(|outcome| outcome.done);
            done().for_each(|Outcome { name, message, .. }| {
                transaction.audit(actor.did(action, kind.name(), (namespace, name), message))
            });
            transaction.commit().await?;
            done()
                .for_each(|Outcome { name, message, .. }| tracing::info!(name, by = actor.name, "{message}"));
        }
        Ok(axum::Json(serde_json::json!({"outcomes": outcomes})))
    }
}
