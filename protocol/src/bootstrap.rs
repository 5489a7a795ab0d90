//! The values with which an agent finds its upstream and enrols.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Credential, Upstream};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The keys are Fleet's, so that one file feeds the agent, its chart and the simulator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    #[serde(rename = "apiServerURL")]
    pub url: String,
    /// The CAs to trust, as PEM.
    #[serde(rename = "apiServerCA")]
    pub ca: String,
    pub token: Credential,
    #[serde(default)]
    pub cluster_namespace: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidBootstrap {
    #[error("the key {0} is missing or is not text; `pinnace token create NAME` prints the values to use")]
    Missing(&'static str),
    #[error("apiServerURL {0:?} is not an https:// URL")]
    Url(String),
    #[error("apiServerCA does not hold valid PEM certificates")]
    Ca,
}

/// Starts with the file's name.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

impl Bootstrap {
    /// Reads a values file and checks it, without connecting.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let at = |error: &dyn Display| LoadError(format!("{}: {error}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| at(&error))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(at(&"bootstrap values may take at most 1 MiB"));
        }
        let (values, _) =
            pinnace_yaml::read_one(&bytes).map_err(|error| LoadError(error.in_file(path.display())))?;
        let bootstrap = Self::from_values(&values).map_err(|error| at(&error))?;
        Upstream::new(&bootstrap, bootstrap.token.clone()).map_err(|error| at(&error))?;
        Ok(bootstrap)
    }

    fn from_values(values: &Value) -> Result<Self, InvalidBootstrap> {
        let text = |key: &'static str| {
            let text = values[key].as_str().map(str::trim).filter(|text| !text.is_empty());
            text.map(String::from).ok_or(InvalidBootstrap::Missing(key))
        };
        Ok(Self {
            url: text("apiServerURL")?,
            ca: text("apiServerCA")?,
            token: Credential::new(text("token")?),
            cluster_namespace: text("clusterNamespace").unwrap_or_default(),
        })
    }
}
