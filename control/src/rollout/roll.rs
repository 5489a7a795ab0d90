//! A bundle's clusters in the order of their names, and the partitions that they are in.
//!
//! A report changes a few counters. A cluster that comes or goes moves each automatic border by a few places.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use pinnace_crds::Digest;
use pinnace_store::Home;

use super::Strategy;
use super::mark::{Counts, Mark, Need, Stage};

/// A cluster's name, its home and its rank. All its bundles share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(Arc<(Arc<str>, Home, u32)>);

impl Key {
    pub(crate) fn new(name: Arc<str>, home: Home) -> Self {
        let rank = u32::from_str_radix(&Digest::of(&*name).short(8), 16).unwrap_or(0);
        Self(Arc::new((name, home, rank)))
    }

    /// Its place in waves. Sites with like names often share a fault, so it is a hash. It is the same for all bundles,
    /// so that those which changed together reach a cluster together.
    pub(super) fn rank(&self) -> u32 {
        self.0.2
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.0
    }

    pub(crate) fn home(&self) -> &Home {
        &self.0.1
    }
}

#[derive(Clone, Debug, Default)]
struct Part {
    /// Where an automatic one starts.
    first: Key,
    counts: Counts,
}

#[derive(Default)]
pub(crate) struct Roll {
    marks: BTreeMap<Key, Mark>,
    total: Counts,
    parts: Vec<Part>,
    /// With listed partitions: those that each cluster is in.
    listings: Option<HashMap<Key, Vec<usize>>>,
    unpartitioned: BTreeSet<Key>,
    /// Who waits, by listed partition. The automatic ones are stretches of the first.
    queue: BTreeSet<(usize, Need, u32, Key)>,
    /// Otherwise all in the queue have the rank 0.
    is_shuffled: bool,
}

impl Roll {
    /// Each cluster must then be set again.
    pub(crate) fn reshape(&mut self, strategy: &Strategy) {
        self.is_shuffled = strategy.is_shuffled();
        let listed = strategy.listed.len();
        let all = Part { first: Key::default(), counts: self.total };
        self.parts = if listed == 0 { vec![all] } else { vec![Part::default(); listed] };
        (self.listings, self.queue) = ((listed > 0).then(HashMap::new), BTreeSet::new());
        self.unpartitioned.clear();
    }

