//! Finds a secret in text that has it encoded: in a URL, in JSON, in XML, in base64 or in hexadecimal.
//!
//! The text is decoded rather than the secret encoded, since no two encoders escape the same characters.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use percent_encoding::percent_decode_str;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::items;

/// Shorter values would match ordinary words, and make poor secrets.
pub const SHORTEST_SECRET: usize = 4;
/// How many encodings may lie over one another, as in base64 of JSON with a URL.
const MAX_LAYERS: usize = 3;
/// Beyond this much decoded text, further text is searched only as it is.
const MAX_DECODED_BYTES: usize = 4 << 20;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    general_purpose::NO_PAD.with_decode_allow_trailing_bits(true),
);

/// Some texts, and all that they read as once they are decoded.
#[derive(Default)]
pub struct Readings<'a> {
    texts: BTreeSet<Cow<'a, str>>,
    decoded_bytes: usize,
}

impl<'a> Readings<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut readings = Self::default();
        readings.add(text.into(), MAX_LAYERS);
        readings
    }

    /// Adds each key and string in the value.
    pub fn add_value(&mut self, value: &'a Value) {
        if let Value::String(text) = value {
            self.add(text.into(), MAX_LAYERS);
        }
        for item in items(value) {
            self.add_value(item);
        }
        for (key, child) in value.as_object().into_iter().flatten() {
            self.add(key.into(), MAX_LAYERS);
            self.add_value(child);
        }
    }

    fn add(&mut self, text: Cow<'a, str>, layers: usize) {
        if text.len() < SHORTEST_SECRET || self.texts.contains(&text) {
            return;
        }
        let may_decode = layers > 0 && self.decoded_bytes + text.len() <= MAX_DECODED_BYTES;
        let decoded = if may_decode { decodings(&text) } else { Vec::new() };
        self.texts.insert(text);

        self.decoded_bytes += decoded.iter().map(String::len).sum::<usize>();
        for text in decoded {
            self.add(text.into(), layers - 1);
        }
    }

    pub fn contain(&self, secret: &str) -> bool {
        secret.len() >= SHORTEST_SECRET && self.texts.iter().any(|text| text.contains(secret))
    }

    /// Whether any is a URL with a password, as in `postgres://shop:secret@db`.
    pub fn have_login(&self) -> bool {
        let has_password = |rest: &str| {
            let authority = rest.split(['/', '?', '#', ' ', '\n', '"']).next().unwrap_or_default();
            let password = authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
            // `$(NAME)` and `{name}` only stand for one.
            password
                .is_some_and(|(_, password)| !password.is_empty() && !password.starts_with(['$', '{', '<']))
        };
        self.texts.iter().any(|text| text.split("://").skip(1).any(has_password))
    }
}

/// The text with one layer of each encoding taken off.
fn decodings(text: &str) -> Vec<String> {
    let unquote = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut decoded = vec![from_base64(text), from_hexadecimal(text)];
    if text.contains('%') {
        decoded.push(unquote(text));
    }
    // A form has `+` for a space.
    if text.contains('+') {
        decoded.push(unquote(&text.replace('+', " ")));
    }
    if text.contains('\\') {
        decoded.push(without_backslashes(text));
    }
    if text.contains('&') {
        decoded.push(without_entities(text));
    }
    // YAML and SQL double a quote.
    if text.contains("''") {
        decoded.push(text.replace("''", "'"));
    }
    decoded.retain(|other| other != text);
    decoded
}

/// The escapes of JSON, Go, a shell or a regular expression.
fn without_backslashes(text: &str) -> String {
    static ESCAPE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\\(u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|.)").ok());
    replace(&ESCAPE, text, |escape| match escape {
        "n" => Some('\n'),
        "r" => Some('\r'),
        "t" => Some('\t'),
        _ if escape.chars().count() == 1 => escape.chars().next(),
        _ => character(escape.get(1..)?, 16),
    })
}

