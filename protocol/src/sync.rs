//! The state machine that enrols, follows the desired state, and keeps the agent's identity current.

use std::time::Duration;

use pinnace_crds::StringMap;
use tokio::time::Instant;

use crate::identity::{Learnt, Renewal};
use crate::{Backoff, CallError, Desired, Enrolled, Enrolment, Identity, Reason, Upstream};

/// Under the minute after which most proxies and load balancers cut an idle request.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(55);
/// A poll that comes back empty sooner than this was not held, so something is on the path.
const SHORTEST_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Enrolling,
    Polling { etag: Option<String> },
}

#[derive(Debug)]
pub enum Event {
    Enrolled(Enrolled),
    Desired {
        desired: Desired,
        etag: String,
    },
    Unchanged,
    /// The agent now trusts the announcement of CAs with this tag.
    Learnt(String),
    /// It has a new credential, which the next step brings to the upstream.
    Renewed(Renewal),
    /// Another process has used the credential, and may have reported in this one's place.
    Superseded,
    /// The next step tries again, after a wait.
    Failed(CallError),
}

impl State {
    fn after(self, event: &Event) -> Self {
        match event {
            Event::Enrolled(_) => Self::Polling { etag: None },
            Event::Desired { etag, .. } => Self::Polling { etag: Some(etag.clone()) },
            Event::Renewed(_) => Self::Enrolling,
            Event::Failed(error) if error.reason() == Some(Reason::UnknownCredential) => Self::Enrolling,
            Event::Failed(error) if error.reason() == Some(Reason::NotOrdered) => {
                Self::Polling { etag: None }
            }
            Event::Unchanged | Event::Learnt(_) | Event::Superseded | Event::Failed(_) => self,
        }
    }
}

/// Where the identity is stored.
pub trait Keeper {
    fn keep(&self, identity: &Identity) -> impl Future<Output = Result<(), String>>;
}

/// Who the agent says it is.
pub struct Claim {
    pub client_id: String,
    pub labels: StringMap,
}

/// What the upstream asks of the identity. Each is tried once after a poll, so one that fails holds up no order.
#[derive(Clone, Copy, PartialEq)]
enum Chore {
    Rotate,
    Learn,
}

pub struct Sync<K> {
    upstream: Upstream,
    claim: Claim,
    identity: Identity,
    keeper: K,
    state: State,
    /// As of the last answer, and those of them that are still to try before the next poll.
    asked: Vec<Chore>,
    due: Vec<Chore>,
    /// The process that has taken this one's place.
    outlived: Option<String>,
    backoff: Backoff,
    not_before: Instant,
}

impl<K: Keeper> Sync<K> {
    /// `upstream` must have been made with this identity.
    pub fn new(upstream: Upstream, claim: Claim, identity: Identity, keeper: K, state: State) -> Self {
        Self {
            state: if identity.renewal.is_some() { State::Enrolling } else { state },
            upstream,
            claim,
            identity,
            keeper,
            asked: Vec::new(),
            due: Vec::new(),
            outlived: None,
            backoff: Backoff::for_upstream(),
            not_before: Instant::now(),
        }
    }

    pub fn fingerprint(&self) -> String {
        self.identity.credential.digest().fingerprint()
    }

    /// Does the one thing that the state asks for.
    pub async fn step(&mut self) -> Event {
        tokio::time::sleep_until(self.not_before).await;
        let started = Instant::now();
        let outcome = match (self.state.clone(), self.due.pop()) {
            (State::Enrolling, _) => self.enrol().await,
            (_, Some(Chore::Learn)) => self.learn().await,
            (_, Some(Chore::Rotate)) => self.renew(Renewal::Rotation).await,
            (State::Polling { etag }, None) => self.poll(etag).await,
        };
        let event = outcome.unwrap_or_else(Event::Failed);
        match event {
            Event::Failed(CallError::WrongCa { .. }) => {
                self.upstream.ask_for_the_other_certificate(&self.identity.trust())
            }
            // A proxy that picks its backend once for each connection may have picked its own error page.
            Event::Failed(CallError::Garbled { .. }) => self.upstream.reconnect(&self.identity.trust()),
            _ => {}
        }
        // Only a poll proves the whole path, so enrolling does not reset the backoff.
        match event {
            Event::Failed(_) => self.not_before = Instant::now() + self.backoff.delay(),
            Event::Unchanged if started.elapsed() < SHORTEST_POLL => {
                self.not_before = Instant::now() + self.backoff.delay()
            }
            Event::Unchanged | Event::Desired { .. } => self.backoff.reset(),
            Event::Enrolled(_) | Event::Learnt(_) | Event::Renewed(_) | Event::Superseded => {}
        }
        self.state = self.state.clone().after(&event);
        event
    }

