//! Serves content and options: whole, in part, or as a delta against something that the cluster was given before.

use std::ops::Range;
use std::sync::Arc;

use aws_lc_rs::{constant_time, hmac};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pinnace_crds::Digest;
use pinnace_protocol::{BASE_HEADER, Credential, DELTA_TYPE, RECEIPT_HEADER, Reason, Refusal};
use pinnace_store::Store;

use crate::Service;
use crate::cache::Blob;
use crate::roster::Caller;
use crate::routes::{Refused, text};

const KEY: &str = "receipts";

/// A delta tells of its base, so a cluster must show that the base was once its own. A receipt does that
/// for a version of any age, with nothing stored for each cluster.
pub(crate) struct Receipts(hmac::Key);

impl Receipts {
    /// The key is made on first use.
    pub(crate) async fn load(store: &Store) -> pinnace_store::Result<Self> {
        let key = store.key_or(KEY, Credential::generate().reveal()).await?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes())))
    }

    fn issue(&self, home: &str, digest: Digest) -> String {
        Digest::of(hmac::sign(&self.0, format!("{home} {digest}").as_bytes())).short(32)
    }

    fn base(&self, home: &str, header: &str) -> Option<Digest> {
        let (digest, receipt) = header.split_once(' ')?;
        let digest = digest.parse().ok()?;
        constant_time::verify_slices_are_equal(self.issue(home, digest).as_bytes(), receipt.as_bytes())
            .ok()?;
        Some(digest)
    }
}

pub(crate) async fn content(
    State(service): State<Arc<Service>>,
    caller: Caller,
    Path(digest): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    // Another cluster's content gets the same answer as content that does not exist.
    let assigned = || digest.parse().ok().filter(|digest| caller.seat.borrow().may_read(*digest));
    if assigned().is_none() {
        // Another process may have given the order.
        Box::pin(service.catch_up()).await?;
    }
    let digest = assigned().ok_or_else(|| {
        Refusal::new(Reason::NotFound, "no content with this digest is assigned to the cluster")
    })?;
    let base = text(&headers, BASE_HEADER).and_then(|base| service.receipts.base(&caller.home, base));
    let Blob { bytes, etag, is_delta } = match service.cache.get(digest, base) {
        Some(blob) => blob,
        None => Box::pin(service.queue.run(service.cache.load(&service.reader, digest, base))).await??,
    };
    let (length, is_same) = (bytes.len(), text(&headers, "if-range").is_none_or(|known| *known == *etag));
    let about = [
        (
            header::CONTENT_TYPE,
            HeaderValue::from_static(if is_delta { DELTA_TYPE } else { "application/zstd" }),
        ),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (header::ETAG, unindexed(&etag)),
        (HeaderName::from_static(RECEIPT_HEADER), unindexed(&service.receipts.issue(&caller.home, digest))),
    ];
    Ok(match text(&headers, "range").filter(|_| is_same).and_then(|header| range(header, length)) {
        None => (about, bytes).into_response(),
        Some(part) if part.is_empty() => {
            (StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{length}"))])
                .into_response()
        }
        Some(part) => {
            let range = [(header::CONTENT_RANGE, format!("bytes {}-{}/{length}", part.start, part.end - 1))];
            (StatusCode::PARTIAL_CONTENT, about, range, bytes.slice(part)).into_response()
        }
    })
}

/// HTTP/2 would otherwise remember it for the life of the connection, although it never comes twice.
fn unindexed(ascii: &str) -> HeaderValue {
    let mut value = HeaderValue::from_str(ascii).unwrap_or(HeaderValue::from_static(""));
    value.set_sensitive(true);
    value
}

/// The part that a `Range` header asks for, which is empty if it lies past the end.
/// None for a form that is not served, which HTTP answers with the whole.
fn range(header: &str, length: usize) -> Option<Range<usize>> {
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    let end =
        if last.is_empty() { length } else { last.parse::<usize>().ok()?.saturating_add(1).min(length) };
    Some(first.parse().ok()?..end)
}
