//! When the upstream last answered. It is stored only as contact is made or lost, so an idle agent writes nothing.

use std::time::Duration;

use pinnace_metrics::agent::{CONNECTED, FAILURES, LAST_CONTACT};
use pinnace_protocol::{Backoff, CallError, Reason};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::state::State;

/// A loss is stored only once it has lasted this long, so that a lossy link costs no writes.
const GRACE: Duration = Duration::from_secs(120);
/// After a write. It grows for as long as contact stays lost.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// The form of a failure that a person on the upstream must end.
const REFUSED: &str = "refused";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Note {
    pub is_connected: bool,
    /// The last answer that is known of, in seconds since 1970. Zero if there was none.
    pub last: i64,
    /// The agent ended without warning while it was in contact, so there may have been later ones.
    pub is_vague: bool,
    /// Why there is no contact, as of when that began or took another form.
    pub failure: String,
    pub form: String,
}

/// None until the stored note is read.
#[derive(Clone, Default)]
pub struct Contact(watch::Sender<Option<Note>>);

impl Contact {
    pub fn resume(&self, stored: Note) {
        if stored.last != 0 {
            LAST_CONTACT.set([], stored.last);
        }
        self.0.send_replace(Some(Note { is_vague: stored.is_vague || stored.is_connected, ..stored }));
    }

    pub fn current(&self) -> Option<Note> {
        self.0.borrow().clone()
    }

    /// `change` says whether that is worth a write.
    fn note(&self, change: impl FnOnce(&mut Note) -> bool) {
        self.0.send_if_modified(|note| note.as_mut().is_some_and(change));
    }

    pub fn answered(&self) {
        let last = jiff::Timestamp::now().as_second();
        CONNECTED.set([], 1);
        LAST_CONTACT.set([], last);
        self.note(|note| {
            let old = std::mem::replace(note, Note { is_connected: true, last, ..Note::default() });
            !old.is_connected || old.is_vague
        });
    }

    pub fn failed(&self, error: &CallError) {
        FAILURES.add([], 1);
        let form = match error {
            // The fault is on this side.
            CallError::Unstored(_) | CallError::Unplaced(_) => return,
            _ if matches!(error.reason(), Some(Reason::UnknownToken | Reason::NotGranted)) => REFUSED,
            CallError::WrongCa { .. } | CallError::WrongName { .. } => "tls",
            CallError::Unreachable { .. } | CallError::Silent { .. } => "link",
            _ => "answer",
        };
        CONNECTED.set([], 0);
        self.note(|note| {
            let is_news = note.form != form || form == REFUSED && note.failure != error.to_string();
            (note.is_connected, note.failure, note.form) = (false, error.to_string(), form.into());
            is_news
        });
    }

    /// Runs for ever.
    pub fn keep_stored(&self, state: State) -> impl Future<Output = ()> + use<> {
        let mut notes = self.0.subscribe();
        let is_settled =
            |note: &Option<Note>| note.as_ref().is_some_and(|note| note.is_connected || note.form == REFUSED);
        async move {
            let (mut backoff, mut was_connected) = (Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE), false);
            while notes.changed().await.is_ok() {
                let wait = if was_connected { GRACE } else { backoff.delay() };
                drop(tokio::time::timeout(wait, notes.wait_for(is_settled)).await);
                let Some(note) = notes.borrow_and_update().clone() else { continue };
                if was_connected && note.is_connected {
                    continue;
                }
                let is_written = state.keep_contact(&note).await.is_ok();
                was_connected = is_written && note.is_connected;
                if was_connected {
                    backoff.reset();
                } else if !is_written {
                    notes.mark_changed();
                }
                tokio::time::sleep(if is_written { SHORTEST_PAUSE } else { backoff.delay() }).await;
            }
        }
    }

    /// As the agent stops, while it still has the lock.
    pub async fn part(&self, state: &State) {
        let note = self.current().filter(|note| note.last != 0 && !note.is_vague);
        if let Some(note) = note {
            let _ = state.keep_contact(&Note { is_connected: false, ..note }).await;
        }
    }
}
