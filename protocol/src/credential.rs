//! Secrets that prove who is calling.

use pinnace_crds::Digest;
use serde::{Deserialize, Serialize};

/// A bearer secret: an agent's credential, a registration token or the admin's token.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential(String);

impl Credential {
    pub fn generate() -> Self {
        Self(hex::encode(rand::random::<[u8; 32]>()))
    }

    /// For an agent, which sends it with every poll. 128 bits are as far out of reach.
    pub fn generate_short() -> Self {
        Self(hex::encode(rand::random::<[u8; 16]>()))
    }

    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Long enough not to be guessed, and safe in a header.
    pub fn is_sound(&self) -> bool {
        (32..=256).contains(&self.0.len()) && self.0.bytes().all(|byte| byte.is_ascii_graphic())
    }

    /// All that the upstream keeps of it.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credential(hidden)")
    }
}
