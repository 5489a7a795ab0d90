//! Turns a template's output into a value, and refuses one that is not what the template was given.

use pinnace_template::{Data, Template, Trace};
use pinnace_yaml::KeyLines;
use serde_json::Value;

use super::{ValuesError, numbers};

/// Each costs a search of all the values.
const MAX_SEARCHES: usize = 100;

/// No message quotes the value, which may be a secret.
#[derive(Debug, thiserror::Error)]
enum Garbled {
    #[error(
        "a value is missing, and would be printed as <no value>; for a key that may be missing, use get or default"
    )]
    Missing,
    #[error("printf has an argument too few or too many, or one of the wrong type")]
    Format,
    #[error("a list or a map would be printed in Go's notation; use toJson or join")]
    Collection,
    #[error("a large number would be printed with an exponent; pipe it through int64")]
    Exponent,
    #[error(
        "YAML would read this as a number that is written otherwise, as 1.10 is read as 1.1; pipe it through \
         quote, or for a number through atoi or float64"
    )]
    Number,
    #[error(
        "text would be converted to a number that it does not spell, as int makes 0 of a word and 10 of 0012; \
         correct the value, or use atoi for leading zeros and float64 for a fraction"
    )]
    Misread,
    #[error("YAML would take part of a value for a comment, an anchor or a tag; pipe it through quote")]
    Cut,
}

pub(super) struct Output<'a> {
    pub text: String,
    pub trace: Trace,
    /// The path of what the template gives, for errors.
    place: &'a str,
}

impl<'a> Output<'a> {
    pub(super) fn of(
        template: &Template,
        data: &Data,
        cost: &mut usize,
        place: &'a str,
    ) -> Result<Self, ValuesError> {
        match template.render_traced(data, cost) {
            Ok((text, trace)) => Ok(Self { text, trace, place }),
            Err(cause) => Err(ValuesError { place: place.into(), cause }),
        }
    }

    pub(super) fn into_text(self) -> Result<Value, ValuesError> {
        if self.trace.misread_at.is_some() {
            return Err(ValuesError::new(self.place, Garbled::Misread));
        }
        match self.find_garbled(&self.text) {
            Some((garbled, _)) => Err(ValuesError::new(self.place, garbled)),
            None => Ok(self.text.into()),
        }
    }

    pub(super) fn into_yaml(self) -> Result<Value, ValuesError> {
        let (value, lines) = pinnace_yaml::read_one(self.text.as_bytes()).map_err(|error| {
            let why =
                format!("the template's output is not YAML ({}); quote or toJson may help", error.message);
            ValuesError::new(self.place, why)
        })?;

        let mut strings = String::new();
        join_strings(&value, &mut strings);
        let by_text = self.find_garbled(&strings).or_else(|| self.find_cut(&strings));
        let found = by_text.map(|(garbled, part)| (garbled, self.line_of(part)));
        if let Some((garbled, line)) = found.or_else(|| self.find_misread()) {
            return Err(ValuesError::new(&self.key_at(&lines, line), garbled));
        }

        match numbers::find_changed(&self.text, &self.trace.spans, &value) {
            Some(path) => Err(ValuesError::new(&format!("{}{path}", self.place), Garbled::Number)),
            None => Ok(value),
        }
    }

    /// What Go prints for a mistake, where that has ended up among `strings`. It comes with that text.
    fn find_garbled(&self, strings: &str) -> Option<(Garbled, &str)> {
        let Trace { texts, literals, exponents, has_collection, .. } = &self.trace;

        for printed in texts.iter().chain(literals) {
            if let Some(sign) = ["<no value>", "<nil>"].into_iter().find(|sign| printed.contains(sign)) {
                return Some((Garbled::Missing, sign));
            }
            // As in `%!d(string=a)` and `%!(EXTRA int=1)`.
            if printed.split("%!").skip(1).any(|rest| rest.starts_with("(EXTRA") || rest.find('(') == Some(1))
            {
                return Some((Garbled::Format, "%!"));
            }
        }
        if *has_collection {
            return Some((Garbled::Collection, ""));
        }

        let mut exponents = exponents.iter().take(MAX_SEARCHES);
        exponents.find(|text| strings.contains(*text)).map(|text| (Garbled::Exponent, text.as_str()))
    }

    fn find_cut(&self, strings: &str) -> Option<(Garbled, &str)> {
        // Anything else may be meant as YAML of its own.
        let is_at_risk = |text: &&String| {
            !text.contains('\n')
                && !text.starts_with(['[', '{'])
                && (text.contains(" #") || text.starts_with(['#', '&', '!']))
        };
        let mut at_risk = self.trace.texts.iter().filter(is_at_risk).take(MAX_SEARCHES);
        at_risk.find(|text| !strings.contains(text.trim())).map(|text| (Garbled::Cut, text.as_str()))
    }

    /// It comes with its line.
    fn find_misread(&self) -> Option<(Garbled, usize)> {
        let before = self.text.get(..self.trace.misread_at?).unwrap_or_default();
        Some((Garbled::Misread, before.matches('\n').count() + 1))
    }

    /// Zero if it is not known.
    fn line_of(&self, part: &str) -> usize {
        let found = self.text.lines().position(|line| !part.is_empty() && line.contains(part));
        found.map_or(0, |index| index + 1)
    }

    fn key_at(&self, lines: &KeyLines, line: usize) -> String {
        match lines.iter().filter(|(_, at)| **at <= line).max_by_key(|(_, at)| **at) {
            Some((key, _)) => format!("{}.{key}", self.place),
            None => self.place.into(),
        }
    }
}

/// All keys and strings, each on a line.
fn join_strings(value: &Value, strings: &mut String) {
    match value {
        Value::String(text) => strings.extend([text, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| join_strings(item, strings)),
        Value::Object(map) => {
            for (key, child) in map {
                strings.extend([key, "\n"]);
                join_strings(child, strings);
            }
        }
        _ => {}
    }
}
