//! Reads a request's path and query, and hands it to its verb.

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, Method, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use pinnace_crds::{GROUP, Kind, VERSION};
use serde::Deserialize;

use crate::access::Caller;
use crate::error::{ApiError, Result};
use crate::{Service, discovery, events, openapi, read, watch, write};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Params {
    pub label_selector: String,
    pub field_selector: String,
    pub limit: usize,
    pub r#continue: String,
    pub watch: String,
    pub resource_version: String,
    pub timeout_seconds: Option<u64>,
    pub send_initial_events: bool,
    pub include_object: String,
    pub field_validation: String,
    pub dry_run: String,
}

impl Params {
    pub(crate) fn is_watch(&self) -> bool {
        matches!(self.watch.as_str(), "true" | "1")
    }
}

/// A request about objects of one kind.
#[derive(Clone)]
pub(crate) struct Call {
    pub kind: Kind,
    /// Empty for all namespaces, and for a kind without them.
    pub namespace: String,
    pub params: Params,
    pub form: Form,
    pub caller: Caller,
}

/// The form in which the client wants objects.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Whole,
    Table,
    Metadata,
    /// Without a Bundle's files, for those who follow its progress.
    Status,
}

pub(crate) fn header_text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The upstream derives these kinds from Bundles and Clusters.
pub(crate) fn is_read_only(kind: Kind) -> bool {
    matches!(kind, Kind::BundleDeployment | Kind::Content)
}

pub(crate) async fn dispatch(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let segments: Vec<_> = parts.uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
    if parts.method == Method::GET {
        if let Some(document) = discovery::document(&segments) {
            return Ok(Json(document).into_response());
        }
        if let ["openapi", rest @ ..] = segments.as_slice() {
            return openapi::respond(rest);
        }
    }
    let accept = header_text(&parts.headers, header::ACCEPT);
    let (segments, form) = match segments.as_slice() {
        [object @ .., "status"] if object.len() == 7 && parts.method == Method::GET => (object, Form::Status),
        path if accept.contains("as=Table") => (path, Form::Table),
        path if accept.contains("as=PartialObjectMetadata") => (path, Form::Metadata),
        path => (path, Form::Whole),
    };
    let Query(params) = Query::<Params>::try_from_uri(&parts.uri).map_err(ApiError::bad_request)?;
    match (&parts.method, segments) {
        (&Method::GET, ["api", "v1", "events"]) => {
            return events::list(&service, &caller, "", &params, form).await;
        }
        (&Method::GET, ["api", "v1", "namespaces", namespace, "events"]) => {
            return events::list(&service, &caller, namespace, &params, form).await;
        }
        _ => {}
    }
    let (kind, namespace, name) = locate(segments).ok_or_else(ApiError::no_route)?;
    caller.need(kind, namespace, parts.method != Method::GET)?;
    let call = Call { kind, namespace: namespace.into(), params, form, caller };
    let headers = &parts.headers;
    match (parts.method, name) {
        (Method::GET, None) if call.params.is_watch() => watch::watch(service, call),
        (Method::GET, None) => read::list(&service, &call).await,
        (Method::GET, Some(name)) => read::get(&service, &call, name).await,
        _ if is_read_only(kind) => Err(ApiError::not_allowed(format!(
            "the upstream makes each {} itself; change or delete the Bundle instead",
            kind.name()
        ))),
        (Method::POST, None) if !namespace.is_empty() || !kind.is_namespaced() => {
            write::create(&service, &call, headers, body).await
        }
        (Method::PUT, Some(name)) => write::replace(&service, &call, name, headers, body).await,
        (Method::PATCH, Some(name)) => write::patch(&service, &call, name, headers, body).await,
        (Method::DELETE, Some(name)) => write::delete(&service, &call, name, headers, body).await,
        (method, _) => Err(ApiError::not_allowed(format!("{method} is not supported on this path"))),
    }
}

/// The kind, namespace and name in a path.
fn locate<'a>(segments: &[&'a str]) -> Option<(Kind, &'a str, Option<&'a str>)> {
    let (is_core, rest) = match segments {
        ["api", "v1", rest @ ..] => (true, rest),
        ["apis", GROUP, VERSION, rest @ ..] => (false, rest),
        _ => return None,
    };
    let (namespace, plural, name) = match *rest {
        [plural] => ("", plural, None),
        [plural, name] => ("", plural, Some(name)),
        ["namespaces", namespace, plural] => (namespace, plural, None),
        ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
        _ => return None,
    };
    let kind = *Kind::ALL.iter().find(|kind| kind.plural() == plural && kind.is_core() == is_core)?;
    let fits =
        if kind.is_namespaced() { name.is_none() || !namespace.is_empty() } else { namespace.is_empty() };
    fits.then_some((kind, namespace, name))
}
