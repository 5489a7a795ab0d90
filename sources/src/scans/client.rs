//! Makes authorised requests to one repository of a registry, and reads the answers within limits.
//!
//! `oci_client`'s own client reads every answer whole, however large. No error here quotes an answer, since a server
//! may echo the login.

use std::time::Duration;

use http_auth::ChallengeParser;
use oci_client::Reference;
use oci_client::errors::{OciEnvelope, OciErrorCode};
use pinnace_bundle::Login;
use reqwest::header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};

const SILENCE: Duration = Duration::from_secs(30);
/// Some registries give all tags in one page.
const MAX_ANSWER_BYTES: usize = 8 << 20;
/// For a token, and for the reason of a refusal.
const MAX_SHORT_ANSWER_BYTES: usize = 64 << 10;
const MAX_SCAN_BYTES: usize = 32 << 20;
/// A scan that has read more takes one of a few places, so that many cannot add up.
const USUAL_SCAN_BYTES: usize = 256 << 10;
static LARGE_SCANS: Semaphore = Semaphore::const_new(4);

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the registry refuses access; check the image's name, and the login in secretRef")]
    Denied,
    #[error("the registry has no such image")]
    Unknown,
    #[error("the registry asks for fewer requests; raise interval")]
    Throttled,
    /// It has understood the request, and does not take it.
    #[error("the registry refuses the request")]
    Unsupported,
    #[error("the registry answers with HTTP {0}")]
    Status(u16),
    #[error("the registry's answer is larger than the limit of {} KiB", .0 >> 10)]
    TooLarge(usize),
    #[error("the image has more than {0} tags")]
    TooManyTags(usize),
    #[error("the answer is not a registry's")]
    Garbled,
    #[error(
        "cannot reach the registry: it does not speak TLS; for such a one, put basicHTTP=true in the Secret of secretRef"
    )]
    NotTls,
    #[error("cannot reach the registry: {0}")]
    Unreachable(String),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if format!("{error:?}").contains("InvalidMessage") {
            return Self::NotTls;
        }

        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let mut cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if cause.contains("UnknownIssuer") {
            cause += "; put its CA in the Secret of secretRef, as ca.crt";
        }
        Self::Unreachable(cause)
    }
}

impl Failure {
    fn of_refusal(status: StatusCode, body: &[u8]) -> Self {
        let envelope = serde_json::from_slice::<OciEnvelope>(body).ok();
        let code = envelope.and_then(|envelope| envelope.errors.into_iter().next()).map(|error| error.code);

        match (status.as_u16(), code) {
            (401 | 403, _) | (_, Some(OciErrorCode::Denied | OciErrorCode::Unauthorized)) => Self::Denied,
            (_, Some(OciErrorCode::NameUnknown | OciErrorCode::NotFound)) => Self::Unknown,
            (429, _) | (_, Some(OciErrorCode::Toomanyrequests)) => Self::Throttled,
            (400 | 405, None) | (_, Some(OciErrorCode::Unsupported)) => Self::Unsupported,
            (status, _) => Self::Status(status),
        }
    }
}

enum Authorization {
    None,
    Basic,
    Bearer(String),
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

pub(super) struct Client<'a> {
    http: reqwest::Client,
    /// The registry's `/v2/`.
    base: Url,
    repository: &'a str,
    login: &'a Login,
    authorization: Authorization,
    bytes_read: usize,
    place: Option<SemaphorePermit<'static>>,
}

