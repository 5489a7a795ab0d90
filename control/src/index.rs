//! Finds what a change could concern without scanning.
//!
//! A cluster has *traits*: its name, each label, each group. A target or a selector has *anchors*:
//! traits of which every cluster that it matches has at least one. Filing both under these keys lets
//! each side look up its candidates on the other. Keys are hashes, and a collision only adds a
//! candidate, since the real test always follows.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use pinnace_crds::{LabelSelector, Operator, StringMap, TargetMatch, labels};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(u64);

/// Whose labels.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Of {
    Cluster,
    Group,
}

#[derive(Hash)]
enum Trait<'a> {
    Any,
    Named(&'a str),
    InGroup(&'a str),
    Label(Of, &'a str, &'a str),
    HasLabel(Of, &'a str),
}

/// Makes the keys of one namespace.
#[derive(Clone, Copy)]
pub(crate) struct Keys<'a>(pub &'a str);

impl Keys<'_> {
    fn key(self, of: Trait<'_>) -> Key {
        Key(BuildHasherDefault::<DefaultHasher>::default().hash_one((self.0, of)))
    }

    fn label_traits(self, of: Of, labels: &StringMap) -> impl Iterator<Item = Key> {
        labels.iter().flat_map(move |(key, value)| {
            [self.key(Trait::Label(of, key, value)), self.key(Trait::HasLabel(of, key))]
        })
    }

    pub(crate) fn cluster_traits(self, name: &str, labels: &StringMap) -> Vec<Key> {
        let names = [Some(name), labels.get(labels::DISPLAY_NAME).map(String::as_str)].into_iter().flatten();
        let names = names.map(|name| self.key(Trait::Named(name)));
        names.chain([self.key(Trait::Any)]).chain(self.label_traits(Of::Cluster, labels)).collect()
    }

    /// What a cluster gains by being in a group.
    pub(crate) fn group_traits(self, name: &str, labels: &StringMap) -> Vec<Key> {
        self.label_traits(Of::Group, labels).chain([self.key(Trait::InGroup(name))]).collect()
    }

    /// Each entry would do as the selector's anchors.
    fn choices(self, of: Of, selector: &LabelSelector) -> Vec<Vec<Key>> {
        let exact =
            selector.match_labels.iter().map(|(key, value)| vec![self.key(Trait::Label(of, key, value))]);
        let tests = selector.match_expressions.iter().filter_map(|test| match test.operator {
            Operator::In => {
                Some(test.values.iter().map(|value| self.key(Trait::Label(of, &test.key, value))).collect())
            }
            Operator::Exists => Some(vec![self.key(Trait::HasLabel(of, &test.key))]),
            Operator::NotIn | Operator::DoesNotExist => None,
        });
        exact.chain(tests).chain([vec![self.key(Trait::Any)]]).collect()
    }

    pub(crate) fn selector_anchors<T>(self, selector: &LabelSelector, clusters: &Index<T>) -> Vec<Key> {
        clusters.narrowest(self.choices(Of::Cluster, selector))
    }

    pub(crate) fn target_anchors<T>(self, target: &TargetMatch, clusters: &Index<T>) -> Vec<Key> {
        let mut choices = Vec::new();
        choices.extend(
            (!target.cluster_name.is_empty()).then(|| vec![self.key(Trait::Named(&target.cluster_name))]),
        );
        choices.extend(
            (!target.cluster_group.is_empty()).then(|| vec![self.key(Trait::InGroup(&target.cluster_group))]),
        );
        choices
            .extend(target.cluster_selector.iter().flat_map(|selector| self.choices(Of::Cluster, selector)));
        choices.extend(
            target.cluster_group_selector.iter().flat_map(|selector| self.choices(Of::Group, selector)),
        );
        clusters.narrowest(choices)
    }
}

/// Most keys, such as a name's, have one item, and a set would take ten times its room.
enum Items<T> {
    One(T),
    Many(HashSet<T>),
}

impl<T> Items<T> {
    fn iter(&self) -> impl Iterator<Item = &T> {
        let (one, many) = match self {
            Self::One(item) => (Some(item), None),
            Self::Many(items) => (None, Some(items)),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    fn len(&self) -> usize {
        if let Self::Many(items) = self { items.len() } else { 1 }
    }
}

pub(crate) struct Index<T> {
    by_key: HashMap<Key, Items<T>>,
    filed_under: HashMap<T, Vec<Key>>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { by_key: HashMap::new(), filed_under: HashMap::new() }
    }
}

impl<T> Index<T> {
    fn narrowest(&self, choices: Vec<Vec<Key>>) -> Vec<Key> {
        let size = |keys: &Vec<Key>| {
            keys.iter().filter_map(|key| self.by_key.get(key)).map(Items::len).sum::<usize>()
        };
        choices.into_iter().min_by_key(size).unwrap_or_default()
    }

    /// An item can come more than once.
    pub(crate) fn find(&self, keys: &[Key]) -> impl Iterator<Item = &T> {
        keys.iter().filter_map(|key| self.by_key.get(key)).flat_map(Items::iter)
    }
}

impl<T: Clone + Eq + Hash> Index<T> {
    /// Files an item under these keys and no others.
    pub(crate) fn file(&mut self, item: &T, keys: Vec<Key>) {
        for key in self.filed_under.remove(item).into_iter().flatten() {
            let is_last = match self.by_key.get_mut(&key) {
                Some(Items::Many(items)) => items.remove(item) && items.is_empty(),
                one => one.is_some(),
            };
            if is_last {
                self.by_key.remove(&key);
            }
        }
        for key in &keys {
            match self.by_key.entry(*key).or_insert_with(|| Items::One(item.clone())) {
                Items::Many(items) => items.extend([item.clone()]),
                Items::One(only) if only == item => {}
                one => *one = Items::Many(one.iter().chain([item]).cloned().collect()),
            }
        }
        if !keys.is_empty() {
            self.filed_under.insert(item.clone(), keys);
        }
    }
}
