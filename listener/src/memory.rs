//! The allocator and the runtime of a program that holds many connections.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

const INTERVAL: Duration = Duration::from_secs(5);

/// It is quicker than the system's under many small requests, and can give back what a rollout needed for a moment.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator gives memory back only in the course of further work, so a thread that runs out of work asks it to.
pub fn runtime() -> std::io::Result<Runtime> {
    // HTTP/2 sets 16 KiB aside for each connection and touches little of it, which only costs less on pages that are clean.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    let give_back = || {
        if LAST.get().elapsed() > INTERVAL {
            mimalloc::collect(true);
            LAST.set(Instant::now());
        }
    };
    let runtime = Builder::new_multi_thread().enable_all().on_thread_park(give_back).build()?;
    // A thread that ran out of work too soon after its last time would sleep on what it holds.
    let workers = runtime.metrics().num_workers();
    runtime.spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            (0..workers).for_each(|_| drop(tokio::spawn(tokio::task::yield_now())));
        }
    });
    Ok(runtime)
}