    pub(crate) fn total(&self) -> &Counts {
        &self.total
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.marks.keys()
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = (&Key, &Mark)> {
        self.marks.iter()
    }

    pub(crate) fn partitions(&self) -> impl ExactSizeIterator<Item = &Counts> + Clone {
        self.parts.iter().map(|part| &part.counts)
    }

    pub(crate) fn partition(&self, index: usize) -> Counts {
        self.parts.get(index).map(|part| part.counts).unwrap_or_default()
    }

    /// The listed partitions that a cluster is in.
    pub(crate) fn listing(&self, key: &Key) -> Option<&[usize]> {
        self.listings.as_ref()?.get(key).map(Vec::as_slice)
    }

    pub(crate) fn unpartitioned(&self) -> &BTreeSet<Key> {
        &self.unpartitioned
    }

    /// `listing` has the listed partitions that the cluster is in, if they may have changed. Returns the former mark.
    pub(crate) fn set(&mut self, key: &Key, mark: Option<Mark>, listing: Option<Vec<usize>>) -> Option<Mark> {
        let old = match mark {
            Some(mark) => self.marks.insert(key.clone(), mark),
            None => self.marks.remove(key),
        };
        old.inspect(|old| self.count(key, *old, false));
        if let Some(listings) = &mut self.listings {
            let listing = listing.or(listings.remove(key)).filter(|_| mark.is_some());
            match listing.as_ref().is_some_and(Vec::is_empty) {
                true => self.unpartitioned.insert(key.clone()),
                false => self.unpartitioned.remove(key),
            };
            listings.extend(listing.map(|listing| (key.clone(), listing)));
        }
        mark.inspect(|mark| self.count(key, *mark, true));
        old
    }

    fn count(&mut self, key: &Key, mark: Mark, is_added: bool) {
        let adjust =
            |counts: &mut Counts| if is_added { *counts += mark.into() } else { *counts -= mark.into() };
        adjust(&mut self.total);
        let automatic;
        let indexes = match &self.listings {
            Some(listings) => listings.get(key).map_or(&[][..], Vec::as_slice),
            None => {
                automatic = [self.parts.partition_point(|part| part.first <= *key).saturating_sub(1)];
                &automatic
            }
        };
        for &index in indexes {
            self.parts.get_mut(index).map(|part| &mut part.counts).map(adjust);
            if let Stage::Waiting(need) = mark.stage {
                let lane = if self.listings.is_some() { index } else { 0 };
                let rank = if self.is_shuffled { key.rank() } else { 0 };
                let entry = (lane, need, rank, key.clone());
                let _ = if is_added { self.queue.insert(entry) } else { self.queue.remove(&entry) };
            }
        }
    }

    /// The first of a partition that waits for this.
    pub(crate) fn next_waiting(&self, index: usize, need: Need) -> Option<Key> {
        let (lane, end) = match self.listings {
            Some(_) => (index, None),
            None if self.is_shuffled => (0, None),
            None => (0, self.parts.get(index + 1).map(|next| &next.first)),
        };
        let (found_lane, found_need, _, key) =
            self.queue.range((lane, need, 0, self.parts.get(index)?.first.clone())..).next()?;
        ((*found_lane, *found_need) == (lane, need) && end.is_none_or(|end| key < end)).then(|| key.clone())
    }

    pub(crate) fn tell(&mut self, key: &Key, is_excused: bool) {
        let told = self.marks.get(key).map(|mark| Mark {
            stage: Stage::Told,
            is_down: true,
            is_outdated: false,
            is_exposed: true,
            is_excused,
            ..*mark
        });
        self.set(key, told, None);
    }

    /// Gives the automatic partitions this size. Each border is walked to from the nearest that is known.
    pub(crate) fn cut(&mut self, size: i64) {
        let Some((last, others)) = self.parts.split_last().filter(|_| self.listings.is_none()) else {
            return;
        };
        let fits = (1..=size).contains(&last.counts.size()) || others.is_empty() && self.marks.is_empty();
        if fits && others.iter().all(|part| part.counts.size() == size) {
            return;
        }
        // Here a part's counts are those of all before it.
        let mut sum = Counts::default();
        let before = |part: &Part| {
            let border = Part { first: part.first.clone(), counts: sum };
            sum += part.counts;
            border
        };
        let old: Vec<_> = self.parts.iter().map(before).collect();
        let (mut borders, mut previous) = (vec![Part::default()], Part::default());
        for place in (size..self.total.size()).step_by(size.max(1) as usize) {
            let near = old.get(borders.len()).filter(|old| (old.counts.size() - place).abs() < size);
            previous = self.walk(near.unwrap_or(&previous), place);
            borders.push(previous.clone());
        }
        let mut end = self.total;
        for part in borders.iter_mut().rev() {
            let start = std::mem::replace(&mut part.counts, end);
            part.counts -= start;
            end = start;
        }
        self.parts = borders;
    }

    /// The border with `place` clusters before it.
    fn walk(&self, from: &Part, place: i64) -> Part {
        let mut border = from.clone();
        if border.counts.size() > place {
            let steps = (border.counts.size() - place) as usize;
            for (key, mark) in self.marks.range((Unbounded, Excluded(&from.first))).rev().take(steps) {
                border.counts -= (*mark).into();
                border.first = key.clone();
            }
            return border;
        }
        for (key, mark) in self.marks.range((Included(&from.first), Unbounded)) {
            if border.counts.size() == place {
                return Part { first: key.clone(), ..border };
            }
            border.counts += (*mark).into();
        }
        border
    }
}
