//! The values with which an agent finds its upstream and enrols.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tls::root_store;
use crate::{Credential, TlsMode, certificates, proxy};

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
    #[serde(rename = "agentTLSMode", skip_serializing_if = "Option::is_none")]
    pub tls_mode: Option<TlsMode>,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidBootstrap {
    #[error("the key {0} is missing or is not text; `pinnace token create NAME` prints the values to use")]
    Missing(&'static str),
    #[error("apiServerURL {0:?} is not an https:// URL")]
    Url(String),
    #[error("apiServerCA does not hold valid PEM certificates")]
    Ca,
    #[error("agentTLSMode: {0}")]
    Mode(String),
    #[error(
        "HTTPS_PROXY cannot be read; write it like http://USER:PASSWORD@HOST:PORT, with special characters in the password percent-encoded"
    )]
    Proxy,
}

/// Starts with the file's name.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

impl Bootstrap {
    /// Whether its URL has a name, and not an address.
    pub fn names_a_host(&self) -> bool {
        reqwest::Url::parse(&self.url).is_ok_and(|url| url.domain().is_some())
    }

    /// Reads a values file and checks it, without connecting. `tls_mode` overrides the file's.
    pub fn load(path: &Path, tls_mode: Option<TlsMode>) -> Result<Self, LoadError> {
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
        let bootstrap = Self::from_values(&values, tls_mode).map_err(|error| at(&error))?;
        proxy::for_url(&bootstrap.url).map_err(|error| LoadError(error.to_string()))?;
        Ok(bootstrap)
    }

    fn from_values(values: &Value, tls_mode: Option<TlsMode>) -> Result<Self, InvalidBootstrap> {
        let text = |key: &'static str| {
            let text = values[key].as_str().map(str::trim).filter(|text| !text.is_empty());
            text.map(String::from).ok_or(InvalidBootstrap::Missing(key))
        };
        let url = text("apiServerURL")?;
        if !reqwest::Url::parse(&url).is_ok_and(|url| url.scheme() == "https") {
            return Err(InvalidBootstrap::Url(url));
        }
        let own_mode = text("agentTLSMode").ok().map(|mode| mode.parse()).transpose();
        let tls_mode = tls_mode.or(own_mode.map_err(InvalidBootstrap::Mode)?);
        let ca = match text("apiServerCA") {
            Ok(ca) => certificates(&ca).and_then(root_store).filter(|roots| !roots.is_empty()).map(|_| ca),
            Err(missing) if tls_mode == Some(TlsMode::Strict) => return Err(missing),
            Err(_) => Some(String::new()),
        };
        Ok(Self {
            url: url.trim_end_matches('/').into(),
            ca: ca.ok_or(InvalidBootstrap::Ca)?,
            token: Credential::new(text("token")?),
            cluster_namespace: text("clusterNamespace").unwrap_or_default(),
            tls_mode,
        })
    }

    /// Values without a CA mean a publicly trusted certificate, as they do under Fleet.
    pub(crate) fn tls_mode(&self) -> TlsMode {
        self.tls_mode.unwrap_or(if self.ca.is_empty() { TlsMode::SystemStore } else { TlsMode::Strict })
    }
}
