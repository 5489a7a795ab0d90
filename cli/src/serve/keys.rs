//! The CA, the server's certificate and the admin's token, made on first use and kept in the store.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::DEFAULT_NAMESPACE;
use pinnace_protocol::Credential;
use pinnace_store::{Store, Transaction};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

/// Certificates and keys are PEM.
pub struct Keys {
    pub ca: String,
    pub admin: Credential,
    certificate: String,
    key: String,
}

/// Certificates name the CA by this, so it must never change.
fn ca_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Pinnace CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

async fn get_or_make(
    transaction: &mut Transaction,
    name: &str,
    make: impl FnOnce() -> Result<String>,
) -> Result<String> {
    if let Some(value) = transaction.key(name).await? {
        return Ok(value);
    }
    let value = make()?;
    transaction.put_key(name, &value).await?;
    Ok(value)
}

impl Keys {
    /// The server's certificate is issued anew, under the same CA, when `names` differ from its own.
    pub async fn load(store: &Store, names: BTreeSet<String>) -> Result<Self> {
        let mut transaction = store.begin().await?;
        let new_key = || Ok(KeyPair::generate()?.serialize_pem());
        let admin =
            get_or_make(&mut transaction, "admin.token", || Ok(Credential::generate().reveal().into()))
                .await?;
        let ca_key = KeyPair::from_pem(&get_or_make(&mut transaction, "ca.key", new_key).await?)?;
        let ca =
            get_or_make(&mut transaction, "ca.crt", || Ok(ca_params().self_signed(&ca_key)?.pem())).await?;

        let names = Vec::from_iter(names);
        if transaction.key("server.names").await? != Some(names.join(" ")) {
            let mut params = CertificateParams::new(names.clone())?;
            params.distinguished_name.push(DnType::CommonName, "Pinnace upstream");
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            let key = KeyPair::generate()?;
            let certificate = params.signed_by(&key, &Issuer::new(ca_params(), ca_key))?;
            for (name, value) in [
                ("server.names", names.join(" ")),
                ("server.key", key.serialize_pem()),
                ("server.crt", certificate.pem()),
            ] {
                transaction.put_key(name, &value).await?;
            }
        }
        let certificate = transaction.key("server.crt").await?.unwrap_or_default();
        let key = transaction.key("server.key").await?.unwrap_or_default();
        transaction.commit().await?;
        Ok(Self { ca, admin: Credential::new(admin), certificate, key })
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        let builder =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let mut config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    /// Readable by its owner alone, and replaced in one step.
    pub fn write_kubeconfig(&self, path: &Path, url: &str) -> Result<()> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "pinnace", "cluster": {"server": url, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca)}}],
            "users": [{"name": "pinnace-admin", "user": {"token": self.admin.reveal()}}],
            "contexts": [{"name": "pinnace", "context": {"cluster": "pinnace", "user": "pinnace-admin", "namespace": DEFAULT_NAMESPACE}}],
            "current-context": "pinnace",
        });
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(pinnace_yaml::write(&kubeconfig).as_bytes())?;
        file.persist(path)?;
        Ok(())
    }
}
