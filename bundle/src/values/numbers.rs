//! Finds text that a template printed and that YAML reads as another number, such as `0012`, `1.10` or `12e3`.
//!
//! A number that the template's own text spells out, such as the mode `0644`, means what YAML says.

use std::collections::BTreeSet;
use std::ops::Range;

use pinnace_template::Span;
use pinnace_yaml::{Budget, Scalars};
use serde_json::{Number, Value};

/// The path of the first such number in `value`, which was read from `output`. It is empty or starts with `.` or `[`.
pub(super) fn find_changed(output: &str, spans: &[Span], value: &Value) -> Option<String> {
    let printed = words(output).filter(|(range, word)| {
        word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) && is_printed(range, spans)
    });
    let suspects: BTreeSet<&str> = printed.map(|(_, word)| word).filter(|word| changes(word)).collect();
    if suspects.is_empty() {
        return None;
    }

    // A suspect may be part of a longer text, where it is safe.
    let written = pinnace_yaml::read_settings(output.as_bytes(), Scalars::AsWritten, &mut Budget::default());
    find(value, &written.ok()?.value, &suspects)
}

fn words(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut start = 0;
    text.split(|c: char| c.is_ascii_whitespace() || ",[]{}".contains(c)).map(move |word| {
        let range = start..start + word.len();
        start = range.end + 1;
        (range, word)
    })
}

/// Whether actions printed the word or parts of it. One that printed a number, or more than the word, meant YAML.
fn is_printed(word: &Range<usize>, spans: &[Span]) -> bool {
    let first = spans.partition_point(|span| span.range.start < word.start);
    spans
        .get(first)
        .is_some_and(|span| span.range.end <= word.end && !(span.is_literal && span.range == *word))
}

fn changes(word: &str) -> bool {
    matches!(pinnace_yaml::read_one(word.as_bytes()), Ok((Value::Number(number), _)) if !prints_as(&number, word))
}

fn prints_as(number: &Number, word: &str) -> bool {
    match number.as_f64().filter(|_| number.is_f64()) {
        // Without a fraction, it is too large for an integer and would get an exponent.
        Some(float) => word.contains('.') && float.to_string() == word,
        None => number.to_string() == word,
    }
}

fn find(value: &Value, written: &Value, suspects: &BTreeSet<&str>) -> Option<String> {
    match value {
        Value::Number(_) => suspects.contains(written.as_str()?).then(String::new),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", find(item, &written[index], suspects)?))),
        Value::Object(map) => {
            map.iter().find_map(|(key, item)| Some(format!(".{key}{}", find(item, &written[key], suspects)?)))
        }
        _ => None,
    }
}
