//! Asks a registry for an image's tags, and for one tag's digest.
//!
//! What it answers ends up in users' files, so only well-formed tags and digests are taken.

use std::collections::BTreeSet;
use std::time::Duration;

use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Failure, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use pinnace_bundle::Login;

const PAGE: usize = 1000;
const MAX_TAGS: usize = 200_000;
const SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Image(Reference);

pub(super) struct Registry<'a> {
    image: &'a Reference,
    client: Client,
    auth: RegistryAuth,
}

impl Image {
    /// A tag or a digest in it is left out.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let why = |_| format!("{text:?} is not the name of an image, such as registry.example.com/team/app");
        text.trim().parse().map(Self).map_err(why)
    }

    /// As Fleet spells it, so that moving in rewrites nothing.
    pub(super) fn canonical_name(&self) -> String {
        format!("{}/{}", self.0.resolve_registry(), self.0.repository())
    }

    fn is_on_loopback(&self) -> bool {
        let host = self.0.registry().split(':').next().unwrap_or_default();
        host == "localhost" || host.parse::<std::net::Ipv4Addr>().is_ok_and(|address| address.is_loopback())
    }
}

fn is_tag(text: &str) -> bool {
    let is_inner = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    text.len() <= 128 && text.starts_with(|c| is_inner(c) && !".-".contains(c)) && text.chars().all(is_inner)
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(method, hex)| {
        matches!((method, hex.len()), ("sha256", 64) | ("sha512", 128))
            && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// It quotes no answer, since a server may echo the login.
fn explain(failure: &Failure) -> String {
    const LOGIN: &str = "the registry refuses access; check the image's name, and the login in secretRef";
    match failure {
        Failure::AuthenticationFailure(_)
        | Failure::UnauthorizedError { .. }
        | Failure::ServerError { code: 403, .. } => LOGIN.into(),
        Failure::ServerError { code, .. } => format!("the registry answers with HTTP {code}"),
        Failure::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
            Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => LOGIN.into(),
            Some(OciErrorCode::NameUnknown | OciErrorCode::NotFound) => {
                "the registry has no such image".into()
            }
            Some(OciErrorCode::Toomanyrequests) => {
                "the registry asks for fewer requests; raise interval".into()
            }
            Some(OciErrorCode::Other(_)) | None => "the registry refuses the request".into(),
            Some(code) => format!("the registry answers {code:?}"),
        },
        Failure::RequestError(error) => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            let remedy = match () {
                () if cause.contains("UnknownIssuer") => "; put its CA in the Secret of secretRef, as ca.crt",
                () if is_not_tls(failure) => {
                    "; for one without TLS, put basicHTTP=true in the Secret of secretRef"
                }
                () => "",
            };
            format!("cannot reach the registry: {cause}{remedy}")
        }
        _ => "the answer is not a registry's".into(),
    }
}

fn is_not_tls(failure: &Failure) -> bool {
    matches!(failure, Failure::RequestError(error) if format!("{error:?}").contains("InvalidMessage"))
}

/// The server has understood the request, and does not take it.
fn is_unsupported(failure: &Failure) -> bool {
    match failure {
        Failure::ServerError { code, .. } => matches!(code, 400 | 405),
        Failure::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|error| error.code == OciErrorCode::Unsupported)
        }
        _ => false,
    }
}

impl<'a> Registry<'a> {
    /// One on loopback may do without TLS.
    pub(super) async fn open(image: &'a Image, login: &Login) -> Result<Self, String> {
        let outcome = match Self::connect(&image.0, login, login.is_plain_http).await {
            Err(failure) if is_not_tls(&failure) && image.is_on_loopback() => {
                Self::connect(&image.0, login, true).await
            }
            outcome => outcome,
        };
        outcome.map_err(|failure| explain(&failure))
    }

    async fn connect(image: &'a Reference, login: &Login, is_plain: bool) -> Result<Self, Failure> {
        const END: &str = "-----END CERTIFICATE-----";
        let roots = login.ca.split_inclusive(END).filter(|pem| pem.ends_with(END));
        let client = Client::try_from(ClientConfig {
            protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            accept_invalid_certificates: login.is_unverified,
            extra_root_certificates: roots
                .map(|pem| Certificate { encoding: CertificateEncoding::Pem, data: pem.trim().into() })
                .collect(),
            connect_timeout: Some(SILENCE),
            read_timeout: Some(SILENCE),
            user_agent: "pinnace",
            ..ClientConfig::default()
        })?;
        let auth = match login.password.is_empty() {
            true => RegistryAuth::Anonymous,
            false => RegistryAuth::Basic(login.username.clone(), login.password.clone()),
        };
        client.auth(image, &auth, RegistryOperation::Pull).await?;
        Ok(Self { image, client, auth })
    }

    /// All of them or none, since part of the list could make an old tag the newest.
    pub(super) async fn tags(&self) -> Result<Vec<String>, String> {
        let (mut all, mut last, mut first_page) = (BTreeSet::new(), None::<String>, None);
        loop {
            let page = match self.client.list_tags(self.image, &self.auth, Some(PAGE), last.as_deref()).await
            {
                Ok(page) => page.tags,
                // One that pages by tokens of its own takes no tag to start after, and has given all unless its page was full.
                Err(failure)
                    if is_unsupported(&failure)
                        && first_page.is_some_and(|size| size < PAGE && size == all.len()) =>
                {
                    Vec::new()
                }
                Err(failure) => return Err(explain(&failure)),
            };
            // A short page need not be the last, since a registry may have a limit of its own.
            let (known, size) = (all.len(), *first_page.get_or_insert(page.len()));
            let is_repeat = last.as_ref().is_some_and(|last| page.last() == Some(last));
            last = page.last().cloned();
            all.extend(page);
            if all.len() > MAX_TAGS {
                return Err(format!("the image has more than {MAX_TAGS} tags"));
            } else if is_repeat && size == PAGE {
                return Err(format!(
                    "the registry gives the same {PAGE} tags for each page, so the rest cannot be listed"
                ));
            } else if all.len() == known {
                return Ok(all.into_iter().filter(|tag| is_tag(tag)).collect());
            }
        }
    }

    pub(super) async fn digest(&self, tag: &str) -> Result<String, String> {
        let tagged =
            Reference::with_tag(self.image.registry().into(), self.image.repository().into(), tag.into());
        match self.client.fetch_manifest_digest(&tagged, &self.auth).await {
            Ok(digest) if is_digest(&digest) => Ok(digest),
            Ok(_) => Err(format!("the registry gives no proper digest for the tag {tag}")),
            Err(failure) => Err(format!("the tag {tag}: {}", explain(&failure))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spelt_as_fleet_spells_them() {
        for (given, canonical) in [
            ("nginx", "index.docker.io/library/nginx"),
            ("docker.io/rancher/fleet:v1", "index.docker.io/rancher/fleet"),
            (" localhost:5000/a/b\n", "localhost:5000/a/b"),
        ] {
            assert_eq!(Image::parse(given).unwrap().canonical_name(), canonical);
        }
    }

    #[test]
    fn nothing_but_a_tag_or_a_digest_is_taken_from_a_registry() {
        assert!(is_tag("v1.2_a-b") && is_digest(&format!("sha256:{}", "0a".repeat(32))));
        for text in ["", "-a", "9\nkind: Secret", "a b", "${x}", "sha256:0a", &"a".repeat(129)] {
            assert!(!is_tag(text) && !is_digest(text), "{text}");
        }
    }
}
