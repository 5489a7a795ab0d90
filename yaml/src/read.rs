//! Builds JSON values from a YAML stream.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Map, Value};

use crate::budget::{Budget, MAX_ALIAS_BYTES, entry_bytes, measure, value_bytes};
use crate::{json, scalar, text};

/// Low enough that every value also fits under serde_json's limit of 128 when it is wrapped.
pub const MAX_DEPTH: usize = 100;
pub(crate) const MAX_REPEATED: usize = 50;
/// A key with a longer path is found by the line of the one above it.
const MAX_PATH: usize = 256;

/// Why a file is not YAML. It never quotes a value, which could be a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub line: usize,
    pub message: String,
}

impl Error {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    /// The error as `file:line: message`.
    pub fn in_file(&self, file: impl std::fmt::Display) -> String {
        format!("{file}:{}: invalid YAML: {}", self.line, self.message)
    }
}

#[derive(Debug, PartialEq)]
pub struct Document {
    pub value: Value,
    /// Where its content starts.
    pub line: usize,
    /// The first few keys that are in one map twice. The last value counts, as it does for kubectl.
    pub repeated: Vec<RepeatedKey>,
}

#[derive(Debug, PartialEq)]
pub struct RepeatedKey {
    pub key: String,
    pub line: usize,
    pub is_top_level: bool,
    /// It may have had another value before, which is then lost.
    pub differs: bool,
}

impl RepeatedKey {
    /// The error as `file:line: message`.
    pub fn in_file(&self, file: impl std::fmt::Display) -> String {
        let Self { key, line, .. } = self;
        format!(
            "{file}:{line}: the key {key:?} is there twice, so the first would be lost; join the two, or remove one"
        )
    }
}

/// The line of each key, by a path such as `targets[0].name`.
pub type KeyLines = BTreeMap<String, usize>;

/// A file of one document, with what is needed to point at its keys.
#[derive(Debug, Default)]
pub struct Settings {
    /// Null if the file has no document.
    pub value: Value,
    pub lines: KeyLines,
    pub repeated: Vec<RepeatedKey>,
    /// The paths of the values that have an anchor.
    pub anchors: BTreeSet<String>,
}

/// What becomes of a value without quotes that looks like a number or a boolean.
#[derive(Clone, Copy, PartialEq)]
pub enum Scalars {
    Typed,
    /// It stays text, so `0012` is not 10.
    AsWritten,
    /// Every scalar but null reads as whether it has quotes or is a block of text.
    Quoting,
}

/// Reads every document of a stream, leaving out the empty ones. The file has a budget to itself.
pub fn read(bytes: &[u8]) -> Result<Vec<Document>, Error> {
    read_within(bytes, &mut Budget::default())
}

pub fn read_within(bytes: &[u8], budget: &mut Budget) -> Result<Vec<Document>, Error> {
    let text = text::decode_text(bytes)?;
    match json::stream(&text, budget) {
        Some(documents) => Ok(documents),
        None => Reader::new(&text, budget).documents(),
    }
}

/// The same documents, where each scalar value but null is `true` if it has quotes or is a block of text.
pub fn read_quoting(bytes: &[u8], budget: &mut Budget) -> Result<Vec<Document>, Error> {
    let text = text::decode_text(bytes)?;
    Reader { scalars: Scalars::Quoting, ..Reader::new(&text, budget) }.documents()
}

/// The same documents, where each scalar value but null is text.
pub fn read_as_written(bytes: &[u8], budget: &mut Budget) -> Result<Vec<Document>, Error> {
    let text = text::decode_text(bytes)?;
    Reader { scalars: Scalars::AsWritten, ..Reader::new(&text, budget) }.documents()
}

/// Reads at most one document (null if there is none), with its keys' lines. The file has a budget to itself.
pub fn read_one(bytes: &[u8]) -> Result<(Value, KeyLines), Error> {
    read_one_within(bytes, &mut Budget::default())
}

pub fn read_one_within(bytes: &[u8], budget: &mut Budget) -> Result<(Value, KeyLines), Error> {
    read_settings(bytes, Scalars::Typed, budget).map(|settings| (settings.value, settings.lines))
}

