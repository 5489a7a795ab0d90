//! Estimates what a body will take in memory once it is parsed, from its bytes alone.
//!
//! Text takes about its own size. Structure does not: the eight bytes of `{"a":0},` become about 700.

use std::io;

/// The first node of a B-tree, which is as large for one entry as for eleven.
const MAP_BYTES: usize = 640;
const LIST_BYTES: usize = 128;
/// A value, and the room that its list or map sets aside for the next.
const ITEM_BYTES: usize = 64;
const KEY_BYTES: usize = 32;
/// A YAML parser may keep every token of a flow collection until that ends.
const YAML_TOKENS_BYTES: usize = 400;
const PROTOBUF_ENTRY_BYTES: usize = 192;
/// The tag of a message's first field, and so the start of each entry of a map.
const PROTOBUF_KEY_TAG: u8 = 0x0a;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Format {
    #[default]
    Json,
    Yaml,
    Protobuf,
}

impl Format {
    pub(crate) fn of(content_type: &str) -> Self {
        if content_type.contains("yaml") {
            Self::Yaml
        } else if content_type.contains("protobuf") {
            Self::Protobuf
        } else {
            Self::Json
        }
    }
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Outside,
    InString,
    AfterBackslash,
}

/// Counts the bytes that are written to it. The default is for JSON.
#[derive(Default)]
pub struct Footprint {
    format: Format,
    place: Place,
    text: usize,
    structure: usize,
}

impl Footprint {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, ..Self::default() }
    }

    pub fn text(&self) -> usize {
        self.text
    }

    /// What the maps, lists and their entries take, besides their text.
    pub fn structure(&self) -> usize {
        self.structure
    }

    pub fn total(&self) -> usize {
        self.text + self.structure
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.text += bytes.len();

        // Some routes read JSON whatever the body claims to be.
        self.add_json(bytes);

        let count = |signs: &[u8]| bytes.iter().filter(|byte| signs.contains(byte)).count();
        self.structure += match self.format {
            Format::Json => 0,
            Format::Yaml => count(b"{[,") * YAML_TOKENS_BYTES,
            Format::Protobuf => count(&[PROTOBUF_KEY_TAG]) * PROTOBUF_ENTRY_BYTES,
        };
    }

    fn add_json(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match (self.place, byte) {
                (Place::InString, b'"') => self.place = Place::Outside,
                (Place::InString, b'\\') => self.place = Place::AfterBackslash,
                (Place::AfterBackslash, _) | (Place::Outside, b'"') => self.place = Place::InString,
                (Place::Outside, b'{') => self.structure += MAP_BYTES,
                (Place::Outside, b'[') => self.structure += LIST_BYTES,
                (Place::Outside, b',') => self.structure += ITEM_BYTES,
                (Place::Outside, b':') => self.structure += KEY_BYTES,
                _ => {}
            }
        }
    }
}

impl io::Write for Footprint {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_in_strings_is_no_structure_wherever_the_body_is_split() {
        let body = br#"{"file": "{\"a\": [1, 2]} \\", "next": [0]}"#;

        for at in 0..body.len() {
            let mut footprint = Footprint::default();
            footprint.add(&body[..at]);
            footprint.add(&body[at..]);
            assert_eq!(footprint.structure(), MAP_BYTES + 2 * KEY_BYTES + ITEM_BYTES + LIST_BYTES, "{at}");
        }
    }
}
