//! Records what the actions of a render print, so that the caller can tell whether it reads back the same.

use std::cell::RefCell;

/// What one render printed, apart from the template's own text.
#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// Strings, printed as they are. A missing value is among them as `<no value>`.
    pub texts: Vec<String>,
    /// Numbers, booleans, and what `quote`, `toJson` and the like made. These are meant to be read as YAML.
    pub literals: Vec<String>,
    /// Whole numbers that became text with an exponent, such as `1.234567e+06`, wherever that went.
    pub exponents: Vec<String>,
    /// A list or a dict was printed in Go's notation, which no reader takes back.
    pub has_collection: bool,
}

thread_local! {
    /// None while the caller has no use for it.
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

pub fn start() {
    TRACE.set(Some(Trace::default()));
}

pub fn record(note: impl FnOnce(&mut Trace)) {
    TRACE.with_borrow_mut(|trace| trace.as_mut().map(note));
}

pub fn finish() -> Trace {
    TRACE.take().unwrap_or_default()
}
