//! The long poll.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pinnace_protocol::{
    DIFFERENCE, MAX_WAIT, OUTLIVED_HEADER, POSITION_HEADER, REPORTED_HEADER, Reason, Refusal,
};
use pinnace_store::Revision;

use crate::roster::{Caller, Seat};
use crate::routes::{Refused, mark, process_of, text, unknown_credential};
use crate::writer::Arrival;
use crate::{Service, processes};

/// How long a new process waits to see whether the one that was polling is still there.
const RIVAL_WAIT: Duration = Duration::from_secs(5);

pub(crate) async fn desired(
    State(service): State<Arc<Service>>,
    mut caller: Caller,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    let preferences =
        || text(&headers, "prefer").into_iter().flat_map(|prefer| prefer.split(',')).map(str::trim);
    let wait = preferences().find_map(|item| item.strip_prefix("wait=")?.parse().ok());
    let (wait, takes_difference) =
        (Duration::from_secs(wait.unwrap_or(0)).min(MAX_WAIT), preferences().any(|item| item == DIFFERENCE));
    // A proxy that compresses marks the tag as weak.
    let known = text(&headers, "if-none-match").map(|etag| etag.trim_start_matches("W/").to_owned());
    let process = process_of(&headers)?;
    // Boxed, since a held poll should not carry the room for it.
    let reached = Box::pin(greet(&service, &mut caller, &process, headers)).await?;
    service.roster.note_seen(&caller.home, wait);

    let (mut stopping, mut announced) = (service.stopping.clone(), service.announced.clone());
    let trust = announced.borrow_and_update().tag.clone();
    let is_news = |seat: &Seat| {
        seat.credential != Some(caller.credential)
            || seat.processes.current != process
            || Some(seat.etag(&trust)) != known
    };
    let earlier = Some(caller.seat.borrow())
        .filter(|seat| takes_difference && !is_news(seat))
        .and_then(|seat| seat.shared_orders());
    tokio::select! {
        _ = caller.seat.wait_for(is_news) => {}
        _ = announced.changed() => {}
        _ = stopping.wait_for(|stopping| *stopping) => {}
        () = tokio::time::sleep(wait) => {}
    }
    let (seat, trust) = (caller.seat.borrow(), announced.borrow().tag.clone());
    if seat.credential != Some(caller.credential) {
        return Err(unknown_credential());
    }
    processes::check(&seat.processes, &process)?;
    let etag = seat.etag(&trust);
    if Some(&etag) == known.as_ref() {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    let mut answer = seat.answer(trust);
    if answer.frozen.is_empty() {
        answer.position = service.roster.history.read().position(seat.placed.max(reached));
    }
    if let Some((earlier, known)) = earlier.zip(known) {
        answer = answer.difference(&earlier, known);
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
    let has_rival = is_new && service.roster.callers(&caller.home) > 1;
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
