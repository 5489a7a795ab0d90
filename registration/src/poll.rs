//! The long poll.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pinnace_protocol::{
    DIFFERENCE, MAX_WAIT, OUTLIVED_HEADER, POSITION_HEADER, REPORTED_HEADER, Reason, Refusal,
};
use pinnace_store::Revision;

use crate::roster::Caller;
use crate::routes::{Refused, mark, process_of, text, unknown_credential};
use crate::seat::{Orders, Seat};
use crate::writer::Arrival;
use crate::{Service, processes};

/// How long a new process waits to see whether the one that was polling is still there.
const RIVAL_WAIT: Duration = Duration::from_secs(5);

/// All that a poll keeps while it is held.
struct Held {
    caller: Caller,
    process: String,
    /// The ETag that the caller has.
    known: Option<String>,
    wait: Duration,
    takes_difference: bool,
    /// The revision that the caller has had, in the history of that epoch.
    reached: Revision,
    epoch: Option<u64>,
}

pub(crate) async fn desired(
    State(service): State<Arc<Service>>,
    request: Request,
) -> Result<Response, Refused> {
    // Boxed, since a held poll should not carry the room for it.
    let mut held = Box::pin(admit(&service, request)).await?;
    let (mut stopping, mut announced) = (service.stopping.clone(), service.announced.clone());
    let (trust, Held { caller, process, known, wait, takes_difference, .. }) =
        (announced.borrow_and_update().tag.clone(), &mut held);
    let Caller { home, credential, seat } = caller;
    let is_ousted = |seat: &Seat| seat.credential != Some(*credential) || seat.processes.current != *process;
    let is_news = |seat: &Seat| is_ousted(seat) || Some(seat.etag(&trust)) != *known;
    let earlier = Some(seat.borrow())
        .filter(|seat| *takes_difference && !is_news(seat))
        .and_then(|seat| seat.plain_orders());
    let news = async {
        let _ = seat.wait_for(is_news).await;
        let turn = async {
            tokio::select! {
                biased;
                _ = seat.wait_for(is_ousted) => {}
                () = service.turns.take(home) => {}
            }
        };
        Box::pin(turn).await;
    };
    tokio::select! {
        () = news => {}
        _ = announced.changed() => {}
        _ = stopping.wait_for(|stopping| *stopping) => {}
        () = tokio::time::sleep(*wait) => {}
    }
    // A replica that is behind could hand out a removal that has been called off.
    let would_remove = Some(seat.borrow()).is_some_and(|seat| seat.has_removals() && is_news(&seat));
    if would_remove {
        Box::pin(service.catch_up()).await?;
    }
    answer(&service, held, earlier)
}

async fn admit(service: &Arc<Service>, request: Request) -> Result<Held, Refused> {
    let (mut parts, _) = request.into_parts();
    let (mut caller, headers) = (Caller::from_request_parts(&mut parts, service).await?, parts.headers);
    let preferences =
        || text(&headers, "prefer").into_iter().flat_map(|prefer| prefer.split(',')).map(str::trim);
    let wait = preferences().find_map(|item| item.strip_prefix("wait=")?.parse().ok());
    let (wait, takes_difference) =
        (Duration::from_secs(wait.unwrap_or(0)).min(MAX_WAIT), preferences().any(|item| item == DIFFERENCE));
    // A proxy that compresses marks the tag as weak.
    let known = text(&headers, "if-none-match").map(|etag| etag.trim_start_matches("W/").to_owned());
    service.turns.end(&caller.home);
    let (process, epoch) = (process_of(&headers)?, service.roster.epoch());
    let reached = greet(service, &mut caller, &process, headers).await?;
    service.roster.note_seen(&caller.home, wait);
    Ok(Held { caller, process, known, wait, takes_difference, reached, epoch })
}

/// `earlier` are the orders that the caller has, if it takes a difference from those.
fn answer(service: &Service, held: Held, earlier: Option<Orders>) -> Result<Response, Refused> {
    let (seat, trust) = (held.caller.seat.borrow(), service.announced.borrow().tag.clone());
    if seat.credential != Some(held.caller.credential) {
        return Err(unknown_credential());
    }
    processes::check(&seat.processes, &held.process)?;
    let etag = seat.etag(&trust);
    if Some(&etag) == held.known.as_ref() {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    let mut answer = seat.answer(trust);
    if answer.frozen.is_empty() {
        answer.position = service.roster.history.read().position(seat.placed.max(held.reached));
    }
    if let Some((earlier, known)) = earlier.zip(held.known) {
        answer = answer.difference(&earlier.desired(), known);
    }
    // The caller's past was checked against a history that may be gone.
    if held.epoch.is_none() || held.epoch != service.roster.epoch() {
        return Err(Refusal::new(Reason::Unavailable, "it has just read its database anew").into());
    }
    let headers = [(header::ETAG, etag.as_str()), (header::CACHE_CONTROL, "no-store")];
    Ok((headers, Json(answer)).into_response())
}

/// Checks the caller's past against the store's. Returns the revision that it has had, or is approved for.
async fn greet(
    service: &Service,
    caller: &mut Caller,
    process: &str,
    headers: HeaderMap,
) -> Result<Revision, Refused> {
    let position = mark(&headers, POSITION_HEADER)?;
    let reached = service.locate(&position).await?;
    // Another process may have given it orders that are newer than its seat here.
    let placed = caller.seat.borrow().placed;
    service.reach(reached.filter(|reached| *reached > placed).unwrap_or(0)).await?;
    let ahead =
        Some(position).filter(|position| reached.is_none() && *position != caller.seat.borrow().ahead);
    arrive(service, caller, process, text(&headers, OUTLIVED_HEADER).map(String::from), ahead).await?;
    if service.locate(&mark(&headers, REPORTED_HEADER)?).await?.is_none() {
        return Err(Refusal::new(
            Reason::ReportsLost,
            "it has lost reports that it had taken, as after a restore",
        )
        .into());
    }
    Ok(reached.unwrap_or_else(|| service.roster.history.read().end()))
}

/// Records a process that is new, back, or ahead of the store. Any other poll writes nothing.
async fn arrive(
    service: &Service,
    caller: &mut Caller,
    process: &str,
    outlived: Option<String>,
    ahead: Option<String>,
) -> Result<(), Refused> {
    let is_new = {
        let seat = caller.seat.borrow();
        if seat.processes.current == process && !seat.standing.is_offline && ahead.is_none() {
            return Ok(());
        }
        processes::after_poll(&seat.processes, process, outlived.as_deref())?;
        seat.processes.current != process && outlived.is_none()
    };
    let has_rival =
        is_new && (service.roster.callers(&caller.home) > 1 || may_poll_elsewhere(service, caller));
    service
        .writer
        .arrive(Arrival { credential: caller.credential, process: process.into(), outlived, ahead })
        .await?;
    service.catch_up().await?;
    // The change has ended the other's poll. If it comes back, this one has had no order and has reported nothing.
    if has_rival {
        let is_settled = |seat: &Seat| seat.processes.clones.iter().any(|clone| clone == process);
        let _ = tokio::time::timeout(RIVAL_WAIT, caller.seat.wait_for(is_settled)).await;
    }
    Ok(())
}

/// Whether the cluster's last process could be at another replica.
fn may_poll_elsewhere(service: &Service, caller: &Caller) -> bool {
    let seat = caller.seat.borrow();
    service.store.is_shared() && !seat.standing.is_offline && !seat.processes.current.is_empty()
}
