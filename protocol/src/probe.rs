//! What the simulator adds to its agents' calls.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rand::seq::SliceRandom;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::Route;

pub struct Probe {
    /// What the upstream's name resolves to, unless it is empty. Each connection tries them in a new order.
    pub addresses: Vec<IpAddr>,
    /// Hears how long the start of each good answer took.
    pub on_answer: Box<dyn Fn(Route, Duration) + Send + Sync>,
}

impl Resolve for Probe {
    fn resolve(&self, _: Name) -> Resolving {
        let mut addresses: Vec<_> =
            self.addresses.iter().map(|address| SocketAddr::new(*address, 0)).collect();
        addresses.shuffle(&mut rand::rng());
        Box::pin(std::future::ready(Ok(Box::new(addresses.into_iter()) as Addrs)))
    }
}
