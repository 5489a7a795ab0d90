//! Which database to serve: the data folder's, or one on a server.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_store::{DatabaseUrl, Store};

use crate::folder::{self, DATABASE, RESTORED};

pub struct Database {
    file: PathBuf,
    url: Option<DatabaseUrl>,
    /// Two upstreams on one SQLite file would not hear of each other's writes, and two replicas would share one kubeconfig.
    _claim: Option<File>,
}

impl Database {
    pub fn claim(data: Option<&Path>, url: Option<&str>) -> Result<Self> {
        let url: Option<DatabaseUrl> = url.map(str::parse).transpose()?;
        let Some(data) = data else { return Ok(Self { file: PathBuf::new(), url, _claim: None }) };
        let claim = folder::claim(data)?
            .with_context(|| format!("another `pinnace serve` is using {}", data.display()))?;
        // Otherwise a new upstream would start under the old one's address, and write over its kubeconfig.
        ensure!(
            url.is_none() || ![DATABASE, RESTORED].iter().any(|name| data.join(name).exists()),
            "{} has a database of its own, which --database-url would leave unused; to move it, use `pinnace backup` and \
             `pinnace restore --database-url`, and then give --data another folder",
            data.display()
        );
        if let Some(aside) = folder::take_up_restored(data)? {
            tracing::info!("taking up a restored database; the old one is in {}", aside.display());
        }
        Ok(Self { file: data.join(DATABASE), url, _claim: Some(claim) })
    }

    pub async fn open(&self) -> Result<Store> {
        Ok(match &self.url {
            Some(url) => Store::connect(url).await?,
            None => Store::open(&self.file).await?,
        })
    }
}
