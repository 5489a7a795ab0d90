//! Whether one word is likely to be a slip for another.
//!
//! These are stricter than the rule for hints, `schema::nearest`, since a match here refuses a version.

use strsim::osa_distance;

/// Longer words are compared by their start.
const MAX_CHARS: usize = 128;

/// Without case and separators, so that `default_namespace` is `defaultNamespace`.
pub(super) fn fold(word: &str) -> String {
    let letters = word.chars().filter(|c| !matches!(c, '-' | '_') && !c.is_whitespace());
    letters.take(MAX_CHARS).flat_map(char::to_lowercase).collect()
}

pub(super) fn distance(a: &str, b: &str) -> usize {
    osa_distance(&fold(a), &fold(b))
}

/// For a `known` word that Pinnace or a tool has chosen. The longer it is, the more letters may be wrong.
pub(crate) fn is_near(word: &str, known: &str) -> bool {
    let allowed = match known.len() {
        0..8 => 1,
        8..16 => 2,
        _ => 3,
    };
    word != known && distance(word, known) <= allowed
}

/// For a `known` name that users have chosen. Those come in series, so `site-2` is no slip for `site-1`.
pub(crate) fn is_mistyped(name: &str, known: &str) -> bool {
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    letters(name) != letters(known) && is_a_keystroke_from(name, known)
}

/// Digits count too. This is for names that can be looked up, so that the next of a series is told from a slip.
pub(super) fn is_a_keystroke_from(name: &str, known: &str) -> bool {
    known.len() > 1 && name != known && distance(name, known) <= 1
}

/// The same letters, in another order or case.
pub(super) fn is_jumbled(name: &str, known: &str) -> bool {
    let sorted = |name: &str| {
        let mut letters = Vec::from_iter(fold(name).chars());
        letters.sort_unstable();
        letters
    };
    is_mistyped(name, known) && sorted(name) == sorted(known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_words_are_not_near() {
        assert!(is_near("defaultNamspace", "defaultNamespace"));
        assert!(is_near("keep_resources", "keepResources"));
        for known in ["defaultNamespace", "createNamespace", "deleteNamespace", "namespace"] {
            assert!(!is_near("targetNamespace", known), "{known}");
        }
    }

    #[test]
    fn names_of_a_series_are_not_mistyped() {
        assert!(is_jumbled("prdo", "prod") && is_jumbled("Prod", "prod") && is_mistyped("pr0d", "prod"));
        assert!(
            !is_mistyped("site-2", "site-1") && !is_mistyped("prod2", "prod") && !is_mistyped("us", "eu")
        );
        assert!(is_mistyped("site-b", "site-a") && !is_jumbled("site-b", "site-a"));
    }
}
