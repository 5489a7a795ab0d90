//! The user's own certificate and CAs, from files that may be replaced while we run.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinnace_protocol::tls::{Verifier, root_store};
use pinnace_protocol::{TlsMode, certificates};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;

use crate::{Error, Result};

/// It travels to every agent.
const MAX_FILE_BYTES: u64 = 64 << 10;

const NEEDED: &str = "agents need one with subjectAltName=DNS:HOST and basicConstraints=CA:FALSE";

pub struct OwnFiles {
    /// The chain and its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    pub ca: Option<PathBuf>,
    /// What agents ask for, and whom they trust.
    pub host: String,
    pub tls_mode: TlsMode,
}

#[derive(Default)]
pub struct OwnMaterial {
    pub certificate: Option<Arc<CertifiedKey>>,
    pub ca: String,
}

fn at(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::File(format!("{}: {problem}", path.display()))
}

/// Decoded as people save them, since PEM is often pasted by hand.
fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| at(path, error))? as u64 > MAX_FILE_BYTES {
        return Err(at(path, format!("it may take at most {} KiB", MAX_FILE_BYTES >> 10)));
    }
    let text = pinnace_yaml::decode_text(&bytes).map_err(|_| at(path, "it is not PEM text"))?;
    Ok(text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .flat_map(|line| [line, "\n"])
        .collect())
}

fn read_certificates(path: &Path) -> Result<(Vec<CertificateDer<'static>>, String)> {
    let text = read(path)?;
    // Only the certificates, so that a key in the same file is never announced.
    let blocks = text.split_inclusive("-----END CERTIFICATE-----\n");
    let pem: String =
        blocks.filter_map(|block| block.get(block.rfind("-----BEGIN CERTIFICATE-----")?..)).collect();
    let found = certificates(&pem).filter(|found| !found.is_empty());
    Ok((found.ok_or_else(|| at(path, "it does not hold valid PEM certificates"))?, pem))
}

/// As an agent in strict mode would.
pub(crate) fn verify(served: &CertifiedKey, ca: &str, host: &str) -> std::result::Result<(), rustls::Error> {
    let roots =
        certificates(ca).and_then(root_store).unwrap_or_else(|| rustls::RootCertStore::empty().into());
    let name = ServerName::try_from(host).map_err(|_| rustls::Error::UnsupportedNameType)?;
    let (leaf, rest) = served.cert.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
    let verifier = Verifier::new(TlsMode::Strict, move || roots.clone());
    verifier.verify_server_cert(leaf, rest, &name, &[], UnixTime::now()).map(drop)
}

impl OwnFiles {
    /// Refuses a certificate that would lock the agents out.
    pub fn load(&self) -> Result<OwnMaterial> {
        let mut material = OwnMaterial::default();
        if let Some(path) = &self.ca {
            let (roots, pem) = read_certificates(path)?;
            material.ca = root_store(roots)
                .map(|_| pem)
                .ok_or_else(|| at(path, "it holds a certificate that cannot be read"))?;
        }
        let Some((path, key_path)) = &self.certificate else { return Ok(material) };
        let key = PrivateKeyDer::from_pem_slice(read(key_path)?.as_bytes())
            .map_err(|_| at(key_path, "it does not hold a PEM private key without a passphrase"))?;
        let (chain, _) = read_certificates(path)?;
        if chain.first().is_some_and(|leaf| rustls::server::ParsedCertificate::try_from(leaf).is_err()) {
            return Err(at(
                path,
                format!("its first certificate is damaged, or has no subjectAltName; {NEEDED}"),
            ));
        }
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let served = CertifiedKey::from_der(chain, key, &provider).map_err(|error| {
            at(
                key_path,
                format!("it is not the key of the first certificate in {} ({error})", path.display()),
            )
        })?;
        use rustls::CertificateError::{BadSignature, UnknownIssuer};
        match verify(&served, &material.ca, &self.host) {
            Ok(()) => {}
            // The agents' stores are not ours to see, so only the name can be checked.
            Err(rustls::Error::InvalidCertificate(UnknownIssuer))
                if self.tls_mode == TlsMode::SystemStore =>
            {
                let name = ServerName::try_from(self.host.as_str()).map_err(|error| at(path, error))?;
                rustls::client::verify_server_name(&served.end_entity_cert()?.try_into()?, &name)
                    .map_err(|error| at(path, format!("agents would refuse it: {error}")))?;
            }
            Err(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
                return Err(at(
                    path,
                    "agents would refuse it, since no CA in --tls-ca has signed it. Give that CA, put any \
                     intermediates after the certificate, or for a public CA use --agent-tls-mode system-store",
                ));
            }
            // rustls has no variant of its own for this.
            Err(error) if format!("{error:?}").contains("CaUsedAsEndEntity") => {
                return Err(at(
                    path,
                    format!("it is a CA's certificate, as `openssl req -x509` makes by default; {NEEDED}"),
                ));
            }
            Err(error) => return Err(at(path, format!("agents would refuse it: {error}"))),
        }
        Ok(OwnMaterial { certificate: Some(served.into()), ..material })
    }
}
