//! Finds settings of the deployed version that a new one loses by a slip.
//!
//! To drop a setting is no slip. To drop it while something like it turns up where it has no effect is one. Whoever
//! means both can do one after the other.

use pinnace_crds::FLEET_FILES;
use pinnace_crds::schema::FieldError;
use pinnace_render::is_manifest_name;
use serde_json::Value;

use super::fields::{Field, is_within, unmatched};
use super::keys::Shape;
use super::note::IgnoredKey;
use super::renames::{emptied, is_special};
use super::spelling::is_near;
use super::version::Version;

/// Of old and new fields. A version that changes more is no slip of one key, and comparing it would cost too much.
pub(super) const MAX_PAIRS: usize = 250_000;
const MAX_CANDIDATES: usize = 20;

pub(super) const IN_TWO_STEPS: &str = "If that is meant, deploy the addition first, and the removal after it";

/// The maps whose keys are the user's to choose.
const FREE_FORM: [&str; 7] = [
    "values",
    "templateValues",
    "labels",
    "annotations",
    "matchLabels",
    "namespaceLabels",
    "namespaceAnnotations",
];

/// The settings that a command, a GitRepo or kubectl may have given the deployed version.
const SET_ELSEWHERE: [&str; 7] = [
    "overrideTargets",
    "labels",
    "annotations",
    "paused",
    "keepResources",
    "correctDrift",
    "forceSyncGeneration",
];

pub(super) fn check(deployed: &Version<'_>, new: &Version<'_>) -> Option<FieldError> {
    let before = deployed.settings();
    let after = new.settings();
    if before == after {
        return None;
    }

    let lost = unmatched(&before, &after);
    if let Some(slip) = emptied_fleet_file(deployed, new, &lost) {
        return Some(slip);
    }
    if let Some(slip) = ignored_keys(deployed, new).iter().find_map(|key| replaces(key, &lost)) {
        return Some(slip);
    }

    let gained = unmatched(&after, &before);
    if lost.len().saturating_mul(gained.len()) > MAX_PAIRS {
        return None;
    }
    Change { lost: &lost, gained: &gained, before: &before, after: &after }.reindented_option()
}

fn emptied_fleet_file(deployed: &Version<'_>, new: &Version<'_>, lost: &[Field<'_>]) -> Option<FieldError> {
    let is_empty = |version: &Version<'_>, name: &str| version.note.empty.contains(name);
    let name = FLEET_FILES.into_iter().find(|name| is_empty(new, name) && !is_empty(deployed, name))?;

    let is_from_the_file = |field: &Field<'_>| field.parent.is_empty() && !SET_ELSEWHERE.contains(&field.key);
    lost.iter().any(is_from_the_file).then(|| emptied(name))
}

/// The keys without effect that are new: unknown ones, and those of a file that may be `fleet.yaml` renamed.
fn ignored_keys(deployed: &Version<'_>, new: &Version<'_>) -> Vec<IgnoredKey> {
    let is_old = |key: &IgnoredKey| {
        deployed.note.keys.iter().any(|old| old.parent == key.parent && old.key == key.key)
    };
    let mut keys = Vec::from_iter(new.note.keys.iter().filter(|key| !is_old(key)).cloned());

    let is_added =
        |name: &&str| !name.contains('/') && !deployed.files.contains_key(name) && !is_special(new, name);
    for name in new.own_files().filter(is_added).take(MAX_CANDIDATES) {
        let Value::Object(document) = new.first_document(name) else { continue };
        if !document.contains_key("kind") && (is_manifest_name(name) || name.to_lowercase().contains("fleet"))
        {
            let place = format!("{name}, which is not named fleet.yaml");
            let found = document.into_iter().take(MAX_CANDIDATES).map(|(key, _)| key);
            keys.extend(found.map(|key| IgnoredKey {
                parent: name.into(),
                key,
                shape: None,
                place: place.clone(),
            }));
        }
    }
    keys
}

/// Whether the ignored key is a lost one that has moved, or has been renamed.
fn replaces(ignored: &IgnoredKey, lost: &[Field<'_>]) -> Option<FieldError> {
    let parent = ignored.parent.to_lowercase();
    let parent =
        parent.strip_prefix("targets[").map_or(parent.clone(), |rest| format!("targetcustomizations[{rest}"));

    // Names come and go with their entries.
    let is_moved = |field: &&Field<'_>| {
        let is_plausible = ignored.shape.is_some() || !is_free_form(&field.parent);
        field.key.eq_ignore_ascii_case(&ignored.key) && field.key != "name" && is_plausible
    };
    let is_renamed = |field: &&Field<'_>| {
        let home = field.parent.to_lowercase();
        let is_nested = matches!(ignored.shape, Some(Shape::List | Shape::Map));
        let is_alike = ignored
            .shape
            .is_some_and(|shape| shape == Shape::of(field.value) || is_near(&ignored.key, field.key));
        let is_sibling = home == parent && is_alike;
        // A lost `valuesFiles` shows only as lost values.
        is_sibling || is_nested && parent.ends_with("helm") && is_within(&home, &parent)
    };

    let field = lost.iter().find(is_moved).or_else(|| lost.iter().find(is_renamed))?;
    if ignored.shape == Some(Shape::Empty) && field.key == ignored.key {
        let why = format!("{} has lost its value; give it one, or remove the key too", field.path());
        return Some(FieldError::new(&ignored.place, why));
    }

    let why = format!(
        "the key {:?} has no effect here, and the deployed version's {} is gone; did you mean that? {IN_TWO_STEPS}",
        ignored.key,
        field.path()
    );
    Some(FieldError::new(&ignored.place, why))
}

