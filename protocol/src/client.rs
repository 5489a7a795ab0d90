//! The calls to the upstream, and who the caller says it is.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, ETAG, IF_NONE_MATCH};
use serde::Serialize;
use tokio::time::Instant;

use crate::link::{Call, Link, Route, Verification, http_client};
use crate::messages::*;
use crate::{Bootstrap, CallError, Credential, Identity, InvalidBootstrap, Probe, Trust};

/// A connection to the upstream. Clones share it.
#[derive(Clone)]
pub struct Upstream(Arc<Shared>);

struct Shared {
    link: Link,
    /// Random, so that the upstream can tell two boxes with one credential apart.
    process: String,
    credential: Mutex<Credential>,
    /// Where in its history the upstream took the last report.
    reported: Mutex<String>,
}

pub(crate) struct Poll<'a> {
    pub wait: Duration,
    pub etag: &'a str,
    pub position: &'a str,
    pub outlived: &'a str,
}

pub(crate) enum Polled {
    /// With its tag.
    Changed(Box<Desired>, String),
    Unchanged,
    /// Another call has found the connection dead.
    Interrupted,
}

fn json(body: &impl Serialize) -> Option<Vec<u8>> {
    Some(serde_json::to_vec(body).unwrap_or_default())
}

impl Upstream {
    pub fn new(bootstrap: &Bootstrap, identity: &Identity) -> Result<Self, InvalidBootstrap> {
        Self::probed(bootstrap, identity, None)
    }

    pub fn probed(
        bootstrap: &Bootstrap,
        identity: &Identity,
        probe: Option<Arc<Probe>>,
    ) -> Result<Self, InvalidBootstrap> {
        Ok(Self(Arc::new(Shared {
            link: Link::new(bootstrap, identity.trust(), probe)?,
            process: hex::encode(rand::random::<[u8; 8]>()),
            credential: identity.in_use().clone().into(),
            reported: Mutex::default(),
        })))
    }

    pub(crate) fn link(&self) -> &Link {
        &self.0.link
    }

    /// Waits after a failed call, but no longer than until the upstream is known to be back.
    pub async fn rest(&self, delay: Duration) {
        self.link().rest(delay).await;
    }

    pub(crate) fn use_credential(&self, credential: Credential) {
        *self.0.credential.lock() = credential;
    }

    /// The link's verification with these CAs. None if they are those that it has.
    fn with_trust(&self, trust: &Trust) -> Option<Verification> {
        let (old, own) = (self.link().verification.lock().clone(), &self.link().bootstrap.ca);
        (old.trust.roots(own) != trust.roots(own)).then(|| Verification { trust: trust.clone(), ..old })
    }

    /// Later calls go over a new connection, if the CAs differ.
    pub(crate) fn use_trust(&self, trust: &Trust) {
        if let Some(verification) = self.with_trust(trust) {
            *self.link().verification.lock() = verification;
            self.link().reconnect();
        }
    }

    /// Checks that the upstream can be reached with other CAs, if they differ.
    pub(crate) async fn try_trust(&self, trust: &Trust) -> Result<(), CallError> {
        let Some(verification) = self.with_trust(trust) else { return Ok(()) };
        let mut call = self.call(Route::Identity, TRUST_PATH).await;
        call.http = http_client(&self.link().bootstrap, &verification, &self.link().resolver)
            .ok_or_else(|| self.link().garbled("its CAs cannot be read", None))?;
        call.send(None, Duration::ZERO).await.map(drop)
    }

    /// The user's certificate may have changed its CA while this agent was not listening. The upstream's own
    /// CA is in every announcement, so that certificate is the way to hear of it. The same CAs verify either.
    pub(crate) fn ask_for_the_other_certificate(&self) {
        self.link().verification.lock().asks_for_own_ca ^= true;
        self.link().reconnect();
    }

    pub(crate) async fn announced_trust(&self) -> Result<Trust, CallError> {
        self.call(Route::Identity, TRUST_PATH).await.send(None, Duration::ZERO).await?.json().await
    }

    pub(crate) async fn register(&self, enrolment: &Enrolment) -> Result<Enrolled, CallError> {
        self.call(Route::Identity, REGISTER_PATH)
            .await
            .send(json(enrolment), Duration::ZERO)
            .await?
            .json()
            .await
    }

    /// Waits until the desired state differs from the one that is tagged. It also says how long that took.
    pub(crate) async fn poll(&self, poll: Poll<'_>) -> (Result<Polled, CallError>, Duration) {
        let mut call = self.call(Route::Poll, DESIRED_PATH).await;
        call.header("prefer", &format!("wait={}, {DIFFERENCE}", poll.wait.as_secs()));
        call.header(IF_NONE_MATCH.as_str(), poll.etag);
        call.header(POSITION_HEADER, poll.position);
        call.header(OUTLIVED_HEADER, poll.outlived);
        call.header(REPORTED_HEADER, &self.0.reported.lock());
        let (started, mut connection) = (Instant::now(), call.connection.clone());
        let answer = async {
            let reply = call.send(None, poll.wait).await?;
            match reply.header(ETAG.as_str()).to_owned() {
                _ if reply.status() == StatusCode::NOT_MODIFIED => Ok(Polled::Unchanged),
                etag if etag.is_empty() => Err(self.link().garbled("it has no ETag", None)),
                etag => Ok(Polled::Changed(reply.json().await?, etag)),
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = answer => outcome,
            _ = connection.changed() => Ok(Polled::Interrupted),
        };
        (outcome, started.elapsed())
    }

    pub async fn report(&self, update: &StatusUpdate) -> Result<StatusReply, CallError> {
        let mut call = self.call(Route::Status, STATUS_PATH).await;
        call.header(REPORTED_HEADER, &self.0.reported.lock());
        let reply: StatusReply = call.send(json(update), Duration::ZERO).await?.json().await?;
        self.0.reported.lock().clone_from(&reply.position);
        Ok(reply)
    }

    pub(crate) fn forget_reports(&self) {
        self.0.reported.lock().clear();
    }

    pub(crate) async fn call(&self, route: Route, path: &str) -> Call<'_> {
        let mut call = self.link().call(route, path).await;
        call.header(AUTHORIZATION.as_str(), &format!("Bearer {}", self.0.credential.lock().reveal()));
        call.header(PROCESS_HEADER, &self.0.process);
        call
    }
}
