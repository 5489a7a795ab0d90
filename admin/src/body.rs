//! Parses request bodies. [`crate::limits`] has read and measured them.

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use pinnace_crds::{Kind, MAX_ENCODED_BYTES, MAX_OBJECT_BYTES};
use pinnace_yaml::{Budget, MAX_ALIAS_BYTES, RepeatedKey, Scalars};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::route::header_text;
use crate::{limits, protobuf};

pub(crate) fn too_deep() -> ApiError {
    pinnace_admission::Rejection::too_deep().into()
}

pub(crate) fn media_type(headers: &HeaderMap) -> &str {
    header_text(headers, header::CONTENT_TYPE).split(';').next().unwrap_or_default().trim()
}

pub(crate) async fn bytes(kind: Kind, headers: &HeaderMap, body: Body) -> Result<Bytes> {
    let limit = MAX_OBJECT_BYTES + if kind == Kind::Bundle { MAX_ENCODED_BYTES } else { 0 };
    within(limit, &format!("a request about a {}", kind.name()), headers, body).await
}

/// For our own routes. `what` says what it should be, such as `a rollback`.
pub(crate) async fn request<T: DeserializeOwned>(what: &str, headers: &HeaderMap, body: Body) -> Result<T> {
    serde_json::from_slice(&within(MAX_OBJECT_BYTES, what, headers, body).await?)
        .map_err(|error| ApiError::bad_request(format!("the body is not {what}: {error}")))
}

async fn within(limit: usize, what: &str, headers: &HeaderMap, body: Body) -> Result<Bytes> {
    let too_large = || ApiError::too_large(format!("{what} may be at most {} MiB", limit >> 20));
    if header_text(headers, header::CONTENT_LENGTH).parse::<u64>().is_ok_and(|length| length > limit as u64) {
        return Err(too_large());
    }
    match Limited::new(body, limit).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(_) => Err(ApiError::bad_request("the request's body did not arrive whole")),
    }
}

pub(crate) fn json(bytes: &[u8]) -> Result<Value> {
    refuse_repeated(pinnace_yaml::repeated_in_json(bytes).as_ref())?;
    serde_json::from_slice(bytes)
        .map_err(|error| ApiError::bad_request(format!("the body is not JSON: {error}")))
}

fn yaml(kind: Kind, bytes: &[u8]) -> Result<Value> {
    let limit = if kind == Kind::Bundle { limits::BUNDLE.structure } else { limits::MAX_OBJECT_FOOTPRINT };
    let mut budget = Budget::new(MAX_ALIAS_BYTES, limit + bytes.len());

    match pinnace_yaml::read_settings(bytes, Scalars::Typed, &mut budget) {
        Ok(settings) => refuse_repeated(settings.repeated.first()).map(|()| settings.value),
        Err(error) if budget.is_exceeded() => Err(ApiError::too_large(error.in_file("body"))),
        Err(error) => Err(ApiError::bad_request(error.in_file("body"))),
    }
}

/// The last value would count, and the first be lost.
fn refuse_repeated(key: Option<&RepeatedKey>) -> Result<()> {
    key.map_or(Ok(()), |key| Err(ApiError::bad_request(key.in_file("body"))))
}

pub(crate) async fn object(kind: Kind, headers: &HeaderMap, body: Body) -> Result<Value> {
    let bytes = bytes(kind, headers, body).await?;
    match media_type(headers) {
        "" | "application/json" => json(&bytes),
        "application/yaml" => yaml(kind, &bytes),
        "application/vnd.kubernetes.protobuf" if kind.is_core() => protobuf::decode(kind, &bytes)
            .ok_or_else(|| ApiError::bad_request(format!("the body is not a {} in protobuf", kind.name()))),
        other => Err(ApiError::unsupported_type(format!(
            "the content type {other:?} is not supported; send JSON or YAML"
        ))),
    }
}
