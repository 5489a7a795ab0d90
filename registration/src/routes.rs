//! The routes of the agent protocol.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use pinnace_crds::Digest;
use pinnace_listener::{BodyError, BodyLimits, Peer, Reservation};
use pinnace_metrics::upstream::{ENROLMENTS, REFUSALS, REPORTS};
use pinnace_protocol::*;
use serde::de::DeserializeOwned;

use crate::enrol::{self, Call, Plan};
use crate::roster::Caller;
use crate::writer::{Report, unavailable};
use crate::{Service, content, poll, queue};

/// Small enough that a caller without a credential takes nothing from the budget that the bodies share.
const ENROLMENT: BodyLimits =
    BodyLimits { bytes: MAX_REGISTER_BYTES, structure: 64 << 10, silence: Duration::from_secs(30) };
/// Its silence is enough for a usual update on the slowest link.
const STATUS: BodyLimits =
    BodyLimits { bytes: MAX_STATUS_BYTES, structure: 8 << 20, silence: Duration::from_secs(300) };
const MAX_MARK_BYTES: usize = 64;

pub(crate) fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route(REGISTER_PATH, post(register))
        .route(DESIRED_PATH, get(poll::desired))
        .route(TRUST_PATH, get(trust))
        .route(&format!("{CONTENT_PATH}/{{digest}}"), get(content::content))
        .route(STATUS_PATH, post(status))
        .fallback(async || {
            refuse(
                Reason::NotFound,
                "this is Pinnace's listener for agents; kubectl and pinnace use the admin listener",
            )
        })
        .with_state(service)
}

pub(crate) struct Refused(pub Refusal);

fn refuse(reason: Reason, message: impl ToString) -> Refused {
    Refused(Refusal::new(reason, message))
}

pub(crate) fn unknown_credential() -> Refused {
    refuse(
        Reason::UnknownCredential,
        "the agent's credential is unknown: it has not enrolled here, it was just rotated, or its Cluster was deleted or given to another box",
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
            Reason::UnknownToken | Reason::UnknownCredential => StatusCode::UNAUTHORIZED,
            Reason::NotOrdered | Reason::Superseded | Reason::Cloned | Reason::ReportsLost => {
                StatusCode::CONFLICT
            }
            Reason::NotGranted => StatusCode::FORBIDDEN,
            Reason::NotFound => StatusCode::NOT_FOUND,
            Reason::BadRequest | Reason::Other => StatusCode::BAD_REQUEST,
            Reason::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Reason::Unavailable | Reason::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        };
        REFUSALS.add([&format!("{:?}", self.0.reason)], 1);
        let pause = (self.0.reason == Reason::Overloaded)
            .then_some([(header::RETRY_AFTER, queue::RETRY_AFTER_SECONDS)]);
        (status, pause, Json(self.0)).into_response()
    }
}

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// A header whose value may be stored. It is empty if it is missing.
pub(crate) fn mark(headers: &HeaderMap, name: &str) -> Result<String, Refused> {
    let value = text(headers, name).unwrap_or_default();
    let too_long = || refuse(Reason::BadRequest, format!("{name} may take at most {MAX_MARK_BYTES} bytes"));
    (value.len() <= MAX_MARK_BYTES).then(|| value.into()).ok_or_else(too_long)
}

pub(crate) fn process_of(headers: &HeaderMap) -> Result<String, Refused> {
    mark(headers, PROCESS_HEADER).map(|process| if process.is_empty() { "unnamed".into() } else { process })
}

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Refused> {
        let bearer = text(&parts.headers, "authorization").and_then(|value| value.strip_prefix("Bearer "));
        let credential = Digest::of(bearer.ok_or_else(unknown_credential)?);
        let mut caller = service.roster.caller(credential);
        if caller.is_none() {
            // It may have enrolled a moment ago.
            Box::pin(service.catch_up()).await?;
            caller = service.roster.caller(credential);
        }
        let caller = caller.ok_or_else(unknown_credential)?;
        parts.extensions.get().map(Peer::prove);
        Ok(caller)
    }
}

fn announced_length(headers: &HeaderMap) -> Option<u64> {
    text(headers, "content-length")?.parse().ok()
}

