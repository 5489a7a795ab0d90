//! Gives back to the system what a render needed for a moment. The system's allocator would keep most of it.

use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(15);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator does so by itself only in the course of further work, which an idle agent has none of.
pub async fn give_back() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    loop {
        tokio::time::sleep(INTERVAL).await;
        mimalloc::collect(true);
    }
}
