//! Reads request bodies within limits on size and time, and bounds the memory that they take together.
//!
//! A body pays for its bytes as they arrive, so a caller who only announces many holds nothing. Bodies that each have
//! a part of the buffers could wait for each other for ever, so one at a time may overdraw them. Once it is whole,
//! a body waits for room to be parsed. Small ones pay for neither, and never wait.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderName, header};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};

use crate::footprint::{Footprint, Format};

const FREE_BYTES: usize = 64 << 10;
const FREE_FOOTPRINT: usize = 2 * FREE_BYTES;
const BUFFER_BYTES: usize = 32 << 20;
/// A body that needs more is parsed alone.
const PARSING_BYTES: usize = 64 << 20;
/// How much a body that holds buffers must bring to count as moving.
const PROGRESS_BYTES: usize = 16 << 10;
/// For other callers' uploads to make room.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct BodyLimits {
    pub bytes: usize,
    /// For [`Footprint::structure`].
    pub structure: usize,
    /// How long it may stand still.
    pub silence: Duration,
}

#[derive(Debug, PartialEq)]
pub enum BodyError {
    TooLarge,
    TooManyValues,
    Stalled,
    /// Others hold the buffers. It is the one error after which the same request may succeed unchanged.
    Busy,
    Broken,
}

/// A body's share of the budget. Keep it for as long as what was parsed.
#[derive(Default)]
pub struct Reservation {
    buffers: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
    _parsing: Option<OwnedSemaphorePermit>,
}

/// The memory that the bodies on one listener share.
#[derive(Clone)]
pub struct BodyBudget {
    buffers: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
    parsing: Arc<Semaphore>,
}

impl Default for BodyBudget {
    fn default() -> Self {
        Self {
            buffers: Semaphore::new(BUFFER_BYTES).into(),
            overdraft: Semaphore::new(1).into(),
            parsing: Semaphore::new(PARSING_BYTES).into(),
        }
    }
}

impl BodyBudget {
    /// It stops at the first chunk that is over a limit, and reads none if the announced length is.
    pub async fn read(
        &self,
        headers: &HeaderMap,
        mut body: Body,
        limits: BodyLimits,
    ) -> Result<(Bytes, Reservation), BodyError> {
        let announced = text(headers, header::CONTENT_LENGTH).parse::<usize>().unwrap_or(0);
        if announced > limits.bytes {
            return Err(BodyError::TooLarge);
        }

        let format = Format::of(text(headers, header::CONTENT_TYPE));
        let mut footprint = Footprint::new(format);
        let mut reservation = Reservation::default();
        let mut bytes = Vec::new();
        let mut deadline = Instant::now() + limits.silence;
        let mut length_at_last_progress = 0;

        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| BodyError::Stalled)? {
            let chunk = frame.map_err(|_| BodyError::Broken)?.into_data().unwrap_or_default();

            footprint.add(&chunk);
            let length = footprint.text();
            if length > limits.bytes {
                return Err(BodyError::TooLarge);
            }
            if footprint.structure() > limits.structure {
                return Err(BodyError::TooManyValues);
            }

            let is_free = length <= FREE_BYTES;
            if !is_free && reservation.overdraft.is_none() {
                let asked = Instant::now();
                self.reserve_buffers(&mut reservation, chunk.len()).await?;
                deadline += asked.elapsed();
            }
            if reservation.overdraft.is_some() {
                // Growing by steps would copy it, and need half as much again meanwhile.
                bytes.reserve_exact(announced.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);

            let least = if is_free { 1 } else { PROGRESS_BYTES };
            if length >= length_at_last_progress + least {
                length_at_last_progress = length;
                deadline = Instant::now() + limits.silence;
            }
        }

        // What YAML's aliases expand to does not show in its bytes. A route with a low limit parses no YAML.
        let may_expand = format == Format::Yaml && limits.structure > FREE_FOOTPRINT;
        let needed = if may_expand { PARSING_BYTES } else { footprint.total() };
        if needed > FREE_FOOTPRINT {
            reservation._parsing = take(&self.parsing, needed.min(PARSING_BYTES)).await;
        }
        Ok((bytes.into(), reservation))
    }

