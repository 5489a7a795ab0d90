//! What the reading of a directory has passed over, kept in an annotation of the Bundle.
//!
//! Only the upstream has the deployed version, so only it can tell whether any of that did harm. The note holds no values.

use std::collections::{BTreeMap, BTreeSet};

use pinnace_crds::{Digest, ObjectMeta};
use serde::{Deserialize, Serialize};

use super::fields::{join, without_indexes};
use super::keys::{Shape, Unknown};

pub(super) const ANNOTATION: &str = "pinnace/passed-over";
/// Of each sort.
const MAX_ENTRIES: usize = 200;
const MAX_PATH_BYTES: usize = 200;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Note {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) keys: Vec<IgnoredKey>,
    /// For each folder that is named and is not there, the file and line that name it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) absent: BTreeMap<String, String>,
    /// Digests of the paths that git ignores, since the paths are not to be sent either.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    git_ignored: BTreeSet<String>,
    /// Digests of the hidden manifests' and folders' paths, as they would be without the dot.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    hidden: BTreeSet<String>,
    /// The `fleet.yaml` and the values files that hold nothing, not even a comment.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) empty: BTreeSet<String>,
    /// The file and line of each doubtful spot, by its digest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    places: BTreeMap<String, String>,
    /// Digests of the values that are null since nothing follows their key.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    blank: BTreeSet<String>,
}

/// A part of a Bundle's settings.
#[derive(Clone, Copy)]
pub(super) enum Spot<'a> {
    Target(usize),
    /// The path of a Helm value of a target, or of the bundle's own.
    Value(Option<usize>, &'a [&'a str]),
}

impl Spot<'_> {
    fn digest(self) -> String {
        let text = match self {
            Self::Target(index) => index.to_string(),
            Self::Value(target, path) => serde_json::json!([target, path]).to_string(),
        };
        Digest::of(text.as_str()).short(8)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct IgnoredKey {
    /// The path of the map that has it, without indexes.
    pub parent: String,
    pub key: String,
    /// None if it cannot be a known key under another name.
    pub shape: Option<Shape>,
    /// The file and line.
    pub place: String,
}

impl Note {
    pub(super) fn of(metadata: &ObjectMeta) -> Self {
        let json = metadata.annotations.get(ANNOTATION);
        let mut note: Self = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        note.keys.truncate(2 * MAX_ENTRIES);
        note
    }

    pub(crate) fn write(&self, metadata: &mut ObjectMeta) {
        metadata.annotations.remove(ANNOTATION);
        if *self != Self::default() {
            let json = serde_json::to_string(self).unwrap_or_default();
            metadata.annotations.insert(ANNOTATION.into(), json);
        }
    }

    /// With the keys directly below it, which may be known ones that are indented too far.
    pub(crate) fn add_key(&mut self, unknown: &Unknown<'_>, place: impl Fn(&str) -> String) {
        let mut add = |parent: &str, key: &str, shape| {
            let path = join(parent, key);
            if self.keys.len() < MAX_ENTRIES && path.len() <= MAX_PATH_BYTES {
                let parent = without_indexes(parent);
                self.keys.push(IgnoredKey { parent, key: key.into(), shape, place: place(&path) });
            }
        };
        let may_be_renamed = !unknown.is_deliberate || unknown.hint.is_some();
        add(&unknown.parent, unknown.key, may_be_renamed.then(|| Shape::of(unknown.value)));

        // What moves below a holder of anchors is meant to.
        for key in unknown.value.as_object().into_iter().flat_map(|map| map.keys()) {
            if !unknown.is_deliberate {
                add(&unknown.path(), key, None);
            }
        }
    }

    /// An installation gets options from its parent.
    pub(crate) fn inherit(&mut self, parent: &Self) {
        self.keys.extend(parent.keys.iter().take(MAX_ENTRIES).cloned());
    }

    pub(crate) fn add_absent(&mut self, folder: &str, place: String) {
        if self.absent.len() < MAX_ENTRIES && folder.len() <= MAX_PATH_BYTES {
            self.absent.insert(folder.into(), place);
        }
    }

    pub(crate) fn add_git_ignored(&mut self, path: &str) {
        if self.git_ignored.len() < 10 * MAX_ENTRIES {
            self.git_ignored.insert(Digest::of(path).short(8));
        }
    }

    /// `path` lacks the dot that hides it.
    pub(crate) fn add_hidden(&mut self, path: &str) {
        if self.hidden.len() < MAX_ENTRIES {
            self.hidden.insert(Digest::of(path).short(8));
        }
    }

    pub(crate) fn add_empty(&mut self, name: &str) {
        if self.empty.len() < MAX_ENTRIES && name.len() <= MAX_PATH_BYTES {
            self.empty.insert(name.into());
        }
    }

    pub(super) fn add_place(&mut self, spot: Spot<'_>, place: String) {
        if self.places.len() < MAX_ENTRIES && place.len() <= MAX_PATH_BYTES {
            self.places.entry(spot.digest()).or_insert(place);
        }
    }

    pub(super) fn add_blank(&mut self, spot: Spot<'_>) {
        self.blank.insert(spot.digest());
    }

    pub(super) fn place(&self, spot: Spot<'_>) -> Option<&str> {
        self.places.get(&spot.digest()).map(String::as_str)
    }

    pub(super) fn is_blank(&self, spot: Spot<'_>) -> bool {
        self.blank.contains(&spot.digest())
    }

    pub(super) fn is_git_ignored(&self, name: &str) -> bool {
        covers(&self.git_ignored, name)
    }

    pub(super) fn is_hidden(&self, name: &str) -> bool {
        covers(&self.hidden, name)
    }
}

/// Whether the digests have the file, or a folder that it is in.
fn covers(digests: &BTreeSet<String>, name: &str) -> bool {
    let mut paths = super::version::folders_above(name).chain([name]);
    !digests.is_empty() && paths.any(|path| digests.contains(&Digest::of(path).short(8)))
}
