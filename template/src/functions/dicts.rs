//! Functions on dicts. Keys and values come in the order of the keys, where Go's order is random.

use std::collections::BTreeSet;
use std::sync::Arc;

use gotmpl::Value;

use super::args::{Args, ok};
use super::{Function, MANY};
use crate::budget::{list, spend};
use crate::mutation::{Dict, check_current, edit};
use crate::print::text;
use crate::{ITEM_BYTES, Result, failed};

pub const TABLE: &[Function] = &[
    ("dict", 0..=MANY, |a| {
        let entry = |pair: &[Value]| {
            (text(Args(pair).any(0)).into(), pair.get(1).cloned().unwrap_or_else(|| "".into()))
        };
        Ok(a.0.chunks(2).map(entry).collect::<Dict>().into())
    }),
    ("get", 2..=2, |a| a.dict(0)?.get(a.str(1)?).map_or_else(|| ok(""), ok)),
    ("hasKey", 2..=2, |a| ok(a.dict(0)?.contains_key(a.str(1)?))),
    ("keys", 0..=MANY, |a| list(a.each(0, Args::dict)?.iter().flat_map(|dict| dict.keys().cloned()))),
    ("values", 1..=1, |a| list(a.dict(0)?.values().cloned())),
    ("pluck", 1..=MANY, |a| {
        let key = a.str(0)?;
        list(a.each(1, Args::dict)?.iter().filter_map(|dict| dict.get(key).cloned()))
    }),
    ("pick", 1..=MANY, |a| filter(a, |keys, key| keys.contains(key))),
    ("omit", 1..=MANY, |a| filter(a, |keys, key| !keys.contains(key))),
    ("dig", 3..=MANY, dig),
    ("deepCopy", 1..=1, |a| Ok(deep_copy(a.any(0)))),
    ("set", 3..=3, |a| {
        let Value::Map(mut dict) = a.any(0).clone() else { return a.wrong(0, "a dict") };
        edit(&mut dict).insert(a.str(1)?.into(), a.any(2).clone());
        Ok(dict.into())
    }),
    ("unset", 2..=2, |a| {
        let mut dict = a.dict(0)?;
        edit(&mut dict).remove(a.str(1)?);
        Ok(dict.into())
    }),
    ("merge", 1..=MANY, |a| {
        merge_all(a, |old, new| *new != Value::Nil && !old.is_some_and(Value::is_truthy))
    }),
    ("mergeOverwrite", 1..=MANY, |a| merge_all(a, |_, _| true)),
];

fn filter(a: Args, keep: fn(&BTreeSet<&str>, &str) -> bool) -> Result<Value> {
    let keys = a.each(1, Args::str)?.into_iter().collect();
    let mut dict = Arc::unwrap_or_clone(a.dict(0)?);
    dict.retain(|key, _| keep(&keys, key));
    Ok(dict.into())
}

fn dig(a: Args) -> Result<Value> {
    let [keys @ .., default, dict] = a.0 else { return Ok(Value::Nil) };
    let mut value = dict;
    for key in Args(keys).each(0, Args::str)? {
        check_current(value)?;
        let Value::Map(dict) = value else { return failed(format!("met {}, not a dict", value.type_name())) };
        let Some(found) = dict.get(key) else { return ok(default) };
        value = found;
    }
    ok(value)
}

/// A dict's address is its identity, so a copy cannot share any.
fn deep_copy(value: &Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.iter().map(deep_copy).collect()),
        Value::Map(dict) => {
            dict.iter().map(|(key, item)| (key.clone(), deep_copy(item))).collect::<Dict>().into()
        }
        other => other.clone(),
    }
}

/// Whether a new value takes the place of the old one, where they are not both dicts.
type Replaces = fn(Option<&Value>, &Value) -> bool;

fn merge_all(a: Args, replaces: Replaces) -> Result<Value> {
    let mut target = a.dict(0)?;
    a.each(1, Args::dict)?.iter().try_for_each(|source| merge(&mut target, source, replaces))?;
    Ok(target.into())
}

fn merge(target: &mut Arc<Dict>, source: &Dict, replaces: Replaces) -> Result<()> {
    for (key, new) in source {
        let merged = match (target.get(key), new) {
            (Some(Value::Map(old)), Value::Map(new)) => {
                spend(old.len() * ITEM_BYTES)?;
                let mut inner = old.clone();
                merge(&mut inner, new, replaces)?;
                (!Arc::ptr_eq(&inner, old)).then(|| inner.into())
            }
            (old, _) => (replaces(old, new) && old != Some(new)).then(|| new.clone()),
        };
        if let Some(merged) = merged {
            edit(target).insert(key.clone(), merged);
        }
    }
    Ok(())
}
