//! Serves a router over TLS, with HTTP/2 and HTTP/1.1, and limits callers that show no credential.
//!
//! A handler calls [`Peer::prove`] once it has accepted one. Only what is never proven is counted or cut
//! off, so an address that many honest clusters share is not held to account for one bad caller.
//! This crate is internal and offers no stable API.

mod budget;
mod connection;
mod linger;
mod lobby;
mod memory;
mod peer;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use ipnet::IpNet;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_rustls::TlsAcceptor;

use crate::budget::Budgets;
use crate::lobby::Lobby;
pub use crate::memory::runtime;
pub use crate::peer::Peer;

/// Room for a whole fleet that reconnects at once.
const BACKLOG: u32 = 8192;
/// What HTTP/2 remembers of a connection's headers. Those of a poll must fit, or each poll would spell them out.
pub const HEADER_TABLE_BYTES: u32 = 640;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Settings {
    pub tls: TlsAcceptor,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// How many connections may be open that have shown no credential yet.
    pub max_strangers: usize,
    /// How many may be open in all. A further one is closed at once, so that its agent tries another replica.
    pub max_connections: usize,
    /// How long an HTTP/2 peer may be silent before it is pinged.
    pub max_silence: Duration,
    /// At each change, the open connections end after their present requests.
    pub hang_ups: watch::Sender<()>,
}

struct Listener {
    settings: Settings,
    router: Router,
    budgets: Budgets,
    /// Its receiver learns when the last connection has closed.
    _open: mpsc::Sender<()>,
}

/// `[::]` means every address, also on a kernel without IPv6.
pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = match if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() } {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            return bind((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        socket => socket?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Returns once `stopping` is true and the last connection has closed.
pub async fn serve(
    socket: TcpListener,
    settings: Settings,
    router: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let (_open, mut all_closed) = mpsc::channel::<()>(1);
    let lobby = Arc::new(Lobby::new(settings.max_strangers));
    let (room, mut warned) =
        (Arc::new(Semaphore::new(settings.max_connections.min(Semaphore::MAX_PERMITS))), None);
    // This builds the routes now, which would otherwise happen again for every request.
    let router: Router = router.layer(axum::middleware::map_request(linger::linger)).with_state(());
    let listener = Arc::new(Listener { settings, router, budgets: Budgets::default(), _open });
    loop {
        let accept = async {
            let (stream, address) = socket.accept().await?;
            let (address, Ok(place)) = (address.ip().to_canonical(), room.clone().try_acquire_owned()) else {
                return Ok(None);
            };
            std::io::Result::Ok(Some((stream, address, lobby.enter(address).await, place)))
        };
        let accepted = tokio::select! {
            accepted = accept => accepted,
            _ = stopping.changed() => break,
        };
        match accepted {
            Ok(Some((stream, address, seat, place))) => {
                let hang_ups = listener.settings.hang_ups.subscribe();
                tokio::spawn(connection::serve(listener.clone(), hang_ups, stream, address, seat, place));
            }
            Ok(None) if warned.is_some_and(|last: Instant| last.elapsed() < WARNING_INTERVAL) => {}
            Ok(None) => {
                warned = Some(Instant::now());
                tracing::warn!(
                    "turning agents away, since the limit on open files leaves room for only {} connections; raise `ulimit -Hn`, or add replicas",
                    listener.settings.max_connections
                );
            }
            Err(error) => {
                tracing::error!("cannot accept a connection: {error}; each agent needs one file descriptor");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
    listener.settings.hang_ups.send_replace(());
    drop((socket, listener));
    all_closed.recv().await;
}
