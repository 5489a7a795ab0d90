//! Takes secret values out of messages, which go on to logs and to the upstream.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::decide::encodings::{Readings, SHORTEST_SECRET};
use crate::decide::{items, text};

/// A shorter value in a Secret is more likely a port or a user's name, which other text may have by chance.
pub const SHORTEST_PASSWORD: usize = 8;
const HIDDEN: &str = "(hidden)";

/// Each key of a Secret, with its value as text.
pub fn secret_data(secret: &Value) -> impl Iterator<Item = (&str, String)> {
    secret["data"].as_object().into_iter().flatten().filter_map(|(key, encoded)| {
        let plain = BASE64_STANDARD.decode(encoded.as_str()?).ok()?;
        Some((key.as_str(), String::from_utf8_lossy(&plain).trim().to_owned()))
    })
}

/// `Invalid value: {…}: field is immutable` becomes `field is immutable`.
pub fn without_value(message: &str) -> &str {
    // Further lines are a diff of the old object and the new.
    let message = message.lines().next().unwrap_or_default();
    let Some((problem, rest)) = message
        .split_once(": ")
        .filter(|(problem, _)| problem.ends_with(" value") || *problem == "Not found")
    else {
        return message;
    };
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let after = match values.next() {
        Some(Ok(_)) => rest.get(values.byte_offset()..).and_then(|after| after.strip_prefix(": ")),
        // Older servers print a Go value, and a number is not followed by what JSON expects.
        _ => rest
            .rsplit_once("}: ")
            .or(rest.split_once(": ").filter(|_| !rest.contains(['{', '"'])))
            .map(|(_, after)| after),
    };
    match problem {
        "Required value" => message,
        _ => after.unwrap_or(problem),
    }
}

/// `.data.a: expected string, got &value.valueUnstructured{Value:1}` loses its second half.
pub fn without_go_values(problems: &str) -> String {
    let lines = problems.lines().filter(|line| line.trim_start().starts_with('.'));
    let kept: Vec<_> = lines
        .map(|line| line.split(", got ").next().unwrap_or_default().trim_start_matches([' ', '.']))
        .collect();
    if kept.is_empty() { "it does not fit the schema of its kind".into() } else { kept.join("; ") }
}

/// A last net, for messages of any form: a webhook may quote whatever it likes.
pub fn without_secrets(message: String, object: &Value) -> String {
    let mut secrets = Vec::new();
    if object["kind"] == "Secret" {
        secrets.extend(secret_data(object).map(|(_, plain)| plain));
        secrets.extend(
            object["data"].as_object().into_iter().flatten().map(|(_, value)| text(value).to_owned()),
        );
    }
    collect_env(object, &mut secrets);
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    without(message, &secrets)
}

/// Hides these values, also where they are quoted or encoded. A short one counts only in quotes.
pub fn without<'a>(mut message: String, secrets: impl IntoIterator<Item = &'a String>) -> String {
    let mut secrets: Vec<_> =
        secrets.into_iter().filter(|secret| !secret.is_empty() && !message.is_empty()).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for &secret in &secrets {
        let quoted = Value::from(secret.as_str()).to_string();
        let escaped = quoted.get(1..quoted.len() - 1).unwrap_or(secret).to_owned();
        let bare = [secret.clone(), escaped, BASE64_STANDARD.encode(secret)]
            .into_iter()
            .filter(|_| secret.len() >= SHORTEST_SECRET);
        for form in [quoted, format!("'{secret}'")].into_iter().chain(bare) {
            message = message.replace(&form, HIDDEN);
        }
    }

    let has_secret = |text: &str| {
        let text = text.replace(HIDDEN, " ");
        let readings = Readings::of(&text);
        secrets.iter().any(|secret| readings.contain(secret))
    };
    if secrets.is_empty() || !has_secret(&message) {
        return message;
    }
    // Where in a word an encoded secret starts and ends is not known, so the whole word goes.
    let words = Vec::from_iter(message.split(' ').map(|word| if has_secret(word) { HIDDEN } else { word }));
    Some(words.join(" ")).filter(|message| !has_secret(message)).unwrap_or_else(|| HIDDEN.into())
}

