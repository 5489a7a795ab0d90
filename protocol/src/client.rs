//! The four calls to the upstream, with errors that name their cause.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use pinnace_crds::{Digest, MAX_ENCODED_BYTES};
use reqwest::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::messages::*;
use crate::{Bootstrap, Credential, InvalidBootstrap};

/// Under the minute after which most proxies and load balancers cut an idle request.
const POLL_WAIT: Duration = Duration::from_secs(55);
/// How long the upstream may stay silent. A download that keeps moving is never cut off.
const SILENCE: Duration = Duration::from_secs(POLL_WAIT.as_secs() + 20);
const MAX_REPLY_BYTES: usize = 16 << 20;

/// All of these are worth retrying, though some only pass once an operator has acted.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("cannot reach the upstream at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error(
        "the certificate of the upstream at {url} is not signed by the CA in apiServerCA; are the bootstrap values from this upstream?"
    )]
    WrongCa { url: String },
    #[error(
        "the certificate of the upstream at {url} is refused: {cause}; `pinnace serve --tls-san NAME` adds a name to it"
    )]
    WrongName { url: String, cause: String },
    #[error("the upstream refused: {0}")]
    Refused(Refusal),
    #[error("the reply from {url} is not a Pinnace upstream's: {what}")]
    Garbled { url: String, what: String },
    #[error("the content received does not match its digest {0}")]
    Corrupt(Digest),
}

/// A connection to the upstream. Clones share it.
#[derive(Clone)]
pub struct Upstream {
    http: reqwest::Client,
    url: Arc<str>,
    credential: Credential,
}

/// Content as it travels: compressed, and not yet verified.
pub struct Packed {
    digest: Digest,
    bytes: Vec<u8>,
}

impl Packed {
    pub fn new(digest: Digest, bytes: Vec<u8>) -> Self {
        Self { digest, bytes }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn unpack(&self) -> Result<Vec<u8>, CallError> {
        let mut bytes = Vec::new();
        let decoder = zstd::Decoder::with_buffer(self.bytes.as_slice());
        let read = decoder.and_then(|decoder| decoder.take(MAX_ENCODED_BYTES as u64).read_to_end(&mut bytes));
        if read.is_ok() && Digest::of(&bytes) == self.digest {
            Ok(bytes)
        } else {
            Err(CallError::Corrupt(self.digest))
        }
    }
}

impl Upstream {
    pub fn new(bootstrap: &Bootstrap, credential: Credential) -> Result<Self, InvalidBootstrap> {
        if !Url::parse(&bootstrap.url).is_ok_and(|url| url.scheme() == "https") {
            return Err(InvalidBootstrap::Url(bootstrap.url.clone()));
        }
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls_config(&bootstrap.ca).ok_or(InvalidBootstrap::Ca)?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(30))
            .read_timeout(SILENCE)
            // The poll shows that the link is alive, and probes would cost more bytes than it does.
            .tcp_keepalive(None)
            // Without a ping, a connection that died silently would be used again and again.
            .http2_keep_alive_interval(POLL_WAIT + Duration::from_secs(5))
            .http2_keep_alive_timeout(Duration::from_secs(10))
            .build()
            .map_err(|_| InvalidBootstrap::Ca)?;
        Ok(Self { http, url: bootstrap.url.trim_end_matches('/').into(), credential })
    }

    pub async fn register(&self, enrolment: &Enrolment) -> Result<Enrolled, CallError> {
        self.json(self.send(self.post(REGISTER_PATH, enrolment)).await?).await
    }