fn without_entities(text: &str) -> String {
    static ENTITY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"&(#?\w{1,8});").ok());
    replace(&ENTITY, text, |entity| match entity {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => match entity.strip_prefix("#x") {
            Some(digits) => character(digits, 16),
            None => character(entity.strip_prefix('#')?, 10),
        },
    })
}

/// Replaces each match by the character that its one group stands for.
fn replace(pattern: &Option<Regex>, text: &str, meaning: fn(&str) -> Option<char>) -> String {
    let Some(pattern) = pattern else { return text.into() };
    let decode = |found: &Captures| meaning(&found[1]).map_or_else(|| found[0].to_owned(), String::from);
    pattern.replace_all(text, decode).into_owned()
}

fn character(digits: &str, radix: u32) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}

/// Either alphabet, also over several lines. Other text may come right before it, so each alignment is tried.
fn from_base64(text: &str) -> String {
    let mut decoded = String::new();
    for run in text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/-_\n".contains(c)) {
        let run = run.replace('-', "+").replace('_', "/").replace('\n', "");
        for digits in (0..4).filter_map(|start| run.get(start..)) {
            let whole = digits.len() - usize::from(digits.len() % 4 == 1);
            push_legible(&BASE64.decode(&digits[..whole]).unwrap_or_default(), &mut decoded);
        }
    }
    decoded
}

fn from_hexadecimal(text: &str) -> String {
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let mut decoded = String::new();
    for run in text.split(|c: char| !c.is_ascii_hexdigit()).filter(|run| run.len() >= 2 * SHORTEST_SECRET) {
        for digits in (0..2).filter_map(|start| run.as_bytes().get(start..)) {
            push_legible(&Vec::from_iter(digits.chunks(2).filter_map(byte)), &mut decoded);
        }
    }
    decoded
}

/// Keeps the stretches that are text. What was not encoded at all has next to none.
fn push_legible(bytes: &[u8], decoded: &mut String) {
    for chunk in bytes.utf8_chunks() {
        let stretches = chunk.valid().split(|c: char| c.is_control() && !c.is_whitespace());
        for stretch in stretches.filter(|stretch| stretch.len() >= SHORTEST_SECRET) {
            decoded.push_str(stretch);
            decoded.push('\0');
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

    use super::*;

    const PASSWORD: &str = "k7/Qu ince+M&'=p@ss?>";

    #[test]
    fn a_secret_is_found_under_each_common_encoding() {
        let url = "db://app:k7%2FQu%20ince%2BM%26%27%3Dp%40ss%3F%3E@db";
        for text in [
            url.into(),
            "k7%2fQu%20ince+M&'=p%40ss%3f>".into(),
            "password=k7%2FQu+ince%2BM%26%27%3Dp%40ss%3F%3E".into(),
            url.replace('%', "%25"),
            r#"{"password": "k7\/Qu ince+M\u0026'=p@ss?\u003e"}"#.into(),
            "<a>k7/Qu ince&#43;M&amp;&#x27;=p@ss?&gt;</a>".into(),
            "password: 'k7/Qu ince+M&''=p@ss?>'".into(),
            format!("Basic {}", BASE64_STANDARD.encode(format!("user:{PASSWORD}"))),
            format!("https://a/b/{}", BASE64_URL_SAFE_NO_PAD.encode(format!("app:{PASSWORD}!"))),
            BASE64_STANDARD.encode(BASE64_STANDARD.encode(url)),
            String::from_iter(PASSWORD.bytes().map(|byte| format!("{byte:02X}"))),
        ] {
            assert!(Readings::of(&text).contain(PASSWORD), "{text}");
            assert!(!Readings::of(&text).contain("another one"), "{text}");
        }
    }

    #[test]
    fn a_url_has_a_login_only_with_a_password() {
        for (url, expected) in [
            ("redis://:pw@cache:6379", true),
            ("postgres://shop:a%2Fb@db/shop", true),
            ("postgres://shop@db:5432/shop", false),
            ("postgres://shop:$(PASSWORD)@db", false),
            ("https://host:8443/?mail=a@b", false),
        ] {
            assert_eq!(Readings::of(url).have_login(), expected, "{url}");
        }
    }
}
