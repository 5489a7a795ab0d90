//! A listener without TLS or a login, for scrapes and probes.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Request, Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

const DEADLINE: Duration = Duration::from_secs(15);
const MAX_CONNECTIONS: usize = 64;

/// `[::]` means every address, also on a kernel without IPv6.
pub async fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}

/// `answer` is given a request's path.
pub async fn serve<F: Future<Output = (StatusCode, String)> + Send + 'static>(
    listener: TcpListener,
    answer: impl Fn(&str) -> F + Clone + Send + 'static,
) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let answer = answer.clone();
        let service = service_fn(move |request: Request<_>| {
            let answer = answer(request.uri().path());
            async {
                let (status, text) = answer.await;
                let mut response = Response::new(text);
                *response.status_mut() = status;
                response
                    .headers_mut()
                    .insert(header::CONTENT_TYPE, HeaderValue::from_static(crate::CONTENT_TYPE));
                Ok::<_, Infallible>(response)
            }
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move { drop((tokio::time::timeout(DEADLINE, connection).await, place)) });
    }
}