/// The body must arrive whole within one `silence`. The reservation covers the value until it is dropped.
async fn read_json<T: DeserializeOwned>(
    service: &Service,
    headers: &HeaderMap,
    body: Body,
    limits: BodyLimits,
) -> Result<(T, Reservation), Refused> {
    let read = tokio::time::timeout(limits.silence, service.bodies.read(headers, body, limits)).await;
    let (bytes, reservation) = read.unwrap_or(Err(BodyError::Stalled)).map_err(|error| match error {
        BodyError::TooLarge => refuse(
            Reason::TooLarge,
            format!("the request is larger than the limit of {} KiB", limits.bytes >> 10),
        ),
        BodyError::TooManyValues => refuse(Reason::TooLarge, "the request has too many values"),
        BodyError::Busy => refuse(Reason::Overloaded, "too many large requests are under way"),
        BodyError::Stalled | BodyError::Broken => {
            refuse(Reason::BadRequest, "the request's body did not arrive whole")
        }
    })?;

    // The parser's own words could quote a token.
    let value = serde_json::from_slice(&bytes).map_err(|error| {
        refuse(
            Reason::BadRequest,
            format!("the body is not the JSON expected, at line {} column {}", error.line(), error.column()),
        )
    })?;
    Ok((value, reservation))
}

async fn register(
    State(service): State<Arc<Service>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Enrolled>, Refused> {
    let _room = service.lane.room_for(announced_length(&headers))?;
    let (request, _reservation) = read_json::<Enrolment>(&service, &headers, body, ENROLMENT).await?;
    enrol::check(&request)?;
    let token = request.token.digest();
    let is_live = |credential: &Credential| service.roster.caller(credential.digest()).is_some();
    let is_enrolled = is_live(&request.credential) || request.former.as_ref().is_some_and(is_live);
    let turn = if is_enrolled { None } else { service.lane.turn(token).await };
    let loaded_at = request.former.as_ref().and_then(|former| service.roster.loaded_without(former.digest()));
    let call = Call { request, source: peer.address, process: process_of(&headers)?, loaded_at };
    let plan = enrol::plan(&mut service.store.view().await?, &call, &service.settings).await?;
    drop(turn);
    match &plan {
        Ok(Plan::Grant(..)) => service.lane.admit(token),
        Err(refusal) if refusal.reason == Reason::UnknownToken => service.lane.forget(token),
        _ => {}
    }
    let plan = plan?;
    if !matches!(plan, Plan::File(..)) {
        peer.prove();
    }
    Ok(Json(match plan {
        Plan::Repeat(enrolled) => enrolled,
        Plan::Grant(..) => service.writer.enrol(call).await.inspect(|_| ENROLMENTS.add([], 1))?,
        _ => service.writer.enrol(call).await?,
    }))
}

async fn trust(State(service): State<Arc<Service>>, _: Caller) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Json(&service.announced.borrow().trust)).into_response()
}

async fn status(
    State(service): State<Arc<Service>>,
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<StatusReply>, Refused> {
    let (mut update, _reservation) = read_json::<StatusUpdate>(&service, &headers, body, STATUS).await?;
    let is_own = |sent: &DeploymentUpdate| caller.seat.borrow().orders.has(&sent.name, &sent.uid);
    if !update.deployments.iter().all(is_own) {
        // Another process may have given the order.
        Box::pin(service.catch_up()).await?;
    }
    // Each of the cluster's own deployments at most once, so that one caller's work is bounded.
    let mut names = std::collections::HashSet::new();
    update.deployments.retain(|sent| is_own(sent) && names.insert(sent.name.clone()));
    update.deployments.iter_mut().for_each(|deployment| deployment.report.bound());
    update.cluster.iter_mut().for_each(Bounded::bound);
    let has_lost_reports = service.locate(&mark(&headers, REPORTED_HEADER)?).await?.is_none();
    let report = Report { credential: caller.credential, process: process_of(&headers)?, update };
    let reply = service.writer.report(report).await?;
    REPORTS.add([], 1);
    Ok(Json(StatusReply { resend: reply.resend || has_lost_reports, ..reply }))
}
