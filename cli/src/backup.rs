//! `pinnace backup`.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_store::{Protection, Recipient, is_age_file};
use tempfile::NamedTempFile;
use zstd::stream::{raw, zio};

use crate::client::{Client, Connection, route};

const PASSPHRASE_VARIABLE: &str = "PINNACE_BACKUP_PASSPHRASE";
const UNWRITABLE: &str = "cannot write the backup";
/// Enough to tell an age file by.
const START_BYTES: usize = 32;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("protection").args(["recipients", "passphrase_file", "plain"]))]
pub struct Backup {
    /// Where to write it, or - for standard output. It holds all keys and Secrets
    file: PathBuf,
    /// Encrypt it to this age public key; may be repeated [default: those of `serve --backup-recipient`]
    #[arg(long = "recipient", short, value_name = "KEY", value_delimiter = ',')]
    recipients: Vec<String>,
    /// Encrypt it with the passphrase in this file [default: $PINNACE_BACKUP_PASSPHRASE]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Do not encrypt it
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    connection: Connection,
}

/// clap would quote a bad one, which may be a private key.
pub fn parse_recipients(flag: &str, texts: &[String]) -> Result<Vec<Recipient>> {
    let recipients: Vec<_> =
        texts.iter().map(|text| text.parse()).collect::<Result<_, _>>().context(flag.to_owned())?;
    if !recipients.is_empty() {
        Protection::Recipients(recipients.clone()).check().context(flag.to_owned())?;
    }
    Ok(recipients)
}

/// From the file, or else from the environment. It is never an argument, which other users could see.
pub fn read_passphrase(file: Option<&Path>) -> Result<Option<String>> {
    let Some(file) = file else {
        return Ok(std::env::var(PASSPHRASE_VARIABLE).ok().filter(|passphrase| !passphrase.is_empty()));
    };
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;

    let passphrase = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(
        !passphrase.trim().is_empty() && !passphrase.contains('\n'),
        "{} must hold a passphrase, on one line",
        file.display()
    );
    Ok(Some(passphrase.into()))
}

impl Backup {
    /// None leaves it to the upstream's recipients.
    fn protection(&self) -> Result<Option<Protection>> {
        if self.plain {
            return Ok(Some(Protection::Plain));
        }
        if !self.recipients.is_empty() {
            return Ok(Some(Protection::Recipients(parse_recipients("--recipient", &self.recipients)?)));
        }
        Ok(read_passphrase(self.passphrase_file.as_deref())?.map(Protection::Passphrase))
    }
}

pub async fn run(arguments: Backup) -> Result<()> {
    let protection = arguments.protection()?;
    let Backup { file, connection, .. } = arguments;
    let download = async |out: &mut dyn Write| {
        let client = connection.open().await?;
        match &protection {
            Some(protection) => download_and_protect(&client, protection, out).await?,
            None => download_encrypted(&client, out).await?,
        }
        out.flush().context(UNWRITABLE)
    };

    if file == Path::new("-") {
        ensure!(
            !std::io::stdout().is_terminal(),
            "a backup is not text; redirect it to a file, and give kubectl exec no -t"
        );
        return download(&mut std::io::stdout().lock()).await;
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
    download(new.as_file_mut()).await?;

    let keep = || {
        new.as_file().sync_all()?;
        let kept = new.persist(&file)?;
        File::open(folder)?.sync_all()?;
        kept.metadata()
    };
    let size = indicatif::HumanBytes(keep().with_context(unwritable)?.len());
    let how = match protection {
        Some(Protection::Plain) => "in clear text",
        Some(Protection::Recipients(_)) => "encrypted",
        Some(Protection::Passphrase(_)) => "encrypted with the passphrase",
        None => "encrypted to the upstream's recipients",
    };
    crate::print(&format!("wrote {} ({size}), {how}", file.display()))
}

/// Encrypts it here, so a passphrase never travels. Unpacking it on the way checks that it is whole.
async fn download_and_protect(client: &Client, protection: &Protection, out: &mut dyn Write) -> Result<()> {
    let mut out = protection.wrap(out)?;
    let mut check = zio::Writer::new(std::io::sink(), raw::Decoder::new()?);
    let take = |piece: &[u8]| {
        check.write_all(piece).context("the backup arrives damaged")?;
        out.write_all(piece).context(UNWRITABLE)
    };
    client.download(&route("backup", &[("plain", "true")]), take).await?;

    check.finish().context("the backup was cut short; the upstream's log may say why")?;
    out.finish().map(drop).context(UNWRITABLE)
}

/// Writes nothing unless what arrives is encrypted.
async fn download_encrypted(client: &Client, out: &mut dyn Write) -> Result<()> {
    let mut start = Vec::new();
    let take = |piece: &[u8]| {
        if start.len() >= START_BYTES {
            return out.write_all(piece).context(UNWRITABLE);
        }
        start.extend_from_slice(piece);
        if start.len() < START_BYTES {
            return Ok(());
        }
        ensure!(
            is_age_file(&start),
            "this upstream is too old to encrypt a backup; give --recipient, --passphrase-file or --plain"
        );
        out.write_all(&start).context(UNWRITABLE)
    };
    client.download(&route("backup", &[]), take).await?;

    ensure!(start.len() >= START_BYTES, "the backup was cut short; the upstream's log may say why");
    Ok(())
}
