//! Verifies a server's certificate, also on a box whose clock has fallen back. Nothing turns it off.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use serde::{Deserialize, Serialize};

/// 2026-12-01. No clock that shows an earlier time is right, since this program is younger.
const EARLIEST: UnixTime = UnixTime::since_unix_epoch(Duration::from_secs(1_796_083_200));

/// Offered as a protocol, it asks the upstream for the certificate from its own CA in place of the user's.
/// It is never chosen, so all else on the way ignores it.
pub const OWN_CA_PROTOCOL: &[u8] = b"pinnace-ca";

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    // X25519 first: the post-quantum exchange triples the bytes of a handshake.
    let kx_groups =
        vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1, kx_group::X25519MLKEM768];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
});

static SYSTEM_STORE: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    store
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TlsMode {
    /// Only the CAs of the values file, and those that the upstream announces.
    Strict,
    /// The operating system's too.
    SystemStore,
}

impl std::str::FromStr for TlsMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.into())
            .map_err(|_| format!("{text:?} is neither strict nor system-store"))
    }
}

/// Gives the CAs to trust at the time of a handshake.
type Roots = Box<dyn Fn() -> Arc<RootCertStore> + Send + Sync>;

pub struct Verifier {
    roots: Roots,
    mode: TlsMode,
}

/// None if one of them cannot serve as a CA.
pub fn root_store(roots: Vec<CertificateDer<'static>>) -> Option<Arc<RootCertStore>> {
    let mut store = RootCertStore::empty();
    roots.into_iter().try_for_each(|root| store.add(root)).ok()?;
    Some(Arc::new(store))
}

impl Verifier {
    pub fn new(mode: TlsMode, roots: impl Fn() -> Arc<RootCertStore> + Send + Sync + 'static) -> Self {
        Self { roots: Box::new(roots), mode }
    }

    pub(crate) fn into_config(self) -> Result<rustls::ClientConfig, Error> {
        let builder = rustls::ClientConfig::builder_with_provider(PROVIDER.clone());
        let builder = builder.with_safe_default_protocol_versions()?.dangerous();
        let mut config = builder.with_custom_certificate_verifier(Arc::new(self)).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // The default sets room aside for dozens of servers, and a client here has one.
        config.resumption = Resumption::in_memory_sessions(32);
        Ok(config)
    }
}

/// A CA that has signed a certificate vouches that its start has come. So where the clock is behind
/// that start, the chain is judged as of then. An end that has passed by either account still counts.
fn verify_chain(
    leaf: &ParsedCertificate<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &RootCertStore,
    now: UnixTime,
) -> Result<(), Error> {
    let algorithms = PROVIDER.signature_verification_algorithms.all;
    let mut now = now.max(EARLIEST);
    loop {
        match verify_server_cert_signed_by_trust_anchor(leaf, roots, intermediates, now, algorithms) {
            Err(Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. }))
                if not_before > now =>
            {
                now = not_before
            }
            outcome => return outcome,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = ParsedCertificate::try_from(leaf)?;
        verify_chain(&leaf, intermediates, &(self.roots)(), now).or_else(|error| match self.mode {
            TlsMode::Strict => Err(error),
            TlsMode::SystemStore => verify_chain(&leaf, intermediates, &SYSTEM_STORE, now).map_err(|_| error),
        })?;
        verify_server_name(&leaf, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Verifier({:?})", self.mode)
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn ca() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, "CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn a_clock_that_is_behind_excuses_only_a_start_that_lies_ahead() {
        let (trusted, stranger) = (ca(), ca());
        let roots = root_store(vec![trusted.der().clone()]).unwrap();
        let verifier = Verifier::new(TlsMode::Strict, move || roots.clone());
        for (clock, (from, until), issuer, name, is_accepted) in [
            (1970, (2030, 2031), &trusted, "a.test", true),
            (2028, (2030, 2031), &trusted, "a.test", true),
            (2032, (2030, 2031), &trusted, "a.test", false),
            (1970, (2020, 2021), &trusted, "a.test", false),
            (1970, (2030, 2031), &stranger, "a.test", false),
            (1970, (2030, 2031), &trusted, "b.test", false),
        ] {
            let mut params = CertificateParams::new([name.into()]).unwrap();
            (params.not_before, params.not_after) = (date_time_ymd(from, 1, 1), date_time_ymd(until, 1, 1));
            let leaf = params.signed_by(&KeyPair::generate().unwrap(), issuer).unwrap();
            let now = Duration::from_secs(date_time_ymd(clock, 1, 1).unix_timestamp().unsigned_abs());
            let name = "a.test".try_into().unwrap();
            let outcome =
                verifier.verify_server_cert(leaf.der(), &[], &name, &[], UnixTime::since_unix_epoch(now));
            assert_eq!(outcome.is_ok(), is_accepted, "{clock} {from} {outcome:?}");
        }
    }
}
