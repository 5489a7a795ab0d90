//! One connection, and what happens around each of its requests.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulConnection;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::door::Arrival;
use crate::lobby::Seat;
use crate::peer::{self, Link, Peer};
use crate::{HEADER_TABLE_BYTES, Listener};

/// To shake hands and show a credential. Generous, since a site's link may be slow.
const PROOF_DEADLINE: Duration = Duration::from_secs(60);
/// For a stranger's last answer to leave.
const PARTING: Duration = Duration::from_secs(5);
/// How long a caller that is over its budget waits for its refusal.
const PENALTY: Duration = Duration::from_secs(1);
const MAX_HEAD_BYTES: u32 = 16 << 10;
/// On a connection that has shown no credential.
const MAX_IN_FLIGHT: usize = 8;

/// An idle agent's memory is mostly its connection's, so what is large is on the heap once, and only while it is needed.
type Connection = Pin<Box<dyn GracefulConnection<Error = hyper::Error, Output = hyper::Result<()>> + Send>>;

/// None if the handshake fails.
async fn open(
    listener: &Arc<Listener>,
    link: &Arc<Link>,
    stream: TcpStream,
    address: IpAddr,
) -> Option<Connection> {
    let _ = stream.set_nodelay(true);
    let stream = listener.settings.tls.accept(stream).await.ok()?;
    let (is_http2, max_silence) =
        (stream.get_ref().1.alpn_protocol() == Some(b"h2"), listener.settings.max_silence);
    let (stream, listener, link) = (TokioIo::new(stream), listener.clone(), link.clone());
    let service = service_fn(move |request| answer(&listener, &link, address, request));
    if !is_http2 {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PROOF_DEADLINE).max_buf_size(64 << 10);
        return Some(Box::pin(http.serve_connection(stream, service)));
    }
    let mut http = http2::Builder::new(TokioExecutor::new());
    // On a slow link the ping queues behind a download.
    http.timer(TokioTimer::new()).keep_alive_interval(max_silence).keep_alive_timeout(max_silence);
    // The date would be a sixth of an idle poll's bytes.
    http.max_header_list_size(MAX_HEAD_BYTES).auto_date_header(false).header_table_size(HEADER_TABLE_BYTES);
    Some(Box::pin(http.serve_connection(stream, service)))
}

pub(crate) async fn serve(
    listener: Arc<Listener>,
    mut hang_ups: watch::Receiver<()>,
    Arrival { stream, address, place: _place }: Arrival,
    seat: Seat,
) {
    let (deadline, expelled, link) =
        (Instant::now() + PROOF_DEADLINE, seat.expelled(), Arc::new(Link::new(seat)));
    let mut connection = tokio::select! {
        opened = Box::pin(timeout_at(deadline, open(&listener, &link, stream, address))) => match opened {
            Ok(Some(connection)) => connection,
            _ => return,
        },
        () = expelled.notified() => return,
    };
    let unproven = async {
        tokio::select! {
            () = sleep_until(deadline) => {}
            () = link.unwelcome.notified() => {}
        }
        !link.is_proven()
    };
    tokio::select! {
        _ = connection.as_mut() => return,
        () = expelled.notified() => return,
        true = unproven => {}
        _ = hang_ups.changed() => {}
    }
    connection.as_mut().graceful_shutdown();
    let parted = async {
        sleep(PARTING).await;
        !link.is_proven()
    };
    tokio::select! {
        _ = connection => {}
        () = expelled.notified() => {}
        true = parted => {}
    }
}

/// It is no `async fn`, which would keep room for the request for as long as a poll is held.
fn answer(
    listener: &Arc<Listener>,
    link: &Arc<Link>,
    address: IpAddr,
    mut request: Request<Incoming>,
) -> impl Future<Output = Result<Response, Infallible>> + use<> {
    let proxies = &listener.settings.trusted_proxies;
    // The connection holds the link twice, and so does each request, here and in its `Peer`.
    let is_crowded = Arc::strong_count(link) > 2 * MAX_IN_FLIGHT;
    let is_let_in = !is_crowded || link.is_proven() || peer::is_trusted(address, proxies);
    let peer = Peer::new(peer::source(address, request.headers(), proxies), link.clone());
    request.extensions_mut().insert(peer.clone());
    let call = is_let_in.then(|| Box::pin(tower::Service::call(&mut listener.router.clone(), request)));
    let (listener, link) = (listener.clone(), link.clone());
    async move {
        let Some(call) = call else { return Ok(too_many(().into_response())) };
        let response = call.await?;
        if peer.is_proven()
            || !response.status().is_client_error()
            || listener.budgets.charge(peer.address, Instant::now())
        {
            return Ok(response);
        }
        Box::pin(sleep(PENALTY)).await;
        link.unwelcome.notify_one();
        Ok(too_many(response))
    }
}

/// The body stays, so that an honest caller who shares the address still learns its reason.
fn too_many(mut response: Response) -> Response {
    *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("30"));
    response
}
