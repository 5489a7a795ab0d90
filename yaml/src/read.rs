//! Builds JSON values from a YAML stream.

use std::collections::{BTreeMap, HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Map, Value};

use crate::{scalar, text};

/// Low enough that every value also fits under serde_json's limit of 128 when it is wrapped.
pub const MAX_DEPTH: usize = 100;
/// How many bytes of values the anchors and aliases of one file may copy.
const MAX_COPIED: usize = 32 << 20;
const MAX_REPEATED: usize = 50;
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
}

/// The line of each key, by a path such as `targets[0].name`.
pub type KeyLines = BTreeMap<String, usize>;

/// Reads every document of a stream, leaving out the empty ones.
pub fn read(bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let text = text::decode_text(bytes)?;
    json_stream(&text).map_or_else(|| Reader::new(&text, None).documents(), Ok)
}

/// Like kubectl, this takes JSON objects one after another, which is not YAML.
fn json_stream(text: &str) -> Option<Vec<Document>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let rest = text.get(stream.byte_offset()..)?.trim_start();
        if !rest.starts_with('{') {
            return rest.is_empty().then_some(documents);
        }
        let start = text.len() - rest.len();
        line += text.get(counted..start)?.matches('\n').count();
        counted = start;
        let value = stream.next()?.ok().filter(|value| measure(value).1 <= MAX_DEPTH)?;
        documents.push(Document { value, line, repeated: Vec::new() });
    }
}

/// Reads a file of settings: at most one document (null if there is none), with its keys' lines.
pub fn read_one(bytes: &[u8]) -> Result<(Value, KeyLines), Error> {
    let text = text::decode_text(bytes)?;
    let mut reader = Reader::new(&text, Some(KeyLines::new()));
    let mut documents = reader.documents()?.into_iter();
    let value = documents.next().map_or(Value::Null, |document| document.value);
    match documents.next() {
        Some(second) => Err(Error::new(second.line, "a second document starts here; only one is expected")),
        None => Ok((value, reader.lines.unwrap_or_default())),
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    copied: usize,
    lines: Option<KeyLines>,
    path: String,
    repeated: Vec<RepeatedKey>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, lines: Option<KeyLines>) -> Self {
        let parser = Parser::new_from_str(text);
        Self {
            text,
            parser,
            anchors: HashMap::new(),
            copied: 0,
            lines,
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
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (read_scalar(&text, style, tag.as_deref(), line)?, anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor);
                let value = value.ok_or_else(|| Error::new(line, "an alias is inside its own anchor"))?;
                return copy(value, &mut self.copied, line, depth);
            }
            _ => return Err(Error::new(line, "a value is missing")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&value, &mut self.copied, line, depth)?);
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
            self.enter(line, |path| path.push_str(&format!("[{}]", items.len())));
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
            let key = match self.node(event, line, depth + 1)? {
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
                self.enter(line, |path| path.extend([if parent == 0 { "" } else { "." }, &key]));
            }
            let (event, value_line) = self.next()?;
            let value = self.node(event, value_line, depth + 1)?;
            self.path.truncate(parent);
            if merges {
                merge(&mut map, value, line)?;
            } else {
                if !spelled.insert(key.clone()) && self.repeated.len() < MAX_REPEATED {
                    self.repeated.push(RepeatedKey { key: key.clone(), line, is_top_level: depth == 0 });
                }
                map.insert(key, value);
            }
        }
    }

    fn enter(&mut self, line: usize, step: impl FnOnce(&mut String)) {
        if let Some(lines) = &mut self.lines {
            step(&mut self.path);
            if self.path.len() <= MAX_PATH {
                lines.insert(self.path.clone(), line);
            }
        }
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

fn copy(value: &Value, copied: &mut usize, line: usize, depth: usize) -> Result<Value, Error> {
    let (size, height) = measure(value);
    *copied += size;
    if *copied > MAX_COPIED {
        return Err(Error::new(line, format!("aliases expand to more than {} MiB", MAX_COPIED >> 20)));
    }
    if depth + height > MAX_DEPTH {
        return Err(too_deep(line));
    }
    Ok(value.clone())
}

/// A value's rough size in memory, and how many levels lie below it.
pub fn measure(value: &Value) -> (usize, usize) {
    let add = |(size, height): (usize, usize), (extra, child): (usize, &Value)| {
        let (child_size, child_height) = measure(child);
        (size + extra + child_size, height.max(child_height + 1))
    };
    let own = size_of::<Value>();
    match value {
        Value::String(text) => (own + text.len(), 0),
        Value::Array(items) => items.iter().map(|item| (0, item)).fold((own, 0), add),
        Value::Object(map) => map.iter().map(|(key, item)| (own + key.len(), item)).fold((own, 0), add),
        _ => (own, 0),
    }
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
