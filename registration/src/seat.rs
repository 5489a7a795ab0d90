//! What one cluster sees, and the answer that it gets.
//!
//! Every process has a seat for every cluster, so a seat is small, and an answer is made only when it is asked for.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use pinnace_crds::{Digest, Goal, Revisions, StringMap, Version};
use pinnace_protocol::{Desired, Held, Order};
use pinnace_store::{Deployment, Processes, Revision, Shared, Standing};
use uuid::Uuid;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Seat {
    pub credential: Option<Digest>,
    pub orders: Orders,
    pub processes: Processes,
    pub standing: Standing,
    /// The position that it is held for, or was approved at.
    pub ahead: String,
    pub evictions: StringMap,
    /// The revision of its newest order.
    pub placed: Revision,
}

/// Sorted by name, so that equal states have equal tags. A clone is cheap.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Orders(Arc<Vec<Entry>>);

#[derive(Clone, PartialEq)]
struct Entry {
    name: Arc<str>,
    uid: Uuid,
    goal: Shared<Goal>,
    changes: Shared<Revisions>,
    is_removal: bool,
}

impl Entry {
    /// A removal names the newest options, which may ask to keep more than the deployed ones.
    fn version(&self) -> Option<Version> {
        if self.is_removal { Some(self.goal.staged) } else { self.goal.live }
    }

    fn is_held(&self) -> bool {
        !self.is_removal && !self.goal.is_leaving() && self.goal.live != Some(self.goal.staged)
    }

    fn order(&self) -> Option<Order> {
        self.version().map(|Version { content, options }| Order {
            name: self.name.to_string(),
            uid: self.uid.to_string(),
            generation: self.goal.generation,
            content,
            options,
            changes: Revisions::clone(&self.changes),
            leaving: self.goal.is_leaving(),
            rolled_back: self.goal.course.rolled_back && !self.is_removal && !self.goal.is_leaving(),
            unread: self
                .goal
                .course
                .unread
                .as_deref()
                .filter(|_| !self.is_removal)
                .unwrap_or_default()
                .into(),
            may_prune: self.goal.may_prune(),
            proven: self.goal.is_proven(),
        })
    }
}

impl Orders {
    fn find(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| (*entry.name).cmp(name))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the cluster is to have, or to remove, this very deployment.
    pub(crate) fn has(&self, name: &str, uid: &str) -> bool {
        let entry = self.find(name).ok().and_then(|place| self.0.get(place));
        entry.is_some_and(|entry| entry.version().is_some() && uid.parse() == Ok(entry.uid))
    }

    pub(crate) fn forget(&mut self, name: &str) {
        Arc::make_mut(&mut self.0).retain(|entry| *entry.name != *name);
    }

    pub(crate) fn desired(&self) -> Desired {
        let orders = |is_removal| {
            self.0.iter().filter(|entry| entry.is_removal == is_removal).filter_map(Entry::order).collect()
        };
        let held = self.0.iter().filter(|entry| entry.is_held());
        let held = held
            .map(|entry| Held { name: entry.name.to_string(), changes: Revisions::clone(&entry.changes) });
        Desired {
            deployments: orders(false),
            removals: orders(true),
            held: held.collect(),
            ..Desired::default()
        }
    }
}

/// Gathers what is hashed, for a digest that is the same in every process.
struct Gathered(Vec<u8>);

impl Hasher for Gathered {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}

impl Seat {
    pub(crate) fn may_read(&self, digest: Digest) -> bool {
        let grants = |entry: &Entry| {
            entry.version().is_some_and(|version| {
                version.options == digest || version.content == digest && !entry.is_removal
            })
        };
        self.orders.0.iter().any(grants)
    }

    pub(crate) fn place(&mut self, Deployment { name, placement, placed, .. }: Deployment) {
        self.placed = self.placed.max(placed);
        let (found, is_removal) = (self.orders.find(&name), placement.is_removal());
        let entry =
            Entry { name, uid: placement.uid, goal: placement.goal, changes: placement.changes, is_removal };
        let entries = Arc::make_mut(&mut self.orders.0);
        match found {
            Ok(place) => entries[place] = entry,
            Err(place) => entries.insert(place, entry),
        }
    }

    /// Gives back the room that was set aside for further entries.
    pub(crate) fn shrink(&mut self) {
        Arc::get_mut(&mut self.orders.0).map(Vec::shrink_to_fit);
    }

    /// The orders of its answer, unless more than they go into it.
    pub(crate) fn plain_orders(&self) -> Option<Orders> {
        (!self.standing.is_frozen() && self.evictions.is_empty()).then(|| self.orders.clone())
    }

    pub(crate) fn has_removals(&self) -> bool {
        self.orders.0.iter().any(|entry| entry.is_removal) || self.due_evictions().next().is_some()
    }

    /// A bundle of an orphan's name takes that up, and so cancels its removal.
    fn due_evictions(&self) -> impl Iterator<Item = (&String, &String)> {
        self.evictions.iter().filter(|(name, _)| self.orders.find(name).is_err())
    }

    fn why_frozen(&self) -> &'static str {
        match self.standing {
            Standing { is_contested: true, .. } => "a clone of this cluster waits for `pinnace approve`",
            Standing { is_restored: true, .. } => {
                "it has lost orders that this cluster has had, as after a restore, and waits for `pinnace approve cluster/NAME`"
            }
            _ => "",
        }
    }

    pub(crate) fn answer(&self, trust: String) -> Desired {
        let mut orders = Desired { frozen: self.why_frozen().into(), ..Desired::default() };
        if orders.frozen.is_empty() {
            orders = self.orders.desired();
            orders.removals.extend(self.due_evictions().map(|(name, uid)| Order::for_orphan(name, uid)));
        }
        Desired { rotate: self.standing.is_rotating, trust, ..orders }
    }

    /// A digest of all that goes into the answer. Another build may come to another, which costs one answer.
    pub(crate) fn etag(&self, trust: &str) -> String {
        let mut all = Gathered(Vec::with_capacity(2048));
        (self.why_frozen(), self.standing.is_rotating).hash(&mut all);
        if !self.standing.is_frozen() {
            self.orders.0.len().hash(&mut all);
            for entry in self.orders.0.iter() {
                let Entry { name, uid, goal, changes, is_removal } = entry;
                (name, uid, goal.generation, entry.version(), &**changes, is_removal, entry.is_held())
                    .hash(&mut all);
                (goal.is_leaving(), &goal.course.unread, goal.may_prune(), goal.is_proven()).hash(&mut all);
            }
            self.due_evictions().for_each(|eviction| eviction.hash(&mut all));
        }
        format!("\"{}{}\"", Digest::of(all.0).short(14), trust.get(..8).unwrap_or_default())
    }
}
