//! The certificate that a listener presents, which changes without a restart.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use pinnace_protocol::tls::OWN_CA_PROTOCOL;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use crate::{Authority, Result};

/// By the wall clock, which may be set meanwhile.
const LOOK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Served {
    certificate: RwLock<Arc<CertifiedKey>>,
    /// Behind the user's: ours, for an agent that asks for it.
    ours: Option<Arc<Served>>,
}

fn since_1970() -> Duration {
    Duration::from_secs(pinnace_store::now().max(0).unsigned_abs())
}

impl Served {
    pub fn new(certificate: Arc<CertifiedKey>, ours: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { certificate: certificate.into(), ours })
    }

    /// One of our CA's. It is issued anew when the CA changes, and after a third of its lifetime, which
    /// leaves the rest to clocks that run ahead.
    pub fn renewing(
        mut authority: watch::Receiver<Authority>,
        hosts: Vec<String>,
        lifetime: Duration,
    ) -> Result<Arc<Self>> {
        let mut issued_at = since_1970();
        let served = Self::new(
            authority.borrow_and_update().issue(&hosts, issued_at.saturating_add(lifetime))?.into(),
            None,
        );
        let renewed = served.clone();
        tokio::spawn(async move {
            loop {
                match tokio::time::timeout(LOOK_INTERVAL.min(lifetime / 10), authority.changed()).await {
                    Ok(Err(_)) => return,
                    Err(_) if since_1970().abs_diff(issued_at) < lifetime / 3 => continue,
                    _ => {}
                }
                match authority.borrow_and_update().issue(&hosts, since_1970().saturating_add(lifetime)) {
                    Ok(certificate) => {
                        issued_at = since_1970();
                        renewed.replace(certificate.into());
                        tracing::info!("renewed the server's certificate");
                    }
                    Err(error) => tracing::error!("{error}"),
                }
            }
        });
        Ok(served)
    }

    /// Returns whether it is another.
    pub fn replace(&self, certificate: Arc<CertifiedKey>) -> bool {
        std::mem::replace(&mut *self.certificate.write(), certificate.clone()).cert != certificate.cert
    }

    pub fn config(self: Arc<Self>) -> Result<Arc<rustls::ServerConfig>> {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let builder = rustls::ServerConfig::builder_with_provider(provider.into());
        let mut config =
            builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config.into())
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let asks_for_ours = hello.alpn().into_iter().flatten().any(|protocol| protocol == OWN_CA_PROTOCOL);
        Some(self.ours.as_deref().filter(|_| asks_for_ours).unwrap_or(self).certificate.read().clone())
    }
}
