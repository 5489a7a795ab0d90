//! Who is calling, and whether they have shown a credential.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::HeaderMap;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::lobby::Seat;

/// What the requests of one connection share.
pub(crate) struct Link {
    /// Given up at the first proof.
    seat: Mutex<Option<Seat>>,
    pub unwelcome: Notify,
    /// Closes the connection at once.
    expelled: Arc<Notify>,
}

impl Link {
    pub(crate) fn new(seat: Seat) -> Self {
        Self { expelled: seat.expelled(), seat: Mutex::new(Some(seat)), unwelcome: Notify::new() }
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.seat.lock().is_none()
    }
}

/// An extension of every request.
#[derive(Clone)]
pub struct Peer {
    pub address: IpAddr,
    /// Apart from the link's, since a proxy carries many callers over one connection.
    proof: Arc<(AtomicBool, Arc<Link>)>,
}

impl Peer {
    pub(crate) fn new(address: IpAddr, link: Arc<Link>) -> Self {
        Self { address, proof: Arc::new((AtomicBool::new(false), link)) }
    }

    /// Lifts the limits on strangers from this request and its connection.
    pub fn prove(&self) {
        self.proof.0.store(true, Ordering::Relaxed);
        self.proof.1.seat.lock().take().into_iter().for_each(Seat::leave_proven);
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.proof.0.load(Ordering::Relaxed)
    }

    pub(crate) fn hang_up(&self) {
        self.proof.1.expelled.notify_one();
    }
}

/// What counts as one caller. In IPv6 each has at least a /64.
pub(crate) fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

pub(crate) fn is_trusted(address: IpAddr, proxies: &[IpNet]) -> bool {
    proxies.iter().any(|proxy| proxy.contains(&address))
}

/// Each proxy appends whom it heard, so the list is believed from its end for as long as it names our own.
pub(crate) fn source(mut address: IpAddr, headers: &HeaderMap, proxies: &[IpNet]) -> IpAddr {
    let lists = headers.get_all("x-forwarded-for").iter().map(|value| value.to_str().unwrap_or_default());
    for hop in lists.flat_map(|list| list.split(',')).rev().map(str::trim) {
        match hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())) {
            Ok(heard) if is_trusted(address, proxies) => address = IpAddr::to_canonical(&heard),
            _ => break,
        }
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_cannot_choose_its_address() {
        let proxies = ["192.0.2.0/28".parse().unwrap()];
        for (direct, forwarded, expected) in [
            ("198.51.100.1", "203.0.113.1", "198.51.100.1"),
            ("192.0.2.1", "203.0.113.1, 198.51.100.1", "198.51.100.1"),
            ("192.0.2.1", "198.51.100.1:4711,192.0.2.2", "198.51.100.1"),
            ("192.0.2.1", "203.0.113.1, <b>", "192.0.2.1"),
        ] {
            let headers =
                [("x-forwarded-for".parse().unwrap(), forwarded.parse().unwrap())].into_iter().collect();
            assert_eq!(source(direct.parse().unwrap(), &headers, &proxies).to_string(), expected);
        }
    }
}
