//! Which database to serve, the data folder's or one on a server, and under which key.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_store::{DatabaseUrl, KeyFile, Store};

use crate::folder::{self, DATABASE};
use crate::key::{KeyFlag, NOT_ENCRYPTED};
use crate::restore;

pub struct Database {
    data: PathBuf,
    url: Option<DatabaseUrl>,
    /// Two upstreams on one SQLite file would not hear of each other's writes, and two replicas would share one kubeconfig.
    _claim: Option<File>,
}

impl Database {
    pub fn claim(data: Option<&Path>, url: Option<&str>) -> Result<Self> {
        let url: Option<DatabaseUrl> = url.map(str::parse).transpose()?;
        let Some(data) = data else { return Ok(Self { data: PathBuf::new(), url, _claim: None }) };
        let claim = folder::claim(data)?
            .with_context(|| format!("another `pinnace serve` is using {}", data.display()))?;
        // Otherwise a new upstream would start under the old one's address, and write over its kubeconfig.
        ensure!(
            url.is_none() || !folder::has_database(data),
            "{} has a database of its own, which --database-url would leave unused; to move it, use `pinnace backup` and \
             `pinnace restore --database-url`, and then give --data another folder",
            data.display()
        );
        Ok(Self { data: data.into(), url, _claim: Some(claim) })
    }

    pub async fn open(&self, key: &KeyFlag) -> Result<Store> {
        let Some(url) = &self.url else {
            let key = key.for_folder(&self.data);
            self.take_up_restored(&key).await?;
            return Ok(Store::open(&self.data.join(DATABASE), &key).await?);
        };

        let store = Store::connect(url, key.given().as_ref()).await?;
        if key.given().is_none() {
            tracing::warn!("{NOT_ENCRYPTED}");
        }
        Ok(store)
    }

    async fn take_up_restored(&self, key: &KeyFile) -> Result<()> {
        let Some(taken_up) = restore::take_up(&self.data, key).await? else { return Ok(()) };
        tracing::info!("taking up a restored database; the old one is in {}", taken_up.aside.display());

        let kept_out = taken_up.kept_out.inspect_err(|why| tracing::warn!("{why}")).ok();
        for line in kept_out.iter().flat_map(restore::describe) {
            tracing::info!("{line}");
        }
        if let Some(doubt) = restore::doubt(kept_out.as_ref()) {
            tracing::warn!("{doubt}");
        }
        Ok(())
    }
}
