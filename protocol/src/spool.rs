//! A byte buffer that moves to a nameless temporary file as it grows, so that large content costs little memory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

/// How much is gathered in memory before it is written out.
const SPILL_BYTES: usize = 1 << 20;

/// Appending never fails: what the disk does not take stays in memory.
#[derive(Default)]
pub struct Spool {
    /// The first `spilled` bytes.
    file: Option<File>,
    spilled: usize,
    /// The rest.
    tail: Vec<u8>,
}

impl From<Vec<u8>> for Spool {
    fn from(tail: Vec<u8>) -> Self {
        Self { tail, ..Self::default() }
    }
}

impl Spool {
    pub fn len(&self) -> usize {
        self.spilled + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let before = self.tail.len() / SPILL_BYTES;
        self.tail.extend_from_slice(bytes);

        if self.tail.len() / SPILL_BYTES > before
            && let Err(error) = self.spill()
        {
            tracing::debug!("cannot write a temporary file, so its content stays in memory: {error}");
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all_at(&self.tail, self.spilled as u64)?;

        self.spilled += self.tail.len();
        self.tail = Vec::new();
        Ok(())
    }

    pub fn truncate(&mut self, length: usize) {
        self.spilled = self.spilled.min(length);
        self.tail.truncate(length - self.spilled);
    }

    /// Reads from `offset` to the end.
    pub fn reader(&self, offset: usize) -> impl Read + '_ {
        Reader { spool: self, offset }
    }

    /// Up to `length` bytes from `offset` on.
    pub fn read(&self, offset: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.min(self.len().saturating_sub(offset))];
        self.reader(offset).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Reader<'a> {
    spool: &'a Spool,
    offset: usize,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Spool { file, spilled, tail } = self.spool;
        let count = match file {
            Some(file) if self.offset < *spilled => {
                let wanted = buffer.len().min(spilled - self.offset);
                file.read_at(&mut buffer[..wanted], self.offset as u64)?
            }
            _ => tail.get(self.offset - spilled..).unwrap_or_default().read(buffer)?,
        };

        self.offset += count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_moved_to_the_file_reads_and_truncates_as_the_rest() {
        let mut expected = Vec::from_iter((0..SPILL_BYTES * 5 / 2).map(|index| (index % 251) as u8));
        let mut spool = Spool::default();
        expected.chunks(70_000).for_each(|chunk| spool.append(chunk));
        assert!(spool.tail.len() < SPILL_BYTES);
        assert!(spool.read(0, usize::MAX).unwrap() == expected);
        assert_eq!(spool.read(spool.spilled - 2, 4).unwrap(), expected[spool.spilled - 2..][..4]);

        spool.truncate(100);
        spool.append(b"more");
        expected.truncate(100);
        expected.extend(b"more");
        assert_eq!(spool.read(0, usize::MAX).unwrap(), expected);
    }
}
