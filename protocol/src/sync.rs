//! The state machine that enrols, follows the desired state, and keeps the agent's identity current.

use std::ops::RangeInclusive;
use std::time::Duration;

use pinnace_crds::StringMap;
use tokio::time::Instant;

use crate::cadence::Cadence;
use crate::client::{Poll, Polled};
use crate::identity::{Learnt, Renewal};
use crate::{Backoff, CallError, Desired, Enrolled, Enrolment, FleetCluster, Identity, Reason, Upstream};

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
    /// The upstream was restored from before some reports.
    ReportsLost,
    /// Something on the path has ended a poll for being idle, so they are now this long.
    Shortened(Duration),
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
            _ => self,
        }
    }
}

/// Where the agent stores what must outlast it.
pub trait Keeper {
    fn keep(&self, identity: &Identity) -> impl Future<Output = Result<(), String>>;
    fn keep_position(&self, position: &str) -> impl Future<Output = Result<(), String>>;
}

/// Who the agent says it is.
pub struct Claim {
    pub client_id: String,
    pub labels: StringMap,
    pub fleet_cluster: Option<FleetCluster>,
}

/// What a sync starts from.
pub struct Start {
    pub state: State,
    pub identity: Identity,
    pub position: String,
    /// The lengths of the first and of the longest.
    pub polls: RangeInclusive<Duration>,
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
    /// The last that was heard, with the position that is stored.
    desired: Desired,
    cadence: Cadence,
    /// The last call failed. The next poll is not held, so that we know at once when the upstream is back.
    is_unsure: bool,
    backoff: Backoff,
    not_before: Instant,
}

impl<K: Keeper> Sync<K> {
    /// `upstream` must have been made with this identity.
    pub fn new(upstream: Upstream, claim: Claim, keeper: K, start: Start) -> Self {
        let Start { state, identity, position, polls } = start;
        Self {
            state: if identity.renewal.is_some() { State::Enrolling } else { state },
            upstream,
            claim,
            identity,
            keeper,
            asked: Vec::new(),
            due: Vec::new(),
            outlived: None,
            desired: Desired { position, ..Desired::default() },
            cadence: Cadence::new(polls),
            is_unsure: false,
            backoff: Backoff::for_upstream(),
            not_before: Instant::now(),
        }
    }

    pub fn fingerprint(&self) -> String {
        self.identity.credential.digest().fingerprint()
    }

    /// Of the last announcement of CAs that it has learnt.
    pub fn trust_tag(&self) -> &str {
        self.identity.learnt.as_ref().map_or("", |learnt| &learnt.tag)
    }

    /// Does the one thing that the state asks for.
    pub async fn step(&mut self) -> Event {
        tokio::time::sleep_until(self.not_before).await;
        let outcome = match (self.state.clone(), self.due.pop()) {
            (State::Enrolling, _) => self.enrol().await,
            (_, Some(Chore::Learn)) => self.learn().await,
            (_, Some(Chore::Rotate)) => self.renew(Renewal::Rotation).await,
            (State::Polling { etag }, None) => self.poll(etag).await,
        };
        let event = outcome.unwrap_or_else(Event::Failed);
        match event {
            Event::Failed(CallError::WrongCa { .. }) => self.upstream.ask_for_the_other_certificate(),
            // A proxy that picks its backend once for each connection may have picked its own error page.
            Event::Failed(CallError::Garbled { .. }) => self.upstream.link().reconnect(),
            _ => {}
        }
        if let Event::Failed(_) = event {
            (self.not_before, self.is_unsure) = (Instant::now() + self.backoff.delay(), true);
        }
        self.state = self.state.clone().after(&event);
        event
    }

