//! Functions on strings and slash-separated paths. Lengths and positions count bytes, as in Go.

use std::borrow::Cow;
use std::collections::BTreeSet;

use gotmpl::Value;

use super::args::{Args, ok};
use super::{Function, MANY};
use crate::budget::{list, room_for};
use crate::mutation::Dict;
use crate::print::{quote, text};
use crate::{ITEM_BYTES, Result, failed};

pub const TABLE: &[Function] = &[
    ("trim", 1..=1, |a| ok(a.str(0)?.trim())),
    ("trimAll", 2..=2, |a| {
        let unwanted: BTreeSet<char> = a.str(0)?.chars().collect();
        ok(a.str(1)?.trim_matches(|c| unwanted.contains(&c)))
    }),
    ("trimPrefix", 2..=2, |a| ok(a.str(1)?.strip_prefix(a.str(0)?).unwrap_or(a.str(1)?))),
    ("trimSuffix", 2..=2, |a| ok(a.str(1)?.strip_suffix(a.str(0)?).unwrap_or(a.str(1)?))),
    ("trunc", 2..=2, |a| match (a.int(0)?, a.str(1)?) {
        (keep @ 0.., whole) => ok(cut(whole, 0, keep)?),
        (keep, whole) => ok(cut(whole, whole.len() as i64 + keep, -1)?),
    }),
    ("abbrev", 2..=2, |a| match (a.int(0)?, a.str(1)?) {
        (width @ 4.., whole) if whole.len() as i64 > width => ok(format!("{}...", cut(whole, 0, width - 3)?)),
        (_, whole) => ok(whole),
    }),
    ("substr", 3..=3, |a| ok(cut(a.str(2)?, a.int(0)?, a.int(1)?)?)),
    ("repeat", 2..=2, |a| ok(repeat(a.str(1)?, a.count(0)?)?)),
    ("replace", 3..=3, |a| ok(replace(a.str(2)?, a.str(0)?, a.str(1)?)?)),
    ("contains", 2..=2, |a| ok(a.str(1)?.contains(a.str(0)?))),
    ("hasPrefix", 2..=2, |a| ok(a.str(1)?.starts_with(a.str(0)?))),
    ("hasSuffix", 2..=2, |a| ok(a.str(1)?.ends_with(a.str(0)?))),
    ("quote", 0..=MANY, |a| join(texts(a.0).map(|text| quote(&text).into()), " ")),
    ("squote", 0..=MANY, |a| join(texts(a.0).map(|text| format!("'{text}'").into()), " ")),
    ("cat", 0..=MANY, |a| join(texts(a.0), " ")),
    ("indent", 2..=2, |a| ok(indent(a)?)),
    ("nindent", 2..=2, |a| ok(format!("\n{}", indent(a)?))),
    ("nospace", 1..=1, |a| ok(a.str(0)?.replace(char::is_whitespace, ""))),
    ("plural", 3..=3, |a| ok(if a.int(2)? == 1 { a.str(0)? } else { a.str(1)? })),
    ("splitList", 2..=2, |a| list(split(a.str(1)?, a.str(0)?, usize::MAX))),
    ("split", 2..=2, |a| numbered(split(a.str(1)?, a.str(0)?, usize::MAX))),
    ("splitn", 3..=3, |a| numbered(split(a.str(2)?, a.str(0)?, a.limit(1)?))),
    ("join", 2..=2, |a| join(texts(items(a.any(1))), a.str(0)?)),
    ("toString", 1..=1, |a| ok(text(a.any(0)))),
    ("toStrings", 1..=1, |a| list(texts(items(a.any(0))).map(Cow::into_owned))),
    ("sortAlpha", 1..=1, |a| {
        let mut sorted: Vec<_> = texts(items(a.any(0))).map(Cow::into_owned).collect();
        sorted.sort();
        list(sorted)
    }),
    ("base", 1..=1, |a| match (a.str(0)?, a.str(0)?.rsplit('/').find(|name| !name.is_empty())) {
        ("", _) => ok("."),
        (_, name) => ok(name.unwrap_or("/")),
    }),
    ("dir", 1..=1, |a| ok(clean(a.str(0)?.trim_end_matches(|c| c != '/')))),
    ("ext", 1..=1, |a| {
        let name = a.str(0)?.rsplit('/').next().unwrap_or_default();
        ok(name.rfind('.').and_then(|dot| name.get(dot..)).unwrap_or_default())
    }),
    ("clean", 1..=1, |a| ok(clean(a.str(0)?))),
];

/// A negative start means the beginning, and an end that is negative or too far means the end.
fn cut(whole: &str, start: i64, end: i64) -> Result<&str> {
    let end = usize::try_from(end).unwrap_or(usize::MAX).min(whole.len());
    let part = whole.get(usize::try_from(start).unwrap_or(0)..end);
    part.map_or_else(|| failed("the cut is out of range or inside a character"), Ok)
}

fn repeat(part: &str, times: usize) -> Result<String> {
    room_for(part.len().saturating_mul(times)).map(|()| part.repeat(times))
}

fn replace(whole: &str, old: &str, new: &str) -> Result<String> {
    room_for(whole.matches(old).count().saturating_mul(new.len())).map(|()| whole.replace(old, new))
}

fn indent(a: Args) -> Result<String> {
    let margin = repeat(" ", a.count(0)?)?;
    replace(a.str(1)?, "\n", &format!("\n{margin}")).map(|rest| margin + &rest)
}

/// Anything but a list counts as a list of one.
fn items(value: &Value) -> &[Value] {
    if let Value::List(items) = value { items } else { std::slice::from_ref(value) }
}

fn texts(values: &[Value]) -> impl Iterator<Item = Cow<'_, str>> {
    values.iter().filter(|value| **value != Value::Nil).map(text)
}

fn join<'a>(parts: impl Iterator<Item = Cow<'a, str>>, separator: &str) -> Result<Value> {
    let parts: Vec<_> = parts.collect();
    room_for(parts.len().saturating_sub(1).saturating_mul(separator.len()))?;
    ok(parts.join(separator))
}

/// An empty separator splits between characters, and leaves nothing at either end.
fn split<'a>(whole: &'a str, separator: &'a str, most: usize) -> impl Iterator<Item = &'a str> {
    let by_character = separator.is_empty();
    let parts = whole.splitn(most.saturating_add(by_character.into()), separator);
    parts.skip(by_character.into()).filter(move |part| !(by_character && part.is_empty()))
}

fn numbered<'a>(parts: impl Iterator<Item = &'a str>) -> Result<Value> {
    let entry = |(at, part): (usize, &str)| {
        room_for(at * ITEM_BYTES).map(|()| (format!("_{at}").into(), part.into()))
    };
    Ok(parts.enumerate().map(entry).collect::<Result<Dict>>()?.into())
}

fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || (names.pop_if(|last| *last != "..").is_none() && root.is_empty()) {
            names.push(name);
        }
    }
    if root.is_empty() && names.is_empty() { ".".into() } else { format!("{root}{}", names.join("/")) }
}
