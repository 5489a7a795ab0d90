//! Which fields one version's settings have and another's lack.
//!
//! Paths have no indexes, so an entry that only moves within its list is no change.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

/// Deeper fields are not looked at.
const MAX_PATH_BYTES: usize = 256;

pub(super) fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

/// `targets[2].helm` becomes `targets[].helm`.
pub(super) fn without_indexes(path: &str) -> String {
    let mut parts = path.split('[');
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    Vec::from_iter([first].into_iter().chain(rest)).join("[")
}

/// Whether the path is the other one, or leads through it.
pub(super) fn is_within(path: &str, outer: &str) -> bool {
    outer.is_empty()
        || path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

pub(super) struct Field<'a> {
    pub parent: String,
    pub key: &'a str,
    pub value: &'a Value,
}

impl Field<'_> {
    pub(super) fn path(&self) -> String {
        join(&self.parent, self.key)
    }
}

/// The values at each parent and key.
type Index<'a> = BTreeMap<(String, &'a str), Vec<&'a Value>>;

/// The fields of one version that another lacks, or has fewer of.
pub(super) fn unmatched<'a>(value: &'a Value, other: &'a Value) -> Vec<Field<'a>> {
    let mut ours = Index::new();
    let mut theirs = Index::new();
    index(value, "", &mut ours);
    index(other, "", &mut theirs);

    let mut fields = Vec::new();
    for (place, values) in ours {
        let others = theirs.get(&place).map_or(&[][..], Vec::as_slice);
        if values.len() > others.len() {
            let (parent, key) = place;
            fields.extend(surplus(values, others).map(|value| Field { parent: parent.clone(), key, value }));
        }
    }
    fields
}

fn index<'a>(value: &'a Value, path: &str, found: &mut Index<'a>) {
    match value {
        _ if path.len() > MAX_PATH_BYTES => {}
        Value::Array(items) => {
            let path = format!("{path}[]");
            items.iter().for_each(|item| index(item, &path, found));
        }
        Value::Object(map) => {
            for (key, child) in map {
                found.entry((path.into(), key)).or_default().push(child);
                index(child, &join(path, key), found);
            }
        }
        _ => {}
    }
}

/// The values that are left when each of the others has cancelled an equal one.
fn surplus<'a>(values: Vec<&'a Value>, others: &[&'a Value]) -> impl Iterator<Item = &'a Value> {
    let mut counts: HashMap<&Value, usize> = HashMap::new();
    for other in others {
        *counts.entry(other).or_default() += 1;
    }

    values.into_iter().filter(move |value| match counts.get_mut(value) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    })
}
