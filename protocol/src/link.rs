//! The connection to the upstream, and the deadlines and pauses that hold for every call over it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, DATE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::resolver::Resolver;
use crate::tls::{OWN_CA_PROTOCOL, Verifier, root_store};
use crate::{BASE_HEADER, Bootstrap, CallError, InvalidBootstrap, MAX_WAIT, Probe, Trust, proxy};

/// How long an answer, or its next part, may be overdue while nothing else arrives either.
pub(crate) const SILENCE: Duration = Duration::from_secs(30);
/// The slowest link that a request's body is given time for, in bytes a second.
const SLOWEST_UPLINK: usize = 128;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const MAX_REPLY_BYTES: usize = 16 << 20;

/// Each has its own `Retry-After`, so that a pause in reports stops no order.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Identity,
    Poll,
    Content,
    Status,
}

#[derive(Clone)]
pub(crate) struct Verification {
    pub trust: Trust,
    pub asks_for_own_ca: bool,
}

pub(crate) struct Link {
    pub bootstrap: Bootstrap,
    proxy: Option<String>,
    pub probe: Option<Arc<Probe>>,
    pub resolver: Resolver,
    pub verification: Mutex<Verification>,
    /// A new client stands for a new connection.
    pub http: watch::Sender<reqwest::Client>,
    /// When a download last moved. On a slow link, other answers queue behind it.
    last_moved: Mutex<Instant>,
    not_before: Mutex<[Instant; 4]>,
    /// Fires when a poll gets through after one that did not.
    pub is_back: Notify,
}

/// None if a CA cannot be read.
pub(crate) fn http_client(
    bootstrap: &Bootstrap,
    verification: &Verification,
    resolver: &Resolver,
) -> Option<reqwest::Client> {
    let roots = root_store(verification.trust.roots(&bootstrap.ca)?)?;
    let mut tls = Verifier::new(bootstrap.tls_mode(), move || roots.clone()).into_config().ok()?;
    tls.alpn_protocols.extend(verification.asks_for_own_ca.then(|| OWN_CA_PROTOCOL.into()));
    let builder = reqwest::Client::builder();
    (if resolver.fixed.is_empty() { builder } else { builder.no_proxy() })
        .dns_resolver(resolver.clone())
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(SILENCE - Duration::from_secs(2))
        // The pool counts an HTTP/2 connection as idle while a poll is held on it.
        .pool_idle_timeout(MAX_WAIT + SILENCE)
        // The poll shows that the link is alive, and probes would cost more bytes than it does.
        .tcp_keepalive(None)
        // A large window would let a download fill the buffers on the way, and so hold up the poll for minutes.
        .http2_initial_connection_window_size(512 << 10)
        .http2_initial_stream_window_size(256 << 10)
        .build()
        .ok()
}

/// In seconds or as a date. A date counts from the sender's clock, since ours may be far off.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let pause = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()?,
    };
    Some(pause.min(LONGEST_PAUSE))
}

impl Link {
    pub(crate) fn new(
        bootstrap: &Bootstrap,
        trust: Trust,
        probe: Option<Arc<Probe>>,
    ) -> Result<Self, InvalidBootstrap> {
        let (verification, now) = (Verification { trust, asks_for_own_ca: false }, Instant::now());
        let resolver = Resolver::new(probe.as_ref().map(|probe| probe.addresses.clone()).unwrap_or_default());
        Ok(Self {
            proxy: proxy::for_url(&bootstrap.url)?,
            http: watch::Sender::new(
                http_client(bootstrap, &verification, &resolver).ok_or(InvalidBootstrap::Ca)?,
            ),
            probe,
            resolver,
            verification: verification.into(),
            bootstrap: bootstrap.clone(),
            last_moved: now.into(),
            not_before: [now; 4].into(),
            is_back: Notify::new(),
        })
    }

    /// Later calls go over a new connection.
    pub(crate) fn reconnect(&self) {
        if let Some(http) = http_client(&self.bootstrap, &self.verification.lock(), &self.resolver) {
            self.http.send_replace(http);
        }
    }

    /// The wait after a failure, which the end of an outage cuts short.
    pub(crate) async fn rest(&self, delay: Duration) {
        let _ = tokio::time::timeout(delay, self.is_back.notified()).await;
    }

    /// It first waits for as long as the upstream has asked.
    pub(crate) async fn call(&self, route: Route, path: &str) -> Call<'_> {
        let not_before = self.not_before.lock()[route as usize];
        if not_before > Instant::now() {
            tokio::time::sleep_until(not_before).await;
        }
        let mut connection = self.http.subscribe();
        let http = connection.borrow_and_update().clone();
        let url = format!("{}{path}", self.bootstrap.url);
        Call { link: self, route, http, connection, url, headers: HeaderMap::new(), patience: SILENCE }
    }

    pub(crate) fn garbled(&self, what: impl Into<String>, status: Option<u16>) -> CallError {
        CallError::Garbled { url: self.bootstrap.url.clone(), what: what.into(), status }
    }
}

