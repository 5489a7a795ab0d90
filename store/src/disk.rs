//! Keeps a SQLite database able to delete things when its disk is full.
//!
//! A deletion is a write too, and the log can be reused only once the database file has grown to take it in. So an
//! object that would leave no room for that is refused early. Against others who fill the disk there is a reserve:
//! an empty file that a deletion gives up.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use sqlx::{AnyPool, Executor};

use crate::{Error, Result, Transaction};

/// A write of this much is folded into the database file at once, and not when the log has reached 4 MiB.
pub(crate) const LARGE_BYTES: u64 = 256 << 10;
/// How much of a transaction SQLite keeps in memory until its commit.
const CACHE_BYTES: u64 = 2 << 20;

pub(crate) struct Disk {
    database: PathBuf,
    log: PathBuf,
    reserve: PathBuf,
    is_log_large: AtomicBool,
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

impl Disk {
    pub(crate) fn new(database: &Path) -> Self {
        let mut log = database.as_os_str().to_owned();
        log.push("-wal");
        Self {
            database: database.into(),
            log: log.into(),
            reserve: database.with_extension("reserve"),
            is_log_large: AtomicBool::new(false),
        }
    }

    fn available(&self) -> u64 {
        // Some file systems report no size at all.
        let disk = statvfs(&self.database).ok().filter(|disk| disk.f_blocks > 0);
        disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// The room for a deletion and the removals that follow it, which grows with the fleet.
    fn margin(&self) -> u64 {
        (length(&self.database) / 8).clamp(1 << 20, 64 << 20)
    }

    /// Does nothing while room is short, or where the file system cannot set any aside.
    pub(crate) fn fill_reserve(&self) {
        let margin = self.margin();
        if length(&self.reserve) >= margin || self.available() < 3 * margin {
            return;
        }
        if let Ok(file) = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.reserve) {
            let _ = fallocate(&file, FallocateFlags::empty(), 0, margin);
        }
    }

    /// How much the file must grow at the next checkpoint, for a database of this size.
    fn unwritten(&self, size: u64) -> u64 {
        size.saturating_sub(length(&self.database))
    }

    /// Whether the database may become `size` bytes long, of which `growth` are this transaction's.
    fn has_room(&self, size: u64, growth: u64) -> bool {
        let unwritten = self.unwritten(size);
        let available = self.available();

        let can_checkpoint = available >= unwritten + growth.min(CACHE_BYTES);
        let leaves_margin = available.saturating_add(length(&self.log)) >= unwritten + self.margin();
        if unwritten >= LARGE_BYTES || !can_checkpoint {
            self.is_log_large.store(true, Ordering::Relaxed);
        }
        can_checkpoint && leaves_margin
    }

    /// Before a transaction, folds the log into the database if it is large or has no room to grow.
    /// It waits for no reader, and a failure is left for the transaction to meet.
    pub(crate) async fn checkpoint_if_due(&self, writer: &AnyPool) {
        let checkpoint = if self.is_log_large.swap(false, Ordering::Relaxed) {
            "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)"
        } else if self.available() < self.margin() {
            "PRAGMA wal_checkpoint(PASSIVE)"
        } else {
            return;
        };

        // In a task of its own, so that a caller who hangs up cannot leave the timeout off.
        let writer = writer.clone();
        let task = tokio::spawn(async move {
            let mut connection = writer.acquire().await?;
            let _ = connection.execute(checkpoint).await;
            connection.execute("PRAGMA busy_timeout = 30000").await
        });
        let _ = task.await;
    }
}

impl Transaction {
    /// Zero where the disk is not ours to watch.
    pub(crate) async fn database_size(&mut self) -> Result<u64> {
        if self.disk().is_none() {
            return Ok(0);
        }
        let query =
            sqlx::query_scalar("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
        let size: i64 = query.fetch_one(self.connection()).await?;
        Ok(size.unsigned_abs())
    }

    /// Comes before storing an object. The commit is then refused if that takes up the last of the disk.
    pub(crate) async fn expect_growth(&mut self) -> Result<()> {
        if self.size_before.is_none() {
            self.size_before = Some(self.database_size().await?);
        }
        Ok(())
    }

    /// Comes before a large write. One that ran out of room half-way would leave a log that fills the disk, and
    /// so none for the checkpoint that could empty that log.
    pub(crate) async fn expect_large_write(&mut self, bytes: u64) -> Result<()> {
        let size = self.database_size().await?;
        let Some(disk) = self.disk() else { return Ok(()) };

        disk.is_log_large.store(true, Ordering::Relaxed);
        if disk.available() < disk.unwritten(size) + bytes + LARGE_BYTES {
            return Err(Error::Full.counted());
        }
        Ok(())
    }

    pub(crate) async fn check_room(&mut self) -> Result<()> {
        let Some(before) = self.size_before else { return Ok(()) };
        let size = self.database_size().await?;
        let Some(disk) = self.disk() else { return Ok(()) };

        // What fits in the pages that deletions have freed is always taken.
        if size > before && !disk.has_room(size, size - before) {
            return Err(Error::Full.counted());
        }
        disk.fill_reserve();
        Ok(())
    }

    /// Comes before a deletion or a revocation, which must work on a full disk.
    pub(crate) fn make_room(&self) {
        let Some(disk) = self.disk().filter(|disk| disk.available() < disk.margin()) else { return };
        if std::fs::remove_file(&disk.reserve).is_ok() {
            tracing::warn!("the disk is full, so {} was given up for a deletion", disk.reserve.display());
        }
    }
}
