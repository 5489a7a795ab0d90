//! Lets a refusal reach a client that is still sending.
//!
//! Leaving a body unread resets the connection or the stream, and many clients then report the reset in
//! place of our 413 or 401. So for a short while the rest is read and thrown away.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use http_body_util::BodyExt;
use hyper::body::Frame;

const LINGER: Duration = Duration::from_secs(5);

pub(crate) async fn linger(request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    request.map(|body| Body::new(Lingering(Some(body))))
}

/// None once the body has ended.
struct Lingering(Option<Body>);

impl HttpBody for Lingering {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = self.0.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context));
        self.0.take_if(|_| matches!(frame, Poll::Ready(None | Some(Err(_)))));
        frame
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let (Some(mut body), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(tokio::time::timeout(LINGER, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }
}
