//! Gives each listener its certificate, and follows the user's own files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use pinnace_authority::{Authority, OwnFiles, OwnMaterial, Served};
use pinnace_protocol::TlsMode;
use pinnace_store::Store;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::address;

const LOOK_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct Flags {
    /// A further name or address for the certificate; may be repeated
    #[arg(long = "tls-san", value_name = "NAME", value_parser = address::parse_host, value_delimiter = ',', env = "PINNACE_TLS_SAN")]
    tls_sans: Vec<String>,
    /// How long a certificate from our CA lasts. It is renewed after a third of that
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = super::parse_period, env = "PINNACE_TLS_LIFETIME")]
    tls_lifetime: Duration,
    /// Your own certificate and its intermediates, to show agents in place of ours. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key", env = "PINNACE_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert", env = "PINNACE_TLS_KEY")]
    tls_key: Option<PathBuf>,
    /// CAs for agents to trust beside ours: that of --tls-cert, or of a proxy that ends TLS
    #[arg(long, value_name = "FILE", env = "PINNACE_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// The agentTLSMode in tokens' values: strict, or system-store for a publicly trusted certificate
    #[arg(long, value_name = "MODE", env = "PINNACE_AGENT_TLS_MODE")]
    pub agent_tls_mode: Option<TlsMode>,
}

pub struct Tls {
    pub authority: watch::Receiver<Authority>,
    pub for_agents: TlsAcceptor,
    pub for_admins: TlsAcceptor,
}

impl Tls {
    /// The hosts are those under which agents and admins reach us.
    pub async fn start(store: &Store, arguments: Flags, host: &str, admin_host: &str) -> Result<Self> {
        let files = OwnFiles {
            certificate: arguments.tls_cert.zip(arguments.tls_key),
            ca: arguments.tls_ca,
            host: host.into(),
            tls_mode: arguments.agent_tls_mode.unwrap_or(TlsMode::Strict),
        };
        let OwnMaterial { certificate, ca } = files.load()?;
        let authority = Authority::open(store, &ca).await?.follow(store.clone());

        let names = ["localhost", "127.0.0.1", "::1", host, admin_host].map(String::from);
        let names = std::collections::BTreeSet::from_iter(names.into_iter().chain(arguments.tls_sans));
        let ours = Served::renewing(authority.clone(), Vec::from_iter(names), arguments.tls_lifetime)?;
        let for_agents = certificate.map_or_else(|| ours.clone(), |own| Served::new(own, Some(ours.clone())));
        if files.certificate.is_some() || files.ca.is_some() {
            tokio::spawn(follow(files, for_agents.clone(), ca, store.clone()));
        }
        Ok(Self { authority, for_agents: for_agents.config()?.into(), for_admins: ours.config()?.into() })
    }
}

/// Files that are half replaced, or wrong, leave all as it was.
async fn follow(files: OwnFiles, served: Arc<Served>, mut announced: String, store: Store) {
    let mut last_error = String::new();
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        let reload = async {
            let OwnMaterial { certificate, ca } = files.load()?;
            if ca != announced {
                Authority::open(&store, &ca).await?;
                announced = ca;
                tracing::info!("announcing the new --tls-ca; `pinnace ca status` shows who has learnt it");
            }
            if certificate.is_some_and(|certificate| served.replace(certificate)) {
                tracing::info!("serving the new --tls-cert");
            }
            anyhow::Ok(())
        };
        let error = reload.await.err().map(|error| error.to_string()).unwrap_or_default();
        if !error.is_empty() && error != last_error {
            tracing::error!("the certificates stay as they were: {error}");
        }
        last_error = error;
    }
}
