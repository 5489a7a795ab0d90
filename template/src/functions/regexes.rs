//! Regular expressions. Each search pays for its worst case before it starts.

use gotmpl::Value;
use regex_lite::{Captures, RegexBuilder};

use super::Function;
use super::args::{Args, ok};
use crate::budget::{MAX_PATTERN_BYTES, at_most, list, push, room_for, spend};
use crate::{Error, ITEM_BYTES, Result, failed};

pub const TABLE: &[Function] = &[
    ("regexMatch", 2..=2, |a| ok(!find(a, 1)?.is_empty())),
    ("regexFind", 2..=2, |a| ok(find(a, 1)?.first().map_or("", |found| found.text))),
    ("regexFindAll", 3..=3, |a| list(find(a, a.limit(2)?)?.iter().map(|found| found.text))),
    ("regexReplaceAll", 3..=3, |a| replace(a, a.str(2)?)),
    ("regexReplaceAllLiteral", 3..=3, |a| replace(a, &a.str(2)?.replace('$', "$$"))),
    ("regexSplit", 3..=3, split),
    ("regexQuoteMeta", 1..=1, |a| {
        let escaped = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        ok(a.str(0)?.chars().flat_map(escaped).collect::<String>())
    }),
];

/// The library does not tell a program's size, so the first of these that it fits in stands for it.
const PROGRAM_BYTES: [usize; 5] = [1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18];

struct Found<'a> {
    start: usize,
    end: usize,
    text: &'a str,
    groups: Captures<'a>,
}

/// The first `most` matches of the first argument in the second.
fn find(a: Args<'_>, most: usize) -> Result<Vec<Found<'_>>> {
    let (pattern, text) = (a.str(0)?, a.str(1)?);
    at_most(pattern.len(), MAX_PATTERN_BYTES, "bytes in a pattern")?;
    for size in PROGRAM_BYTES {
        spend(size + pattern.len() * ITEM_BYTES)?;
        let regex = match RegexBuilder::new(pattern).size_limit(size).build() {
            Ok(regex) => regex,
            Err(error) if error.to_string().contains("size limit") => continue,
            // The library's messages are fixed texts, and never quote the pattern.
            Err(error) => return failed(format!("invalid regular expression: {error}")),
        };
        let per_byte = size / ITEM_BYTES * regex.captures_len();
        let (mut matches, mut found) = (regex.captures_iter(text), Vec::<Found>::new());
        while found.len() < most {
            let left = text.len() - found.last().map_or(0, |last| last.end);
            spend(per_byte.saturating_mul(left + ITEM_BYTES))?;
            let Some((Some(whole), groups)) = matches.next().map(|groups| (groups.get(0), groups)) else {
                break;
            };
            found.push(Found { start: whole.start(), end: whole.end(), text: whole.as_str(), groups });
        }
        return Ok(found);
    }
    Err(Error::Limit("the regular expression is too large".into()))
}

fn replace(a: Args, replacement: &str) -> Result<Value> {
    let (text, references) = (a.str(1)?, replacement.matches('$').count());
    let (mut out, mut done) = (String::new(), 0);
    for found in find(a, usize::MAX)? {
        push(&mut out, text.get(done..found.start).unwrap_or_default())?;
        room_for(references.saturating_mul(found.text.len()))?;
        spend(replacement.len())?;
        found.groups.expand(replacement, &mut out);
        done = found.end;
    }
    ok(out + text.get(done..).unwrap_or_default())
}

/// An empty match at either end of the text separates nothing.
fn split(a: Args) -> Result<Value> {
    let (text, most) = (a.str(1)?, a.limit(2)?);
    let (mut parts, mut done) = (Vec::new(), 0);
    let found = find(a, most)?;
    for found in
        found.iter().filter(|found| found.end > 0 && found.start < text.len()).take(most.saturating_sub(1))
    {
        parts.extend(text.get(done..found.start));
        done = found.end;
    }
    parts.extend(text.get(done..).filter(|_| most > 0 && !(text.is_empty() && a.str(0) == Ok(""))));
    list(parts)
}