    async fn reserve_buffers(&self, reservation: &mut Reservation, bytes: usize) -> Result<(), BodyError> {
        let mut buffers = pin!(take(&self.buffers, bytes));
        let mut overdraft = pin!(take(&self.overdraft, 1));

        loop {
            tokio::select! {
                biased;
                Some(more) = &mut buffers => {
                    match &mut reservation.buffers {
                        Some(held) => held.merge(more),
                        None => reservation.buffers = Some(more),
                    }
                    return Ok(());
                }
                permit = &mut overdraft => {
                    reservation.overdraft = permit;
                    reservation.buffers = None;
                    return Ok(());
                }
                () = sleep(LONGEST_WAIT) => {
                    // Our own work on an earlier body ends without any caller's help.
                    if self.parsing.available_permits() == PARSING_BYTES {
                        return Err(BodyError::Busy);
                    }
                }
            }
        }
    }
}

/// None only if the semaphore is closed, which none here ever is.
async fn take(semaphore: &Arc<Semaphore>, permits: usize) -> Option<OwnedSemaphorePermit> {
    let permits = u32::try_from(permits).unwrap_or(u32::MAX);
    semaphore.clone().acquire_many_owned(permits).await.ok()
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;
    use tokio::task::{JoinHandle, JoinSet};

    use super::*;
    use crate::reply_body::Chunks;

    const LIMITS: BodyLimits =
        BodyLimits { bytes: 100 << 20, structure: 1 << 20, silence: Duration::from_secs(30) };

    /// Sends the chunk this often, with a pause after each. The task returns how many the reader took.
    fn upload(chunk: Vec<u8>, count: usize, pause: Duration) -> (Body, JoinHandle<usize>) {
        let (sender, receiver) = mpsc::channel(1);
        let chunk = Bytes::from(chunk);

        let sending = tokio::spawn(async move {
            for sent in 0..count {
                if sender.send(Ok(chunk.clone())).await.is_err() {
                    return sent;
                }
                sleep(pause).await;
            }
            count
        });
        (Body::new(Chunks::new(receiver, None)), sending)
    }

    async fn read(budget: &BodyBudget, body: Body) -> Result<usize, BodyError> {
        budget.read(&HeaderMap::new(), body, LIMITS).await.map(|(bytes, _)| bytes.len())
    }

    #[tokio::test(start_paused = true)]
    async fn tiny_values_are_refused_before_the_rest_is_read() {
        let (body, sending) = upload(br#"{"a":0},"#.repeat(1000), 1000, Duration::ZERO);

        assert_eq!(read(&BodyBudget::default(), body).await, Err(BodyError::TooManyValues));
        assert!(sending.await.unwrap() < 5);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_upload_goes_on_and_one_that_stalls_or_trickles_is_cut_off() {
        for (bytes, count, seconds, expected) in [
            (1, 100, 20, Ok(100)),
            (1000, 1000, 1, Ok(1_000_000)),
            (1000, 2, 31, Err(BodyError::Stalled)),
            (1000, 1000, 20, Err(BodyError::Stalled)),
        ] {
            let (body, _) = upload(vec![b' '; bytes], count, Duration::from_secs(seconds));
            assert_eq!(read(&BodyBudget::default(), body).await, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn large_bodies_that_come_at_once_take_turns_and_all_get_through() {
        let budget = BodyBudget::default();
        let mut readers = JoinSet::new();
        let start = Instant::now();

        for _ in 0..3 {
            let budget = budget.clone();
            let (body, _) = upload(vec![b' '; 1 << 20], 33, Duration::from_millis(1));
            readers.spawn(async move {
                let _held = budget.read(&HeaderMap::new(), body, LIMITS).await.unwrap();
                sleep(Duration::from_secs(100)).await;
            });
        }

        readers.join_all().await;
        assert!(start.elapsed() >= Duration::from_secs(300));
    }

    #[tokio::test(start_paused = true)]
    async fn a_small_body_does_not_wait_while_others_hold_everything() {
        let budget = BodyBudget::default();
        let _held = (take(&budget.buffers, BUFFER_BYTES).await, take(&budget.overdraft, 1).await);

        assert_eq!(read(&budget, vec![b' '; 2 * FREE_BYTES].into()).await, Err(BodyError::Busy));

        let _parsing = take(&budget.parsing, PARSING_BYTES).await;
        assert_eq!(read(&budget, "{}".into()).await, Ok(2));
    }
}
