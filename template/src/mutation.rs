//! Keeps `set`, `unset` and `merge` honest on immutable values.
//!
//! In Go they change a dict in place, under every name that it has. Here they make a new dict, and
//! the rewritten template assigns it to the variable that was passed. Any other name still leads to
//! the old dict, so that one is remembered, and reading it is an error rather than a wrong result.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use gotmpl::Value;

use crate::{Result, failed};

pub type Dict = BTreeMap<Arc<str>, Value>;

thread_local! {
    /// The weak reference keeps the address from being used again.
    static OUTDATED: RefCell<BTreeMap<*const Dict, Weak<Dict>>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn reset() {
    OUTDATED.take();
}

pub fn mutates(function: &str) -> bool {
    matches!(function, "set" | "unset" | "merge" | "mergeOverwrite" | "mustMerge" | "mustMergeOverwrite")
}

/// Moves `dict` to a new address and outdates the old one.
pub fn edit(dict: &mut Arc<Dict>) -> &mut Dict {
    OUTDATED.with_borrow_mut(|outdated| outdated.insert(Arc::as_ptr(dict), Arc::downgrade(dict)));
    Arc::make_mut(dict)
}

pub fn check_current(value: &Value) -> Result<()> {
    match value {
        Value::Map(dict) if OUTDATED.with_borrow(|outdated| outdated.contains_key(&Arc::as_ptr(dict))) => {
            failed(
                "a dict that set, unset or merge changed is read under another name; \
             change a copy instead, as in `$d := deepCopy .ClusterValues`",
            )
        }
        _ => Ok(()),
    }
}
