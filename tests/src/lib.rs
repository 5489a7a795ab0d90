//! Real control planes and Pinnace's built programs on loopback, for the end-to-end tests and the demo.
//!
//! This crate is internal and offers no stable API.

mod cluster;
mod installation;
mod kubectl;
mod node;
mod postgres;
mod process;
mod product;
mod sandbox;
mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use crate::cluster::ControlPlane;
pub use crate::installation::Installation;
pub use crate::kubectl::Kubectl;
pub use crate::node::Node;
pub use crate::postgres::Postgres;
pub use crate::process::{Output, Process, command, free_port, run};
pub use crate::product::{Upstream, agent_command, start_agent};
pub use crate::sandbox::Sandbox;
pub use crate::system::{system_command, system_file, system_program};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Generous, since the machine may be busy. Nothing waits this long unless it is about to fail.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new(".."))
}

/// Cargo's folder for this profile, such as `target/debug`. Tests run from its `deps`.
pub fn profile_folder() -> Result<PathBuf> {
    let own = std::env::current_exe()?;
    Ok(own
        .ancestors()
        .skip(1)
        .find(|folder| !folder.ends_with("deps"))
        .context("no folder holds this program")?
        .into())
}

/// Where `cargo xtask tools` installs.
pub fn tools_folder() -> Result<PathBuf> {
    Ok(profile_folder()?.with_file_name("tools"))
}

/// The user's `PATH`, with the pinned tools first.
pub fn search_path() -> Result<OsString> {
    let own = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths([tools_folder()?.join("bin")].into_iter().chain(std::env::split_paths(&own)))?)
}

static PROGRAMS: OnceLock<PathBuf> = OnceLock::new();

/// From now on Pinnace's programs are those in this folder, and not this profile's.
pub fn use_programs(folder: PathBuf) {
    PROGRAMS.get_or_init(|| folder);
}

/// One of Pinnace's programs, or one of the pinned tools. A missing one is an error, never a skip.
pub fn program(name: &str) -> Result<PathBuf> {
    let ours = || PROGRAMS.get().cloned().map_or_else(profile_folder, Ok);
    let path = if name.starts_with("pinnace") { ours()? } else { tools_folder()?.join("bin") }.join(name);
    ensure!(
        path.exists(),
        "{} is missing; `cargo xtask test` installs and builds what the tests need",
        path.display()
    );
    Ok(path)
}

/// Tries until `check` succeeds, and otherwise fails with its last error.
pub fn eventually<T>(mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match check() {
            Err(error) if start.elapsed() < PATIENCE && !error.is::<Hopeless>() => {}
            outcome => return outcome,
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(30), Duration::from_secs(1)));
    }
}

/// A failure that waiting cannot mend, which ends [`eventually`] at once.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Hopeless(pub String);
