//! Cuts off a client that stops reading a reply, and frees the reply.
//!
//! A connection asks for more of a body only while its client reads, so no timer inside the body would ever fire.
//! A task owns the body instead, and hands it over in chunks. A watch with nothing to say is not stalled.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc::{self, error::SendTimeoutError};

use crate::Peer;

const CHUNK_BYTES: usize = 64 << 10;
const LONGEST_STALL: Duration = Duration::from_secs(60);

type Chunk = Result<Bytes, axum::Error>;

impl Peer {
    /// Closes the connection if the caller stops reading this response.
    pub fn hang_up_on_stall(self, response: Response) -> Response {
        let length = response.body().size_hint().exact();
        if length.is_some_and(|length| length <= CHUNK_BYTES as u64) {
            return response;
        }

        response.map(|body| {
            let (sender, receiver) = mpsc::channel(1);
            tokio::spawn(async move {
                if let Err(SendTimeoutError::Timeout(_)) = forward(body, &sender).await {
                    tracing::warn!(source = %self.address, "cut off a client that had stopped reading");
                    self.hang_up();
                }
            });
            Body::new(Chunks::new(receiver, length))
        })
    }
}

async fn forward(mut body: Body, sender: &mpsc::Sender<Chunk>) -> Result<(), SendTimeoutError<Chunk>> {
    loop {
        let frame = tokio::select! {
            frame = body.frame() => frame,
            () = sender.closed() => None,
        };
        let data = match frame {
            None => return Ok(()),
            Some(Err(error)) => return sender.send_timeout(Err(error), LONGEST_STALL).await,
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
        };

        for chunk in data.chunks(CHUNK_BYTES) {
            // A slice in the connection's buffers would keep the whole reply in memory.
            sender.send_timeout(Ok(Bytes::copy_from_slice(chunk)), LONGEST_STALL).await?;
        }
    }
}

/// A body that comes through a channel.
pub(crate) struct Chunks {
    receiver: mpsc::Receiver<Chunk>,
    remaining: Option<u64>,
}

impl Chunks {
    pub(crate) fn new(receiver: mpsc::Receiver<Chunk>, length: Option<u64>) -> Self {
        Self { receiver, remaining: length }
    }
}

impl HttpBody for Chunks {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let chunk = std::task::ready!(self.receiver.poll_recv(context));
        if let (Some(Ok(bytes)), Some(remaining)) = (&chunk, &mut self.remaining) {
            *remaining = remaining.saturating_sub(bytes.len() as u64);
        }
        Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data)))
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_gets_all_and_one_that_stops_is_given_up() {
        for (pause, is_served) in [(LONGEST_STALL / 2, true), (LONGEST_STALL * 2, false)] {
            let (sender, mut receiver) = mpsc::channel(1);
            tokio::spawn(async move {
                while receiver.recv().await.is_some() {
                    sleep(pause).await;
                }
            });

            let outcome = forward(vec![0; 10 * CHUNK_BYTES].into(), &sender).await;
            assert_eq!(outcome.is_ok(), is_served);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_watch_lasts_until_its_client_leaves() {
        let (_events, quiet) = mpsc::channel(1);
        let (sender, receiver) = mpsc::channel(1);
        let forwarding =
            tokio::spawn(async move { forward(Body::new(Chunks::new(quiet, None)), &sender).await.is_ok() });

        sleep(LONGEST_STALL * 100).await;
        assert!(!forwarding.is_finished());

        drop(receiver);
        assert!(forwarding.await.unwrap());
    }
}