    async fn enrol(&mut self) -> Result<Event, CallError> {
        self.due.clear();
        let enrolment = Enrolment {
            token: self.upstream.token().clone(),
            client_id: self.claim.client_id.clone(),
            labels: self.claim.labels.clone(),
            credential: self.identity.credential.clone(),
            former: self.identity.former.clone(),
            rotation: self.identity.renewal == Some(Renewal::Rotation),
        };
        let (enrolled, identity) = (self.upstream.register(&enrolment).await?, self.identity.settled());
        // What is stored leads here again after a restart, so failing to replace it does no harm.
        if identity != self.identity
            && let Err(error) = self.keeper.keep(&identity).await
        {
            tracing::warn!("{error}");
        }
        self.upstream.use_credential(identity.credential.clone());
        self.identity = identity;
        Ok(Event::Enrolled(enrolled))
    }

    async fn poll(&mut self, etag: Option<String>) -> Result<Event, CallError> {
        let outlived = self.outlived.take();
        let event = match self.upstream.poll(etag.as_deref(), outlived.as_deref()).await {
            Ok(Some((desired, new))) if Some(&new) != etag.as_ref() => {
                let known = self.identity.learnt.as_ref().map_or("", |learnt| &learnt.tag);
                let is_news = !desired.trust.is_empty() && desired.trust != known;
                self.asked = [desired.rotate.then_some(Chore::Rotate), is_news.then_some(Chore::Learn)]
                    .into_iter()
                    .flatten()
                    .collect();
                Event::Desired { desired, etag: new }
            }
            Ok(_) => Event::Unchanged,
            Err(CallError::Refused(refusal)) if refusal.reason == Reason::Superseded => {
                self.outlived = Some(refusal.process.clone());
                // Only the first answer is prompt, lest two processes keep each other busy.
                return if outlived.is_none() {
                    Ok(Event::Superseded)
                } else {
                    Err(CallError::Refused(refusal))
                };
            }
            Err(error) if error.reason() == Some(Reason::Cloned) => return self.renew(Renewal::Clone).await,
            Err(error) => return Err(error),
        };
        self.due = self.asked.clone();
        Ok(event)
    }

    async fn renew(&mut self, why: Renewal) -> Result<Event, CallError> {
        self.keep(self.identity.renewed(why)).await.map(|()| Event::Renewed(why))
    }

    /// No announcement makes the agent drop a CA that it needs in order to hear the next one.
    async fn learn(&mut self) -> Result<Event, CallError> {
        let (old, announced) = (self.identity.trust(), self.upstream.announced_trust().await?);
        let tag = announced.tag();
        let trust = match self.upstream.try_trust(&old, &announced).await {
            Err(CallError::WrongCa { .. }) => {
                tracing::warn!(
                    "the CAs that the upstream announces do not cover its certificate, so the earlier ones stay"
                );
                old.widened(&announced)
            }
            tried => tried.map(|()| announced)?,
        };
        let learnt = Some(Learnt { tag: tag.clone(), trust: trust.clone() });
        self.keep(Identity { learnt, ..self.identity.clone() }).await?;
        self.upstream.use_trust(&old, &trust)?;
        self.asked.retain(|chore| *chore != Chore::Learn);
        Ok(Event::Learnt(tag))
    }

    async fn keep(&mut self, identity: Identity) -> Result<(), CallError> {
        self.keeper.keep(&identity).await.map_err(CallError::Unstored)?;
        self.identity = identity;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Refusal;

    #[test]
    fn only_a_refused_credential_leads_back_to_enrolment() {
        let polling = State::Polling { etag: Some("tag".into()) };
        let refused = |reason| Event::Failed(CallError::Refused(Refusal::new(reason, "")));
        let proxy = Event::Failed(CallError::Garbled { url: String::new(), what: "HTTP 401".into() });
        assert_eq!(polling.clone().after(&refused(Reason::UnknownCredential)), State::Enrolling);
        assert_eq!(polling.clone().after(&refused(Reason::Unavailable)), polling);
        assert_eq!(polling.clone().after(&proxy), polling);
        assert_eq!(State::Enrolling.after(&refused(Reason::NotGranted)), State::Enrolling);
    }
}
