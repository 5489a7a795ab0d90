//! `pinnace key`, and the flag that says where the database's key is.

use std::path::{Path, PathBuf};

use anyhow::Result;
use http::Method;
use pinnace_store::KeyFile;
use pinnace_terminal::{Output, cells};
use serde_json::Value;

use crate::client::{Connection, route};
use crate::folder;

pub const NOT_ENCRYPTED: &str = "the database is NOT encrypted, so it shows every key and Secret; make a key with \
    `openssl rand -base64 32`, and give that file to every replica in --encryption-key-file";

#[derive(clap::Args)]
pub struct KeyFlag {
    /// The file with the key that encrypts the database. All replicas need the same [default: with SQLite, pinnace.key in the data folder]
    #[arg(long, value_name = "FILE", env = "PINNACE_ENCRYPTION_KEY_FILE")]
    encryption_key_file: Option<PathBuf>,
}

impl KeyFlag {
    /// PostgreSQL has no default, since each replica would make a key of its own.
    pub fn given(&self) -> Option<KeyFile> {
        self.encryption_key_file.clone().map(KeyFile::Given)
    }

    pub fn for_folder(&self, data: &Path) -> KeyFile {
        self.given().unwrap_or_else(|| KeyFile::Managed(data.join(folder::KEY)))
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show whether the database is encrypted, and its key's fingerprint
    Status {
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
    /// Encrypt the database anew: under a new key in the data folder, or the first one in --encryption-key-file
    Rotate {
        #[command(flatten)]
        connection: Connection,
    },
}

fn describe(reply: &Value) -> String {
    match reply["key"].as_str() {
        Some(key) => format!("the database is encrypted under the key {key}"),
        None => format!("{NOT_ENCRYPTED}. If the upstream has a key already, run `pinnace key rotate`"),
    }
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Status { output, connection } => {
            let reply = connection.open().await?.get(&route("key", &[])).await?;
            crate::print_exactly(&output.show(&reply, |screen, reply| screen.line(cells![&describe(reply)])))
        }
        Command::Rotate { connection } => {
            let client = connection.open().await?;
            let reply = client.write(Method::POST, &route("key/rotate", &[]), &Value::Null).await?;
            if reply["scrubbed"] == false {
                crate::warn(
                    "free pages may hold rows under the old key until the upstream next starts; its log says why",
                );
            }
            crate::print(&describe(&reply))
        }
    }
}
