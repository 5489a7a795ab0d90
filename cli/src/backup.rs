//! `pinnace backup` and `pinnace restore`.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_store::Destination;
use tempfile::NamedTempFile;
use zstd::stream::{raw, zio};

use crate::client::Connection;
use crate::folder::{self, DATABASE, RESTORED};

#[derive(clap::Args)]
pub struct Backup {
    /// Where to write it, or - for standard output. It holds all keys and Secrets
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `pinnace backup` wrote, or - for standard input
    file: PathBuf,
    /// The data folder to restore into. It is made if it is missing
    #[arg(long, value_name = "DIR", required_unless_present = "database_url", env = "PINNACE_DATA")]
    data: Option<PathBuf>,
    /// A new PostgreSQL database to restore into, in place of the folder
    #[arg(long, value_name = "URL", env = "PINNACE_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Take the place of a database that is in the folder, which moves to a folder beside it
    #[arg(long, conflicts_with = "database_url")]
    force: bool,
}

pub async fn back_up(Backup { file, connection }: Backup) -> Result<()> {
    if file == Path::new("-") {
        ensure!(
            !std::io::stdout().is_terminal(),
            "a backup is not text; redirect it to a file, and give kubectl exec no -t"
        );
        return download(connection, &mut std::io::stdout().lock()).await.map(drop);
    }
    // An earlier backup of that name stays until this one is whole and on the disk.
    let unwritable = || format!("cannot write {}", file.display());
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(
        file.metadata().map_or(true, |found| found.is_file()),
        "{} is not a plain file; use - for a pipe",
        file.display()
    );
    let mut new = NamedTempFile::with_prefix_in(".pinnace-backup-", folder).with_context(unwritable)?;
    let bytes = download(connection, new.as_file_mut()).await?;
    let keep = || {
        new.as_file().sync_all()?;
        new.persist(&file)?;
        File::open(folder)?.sync_all()
    };
    keep().with_context(unwritable)?;
    crate::print(&format!("wrote {} ({})", file.display(), indicatif::HumanBytes(bytes)))
}

/// Unpacks it on the way, which checks that it is whole.
async fn download(connection: Connection, out: &mut impl Write) -> Result<u64> {
    let (mut check, mut bytes) = (zio::Writer::new(std::io::sink(), raw::Decoder::new()?), 0);
    let take = |piece: &[u8]| {
        bytes += piece.len() as u64;
        check.write_all(piece).context("the backup arrives damaged")?;
        out.write_all(piece).context("cannot write the backup")
    };
    connection.open().await?.download("/pinnace/v1/backup", take).await?;
    check.finish().context("the backup was cut short; the upstream's log may say why")?;
    out.flush().context("cannot write the backup")?;
    Ok(bytes)
}

pub async fn restore(Restore { file, data, database_url, force }: Restore) -> Result<()> {
    // Either may have come from the environment, unnoticed.
    ensure!(
        data.is_none() || database_url.is_none(),
        "both a folder (--data or PINNACE_DATA) and a database (--database-url or PINNACE_DATABASE_URL) are given; \
         leave out or unset the one that you do not want to restore into"
    );
    let input: Box<dyn Read> = match file == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(&file).with_context(|| format!("cannot read {}", file.display()))?),
    };
    let fill = async |destination: Destination<'_>| {
        let header = pinnace_store::restore(input, destination).await;
        let header =
            header.with_context(|| format!("cannot restore {}, so nothing has changed", file.display()))?;
        anyhow::Ok(format!(
            "restored the backup of {} (revision {})",
            header.taken.escape_default(),
            header.revision
        ))
    };
    if let Some(url) = database_url {
        let url = url.parse()?;
        let done = fill(Destination::Server(&url)).await?;
        return crate::print(&format!(
            "{done} into {url}\nstart `pinnace serve` on it, under the --url that its agents know"
        ));
    }
    let data = data.unwrap_or_default();
    let claim = folder::claim(&data)?;
    ensure!(
        force || ![DATABASE, RESTORED].iter().any(|name| data.join(name).exists()),
        "{} has a database already; --force puts the backup in its place, and keeps the old one beside it",
        data.display()
    );
    let unwritable = || format!("cannot write in {}", data.display());
    let scratch = tempfile::TempDir::with_prefix_in("restoring-", &data).with_context(unwritable)?;
    let done = fill(Destination::File(&scratch.path().join(DATABASE))).await?;
    std::fs::rename(scratch.path().join(DATABASE), data.join(RESTORED)).with_context(unwritable)?;
    File::open(&data).and_then(|folder| folder.sync_all()).with_context(unwritable)?;

    crate::print(&done)?;
    if claim.is_none() {
        return crate::print(
            "`pinnace serve` is running on this folder, and takes the backup up when it next starts",
        );
    }
    if let Some(aside) = folder::take_up_restored(&data)? {
        crate::print(&format!("the old database is in {}", aside.display()))?;
    }
    crate::print(&format!(
        "start it under the --url that its agents know: pinnace serve --data {}",
        data.display()
    ))
}
