//! What the simulator adds to its agents' calls.

use std::net::IpAddr;
use std::time::Duration;

use crate::Route;

pub struct Probe {
    /// What the upstream's name resolves to, unless it is empty.
    pub addresses: Vec<IpAddr>,
    /// Hears how long the start of each good answer took.
    pub on_answer: Box<dyn Fn(Route, Duration) + Send + Sync>,
}
