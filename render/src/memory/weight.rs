//! Estimates the memory that YAML or JSON takes once it is parsed, without parsing it.
//!
//! Size alone says little: `{"a":0},` is eight bytes as text, and a hundred times that as a value.

use serde_json::Value;

/// One node of a `BTreeMap`, which even a map of one entry has.
const MAP: usize = 640;
/// A key's text, and its share of the further nodes of a large map.
const ENTRY: usize = 112;
/// A value in a list that may have twice the room that it needs.
const ITEM: usize = 96;
/// The YAML scanner may hold all tokens of a `[…]` or `{…}` before it hands on the first.
const FLOW_TOKENS: usize = 256;
/// All that the agent keeps for each object of a bundle.
const OBJECT: usize = 3072;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    /// What the values take.
    pub bytes: usize,
    /// What the parser takes besides, until it is done.
    pub scratch: usize,
    /// What aliases copy is not counted. The parser has a budget of its own for that.
    pub has_aliases: bool,
}

impl Weight {
    pub fn peak(&self) -> usize {
        self.bytes + self.scratch
    }
}

/// It errs on the high side.
pub fn weigh_text(text: &[u8]) -> Weight {
    let is_json = text.trim_ascii_start().starts_with(b"{\"");
    let mut scanner = Scanner { flow_cost: if is_json { 0 } else { FLOW_TOKENS }, ..Scanner::default() };
    for line in text.split(|byte| *byte == b'\n') {
        scanner.line(line);
    }

    scanner.weight.bytes += text.len();
    // The parser works on a copy of the text. A string is copied as it grows, and once more when it is done.
    scanner.weight.scratch = text.len() + 2 * scanner.longest_scalar;
    scanner.weight
}

/// The memory that a parsed value takes.
pub fn weigh_value(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len().next_multiple_of(16),
        Value::Array(items) => items.iter().map(|item| size_of::<Value>() + weigh_value(item)).sum(),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, child)| key.len().next_multiple_of(16) + weigh_value(child));
            map.len().div_ceil(8) * MAP + entries.sum::<usize>()
        }
        _ => 0,
    }
}

#[derive(Default)]
struct Scanner {
    weight: Weight,
    flow_cost: usize,
    /// How many `[` and `{` are open.
    flow_depth: usize,
    /// The column of the last key outside those.
    key_column: Option<usize>,
    /// In a block scalar: the column that its lines lie beyond, and its length so far.
    block: Option<(usize, usize)>,
    longest_scalar: usize,
}

impl Scanner {
    fn line(&mut self, line: &[u8]) {
        let mut rest = line.trim_ascii_start();
        let indent = line.len() - rest.len();
        if let Some((column, length)) = &mut self.block
            && (rest.is_empty() || indent > *column)
        {
            *length += line.len();
            self.longest_scalar = self.longest_scalar.max(*length);
            return;
        }
        self.block = None;

        let mut parent_column = indent;
        let mut starts_item = false;
        while let Some(first) = rest.first() {
            let column = line.len() - rest.len();
            let stands_alone = rest.get(1).is_none_or(u8::is_ascii_whitespace);
            let length = match first {
                b'#' => return,
                b'|' | b'>' if self.flow_depth == 0 => {
                    self.block = Some((parent_column, 0));
                    return;
                }
                b'-' | b'?' if stands_alone => {
                    self.weight.bytes += ITEM;
                    parent_column = column;
                    starts_item = true;
                    1
                }
                b'{' | b'[' | b',' | b']' | b'}' => {
                    self.punctuation(*first);
                    1
                }
                b'&' | b'!' | b'*' => {
                    self.weight.has_aliases |= *first == b'*';
                    rest.iter().take_while(|byte| !b" ,]}".contains(byte)).count()
                }
                _ => {
                    let length = self.scalar_length(rest);
                    self.longest_scalar = self.longest_scalar.max(length);
                    let (scalar, after) = rest.split_at(length);
                    if after.trim_ascii_start().starts_with(b":") {
                        self.key(scalar, column, starts_item);
                        parent_column = column;
                        rest.len() - after.trim_ascii_start().len() + 1
                    } else {
                        length
                    }
                }
            };
            rest = rest.get(length.max(1)..).unwrap_or_default().trim_ascii_start();
        }
    }

    fn punctuation(&mut self, byte: u8) {
        match byte {
            b'{' | b'[' => {
                self.flow_depth += 1;
                self.weight.bytes += self.flow_cost + if byte == b'{' { MAP } else { 2 * ITEM };
            }
            b',' => self.weight.bytes += self.flow_cost + ITEM,
            _ => self.flow_depth = self.flow_depth.saturating_sub(1),
        }
    }

    fn key(&mut self, key: &[u8], column: usize, starts_item: bool) {
        if matches!(key, b"apiVersion" | b"\"apiVersion\"") {
            self.weight.bytes += OBJECT;
        }
        if self.flow_depth > 0 {
            self.weight.bytes += self.flow_cost + ENTRY - ITEM;
            return;
        }

        if starts_item || Some(column) > self.key_column {
            self.weight.bytes += MAP;
        }
        self.weight.bytes += ENTRY;
        self.key_column = Some(column);
    }

    /// Of the scalar that `text` starts with, as far as it is on this line.
    fn scalar_length(&self, text: &[u8]) -> usize {
        let quote = text.first().copied().filter(|byte| matches!(byte, b'"' | b'\''));
        let mut index = usize::from(quote.is_some());
        while let Some(&byte) = text.get(index) {
            match (quote, byte) {
                (Some(b'"'), b'\\') => index += 1,
                (Some(quote), _) if byte == quote => return index + 1,
                (None, b':') if text.get(index + 1).is_none_or(u8::is_ascii_whitespace) => return index,
                (None, b',' | b'[' | b']' | b'{' | b'}') if self.flow_depth > 0 => return index,
                _ => {}
            }
            index += 1;
        }
        text.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_is_above_what_parsing_takes_and_not_far_above() {
        let many = |part: &str| part.repeat(1000);
        let keys = String::from_iter((0..1000).map(|index| format!("  key{index}: value\n")));
        for text in [
            format!("{{\"list\":[{}0]}}", many(r#"{"a":0},"#)),
            format!("list: [{}0]", many("{a: 0}, ")),
            format!("list:\n{}", many("- a: 0\n")),
            format!("list:\n{}", many("- a: |\n    text\n  b:\n    c: 0\n")),
            format!("data:\n{keys}"),
            format!("text: |\n{}", many("  {a: 0}, [b], c: *d\n")),
            format!("text: \"{}\"", many(r#"{\"a\": 0}, "#)),
            format!("text: {}", many("1,2,3,")),
        ] {
            let actual = weigh_value(&pinnace_yaml::read_one(text.as_bytes()).unwrap().0);
            let estimate = weigh_text(text.as_bytes());
            assert!((actual..4 * actual).contains(&estimate.bytes), "{actual} {estimate:?} {text:.40}");
            assert!(!estimate.has_aliases);
        }
    }

    #[test]
    fn an_alias_is_noticed() {
        assert!(weigh_text(b"a: &a [1]\nb: [*a, *a]").has_aliases);
    }
}
