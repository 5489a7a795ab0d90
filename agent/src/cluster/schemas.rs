//! Asks the API server which fields a kind has.

use http::Method;
use pinnace_crds::ObjectRef;
use serde_json::Value;

use super::api::JSON;
use super::{Api, ApiError};
use crate::decide::schema::Schema;

/// No kind has this field in its metadata.
const PROBE: &str = "pinnaceProbe";

/// Whether the server is sure to know every field of the object.
///
/// It is a strict dry run with one unknown field added. That ends as soon as the server has decoded it,
/// so it calls no webhook and needs no namespace, and the refusal lists every unknown field.
pub async fn knows_all_fields(api: &Api, id: &ObjectRef, mut object: Value) -> Result<bool, ApiError> {
    object["metadata"][PROBE] = true.into();
    let path = format!("{}?dryRun=All&fieldValidation=Strict", api.collection(id).await?);

    match api.send(Method::POST, &path, JSON, Some(&object)).await {
        Err(error) if error.may_pass() => Err(error),
        Err(ApiError::Refused(refusal)) => {
            Ok(refusal.message.contains(PROBE) && refusal.message.matches("unknown field").count() == 1)
        }
        _ => Ok(false),
    }
}

/// None if the server publishes no schema for the kind.
pub async fn read(api: &Api, id: &ObjectRef) -> Result<Option<Schema>, ApiError> {
    // A CRD is smaller than its group's OpenAPI document, and never lags.
    if id.group().contains('.') {
        let crd = ObjectRef {
            api_version: "apiextensions.k8s.io/v1".into(),
            kind: "CustomResourceDefinition".into(),
            namespace: String::new(),
            name: format!("{}.{}", api.served(id).await?.plural, id.group()),
        };
        match api.get(&crd).await {
            Ok(Some(crd)) => return Ok(Schema::from_crd(&crd, id)),
            Err(error) if error.may_pass() => return Err(error),
            _ => {}
        }
    }

    let root = if id.group().is_empty() { "api" } else { "apis" };
    match api.read(&format!("/openapi/v3/{root}/{}", id.api_version), JSON).await {
        Ok(document) => Ok(Schema::from_openapi(document, id)),
        Err(error) if error.may_pass() => Err(error),
        Err(_) => Ok(None),
    }
}
