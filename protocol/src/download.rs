//! Fetches content and options: as a delta where that is possible, and from where the last try broke off.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{Digest, MAX_ENCODED_BYTES};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_RANGE, RANGE};

use crate::link::{Route, SILENCE};
use crate::{BASE_HEADER, CONTENT_PATH, CallError, DELTA_TYPE, RECEIPT_HEADER, Upstream, delta};

/// Naming a base takes a hundred bytes, and a delta of something smaller than this saves few more.
const SMALLEST_BASE: usize = 512;
const LONGEST_SILENCE: Duration = Duration::from_secs(480);

/// Content as it travels and is stored: one zstd frame.
pub struct Packed {
    pub digest: Digest,
    pub bytes: Vec<u8>,
    /// The upstream's word that this cluster was given it, which makes it a base for deltas.
    pub receipt: String,
}

impl Packed {
    pub fn unpack(&self) -> Result<Vec<u8>, CallError> {
        self.unpack_up_to(MAX_ENCODED_BYTES)
    }

    pub fn unpack_up_to(&self, limit: usize) -> Result<Vec<u8>, CallError> {
        let mut bytes = Vec::new();
        let decoder = zstd::Decoder::with_buffer(self.bytes.as_slice());
        let read = decoder.and_then(|decoder| decoder.take(limit as u64).read_to_end(&mut bytes));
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
    bytes: Vec<u8>,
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
            let new = base.and_then(|base| delta::decode(&base.unpack().ok()?, &bytes));
            bytes = new
                .and_then(|new| zstd::bulk::compress(&new, 3).ok())
                .ok_or(CallError::Corrupt(self.digest))?;
        }
        let packed = Packed { digest: self.digest, bytes, receipt };
        packed.unpack()?;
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
            self.part = Part { etag, is_delta, bytes: Vec::new() };
        }
        reply.read_onto(&mut self.part.bytes, MAX_ENCODED_BYTES).await?;
        Ok(reply.header(RECEIPT_HEADER).chars().take(64).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_differs_from_its_digest_is_refused() {
        let packed = |bytes| Packed { digest: Digest::of("right"), bytes, receipt: String::new() };
        let pack = |text: &str| packed(zstd::encode_all(text.as_bytes(), 3).unwrap());
        assert_eq!(pack("right").unpack().unwrap(), b"right");
        assert!(matches!(pack("wrong").unpack(), Err(CallError::Corrupt(_))));
        assert!(matches!(packed(b"<html>".to_vec()).unpack(), Err(CallError::Corrupt(_))));
    }
}
