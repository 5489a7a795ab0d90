//! `/healthz` and `/readyz`. Neither depends on the upstream, since the agent works without it.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// `[::]` means every address, also on a kernel without IPv6.
pub async fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}

pub async fn serve(listener: TcpListener, is_ready: Arc<AtomicBool>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let is_ready = is_ready.clone();
        let service = service_fn(move |request: Request<_>| {
            let (status, text) = match request.uri().path() {
                "/readyz" if !is_ready.load(Ordering::Relaxed) => (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the agent has not read its state from the cluster yet\n",
                ),
                "/healthz" | "/readyz" => (StatusCode::OK, "ok\n"),
                _ => (StatusCode::NOT_FOUND, "only /healthz and /readyz are served\n"),
            };
            let mut response = Response::new(String::from(text));
            *response.status_mut() = status;
            async { Ok::<_, Infallible>(response) }
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(tokio::time::timeout(Duration::from_secs(10), connection));
    }
}
