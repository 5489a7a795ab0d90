//! Bounds a render by counting its work, so that the verdict is the same on every machine.
//!
//! The engine gives functions no context. A render stays on one thread, so the counts live there.

use std::cell::Cell;

use gotmpl::Value;

use crate::{Error, Result, mutation};

/// The most text that one render may give.
pub const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// The most loop rounds and `template` calls in one render, taken together.
pub const MAX_ROUNDS: usize = 100_000;
/// The largest result of a function, and the largest sum of its arguments.
pub const MAX_VALUE_BYTES: usize = 4 << 20;
/// What every value, and so every item of a list or dict, counts for beside its text.
pub const ITEM_BYTES: usize = 32;
/// The deepest nesting of lists and dicts that a function takes or makes.
pub const MAX_DEPTH: usize = 100;
/// The most work in one render: the values that pass through functions, the loop bodies that
/// run, and the worst case of each search with a regular expression.
pub const MAX_WORK_BYTES: usize = 64 << 20;
/// The longest regular expression, version or version constraint.
pub const MAX_PATTERN_BYTES: usize = 4096;
/// The largest width or precision in `printf`.
pub const MAX_WIDTH: usize = 1000;
/// The most `else if` and `else with` in one template. The parser recurses on each.
pub const MAX_ELSE_IFS: usize = 250;

thread_local! {
    static ROUNDS: Cell<usize> = const { Cell::new(0) };
    static WORK: Cell<usize> = const { Cell::new(0) };
}

pub fn reset() {
    ROUNDS.set(0);
    WORK.set(0);
}

/// The work of the last render on this thread.
pub fn spent() -> usize {
    WORK.get()
}

pub fn at_most(amount: usize, limit: usize, unit: &str) -> Result<()> {
    if amount <= limit { Ok(()) } else { Err(Error::Limit(format!("over the limit of {limit} {unit}"))) }
}

pub fn spend(bytes: usize) -> Result<()> {
    WORK.set(WORK.get().saturating_add(bytes));
    at_most(WORK.get(), MAX_WORK_BYTES, "bytes of work in one template")
}

pub fn start_round(body_bytes: usize) -> Result<()> {
    ROUNDS.set(ROUNDS.get() + 1);
    at_most(ROUNDS.get(), MAX_ROUNDS, "loop rounds and template calls")?;
    spend(body_bytes)
}

/// Asked before making a value of this size.
pub fn room_for(bytes: usize) -> Result<()> {
    at_most(bytes, MAX_VALUE_BYTES, "bytes in one value")
}

pub fn push(text: &mut String, more: &str) -> Result<()> {
    room_for(text.len() + more.len()).map(|()| text.push_str(more))
}

/// Collects a list, and gives up as soon as it has too many items.
pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Result<Value> {
    let items: Vec<Value> = items.into_iter().take(MAX_VALUE_BYTES / ITEM_BYTES + 1).map(T::into).collect();
    room_for(items.len() * ITEM_BYTES).map(|()| items.into())
}

/// The size of the values as if nothing in them were shared, which is what printing them costs.
pub fn weigh(values: &[Value]) -> Result<usize> {
    values.iter().try_fold(0, |total, value| add_weight(total, value, 0))
}

fn add_weight(total: usize, value: &Value, depth: usize) -> Result<usize> {
    let total = total + ITEM_BYTES + value.as_str().map_or(0, str::len);
    room_for(total)?;
    at_most(depth, MAX_DEPTH, "levels in one value")?;
    mutation::check_current(value)?;
    match value {
        Value::List(items) => items.iter().try_fold(total, |total, item| add_weight(total, item, depth + 1)),
        Value::Map(dict) => {
            dict.iter().try_fold(total, |total, (key, item)| add_weight(total + key.len(), item, depth + 1))
        }
        _ => Ok(total),
    }
}
