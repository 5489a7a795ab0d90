//! Records what the actions of a render print, so that the caller can tell whether it reads back the same.

use std::cell::RefCell;
use std::ops::Range;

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
    /// Where the texts and literals are in the output, in order. Blank ones are left out.
    pub spans: Vec<Span>,
    /// How long the output was when a function first took text for a number that it does not spell.
    pub misread_at: Option<usize>,
    /// How long the output is so far.
    pub(crate) length: usize,
}

/// What one action printed, without the white space around it.
#[derive(Debug, PartialEq)]
pub struct Span {
    pub range: Range<usize>,
    pub is_literal: bool,
}

impl Trace {
    pub(crate) fn add_text(&mut self, text: &str) {
        self.spans.extend(self.range_of(text).map(|range| Span { range, is_literal: false }));
        self.texts.push(text.into());
    }

    pub(crate) fn add_literal(&mut self, text: &str) {
        self.spans.extend(self.range_of(text).map(|range| Span { range, is_literal: true }));
        self.literals.push(text.into());
    }

    /// Where a text will be that is printed next.
    fn range_of(&self, text: &str) -> Option<Range<usize>> {
        let start = self.length + text.len() - text.trim_start().len();
        let end = self.length + text.trim_end().len();
        (start < end).then_some(start..end)
    }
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
