//! A bundle's files, and the form in which they are stored and sent.

use std::borrow::Cow;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::ObjectMeta;

/// The most that a bundle's files may take.
pub const MAX_CONTENT_BYTES: usize = 128 << 20;
/// The same as JSON, where binary files are in base64.
pub const MAX_ENCODED_BYTES: usize = MAX_CONTENT_BYTES / 2 * 3;
/// The limit for an object, leaving a Bundle's files aside.
pub const MAX_OBJECT_BYTES: usize = 3 << 20;
/// Low enough that a list of such objects can still be read back.
pub const MAX_DEPTH: usize = 100;
pub const MAX_FILES: usize = 50_000;
/// How many folders deep a file may lie.
pub const MAX_FOLDER_DEPTH: usize = 64;

record! {
    /// The files of a bundle, stored once under their digest and shared by all that deploy them.
    struct Content {
        metadata: ObjectMeta,
        /// The files as JSON, gzipped and in base64.
        content: String,
    }

    /// One file of a bundle.
    struct BundleResource {
        /// The file's path in the bundle.
        name: String,
        /// The file's content.
        content: String,
        /// Empty for plain text, or else `base64` or `base64+gz`.
        encoding: String,
    }

    /// What a content digest is the digest of, as JSON.
    struct Files {
        resources: Vec<BundleResource>,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidResource {
    #[error("unknown encoding {0:?}; use base64 or base64+gz, or none for plain text")]
    Encoding(String),
    #[error("the content is not valid base64")]
    Base64,
    #[error("the content is not valid gzip")]
    Gzip,
    #[error("the bundle's files unpack to more than {} MiB", MAX_CONTENT_BYTES >> 20)]
    TooLarge,
}

/// Whether a file of this name stays inside the folder that it is written to.
pub fn is_inner_path(name: &str) -> bool {
    name.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0'))
        && name.matches('/').count() <= MAX_FOLDER_DEPTH
}

impl BundleResource {
    /// Text is never compressed, so that a small edit stays a small difference.
    pub fn new(name: String, bytes: Vec<u8>) -> Self {
        let bytes = match String::from_utf8(bytes) {
            Ok(content) if !content.contains('\0') => return Self { name, content, encoding: String::new() },
            Ok(content) => content.into_bytes(),
            Err(error) => error.into_bytes(),
        };
        let mut packed = Vec::new();
        match flate2::read::GzEncoder::new(bytes.as_slice(), flate2::Compression::fast())
            .read_to_end(&mut packed)
        {
            Ok(_) => Self { name, content: BASE64_STANDARD.encode(packed), encoding: "base64+gz".into() },
            Err(_) => Self { name, content: BASE64_STANDARD.encode(bytes), encoding: "base64".into() },
        }
    }

    /// The file's bytes, which are taken off `budget`.
    pub fn decode(&self, budget: &mut usize) -> Result<Cow<'_, [u8]>, InvalidResource> {
        let base64 = || {
            let text: Vec<u8> = self.content.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
            BASE64_STANDARD.decode(text).map_err(|_| InvalidResource::Base64)
        };
        let bytes: Cow<'_, [u8]> = match self.encoding.as_str() {
            "" => self.content.as_bytes().into(),
            "base64" => base64()?.into(),
            "base64+gz" => {
                let (packed, mut bytes) = (base64()?, Vec::new());
                let mut reader = flate2::read::GzDecoder::new(packed.as_slice()).take(*budget as u64 + 1);
                reader.read_to_end(&mut bytes).map_err(|_| InvalidResource::Gzip)?;
                bytes.into()
            }
            other => return Err(InvalidResource::Encoding(other.into())),
        };
        *budget = budget.checked_sub(bytes.len()).ok_or(InvalidResource::TooLarge)?;
        Ok(bytes)
    }
}
