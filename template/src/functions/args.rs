//! A call's arguments, by the types that Go's signatures demand.

use std::sync::Arc;

use gotmpl::{ToValue, Value};

use crate::mutation::Dict;
use crate::{Result, failed};

#[derive(Clone, Copy)]
pub struct Args<'a>(pub &'a [Value]);

pub fn ok(value: impl ToValue) -> Result<Value> {
    Ok(value.to_value())
}

impl<'a> Args<'a> {
    pub fn any(self, at: usize) -> &'a Value {
        self.0.get(at).unwrap_or(&Value::Nil)
    }

    pub fn from(self, at: usize) -> &'a [Value] {
        self.0.get(at..).unwrap_or_default()
    }

    pub fn wrong<T>(self, at: usize, wanted: &str) -> Result<T> {
        failed(format!("argument {} must be {wanted}, not {}", at + 1, self.any(at).type_name()))
    }

    pub fn str(self, at: usize) -> Result<&'a str> {
        self.any(at).as_str().map_or_else(|| self.wrong(at, "a string"), Ok)
    }

    pub fn int(self, at: usize) -> Result<i64> {
        if let Value::Int(int) = self.any(at) { Ok(*int) } else { self.wrong(at, "an int") }
    }

    pub fn count(self, at: usize) -> Result<usize> {
        usize::try_from(self.int(at)?).or_else(|_| failed(format!("argument {} is negative", at + 1)))
    }

    /// A greatest number of results, where a negative one means all.
    pub fn limit(self, at: usize) -> Result<usize> {
        Ok(usize::try_from(self.int(at)?).unwrap_or(usize::MAX))
    }

    pub fn list(self, at: usize) -> Result<&'a [Value]> {
        if let Value::List(items) = self.any(at) { Ok(items) } else { self.wrong(at, "a list") }
    }

    /// Go takes nil for an empty map.
    pub fn dict(self, at: usize) -> Result<Arc<Dict>> {
        match self.any(at) {
            Value::Map(dict) => Ok(dict.clone()),
            Value::Nil => Ok(Arc::default()),
            _ => self.wrong(at, "a dict"),
        }
    }

    /// The arguments from `at` on, all of one type.
    pub fn each<T>(self, at: usize, get: fn(Self, usize) -> Result<T>) -> Result<Vec<T>> {
        (at..self.0.len()).map(|at| get(self, at)).collect()
    }
}
