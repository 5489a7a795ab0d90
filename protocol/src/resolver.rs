//! An agent has its own order of a name's addresses, and each connection starts one further on. So agents spread over
//! replicas, and one that is turned away has soon tried them all.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// Clones count their connections together.
#[derive(Clone)]
pub(crate) struct Resolver {
    /// In place of the system's answer, unless it is empty.
    pub fixed: Vec<IpAddr>,
    order: RandomState,
    connections: Arc<AtomicUsize>,
}

impl Resolver {
    pub(crate) fn new(fixed: Vec<IpAddr>) -> Self {
        Self { fixed, order: RandomState::new(), connections: Arc::default() }
    }

    /// The family that the system prefers stays first.
    fn arrange(&self, mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
        let prefers_ipv4 = addresses.first().is_some_and(SocketAddr::is_ipv4);
        addresses.sort_by_key(|address| (address.is_ipv4() != prefers_ipv4, self.order.hash_one(address)));
        let turn = self.connections.fetch_add(1, Ordering::Relaxed);
        for family in addresses.chunk_by_mut(|one, other| one.is_ipv4() == other.is_ipv4()) {
            family.rotate_left(turn % family.len());
        }
        addresses
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = self.clone();
        Box::pin(async move {
            let mut addresses =
                Vec::from_iter(resolver.fixed.iter().map(|address| SocketAddr::new(*address, 0)));
            if addresses.is_empty() {
                addresses.extend(tokio::net::lookup_host((name.as_str(), 0)).await?);
            }
            Ok(Box::new(resolver.arrange(addresses).into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agents_start_anywhere_in_the_preferred_family_and_try_each_address_in_turn() {
        let addresses = ["[2001:db8::1]:0", "192.0.2.1:0", "[2001:db8::2]:0", "[2001:db8::3]:0"]
            .map(|text| text.parse().unwrap());
        let preferred = BTreeSet::from([addresses[0], addresses[2], addresses[3]]);
        let mut starts = BTreeSet::new();
        for _ in 0..100 {
            let resolver = Resolver::new(Vec::new());
            let firsts = [(); 3].map(|()| resolver.clone().arrange(addresses.into())[0]);
            assert_eq!(BTreeSet::from(firsts), preferred);
            starts.insert(firsts[0]);
        }
        assert_eq!(starts, preferred);
    }
}
