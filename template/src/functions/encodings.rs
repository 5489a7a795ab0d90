//! Base 64, base 32 and checksums.

use data_encoding::{BASE32, BASE64, Encoding, HEXLOWER};
use gotmpl::Value;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::Function;
use super::args::ok;
use crate::{Result, failed};

pub const TABLE: &[Function] = &[
    ("b64enc", 1..=1, |a| ok(BASE64.encode(a.str(0)?.as_bytes()))),
    ("b64dec", 1..=1, |a| decode(&BASE64, a.str(0)?)),
    ("b32enc", 1..=1, |a| ok(BASE32.encode(a.str(0)?.as_bytes()))),
    ("b32dec", 1..=1, |a| decode(&BASE32, a.str(0)?)),
    ("sha1sum", 1..=1, |a| ok(HEXLOWER.encode(&Sha1::digest(a.str(0)?)))),
    ("sha256sum", 1..=1, |a| ok(HEXLOWER.encode(&Sha256::digest(a.str(0)?)))),
    ("sha512sum", 1..=1, |a| ok(HEXLOWER.encode(&Sha512::digest(a.str(0)?)))),
    ("adler32sum", 1..=1, |a| ok(adler2::adler32_slice(a.str(0)?.as_bytes()).to_string())),
];

/// Sprig gives its error message as the result, which would then be deployed.
fn decode(encoding: &Encoding, text: &str) -> Result<Value> {
    match encoding.decode(text.replace(['\r', '\n'], "").as_bytes()).map(String::from_utf8) {
        Ok(Ok(decoded)) => ok(decoded),
        Ok(Err(_)) => failed("the result is not UTF-8"),
        Err(_) => failed("the text is not validly encoded"),
    }
}
