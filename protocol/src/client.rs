//! The calls to the upstream.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use pinnace_crds::{Digest, MAX_ENCODED_BYTES};
use reqwest::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::messages::*;
use crate::tls::{OWN_CA_PROTOCOL, Verifier, root_store};
use crate::{Bootstrap, CallError, Credential, Identity, InvalidBootstrap, Trust, proxy};

const MAX_REPLY_BYTES: usize = 16 << 20;

/// A connection to the upstream. Clones share it.
#[derive(Clone)]
pub struct Upstream(Arc<Shared>);

struct Shared {
    bootstrap: Bootstrap,
    proxy: Option<String>,
    wait: Duration,
    /// Random, so that the upstream can tell two boxes with one credential apart.
    process: String,
    http: RwLock<reqwest::Client>,
    asks_for_own_ca: AtomicBool,
    credential: RwLock<Credential>,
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

/// None if a CA cannot be read.
fn http_client(
    bootstrap: &Bootstrap,
    trust: &Trust,
    wait: Duration,
    asks_for_own_ca: bool,
) -> Option<reqwest::Client> {
    let roots = root_store(trust.roots(&bootstrap.ca)?)?;
    let mut tls = Verifier::new(bootstrap.tls_mode(), move || roots.clone()).into_config().ok()?;
    tls.alpn_protocols.extend(asks_for_own_ca.then(|| OWN_CA_PROTOCOL.into()));
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(30))
        // How long the upstream may stay silent. A download that keeps moving is never cut off.
        .read_timeout(wait + Duration::from_secs(20))
        // The poll shows that the link is alive, and probes would cost more bytes than it does.
        .tcp_keepalive(None)
        // Without a ping, a connection that died silently would be used again and again.
        .http2_keep_alive_interval(wait + Duration::from_secs(5))
        .http2_keep_alive_timeout(Duration::from_secs(10))
        .build()
        .ok()
}

impl Upstream {
    /// `wait` is how long a poll may be held.
    pub fn new(bootstrap: &Bootstrap, identity: &Identity, wait: Duration) -> Result<Self, InvalidBootstrap> {
        Ok(Self(Arc::new(Shared {
            proxy: proxy::for_url(&bootstrap.url)?,
            http: http_client(bootstrap, &identity.trust(), wait, false).ok_or(InvalidBootstrap::Ca)?.into(),
            asks_for_own_ca: false.into(),
            bootstrap: bootstrap.clone(),
            wait,
            process: hex::encode(rand::random::<[u8; 8]>()),
            credential: identity.in_use().clone().into(),
        })))
    }

    pub(crate) fn token(&self) -> &Credential {
        &self.0.bootstrap.token
    }

    pub(crate) fn use_credential(&self, credential: Credential) {
        *self.0.credential.write() = credential;
    }

    /// Later calls go over a new connection, if the CAs differ.
    pub(crate) fn use_trust(&self, old: &Trust, new: &Trust) -> Result<(), CallError> {
        if old.roots(&self.0.bootstrap.ca) != new.roots(&self.0.bootstrap.ca) {
            *self.0.http.write() = self.client_with(new)?;
        }
        Ok(())
    }

    /// Checks that the upstream can be reached with other CAs, if they differ.
    pub(crate) async fn try_trust(&self, old: &Trust, new: &Trust) -> Result<(), CallError> {
        if old.roots(&self.0.bootstrap.ca) != new.roots(&self.0.bootstrap.ca) {
            self.send(self.request(&self.client_with(new)?, Method::GET, TRUST_PATH)).await?;
        }
        Ok(())
    }

    /// The user's certificate may have changed its CA while this agent was not listening. The upstream's own
    /// CA is in every announcement, so that certificate is the way to hear of it. The same CAs verify either.
    pub(crate) fn ask_for_the_other_certificate(&self, trust: &Trust) {
        self.0.asks_for_own_ca.fetch_not(Ordering::Relaxed);
        self.reconnect(trust);
    }

    /// Later calls go over a new connection.
    pub(crate) fn reconnect(&self, trust: &Trust) {
        if let Ok(http) = self.client_with(trust) {
            *self.0.http.write() = http;
        }
    }

    fn client_with(&self, trust: &Trust) -> Result<reqwest::Client, CallError> {
        http_client(&self.0.bootstrap, trust, self.0.wait, self.0.asks_for_own_ca.load(Ordering::Relaxed))
            .ok_or_else(|| self.garbled("its CAs cannot be read"))
    }

    pub(crate) async fn announced_trust(&self) -> Result<Trust, CallError> {
        self.json(self.send(self.get(TRUST_PATH)).await?).await
    }

    pub(crate) async fn register(&self, enrolment: &Enrolment) -> Result<Enrolled, CallError> {
        self.json(self.send(self.post(REGISTER_PATH, enrolment)).await?).await
    }

    /// Waits until the desired state differs from the one tagged `etag`. None if it still does not.
    pub(crate) async fn poll(
        &self,
        etag: Option<&str>,
        outlived: Option<&str>,
    ) -> Result<Option<(Desired, String)>, CallError> {
        let mut request = self.get(DESIRED_PATH).header("prefer", format!("wait={}", self.0.wait.as_secs()));
        if let Some(process) = outlived {
            request = request.header(OUTLIVED_HEADER, process);
        }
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
        self.json(self.send(self.post(STATUS_PATH, update)).await?).await
    }

    fn request(&self, http: &reqwest::Client, method: Method, path: &str) -> RequestBuilder {
        http.request(method, format!("{}{path}", self.0.bootstrap.url))
            .bearer_auth(self.0.credential.read().reveal())
            .header(PROCESS_HEADER, &self.0.process)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.request(&self.0.http.read(), Method::GET, path)
    }

    fn post(&self, path: &str, body: &impl serde::Serialize) -> RequestBuilder {
        let body = serde_json::to_vec(body).unwrap_or_default();
        self.request(&self.0.http.read(), Method::POST, path)
            .header(CONTENT_TYPE, "application/json")
            .body(body)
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
        CallError::Garbled { url: self.0.bootstrap.url.clone(), what: what.into() }
    }

    fn transport(&self, error: &reqwest::Error) -> CallError {
        CallError::of_transport(error, &self.0.bootstrap.url, self.0.proxy.as_deref())
    }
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
