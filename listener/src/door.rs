//! Takes connections off the kernel's hands, and lines them up.
//!
//! The kernel's queue is far shorter than a fleet that returns at once. It drops what does not fit, and TCP then waits
//! up to half a minute to try again. So the line forms here, also while the program is still starting.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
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

/// Dropping it closes the socket.
pub struct Door(mpsc::Receiver<(Instant, Arrival)>);

impl Door {
    /// A connection beyond `max_connections` is closed at once, so that its agent tries another replica.
    /// Of those, `max_waiting` may be in line.
    pub fn open(socket: TcpListener, max_connections: usize, max_waiting: usize) -> Self {
        let (line, arrivals) = mpsc::channel(max_waiting.max(1));
        tokio::spawn(async move {
            tokio::select! {
                () = admit(&socket, max_connections, &line) => {}
                () = line.closed() => {}
            }
        });
        Self(arrivals)
    }

    /// Closes those that have waited too long.
    pub(crate) async fn next(&mut self) -> Option<Arrival> {
        loop {
            let (since, arrival) = self.0.recv().await?;
            if since.elapsed() < LONGEST_WAIT {
                return Some(arrival);
            }
        }
    }
}

async fn admit(socket: &TcpListener, max_connections: usize, line: &mpsc::Sender<(Instant, Arrival)>) {
    let (room, mut warned) = (Arc::new(Semaphore::new(max_connections.min(Semaphore::MAX_PERMITS))), None);
    loop {
        // Those in line may be strangers, who are no reason to turn anyone away.
        while room.available_permits() == 0 && line.capacity() < line.max_capacity() {
            sleep(LOOK_INTERVAL).await;
        }
        let Ok(slot) = line.reserve().await else { return };
        let accepted = socket.accept().await;
        match (accepted, room.clone().try_acquire_owned()) {
            (Ok((stream, address)), Ok(place)) => {
                slot.send((Instant::now(), Arrival { stream, address: address.ip().to_canonical(), place }))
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

    #[tokio::test]
    async fn callers_line_up_before_anyone_serves_and_only_those_beyond_the_room_are_closed() {
        let socket = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, mut door) = (socket.local_addr().unwrap(), Door::open(socket, 3, 10));
        let mut callers = Vec::new();
        for _ in 0..5 {
            callers.push(TcpStream::connect(address).await.unwrap());
        }
        while door.0.len() < 3 {
            sleep(LOOK_INTERVAL).await;
        }
        drop(door.next().await);
        while door.0.len() < 3 {
            sleep(LOOK_INTERVAL).await;
        }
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
        while door.0.is_empty() {
            sleep(LOOK_INTERVAL).await;
        }
        tokio::time::pause();
        tokio::time::advance(LONGEST_WAIT).await;
        tokio::time::resume();
        let fresh = TcpStream::connect(address).await.unwrap();
        assert_eq!(door.next().await.unwrap().stream.peer_addr().unwrap(), fresh.local_addr().unwrap());
        stale.readable().await.unwrap();
        assert_eq!(stale.try_read(&mut [0]).unwrap(), 0);
    }
}
