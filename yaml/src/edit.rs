//! Changes the values that have a comment after them, and not a byte besides.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::Value;

use crate::Error;
use crate::text::Encoding;

/// A comment.
pub struct Remark {
    pub line: usize,
    /// Without the `#`.
    pub text: String,
    /// The scalar that it directly follows, if that is all on its line.
    scalar: Option<Scalar>,
}

struct Scalar {
    /// In its line, with any quotes.
    columns: Range<usize>,
    style: ScalarStyle,
    text: String,
}

pub struct Editor {
    encoding: Encoding,
    /// Each with the byte-order marks at its start apart, and with its line break.
    lines: Vec<(String, String)>,
}

/// For text without spaces or YAML's own signs. Some readers take `2026-01-01` for a date, and `1:30` for a number.
fn may_be_plain(value: &str) -> bool {
    let could_be_a_time = value.chars().all(|c| c.is_ascii_digit() || "-:_tT".contains(c));
    value.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !value.ends_with(':')
        && !could_be_a_time
        && crate::scalar::resolve(value).is_ok_and(|read| read.is_string())
}

impl Remark {
    pub fn follows_a_value(&self) -> bool {
        self.scalar.is_some()
    }
}

impl Editor {
    pub fn open(bytes: &[u8]) -> Result<(Self, Vec<Remark>), Error> {
        let (encoding, mut lines, mut starts) = (Encoding::of(bytes), Vec::new(), Vec::new());
        let mut text = String::new();
        for line in encoding.decode(bytes)?.split_inclusive('\n') {
            let rest = line.trim_start_matches('\u{feff}');
            starts.push(text.len());
            text += rest;
            lines.push((line.strip_suffix(rest).unwrap_or_default().to_owned(), rest.to_owned()));
        }
        let (mut parser, mut scalars, mut comments) = (Parser::new_from_str(&text), Vec::new(), Vec::new());
        while let Some(event) = parser.next_event() {
            match event.map_err(|error| Error::new(error.marker().line(), error.info()))? {
                (Event::Scalar(value, style, ..), span) => {
                    scalars.extend(span.byte_range().map(|at| (at, style, value)))
                }
                (Event::Comment(comment, _), span) => {
                    comments.extend(span.start.byte_offset().map(|at| (at, comment)))
                }
                _ => {}
            }
        }
        // A key without a value has a scalar that is nowhere.
        scalars.retain(|(at, style, value)| {
            !at.is_empty() && (*style != ScalarStyle::Plain || text.get(at.clone()) == Some(value))
        });
        scalars.sort_by_key(|(at, ..)| at.end);
        let remark = |(at, comment): (usize, std::borrow::Cow<'_, str>)| {
            let line = starts.partition_point(|start| *start <= at);
            let start = starts.get(line.saturating_sub(1)).copied().unwrap_or(0);
            let before = scalars.partition_point(|(scalar, ..)| scalar.end <= at).checked_sub(1);
            let scalar = before.and_then(|index| scalars.get(index)).filter(|(scalar, style, _)| {
                let is_inline = !matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
                let gap = text.get(scalar.end..at).unwrap_or_default();
                is_inline && scalar.start >= start && matches!(gap.trim(), "" | ",")
            });
            let scalar = scalar.map(|(at, style, value)| Scalar {
                columns: at.start - start..at.end - start,
                style: *style,
                text: value.to_string(),
            });
            Remark { line, text: comment.trim().into(), scalar }
        };
        let remarks = comments.into_iter().map(remark).collect();
        Ok((Self { encoding, lines }, remarks))
    }

    /// Puts a string in place of the value that a remark follows, once. Returns whether that is a change.
    pub fn set(&mut self, remark: &Remark, value: &str) -> bool {
        let line = self.lines.get_mut(remark.line.saturating_sub(1));
        let Some((Scalar { columns, style, text }, (_, line))) = remark.scalar.as_ref().zip(line) else {
            return false;
        };
        let is_tame = value.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
        let written = match style {
            ScalarStyle::Plain if is_tame && may_be_plain(value) => value.into(),
            ScalarStyle::SingleQuoted if is_tame => format!("'{value}'"),
            _ => Value::from(value).to_string(),
        };
        // What its author left without quotes, and reads as the same string, stays so.
        let is_same = text == value
            && (*style != ScalarStyle::Plain
                || crate::scalar::resolve(text).is_ok_and(|read| read.is_string()));
        if !is_same && line.get(columns.clone()).is_some() {
            line.replace_range(columns.clone(), &written);
        }
        !is_same
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.encoding.encode(self.lines.into_iter().flat_map(|(marks, line)| [marks, line]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_all(bytes: &[u8], value: &str) -> Vec<u8> {
        let (mut editor, remarks) = Editor::open(bytes).unwrap();
        remarks
            .iter()
            .filter(|remark| remark.text == "here")
            .for_each(|remark| _ = editor.set(remark, value));
        editor.into_bytes()
    }

    #[test]
    fn only_the_value_before_the_comment_changes() {
        let marked = "# é here\nä:   @1 # here\nb:\n    - &x !!str '@2'\t#here\n    - \"@3\"   # here\nc: [\n  k, @4, # here\n]\n---\nd:\n  @5 # here";
        let others = "\ne: # here\n  f: 1\n# here\ng: |  # here\n  h: old # here\ni: {j: old} # here\nk: old\n  more # here\nl: 'old # here'\nm: # here\n";
        let with = |value: &str| {
            (1..=5).fold(marked.to_owned(), |text, n| text.replace(&format!("@{n}"), value)) + others
        };
        let savings: [fn(String) -> Vec<u8>; 4] = [
            String::into_bytes,
            |text| text.replace('\n', "\r\n").into_bytes(),
            |text| format!("\u{feff}{}", text.replace("---", "\u{feff}---")).into_bytes(),
            |text| Encoding::Utf16Le.encode(format!("\u{feff}{text}")),
        ];
        for save in savings {
            let (found, expected) =
                (set_all(&save(with("old")), "r.test:5/a:v2"), save(with("r.test:5/a:v2")));
            assert!(found == expected, "{}", String::from_utf8_lossy(&found));
        }
    }

    #[test]
    fn a_value_that_would_read_as_something_else_gets_quotes() {
        for value in ["1.10", "20260101", "1e3", "on", "null", "0x1f", "2026-01-01", "a: b\n", "it's"] {
            for text in ["a: old # here", "a: 'old' # here", "a: 1.10 # here"] {
                assert_eq!(crate::read_one(&set_all(text.as_bytes(), value)).unwrap().0["a"], value);
            }
        }
        assert_eq!(set_all(b"a: 1.2.3 # here", "1.2.4"), b"a: 1.2.4 # here");
    }
}
