//! Serves a router over TLS, with HTTP/2 and HTTP/1.1, and limits bodies and callers that show no credential.
//!
//! A handler calls [`Peer::prove`] once it has accepted one. Only what is never proven is counted or cut
//! off, so an address that many honest clusters share is not held to account for one bad caller.
//! This crate is internal and offers no stable API.

mod budget;
mod connection;
mod door;
mod footprint;
mod linger;
mod lobby;
mod memory;
mod pace;
mod peer;
mod reply_body;
mod request_body;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use ipnet::IpNet;
use tokio::sync::{mpsc, watch};
use tokio_rustls::TlsAcceptor;

use crate::budget::Budgets;
pub use crate::door::{Door, bind};
pub use crate::footprint::Footprint;
use crate::lobby::Lobby;
pub use crate::memory::runtime;
pub use crate::peer::Peer;
pub use crate::request_body::{BodyBudget, BodyError, BodyLimits, Reservation};

/// What HTTP/2 remembers of a connection's headers. Those of a poll must fit, or each poll would spell them out.
pub const HEADER_TABLE_BYTES: u32 = 640;

pub struct Settings {
    pub tls: TlsAcceptor,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// How many connections may be open that have shown no credential yet.
    pub max_strangers: usize,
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

/// Returns once `stopping` is true and the last connection has closed.
pub async fn serve(mut door: Door, settings: Settings, router: Router, mut stopping: watch::Receiver<bool>) {
    let (_open, mut all_closed) = mpsc::channel::<()>(1);
    let lobby = Arc::new(Lobby::new(settings.max_strangers));
    // This builds the routes now, which would otherwise happen again for every request.
    let router: Router = router.layer(axum::middleware::map_request(linger::linger)).with_state(());
    let listener = Arc::new(Listener { settings, router, budgets: Budgets::default(), _open });
    let admit = async {
        while let Some(arrival) = door.next().await {
            let (seat, hang_ups) =
                (lobby.enter(arrival.address).await, listener.settings.hang_ups.subscribe());
            tokio::spawn(connection::serve(listener.clone(), hang_ups, arrival, seat));
        }
    };
    tokio::select! {
        () = admit => {}
        _ = stopping.changed() => {}
    }
    listener.settings.hang_ups.send_replace(());
    drop((door, listener));
    all_closed.recv().await;
}