fn is_free_form(path: &str) -> bool {
    path.split('.').any(|key| FREE_FORM.contains(&key))
}

fn is_in_values(field: &Field<'_>) -> bool {
    field.parent.split_once("helm.values").is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with('.'))
}

/// Among labels, a number or a boolean has become text.
fn is_same_value(a: &Value, b: &Value) -> bool {
    let is_text_of = |text: &Value, other: &Value| {
        (other.is_boolean() || other.is_number()) && text.as_str() == Some(&other.to_string())
    };
    a == b || is_text_of(a, b) || is_text_of(b, a)
}

struct Change<'a> {
    lost: &'a [Field<'a>],
    gained: &'a [Field<'a>],
    before: &'a Value,
    after: &'a Value,
}

impl<'a> Change<'a> {
    /// Each lost field with each gained one.
    fn pairs(&self) -> impl Iterator<Item = (&'a Field<'a>, &'a Field<'a>)> {
        let gained = self.gained;
        self.lost.iter().flat_map(move |old| gained.iter().map(move |new| (old, new)))
    }

    /// An option that has become data or the reverse, or that has slid into or out of the last customization.
    fn reindented_option(&self) -> Option<FieldError> {
        let (old, new) = self.pairs().find(|(old, new)| {
            is_reindented(old, new)
                && match (is_free_form(&old.parent), is_free_form(&new.parent)) {
                    (true, true) => is_in_values(old) != is_in_values(new),
                    (false, false) => self.is_all(old, new) && self.is_at_an_edge(old, new),
                    _ => true,
                }
        })?;

        let why = format!(
            "the deployed version has this as {}, so check its indentation. {IN_TWO_STEPS}",
            old.path()
        );
        Some(FieldError::new(new.path(), why))
    }

    /// Whether nothing else has come or gone, but for the maps that hold it.
    fn is_all(&self, old: &Field<'_>, new: &Field<'_>) -> bool {
        let is_all_of = |fields: &[Field<'_>], moved: &Field<'_>| {
            let path = moved.path();
            let is_one = fields.iter().filter(|field| field.path() == path).count() == 1;
            is_one
                && fields
                    .iter()
                    .map(Field::path)
                    .all(|other| is_within(&other, &path) || is_within(&path, &other))
        };
        is_all_of(self.lost, old) && is_all_of(self.gained, new)
    }

    /// Only the last entry of a list borders on the keys that follow the list.
    fn is_at_an_edge(&self, old: &Field<'_>, new: &Field<'_>) -> bool {
        let (inner, settings) =
            if old.parent.len() > new.parent.len() { (old, self.before) } else { (new, self.after) };

        let mut value = settings;
        for key in inner.parent.split('.') {
            value = match key.strip_suffix("[]") {
                Some(list) => value[list].as_array().and_then(|items| items.last()).unwrap_or(&Value::Null),
                None => &value[key],
            };
        }
        value[inner.key] == *inner.value
    }
}

fn is_reindented(old: &Field<'_>, new: &Field<'_>) -> bool {
    old.key == new.key
        && old.parent != new.parent
        && (is_within(&old.parent, &new.parent) || is_within(&new.parent, &old.parent))
        && is_same_value(old.value, new.value)
}
