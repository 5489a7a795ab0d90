//! Encrypts one value of one row with AES-256-GCM-SIV.
//!
//! The nonce is an HMAC of the value and its place. So the same value in the same place encrypts to the same
//! text, and SQL can still drop a write that changes nothing. That equality is all that it gives away.

use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::columns::Column;
use crate::{Error, Result};

pub(super) type Secret = [u8; 32];

/// The default is that of a database which is not encrypted, and changes no value.
#[derive(Clone, Default)]
pub(crate) struct Cipher(Option<Arc<Key>>);

struct Key {
    secret: Secret,
    id: String,
    values: LessSafeKey,
    nonces: hmac::Key,
}

impl Cipher {
    pub(super) fn new(secret: Secret) -> Option<Self> {
        let root = hmac::Key::new(hmac::HMAC_SHA256, &secret);
        let derive = |purpose: &str| hmac::sign(&root, purpose.as_bytes());

        let id = hex::encode(&derive("pinnace key id").as_ref()[..8]);
        let values = UnboundKey::new(&AES_256_GCM_SIV, derive("pinnace values").as_ref()).ok()?;
        let nonces = hmac::Key::new(hmac::HMAC_SHA256, derive("pinnace nonces").as_ref());
        Some(Self(Some(Arc::new(Key { secret, id, values: LessSafeKey::new(values), nonces }))))
    }

    /// The key's fingerprint, which is no secret. It is empty without a key.
    pub(crate) fn id(&self) -> &str {
        self.0.as_ref().map_or("", |key| &key.id)
    }

    pub(super) fn secret(&self) -> Option<&Secret> {
        self.0.as_ref().map(|key| &key.secret)
    }

    /// Empty text stays empty, since that stands for no value.
    pub(crate) fn encrypt(&self, column: &Column, row: &[&str], text: &str) -> String {
        if self.0.is_none() || text.is_empty() {
            return text.into();
        }
        BASE64_STANDARD.encode(self.encrypt_bytes(column, row, text.into()))
    }

    pub(crate) fn decrypt(&self, column: &Column, row: &[&str], stored: &str) -> Result<String> {
        if self.0.is_none() || stored.is_empty() {
            return Ok(stored.into());
        }
        let bytes = BASE64_STANDARD.decode(stored).map_err(|_| unreadable(column, row))?;
        String::from_utf8(self.decrypt_bytes(column, row, bytes)?).map_err(|_| unreadable(column, row))
    }

    /// The ciphertext, its tag and its nonce.
    pub(crate) fn encrypt_bytes(&self, column: &Column, row: &[&str], mut bytes: Vec<u8>) -> Vec<u8> {
        let Some(key) = &self.0 else { return bytes };
        let place = place(column, row);

        let mut context = hmac::Context::with_key(&key.nonces);
        context.update(&place);
        context.update(&bytes);
        let mut nonce = [0; NONCE_LEN];
        nonce.copy_from_slice(&context.sign().as_ref()[..NONCE_LEN]);

        bytes.reserve_exact(AES_256_GCM_SIV.tag_len() + NONCE_LEN);
        let unique = Nonce::assume_unique_for_key(nonce);
        // Only a value of more than 64 GiB fails, and neither database can hold one.
        if key.values.seal_in_place_append_tag(unique, Aad::from(place), &mut bytes).is_err() {
            bytes.clear();
        }
        bytes.extend(nonce);
        bytes
    }

    pub(crate) fn decrypt_bytes(&self, column: &Column, row: &[&str], mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let Some(key) = &self.0 else { return Ok(bytes) };
        let (sealed, nonce) = bytes.split_last_chunk_mut().ok_or_else(|| unreadable(column, row))?;

        let nonce = Nonce::assume_unique_for_key(*nonce);
        let opened = key.values.open_in_place(nonce, Aad::from(place(column, row)), sealed);
        let length = opened.map_err(|_| unreadable(column, row))?.len();
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// The associated data. No name has a NUL, so each place has its own.
fn place(column: &Column, row: &[&str]) -> Vec<u8> {
    let mut place = Vec::with_capacity(128);
    for part in [column.table, column.name].iter().chain(row) {
        place.extend_from_slice(part.as_bytes());
        place.push(0);
    }
    place
}

fn unreadable(column: &Column, row: &[&str]) -> Error {
    Error::Unreadable(format!("{}.{} of {}", column.table, column.name, row.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encryption::columns::{DEPLOYMENT_HOLD, DEPLOYMENT_REPORT};

    #[test]
    fn a_value_decrypts_only_unchanged_in_its_own_place_and_under_its_own_key() {
        let cipher = Cipher::new([1; 32]).unwrap();
        let stored = cipher.encrypt(&DEPLOYMENT_HOLD, &["a", "bc"], "hush");
        assert_eq!(cipher.decrypt(&DEPLOYMENT_HOLD, &["a", "bc"], &stored).unwrap(), "hush");

        assert!(cipher.decrypt(&DEPLOYMENT_HOLD, &["ab", "c"], &stored).is_err());
        assert!(cipher.decrypt(&DEPLOYMENT_REPORT, &["a", "bc"], &stored).is_err());
        assert!(cipher.decrypt(&DEPLOYMENT_HOLD, &["a", "bc"], "hush").is_err());
        assert!(Cipher::new([2; 32]).unwrap().decrypt(&DEPLOYMENT_HOLD, &["a", "bc"], &stored).is_err());

        let bytes = BASE64_STANDARD.decode(stored).unwrap();
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(cipher.decrypt_bytes(&DEPLOYMENT_HOLD, &["a", "bc"], flipped).is_err());
            assert!(cipher.decrypt_bytes(&DEPLOYMENT_HOLD, &["a", "bc"], bytes[..at].into()).is_err());
        }
    }

    /// Databases hold this, so it must never change.
    #[test]
    fn the_stored_form_is_fixed() {
        let cipher = Cipher::new([1; 32]).unwrap();
        assert_eq!(cipher.id(), "bf57692a9ee27f9c");
        assert_eq!(
            cipher.encrypt(&DEPLOYMENT_HOLD, &["a", "bc"], "hush"),
            "DAqC584M2BsEpAOl4DJPIviP5zaTmsLRYyurBlTYPKI="
        );
    }
}
