//! How often each address may be refused without a credential.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::peer::network;

const BURST: u32 = 100;
const INTERVAL: Duration = Duration::from_millis(200);
const MAX_ADDRESSES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Budgets(Mutex<Debts>);

#[derive(Default)]
struct Debts {
    /// When each address has its whole budget again.
    paid_at: HashMap<IpAddr, Instant>,
    swept_at: Option<Instant>,
}

impl Budgets {
    /// Returns whether the address could afford it.
    pub(crate) fn charge(&self, address: IpAddr, now: Instant) -> bool {
        let Debts { paid_at, swept_at } = &mut *self.0.lock();
        if swept_at.is_none_or(|at| at + INTERVAL * BURST < now) {
            paid_at.retain(|_, at| *at > now);
            *swept_at = Some(now);
        }
        let address = network(address);
        let due = paid_at.get(&address).map_or(now, |at| now.max(*at)) + INTERVAL;
        let has_room = paid_at.len() < MAX_ADDRESSES || paid_at.contains_key(&address);
        let can_afford = has_room && due <= now + INTERVAL * BURST;
        if can_afford {
            paid_at.insert(address, due);
        }
        can_afford
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_a_steady_rate_for_that_network_alone() {
        let (budgets, start) = (Budgets::default(), Instant::now());
        let afforded = |network: u16, at: Instant| {
            (0..500)
                .filter(|host| budgets.charge([0x2001, 0xdb8, 0, network, 0, 0, 0, *host].into(), at))
                .count()
        };
        assert_eq!([afforded(1, start), afforded(2, start)], [100, 100]);
        assert_eq!(afforded(1, start + Duration::from_secs(2)), 10);
    }
}
