//! Serves a router over TLS, with HTTP/2 and HTTP/1.1.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use pinnace_protocol::MAX_WAIT;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio_rustls::TlsAcceptor;

use super::linger::linger;

/// Generous, since a site's link may be slow.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(60);
/// Room for a whole fleet that reconnects at once.
const BACKLOG: u32 = 8192;

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Returns once `stopping` is true and the last connection has closed.
pub async fn serve(
    listener: TcpListener,
    tls: TlsAcceptor,
    router: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let (open, mut all_closed) = mpsc::channel::<()>(1);
    // This builds the routes now, which would otherwise happen again for every request.
    let router: Router = router.layer(axum::middleware::map_request(linger)).with_state(());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stopping.changed() => break,
        };
        match accepted {
            Ok((stream, _)) => drop(tokio::spawn(connection(
                stream,
                tls.clone(),
                router.clone(),
                stopping.clone(),
                open.clone(),
            ))),
            Err(error) => {
                tracing::error!("cannot accept a connection: {error}; each agent needs one file descriptor");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
    drop((listener, open));
    all_closed.recv().await;
}

async fn connection(
    stream: TcpStream,
    tls: TlsAcceptor,
    router: Router,
    mut stopping: watch::Receiver<bool>,
    _open: mpsc::Sender<()>,
) {
    let _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_DEADLINE, tls.accept(stream)).await else { return };
    let builder = Builder::new(TokioExecutor::new());
    let mut builder = if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        builder.http2_only()
    } else {
        builder.http1_only()
    };
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HANDSHAKE_DEADLINE);
    // Longer than any poll, so only a peer that has vanished is ever pinged.
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(MAX_WAIT + Duration::from_secs(60));
    let (service, has_asked) = (TowerToHyperService::new(router), Arc::new(AtomicBool::new(false)));
    let noted = has_asked.clone();
    let service = service_fn(move |request: http::Request<Incoming>| {
        noted.store(true, Ordering::Relaxed);
        service.call(request)
    });
    // Pings start only after the HTTP/2 preface, so a peer that vanishes before it would stay for ever.
    let silence = async {
        tokio::time::sleep(HANDSHAKE_DEADLINE).await;
        !has_asked.load(Ordering::Relaxed)
    };
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = connection.as_mut() => return,
        true = silence => return,
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
