//! `pinnace restore`, and putting a restored database to use without what was revoked since its backup.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_crds::MAX_LISTED;
use pinnace_store::{BackupKeys, DatabaseUrl, Destination, KeptOut, KeyFile, Replaced, Restored};

use crate::backup::read_passphrase;
use crate::folder::{self, DATABASE, KEY, RESTORED};
use crate::key::{KeyFlag, NOT_ENCRYPTED};

const REVOKE_AGAIN: &str = "WHATEVER WAS REVOKED AFTER THE BACKUP WORKS AGAIN: admins' credentials, the first admin \
    token, registration tokens, and the agents of deleted Clusters. Revoke those again before others can reach the \
    upstream, with `pinnace access revoke`, `pinnace token revoke` and `kubectl delete cluster`";

#[derive(clap::Args)]
pub struct Restore {
    /// What `pinnace backup` wrote, or - for standard input
    file: PathBuf,
    /// A file with the age private key that opens it; may be repeated
    #[arg(long = "identity", short, value_name = "FILE")]
    identities: Vec<PathBuf>,
    /// A file with the passphrase that opens it [default: $PINNACE_BACKUP_PASSPHRASE]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// The data folder to restore into. It is made if it is missing
    #[arg(long, value_name = "DIR", required_unless_present = "database_url", env = "PINNACE_DATA")]
    data: Option<PathBuf>,
    /// A new PostgreSQL database to restore into, in place of the folder
    #[arg(long, value_name = "URL", env = "PINNACE_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Take the place of a database that is in the folder, which moves to a folder beside it. What that one has revoked stays revoked
    #[arg(long, conflicts_with = "database_url")]
    force: bool,
    /// The data folder or PostgreSQL URL that was in use until now, if it is elsewhere. What it has revoked stays revoked
    #[arg(long, value_name = "DIR|URL", env = "PINNACE_REPLACES", hide_env_values = true)]
    replaces: Option<String>,
    #[command(flatten)]
    key: KeyFlag,
}

pub async fn run(arguments: Restore) -> Result<()> {
    // Either may have come from the environment, unnoticed.
    ensure!(
        arguments.data.is_none() || arguments.database_url.is_none(),
        "both a folder (--data or PINNACE_DATA) and a database (--database-url or PINNACE_DATABASE_URL) are given; \
         leave out or unset the one that you do not want to restore into"
    );
    match (&arguments.database_url, &arguments.data) {
        (Some(url), _) => arguments.restore_server(&url.parse()?).await,
        (None, data) => arguments.restore_folder(data.as_deref().unwrap_or(Path::new(""))).await,
    }
}

impl Restore {
    async fn restore_server(&self, url: &DatabaseUrl) -> Result<()> {
        let key = self.key.given();
        let (restored, kept_out) = self.fill(Destination::Server(url), key.as_ref()).await?;

        crate::print(&format!("{} into {url}", headline(&restored)))?;
        tell_revocations(&restored, kept_out.as_ref())?;
        if key.is_none() {
            crate::warn(NOT_ENCRYPTED);
        }
        crate::print("start `pinnace serve` on it, under the --url that its agents know")
    }

    async fn restore_folder(&self, data: &Path) -> Result<()> {
        let claim = folder::claim(data)?;
        ensure!(
            self.force || !folder::has_database(data),
            "{} has a database already; --force puts the backup in its place, and keeps the old one beside it",
            data.display()
        );

        // Nothing appears in the folder unless all goes well, not even a new key.
        let unwritable = || format!("cannot write in {}", data.display());
        let scratch = tempfile::TempDir::with_prefix_in("restoring-", data).with_context(unwritable)?;
        let key_folder = if data.join(KEY).exists() { data } else { scratch.path() };
        let database = scratch.path().join(DATABASE);
        let (restored, mut kept_out) =
            self.fill(Destination::File(&database), Some(&self.key.for_folder(key_folder))).await?;
        folder::stage_restored(scratch.path(), data).with_context(unwritable)?;

        let key = self.key.for_folder(data);
        crate::print(&format!("{}, under the key in {}", headline(&restored), key.path().display()))?;
        if claim.is_none() {
            crate::warn(format!(
                "it keeps out only what its present database has revoked by then. If that is a new or another \
                 upstream's, {REVOKE_AGAIN}"
            ));
            return crate::print(
                "`pinnace serve` is running on this folder, and takes the backup up when it next starts",
            );
        }

        if let Some(taken_up) = take_up(data, &key).await? {
            crate::print(&format!("the old database is in {}", taken_up.aside.display()))?;
            match taken_up.kept_out {
                Ok(own) => kept_out = Some(kept_out.unwrap_or_default().and(own)),
                Err(why) => crate::warn(why),
            }
        }
        tell_revocations(&restored, kept_out.as_ref())?;
        crate::print(&format!(
            "start it under the --url that its agents know: pinnace serve --data {}",
            data.display()
        ))
    }

