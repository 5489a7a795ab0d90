//! Bounds the memory and the time that requests take, on every route.
//!
//! A body is read and measured here, before any handler parses it. An object is measured again before it is
//! admitted, since patches add up.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use pinnace_crds::{MAX_ENCODED_BYTES, MAX_FILES, MAX_OBJECT_BYTES};
use pinnace_listener::{BodyBudget, BodyError, BodyLimits, Footprint, Peer};
use serde_json::Value;

use crate::error::{ApiError, Result};

/// What an object may take in memory, a Bundle's files aside.
pub(crate) const MAX_OBJECT_FOOTPRINT: usize = 48 << 20;
/// Enough to pause or label an object that is stored already and over the limit.
const SMALL_EDIT: usize = 4 << 10;

const OBJECT: BodyLimits =
    BodyLimits { bytes: MAX_OBJECT_BYTES, structure: MAX_OBJECT_FOOTPRINT, silence: Duration::from_secs(30) };
/// The list of its files may take as much as the rest.
pub(crate) const BUNDLE: BodyLimits =
    BodyLimits { bytes: MAX_OBJECT_BYTES + MAX_ENCODED_BYTES, structure: 2 * MAX_OBJECT_FOOTPRINT, ..OBJECT };
const APPLY: BodyLimits = BodyLimits { structure: 128 << 20, ..BUNDLE };

fn limits_for(path: &str) -> BodyLimits {
    let segments = Vec::from_iter(path.split('/').filter(|segment| !segment.is_empty()));
    match segments.as_slice() {
        ["apis", _, _, "namespaces", _, "bundles", ..] => BUNDLE,
        ["pinnace", _, "namespaces", _, "applied", _] => APPLY,
        _ => OBJECT,
    }
}

/// The layer around all routes that need a credential.
pub(crate) async fn enforce(
    State(budget): State<BodyBudget>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let peer = request.extensions().get::<Peer>().cloned();

    let response = if request.method() == Method::GET {
        next.run(request).await
    } else {
        let (parts, body) = request.into_parts();
        let limits = limits_for(parts.uri.path());
        let read = budget.read(&parts.headers, body, limits).await;
        let (bytes, _reservation) = read.map_err(|error| refusal(error, limits))?;
        next.run(Request::from_parts(parts, bytes.into())).await
    };

    Ok(match peer {
        Some(peer) => peer.hang_up_on_stall(response),
        None => response,
    })
}

fn refusal(error: BodyError, limits: BodyLimits) -> ApiError {
    match error {
        BodyError::TooLarge => {
            ApiError::too_large(format!("this request may be at most {} MiB", limits.bytes >> 20))
        }
        BodyError::TooManyValues => too_many_values("request", limits.structure),
        BodyError::Stalled => ApiError::timed_out(format!(
            "the request's body stood still for {} seconds, so nothing was changed",
            limits.silence.as_secs()
        )),
        BodyError::Busy => ApiError::busy("other large requests are still arriving; try again"),
        BodyError::Broken => ApiError::bad_request("the request's body did not arrive whole"),
    }
}

pub(crate) fn too_many_values(what: &str, limit: usize) -> ApiError {
    ApiError::too_large(format!(
        "the {what} has too many values: they would take more than {} MiB of memory. Split it up, or put bulk data \
         into a bundle's files",
        limit >> 20
    ))
}

pub(crate) fn footprint<'a>(values: impl IntoIterator<Item = &'a Value>) -> Footprint {
    let mut footprint = Footprint::default();
    for value in values {
        // Neither side of this can fail.
        let _ = serde_json::to_writer(&mut footprint, value);
    }
    footprint
}

fn fields_but<'a>(value: &'a Value, skipped: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let fields = value.as_object().into_iter().flatten();
    fields.filter(|(key, _)| !skipped.contains(&key.as_str())).map(|(_, field)| field)
}

fn footprint_without_files(object: &Value) -> usize {
    let rest = fields_but(object, &["spec", "status"]);
    footprint(rest.chain(fields_but(&object["spec"], &["resources"]))).total()
}

/// Call it before admission, which copies the object several times.
pub(crate) fn check_object(object: &Value, old: Option<&Value>) -> Result<()> {
    if object["spec"]["resources"].as_array().is_some_and(|files| files.len() > MAX_FILES) {
        return Err(ApiError::too_large(format!("a bundle may have at most {MAX_FILES} files")));
    }

    let size = footprint_without_files(object);
    let was_over = |old: &Value| {
        let old_size = footprint_without_files(old);
        old_size > MAX_OBJECT_FOOTPRINT && size <= old_size + SMALL_EDIT
    };
    if size > MAX_OBJECT_FOOTPRINT && !old.is_some_and(was_over) {
        return Err(too_many_values("object", MAX_OBJECT_FOOTPRINT));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_that_is_stored_over_the_limit_can_be_paused_but_not_grown() {
        let bundle = |count: usize, paused: bool| json!({"spec": {"targets": vec![json!({}); count], "paused": paused}});
        let stored = bundle(80_000, false);

        assert!(check_object(&stored, None).is_err());
        assert!(check_object(&bundle(80_000, true), Some(&stored)).is_ok());
        assert!(check_object(&bundle(81_000, false), Some(&stored)).is_err());
    }

    #[test]
    fn a_bundle_with_the_most_files_and_a_customization_for_each_of_18000_clusters_fits() {
        let file = json!({"name": "a", "content": "", "encoding": "base64"});
        let target = json!({"clusterName": "shop-00001", "helm": {"values": {"store": 1}}});
        let bundle = json!({"spec": {"resources": vec![file; MAX_FILES], "targets": vec![target; 18_000]}});

        assert!(footprint([&bundle]).structure() <= BUNDLE.structure);
        assert!(check_object(&bundle, None).is_ok());
    }
}
