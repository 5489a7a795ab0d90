//! The upstream's data folder: who has it, and how a restored database takes the place of the one in it.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub const DATABASE: &str = "pinnace.db";
/// The key that encrypts the database, unless a flag names another file.
pub const KEY: &str = "pinnace.key";
/// A whole database that is to be used from the next start on.
pub const RESTORED: &str = "pinnace.db.restored";

/// Makes the folder if it is missing. None if another program has it, which lasts until its file is closed.
pub fn claim(data: &Path) -> Result<Option<File>> {
    let folder = DirBuilder::new().recursive(true).mode(0o700).create(data).and_then(|()| File::open(data));
    let folder = folder.with_context(|| format!("cannot use the data folder {}", data.display()))?;
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", data.display()),
    }
}

pub fn has_database(data: &Path) -> bool {
    [DATABASE, RESTORED].iter().any(|name| data.join(name).exists())
}

/// Moves a restored database from its scratch folder to where it waits, after the key that was made for it, if any.
pub fn stage_restored(scratch: &Path, data: &Path) -> std::io::Result<()> {
    if scratch.join(KEY).exists() {
        std::fs::rename(scratch.join(KEY), data.join(KEY))?;
    }
    // A crash may have left the journal of one that waited before, which SQLite would play into this one.
    let _ = std::fs::remove_file(data.join(format!("{RESTORED}-journal")));
    File::open(data)?.sync_all()?;

    std::fs::rename(scratch.join(DATABASE), data.join(RESTORED))?;
    File::open(data)?.sync_all()
}

/// Gives a restored database the name of the one in use, if one waits. Returns the folder that the old one has moved to, if there was one.
/// After a crash at any point, doing it again finishes the job.
pub fn swap_in_restored(data: &Path) -> Result<Option<PathBuf>> {
    let Ok(restored) = data.join(RESTORED).metadata() else { return Ok(None) };
    let aside = data.join(format!("replaced-{}-{}", restored.mtime(), restored.mtime_nsec()));
    let swap = || {
        let files = ["", "-wal", "-shm", "-journal"].map(|ending| format!("{DATABASE}{ending}"));
        for name in files.iter().filter(|name| data.join(name).exists()) {
            DirBuilder::new().recursive(true).mode(0o700).create(&aside)?;
            std::fs::rename(data.join(name), aside.join(name))?;
        }
        // So that the old database can still be opened after a rotation.
        if aside.exists() && data.join(KEY).exists() {
            std::fs::copy(data.join(KEY), aside.join(KEY))?;
        }
        // The old log must be gone for good before the new file takes the name that it belongs to.
        File::open(data)?.sync_all()?;
        std::fs::rename(data.join(RESTORED), data.join(DATABASE))?;
        File::open(data)?.sync_all()
    };
    swap().with_context(|| format!("cannot put {} to use", data.join(RESTORED).display()))?;
    Ok(aside.exists().then_some(aside))
}

/// An empty folder for checkouts and their logins. What a process that was killed has left there goes.
pub fn fresh_scratch(data: &Path) -> Result<PathBuf> {
    let scratch = std::path::absolute(data.join("checkouts"))?;
    let _ = std::fs::remove_dir_all(&scratch);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&scratch);
    made.with_context(|| format!("cannot make {}", scratch.display())).map(|()| scratch)
}
