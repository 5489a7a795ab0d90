//! Valid names, and the names that are derived from others.

use md5::{Digest as _, Md5};

use crate::Digest;

/// At most 63 lowercase letters, digits and inner dashes.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_segment(name)
}

/// At most 253 characters, in dot-separated segments.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_segment)
}

/// A Bundle's name becomes the value of labels. The error is the rule that it breaks.
pub fn check_bundle(name: &str) -> Result<(), &'static str> {
    let is_valid = name.len() <= 63 && is_subdomain(name);
    is_valid.then_some(()).ok_or("must be 1 to 63 lowercase letters, digits, and inner dashes and dots")
}

fn is_segment(text: &str) -> bool {
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(|c| is_edge(c) || c == '-')
}

fn is_edge(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

/// Shortens a name to the 63 characters of a label, keeping it distinct with a hash.
pub fn fit(name: &str) -> String {
    if name.len() <= 63 {
        return name.to_owned();
    }
    let mut head: String = name.chars().take(57).collect();
    if !head.ends_with(is_edge) {
        head.pop();
    }
    let digits = 62usize.saturating_sub(head.len());
    format!("{head}-{}", Digest::of(name).short(digits))
}

/// Fleet's name for the bundle at a path such as `repo/apps/shop`. It is a valid Helm release name too.
pub fn bundle(path: &str) -> String {
    let md5 =
        |text: &str, digits: usize| hex::encode(Md5::digest(text)).chars().take(digits).collect::<String>();
    let mut name = path.replace('/', "-");
    if name.contains(|c| !is_edge(c) && c != '-') {
        name = format!("{name}-{}", md5(&name, 8)).to_lowercase();
    }
    name = name.split(|c| !is_edge(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if let Some(head) = name.get(..47).filter(|_| name.len() > 53) {
        name = format!("{}-{}", head.trim_end_matches('-'), md5(&name, 5));
    }
    if name.is_empty() { md5(path, 24) } else { name }
}

/// The name of a bundle's release. `own` is its `helm.releaseName`, which may be empty.
pub fn release(own: &str, bundle_name: &str) -> String {
    if own.is_empty() { bundle(bundle_name) } else { own.into() }
}

/// The name of a Cluster that was created by enrolment.
pub fn cluster(client_id: &str) -> String {
    format!("cluster-{}", short_hash(client_id))
}

/// The ClusterRegistration that records the grant of a client ID.
pub fn registration(client_id: &str) -> String {
    format!("request-{}", Digest::of(client_id).short(12))
}

/// The ClusterRegistration of a request that waits. Whatever an approval would grant is part of the name,
/// so a caller cannot change that after an operator has looked.
pub fn pending(terms: &str) -> String {
    format!("pending-{}", Digest::of(terms).short(16))
}

/// The namespace that shows a Cluster's BundleDeployments.
pub fn cluster_home(namespace: &str, name: &str) -> String {
    fit(&format!("cluster-{namespace}-{name}-{}", short_hash(&format!("{namespace}::{name}"))))
}

pub fn content(digest: Digest) -> String {
    format!("s-{}", digest.short(61))
}

fn short_hash(text: &str) -> String {
    Digest::of(text.as_bytes().get(..100).unwrap_or(text.as_bytes())).short(12)
}

/// The error is the rule.
pub fn check_client_id(id: &str) -> Result<(), &'static str> {
    let is_sound = (1..=253).contains(&id.len()) && !id.contains(char::is_control);
    is_sound.then_some(()).ok_or("must be 1 to 253 bytes of printable text")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_names_equal_fleets() {
        assert_eq!(cluster("abc"), "cluster-ba7816bf8f01");
        assert_eq!(cluster_home("fleet-local", "local"), "cluster-fleet-local-local-1a3d67d0a899");
    }

    #[test]
    fn bundle_names_equal_fleets() {
        for (path, expected) in [
            ("repo/apps/shop", "repo-apps-shop"),
            ("repo/My_App", "repo-my-app-cbd268eb"),
            ("repo/a--b-", "repo-a-b"),
            ("repo/v1.2", "repo-v1-2-347ab7fc"),
            (&"a".repeat(53), &"a".repeat(53)),
            (&"a".repeat(54), &format!("{}-eced9", "a".repeat(47))),
            (&format!("{}/{}", "a".repeat(46), "b".repeat(9)), &format!("{}-a5775", "a".repeat(46))),
            ("--", "cfab1ba8c67c7c838db98d66"),
        ] {
            assert_eq!(bundle(path), expected);
        }
    }

    #[test]
    fn long_names_stay_valid_and_distinct() {
        for stem in ["a".repeat(70), format!("{}-{}", "a".repeat(56), "b".repeat(20))] {
            let (one, two) = (fit(&format!("{stem}1")), fit(&format!("{stem}2")));
            assert!(is_dns_label(&one) && one.len() == 63, "{one}");
            assert_ne!(one, two);
        }
    }
}
