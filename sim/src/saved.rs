//! Keeps the agents' identities and deployments in a file, so that a later run is the same fleet.
//!
//! It is lines of JSON: a header, and then each change to an agent. Opening it folds the changes together.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pinnace_crds::Deployed;
use pinnace_protocol::Identity;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    pinnace_sim: u32,
    prefix: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub agent: u32,
    pub identity: Identity,
    /// Empty until it has had orders.
    pub position: String,
    /// What it pretends to have applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deployed: Vec<Deployed>,
}

pub struct Saved {
    pub prefix: String,
    pub entries: BTreeMap<u32, Entry>,
}

/// It is locked, since two runs on one file would be clones of each other.
pub struct Log(File);

fn line(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok([serde_json::to_vec(value)?, b"\n".to_vec()].concat())
}

/// None if it is empty.
fn read(text: &str) -> Result<Option<Saved>> {
    let mut lines =
        text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()).peekable();
    let Some(first) = lines.next() else { return Ok(None) };
    let header: Header = serde_json::from_str(first).ok().context("it is not a file that --state wrote")?;
    ensure!(header.pinnace_sim <= FORMAT, "it has a newer format than this program knows");
    let mut entries = BTreeMap::new();
    while let Some(line) = lines.next() {
        match serde_json::from_str::<Entry>(line) {
            Ok(entry) => drop(entries.insert(entry.agent, entry)),
            // A run that was killed may have cut its last line short.
            Err(_) if lines.peek().is_none() => {}
            Err(_) => bail!("a line of it is damaged"),
        }
    }
    Ok(Some(Saved { prefix: header.prefix, entries }))
}

impl Log {
    /// A new file gets this prefix.
    pub fn open(path: &Path, prefix: &str) -> Result<(Self, Saved)> {
        let old = File::options().create(true).append(true).read(true).open(path)?;
        ensure!(old.metadata()?.is_file(), "it is not a plain file");
        old.try_lock().ok().context("another simulator is using it")?;
        let text = std::io::read_to_string(&old).context("it is not a file that --state wrote")?;
        let saved = read(&text)?.unwrap_or(Saved { prefix: prefix.into(), entries: BTreeMap::new() });
        // It is made for its owner alone.
        let new =
            tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(Path::new("/")))?;
        let mut writer = BufWriter::new(new.as_file());
        writer.write_all(&line(&Header { pinnace_sim: FORMAT, prefix: saved.prefix.clone() })?)?;
        saved.entries.values().try_for_each(|entry| anyhow::Ok(writer.write_all(&line(entry)?)?))?;
        writer.into_inner().map_err(std::io::IntoInnerError::into_error)?.sync_all()?;
        new.as_file().lock()?;
        Ok((Self(new.persist(path)?), saved))
    }

    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        Ok(self.0.write_all(&line(entry)?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Releases have written this, so it must always read.
    const FORMAT_1: &str = r#"{"pinnaceSim":1,"prefix":"lab"}
{"agent":7,"identity":{"credential":"first"},"position":""}
{"agent":7,"identity":{"credential":"second"},"position":"5f0c9a1be37d2a64:7"}
"#;

    #[test]
    fn the_last_whole_line_counts_however_the_file_was_saved() {
        for text in [
            FORMAT_1.into(),
            format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n")),
            format!("{FORMAT_1}{{\"agent\":7,\"ide"),
        ] {
            let Saved { prefix, entries } = read(&text).unwrap().unwrap();
            assert_eq!(
                (&*prefix, entries.len(), entries[&7].identity.credential.reveal()),
                ("lab", 1, "second")
            );
        }
        assert!(
            ["token: x".into(), FORMAT_1.replace(":1,", ":2,"), FORMAT_1.replace("\"first\"", "")]
                .iter()
                .all(|text: &String| read(text).is_err())
        );
    }
}
