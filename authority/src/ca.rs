//! The CA in use, the one that is to follow it, and what agents are told to trust. It does no I/O.

use std::time::Duration;

use pinnace_crds::Digest;
use pinnace_protocol::{Trust, certificates};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, date_time_ymd,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Each costs every handshake about 450 bytes.
const MAX_BRIDGES: usize = 3;

/// Certificates and keys are PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    current: Ca,
    next: Option<Ca>,
    /// Each CA as signed by the one before it, the newest first. They go with the server's certificate,
    /// so that a box which has slept through a switch still connects, and then learns of it.
    bridges: Vec<String>,
    /// The user's own CAs.
    own: String,
    retired: Vec<Digest>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Ca {
    name: String,
    key: String,
    certificate: String,
}

/// Valid from 1970, for clocks that have fallen back.
fn params(name: &str, hosts: &[String]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = date_time_ymd(1970, 1, 1);
    Ok(params)
}

fn ca_params(name: &str) -> Result<CertificateParams> {
    let mut params = params(name, &[])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(params)
}

fn digests(pem: &str) -> Vec<Digest> {
    certificates(pem).unwrap_or_default().iter().map(Digest::of).collect()
}

/// P-256, since a handshake with P-384 takes several times the work, and a whole fleet may shake hands at once.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

impl Ca {
    fn new() -> Result<Self> {
        let key = new_key()?;
        let name = format!("Pinnace CA {}", Digest::of(key.der_bytes()).short(8));
        Ok(Self { certificate: ca_params(&name)?.self_signed(&key)?.pem(), key: key.serialize_pem(), name })
    }

    fn sign(&self, mut params: CertificateParams, key: &KeyPair) -> Result<String> {
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &Issuer::new(ca_params(&self.name)?, KeyPair::from_pem(&self.key)?))?.pem())
    }

    fn fingerprint(&self) -> String {
        digests(&self.certificate).iter().map(Digest::fingerprint).collect()
    }
}

impl Authority {
    pub(crate) fn new() -> Result<Self> {
        Ca::new().map(Self::of)
    }

    /// That format kept the one CA under two keys.
    pub(crate) fn of_format_2(key: String, certificate: String) -> Self {
        Self::of(Ca { name: "Pinnace CA".into(), key, certificate })
    }

    fn of(current: Ca) -> Self {
        Self { current, next: None, bridges: Vec::new(), own: String::new(), retired: Vec::new() }
    }

    /// Our own CAs alone.
    pub fn roots(&self) -> String {
        self.next.iter().fold(self.current.certificate.clone(), |all, next| all + &next.certificate)
    }

    pub fn trust(&self) -> Trust {
        Trust { ca: self.roots() + &self.own, retired: self.retired.clone() }
    }

    /// Of the CA in use, of the next one, and of the user's own.
    pub fn fingerprints(&self) -> (String, Option<String>, Vec<String>) {
        let own = digests(&self.own).iter().map(Digest::fingerprint).collect();
        (self.current.fingerprint(), self.next.as_ref().map(Ca::fingerprint), own)
    }

    /// Makes the next CA, unless there is one.
    pub fn prepare(&mut self) -> Result<()> {
        self.next = Some(self.next.clone().map_or_else(Ca::new, Ok)?);
        Ok(())
    }

    pub fn cancel(&mut self) {
        self.change(|authority| authority.next = None);
    }

    /// Puts the next CA to use, and forgets the key of the old one. Returns false if none is prepared.
    pub fn switch(&mut self) -> Result<bool> {
        let Some(next) = self.next.clone() else { return Ok(false) };
        self.bridges.insert(0, self.current.sign(ca_params(&next.name)?, &KeyPair::from_pem(&next.key)?)?);
        self.bridges.truncate(MAX_BRIDGES);
        self.change(|authority| (authority.current, authority.next) = (next, None));
        Ok(true)
    }

    pub(crate) fn announce_also(&mut self, own: &str) {
        self.change(|authority| authority.own = own.into());
    }

    /// What leaves the announcement is retired, until it comes back.
    fn change(&mut self, edit: impl FnOnce(&mut Self)) {
        let before = digests(&self.trust().ca);
        edit(self);
        let after = digests(&self.trust().ca);
        self.retired.extend(before);
        self.retired.retain(|digest| !after.contains(digest));
    }

    /// A server's certificate, which ends `until` after the start of 1970.
    pub(crate) fn issue(&self, hosts: &[String], until: Duration) -> Result<CertifiedKey> {
        let mut params = params("Pinnace upstream", hosts)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let latest = (params.not_after - params.not_before).unsigned_abs();
        params.not_after = params.not_before + until.min(latest);
        let key = new_key()?;
        let chain = self.current.sign(params, &key)? + &self.bridges.concat();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        Ok(CertifiedKey::from_der(certificates(&chain).unwrap_or_default(), key, &provider)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::own::verify;

    #[test]
    fn each_of_the_last_cas_vouches_for_the_server_and_is_retired() {
        let (mut authority, mut history) = (Authority::new().unwrap(), Vec::new());
        assert!(!authority.switch().unwrap());
        for _ in 0..4 {
            history.push(authority.roots());
            authority.prepare().unwrap();
            assert_eq!(digests(&authority.trust().ca).len(), 2);
            assert!(authority.switch().unwrap());
        }
        assert_eq!(authority.trust().retired, digests(&history.concat()));
        history.push(authority.roots());
        let served = authority.issue(&["a.test".into()], Duration::MAX).unwrap();
        let accepted: Vec<_> = history.iter().map(|ca| verify(&served, ca, "a.test").is_ok()).collect();
        assert_eq!(accepted, [false, true, true, true, true]);
    }

    #[test]
    fn a_users_ca_that_returns_is_no_longer_retired() {
        let (mut authority, own) = (Authority::new().unwrap(), Authority::new().unwrap().roots());
        for (announced, retired) in [(own.as_str(), ""), ("", &own), ("", &own), (&own, "")] {
            authority.announce_also(announced);
            assert_eq!(authority.trust().retired, digests(retired));
        }
    }
}
