//! Matches paths against the patterns of `.Files.Glob` and `.helmignore`, without backtracking.

use std::collections::BTreeSet;
use std::str::Chars;

/// The lengths of a path's beginnings that the pattern has matched so far.
type Ends = BTreeSet<usize>;

/// A pattern may have `*`, `**`, `?`, `[a-z]`, `[!a-z]` and `{a,b}`. Only `**` passes a slash.
pub(super) fn matches(pattern: &str, path: &str) -> bool {
    let path: Vec<char> = path.chars().collect();
    let mut pattern = pattern.chars();
    let mut ends = Ends::from([0]);
    // For each open brace: where its alternatives start, and where the finished ones end.
    let mut braces: Vec<(Ends, Ends)> = Vec::new();

    while let Some(next) = pattern.next() {
        match next {
            '{' => braces.push((ends.clone(), Ends::new())),
            ',' if let Some((starts, finished)) = braces.last_mut() => {
                finished.append(&mut ends);
                ends.clone_from(starts);
            }
            '}' if let Some((_, finished)) = braces.last_mut() => {
                ends.append(finished);
                braces.pop();
            }
            '*' => {
                let passes_slashes = pattern.as_str().starts_with('*');
                ends = repeat(&path, &ends, |c| passes_slashes || c != '/');
            }
            '?' => ends = step(&path, &ends, |c| c != '/'),
            '[' => ends = step(&path, &ends, read_class(&mut pattern)),
            '\\' => {
                let escaped = pattern.next();
                ends = step(&path, &ends, |c| Some(c) == escaped);
            }
            _ => ends = step(&path, &ends, |c| c == next),
        }

        if ends.is_empty() && braces.is_empty() {
            return false;
        }
    }
    ends.contains(&path.len())
}

fn step(path: &[char], ends: &Ends, accepts: impl Fn(char) -> bool) -> Ends {
    ends.iter().filter(|end| path.get(**end).is_some_and(|c| accepts(*c))).map(|end| end + 1).collect()
}

fn repeat(path: &[char], ends: &Ends, accepts: impl Fn(char) -> bool) -> Ends {
    let mut ends = ends.clone();
    for (index, c) in path.iter().enumerate() {
        if ends.contains(&index) && accepts(*c) {
            ends.insert(index + 1);
        }
    }
    ends
}

/// Reads up to the closing bracket.
fn read_class(pattern: &mut Chars<'_>) -> impl Fn(char) -> bool + use<> {
    let mut members: Vec<char> = pattern.take_while(|c| *c != ']').collect();
    let is_negated = matches!(members.first(), Some('!' | '^'));
    if is_negated {
        members.remove(0);
    }

    move |c| {
        let is_in_range = |three: &[char]| matches!(three, [low, '-', high] if (*low..=*high).contains(&c));
        (members.contains(&c) || members.windows(3).any(is_in_range)) != is_negated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_whole_path() {
        for (pattern, matching, other) in [
            ("*.conf", "a.conf", "lab/a.conf"),
            ("**.conf", "lab/x/a.conf", "lab/a.config"),
            ("{files,conf/{a,b}}/*.yaml", "conf/b/é.yaml", "lab/a.yaml"),
            ("a?[0-9][!x]", "ab1y", "ab1x"),
            (r"a\*,}", "a*,}", "ab,}"),
        ] {
            assert!(matches(pattern, matching) && !matches(pattern, other), "{pattern}");
        }
    }
}