pub fn read_settings(bytes: &[u8], scalars: Scalars, budget: &mut Budget) -> Result<Settings, Error> {
    let text = text::decode_text(bytes)?;
    let mut reader = Reader { scalars, lines: Some(KeyLines::new()), ..Reader::new(&text, budget) };
    let mut documents = reader.documents()?;
    if let Some(second) = documents.get(1) {
        return Err(Error::new(second.line, "a second document starts here; only one is expected"));
    }

    let Some(Document { value, repeated, .. }) = documents.pop() else { return Ok(Settings::default()) };
    Ok(Settings { value, lines: reader.lines.unwrap_or_default(), repeated, anchors: reader.anchored })
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    scalars: Scalars,
    budget: &'a mut Budget,
    anchors: HashMap<usize, Value>,
    /// For the copies in `anchors`, which last only as long as the reader.
    anchor_budget: Budget,
    lines: Option<KeyLines>,
    anchored: BTreeSet<String>,
    path: String,
    repeated: Vec<RepeatedKey>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, budget: &'a mut Budget) -> Self {
        Self {
            text,
            parser: Parser::new_from_str(text),
            scalars: Scalars::Typed,
            budget,
            anchors: HashMap::new(),
            anchor_budget: Budget::new(2 * MAX_ALIAS_BYTES, usize::MAX),
            lines: None,
            anchored: BTreeSet::new(),
            path: String::new(),
            repeated: Vec::new(),
        }
    }

    fn documents(&mut self) -> Result<Vec<Document>, Error> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
                (event, line) => match self.node(event, line, 0)? {
                    Value::Null => {}
                    value => {
                        documents.push(Document { value, line, repeated: std::mem::take(&mut self.repeated) })
                    }
                },
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Error> {
        loop {
            return match self.parser.next_event() {
                Some(Ok((Event::Comment(..), _))) => continue,
                Some(Ok((event, span))) => Ok((event, span.start.line())),
                Some(Err(error)) => Err(self.syntax_error(error.marker().line(), error.info())),
                None => Ok((Event::StreamEnd, 0)),
            };
        }
    }

    /// Text pasted from a web page can hold no-break spaces, which look right and are not.
    fn syntax_error(&self, line: usize, message: String) -> Error {
        let mut nearby = (1..).zip(self.text.lines()).skip(line.saturating_sub(2)).take(2);
        match nearby.find(|(_, text)| text.contains('\u{a0}')) {
            Some((odd, _)) => Error::new(
                line,
                format!("{message}; line {odd} has a no-break space, where a plain one may be meant"),
            ),
            None => Error::new(line, message),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Value, Error> {
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let length = if let Event::Scalar(text, ..) = &event { text.len() } else { 0 };
        self.budget.spend(value_bytes(length), line)?;

        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => match read_scalar(&text, style, tag.as_deref(), line)?
            {
                Value::Bool(_) | Value::Number(_) if self.scalars == Scalars::AsWritten => {
                    (Value::from(&*text), anchor)
                }
                value if self.scalars == Scalars::Quoting && !value.is_null() => {
                    (Value::Bool(style != ScalarStyle::Plain), anchor)
                }
                value => (value, anchor),
            },
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor);
                let value = value.ok_or_else(|| Error::new(line, "an alias is inside its own anchor"))?;
                return copy(value, self.budget, line, depth);
            }
            _ => return Err(Error::new(line, "a value is missing")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&value, &mut self.anchor_budget, line, depth)?);
            if self.lines.is_some() && self.path.len() <= MAX_PATH {
                self.anchored.insert(self.path.clone());
            }
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        let parent = self.path.len();
        loop {
            let (event, line) = self.next()?;
            if matches!(event, Event::SequenceEnd) {
                return Ok(Value::Array(items));
            }
            self.enter(line, |path| path.push_str(&format!("[{}]", items.len())))?;
            items.push(self.node(event, line, depth + 1)?);
            self.path.truncate(parent);
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Error> {
        let (mut map, mut spelled) = (Map::new(), HashSet::new());
        let parent = self.path.len();
        loop {
            let (event, line) = self.next()?;
            let merges = match &event {
                Event::MappingEnd => return Ok(Value::Object(map)),
                Event::Scalar(text, ScalarStyle::Plain, ..) => text == "<<",
                _ => false,
            };
            self.budget.spend(entry_bytes(map.len()), line)?;

            // Keys are the same however values are read, so that two readings of a file line up.
            let scalars = std::mem::replace(&mut self.scalars, Scalars::Typed);
            let key = self.node(event, line, depth + 1)?;
            self.scalars = scalars;
            let key = match key {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                Value::Null => return Err(Error::new(line, "a key is empty or null")),
                _ => {
                    return Err(Error::new(
                        line,
                        "a key is a list or a map; quote a value that starts with {{",
                    ));
                }
            };
            if !merges {
                self.enter(line, |path| path.extend([if parent == 0 { "" } else { "." }, &key]))?;
            }
            let (event, value_line) = self.next()?;
            let value = self.node(event, value_line, depth + 1)?;
            self.path.truncate(parent);
            if merges {
                merge(&mut map, value, line)?;
            } else {
                if !spelled.insert(key.clone()) && self.repeated.len() < MAX_REPEATED {
                    let differs = map.get(&key) != Some(&value);
                    self.repeated.push(RepeatedKey {
                        key: key.clone(),
                        line,
                        is_top_level: depth == 0,
                        differs,
                    });
                }
                map.insert(key, value);
            }
        }
    }

    fn enter(&mut self, line: usize, step: impl FnOnce(&mut String)) -> Result<(), Error> {
        if let Some(lines) = &mut self.lines {
            step(&mut self.path);
            if self.path.len() <= MAX_PATH {
                self.budget.spend(value_bytes(self.path.len()), line)?;
                lines.insert(self.path.clone(), line);
            }
        }
        Ok(())
    }
}