/// The same for a merge patch, which stays JSON.
pub fn patch_without<'a>(patch: &str, secrets: impl IntoIterator<Item = &'a String>) -> String {
    fn hide(value: &mut Value, secrets: &[&String]) {
        match value {
            Value::String(text) => *text = without(std::mem::take(text), secrets.iter().copied()),
            Value::Array(items) => items.iter_mut().for_each(|item| hide(item, secrets)),
            Value::Object(map) => map.values_mut().for_each(|child| hide(child, secrets)),
            _ => {}
        }
    }
    let secrets = Vec::from_iter(secrets);
    if secrets.is_empty() {
        return patch.into();
    }
    let Ok(mut patch) = serde_json::from_str(patch) else { return String::new() };
    hide(&mut patch, &secrets);
    patch.to_string()
}

/// Each string and number in these values, and each line of a string.
pub fn collect_leaves(value: &Value, secrets: &mut Vec<String>) {
    match value {
        Value::String(text) if text.contains('\n') => {
            secrets.extend(text.lines().map(str::trim).chain([text.as_str()]).map(String::from))
        }
        Value::String(text) => secrets.push(text.clone()),
        Value::Number(number) => {
            // Helm reads every number as a float, and Go prints a large one with an exponent.
            let scientific = number.as_f64().map(|float| format!("{float:e}"));
            secrets.extend(scientific.and_then(|text| {
                text.split_once('e').map(|(digits, power)| format!("{digits}e+{power:0>2}"))
            }));
            secrets.push(number.to_string());
        }
        Value::Array(items) => items.iter().for_each(|item| collect_leaves(item, secrets)),
        Value::Object(map) => map.values().for_each(|child| collect_leaves(child, secrets)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn collect_env(value: &Value, secrets: &mut Vec<String>) {
    secrets.extend(items(&value["env"]).iter().map(|variable| text(&variable["value"]).to_owned()));
    let children = value.as_object().into_iter().flat_map(|map| map.values()).chain(items(value));
    children.for_each(|child| collect_env(child, secrets));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cause_keeps_its_reason_and_loses_its_value() {
        for (message, expected) in [
            (r#"Invalid value: {"env":[{"value":"a}: b"}]}: field is immutable"#, "field is immutable"),
            (r#"Invalid value: core.PodSpec{Value:"a}: b"}: field is immutable"#, "field is immutable"),
            (r#"Unsupported value: "x: y": supported values: "TCP""#, r#"supported values: "TCP""#),
            ("Invalid value: -1: must be positive", "must be positive"),
            (r#"Duplicate value: "twin""#, "Duplicate value"),
            ("Required value: must name an image", "Required value: must name an image"),
            ("Forbidden: may not change\n- \"Value\": \"old\"", "Forbidden: may not change"),
        ] {
            assert_eq!(without_value(message), expected);
        }
    }

    #[test]
    fn values_are_hidden_in_the_forms_that_helm_gives_them() {
        let mut secrets = Vec::new();
        collect_leaves(
            &json!({"pin": 48151623, "short": ["ab"], "pem": "first line\nsecond line\n"}),
            &mut secrets,
        );
        let message = "4.8151623e+07, 'ab' about, second line, c2Vjb25kIGxpbmU=";
        assert_eq!(without(message.into(), &secrets), "(hidden), (hidden) about, (hidden), (hidden)");
    }

    #[test]
    fn an_encoded_secret_takes_its_word_with_it() {
        let secrets = ["k7/Quince+p@ss".to_owned(), "a & b".to_owned()];
        let hidden = |message: &str| without(message.into(), &secrets);
        assert_eq!(hidden("cannot reach db://app:k7%2FQuince%2Bp%40ss@db now"), "cannot reach (hidden) now");
        assert_eq!(hidden("it is a &amp; b"), "(hidden)");
        assert_eq!(patch_without(r#"{"a":["k7/Quince+p@ss",1]}"#, &secrets), r#"{"a":["(hidden)",1]}"#);
    }

    #[test]
    fn secrets_are_hidden_wherever_a_message_has_them() {
        let secret = json!({"kind": "Secret", "data": {"key": "aHVudGVyMg=="}});
        assert_eq!(
            without_secrets("hunter2 or aHVudGVyMg== is weak".into(), &secret),
            "(hidden) or (hidden) is weak"
        );
        let pod = json!({"spec": {"containers": [{"env": [{"name": "A", "value": "a\"b c"}]}]}});
        assert_eq!(without_secrets(r#"denied: "a\"b c""#.into(), &pod), "denied: (hidden)");
    }
}
