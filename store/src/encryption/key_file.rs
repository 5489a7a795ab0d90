//! The file that holds the database's key, and finding a key in it by its fingerprint.
//!
//! It has one key on each line, as 32 bytes in base64 or hexadecimal. The first is the one to encrypt under,
//! and the others only open a database that is still under them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::cipher::{Cipher, Secret};

const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub enum KeyFile {
    /// We make it on first use, and rewrite it in a rotation.
    Managed(PathBuf),
    /// The operator's, which is only read.
    Given(PathBuf),
}

/// None of these has changed the database.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "the database is encrypted under the key {0}; name the file that has it in --encryption-key-file"
    )]
    NotGiven(String),
    #[error(
        "the database is encrypted under the key {id}, and {path} is missing; put that file back, name it in \
         --encryption-key-file, or restore a backup"
    )]
    Missing { id: String, path: PathBuf },
    #[error(
        "wrong encryption key: the database is encrypted under the key {id}, and {path} has only {found}; \
         put the right key in that file, or restore a backup"
    )]
    Wrong { id: String, path: PathBuf, found: String },
    #[error(
        "{path}:{line}: this is no encryption key; a key is 32 random bytes, as `openssl rand -base64 32` prints them"
    )]
    Malformed { path: PathBuf, line: usize },
    #[error("cannot read the encryption key in {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write an encryption key to {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error(
        "the database is under the first key in {0} already; put a new key above that one, for every replica, and try again"
    )]
    NoNewKey(PathBuf),
    #[error("the database is not encrypted; give every replica the same --encryption-key-file")]
    NotEncrypted,
}

type Result<T> = std::result::Result<T, KeyError>;

impl KeyFile {
    pub fn path(&self) -> &Path {
        let (Self::Managed(path) | Self::Given(path)) = self;
        path
    }

    fn is_unmade(&self) -> bool {
        matches!(self, Self::Managed(path) if matches!(path.try_exists(), Ok(false)))
    }

    /// It has at least one.
    fn read(&self) -> Result<Vec<Cipher>> {
        let path = self.path();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .map_err(|cause| KeyError::Read { path: path.into(), cause })?;

        parse(&String::from_utf8_lossy(&bytes))
            .map_err(|line| KeyError::Malformed { path: path.into(), line })
    }

    /// Replaces the file in one step with a new key and `current`. It is on the disk before any row depends on it.
    fn write_new(&self, current: &Cipher) -> Result<Cipher> {
        let path = self.path();
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let write = || {
            let mut secret = Secret::default();
            aws_lc_rs::rand::fill(&mut secret).map_err(io::Error::other)?;
            let new = Cipher::new(secret).ok_or(io::ErrorKind::InvalidData)?;

            // Its mode is 0600.
            let mut file = tempfile::NamedTempFile::with_prefix_in(".pinnace-key-", folder)?;
            for secret in [&new, current].into_iter().filter_map(Cipher::secret) {
                writeln!(file, "{}", BASE64_STANDARD.encode(secret))?;
            }
            file.as_file().sync_all()?;
            file.persist(path)?;
            File::open(folder)?.sync_all()?;
            io::Result::Ok(new)
        };
        write().map_err(|cause| KeyError::Write { path: path.into(), cause })
    }
}

/// The error is the number of the line that should have a key.
fn parse(text: &str) -> std::result::Result<Vec<Cipher>, usize> {
    let mut keys = Vec::new();
    for (number, line) in (1_usize..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let bytes = hex::decode(line).ok().or_else(|| BASE64_STANDARD.decode(line).ok());
        let secret = bytes.and_then(|bytes| Secret::try_from(bytes).ok());
        keys.push(secret.and_then(Cipher::new).ok_or(number)?);
    }
    if keys.is_empty() { Err(1) } else { Ok(keys) }
}

/// The keys that a process has.
pub(crate) struct Keyring {
    file: Option<KeyFile>,
    used: Mutex<Vec<Cipher>>,
}

impl Keyring {
    pub(crate) fn new(file: Option<&KeyFile>) -> Self {
        Self { file: file.cloned(), used: Mutex::default() }
    }

    /// The file is read again for a key that is new to us, so a rotation needs no restart.
    pub(crate) fn find(&self, id: &str) -> Result<Cipher> {
        if id.is_empty() {
            return Ok(Cipher::default());
        }
        if let Some(known) = self.used.lock().iter().find(|key| key.id() == id) {
            return Ok(known.clone());
        }

        let file = self.file.as_ref().ok_or_else(|| KeyError::NotGiven(id.into()))?;
        let path = file.path().into();
        if file.is_unmade() {
            return Err(KeyError::Missing { id: id.into(), path });
        }

        let keys = file.read()?;
        let Some(key) = keys.iter().find(|key| key.id() == id) else {
            let found = Vec::from_iter(keys.iter().map(Cipher::id)).join(", ");
            return Err(KeyError::Wrong { id: id.into(), path, found });
        };
        self.used.lock().push(key.clone());
        Ok(key.clone())
    }

    /// The key for rows that have none yet. A managed file is made if it is missing.
    pub(crate) fn first(&self) -> Result<Cipher> {
        match &self.file {
            None => Ok(Cipher::default()),
            Some(file) if file.is_unmade() => file.write_new(&Cipher::default()),
            Some(file) => Ok(file.read()?.swap_remove(0)),
        }
    }

    /// The key to rotate to.
    pub(super) fn successor(&self, current: &Cipher) -> Result<Cipher> {
        let next = match &self.file {
            None => return Err(KeyError::NotEncrypted),
            Some(file @ KeyFile::Managed(_)) => file.write_new(current)?,
            Some(KeyFile::Given(path)) => {
                let first = self.first()?;
                if first.id() == current.id() {
                    return Err(KeyError::NoNewKey(path.clone()));
                }
                first
            }
        };
        self.used.lock().push(next.clone());
        Ok(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_file_takes_base64_and_hex_and_names_a_line_that_is_neither() {
        let base64 = BASE64_STANDARD.encode([7; 32]);
        let keys = parse(&format!("\u{feff}# ours\r\n {base64} \r\n\r\n{}", hex::encode([7; 32]))).unwrap();
        assert_eq!(keys.len(), 2);
        assert_eq!(keys[0].id(), keys[1].id());

        assert_eq!(parse("").err(), Some(1));
        assert_eq!(parse("correct horse battery staple").err(), Some(1));
        assert_eq!(parse(&format!("{base64}\n{}", &base64[4..])).err(), Some(2));
    }
}
