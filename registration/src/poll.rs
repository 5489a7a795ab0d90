//! The long poll.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pinnace_protocol::{MAX_WAIT, OUTLIVED_HEADER};

use crate::roster::{Caller, Seat};
use crate::routes::{Refused, process_of, text, unknown_credential};
use crate::writer::Arrival;
use crate::{Service, processes};

/// How long a new process waits to see whether the one that was polling is still there.
const RIVAL_WAIT: Duration = Duration::from_secs(5);

pub(crate) async fn desired(
    State(service): State<Arc<Service>>,
    mut caller: Caller,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    let wait = text(&headers, "prefer")
        .into_iter()
        .flat_map(|prefer| prefer.split(','))
        .find_map(|item| item.trim().strip_prefix("wait=")?.parse().ok());
    let wait = Duration::from_secs(wait.unwrap_or(0)).min(MAX_WAIT);
    // A proxy that compresses marks the tag as weak.
    let known = text(&headers, "if-none-match").map(|etag| etag.trim_start_matches("W/").to_owned());
    let (process, outlived) = (process_of(&headers)?, text(&headers, OUTLIVED_HEADER).map(String::from));
    drop(headers);
    // Boxed, since a held poll should not carry the room for it.
    Box::pin(arrive(&service, &mut caller, &process, outlived)).await?;
    service.roster.note_seen(&caller.home, wait);

    let (mut stopping, mut announced) = (service.stopping.clone(), service.announced.clone());
    let trust = announced.borrow_and_update().tag.clone();
    let is_news = |seat: &Seat| {
        seat.credential != Some(caller.credential)
            || seat.processes.current != process
            || Some(seat.etag(&trust)) != known
    };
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
    let headers = [(header::ETAG, etag.as_str()), (header::CACHE_CONTROL, "no-store")];
    Ok((headers, Json(seat.answer(trust))).into_response())
}

/// Records a process that is new, or back. Any other poll writes nothing.
async fn arrive(
    service: &Service,
    caller: &mut Caller,
    process: &str,
    outlived: Option<String>,
) -> Result<(), Refused> {
    let is_new = {
        let seat = caller.seat.borrow();
        if seat.processes.current == process && !seat.standing.is_offline {
            return Ok(());
        }
        processes::after_poll(&seat.processes, process, outlived.as_deref())?;
        seat.processes.current != process && outlived.is_none()
    };
    let has_rival = is_new && service.roster.callers(&caller.home) > 1;
    service
        .writer
        .arrive(Arrival { credential: caller.credential, process: process.into(), outlived })
        .await?;
    service.catch_up().await?;
    // The change has ended the other's poll. If it comes back, this one has had no order and has reported nothing.
    if has_rival {
        let is_settled = |seat: &Seat| seat.processes.clones.iter().any(|clone| clone == process);
        let _ = tokio::time::timeout(RIVAL_WAIT, caller.seat.wait_for(is_settled)).await;
    }
    Ok(())
}
