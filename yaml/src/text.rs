//! Turns a file's bytes into text, however an editor saved them.

use crate::Error;

pub fn decode_text(bytes: &[u8]) -> Result<String, Error> {
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = bytes.iter().take(error.utf8_error().valid_up_to());
            let line = 1 + valid.filter(|&&byte| byte == b'\n').count();
            Error::new(line, "the text is not UTF-8; save the file as UTF-8")
        })?,
    };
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
