//! Encrypts a backup as an age file, and opens one. Both stream.

use std::fmt;
use std::io::{self, Cursor, Read, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use age::stream::StreamWriter;
use age::{DecryptError, Decryptor, Encryptor, IdentityFile, scrypt};

use super::bad;
use crate::Result;

const MAGIC: &[u8] = b"age-encryption.org/";
/// Those of the `age` program: 256 MiB to encrypt, and at most 4 GiB to decrypt, whatever the machine's speed.
const WORK_FACTOR: u8 = 18;
const MAX_WORK_FACTOR: u8 = 22;

/// An age public key.
#[derive(Clone)]
pub struct Recipient {
    text: String,
    key: Arc<dyn age::Recipient + Send + Sync>,
}

/// It does not quote the text, which may be a private key.
#[derive(Debug, thiserror::Error)]
#[error("a recipient is an age public key, such as the age1... that `age-keygen -y KEYFILE` prints")]
pub struct BadRecipient;

impl FromStr for Recipient {
    type Err = BadRecipient;

    #[expect(deprecated, reason = "X25519 is the only kind of key that age makes before version 1.3")]
    fn from_str(text: &str) -> std::result::Result<Self, BadRecipient> {
        let text = text.trim();
        let key: Arc<dyn age::Recipient + Send + Sync> = match text.parse::<age::pq::Recipient>() {
            Ok(key) => Arc::new(key),
            Err(_) => Arc::new(text.parse::<age::x25519::Recipient>().map_err(|_| BadRecipient)?),
        };
        Ok(Self { text: text.into(), key })
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Who can read a backup.
pub enum Protection {
    Plain,
    Recipients(Vec<Recipient>),
    Passphrase(String),
}

/// Encrypts what is written to it, unless the backup is plain.
pub enum BackupWriter<W> {
    Plain(W),
    Encrypted(Box<StreamWriter<W>>),
}

impl Protection {
    /// Refuses recipients that age cannot combine, such as a post-quantum key and another.
    pub fn check(&self) -> Result<()> {
        self.wrap(io::sink()).map(drop)
    }

    pub fn wrap<W: Write>(&self, output: W) -> Result<BackupWriter<W>> {
        let encryptor = match self {
            Self::Plain => return Ok(BackupWriter::Plain(output)),
            Self::Recipients(recipients) => {
                Encryptor::with_recipients(recipients.iter().map(|recipient| &*recipient.key as _))
            }
            Self::Passphrase(passphrase) => {
                let mut recipient = scrypt::Recipient::new(passphrase.clone().into());
                recipient.set_work_factor(WORK_FACTOR);
                Encryptor::with_recipients([&recipient as _].into_iter())
            }
        };
        let encryptor =
            encryptor.map_err(|error| bad(format!("cannot encrypt to these recipients: {error}")))?;
        Ok(BackupWriter::Encrypted(encryptor.wrap_output(output).map_err(bad)?.into()))
    }
}

impl<W: Write> BackupWriter<W> {
    /// Without this, an age file is cut short.
    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(output) => Ok(output),
            Self::Encrypted(writer) => writer.finish(),
        }
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(output) => output,
            Self::Encrypted(writer) => writer,
        }
    }
}

impl<W: Write> Write for BackupWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}

/// What may open a backup.
#[derive(Default)]
pub struct BackupKeys {
    /// As `age-keygen` writes them.
    pub identity_files: Vec<PathBuf>,
    pub passphrase: Option<String>,
}

pub fn is_age_file(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

impl BackupKeys {
    /// The backup in clear text, whether it is encrypted or not.
    pub fn open<'a>(&self, mut input: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
        let mut start = Vec::new();
        input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start).map_err(bad)?;
        let is_encrypted = is_age_file(&start);
        let input = Cursor::new(start).chain(input);
        if !is_encrypted {
            return Ok(Box::new(input));
        }

        let decryptor = Decryptor::new(io::BufReader::new(input)).map_err(|_| super::damaged())?;
        let has_passphrase = decryptor.is_scrypt();
        let identities = if has_passphrase { self.passphrase_identity()? } else { self.identities()? };
        match decryptor.decrypt(identities.iter().map(|identity| &**identity as _)) {
            Ok(reader) => Ok(Box::new(reader)),
            Err(DecryptError::NoMatchingKeys) => Err(bad("it is not encrypted to any key in --identity")),
            Err(DecryptError::DecryptionFailed) if has_passphrase => Err(bad("the passphrase is wrong")),
            Err(error) => Err(bad(format!("it is damaged, or cannot be decrypted: {error}"))),
        }
    }

    fn passphrase_identity(&self) -> Result<Vec<Box<dyn age::Identity + Send + Sync>>> {
        let passphrase = self.passphrase.clone().ok_or_else(|| {
            bad("it is encrypted with a passphrase; give that in --passphrase-file or PINNACE_BACKUP_PASSPHRASE")
        })?;
        let mut identity = scrypt::Identity::new(passphrase.into());
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        Ok(vec![Box::new(identity)])
    }

    fn identities(&self) -> Result<Vec<Box<dyn age::Identity + Send + Sync>>> {
        if self.identity_files.is_empty() {
            return Err(bad(
                "it is encrypted to an age key; name the file with the private key in --identity",
            ));
        }

        let mut identities = Vec::new();
        for path in &self.identity_files {
            let unusable =
                |cause: String| bad(format!("cannot use the identity {}: {cause}", path.display()));
            let file = std::fs::File::open(path)
                .and_then(|file| IdentityFile::from_buffer(io::BufReader::new(file)))
                .map_err(|error| unusable(error.to_string()))?;
            identities.extend(file.into_identities().map_err(|error| unusable(error.to_string()))?);
        }
        Ok(identities)
    }
}

#[cfg(test)]
mod tests {
    use age::secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn a_post_quantum_key_opens_what_was_encrypted_to_it() {
        let identity = age::pq::Identity::generate();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, identity.to_string().expose_secret()).unwrap();

        let recipient = identity.to_public().to_string().parse().unwrap();
        let mut writer = Protection::Recipients(vec![recipient]).wrap(Vec::new()).unwrap();
        writer.write_all(b"rows").unwrap();
        let encrypted = writer.finish().unwrap();

        let keys = BackupKeys { identity_files: vec![file.path().into()], passphrase: None };
        assert_eq!(io::read_to_string(keys.open(&encrypted[..]).unwrap()).unwrap(), "rows");
    }
}
