//! The state machine that enrols and then follows the desired state.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Backoff, CallError, Desired, Enrolled, Enrolment, Reason, Upstream};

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
    /// The next step tries again, after a wait.
    Failed(CallError),
}

impl State {
    fn after(self, event: &Event) -> Self {
        match event {
            Event::Enrolled(_) => Self::Polling { etag: None },
            Event::Desired { etag, .. } => Self::Polling { etag: Some(etag.clone()) },
            Event::Failed(CallError::Refused(refusal)) if refusal.reason == Reason::UnknownCredential => {
                Self::Enrolling
            }
            Event::Unchanged | Event::Failed(_) => self,
        }
    }
}

pub struct Sync {
    upstream: Upstream,
    enrolment: Enrolment,
    state: State,
    backoff: Backoff,
    not_before: Instant,
}

impl Sync {
    pub fn new(upstream: Upstream, enrolment: Enrolment, state: State) -> Self {
        Self { upstream, enrolment, state, backoff: Backoff::for_upstream(), not_before: Instant::now() }
    }

    /// Makes the one call that the state asks for.
    pub async fn step(&mut self) -> Event {
        tokio::time::sleep_until(self.not_before).await;
        let started = Instant::now();
        let outcome = match &self.state {
            State::Enrolling => self.upstream.register(&self.enrolment).await.map(Event::Enrolled),
            State::Polling { etag } => self.upstream.poll(etag.as_deref()).await.map(|reply| match reply {
                Some((desired, new)) if Some(&new) != etag.as_ref() => Event::Desired { desired, etag: new },
                _ => Event::Unchanged,
            }),
        };
        let event = outcome.unwrap_or_else(Event::Failed);
        // Only a poll proves the whole path, so enrolling does not reset the backoff.
        match event {
            Event::Failed(_) => self.not_before = Instant::now() + self.backoff.delay(),
            Event::Unchanged if started.elapsed() < SHORTEST_POLL => {
                self.not_before = Instant::now() + self.backoff.delay()
            }
            Event::Unchanged | Event::Desired { .. } => self.backoff.reset(),
            Event::Enrolled(_) => {}
        }
        self.state = self.state.clone().after(&event);
        event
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
        assert_eq!(State::Enrolling.after(&refused(Reason::ExpiredToken)), State::Enrolling);
    }
}
