//! One connection, and what happens around each of its requests.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Listener;
use crate::lobby::Seat;
use crate::peer::{self, Link, Peer};

/// To shake hands and show a credential. Generous, since a site's link may be slow.
const PROOF_DEADLINE: Duration = Duration::from_secs(60);
/// For a stranger's last answer to leave.
const PARTING: Duration = Duration::from_secs(5);
/// How long a caller that is over its budget waits for its refusal.
const PENALTY: Duration = Duration::from_secs(1);
const MAX_HEAD_BYTES: u32 = 16 << 10;
/// On a connection that has shown no credential.
const MAX_IN_FLIGHT: usize = 8;

pub(crate) async fn serve(listener: Arc<Listener>, stream: TcpStream, address: IpAddr, seat: Seat) {
    let _ = stream.set_nodelay(true);
    let (deadline, expelled) = (Instant::now() + PROOF_DEADLINE, seat.expelled());
    let stream = tokio::select! {
        shaken = listener.settings.tls.accept(stream) => match shaken {
            Ok(stream) => stream,
            Err(_) => return,
        },
        () = sleep_until(deadline) => return,
        () = expelled.notified() => return,
    };
    let builder = Builder::new(TokioExecutor::new());
    let mut builder = if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        builder.http2_only()
    } else {
        builder.http1_only()
    };
    builder.http1().timer(TokioTimer::new()).header_read_timeout(PROOF_DEADLINE).max_buf_size(64 << 10);
    let mut http2 = builder.http2();
    http2.timer(TokioTimer::new()).keep_alive_interval(listener.settings.max_silence);
    // On a slow link the ping queues behind a download.
    http2.keep_alive_timeout(listener.settings.max_silence);
    // The date would be a sixth of an idle poll's bytes.
    http2.max_header_list_size(MAX_HEAD_BYTES).auto_date_header(false);

    let link = Arc::new(Link::new(seat));
    let service = service_fn(|request| answer(listener.clone(), link.clone(), address, request));
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    let unproven = async {
        tokio::select! {
            () = sleep_until(deadline) => {}
            () = link.unwelcome.notified() => {}
        }
        !link.is_proven()
    };
    let mut stopping = listener.stopping.clone();
    tokio::select! {
        _ = connection.as_mut() => return,
        () = expelled.notified() => return,
        true = unproven => {}
        _ = stopping.wait_for(|stopping| *stopping) => {}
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

async fn answer(
    listener: Arc<Listener>,
    link: Arc<Link>,
    address: IpAddr,
    mut request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let proxies = &listener.settings.trusted_proxies;
    // Each request holds the link twice, here and in its `Peer`.
    let is_crowded = Arc::strong_count(&link) > 2 * MAX_IN_FLIGHT;
    if is_crowded && !link.is_proven() && !peer::is_trusted(address, proxies) {
        return Ok(too_many(().into_response()));
    }
    let peer = Peer::new(peer::source(address, request.headers(), proxies), link.clone());
    request.extensions_mut().insert(peer.clone());
    let response = TowerToHyperService::new(listener.router.clone()).call(request).await?;
    if peer.is_proven()
        || !response.status().is_client_error()
        || listener.budgets.charge(peer.address, Instant::now())
    {
        return Ok(response);
    }
    sleep(PENALTY).await;
    link.unwelcome.notify_one();
    Ok(too_many(response))
}

/// The body stays, so that an honest caller who shares the address still learns its reason.
fn too_many(mut response: Response) -> Response {
    *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("30"));
    response
}