impl<'a> Client<'a> {
    /// Asks the registry how to log in, and does so.
    pub(super) async fn connect(
        image: &'a Reference,
        login: &'a Login,
        scheme: &str,
    ) -> Result<Self, Failure> {
        let http = reqwest::Client::builder()
            .user_agent("pinnace")
            .connect_timeout(SILENCE)
            .read_timeout(SILENCE)
            .tls_certs_merge(Certificate::from_pem_bundle(login.ca.as_bytes())?)
            .tls_danger_accept_invalid_certs(login.is_unverified)
            .build()?;
        let base = format!("{scheme}://{}/v2/", image.resolve_registry());

        let mut client = Self {
            http,
            base: base.parse().map_err(|_| Failure::Unknown)?,
            repository: image.repository(),
            login,
            authorization: Authorization::None,
            bytes_read: 0,
            place: None,
        };
        let greeting = client.http.get(client.base.clone()).send().await?;
        client.answer_challenge(greeting.headers()).await?;
        Ok(client)
    }

    /// Of something in the repository, such as `tags/list`.
    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("/v2/{}/{path}", self.repository));
        url
    }

    /// Returns the headers and the body of an answer that is no refusal.
    pub(super) async fn call(
        &mut self,
        method: Method,
        url: Url,
        accept: &str,
    ) -> Result<(HeaderMap, Vec<u8>), Failure> {
        let request = |client: &Self| {
            client.authorize(client.http.request(method.clone(), url.clone()).header(ACCEPT, accept))
        };

        let mut response = request(self).send().await?;
        // A token may last only a minute. A challenge from where a redirect has led gets no login.
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.base.origin() {
            self.answer_challenge(response.headers()).await?;
            response = request(self).send().await?;
        }

        let status = response.status();
        if status != StatusCode::OK {
            let reason = self.read(response, MAX_SHORT_ANSWER_BYTES).await.unwrap_or_default();
            return Err(Failure::of_refusal(status, &reason));
        }

        let headers = response.headers().clone();
        Ok((headers, self.read(response, MAX_ANSWER_BYTES).await?))
    }

    fn authorize(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.authorization {
            Authorization::None => request,
            Authorization::Basic => self.with_login(request),
            Authorization::Bearer(token) => request.bearer_auth(token),
        }
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        if self.login.password.is_empty() {
            return request;
        }
        request.basic_auth(&self.login.username, Some(&self.login.password))
    }

    async fn answer_challenge(&mut self, headers: &HeaderMap) -> Result<(), Failure> {
        let Some(challenges) = headers.get(WWW_AUTHENTICATE) else { return Ok(()) };
        let Some(url) = token_url(challenges.to_str().unwrap_or_default(), self.repository) else {
            self.authorization = Authorization::Basic;
            return Ok(());
        };

        let response = self.with_login(self.http.get(url)).send().await?;
        if response.status() != StatusCode::OK {
            return Err(Failure::Denied);
        }

        let body = self.read(response, MAX_SHORT_ANSWER_BYTES).await?;
        let grant: Grant = serde_json::from_slice(&body).map_err(|_| Failure::Garbled)?;
        self.authorization =
            Authorization::Bearer(grant.token.or(grant.access_token).ok_or(Failure::Garbled)?);
        Ok(())
    }

    async fn read(&mut self, mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();

        while let Some(chunk) = response.chunk().await? {
            self.bytes_read += chunk.len();
            if body.len() + chunk.len() > limit {
                return Err(Failure::TooLarge(limit));
            }
            if self.bytes_read > MAX_SCAN_BYTES {
                return Err(Failure::TooLarge(MAX_SCAN_BYTES));
            }

            if self.bytes_read > USUAL_SCAN_BYTES && self.place.is_none() {
                self.place = LARGE_SCANS.acquire().await.ok();
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// Where to get a token, if one of the challenges asks for one.
fn token_url(challenges: &str, repository: &str) -> Option<Url> {
    let bearer = ChallengeParser::new(challenges)
        .map_while(Result::ok)
        .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| {
        let (_, value) = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped())
    };

    let mut url: Url = parameter("realm")?.parse().ok()?;
    url.query_pairs_mut()
        .append_pair("scope", &format!("repository:{repository}:pull"))
        .extend_pairs(parameter("service").map(|service| ("service", service)));
    Some(url)
}
