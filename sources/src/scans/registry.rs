//! Asks a registry for an image's tags, and for one tag's digest.
//!
//! What it answers ends up in users' files, so only well-formed tags and digests are taken.

use std::collections::BTreeSet;

use oci_client::{Reference, manifest};
use pinnace_bundle::Login;
use pinnace_crds::Digest;
use reqwest::Method;
use serde::Deserialize;

use super::client::{Client, Failure};

const PAGE: usize = 1000;
const MAX_TAGS: usize = 200_000;
const MANIFEST_TYPES: [&str; 4] = [
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
];

pub(super) struct Image(Reference);

pub(super) struct Registry<'a>(Client<'a>);

#[derive(Deserialize)]
struct TagList {
    /// Null for an empty page. An answer without the key is no list at all.
    #[serde(deserialize_with = "Option::deserialize")]
    tags: Option<Vec<String>>,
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

impl<'a> Registry<'a> {
    /// One on loopback may do without TLS.
    pub(super) async fn open(image: &'a Image, login: &'a Login) -> Result<Self, String> {
        let scheme = if login.is_plain_http { "http" } else { "https" };
        let outcome = match Client::connect(&image.0, login, scheme).await {
            Err(Failure::NotTls) if image.is_on_loopback() => Client::connect(&image.0, login, "http").await,
            outcome => outcome,
        };
        outcome.map(Self).map_err(|failure| failure.to_string())
    }

    async fn page(&mut self, last: Option<&str>) -> Result<Vec<String>, Failure> {
        let mut url = self.0.url("tags/list");
        url.query_pairs_mut()
            .append_pair("n", &PAGE.to_string())
            .extend_pairs(last.map(|last| ("last", last)));
        let (_, body) = self.0.call(Method::GET, url, "application/json").await?;

        // An empty tag takes eight times as much in memory as in the answer.
        if body.iter().filter(|byte| **byte == b',').count() > MAX_TAGS {
            return Err(Failure::TooManyTags(MAX_TAGS));
        }
        let list: TagList = serde_json::from_slice(&body).map_err(|_| Failure::Garbled)?;
        Ok(list.tags.unwrap_or_default())
    }

    /// All of them or none, since part of the list could make an old tag the newest.
    pub(super) async fn tags(&mut self) -> Result<Vec<String>, String> {
        let (mut all, mut last, mut first_page) = (BTreeSet::new(), None::<String>, None);
        loop {
            let page = match self.page(last.as_deref()).await {
                Ok(page) => page,
                // One that pages by tokens of its own takes no tag to start after, and has given all unless its page was full.
                Err(Failure::Unsupported)
                    if first_page.is_some_and(|size| size < PAGE && size == all.len()) =>
                {
                    Vec::new()
                }
                Err(failure) => return Err(failure.to_string()),
            };
            // A short page need not be the last, since a registry may have a limit of its own.
            let (known, size) = (all.len(), *first_page.get_or_insert(page.len()));
            let is_repeat = last.as_ref().is_some_and(|last| page.last() == Some(last));
            last = page.last().cloned();
            all.extend(page);
            if all.len() > MAX_TAGS {
                return Err(Failure::TooManyTags(MAX_TAGS).to_string());
            } else if is_repeat && size == PAGE {
                return Err(format!(
                    "the registry gives the same {PAGE} tags for each page, so the rest cannot be listed"
                ));
            } else if all.len() == known {
                return Ok(all.into_iter().filter(|tag| is_tag(tag)).collect());
            }
        }
    }

    pub(super) async fn digest(&mut self, tag: &str) -> Result<String, String> {
        match self.manifest_digest(tag).await {
            Ok(digest) if is_digest(&digest) => Ok(digest),
            Ok(_) => Err(format!("the registry gives no proper digest for the tag {tag}")),
            Err(failure) => Err(format!("the tag {tag}: {failure}")),
        }
    }

    /// Registries count a download of a manifest against their limits, so that is the second choice.
    async fn manifest_digest(&mut self, tag: &str) -> Result<String, Failure> {
        let url = self.0.url(&format!("manifests/{tag}"));
        let accept = MANIFEST_TYPES.join(", ");

        if let Ok((headers, _)) = self.0.call(Method::HEAD, url.clone(), &accept).await
            && let Some(digest) = headers.get("docker-content-digest")
        {
            return Ok(digest.to_str().unwrap_or_default().into());
        }

        let (_, manifest) = self.0.call(Method::GET, url, &accept).await?;
        Ok(format!("sha256:{}", Digest::of(manifest)))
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
