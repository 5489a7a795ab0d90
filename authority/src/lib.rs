//! The upstream's CA, its replacement, and the certificates that the listeners serve.
//!
//! The [`Authority`] is in the store. A server's certificate is not: each process issues its own, in memory.
//! This crate is internal and offers no stable API.

mod ca;
mod own;
mod served;

use std::time::Duration;

use pinnace_store::{Store, Transaction, View};
use tokio::sync::watch;

pub use crate::ca::Authority;
pub use crate::own::{OwnFiles, OwnMaterial};
pub use crate::served::Served;

const KEY: &str = "authority";
/// Every commit wakes us, and nothing here is urgent.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] pinnace_store::Error),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot use the certificate: {0}")]
    Unusable(#[from] rustls::Error),
    /// Starts with the file's name.
    #[error("{0}")]
    File(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Authority {
    pub async fn read(view: &mut View) -> Result<Self> {
        let json = view.key(KEY).await?.unwrap_or_default();
        Ok(serde_json::from_str(&json).map_err(|_| pinnace_store::Error::Corrupt("CA"))?)
    }

    /// Makes the first CA if there is none. `own` are the user's CAs to announce beside ours.
    pub async fn open(store: &Store, own: &str) -> Result<Self> {
        let mut transaction = store.begin().await?;
        let old = match transaction.key(KEY).await? {
            Some(_) => Some(Self::read(&mut transaction).await?),
            None => None,
        };
        let mut authority = match (&old, transaction.key("ca.key").await?, transaction.key("ca.crt").await?) {
            (Some(old), ..) => old.clone(),
            (None, Some(key), Some(certificate)) => Self::of_format_2(key, certificate),
            _ => Self::new()?,
        };
        authority.announce_also(own);
        if old.as_ref() != Some(&authority) {
            authority.write(&mut transaction).await?;
        }
        transaction.commit().await?;
        Ok(authority)
    }

    pub async fn write(&self, transaction: &mut Transaction) -> Result<()> {
        let json = serde_json::to_string(self).map_err(|_| pinnace_store::Error::Corrupt("CA"))?;
        Ok(transaction.put_key(KEY, &json).await?)
    }

    /// Shows every later state of the authority that was just read.
    pub fn follow(self, store: Store) -> watch::Receiver<Self> {
        let (sender, receiver) = watch::channel(self);
        tokio::spawn(async move {
            loop {
                let mut commits = store.commits();
                match async { Self::read(&mut store.view().await?).await }.await {
                    Ok(new) => {
                        sender.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
                        let _ = commits.changed().await;
                    }
                    Err(error) => tracing::error!("cannot read the CA: {error}"),
                }
                tokio::time::sleep(LOOK_INTERVAL).await;
            }
        });
        receiver
    }
}
