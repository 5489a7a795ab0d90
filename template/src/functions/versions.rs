//! Semantic versions, and constraints on them in the syntax that Helm users know.

use std::cmp::Ordering;

use gotmpl::Value;

use super::Function;
use super::args::ok;
use crate::budget::{MAX_PATTERN_BYTES, at_most, spend};
use crate::mutation::Dict;
use crate::{ITEM_BYTES, Result, failed};

pub const TABLE: &[Function] = &[
    ("semver", 1..=1, |a| Ok(describe(a.str(0)?, &exact(a.str(0)?)?))),
    ("semverCompare", 2..=2, |a| ok(satisfies(&exact(a.str(1)?)?, a.str(0)?)?)),
];

/// A version is a dict of what Go's methods return. This key marks it, and holds how it prints.
const TEXT: &str = "\0version";

pub fn text_of(dict: &Dict) -> Option<&Value> {
    dict.get(TEXT)
}

#[derive(Default)]
struct Version<'a> {
    numbers: [u64; 3],
    /// How many numbers stand before the end or a wildcard.
    given: usize,
    has_wildcard: bool,
    prerelease: &'a str,
    metadata: &'a str,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (text, metadata) = split_suffix(text.strip_prefix('v').unwrap_or(text), '+')?;
        let (text, prerelease) = split_suffix(text, '-')?;
        let mut version = Self { prerelease, metadata, ..Self::default() };
        for (at, part) in text.split('.').enumerate() {
            let number = version.numbers.get_mut(at)?;
            version.has_wildcard |= matches!(part, "x" | "X" | "*");
            if !version.has_wildcard {
                (*number, version.given) = (part.parse().ok()?, at + 1);
            } else if !matches!(part, "x" | "X" | "*") {
                part.parse::<u64>().ok()?;
            }
        }
        let padded = |name: &str| name.len() > 1 && name.starts_with('0') && name.parse::<u64>().is_ok();
        (!prerelease.split('.').any(padded)).then_some(version)
    }

    fn compare(&self, other: &Self) -> Ordering {
        // Numbers sort before words, as `Ok` does before `Err`.
        let names = |of: &Self| of.prerelease.split('.').map(|name| name.parse::<u64>().map_err(|_| name));
        let release = |of: &Self| (of.numbers, of.prerelease.is_empty());
        release(self).cmp(&release(other)).then_with(|| names(self).cmp(names(other)))
    }

    fn meets(&self, operator: &str, bound: &Self) -> bool {
        let (order, given) = (self.compare(bound), bound.given);
        let leading = |count: usize| self.numbers.iter().take(count).cmp(bound.numbers.iter().take(count));
        let within = |count: usize| order.is_ge() && leading(count).is_eq();
        // A short bound stands for all the versions that it begins, and `*` here for 0.
        let loose = if matches!(given, 1 | 2) { leading(given) } else { order };
        match operator {
            ">=" | "=>" => order.is_ge(),
            "<" => order.is_lt(),
            ">" => loose.is_gt(),
            "<=" | "=<" if given == 0 => leading(2).is_le(),
            "<=" | "=<" => loose.is_le(),
            "!=" => loose.is_ne() || (given == 2 && self.prerelease != bound.prerelease),
            "^" if given == 0 => within(3),
            "^" => within(bound.numbers.iter().position(|&n| n > 0).map_or(given, |first| first + 1)),
            "~" | "~>" if given == 3 && bound.numbers == [0; 3] => order.is_ge(),
            "" | "=" if given == 3 => order.is_eq(),
            _ => within(given.min(2)),
        }
    }
}

fn split_suffix(text: &str, mark: char) -> Option<(&str, &str)> {
    let Some((rest, suffix)) = text.split_once(mark) else { return Some((text, "")) };
    let valid = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    suffix.split('.').all(valid).then_some((rest, suffix))
}

fn exact(text: &str) -> Result<Version<'_>> {
    at_most(text.len(), MAX_PATTERN_BYTES, "bytes in a version")?;
    Version::parse(text).filter(|version| !version.has_wildcard).map_or_else(|| failed("invalid version"), Ok)
}

fn describe(original: &str, version: &Version) -> Value {
    let Version { numbers: [major, minor, patch], prerelease, metadata, .. } = *version;
    let marked =
        |mark, suffix: &str| if suffix.is_empty() { String::new() } else { format!("{mark}{suffix}") };
    let text = format!("{major}.{minor}.{patch}{}{}", marked('-', prerelease), marked('+', metadata));
    let number = |number: u64| i64::try_from(number).map_or(Value::Uint(number), Value::Int);
    gotmpl::tmap! {
        "Major" => number(major), "Minor" => number(minor), "Patch" => number(patch),
        "Prerelease" => prerelease, "Metadata" => metadata, "Original" => original, "String" => text, TEXT => text,
    }
}

pub fn is_within(version: &str, constraint: &str) -> bool {
    exact(version).and_then(|version| satisfies(&version, constraint)).unwrap_or(false)
}

pub fn highest<'a>(texts: impl Iterator<Item = &'a str>, constraint: &str) -> Result<Option<&'a str>> {
    let alternatives = alternatives(constraint)?;
    let versions = texts.filter_map(|text| Some((text, exact(text).ok()?)));
    // Of `1.2` and `1.2.0`, the second is the one that stays put.
    let best = versions
        .filter(|(_, version)| meets_any(version, &alternatives))
        .min_by(|(_, one), (_, other)| other.compare(one).then(other.given.cmp(&one.given)));
    Ok(best.map(|(text, _)| text))
}

fn satisfies(version: &Version, constraint: &str) -> Result<bool> {
    let alternatives = alternatives(constraint)?;
    spend(constraint.len() * ITEM_BYTES)?;
    Ok(meets_any(version, &alternatives))
}

type Bounds<'a> = Vec<(&'a str, Version<'a>)>;

fn alternatives(constraint: &str) -> Result<Vec<Bounds<'_>>> {
    at_most(constraint.len(), MAX_PATTERN_BYTES, "bytes in a constraint")?;
    constraint.split("||").map(bounds).collect::<Option<_>>().map_or_else(|| failed("invalid constraint"), Ok)
}

fn meets_any(version: &Version, alternatives: &[Bounds<'_>]) -> bool {
    alternatives.iter().any(|bounds| {
        // A prerelease is considered only where a bound mentions one.
        let considered =
            version.prerelease.is_empty() || bounds.iter().any(|(_, bound)| !bound.prerelease.is_empty());
        considered && bounds.iter().all(|(operator, bound)| version.meets(operator, bound))
    })
}

fn bounds(text: &str) -> Option<Bounds<'_>> {
    const OPERATORS: [&str; 11] = [">=", "=>", "<=", "=<", "!=", "~>", ">", "<", "=", "~", "^"];
    let mut bounds: Vec<(&str, Version)> = Vec::new();
    for clause in text.split(',') {
        let mut words = clause.split_ascii_whitespace().peekable();
        words.peek()?;
        while let Some(word) = words.next() {
            let operator = OPERATORS.into_iter().find(|operator| word.starts_with(operator)).unwrap_or("");
            let bound =
                Version::parse(if word == operator { words.next()? } else { word.strip_prefix(operator)? })?;
            if operator.is_empty() && words.next_if_eq(&"-").is_some() {
                bounds.extend([(">=", bound), ("<=", Version::parse(words.next()?)?)]);
            } else {
                bounds.push((operator, bound));
            }
        }
    }
    Some(bounds)
}