    /// Waits until the desired state differs from the one tagged `etag`. None if it still does not.
    pub async fn poll(&self, etag: Option<&str>) -> Result<Option<(Desired, String)>, CallError> {
        let mut request = self.get(DESIRED_PATH).header("prefer", format!("wait={}", POLL_WAIT.as_secs()));
        if let Some(etag) = etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = self.send(request).await?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok()).map(String::from);
        let etag = etag.ok_or_else(|| self.garbled("it has no ETag"))?;
        Ok(Some((self.json(response).await?, etag)))
    }

    /// Fetches content or options, and verifies them.
    pub async fn fetch(&self, digest: Digest) -> Result<Packed, CallError> {
        let response = self.send(self.get(&format!("{CONTENT_PATH}/{digest}"))).await?;
        let packed = Packed { digest, bytes: self.body(response, MAX_ENCODED_BYTES).await? };
        packed.unpack()?;
        Ok(packed)
    }

    pub async fn report(&self, update: &StatusUpdate) -> Result<StatusReply, CallError> {
        let request = self.post(STATUS_PATH, update).bearer_auth(self.credential.reveal());
        self.json(self.send(request).await?).await
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.url)).bearer_auth(self.credential.reveal())
    }

    fn post(&self, path: &str, body: &impl Serialize) -> RequestBuilder {
        let body = serde_json::to_vec(body).unwrap_or_default();
        self.http.post(format!("{}{path}", self.url)).header(CONTENT_TYPE, "application/json").body(body)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, CallError> {
        let response = request.send().await.map_err(|error| self.transport(&error))?;
        let status = response.status();
        if matches!(status, StatusCode::OK | StatusCode::NOT_MODIFIED) {
            return Ok(response);
        }
        let body: serde_json::Value = self.json(response).await.unwrap_or_default();
        if body["kind"] == "Status" {
            return Err(self.garbled(
                "it is a Kubernetes-style API, and apiServerURL must name the listener for agents",
            ));
        }
        Err(serde_json::from_value(body)
            .map_or_else(|_| self.garbled(format!("HTTP {status}")), CallError::Refused))
    }

    async fn json<T: DeserializeOwned>(&self, response: Response) -> Result<T, CallError> {
        let body = self.body(response, MAX_REPLY_BYTES).await?;
        serde_json::from_slice(&body).map_err(|_| self.garbled("it is not the JSON expected"))
    }

    async fn body(&self, mut response: Response, limit: usize) -> Result<Vec<u8>, CallError> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.transport(&error))? {
            if body.len() + chunk.len() > limit {
                return Err(self.garbled(format!("it is longer than {limit} bytes")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn garbled(&self, what: impl Into<String>) -> CallError {
        CallError::Garbled { url: self.url.to_string(), what: what.into() }
    }

    fn transport(&self, error: &reqwest::Error) -> CallError {
        use rustls::CertificateError::{
            BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer,
        };
        let root = root_cause(error);
        let (url, cause) = (self.url.to_string(), root.to_string());
        match root.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
                CallError::WrongCa { url }
            }
            Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                CallError::WrongName { url, cause }
            }
            _ if root
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::UnexpectedEof) =>
            {
                CallError::Unreachable { url, cause: "the connection was cut".into() }
            }
            _ => CallError::Unreachable { url, cause },
        }
    }
}

fn root_cause<'a>(mut error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    loop {
        // `source` skips the error that an I/O error wraps.
        match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
            Some(wrapped) => error = wrapped,
            None => match error.source() {
                Some(source) => error = source,
                None => return error,
            },
        }
    }
}

fn tls_config(ca: &str) -> Option<rustls::ClientConfig> {
    use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(ca.as_bytes()) {
        roots.add(certificate.ok()?).ok()?;
    }
    if roots.is_empty() {
        return None;
    }
    // X25519 first: the post-quantum exchange triples the bytes of a handshake.
    let kx_groups =
        vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1, kx_group::X25519MLKEM768];
    let provider = rustls::crypto::CryptoProvider { kx_groups, ..default_provider() };
    let builder =
        rustls::ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let mut config = builder.ok()?.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Some(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_differs_from_its_digest_is_refused() {
        let digest = Digest::of("right");
        let pack = |text: &str| Packed { digest, bytes: zstd::encode_all(text.as_bytes(), 3).unwrap() };
        assert_eq!(pack("right").unpack().unwrap(), b"right");
        assert!(matches!(pack("wrong").unpack(), Err(CallError::Corrupt(_))));
        assert!(matches!(Packed { digest, bytes: b"<html>".to_vec() }.unpack(), Err(CallError::Corrupt(_))));
    }
}
