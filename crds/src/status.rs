//! The states, counts and conditions that roll up from deployments.

use std::fmt;
use std::ops::{AddAssign, SubAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ModifiedResource, NonReadyResource};

/// How many entries a list in a status holds at most.
pub const MAX_LISTED: usize = 10;

/// The state of a deployment, from the most severe to the least.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
pub enum State {
    ErrApplied,
    WaitApplied,
    Modified,
    OutOfSync,
    Pending,
    NotReady,
    Offline,
    Ready,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Declares counters that add up field by field. A zero is written out, so that scripts can read it.
macro_rules! counters {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$($(#[$field_meta])* pub $field: i64,)*}

        impl $name {
            pub fn each_mut(&mut self) -> impl Iterator<Item = &mut i64> {
                [$(&mut self.$field),*].into_iter()
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                $(self.$field -= other.$field;)*
            }
        }
    )*};
}

counters! {
    /// Deployments, counted by state.
    struct StateCounts {
        /// How many there are in all.
        desired_ready,
        /// Applied, ready and without drift.
        ready,
        /// Applied, but an object is failing or not there yet.
        not_ready,
        /// The cluster has not applied the newest version yet.
        wait_applied,
        /// The cluster could not apply the newest version.
        err_applied,
        /// A newer version is held back.
        out_of_sync,
        /// Live objects differ from the bundle.
        modified,
        /// Not deployed yet, and held back.
        pending,
        /// On a cluster that has gone silent.
        offline,
    }

    /// Objects on clusters, counted by state.
    struct ResourceCounts {
        /// How many the bundles declare.
        desired_ready,
        /// As declared, and ready.
        ready,
        /// As declared, but failing or not there yet.
        not_ready,
        /// Not applied yet.
        wait_applied,
        /// Different from what is declared.
        modified,
        /// Declared, but absent.
        missing,
        /// No longer declared, but still there.
        orphaned,
        /// Of a state that the agent could not find out.
        unknown,
    }
}

impl StateCounts {
    /// One deployment in the given state.
    pub fn one(state: State) -> Self {
        let mut counts = Self { desired_ready: 1, ..Self::default() };
        *match state {
            State::ErrApplied => &mut counts.err_applied,
            State::WaitApplied => &mut counts.wait_applied,
            State::Modified => &mut counts.modified,
            State::OutOfSync => &mut counts.out_of_sync,
            State::Pending => &mut counts.pending,
            State::NotReady => &mut counts.not_ready,
            State::Offline => &mut counts.offline,
            State::Ready => &mut counts.ready,
        } = 1;
        counts
    }

    /// The most severe first.
    pub fn by_state(&self) -> [(State, i64); 8] {
        [
            (State::ErrApplied, self.err_applied),
            (State::WaitApplied, self.wait_applied),
            (State::Modified, self.modified),
            (State::OutOfSync, self.out_of_sync),
            (State::Pending, self.pending),
            (State::NotReady, self.not_ready),
            (State::Offline, self.offline),
            (State::Ready, self.ready),
        ]
    }

    /// The states other than Ready that occur.
    pub fn non_ready(&self) -> impl Iterator<Item = (State, i64)> {
        self.by_state().into_iter().filter(|&(state, count)| count > 0 && state != State::Ready)
    }

    /// Such as `4/5`.
    pub fn fraction(&self) -> String {
        format!("{}/{}", self.ready, self.desired_ready)
    }
}

record! {
    /// Deployments counted by state, with examples of those that are not ready.
    struct Summary {
        #[serde(flatten)]
        counts: StateCounts,
        /// Up to ten deployments that are not ready, the worst first.
        non_ready_resources: Vec<NonReadyDeployment>,
    }

    /// A deployment that is not ready, and why.
    struct NonReadyDeployment {
        /// Its cluster in a Bundle's status, and its bundle elsewhere.
        name: String,
        /// Its state.
        bundle_state: String,
        /// The reason, in words.
        message: String,
        /// Its objects that differ from the bundle.
        modified_status: Vec<ModifiedResource>,
        /// Its objects that are not ready.
        non_ready_status: Vec<NonReadyResource>,
    }

    /// One aspect of an object's state.
    struct Condition {
        /// Which aspect, such as `Ready`.
        r#type: String,
        /// `True`, `False` or `Unknown`.
        status: String,
        /// The cause, as one word.
        reason: String,
        /// The cause, for people.
        message: String,
        /// When the status last flipped.
        last_transition_time: String,
        /// When the condition last changed in any way.
        last_update_time: String,
    }
}

impl Condition {
    pub fn new(aspect: &str, holds: bool, reason: &str, message: String) -> Self {
        let status = if holds { "True" } else { "False" }.into();
        Self { r#type: aspect.into(), status, reason: reason.into(), message, ..Self::default() }
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    /// What a `Ready` message says about one state, whether as `State(2) [text]` or as `State: text`, with that count.
    pub fn part(&self, state: &str) -> Option<(i64, &str)> {
        let starts = [0].into_iter().chain(self.message.match_indices("; ").map(|(at, _)| at + 2));
        starts.filter_map(|at| self.message.get(at..)?.strip_prefix(state)).find_map(|rest| {
            let Some(rest) = rest.strip_prefix('(') else {
                return rest.strip_prefix(": ").map(|text| (1, text));
            };
            let (count, rest) = rest.split_once(')')?;
            let text = rest
                .strip_prefix(" [")
                .map_or("", |text| text.split_once("]; ").map_or(text.trim_end_matches(']'), |(own, _)| own));
            Some((count.parse().ok()?, text))
        })
    }

    /// Sets the times, keeping those of the same aspect in `earlier` as far as nothing has changed.
    pub fn stamp(&mut self, earlier: &[Condition], now: &str) {
        let same_status = earlier.iter().find(|old| old.r#type == self.r#type && old.status == self.status);
        let unchanged = same_status.filter(|old| old.reason == self.reason && old.message == self.message);
        self.last_transition_time = same_status.map_or(now, |old| &old.last_transition_time).into();
        self.last_update_time = unchanged.map_or(now, |old| &old.last_update_time).into();
    }
}