    /// Also carries over what the database in `--replaces` has revoked.
    async fn fill(
        &self,
        destination: Destination<'_>,
        key: Option<&KeyFile>,
    ) -> Result<(Restored, Option<KeptOut>)> {
        let fill = async {
            let replaced = self.read_replaced().await.context("cannot read the database in --replaces")?;
            let restored = pinnace_store::restore(self.open()?, destination, key).await?;
            anyhow::Ok((restored, replaced))
        };
        let (restored, replaced) = fill
            .await
            .with_context(|| format!("cannot restore {}, so nothing has changed", self.file.display()))?;

        let Some(replaced) = replaced else { return Ok((restored, None)) };
        let kept_out = replaced.carry_over(destination, key).await;
        Ok((
            restored,
            Some(kept_out.context("cannot carry the revocations over, so do not use what was restored")?),
        ))
    }

    fn open(&self) -> Result<Box<dyn Read>> {
        let keys = BackupKeys {
            identity_files: self.identities.clone(),
            passphrase: read_passphrase(self.passphrase_file.as_deref())?,
        };
        if self.file == Path::new("-") {
            return Ok(keys.open(std::io::stdin())?);
        }
        let file = File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        Ok(keys.open(file)?)
    }

    async fn read_replaced(&self) -> Result<Option<Replaced>> {
        let Some(location) = &self.replaces else { return Ok(None) };
        let replaced = if location.contains("://") {
            Replaced::read(Destination::Server(&location.parse()?)).await?
        } else {
            Replaced::read(Destination::File(&Path::new(location).join(DATABASE))).await?
        };
        Ok(Some(replaced))
    }
}

/// What became of the database that a restored one has replaced.
pub struct TakenUp {
    pub aside: PathBuf,
    /// The error says why it could not be read, which is often the reason for a restore.
    pub kept_out: Result<KeptOut, String>,
}

/// Puts a restored database to use, if one waits. The caller has claimed the folder, so no revocation can come later.
pub async fn take_up(data: &Path, key: &KeyFile) -> Result<Option<TakenUp>> {
    let restored = data.join(RESTORED);
    if !restored.exists() {
        return Ok(None);
    }

    let kept_out = match Replaced::read(Destination::File(&data.join(DATABASE))).await {
        Ok(replaced) => {
            let carried = replaced.carry_over(Destination::File(&restored), Some(key)).await;
            Ok(carried.with_context(|| format!("cannot put {} to use", restored.display()))?)
        }
        Err(error) => Err(format!("the old database cannot say what was revoked: {error}")),
    };
    Ok(folder::swap_in_restored(data)?.map(|aside| TakenUp { aside, kept_out }))
}

fn headline(restored: &Restored) -> String {
    format!("restored the backup of {} (revision {})", restored.taken.escape_default(), restored.revision)
}

fn some_of(names: &[String]) -> String {
    let (shown, more) = names.split_at(names.len().min(MAX_LISTED));
    match (shown.len(), more.len()) {
        (0, _) => "none".into(),
        (_, 0) => shown.join(", "),
        (_, more) => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The lines for what was carried over.
pub fn describe(kept_out: &KeptOut) -> Vec<String> {
    let mut lines = Vec::new();
    if !kept_out.revoked.is_empty() {
        lines.push(format!("revoked since the backup, and still revoked: {}", some_of(&kept_out.revoked)));
    }
    if !kept_out.kept.is_empty() {
        lines.push(format!("credentials from after the backup that stay: {}", some_of(&kept_out.kept)));
    }
    if kept_out.rotated > 0 {
        lines.push(format!(
            "{} agent(s) keep the credential that they got after the backup",
            kept_out.rotated
        ));
    }
    lines
}

/// The warning for a restore that cannot know of all revocations.
pub fn doubt(kept_out: Option<&KeptOut>) -> Option<String> {
    let cause = match kept_out {
        Some(kept_out) if kept_out.is_complete => return None,
        Some(_) => "the old database did not go on from this backup",
        None => "there is no old database to ask (see --replaces)",
    };
    Some(format!("{cause}, so this restore cannot know of every revocation. {REVOKE_AGAIN}"))
}

fn tell_revocations(restored: &Restored, kept_out: Option<&KeptOut>) -> Result<()> {
    for line in kept_out.into_iter().flat_map(describe) {
        crate::print(&line)?;
    }
    if let Some(doubt) = doubt(kept_out) {
        crate::warn(doubt);
        say!("  the backup's credentials: {}", some_of(&restored.credentials));
        say!("  its registration tokens: {}", some_of(&restored.tokens));
        say!("  its enrolled clusters: {}", restored.agents);
    }
    Ok(())
}
