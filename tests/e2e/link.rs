//! A bad link: a TCP relay that counts bytes, and can be slow, cut, stalled or silently dead.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::fixture::*;

const TICK: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Default)]
pub struct Line {
    /// In both directions, so far.
    pub bytes: usize,
    pub connections: usize,
    pub is_down: bool,
    /// Nothing moves, and nothing is lost.
    pub is_stalled: bool,
    pub idle_limit: Option<Duration>,
    /// For each connection.
    pub byte_limit: Option<usize>,
    pub bytes_per_second: Option<usize>,
    /// The connections up to these numbers are closed, or swallow all without a word.
    cut: usize,
    dead: usize,
}

impl Line {
    pub fn cut(&mut self) {
        self.cut = self.connections;
    }

    pub fn forget(&mut self) {
        self.dead = self.connections;
    }
}

pub struct Link {
    pub port: u16,
    line: Arc<Mutex<Line>>,
}

impl Link {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { port: listener.local_addr().unwrap().port(), line: Arc::default() };
        let line = Arc::downgrade(&link.line);
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Some(shared) = line.upgrade() else { return };
                let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                let mut state = shared.lock().unwrap();
                state.connections += 1;
                let (number, use_) = (state.connections, Arc::new(Mutex::new((Instant::now(), 0))));
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, line, use_) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), line.clone(), use_.clone());
                    std::thread::spawn(move || {
                        let _ = pump(&from, &to, number, &line, &use_);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        link
    }

    /// A site whose agent reaches its upstream over one.
    pub fn with_site(upstream_flags: &str, agent_flags: &str) -> (Self, Site) {
        let mut hub = Hub::new(upstream_flags);
        let link = Self::to(hub.upstream.agent_port);
        hub.set_values(json!({"apiServerURL": format!("https://127.0.0.1:{}", link.port)}));
        let mut site = Site::start(hub, shared_plane(), agent_flags);
        site.agent.await_log("learnt the upstream's CAs").unwrap();
        (link, site)
    }

    pub fn set(&self, change: impl FnOnce(&mut Line)) {
        change(&mut self.line.lock().unwrap());
    }

    pub fn line(&self) -> Line {
        *self.line.lock().unwrap()
    }

    /// The bytes that pass during `work`, and until the link is quiet again.
    pub fn cost(&self, work: impl FnOnce()) -> usize {
        let at_rest = || {
            let count = || {
                let before = self.line().bytes;
                std::thread::sleep(Duration::from_millis(700));
                ensure!(self.line().bytes == before, "the link does not come to rest");
                Ok(before)
            };
            eventually(count).unwrap()
        };
        let before = at_rest();
        work();
        at_rest() - before
    }
}

/// `use_` is when the connection last carried something, and how much it has.
fn pump(
    mut from: &TcpStream,
    mut to: &TcpStream,
    number: usize,
    line: &Weak<Mutex<Line>>,
    use_: &Mutex<(Instant, usize)>,
) -> anyhow::Result<()> {
    from.set_read_timeout(Some(TICK))?;
    to.set_nodelay(true)?;
    let mut buffer = [0; 16 << 10];
    while let Some(shared) = line.upgrade() {
        let (line, (last, carried)) = (*shared.lock().unwrap(), *use_.lock().unwrap());
        let is_spent = line.idle_limit.is_some_and(|limit| last.elapsed() > limit)
            || line.byte_limit.is_some_and(|limit| carried > limit);
        if number <= line.dead || line.is_stalled {
            std::thread::sleep(TICK);
            continue;
        }
        ensure!(!line.is_down && number > line.cut && !is_spent);
        let room = line.bytes_per_second.map_or(buffer.len(), |rate| (rate / 10).min(buffer.len()));
        let count = match from.read(&mut buffer[..room]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            read => read?,
        };
        ensure!(count > 0);
        shared.lock().unwrap().bytes += count;
        let mut used = use_.lock().unwrap();
        *used = (Instant::now(), used.1 + count);
        drop(used);
        to.write_all(&buffer[..count])?;
        std::thread::sleep(Duration::from_secs_f64(
            line.bytes_per_second.map_or(0.0, |rate| count as f64 / rate as f64),
        ));
    }
    Ok(())
}