pub(crate) struct Call<'a> {
    link: &'a Link,
    route: Route,
    pub http: reqwest::Client,
    /// It changes once the connection that this call is on has been given up.
    pub connection: watch::Receiver<reqwest::Client>,
    url: String,
    headers: HeaderMap,
    pub patience: Duration,
}

pub(crate) struct Reply<'a> {
    call: Call<'a>,
    response: Response,
}

impl<'a> Call<'a> {
    /// An empty value is left out.
    pub(crate) fn header(&mut self, name: &'static str, value: &str) {
        if let Ok(mut value) = HeaderValue::from_str(value)
            && !value.is_empty()
        {
            // That also keeps a header that never comes twice out of HTTP/2's table.
            value.set_sensitive(name == "authorization" || name == BASE_HEADER);
            self.headers.insert(name, value);
        }
    }

    /// With a body it is a POST. `held` is how long the upstream may take on purpose.
    pub(crate) async fn send(
        mut self,
        body: Option<Vec<u8>>,
        held: Duration,
    ) -> Result<Reply<'a>, CallError> {
        let url = self.url.parse().map_err(|_| self.link.garbled("that is no URL", None))?;
        let mut request = Request::new(if body.is_some() { Method::POST } else { Method::GET }, url);
        let upload = Duration::from_secs(body.as_ref().map_or(0, |body| body.len() / SLOWEST_UPLINK) as u64);
        self.header(CONTENT_TYPE.as_str(), if body.is_some() { "application/json" } else { "" });
        (*request.headers_mut(), *request.body_mut()) =
            (std::mem::take(&mut self.headers), body.map(Into::into));
        let sent = Instant::now();
        let response = self.patiently(held + upload, self.http.execute(request)).await?;
        let (link, status) = (self.link, response.status());
        if matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED) {
            link.probe.iter().for_each(|probe| (probe.on_answer)(self.route, sent.elapsed()));
            return Ok(Reply { call: self, response });
        }
        // Up to as much again, so that those who were refused together do not return together.
        if let Some(pause) = retry_after(response.headers()) {
            link.not_before.lock()[self.route as usize] =
                Instant::now() + pause.mul_f64(1.0 + rand::random::<f64>());
        }
        let body: serde_json::Value = Reply { call: self, response }.json().await.unwrap_or_default();
        let garbled = |what: &str| link.garbled(what, Some(status.as_u16()));
        if body["kind"] == "Status" {
            return Err(garbled(
                "it is a Kubernetes-style API, and apiServerURL must name the listener for agents",
            ));
        }
        Err(serde_json::from_value(body)
            .map_or_else(|_| garbled(&format!("HTTP {status}")), CallError::Refused))
    }

    /// Gives up, and gives the connection up, once nothing has come for too long.
    async fn patiently<T>(
        &self,
        expected: Duration,
        work: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, CallError> {
        let (link, due, mut work) = (self.link, Instant::now() + expected, std::pin::pin!(work));
        let deadline = || due.max(*link.last_moved.lock()) + self.patience;
        while deadline() > Instant::now() {
            if let Ok(outcome) = tokio::time::timeout_at(deadline(), &mut work).await {
                return outcome.map_err(|error| {
                    CallError::of_transport(&error, &link.bootstrap.url, link.proxy.as_deref())
                });
            }
        }
        if !self.connection.has_changed().unwrap_or(true) {
            link.reconnect();
        }
        Err(CallError::Silent { url: link.bootstrap.url.clone(), seconds: self.patience.as_secs() })
    }
}

impl Reply<'_> {
    pub(crate) fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// Empty if it is missing.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// What has arrived stays in `body`, also after a failure.
    pub(crate) async fn read_with(
        &mut self,
        limit: usize,
        mut take: impl FnMut(&[u8]),
    ) -> Result<(), CallError> {
        let mut length = 0;
        while let Some(chunk) = self.call.patiently(Duration::ZERO, self.response.chunk()).await? {
            length += chunk.len();
            if length > limit {
                return Err(self.call.link.garbled(format!("it is longer than {limit} bytes"), None));
            }
            take(&chunk);
            if self.call.route == Route::Content {
                *self.call.link.last_moved.lock() = Instant::now();
            }
        }
        Ok(())
    }

    pub(crate) async fn json<T: DeserializeOwned>(mut self) -> Result<T, CallError> {
        let mut body = Vec::new();
        self.read_with(MAX_REPLY_BYTES, |chunk| body.extend_from_slice(chunk)).await?;
        serde_json::from_slice(&body).map_err(|_| self.call.link.garbled("it is not the JSON expected", None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_in_both_forms_and_has_a_limit() {
        let read = |value: &'static str| {
            let headers = [(RETRY_AFTER, value), (DATE, "Sun, 06 Nov 1994 08:49:37 GMT")];
            retry_after(
                &headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect(),
            )
        };
        assert_eq!(
            ["7", "Sun, 06 Nov 1994 08:50:37 GMT", "99999999999", "soon"]
                .map(|value| read(value).map(|pause| pause.as_secs())),
            [Some(7), Some(60), Some(3600), None]
        );
    }
}
