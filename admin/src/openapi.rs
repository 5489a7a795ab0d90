//! OpenAPI, as far as `kubectl explain` and `kubectl apply` read it.

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use pinnace_crds::{API_VERSION, GROUP, Kind, VERSION};
use serde_json::{Value, json};

use crate::error::{ApiError, Result};

pub(crate) fn respond(path: &[&str]) -> Result<Response> {
    let link = |path: &str| json!({"serverRelativeURL": format!("/openapi/v3/{path}")});
    let fleet = format!("apis/{API_VERSION}");
    Ok(match path {
        // kubectl fetches version 2 for a `List`. An empty document leaves the checking to us.
        ["v2"] => [(header::CONTENT_TYPE, "application/octet-stream")].into_response(),
        ["v3"] => Json(json!({"paths": {"api/v1": link("api/v1"), &fleet: link(&fleet)}})).into_response(),
        ["v3", "api", "v1"] => Json(document("v1", "api/v1")).into_response(),
        ["v3", "apis", GROUP, VERSION] => Json(document(API_VERSION, &fleet)).into_response(),
        _ => return Err(ApiError::no_route()),
    })
}

fn document(api_version: &str, prefix: &str) -> Value {
    let mut document =
        json!({"openapi": "3.0.0", "info": {"title": "Pinnace", "version": env!("CARGO_PKG_VERSION")}});
    for kind in Kind::ALL.iter().filter(|kind| kind.api_version() == api_version) {
        let identity = json!({"group": kind.group(), "version": kind.version(), "kind": kind.name()});
        let mut schema = kind.schema().clone();
        schema["x-kubernetes-group-version-kind"] = json!([identity]);
        document["components"]["schemas"][kind.name()] = schema;

        let body = json!({"application/json": {"schema": {"$ref": format!("#/components/schemas/{}", kind.name())}}});
        let get = json!({"x-kubernetes-group-version-kind": identity, "responses": {"200": {"description": "The object.", "content": body}}});
        // kubectl leaves validation to a server whose PATCH lists `fieldValidation`.
        let mut patch = get.clone();
        patch["parameters"] = ["dryRun", "fieldValidation"]
            .iter()
            .map(|name| json!({"name": name, "in": "query", "schema": {"type": "string"}}))
            .collect();
        let any = json!({"schema": {}});
        patch["requestBody"] =
            json!({"content": {"application/json-patch+json": any, "application/merge-patch+json": any}});
        let scope = if kind.is_namespaced() { "namespaces/{namespace}/" } else { "" };
        document["paths"][format!("/{prefix}/{scope}{}/{{name}}", kind.plural())] =
            json!({"get": get, "patch": patch});
    }
    document
}
