//! Takes connections off the kernel's hands, and lines them up.
//!
//! The kernel's queue is far shorter than a fleet that returns at once. It drops what does not fit, and TCP then waits
//! up to half a minute to try again. So the line forms here, also while the program is still starting.
//!
//! A line that is served in order, and too slowly, serves only callers that are about to give up. So a long one is
//! served from its end.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep};

const BACKLOG: u32 = 8192;
/// An agent gives a connection 28 seconds. A handshake that starts later than this would likely be for nothing.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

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

pub(crate) struct Arrival {
    pub stream: TcpStream,
    pub address: IpAddr,
    /// Among the connections that may be open.
    pub place: OwnedSemaphorePermit,
}

struct Waiting {
    since: Instant,
    arrival: Arrival,
    _in_line: OwnedSemaphorePermit,
}

/// Dropping it closes the socket.
pub struct Door {
    arrivals: mpsc::UnboundedReceiver<Waiting>,
    line: VecDeque<Waiting>,
}

impl Door {
    /// A connection beyond `max_connections` is closed at once, so that its agent tries another replica.
    /// Of those, `max_waiting` may be in line.
    pub fn open(socket: TcpListener, max_connections: usize, max_waiting: usize) -> Self {
        let (line, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            tokio::select! {
                // Within the runtime's budget it would take 128 callers, and then wait behind every handshake.
                // The others would grow old in the kernel, where their wait is not counted.
                () = unconstrained(admit(&socket, max_connections, max_waiting.max(1), &line)) => {}
                () = line.closed() => {}
            }
        });
        Self { arrivals, line: VecDeque::new() }
    }

    /// Closes those that have waited too long.
    pub(crate) async fn next(&mut self) -> Option<Arrival> {
        loop {
            self.line.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
            while self.line.pop_front_if(|first| first.since.elapsed() >= LONGEST_WAIT).is_some() {}
            let is_behind = self.line.front().is_some_and(|first| first.since.elapsed() > LONGEST_WAIT / 2);
            if let Some(next) = if is_behind { self.line.pop_back() } else { self.line.pop_front() } {
                return Some(next.arrival);
            }
            self.line = VecDeque::from([self.arrivals.recv().await?]);
        }
    }
}

async fn admit(
    socket: &TcpListener,
    max_connections: usize,
    max_waiting: usize,
    line: &mpsc::UnboundedSender<Waiting>,
) {
    let places = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
    let (room, in_line, mut warned) = (places(max_connections), places(max_waiting), None);
    for count in (0..BACKLOG).cycle() {
        if count == 0 {
            tokio::task::yield_now().await;
        }
        // Those in line may be strangers, who are no reason to turn anyone away.
        while room.available_permits() == 0 && in_line.available_permits() < max_waiting {
            sleep(LOOK_INTERVAL).await;
        }
        let Ok(_in_line) = in_line.clone().acquire_owned().await else { return };
        let accepted = socket.accept().await;
        match (accepted, room.clone().try_acquire_owned()) {
            (Ok((stream, address)), Ok(place)) => {
                let arrival = Arrival { stream, address: address.ip().to_canonical(), place };
                drop(line.send(Waiting { since: Instant::now(), arrival, _in_line }));
            }
            (Ok(_), _) if warned.is_some_and(|last: Instant| last.elapsed() < WARNING_INTERVAL) => {}
            (Ok(_), _) => {
                warned = Some(Instant::now());
                tracing::warn!(
                    "turning agents away, since the limit on open files leaves room for only {max_connections} connections; raise `ulimit -Hn`, or add replicas"
                );
            }
            (Err(error), _) => {
                tracing::error!("cannot accept a connection: {error}; each agent needs one file descriptor");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn until_in_line(door: &Door, count: usize) {
        while door.arrivals.len() + door.line.len() < count {
            sleep(LOOK_INTERVAL).await;
        }
    }

    async fn let_pass(time: Duration) {
        tokio::time::pause();
        tokio::time::advance(time).await;
        tokio::time::resume();
    }

    #[tokio::test]
    async fn a_line_that_has_fallen_behind_is_served_from_its_end() {
        let socket = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, mut door) = (socket.local_addr().unwrap(), Door::open(socket, 3, 10));
        let early = TcpStream::connect(address).await.unwrap();
        until_in_line(&door, 1).await;
        let_pass(LONGEST_WAIT * 3 / 5).await;
        let late = TcpStream::connect(address).await.unwrap();
        until_in_line(&door, 2).await;
        for caller in [late, early] {
            assert_eq!(door.next().await.unwrap().stream.peer_addr().unwrap(), caller.local_addr().unwrap());
        }
    }

    #[tokio::test]
    async fn the_kernel_is_relieved_of_all_callers_in_one_turn() {
        let socket = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let callers: Vec<_> = (0..200).map(|_| std::net::TcpStream::connect(address).unwrap()).collect();
        let door = Door::open(socket, 1000, 1000);
        while door.arrivals.is_empty() {
            tokio::task::yield_now().await;
        }
        assert_eq!(door.arrivals.len(), callers.len());
    }

    #[tokio::test]
    async fn callers_line_up_before_anyone_serves_and_only_those_beyond_the_room_are_closed() {
        let socket = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, mut door) = (socket.local_addr().unwrap(), Door::open(socket, 3, 10));
        let mut callers = Vec::new();
        for _ in 0..5 {
            callers.push(TcpStream::connect(address).await.unwrap());
        }
        until_in_line(&door, 3).await;
        drop(door.next().await);
        until_in_line(&door, 3).await;
        let served = [door.next().await, door.next().await, door.next().await].map(Option::unwrap);
        assert_eq!(served[2].stream.peer_addr().unwrap(), callers[3].local_addr().unwrap());
        callers[4].readable().await.unwrap();
        assert_eq!(callers[4].try_read(&mut [0]).unwrap(), 0);
    }

    #[tokio::test]
    async fn a_caller_that_is_about_to_give_up_gets_no_handshake() {
        let socket = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, mut door) = (socket.local_addr().unwrap(), Door::open(socket, 3, 10));
        let stale = TcpStream::connect(address).await.unwrap();
        until_in_line(&door, 1).await;
        let_pass(LONGEST_WAIT).await;
        let fresh = TcpStream::connect(address).await.unwrap();
        assert_eq!(door.next().await.unwrap().stream.peer_addr().unwrap(), fresh.local_addr().unwrap());
        stale.readable().await.unwrap();
        assert_eq!(stale.try_read(&mut [0]).unwrap(), 0);
    }
}
