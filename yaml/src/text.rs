//! Turns a file's bytes into text, however an editor saved them.

use crate::Error;

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => Self::Utf16Le,
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// With any byte-order marks.
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<String, Error> {
        match self {
            Self::Utf16Le => utf16(bytes, u16::from_le_bytes),
            Self::Utf16Be => utf16(bytes, u16::from_be_bytes),
            Self::Utf8 => String::from_utf8(bytes.to_vec()).map_err(|error| {
                let valid = bytes.iter().take(error.utf8_error().valid_up_to());
                let line = 1 + valid.filter(|&&byte| byte == b'\n').count();
                Error::new(line, "the text is not UTF-8; save the file as UTF-8")
            }),
        }
    }

    pub(crate) fn encode(self, text: String) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into_bytes(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

pub fn decode_text(bytes: &[u8]) -> Result<String, Error> {
    let text = Encoding::of(bytes).decode(bytes)?;
    // Files joined with `cat` carry a byte-order mark at the start of each part.
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.replace("\n\u{feff}", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| Error::new(1, "the UTF-16 text is damaged; save the file as UTF-8"))
}
