//! The time and the room that the upstream gives to all fetches for one commit together.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pinnace_render::tool::MAX_FETCHED_BYTES;
use tempfile::TempDir;
use walkdir::WalkDir;

const TIME: Duration = Duration::from_secs(15 * 60);
/// For a commit of the largest size, and its pack.
const BYTES: u64 = 2 * MAX_FETCHED_BYTES;
const ENTRIES: usize = 400_000;
const MEASURE_INTERVAL: Duration = Duration::from_secs(1);

/// Dropping it deletes all that was fetched.
pub(super) struct Allowance {
    folder: TempDir,
    start: Instant,
    measured: Mutex<Instant>,
}

impl Allowance {
    pub(super) fn new(scratch: &Path) -> std::io::Result<Self> {
        Ok(Self { folder: TempDir::new_in(scratch)?, start: Instant::now(), measured: Instant::now().into() })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// It is cheap to ask often.
    pub(super) fn check(&self) -> Result<(), String> {
        if self.start.elapsed() > TIME {
            return Err(format!(
                "all fetches for one commit must end within {} minutes",
                TIME.as_secs() / 60
            ));
        }
        let Some(mut measured) = self.measured.lock().ok().filter(|last| last.elapsed() > MEASURE_INTERVAL)
        else {
            return Ok(());
        };
        let sizes = WalkDir::new(self.folder())
            .into_iter()
            .flatten()
            .map(|entry| entry.metadata().map_or(0, |it| it.len()));
        let (entries, bytes) =
            sizes.fold((0, 0u64), |(entries, bytes), size| (entries + 1, bytes.saturating_add(size)));
        if entries > ENTRIES || bytes > BYTES {
            return Err(format!(
                "a commit with its submodules, charts and bases may take at most {ENTRIES} files, of {} MiB in all",
                BYTES >> 20
            ));
        }
        *measured = Instant::now();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pinnace_render::tool::{Deadline, Tool};

    use super::*;

    #[test]
    fn a_program_that_fills_the_folder_is_ended() {
        let allowance = Allowance::new(&std::env::temp_dir()).unwrap();
        let mut tool = Tool::unattended("sh").unwrap();
        tool.command.current_dir(allowance.folder()).args(["-c", "truncate -s 1G a b c && sleep 100"]);
        tool.guard = Some(Box::new(move || allowance.check()));
        assert!(tool.run(&[], Deadline::after(TIME)).err().unwrap().to_string().contains("2048 MiB"));
    }
}
