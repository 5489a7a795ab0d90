//! Fetches content and options: as a delta where that is possible, and from where the last try broke off.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{Digest, MAX_ENCODED_BYTES};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_RANGE, RANGE};
use sha2::{Digest as _, Sha256};

use crate::link::{Route, SILENCE};
use crate::{BASE_HEADER, CONTENT_PATH, CallError, DELTA_TYPE, RECEIPT_HEADER, Spool, Upstream, delta};

/// Naming a base takes a hundred bytes, and a delta of something smaller than this saves few more.
const SMALLEST_BASE: usize = 512;
const LONGEST_SILENCE: Duration = Duration::from_secs(480);

/// Content as it travels and is stored: one zstd frame.
pub struct Packed {
    pub digest: Digest,
    pub bytes: Spool,
    /// The upstream's word that this cluster was given it, which makes it a base for deltas.
    pub receipt: String,
}

impl Packed {
    /// Unpacks it as it is read, without checking it against its digest.
    pub fn reader(&self) -> io::Result<impl Read + '_> {
        Ok(zstd::Decoder::new(self.bytes.reader(0))?.take(MAX_ENCODED_BYTES as u64))
    }

    /// Checks it against its digest, without holding it in memory.
    pub fn verify(&self) -> Result<(), CallError> {
        let corrupt = |_| CallError::Corrupt(self.digest);
        let mut reader = self.reader().map_err(corrupt)?;
        let mut hasher = Sha256::new();
        let mut buffer = vec![0; 16 << 10];
        while let count @ 1.. = reader.read(&mut buffer).map_err(corrupt)? {
            hasher.update(&buffer[..count]);
        }

        if hex::encode(hasher.finalize()) == self.digest.to_string() {
            Ok(())
        } else {
            Err(CallError::Corrupt(self.digest))
        }
    }

    pub fn unpack(&self) -> Result<Vec<u8>, CallError> {
        self.unpack_up_to(MAX_ENCODED_BYTES)
    }

    pub fn unpack_up_to(&self, limit: usize) -> Result<Vec<u8>, CallError> {
        let mut bytes = Vec::new();
        let read = self.reader().and_then(|reader| reader.take(limit as u64).read_to_end(&mut bytes));
        if read.is_ok() && Digest::of(&bytes) == self.digest {
            Ok(bytes)
        } else {
            Err(CallError::Corrupt(self.digest))
        }
    }
}

/// It keeps what it has got, also when a try is dropped.
pub struct Download {
    digest: Digest,
    /// An earlier version. Once it is the one that is wanted, the download is done.
    held: Option<Arc<Packed>>,
    part: Part,
    patience: Duration,
}

#[derive(Default)]
struct Part {
    etag: String,
    is_delta: bool,
    bytes: Spool,
}

impl Download {
    pub fn new(digest: Digest, held: Option<Arc<Packed>>) -> Self {
        Self { digest, held, part: Part::default(), patience: SILENCE }
    }

    /// One try. The result is verified.
    pub async fn run(&mut self, upstream: &Upstream) -> Result<Arc<Packed>, CallError> {
        if let Some(held) = self.held.clone().filter(|held| held.digest == self.digest) {
            return Ok(held);
        }
        let received = self.receive(upstream).await;
        // Bytes arrive a TLS record at a time, and on the slowest links one may take longer than we wait.
        if let Err(CallError::Silent { .. }) = received {
            self.patience = (2 * self.patience).min(LONGEST_SILENCE);
        }
        let receipt = received?;
        // With the base gone too, a failure here leads to a download of the whole.
        let (Part { is_delta, mut bytes, .. }, base) = (std::mem::take(&mut self.part), self.held.take());
        if is_delta {
            bytes = base.and_then(|base| patched(&base, &bytes)).ok_or(CallError::Corrupt(self.digest))?;
        }
        let packed = Packed { digest: self.digest, bytes, receipt };
        packed.verify()?;
        Ok(self.held.insert(packed.into()).clone())
    }

    async fn receive(&mut self, upstream: &Upstream) -> Result<String, CallError> {
        let mut call = upstream.call(Route::Content, &format!("{CONTENT_PATH}/{}", self.digest)).await;
        call.patience = self.patience;
        let base =
            self.held.as_ref().filter(|base| base.bytes.len() >= SMALLEST_BASE && !base.receipt.is_empty());
        if let Some(Packed { digest, receipt, .. }) = base.map(Arc::as_ref) {
            call.header(BASE_HEADER, &format!("{digest} {receipt}"));
        }
        if !self.part.etag.is_empty() && !self.part.bytes.is_empty() {
            // One byte again, since a range cannot be empty.
            call.header(RANGE.as_str(), &format!("bytes={}-", self.part.bytes.len() - 1));
            call.header(IF_RANGE.as_str(), &self.part.etag);
        }
        let mut reply = match call.send(None, Duration::ZERO).await {
            Err(error @ CallError::Garbled { status: Some(416), .. }) => {
                self.part = Part::default();
                return Err(error);
            }
            reply => reply?,
        };
        if reply.status() == StatusCode::PARTIAL_CONTENT {
            let start = reply
                .header(CONTENT_RANGE.as_str())
                .strip_prefix("bytes ")
                .and_then(|range| range.split_once('-'));
            self.part.bytes.truncate(start.and_then(|(start, _)| start.parse().ok()).unwrap_or(0));
        } else {
            let (etag, is_delta) =
                (reply.header(ETAG.as_str()).into(), reply.header(CONTENT_TYPE.as_str()) == DELTA_TYPE);
            self.part = Part { etag, is_delta, bytes: Spool::default() };
        }
        let room = MAX_ENCODED_BYTES.saturating_sub(self.part.bytes.len());
        let read = reply.read_with(room, |chunk| self.part.bytes.append(chunk)).await;
        if let Err(CallError::Garbled { .. }) = read {
            self.part = Part::default();
        }
        read?;
        Ok(reply.header(RECEIPT_HEADER).chars().take(64).collect())
    }
}

/// The version that a delta makes of its base, packed.
fn patched(base: &Packed, delta: &Spool) -> Option<Spool> {
    let base = base.unpack_up_to(delta::MAX_BYTES).ok()?;
    let new = delta::decode(&base, &delta.read(0, delta::MAX_BYTES).ok()?)?;
    drop(base);

    let mut encoder = zstd::Encoder::new(Spool::default(), 3).ok()?;
    encoder.set_pledged_src_size(Some(new.len() as u64)).ok()?;
    io::copy(&mut new.as_slice(), &mut encoder).ok()?;
    encoder.finish().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_differs_from_its_digest_is_refused() {
        let packed = |bytes: Vec<u8>| Packed {
            digest: Digest::of("right"),
            bytes: bytes.into(),
            receipt: String::new(),
        };
        let pack = |text: &str| packed(zstd::encode_all(text.as_bytes(), 3).unwrap());
        assert_eq!(pack("right").unpack().unwrap(), b"right");
        assert!(pack("right").verify().is_ok() && pack("wrong").verify().is_err());
        assert!(matches!(pack("wrong").unpack(), Err(CallError::Corrupt(_))));
        assert!(matches!(packed(b"<html>".to_vec()).unpack(), Err(CallError::Corrupt(_))));
    }
}
