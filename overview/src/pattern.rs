//! What one error has in common on all the clusters that have it.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Kubernetes makes the ends of names from these.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";

/// Addresses, counts, times, IDs and generated names. A name such as `s3` or `oauth2` is none of these.
fn varies(word: &str) -> bool {
    let is_http_error = word.len() == 3 && word.parse().is_ok_and(|code: u16| (400..600).contains(&code));
    let is_generated = matches!(word.len(), 5 | 8..=10) && word.chars().all(|c| GENERATED.contains(c));
    let is_number = word.starts_with(|c: char| c.is_ascii_digit())
        || word.matches(|c: char| c.is_ascii_digit()).count() > 1;
    is_number && !is_http_error || is_generated
}

fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect()
}

/// Messages that differ only in what varies between clusters, their own names included, have the same.
pub(crate) fn pattern(state: impl Hash, message: &str, own_names: [&str; 2]) -> u64 {
    let (all, names, mut hasher) = (words(message), own_names.map(words), DefaultHasher::new());
    state.hash(&mut hasher);
    let mut rest = all.as_slice();
    while let Some((word, after)) = rest.split_first() {
        let past_name =
            names.iter().filter(|name| !name.is_empty()).find_map(|name| rest.strip_prefix(name.as_slice()));
        if past_name.is_none() && !varies(word) {
            word.hash(&mut hasher);
        }
        rest = past_name.unwrap_or(after);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_cause_has_one_pattern_and_two_causes_have_two() {
        let is_same =
            |one: &str, other: &str| pattern((), one, ["c1", "oslo"]) == pattern((), other, ["c2", "lund"]);
        for (one, other) in [
            ("dial tcp 10.0.0.1:443: i/o timeout", "dial tcp 10.43.7.120:443: i/o timeout"),
            (
                "Pod shop/web-7d9f8c6b5-x2qzt: 0 of 3 are available",
                "Pod shop/web-5c8d7bcdf-kkqzt: 1 of 12 are available",
            ),
            ("Pod a/logs-x2qzt failed", "Pod a/logs-bcdfg failed"),
            (
                "Secret tls-oslo for oslo.example.com is missing",
                "Secret tls-lund for lund.example.com is missing",
            ),
            ("since 2026-12-01T10:00:00Z", "since 2026-12-29T08:15:07Z"),
        ] {
            assert!(is_same(one, other), "{one}");
        }
        for (one, other) in [
            ("HTTP 403", "HTTP 500"),
            ("secret \"s3-creds\" not found", "secret \"oauth2-creds\" not found"),
            ("Pod web-7d9f8c6b5-x2qzt", "Pod till-7d9f8c6b5-x2qzt"),
            ("dial tcp 10.0.0.1:443: i/o timeout", "dial tcp 10.0.0.1:443: connection refused"),
            ("Deployment shop/web: not available", "Deployment shop/till: not available"),
            ("Secret osloer is missing", "Secret lunder is missing"),
        ] {
            assert!(!is_same(one, other), "{one}");
        }
    }
}
