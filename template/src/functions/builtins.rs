//! Go's own functions, and Sprig's for choosing between values.

use std::cmp::Ordering;

use gotmpl::Value;

use super::args::{Args, ok};
use super::{Function, MANY};
use crate::print::{print, printf, text};
use crate::{Result, failed, mutation};

pub const TABLE: &[Function] = &[
    ("eq", 2..=MANY, |a| any_equal(a).and_then(ok)),
    ("ne", 2..=2, |a| ok(!any_equal(a)?)),
    ("lt", 2..=2, |a| ok(order(a)? == Some(Ordering::Less))),
    ("le", 2..=2, |a| ok(order(a)?.is_some_and(Ordering::is_le))),
    ("gt", 2..=2, |a| ok(order(a)?.is_none_or(Ordering::is_gt))),
    ("ge", 2..=2, |a| ok(order(a)?.is_none_or(Ordering::is_ge))),
    ("not", 1..=1, |a| ok(!a.any(0).is_truthy())),
    ("len", 1..=1, |a| a.any(0).len().map_or_else(|| a.wrong(0, "a string, list or dict"), |n| ok(n as i64))),
    ("index", 1..=MANY, |a| a.from(1).iter().try_fold(a.any(0).clone(), index)),
    ("print", 0..=MANY, |a| ok(print(a.0))),
    ("println", 0..=MANY, |a| ok(a.0.iter().map(text).collect::<Vec<_>>().join(" ") + "\n")),
    ("printf", 1..=MANY, |a| ok(printf(a.str(0)?, a.from(1))?)),
    ("html", 0..=MANY, |a| ok(gotmpl::html_escape(&to_escape(a)?))),
    ("js", 0..=MANY, |a| ok(gotmpl::js_escape(&to_escape(a)?))),
    ("urlquery", 0..=MANY, |a| ok(gotmpl::url_encode(&to_escape(a)?))),
    ("default", 1..=MANY, |a| ok(a.any(usize::from(a.any(1).is_truthy())))),
    ("empty", 1..=1, |a| ok(!a.any(0).is_truthy())),
    ("coalesce", 0..=MANY, |a| ok(a.0.iter().find(|value| value.is_truthy()))),
    ("all", 0..=MANY, |a| ok(a.0.iter().all(Value::is_truthy))),
    ("any", 0..=MANY, |a| ok(a.0.iter().any(Value::is_truthy))),
    ("ternary", 3..=3, |a| match a.any(2) {
        Value::Bool(first) => ok(a.any(usize::from(!first))),
        _ => a.wrong(2, "a bool"),
    }),
    ("fail", 1..=1, |a| failed(a.str(0)?)),
    ("kindOf", 1..=1, |a| ok(kind(a.any(0)))),
    ("kindIs", 2..=2, |a| ok(a.str(0)? == kind(a.any(1)))),
    ("deepEqual", 2..=2, |a| ok(a.any(0) == a.any(1))),
];

fn any_equal(a: Args) -> Result<bool> {
    for other in a.from(1) {
        match (a.any(0), other) {
            (Value::Nil, _) | (_, Value::Nil) => {}
            (Value::List(_) | Value::Map(_), _) => return incomparable(a.any(0), other),
            (first, _) if kind(first) != kind(other) => return incomparable(first, other),
            _ => {}
        }
        if a.any(0) == other {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order(a: Args) -> Result<Option<Ordering>> {
    match (a.any(0), a.any(1)) {
        (Value::Float(left), Value::Float(right)) => Ok(left.partial_cmp(right)),
        (left, right) => left.partial_cmp(right).map_or_else(|| incomparable(left, right), |o| Ok(Some(o))),
    }
}

fn incomparable<T>(left: &Value, right: &Value) -> Result<T> {
    failed(format!("cannot compare {} with {}", left.type_name(), right.type_name()))
}

fn index(value: Value, key: &Value) -> Result<Value> {
    mutation::check_current(&value)?;
    value.index(key).or_else(|error| match error {
        gotmpl::TemplateError::IndexOutOfRange { .. } => failed("out of range"),
        _ => failed(format!("cannot index {} with {}", value.type_name(), key.type_name())),
    })
}

/// Go would escape the words `<no value>`, which no caller could then recognise.
fn to_escape(a: Args) -> Result<String> {
    if a.0.contains(&Value::Nil) {
        return failed("a value is missing; for a key that may be, use get or default");
    }
    Ok(print(a.0))
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Nil => "invalid",
        Value::List(_) => "slice",
        other => other.type_name(),
    }
}
