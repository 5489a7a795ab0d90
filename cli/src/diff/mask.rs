//! Hides secret values in text that is printed, also where a template or a chart has encoded them.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::percent_decode_str;
use pinnace_crds::AnyObject;
use serde_json::Value;

const HIDDEN: &str = "***";
/// A shorter value would turn up everywhere by chance, and makes a poor secret.
const SHORTEST: usize = 4;

#[derive(Clone, Default)]
pub struct Mask {
    /// The longest come first, since one may be part of another.
    secrets: Vec<String>,
    /// These are hidden only where they are encoded.
    if_encoded: Vec<String>,
}

impl Mask {
    /// For a Cluster's `templateValues`. Any of them may be a secret, as no viewer sees them.
    pub fn of(values: &AnyObject) -> Self {
        let mut secrets = Vec::new();
        values.0.values().for_each(|value| collect(value, &mut secrets));

        secrets.retain(|secret| secret.len() >= SHORTEST);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets, if_encoded: Vec::new() }
    }

    /// Keeps only the secrets that are in `text`, so that an unused value hides no word that happens to equal it.
    pub fn used_in(mut self, text: &str) -> Self {
        if !self.secrets.is_empty() {
            let views = decoded(text);
            self.secrets.retain(|secret| is_in(&views, secret));
        }
        self
    }

    pub fn and_if_encoded(mut self, secrets: Vec<String>) -> Self {
        self.if_encoded.extend(secrets);
        self
    }

    pub fn hide(&self, text: &str) -> String {
        if self.secrets.is_empty() && self.if_encoded.is_empty() {
            return text.into();
        }
        text.split('\n').map(|line| self.hide_in_line(line)).collect::<Vec<_>>().join("\n")
    }

    fn hide_in_line(&self, line: &str) -> String {
        let line = self.secrets.iter().fold(line.to_owned(), |line, secret| line.replace(secret, HIDDEN));
        let reveals = |part: &str| {
            let views = decoded(part);
            let if_encoded = self.if_encoded.iter().filter(|secret| !part.contains(*secret));
            self.secrets.iter().chain(if_encoded).any(|secret| is_in(&views, secret))
        };
        if !reveals(&line) {
            return line;
        }

        // An encoded value has no exact place in its line, so only a harmless key stays.
        match line.split_once(": ") {
            Some((key, value)) if !reveals(key) && reveals(value) => format!("{key}: {HIDDEN}"),
            _ => line.chars().take_while(|c| "+- ".contains(*c)).chain(HIDDEN.chars()).collect(),
        }
    }
}

fn collect(value: &Value, secrets: &mut Vec<String>) {
    match value {
        Value::String(text) => secrets.extend(text.lines().map(|line| line.trim().to_owned())),
        Value::Number(number) => {
            secrets.push(number.to_string());
            // Helm prints a large number with an exponent.
            let scientific = number.as_f64().filter(|float| *float >= 1e6).map(|float| format!("{float:e}"));
            secrets.extend(scientific.and_then(|text| Some(text.split_once('e')?.0.to_owned())));
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, secrets)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, secrets)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn is_in(views: &[String], secret: &str) -> bool {
    let secret = fold(secret);
    secret.len() >= SHORTEST && views.iter().any(|view| view.contains(&secret))
}

/// The text as it is, and with URL encoding, JSON's escapes and base64 undone.
fn decoded(text: &str) -> Vec<String> {
    let from_url = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let from_json = text.replace("\\u0026", "&").replace("\\u003c", "<").replace("\\u003e", ">");
    let mut views = vec![from_url(text), from_url(&text.replace('+', " ")), from_json];

    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/');
    // A diff's own plus sign is no part of the word.
    let words = words.map(|word| word.trim_start_matches('+')).filter(|word| word.len() > SHORTEST);
    let unpacked = words.filter_map(|word| BASE64_STANDARD_NO_PAD.decode(word).ok());
    views.extend(unpacked.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));

    views.iter().map(|view| fold(view)).collect()
}

/// Leaves out what quoting and a change of case would alter.
fn fold(text: &str) -> String {
    text.to_lowercase().replace(['\\', '\'', '"'], "")
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_value_is_hidden_in_every_usual_form_and_the_rest_stays() {
        let values = json!({"db": {"password": "k7/Quince+\"Marrow\"=p@ss"}, "pin": 48291377, "size": 2});
        let mask = Mask::of(&from_value(values).unwrap());
        let login = BASE64_STANDARD.encode("ann:k7/Quince+\"Marrow\"=p@ss");

        for (line, expected) in [
            ("+  url: db://ann:k7/Quince+\"Marrow\"=p@ss@db", "+  url: db://ann:***@db"),
            ("+  url: db://ann:k7%2FQuince%2B%22Marrow%22%3Dp%40ss@db", "+  url: ***"),
            (r#"-  - "K7/QUINCE+\"MARROW\"=P@SS""#, "-  - ***"),
            (&format!("   header: Basic {login}"), "   header: ***"),
            ("+  pin: 48291377 or 4.8291377e+07", "+  pin: *** or ***e+07"),
            ("+  replicas: 2", "+  replicas: 2"),
        ] {
            assert_eq!(mask.hide(line), expected);
        }
    }

    #[test]
    fn a_value_that_the_bundle_does_not_use_hides_nothing() {
        let mask = Mask::of(&from_value(json!({"tier": "production", "key": "hunter2"})).unwrap());
        assert_eq!(mask.used_in(r#"{"a":"hunter2"}"#).hide("production hunter2"), "production ***");
    }
}
