//! Each connection tries a name's addresses in a new order, so that agents spread over replicas and get past one that is full.

use std::net::{IpAddr, SocketAddr};

use rand::seq::SliceRandom;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

pub(crate) struct Resolver {
    /// In place of the system's answer, unless it is empty.
    pub fixed: Vec<IpAddr>,
}

/// The family that the system prefers stays first.
fn shuffled(mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let prefers_ipv4 = addresses.first().is_some_and(SocketAddr::is_ipv4);
    addresses.shuffle(&mut rand::rng());
    addresses.sort_by_key(|address| address.is_ipv4() != prefers_ipv4);
    addresses
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let mut addresses: Vec<_> = self.fixed.iter().map(|address| SocketAddr::new(*address, 0)).collect();
        Box::pin(async move {
            if addresses.is_empty() {
                addresses.extend(tokio::net::lookup_host((name.as_str(), 0)).await?);
            }
            Ok(Box::new(shuffled(addresses).into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn any_address_of_the_preferred_family_may_come_first() {
        let addresses =
            ["[2001:db8::1]:0", "192.0.2.1:0", "[2001:db8::2]:0"].map(|text| text.parse().unwrap());
        let firsts: BTreeSet<_> = (0..100).map(|_| shuffled(addresses.into())[0]).collect();
        assert_eq!(firsts, [addresses[0], addresses[2]].into());
    }
}