/// Unlike the YAML specification, Kubernetes lets a merge overwrite the keys before it.
fn merge(map: &mut Map<String, Value>, from: Value, line: usize) -> Result<(), Error> {
    let sources = if let Value::Array(sources) = from { sources } else { vec![from] };
    for source in sources.into_iter().rev() {
        let Value::Object(entries) = source else {
            return Err(Error::new(line, "<< takes a map or a list of maps"));
        };
        map.extend(entries);
    }
    Ok(())
}

fn read_scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, line: usize) -> Result<Value, Error> {
    let core = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    match core.as_deref() {
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let bytes = bytes.map_err(|_| Error::new(line, "a !!binary value is not base64"))?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        Some("int" | "float" | "bool" | "null") => {}
        _ if tag.is_some() || style != ScalarStyle::Plain => return Ok(text.into()),
        _ => {}
    }
    scalar::resolve(text).map_err(|_| Error::new(line, "Kubernetes has no .inf or .nan; quote the value"))
}

fn copy(value: &Value, budget: &mut Budget, line: usize, depth: usize) -> Result<Value, Error> {
    let (size, height) = measure(value);
    budget.spend_on_alias(size, line)?;
    if depth + height > MAX_DEPTH {
        return Err(too_deep(line));
    }
    Ok(value.clone())
}

fn too_deep(line: usize) -> Error {
    Error::new(line, format!("values are nested more than {MAX_DEPTH} levels deep"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn value(text: &str) -> Value {
        read_one(text.as_bytes()).unwrap().0
    }

    #[test]
    fn scalars_follow_yaml_1_1() {
        let read = value(
            "[0755, 0x10, -0b101, 2_500, 019, off, 'off', 2.50, 3.0, 1:20, 9e999, ~, !!str 7, +-1, -inf]",
        );
        assert_eq!(
            read,
            json!([493, 16, -5, 2500, 19, false, "off", 2.5, 3, "1:20", "9e999", null, "7", "+-1", "-inf"])
        );
    }

    #[test]
    fn a_merge_overwrites_earlier_keys_but_not_later_ones() {
        let read = value("base: &base {a: 1, b: 1}\nuse:\n  a: 2\n  <<: *base\n  b: 2\n");
        assert_eq!(read["use"], json!({"a": 1, "b": 2}));
    }

    #[test]
    fn files_as_windows_saves_them_read_like_clean_ones() {
        let saved = "\u{feff}name: Zoë\r\ntext: |\r\n  one\r\n  two\r\n";
        let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), &little, &big, &little[2..]] {
            assert_eq!(read_one(bytes).unwrap().0, json!({"name": "Zoë", "text": "one\ntwo\n"}));
        }
    }

    #[test]
    fn documents_and_keys_know_their_lines() {
        let documents = read(b"# head\n---\na: 1\n---\n---\nb: 2\n").unwrap();
        assert_eq!(documents.iter().map(|document| document.line).collect::<Vec<_>>(), [3, 6]);
        let (_, lines) = read_one(b"a: 1\nlist:\n- x: 1\n  z: 2\n").unwrap();
        assert_eq!(lines["list[0].z"], 4);
    }

    #[test]
    fn settings_keep_spellings_anchors_and_repeated_keys() {
        let text = b"a: &a {store: 0012, on: no}\nb: *a\nc: 1\nc: 1\nc: 2\n";
        let settings = read_settings(text, Scalars::AsWritten, &mut Budget::default()).unwrap();

        assert_eq!(settings.value["b"], json!({"store": "0012", "true": "no"}));
        assert_eq!(Vec::from_iter(settings.anchors), ["a"]);
        assert_eq!(Vec::from_iter(settings.repeated.iter().map(|it| it.differs)), [false, true]);
    }

    #[test]
    fn errors_name_their_line() {
        assert_eq!(read(b"a: 1\nb: 2\n  c: 3\n").unwrap_err().line, 3);
        assert_eq!(read(b"a: 1\nb: caf\xe9\n").unwrap_err().line, 2);
        assert!(
            read("a:\u{a0}1\nb: 2\n".as_bytes()).unwrap_err().message.contains("line 1 has a no-break space")
        );
        assert_eq!(read_one(b"a: 1\n---\nb: 2\n").unwrap_err().line, 3);
    }

    #[test]
    fn alias_bombs_and_deep_nesting_are_refused() {
        let levels = (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1));
        let bomb: String = ["k0: &k0 x\n".to_owned()].into_iter().chain(levels).collect();
        assert!(read(bomb.as_bytes()).unwrap_err().message.contains("aliases expand"));
        let deep = format!("{}{}", "[".repeat(150), "]".repeat(150));
        assert!(read(deep.as_bytes()).unwrap_err().message.contains("nested"));
    }
}
