//! The four routes of the agent protocol.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use pinnace_crds::Digest;
use pinnace_protocol::*;
use serde::de::DeserializeOwned;

use crate::enrol::{self, Standing};
use crate::roster::{Caller, Seat};
use crate::writer::unavailable;
use crate::{Service, content};

const BODY_DEADLINE: Duration = Duration::from_secs(120);
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route(REGISTER_PATH, post(register))
        .route(DESIRED_PATH, get(desired))
        .route(&format!("{CONTENT_PATH}/{{digest}}"), get(content))
        .route(STATUS_PATH, post(status))
        .fallback(async || {
            refuse(
                Reason::NotFound,
                "this is Pinnace's listener for agents; kubectl and pinnace use the admin listener",
            )
        })
        .with_state(service)
}

pub(crate) struct Refused(Refusal);

fn refuse(reason: Reason, message: impl ToString) -> Refused {
    Refused(Refusal::new(reason, message))
}

fn unknown_credential() -> Refused {
    refuse(
        Reason::UnknownCredential,
        "the agent's credential is unknown: it has not enrolled here, or its Cluster was deleted",
    )
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<pinnace_store::Error> for Refused {
    fn from(error: pinnace_store::Error) -> Self {
        tracing::error!("cannot answer an agent: {error}");
        Self(unavailable())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = match self.0.reason {
            Reason::UnknownToken | Reason::ExpiredToken | Reason::UnknownCredential => {
                StatusCode::UNAUTHORIZED
            }
            Reason::NotGranted => StatusCode::FORBIDDEN,
            Reason::NotFound => StatusCode::NOT_FOUND,
            Reason::BadRequest | Reason::Other => StatusCode::BAD_REQUEST,
            Reason::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(self.0)).into_response()
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Refused> {
        let bearer = text(&parts.headers, "authorization").and_then(|value| value.strip_prefix("Bearer "));
        let credential = Digest::of(bearer.ok_or_else(unknown_credential)?);
        if let Some(caller) = service.roster.caller(credential) {
            return Ok(caller);
        }
        // The caller may have enrolled a moment ago.
        tokio::time::timeout(CATCH_UP_DEADLINE, service.roster.caught_up(service.store.head()))
            .await
            .map_err(|_| unavailable())?;
        service.roster.caller(credential).ok_or_else(unknown_credential)
    }
}

async fn read_json<T: DeserializeOwned>(headers: &HeaderMap, body: Body, limit: usize) -> Result<T, Refused> {
    let too_large =
        || refuse(Reason::TooLarge, format!("the request is larger than the limit of {} KiB", limit >> 10));
    if text(headers, "content-length")
        .and_then(|length| length.parse::<u64>().ok())
        .is_some_and(|length| length > limit as u64)
    {
        return Err(too_large());
    }
    let bytes = match tokio::time::timeout(BODY_DEADLINE, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => collected.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        _ => return Err(refuse(Reason::BadRequest, "the request's body did not arrive whole")),
    };
    // The parser's own words could quote a token.
    serde_json::from_slice(&bytes).map_err(|error| {
        refuse(
            Reason::BadRequest,
            format!("the body is not the JSON expected, at line {} column {}", error.line(), error.column()),
        )
    })
}

async fn register(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Enrolled>, Refused> {
    let request: Enrolment = read_json(&headers, body, MAX_REGISTER_BYTES).await?;
    enrol::check(&request)?;
    // A caller without a valid token never gets as far as the writer's queue.
    let standing = enrol::standing(&mut service.store.view().await?, &request).await??;
    Ok(Json(match standing {
        Standing::Enrolled(enrolled) => enrolled,
        Standing::Invited(_) => service.writer.enrol(request).await?,
    }))
}

async fn desired(
    State(service): State<Arc<Service>>,
    mut caller: Caller,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    service.roster.note_seen(&caller.home);
    let wait = text(&headers, "prefer")
        .into_iter()
        .flat_map(|prefer| prefer.split(','))
        .find_map(|item| item.trim().strip_prefix("wait=")?.parse().ok());
    let wait = Duration::from_secs(wait.unwrap_or(0)).min(MAX_WAIT);
    // A proxy that compresses marks the tag as weak.
    let known = text(&headers, "if-none-match").map(|etag| etag.trim_start_matches("W/").to_owned());
    drop(headers);

    let is_news =
        |seat: &Seat| seat.credential != Some(caller.credential) || Some(&seat.etag) != known.as_ref();
    let mut stopping = service.stopping.clone();
    tokio::select! {
        _ = caller.seat.wait_for(is_news) => {}
        _ = stopping.wait_for(|stopping| *stopping) => {}
        () = tokio::time::sleep(wait) => {}
    }
    let seat = caller.seat.borrow();
    if seat.credential != Some(caller.credential) {
        Err(unknown_credential())
    } else if is_news(&seat) {
        Ok(([(header::ETAG, seat.etag.as_str()), (header::CACHE_CONTROL, "no-store")], Json(&seat.desired))
            .into_response())
    } else {
        Ok(StatusCode::NOT_MODIFIED.into_response())
    }
}

async fn content(
    State(service): State<Arc<Service>>,
    caller: Caller,
    Path(digest): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    // Another cluster's content gets the same answer as content that does not exist.
    let digest = digest.parse().ok().filter(|digest| caller.seat.borrow().may_read(*digest));
    let digest = digest
        .ok_or_else(|| refuse(Reason::NotFound, "no content with this digest is assigned to the cluster"))?;
    let bytes = service.content.get(&service.store, digest).await?;
    let length = bytes.len();
    let kind = [(header::CONTENT_TYPE, "application/zstd"), (header::CACHE_CONTROL, "private")];
    Ok(match text(&headers, "range").and_then(|range| content::range(range, length)) {
        None => (kind, bytes).into_response(),
        Some(part) if part.is_empty() => {
            (StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{length}"))])
                .into_response()
        }
        Some(part) => {
            let range = [(header::CONTENT_RANGE, format!("bytes {}-{}/{length}", part.start, part.end - 1))];
            (StatusCode::PARTIAL_CONTENT, kind, range, bytes.slice(part)).into_response()
        }
    })
}

async fn status(
    State(service): State<Arc<Service>>,
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<StatusReply>, Refused> {
    let mut update: StatusUpdate = read_json(&headers, body, MAX_STATUS_BYTES).await?;
    let desired = caller.seat.borrow().desired.clone();
    // Each of the cluster's own deployments at most once, so that one caller's work is bounded.
    let own = desired.deployments.iter().chain(&desired.removals);
    let mut own: std::collections::HashSet<_> =
        own.map(|order| (order.name.clone(), order.uid.clone())).collect();
    update.deployments.retain(|deployment| own.remove(&(deployment.name.clone(), deployment.uid.clone())));
    update.deployments.iter_mut().for_each(|deployment| deployment.report.bound());
    update.cluster.iter_mut().for_each(Bounded::bound);
    Ok(Json(service.writer.report(caller.home, update).await?))
}
