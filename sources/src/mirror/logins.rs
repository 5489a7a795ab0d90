//! Keeps the copies of the Secrets that are named.

use pinnace_crds::Kind;
use serde_json::Value;

use super::deletion::{self, Meaning};
use super::secrets::{Need, is_for_a_registry};
use super::session::Session;
use super::source::Verdict;
use super::{Key, Result};

impl Session<'_> {
    pub(super) async fn copy_secrets(&mut self) -> Result<()> {
        let named = self.names.all();
        let changed = named.iter().filter(|(key, need)| self.secrets.get(key) != Some(need));
        self.stale_secrets.extend(changed.map(|(key, _)| key.clone()));
        self.secrets = named;
        while let Some(key) = self.stale_secrets.pop_first() {
            if let Some(need) = self.secrets.get(&key).copied() {
                self.copy_secret(&key, need).await?;
            }
        }
        Ok(())
    }

    /// A login that is deleted there must stop working here. That removes nothing from any cluster.
    async fn copy_secret(&mut self, key: &Key, need: Need) -> Result<()> {
        let is_copied = self.marks.contains_key(key);
        match self.mirror.api.get(key).await? {
            Some(_) if need == Need::Former && !is_copied => Ok(()),
            Some(secret) if need == Need::Scan && !is_for_a_registry(&secret) => {
                tracing::warn!(
                    "{key} of the management cluster is not taken: it has more than a registry's login"
                );
                Ok(())
            }
            Some(secret) => {
                let mut intake = self.intake().await?;
                if let (Verdict::Rejected(why), _) = self.take(&mut intake, key, &secret).await? {
                    tracing::warn!("{key} of the management cluster is not taken: {why}");
                }
                Ok(intake.transaction.commit().await?)
            }
            None if need == Need::Former || !is_copied => Ok(()),
            None => match deletion::meaning(key.kind, &Value::Null, false, &self.holders_of(key).await?) {
                Meaning::Accident(_) => Ok(()),
                _ => self.drop_secret(key).await,
            },
        }
    }

    pub(super) async fn drop_unnamed_secrets(&mut self) -> Result<()> {
        let copies = self.marks.range(Key::new(Kind::Secret, "", "")..).map(|(key, _)| key);
        let copies = copies.take_while(|key| key.kind == Kind::Secret);
        for key in Vec::from_iter(copies.filter(|key| !self.secrets.contains_key(key)).cloned()) {
            self.drop_secret(&key).await?;
        }
        Ok(())
    }

    async fn drop_secret(&mut self, key: &Key) -> Result<()> {
        let mut intake = self.intake().await?;
        intake.delete(key, None, false).await?;
        intake.transaction.commit().await?;
        self.marks.remove(key);
        Ok(())
    }
}
