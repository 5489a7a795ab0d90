//! Reads JSON objects that follow one another, as kubectl does. That is not YAML.

use std::collections::HashSet;

use crate::budget::{Budget, entry_bytes, measure, value_bytes};
use crate::read::{Document, MAX_DEPTH, MAX_REPEATED, RepeatedKey};

/// None, with nothing spent, if the text is something else or too large.
pub(crate) fn stream(text: &str, budget: &mut Budget) -> Option<Vec<Document>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let mut trial = budget.clone();
    let mut documents = Vec::new();
    let mut line = 1;
    let mut counted = 0;

    loop {
        let rest = text.get(stream.byte_offset()..)?.trim_start();
        if rest.is_empty() {
            *budget = trial;
            return Some(documents);
        }
        if !rest.starts_with('{') {
            return None;
        }

        let start = text.len() - rest.len();
        line += text.get(counted..start)?.matches('\n').count();
        counted = start;

        let repeated = scan(rest.as_bytes(), line, &mut trial)?;
        let value = stream.next()?.ok().filter(|value| measure(value).1 <= MAX_DEPTH)?;
        documents.push(Document { value, line, repeated });
    }
}

/// The first key that one of a JSON value's objects has twice. It builds no values.
pub fn repeated_in_json(bytes: &[u8]) -> Option<RepeatedKey> {
    scan(bytes, 1, &mut Budget::default())?.into_iter().next()
}

/// Pays for the first value of the text, and finds its repeated keys. The syntax is left for the parser to check.
fn scan(bytes: &[u8], mut line: usize, budget: &mut Budget) -> Option<Vec<RepeatedKey>> {
    // The keys of each object that is open. A list has none.
    let mut open: Vec<HashSet<&[u8]>> = Vec::new();
    let mut repeated = Vec::new();
    let mut string: &[u8] = &[];
    let mut at = 0;

    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'\n' => line += 1,
            b'"' => {
                string = string_at(bytes.get(at..)?)?;
                at += string.len() + 1;
                budget.spend(string.len(), line).ok()?;
            }
            b'{' | b'[' if open.len() > MAX_DEPTH => return None,
            b'{' | b'[' => {
                open.push(HashSet::new());
                budget.spend(value_bytes(0), line).ok()?;
            }
            b',' => budget.spend(value_bytes(0), line).ok()?,
            b':' => {
                let is_top_level = open.len() == 1;
                let keys = open.last_mut()?;
                budget.spend(entry_bytes(keys.len()) + value_bytes(0), line).ok()?;

                if !keys.insert(string) && repeated.len() < MAX_REPEATED {
                    let key = String::from_utf8_lossy(string).into_owned();
                    repeated.push(RepeatedKey { key, line, is_top_level, differs: true });
                }
            }
            b'}' | b']' => {
                open.pop();
                if open.is_empty() {
                    break;
                }
            }
            _ => {}
        }
    }
    Some(repeated)
}

/// Up to the closing quote.
fn string_at(bytes: &[u8]) -> Option<&[u8]> {
    let mut end = 0;
    loop {
        match bytes.get(end)? {
            b'"' => return bytes.get(..end),
            b'\\' => end += 2,
            _ => end += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_repeated_only_within_one_object() {
        assert_eq!(repeated_in_json(br#"{"a": {"a": "\"a\":"}, "b": [{"a": 1}, {"a": 2}]}"#), None);

        let documents = crate::read(b"{\"a\": 1}\n{\"a\": {\"b\": 1,\n\"b\": 2}}").unwrap();
        assert_eq!(documents[0].repeated, []);
        assert_eq!(
            documents[1].repeated,
            [RepeatedKey { key: "b".into(), line: 3, is_top_level: false, differs: true }]
        );
    }
}
