//! A render in the form in which it is stored: one line of JSON for each object.
//!
//! A repair parses only the object that it needs, and a large render lies in a temporary file meanwhile.
//! Hooks follow the other objects, and a last line may list the values that came from Secrets.

use std::io::{self, BufRead, BufReader};

use pinnace_protocol::Spool;
use serde_json::Value;

#[derive(Default)]
pub struct StoredRender {
    text: Spool,
    /// Where each line's break is.
    ends: Vec<usize>,
}

impl StoredRender {
    pub fn push(&mut self, line: &[u8]) {
        self.text.append(line);
        self.ends.push(self.text.len());
        self.text.append(b"\n");
    }

    pub fn object(&self, index: usize) -> Option<Value> {
        let start = match index.checked_sub(1) {
            Some(previous) => self.ends.get(previous)? + 1,
            None => 0,
        };
        let line = self.text.read(start, self.ends.get(index)? - start).ok()?;
        serde_json::from_slice(&line).ok()
    }

    pub fn secrets(&self) -> Vec<String> {
        let last = self.ends.len().checked_sub(1).and_then(|last| self.object(last));
        last.and_then(|line| serde_json::from_value(line).ok()).unwrap_or_default()
    }

    pub(super) fn pack(&self) -> io::Result<Spool> {
        let mut encoder = zstd::Encoder::new(Spool::default(), 3)?;
        encoder.include_checksum(true)?;
        encoder.set_pledged_src_size(Some(self.text.len() as u64))?;
        io::copy(&mut self.text.reader(0), &mut encoder)?;
        encoder.finish()
    }

    pub(super) fn unpack(packed: &Spool) -> io::Result<Self> {
        let mut render = Self::default();
        for line in BufReader::new(zstd::Decoder::new(packed.reader(0))?).split(b'\n') {
            render.push(&line?);
        }
        Ok(render)
    }
}
