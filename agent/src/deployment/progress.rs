//! What a deployment remembers of each object, and when it looks at that object next.

use std::time::Duration;

use pinnace_crds::ObjectRef;
use pinnace_protocol::Backoff;
use pinnace_render::ObjectKey;
use tokio::time::Instant;

use crate::cluster::watch::Notice;
use crate::decide::drift::Drift;
use crate::decide::pace::Pace;
use crate::decide::readiness::Health;
use crate::decide::sighting::{Baseline, Sighting};
use crate::state::Entry;

/// An object that is known to be off is examined at most this often, however fast it changes.
const CALM: Duration = Duration::from_secs(1);

/// The wait after a run of failures.
#[derive(Default)]
pub struct Retry(Option<Box<(Backoff, Instant)>>);

impl Retry {
    pub fn note(&mut self, has_failed: bool) {
        if has_failed { self.back_off(Duration::from_secs(60)) } else { self.0 = None }
    }

    /// For a failure whose every try starts a program.
    pub fn note_slowly(&mut self) {
        self.back_off(Duration::from_secs(300));
    }

    pub fn after(wait: Duration) -> Self {
        Self(Some(Box::new((Backoff::new(wait, wait), Instant::now() + wait))))
    }

    fn back_off(&mut self, longest: Duration) {
        let mut backoff =
            self.0.take().map_or_else(|| Backoff::new(Duration::from_secs(1), longest), |earlier| earlier.0);
        let due = Instant::now() + backoff.delay();
        self.0 = Some(Box::new((backoff, due)));
    }

    pub fn due(&self) -> Option<Instant> {
        self.0.as_ref().map(|failed| failed.1)
    }

    pub fn is_waiting(&self) -> bool {
        self.due().is_some_and(|due| due > Instant::now())
    }
}

/// Where an object stands. The texts say why it stays there.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Finding {
    #[default]
    Unexamined,
    InSync,
    Missing(String),
    Drifted(Box<Drift>, String),
    /// It cannot be applied yet, for a reason that should pass.
    Waiting(String),
    /// It cannot be applied.
    Refused(String),
    /// It was applied, and now cannot be read or compared.
    Unchecked(String),
}

/// What others added to an object: a manager, and its fields.
pub type Added = Vec<(String, Vec<String>)>;

pub struct Progress {
    pub key: ObjectKey,
    /// When to examine it next, if nothing happens before.
    pub due: Option<Instant>,
    pub finding: Finding,
    pub baseline: Option<Baseline>,
    pub uid: String,
    pub health: Health,
    /// For a Job: it is there, and has not finished.
    pub is_running: bool,
    /// It was refused for a reason that is about the moment.
    pub may_pass: bool,
    pub is_held: bool,
    /// The Helm release that its annotations name, as `namespace/name`.
    pub helm_release: Option<Box<str>>,
    pub added: Added,
    pub warnings: Vec<String>,
    /// A new version has come, which resets drift even where drift is only reported.
    pub is_redeployed: bool,
    /// Another deployment holds it.
    pub is_contested: bool,
    /// Some of it does not fit its kind's schema, which a new CRD could change.
    pub awaits_schema: bool,
    pub pace: Pace,
    /// Who changed it before the last repair.
    pub rivals: String,
    pub retry: Retry,
}

impl Progress {
    pub fn new(id: &ObjectRef) -> Self {
        Self {
            key: ObjectKey::of(id),
            due: Some(Instant::now()),
            finding: Finding::Unexamined,
            baseline: None,
            uid: String::new(),
            health: Health::Ready,
            is_running: false,
            may_pass: false,
            is_held: false,
            helm_release: None,
            added: Added::new(),
            warnings: Vec::new(),
            is_redeployed: false,
            is_contested: false,
            awaits_schema: false,
            pace: Pace::default(),
            rivals: String::new(),
            retry: Retry::default(),
        }
    }

    pub fn look_again(&mut self) {
        self.due = Some(Instant::now());
    }

    pub fn look_within(&mut self, time: Duration) {
        let latest = Instant::now() + time;
        self.due = Some(self.due.map_or(latest, |due| due.min(latest)));
    }

    /// Whether its finding rests on more than our own fields, and so can lapse without an event.
    pub fn is_loosely_watched(&self) -> bool {
        !matches!(self.baseline, Some(Baseline::Ours(_)))
    }

    /// Takes in what a watch saw. Returns whether the entry changed.
    pub fn notice(&mut self, notice: Notice, entry: &mut Entry) -> bool {
        let is_news = match &notice {
            Notice::Seen(sighting) => !self.baseline.is_some_and(|baseline| sighting.matches(baseline)),
            Notice::Gone(_) => true,
            // One that is failing has its own times for trying again.
            Notice::Unwatched => entry.is_applied,
            // Someone may have put a missing object back without our label.
            Notice::Unlisted => self.baseline.is_some() || matches!(self.finding, Finding::Missing(_)),
        };
        if is_news {
            self.look_within(if self.finding == Finding::InSync { Duration::ZERO } else { CALM });
        }
        match notice {
            Notice::Seen(sighting) if !is_news => self.see(sighting, entry),
            Notice::Gone(sighting) if sighting.uid == self.uid && entry.id.api_version == "batch/v1" => {
                entry.was_cut_short = !sighting.is_finished;
                self.see(sighting, entry);
                true
            }
            _ => false,
        }
    }

    /// Returns whether the entry changed.
    pub fn see(&mut self, sighting: Sighting, entry: &mut Entry) -> bool {
        (self.uid, self.health, self.is_running) = (sighting.uid, sighting.health, !sighting.is_finished);
        std::mem::replace(&mut entry.failure, sighting.failure) != entry.failure
    }
}
