//! Bounds the connections that have shown no credential yet.
//!
//! No address has a quota, since a whole fleet may come from one. When the lobby is full, the address that
//! holds the most seats loses its oldest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::pace::Pace;
use crate::peer::network;

/// No seat is taken away sooner, so a fleet that returns at once waits at the door and loses no handshake.
const TENURE: Duration = Duration::from_secs(3);
/// While callers are showing credentials, a seat lasts twice as long as the last of them needed, which is long on a busy machine.
const RECENT: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Lobby {
    capacity: usize,
    crowds: Mutex<Crowds>,
}

#[derive(Default)]
struct Crowds {
    seats: HashMap<IpAddr, BTreeMap<u64, (Instant, Arc<Notify>)>>,
    /// The greatest has the most seats, and among equals the oldest.
    ranks: BTreeSet<(usize, u64, IpAddr)>,
    taken: usize,
    issued: u64,
    /// When a caller last showed a credential, and after how long.
    last_proof: Option<(Instant, Duration)>,
    pace: Pace,
}

/// Dropping it frees it.
pub(crate) struct Seat {
    lobby: Arc<Lobby>,
    network: IpAddr,
    number: u64,
    since: Instant,
    expelled: Arc<Notify>,
}

impl Crowds {
    fn change<T>(
        &mut self,
        network: IpAddr,
        edit: impl FnOnce(&mut BTreeMap<u64, (Instant, Arc<Notify>)>) -> T,
    ) -> T {
        let mut seats = self.seats.remove(&network).unwrap_or_default();
        let rank = |seats: &BTreeMap<u64, _>| Some((seats.len(), u64::MAX - seats.keys().next()?, network));
        rank(&seats).map(|rank| self.ranks.remove(&rank));
        self.taken -= seats.len();
        let outcome = edit(&mut seats);
        self.taken += seats.len();
        if let Some(rank) = rank(&seats) {
            self.ranks.insert(rank);
            self.seats.insert(network, seats);
        }
        outcome
    }

    fn expel_one(&mut self) -> bool {
        let Some(&(.., network)) = self.ranks.last() else { return false };
        let needed = self.last_proof.filter(|(at, _)| at.elapsed() < RECENT).map(|(_, needed)| needed);
        let tenure = TENURE.max(2 * needed.unwrap_or_default());
        self.change(network, |seats| {
            let oldest = seats.first_entry().filter(|oldest| oldest.get().0.elapsed() >= tenure);
            oldest.map(|oldest| oldest.remove().1.notify_one()).is_some()
        })
    }
}

impl Lobby {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity: capacity.max(1), crowds: Mutex::default() }
    }

    pub(crate) async fn enter(self: &Arc<Self>, address: IpAddr) -> Seat {
        loop {
            {
                let mut crowds = self.crowds.lock();
                let taken = crowds.taken;
                if crowds.pace.has_room(taken, Instant::now())
                    && (taken < self.capacity || crowds.expel_one())
                {
                    crowds.issued += 1;
                    let (network, number, expelled) =
                        (network(address), crowds.issued, Arc::new(Notify::new()));
                    crowds.change(network, |seats| seats.insert(number, (Instant::now(), expelled.clone())));
                    return Seat { lobby: self.clone(), network, number, since: Instant::now(), expelled };
                }
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }
}

impl Seat {
    pub(crate) fn leave_proven(self) {
        let (mut crowds, took) = (self.lobby.crowds.lock(), self.since.elapsed());
        crowds.last_proof = Some((Instant::now(), took));
        crowds.pace.note(took);
    }

    pub(crate) fn expelled(&self) -> Arc<Notify> {
        self.expelled.clone()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.lobby.crowds.lock().change(self.network, |seats| seats.remove(&self.number));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_largest_crowd_loses_its_oldest_seat_after_its_tenure() {
        let (lobby, start, mut seats) = (Arc::new(Lobby::new(3)), Instant::now(), Vec::new());
        for host in [1, 2, 2, 3] {
            seats.push(lobby.enter([192, 0, 2, host].into()).await);
        }
        assert!(start.elapsed() >= TENURE);
        let mut expelled = Vec::new();
        for seat in &seats {
            expelled.push(tokio::time::timeout(TENURE, seat.expelled.notified()).await.is_ok());
        }
        assert_eq!(expelled, [false, true, false, false]);
        seats.clear();
        assert!(lobby.crowds.lock().taken == 0 && lobby.crowds.lock().seats.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_is_expelled_for_being_as_slow_as_those_who_get_in() {
        let (lobby, address) = (Arc::new(Lobby::new(2)), IpAddr::from([192, 0, 2, 1]));
        let (quick, slow) = (lobby.enter(address).await, lobby.enter(address).await);
        tokio::time::advance(2 * TENURE).await;
        quick.leave_proven();
        let (proven_at, _third) = (Instant::now(), lobby.enter(address).await);
        let _fourth = lobby.enter(address).await;
        assert!(proven_at.elapsed() >= RECENT, "but only while some do");
        assert!(tokio::time::timeout(TENURE, slow.expelled.notified()).await.is_ok());
    }
}
