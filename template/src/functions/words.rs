//! Functions that change the case of letters.

use super::Function;
use super::args::ok;

pub const TABLE: &[Function] = &[
    ("upper", 1..=1, |a| ok(a.str(0)?.chars().map(upper).collect::<String>())),
    ("lower", 1..=1, |a| ok(a.str(0)?.chars().map(lower).collect::<String>())),
    ("title", 1..=1, |a| ok(title(a.str(0)?))),
    ("untitle", 1..=1, |a| ok(change_initials(a.str(0)?, char::is_whitespace, lower))),
    ("snakecase", 1..=1, |a| ok(separate(a.str(0)?, '_'))),
    ("kebabcase", 1..=1, |a| ok(separate(a.str(0)?, '-'))),
    ("camelcase", 1..=1, |a| ok(camel(a.str(0)?))),
];

/// Go maps one character to one, so `ß` stays.
fn upper(c: char) -> char {
    let mut mapped = c.to_uppercase();
    if mapped.len() == 1 { mapped.next().unwrap_or(c) } else { c }
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub fn title(text: &str) -> String {
    change_initials(text, |c| c.is_whitespace() || (c.is_ascii() && !c.is_alphanumeric() && c != '_'), upper)
}

fn change_initials(text: &str, separates: fn(char) -> bool, change: fn(char) -> char) -> String {
    let before = [' '].into_iter().chain(text.chars());
    before.zip(text.chars()).map(|(before, c)| if separates(before) { change(c) } else { c }).collect()
}

fn connects(c: char) -> bool {
    matches!(c, '-' | '_') || c.is_whitespace()
}

/// Digits stay with the word before them, unless small letters follow: `ec2_instance`, `http_2xx`.
fn separate(text: &str, separator: char) -> String {
    let (mut out, mut before, mut in_number, mut in_marks) = (String::new(), ' ', false, false);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let starts_word = if c.is_uppercase() {
            !before.is_uppercase() || chars.as_str().starts_with(char::is_lowercase)
        } else {
            let small_after =
                || chars.as_str().trim_start_matches(char::is_numeric).starts_with(char::is_lowercase);
            c.is_numeric() && !in_number && small_after()
        };
        let symbol = |c: char| "$+<=>^`|~".contains(c);
        let at_symbol = (symbol(c) && before.is_alphanumeric()) || (symbol(before) && c.is_alphanumeric());
        if at_symbol || (starts_word && before.is_alphanumeric()) {
            out.push(separator);
        }
        // A dash or underscore that continues punctuation is part of it.
        in_marks = r##"!"#%&'()*,./:;?@[\]{}"##.contains(c) || (in_marks && matches!(c, '-' | '_'));
        out.push(if connects(c) && !in_marks { separator } else { lower(c) });
        (before, in_number) = (c, c.is_numeric() || (in_number && c.is_lowercase()));
    }
    out
}

/// A word swallows one connector before it, and keeps only the first of the capitals it opens with.
fn camel(text: &str) -> String {
    let (mut out, mut before, mut started, mut in_capitals) = (String::new(), ' ', false, false);
    for c in text.chars() {
        if connects(before) && !connects(c) {
            if started {
                out.pop();
            }
            (started, in_capitals) = (true, c.is_uppercase());
            out.push(upper(c));
        } else {
            in_capitals &= c.is_uppercase();
            out.push(if in_capitals { lower(c) } else { c });
        }
        before = c;
    }
    out
}
