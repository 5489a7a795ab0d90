//! Functions on lists.

use std::collections::BTreeSet;
use std::iter::successors;

use gotmpl::Value;

use super::args::{Args, ok};
use super::maths::to_int;
use super::{Function, MANY};
use crate::budget::list;
use crate::print::text;
use crate::{Result, failed};

pub const TABLE: &[Function] = &[
    ("list", 0..=MANY, |a| ok(a.0)),
    ("tuple", 0..=MANY, |a| ok(a.0)),
    ("first", 1..=1, |a| ok(a.list(0)?.first())),
    ("last", 1..=1, |a| ok(a.list(0)?.last())),
    ("rest", 1..=1, |a| ok(a.list(0)?.get(1..).unwrap_or_default())),
    ("initial", 1..=1, |a| ok(a.list(0)?.split_last().map_or(&[][..], |(_, initial)| initial))),
    ("append", 2..=2, |a| list([a.list(0)?, a.from(1)].concat())),
    ("prepend", 2..=2, |a| list([a.from(1), a.list(0)?].concat())),
    ("concat", 0..=MANY, |a| list(a.each(0, Args::list)?.concat())),
    ("reverse", 1..=1, |a| list(a.list(0)?.iter().rev().cloned())),
    ("uniq", 1..=1, |a| {
        let mut seen = BTreeSet::new();
        list(a.list(0)?.iter().filter(|item| seen.insert(identity(item))).cloned())
    }),
    ("without", 1..=MANY, |a| {
        let unwanted: BTreeSet<_> = a.from(1).iter().map(identity).collect();
        list(a.list(0)?.iter().filter(|item| !unwanted.contains(&identity(item))).cloned())
    }),
    ("has", 2..=2, |a| ok(*a.any(1) != Value::Nil && a.list(1)?.contains(a.any(0)))),
    ("compact", 1..=1, |a| list(a.list(0)?.iter().filter(|item| item.is_truthy()).cloned())),
    ("slice", 1..=3, slice),
    ("chunk", 2..=2, |a| match a.count(0)? {
        0 => failed("the size is zero"),
        size => list(a.list(1)?.chunks(size).map(<[Value]>::to_vec)),
    }),
    ("until", 1..=1, |a| steps(0, a.int(0)?, a.int(0)?.signum())),
    ("untilStep", 3..=3, |a| steps(a.int(0)?, a.int(1)?, a.int(2)?)),
    ("seq", 0..=MANY, seq),
];

/// Equal values have equal text here, which spares comparing every pair.
fn identity(value: &Value) -> String {
    format!("{value:?}")
}

fn slice(a: Args) -> Result<Value> {
    if a.list(0)?.is_empty() {
        return Ok(Value::Nil);
    }
    a.any(0).slice(a.0.get(1).map(to_int), a.0.get(2).map(to_int)).or_else(|_| failed("out of range"))
}

fn steps(start: i64, stop: i64, step: i64) -> Result<Value> {
    let before_stop = |at: &i64| (step > 0 && *at < stop) || (step < 0 && *at > stop);
    list(successors(Some(start), |at| at.checked_add(step)).take_while(before_stop).map(Value::Int))
}

fn seq(a: Args) -> Result<Value> {
    let (start, step, end) = match a.each(0, Args::int)?[..] {
        [end] => (1, None, end),
        [start, end] => (start, None, end),
        [start, step, end] => (start, Some(step), end),
        _ => return ok(""),
    };
    let direction = if end < start { -1 } else { 1 };
    ok(text(&steps(start, end.saturating_add(direction), step.unwrap_or(direction))?)
        .trim_matches(['[', ']']))
}
