//! Get and list.

use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pinnace_crds::Kind;
use pinnace_store::{Page, Revision, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Service;
use crate::error::{ApiError, Result};
use crate::filter::Filter;
use crate::present::{Detail, Presenter, Row};
use crate::route::{Call, Form};
use crate::table::{metadata_of, table};

const ROWS_PER_QUERY: usize = 500;

/// Where a paged list goes on. Later pages keep the first one's revision, so that a watch from it
/// replays whatever changed meanwhile.
#[derive(Default, Serialize, Deserialize)]
struct Cursor(Revision, String, String);

impl Call {
    pub(crate) fn detail(&self) -> Detail {
        let is_whole =
            self.form == Form::Whole || self.form == Form::Table && self.params.include_object == "Object";
        let lacks_files = self.kind == Kind::Bundle && self.caller.role == Role::Viewer;
        if is_whole && !lacks_files { Detail::Full } else { Detail::Brief }
    }

    /// One object, in the form that the client asked for.
    pub(crate) fn dress(&self, object: Value) -> Value {
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        match self.form {
            Form::Table => table(self, vec![object], metadata),
            Form::Metadata => metadata_of(object),
            Form::Whole | Form::Status => object,
        }
    }
}

pub(crate) async fn get(service: &Service, call: &Call, name: &str) -> Result<Response> {
    let mut view = service.store.view().await?;
    let mut presenter = Presenter::new(&mut view, call.kind);
    let row = presenter.get(&call.namespace, name).await?.filter(|row| call.caller.sees(row.tenant()));
    let row = row.ok_or_else(|| ApiError::not_found(call.kind, name))?;
    Ok(Json(call.dress(presenter.show_alone(&row, call).await?)).into_response())
}

pub(crate) async fn list(service: &Service, call: &Call) -> Result<Response> {
    let filter = Filter::of(call)?;
    let mut view = service.store.view().await?;
    let Cursor(revision, namespace, name) = match call.params.r#continue.as_str() {
        "" => Cursor(view.revision(), String::new(), String::new()),
        token => {
            let cursor =
                BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok());
            cursor
                .ok_or_else(|| ApiError::bad_request("the continue token is not one that this server gave"))?
        }
    };
    let limit = if call.params.limit == 0 { usize::MAX } else { call.params.limit };
    let mut presenter = Presenter::new(&mut view, call.kind);
    let mut rows = find(&mut presenter, call, &filter, (namespace, name), limit.saturating_add(1)).await?;

    let mut metadata = json!({"resourceVersion": revision.to_string()});
    if rows.len() > limit {
        rows.truncate(limit);
        let (namespace, name) = rows.last().map(Row::id).unwrap_or_default();
        metadata["continue"] = BASE64_URL_SAFE_NO_PAD
            .encode(serde_json::to_vec(&Cursor(revision, namespace.into(), name.into()))?)
            .into();
    }
    let mut objects = Vec::new();
    for row in &rows {
        objects.push(presenter.show(row, call).await?);
    }
    let (api_version, kind) = match call.form {
        Form::Table => return Ok(Json(table(call, objects, metadata)).into_response()),
        Form::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata"),
        Form::Whole | Form::Status => (call.kind.api_version(), call.kind.name()),
    };
    let mut list = json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": metadata});
    list["items"] = objects.into_iter().map(|object| call.dress(object)).collect();
    Ok(Json(list).into_response())
}

/// Up to `limit` rows that match, from after a namespace and name.
pub(crate) async fn find(
    presenter: &mut Presenter<'_>,
    call: &Call,
    filter: &Filter,
    mut after: (String, String),
    limit: usize,
) -> Result<Vec<Row>> {
    let namespace =
        Some(call.namespace.as_str()).filter(|namespace| !namespace.is_empty() || !call.kind.is_namespaced());
    let mut found = Vec::new();
    loop {
        let rows = match (namespace, filter.only_name()) {
            (Some(namespace), Some(name)) => Vec::from_iter(presenter.get(namespace, name).await?),
            _ => {
                presenter
                    .page(Page { namespace, after: (&after.0, &after.1), limit: ROWS_PER_QUERY as i64 })
                    .await?
            }
        };
        let last = rows
            .get(ROWS_PER_QUERY - 1)
            .map(Row::id)
            .map(|(namespace, name)| (namespace.to_owned(), name.to_owned()));
        for row in rows {
            if found.len() < limit && presenter.matches(&row, filter).await? {
                found.push(row);
            }
        }
        match last {
            Some(last) if found.len() < limit => after = last,
            _ => return Ok(found),
        }
    }
}