    async fn enrol(&mut self) -> Result<Event, CallError> {
        self.due.clear();
        let enrolment = Enrolment {
            token: self.upstream.link().bootstrap.token.clone(),
            client_id: self.claim.client_id.clone(),
            labels: self.claim.labels.clone(),
            credential: self.identity.credential.clone(),
            former: self.identity.former.clone(),
            rotation: self.identity.renewal == Some(Renewal::Rotation),
            fleet_cluster: self.claim.fleet_cluster.clone(),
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
        let wait = if self.is_unsure { Duration::ZERO } else { self.cadence.wait() };
        let (polled, took) = loop {
            let (etag, outlived) =
                (etag.as_deref().unwrap_or_default(), outlived.as_deref().unwrap_or_default());
            match self.upstream.poll(Poll { wait, etag, outlived, position: &self.desired.position }).await {
                (Ok(Polled::Interrupted), _) => {}
                (Ok(Polled::Changed(_, new)), took) if new == etag => break (Ok(Polled::Unchanged), took),
                ended => break ended,
            }
        };
        if polled.is_ok() && std::mem::take(&mut self.is_unsure) {
            self.upstream.link().is_back.notify_waiters();
        }
        if !wait.is_zero() {
            self.learn_the_path(&polled, took);
        }
        let event = match polled {
            Ok(Polled::Changed(desired, new)) => {
                Event::Desired { desired: self.take_in(*desired, etag.as_deref()).await?, etag: new }
            }
            Ok(_) => Event::Unchanged,
            Err(_) if self.cadence.wait() < wait => {
                self.upstream.link().reconnect();
                self.is_unsure = true;
                return Ok(Event::Shortened(self.cadence.wait()));
            }
            Err(error) if error.reason() == Some(Reason::ReportsLost) => {
                self.upstream.forget_reports();
                return Ok(Event::ReportsLost);
            }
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

    /// Only a poll that was held, or that brought news, proves the whole path and so resets the backoff.
    fn learn_the_path(&mut self, polled: &Result<Polled, CallError>, took: Duration) {
        let was_held = took >= SHORTEST_POLL;
        match polled {
            Ok(Polled::Changed(..)) => {}
            Ok(_) if !was_held => self.not_before = Instant::now() + self.backoff.delay(),
            Ok(_) if took + SHORTEST_POLL >= self.cadence.wait() => self.cadence.held(),
            Err(CallError::Silent { .. }) => self.cadence.lost(),
            Err(CallError::Unreachable { .. } | CallError::Garbled { .. }) => self.cadence.cut(took),
            _ => {}
        }
        if was_held {
            self.backoff.reset();
        }
    }

    async fn take_in(&mut self, mut desired: Desired, etag: Option<&str>) -> Result<Desired, CallError> {
        if !desired.since.is_empty() {
            if Some(desired.since.as_str()) != etag.map(|etag| etag.trim_start_matches("W/")) {
                self.state = State::Polling { etag: None };
                return Err(self.upstream.link().garbled("it builds on a state that this agent lacks", None));
            }
            desired = desired.onto(&self.desired);
        }
        if !desired.frozen.is_empty() {
            desired.position.clone_from(&self.desired.position);
        } else if desired.position != self.desired.position {
            self.keeper.keep_position(&desired.position).await.map_err(CallError::Unplaced)?;
        }
        let is_news = !desired.trust.is_empty() && desired.trust != self.trust_tag();
        self.asked = [desired.rotate.then_some(Chore::Rotate), is_news.then_some(Chore::Learn)]
            .into_iter()
            .flatten()
            .collect();
        self.backoff.reset();
        self.desired = desired.clone();
        Ok(desired)
    }

    async fn renew(&mut self, why: Renewal) -> Result<Event, CallError> {
        self.keep(self.identity.renewed(why)).await.map(|()| Event::Renewed(why))
    }

    /// No announcement makes the agent drop a CA that it needs in order to hear the next one.
    async fn learn(&mut self) -> Result<Event, CallError> {
        let (old, announced) = (self.identity.trust(), self.upstream.announced_trust().await?);
        let tag = announced.tag();
        let trust = match self.upstream.try_trust(&announced).await {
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
        self.upstream.use_trust(&trust);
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
        let proxy = Event::Failed(CallError::Garbled {
            url: String::new(),
            what: "HTTP 401".into(),
            status: Some(401),
        });
        assert_eq!(polling.clone().after(&refused(Reason::UnknownCredential)), State::Enrolling);
        assert_eq!(polling.clone().after(&refused(Reason::Unavailable)), polling);
        assert_eq!(polling.clone().after(&proxy), polling);
        assert_eq!(State::Enrolling.after(&refused(Reason::NotGranted)), State::Enrolling);
    }
}
