//! Which CAs an agent trusts, and how that set follows the upstream's.

use pinnace_crds::Digest;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

/// The CAs that an upstream announces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trust {
    /// PEM.
    pub ca: String,
    /// The digests of those that it once announced. An agent drops these, also from its values file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<Digest>,
}

/// None unless all the certificates in the text can be read.
pub fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().ok()
}

impl Trust {
    pub fn tag(&self) -> String {
        Digest::of(serde_json::to_vec(self).unwrap_or_default()).fingerprint()
    }

    /// All that an agent with these CAs in its values file trusts. A CA of the site's own stays.
    pub(crate) fn roots(&self, own: &str) -> Option<Vec<CertificateDer<'static>>> {
        let mut roots = certificates(own)?;
        roots.retain(|root| !self.retired.contains(&Digest::of(root)));
        for root in certificates(&self.ca)? {
            if !roots.contains(&root) {
                roots.push(root);
            }
        }
        Some(roots)
    }

    /// With the newer one's CAs added, and none dropped.
    pub(crate) fn widened(&self, newer: &Self) -> Self {
        Self { ca: format!("{}\n{}", self.ca, newer.ca), retired: self.retired.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pem(body: &str) -> String {
        format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
    }

    #[test]
    fn a_retired_ca_leaves_and_the_sites_own_stays() {
        let [old, own, new] = ["AAAA", "BBBB", "CCCC"].map(pem);
        let trust = Trust { ca: new.clone(), retired: vec![Digest::of(&certificates(&old).unwrap()[0])] };
        let values = old.clone() + &own;
        assert_eq!(trust.roots(&values), certificates(&(own.clone() + &new)));
        assert_eq!(Trust::default().widened(&trust).roots(&values), certificates(&(values + &new)));
    }
}
