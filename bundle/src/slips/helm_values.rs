//! Finds Helm values of the deployed version that a new one has misspelt, misplaced or left blank.

use std::collections::HashMap;

use pinnace_crds::schema::FieldError;
use pinnace_crds::{DeploymentOptions, TargetMatch};
use serde_json::{Map, Value};

use super::changes::{IN_TWO_STEPS, MAX_PAIRS};
use super::chart_values::{ChartValues, ITEM, MAX_STEPS, Standing};
use super::fields::join;
use super::note::Spot;
use super::spelling::is_mistyped;
use super::version::Version;
use crate::values_files;

/// Further values, and those with longer paths, are not looked at.
const MAX_LEAVES: usize = 50_000;
const MAX_FIELD_BYTES: usize = 256;
/// Each is compared with each pair of an old and a new value.
const MAX_EMPTY_KEYS: usize = 8;

/// A value with nothing below it.
pub(super) struct Leaf<'a> {
    pub path: Vec<&'a str>,
    /// The path as text, with the indexes of list items.
    pub field: String,
    pub value: &'a Value,
}

pub(super) fn leaves(values: &Map<String, Value>) -> Vec<Leaf<'_>> {
    let mut found = Vec::new();
    for (key, value) in values {
        add_leaves(Leaf { path: vec![key], field: key.clone(), value }, &mut found);
    }
    found
}

fn add_leaves<'a>(parent: Leaf<'a>, found: &mut Vec<Leaf<'a>>) {
    let below = |step: &'a str, field: String, value: &'a Value| {
        let path = [parent.path.as_slice(), &[step]].concat();
        Leaf { path, field, value }
    };

    match parent.value {
        _ if parent.path.len() > MAX_STEPS || parent.field.len() > MAX_FIELD_BYTES => {}
        Value::Object(map) if !map.is_empty() => {
            for (key, value) in map {
                add_leaves(below(key, join(&parent.field, key), value), found);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, value) in items.iter().enumerate() {
                add_leaves(below(ITEM, format!("{}[{index}]", parent.field), value), found);
            }
        }
        _ if found.len() < MAX_LEAVES => found.push(parent),
        _ => {}
    }
}

/// The leaves that are left when each of the others has cancelled an equal one.
fn surplus<'l, 'a>(leaves: &'l [Leaf<'a>], others: &'l [Leaf<'a>]) -> Vec<&'l Leaf<'a>> {
    let mut counts: HashMap<(&[&str], &Value), usize> = HashMap::new();
    for other in others {
        *counts.entry((other.path.as_slice(), other.value)).or_default() += 1;
    }

    let mut left = Vec::new();
    for leaf in leaves {
        match counts.get_mut(&(leaf.path.as_slice(), leaf.value)) {
            Some(count) if *count > 0 => *count -= 1,
            _ => left.push(leaf),
        }
    }
    left
}

pub(super) fn check(deployed: &Version<'_>, new: &Version<'_>) -> Option<FieldError> {
    let mut chart = None;
    let mut pairs_left = MAX_PAIRS;

    for (target, options) in new.layers() {
        let Some((old_target, old_options)) = counterpart(deployed, new, target) else { continue };
        if old_options.helm.values == options.helm.values {
            continue;
        }

        let before = leaves(&old_options.helm.values.0);
        let after = leaves(&options.helm.values.0);
        let lost = surplus(&before, &after);
        let gained = surplus(&after, &before);
        if lost.is_empty() {
            continue;
        }
        if let Some(slip) = emptied_file(deployed, new, old_target, &lost) {
            return Some(slip);
        }

        let Some(left) = pairs_left.checked_sub(lost.len().saturating_mul(gained.len())) else { continue };
        pairs_left = left;
        let Some(chart) = chart.get_or_insert_with(|| ChartValues::of(new)).as_ref() else { continue };

        let nulls = gained.iter().copied().filter(|leaf| leaf.value.is_null()).take(MAX_EMPTY_KEYS);
        let empty_keys = nulls.map(|leaf| leaf.path.as_slice()).collect();
        let values = &options.helm.values.0;
        let edit = Edit { version: new, chart, target, values, lost, gained, empty_keys };
        if let Some(slip) = edit.slip() {
            return Some(slip);
        }
    }
    None
}

/// The deployed options that those of the new version's target, or its own, take the place of.
fn counterpart<'a>(
    deployed: &'a Version<'_>,
    new: &Version<'_>,
    target: Option<usize>,
) -> Option<(Option<usize>, &'a DeploymentOptions)> {
    let Some(index) = target else { return Some((None, &deployed.spec.options)) };
    let wanted = &new.spec.targets.get(index)?.criteria;
    let targets = &deployed.spec.targets;

    // An entry without a name is named for its position, so the criteria say more.
    let same_criteria = || {
        targets
            .iter()
            .position(|old| *wanted == TargetMatch { name: wanted.name.clone(), ..old.criteria.clone() })
    };
    let same_name = || targets.iter().position(|old| old.criteria.name == wanted.name);
    let index =
        targets.iter().position(|old| old.criteria == *wanted).or_else(same_criteria).or_else(same_name)?;
    Some((Some(index), &targets.get(index)?.options))
}

/// The file that a value was folded in from.
pub(super) fn file_of<'a>(
    files: &'a values_files::Note,
    target: Option<usize>,
    leaf: &Leaf<'_>,
) -> Option<&'a str> {
    files.file_of(target.map_or(0, |index| index + 1), &leaf.path)
}

fn emptied_file(
    deployed: &Version<'_>,
    new: &Version<'_>,
    old_target: Option<usize>,
    lost: &[&Leaf<'_>],
) -> Option<FieldError> {
    if new.note.empty.is_empty() {
        return None;
    }
    let files = deployed.values_files();
    let mut names = lost.iter().filter_map(|leaf| file_of(&files, old_target, leaf));
    names.find(|name| new.note.empty.contains(*name)).map(super::renames::emptied)
}

/// The change of one set of values.
struct Edit<'a> {
    version: &'a Version<'a>,
    chart: &'a ChartValues,
    target: Option<usize>,
    /// The new ones.
    values: &'a Map<String, Value>,
    lost: Vec<&'a Leaf<'a>>,
    gained: Vec<&'a Leaf<'a>>,
    /// The paths of the first few gained values that are null.
    empty_keys: Vec<&'a [&'a str]>,
}

impl Edit<'_> {
    fn slip(&self) -> Option<FieldError> {
        let pairs = || self.lost.iter().flat_map(|old| self.gained.iter().map(move |new| (*old, *new)));
        let stray = pairs().find_map(|(old, new)| Some((old, new, self.judge(old, new)?)));

        if let Some((old, new, cause)) = stray {
            let why = format!(
                "{cause}, and the deployed version's helm.values.{} is gone; did you mean that? {IN_TWO_STEPS}",
                old.field
            );
            return Some(self.refuse(new, why));
        }

        let (_, blank) = pairs().find(|(old, new)| self.is_left_blank(old, new))?;
        let why = "it has lost its value, and so would delete the chart's default; \
                   give it one, remove the key too, or write null if that is meant";
        Some(self.refuse(blank, why.into()))
    }

    /// If the new value is the old one after a slip, what is wrong with it.
    fn judge(&self, old: &Leaf<'_>, new: &Leaf<'_>) -> Option<&'static str> {
        if old.path == new.path {
            None
        } else if is_run_together(old, new) {
            Some("this is text and not a map, since a key needs a colon and a space after it")
        } else if self.is_misspelt(old, new) || self.is_misplaced(old, new) {
            Some("the chart has no such value")
        } else {
            None
        }
    }

    fn is_misspelt(&self, old: &Leaf<'_>, new: &Leaf<'_>) -> bool {
        let Some(at) = sole_difference(&old.path, &new.path) else { return false };
        let (Some(from), Some(to)) = (old.path.get(..=at), new.path.get(..=at)) else { return false };
        let (Some(old_key), Some(new_key)) = (from.last(), to.last()) else { return false };

        // If the old key stays with another value, the new one is only a slip for it with the old value.
        let is_replaced = old.value == new.value || !has_path(self.values, from);
        if !is_mistyped(new_key, old_key) || !is_replaced || self.chart.is_free_form(from) {
            return false;
        }
        match (self.chart.standing(from), self.chart.standing(to)) {
            (Standing::Unknown, _) | (_, Standing::Known) => false,
            (Standing::Known, _) => true,
            _ => self.chart.has_field(old_key) && !self.chart.has_field(new_key),
        }
    }

    fn is_misplaced(&self, old: &Leaf<'_>, new: &Leaf<'_>) -> bool {
        if old.value != new.value {
            return false;
        }
        // As `helm --set` takes it.
        let is_dotted = || old.path.join(".") == new.path.join(".") && new.path.len() < old.path.len();
        let is_moved = last_key(&old.path) == last_key(&new.path);

        match (self.chart.standing(&old.path), self.chart.standing(&new.path)) {
            (Standing::Unknown, _) | (_, Standing::Known) => false,
            (_, Standing::Unknown) => is_moved && !self.is_renamed_freely(old, new) || is_dotted(),
            (Standing::Known, Standing::Open) if left_out(&new.path, &old.path).is_some() => true,
            _ if is_moved && self.has_orphaned(old, new) || has_stray_dash(old, new) => true,
            (Standing::Known, _) if is_dotted() => true,
            // What a line is moved out of by mistake stays behind.
            _ => left_out(&old.path, &new.path).is_some_and(|parent| has_path(self.values, parent)),
        }
    }

    /// A key that was above the value is now empty and beside what it held, as when its line alone is indented.
    fn has_orphaned(&self, old: &Leaf<'_>, new: &Leaf<'_>) -> bool {
        self.empty_keys.iter().filter_map(|path| path.split_last()).any(|(key, parent)| {
            let held = new.path.strip_prefix(parent).and_then(|rest| old.path.strip_suffix(rest));
            held.and_then(<[_]>::last) == Some(key)
        })
    }

    /// A key above the value has been renamed, in a map that takes any key.
    fn is_renamed_freely(&self, old: &Leaf<'_>, new: &Leaf<'_>) -> bool {
        let renamed = sole_difference(&old.path, &new.path).and_then(|at| old.path.get(..=at));
        renamed.is_some_and(|path| self.chart.is_free_form(path))
    }

    fn is_left_blank(&self, old: &Leaf<'_>, new: &Leaf<'_>) -> bool {
        new.value.is_null()
            && old.path.starts_with(&new.path)
            && self.chart.has_default(&new.path)
            && self.version.note.is_blank(Spot::Value(self.target, &new.path))
    }

    fn refuse(&self, leaf: &Leaf<'_>, why: String) -> FieldError {
        let mut field = format!("helm.values.{}", leaf.field);
        if let Some(index) = self.target {
            field = format!("{field} of {}", self.version.title(index));
        }

        let files = self.version.values_files();
        let place = self.version.note.place(Spot::Value(self.target, &leaf.path));
        match place.or_else(|| file_of(&files, self.target, leaf)) {
            Some(place) => FieldError::new(place, format!("{field}: {why}")),
            None => FieldError::new(field, why),
        }
    }
}

/// As `tag:new` is, which makes text of the map that held `tag`.
fn is_run_together(old: &Leaf<'_>, new: &Leaf<'_>) -> bool {
    let key = old.path.strip_prefix(new.path.as_slice()).and_then(<[_]>::first);
    let rest = key.zip(new.value.as_str()).and_then(|(key, text)| text.strip_prefix(*key));
    rest.is_some_and(|rest| rest.starts_with([':', ';', ' ']))
}

/// A map above the value has become a list.
fn has_stray_dash(old: &Leaf<'_>, new: &Leaf<'_>) -> bool {
    let is_key = |step: &&&str| **step != ITEM;
    let is_in_a_map = new.path.last() != Some(&ITEM);
    is_in_a_map
        && new.path.len() == old.path.len() + 1
        && new.path.iter().filter(is_key).eq(old.path.iter().filter(is_key))
}

/// The position of the one step in which two paths differ.
fn sole_difference(a: &[&str], b: &[&str]) -> Option<usize> {
    let mut differences = a.iter().zip(b).enumerate().filter(|(_, (a, b))| a != b);
    let (at, _) = differences.next()?;
    (a.len() == b.len() && differences.next().is_none()).then_some(at)
}

fn last_key<'a>(path: &[&'a str]) -> Option<&'a str> {
    path.iter().copied().rfind(|step| *step != ITEM)
}

/// If the short path is the long one without some steps before its last, the long one up to the end of those.
fn left_out<'p, 'a>(long: &'p [&'a str], short: &[&str]) -> Option<&'p [&'a str]> {
    let missing = long.len().checked_sub(short.len()).filter(|missing| *missing > 0)?;
    let shared = long.iter().zip(short).take_while(|(a, b)| a == b).count();
    let (parent, rest) = long.split_at_checked(shared + missing)?;
    (last_key(rest).is_some() && Some(rest) == short.get(shared..)).then_some(parent)
}

fn has_path(values: &Map<String, Value>, path: &[&str]) -> bool {
    fn leads_on(value: &Value, path: &[&str]) -> bool {
        match (value, path.split_first()) {
            (_, None) => true,
            (Value::Array(items), Some((&ITEM, rest))) => items.iter().any(|item| leads_on(item, rest)),
            (Value::Object(map), _) => has_path(map, path),
            _ => false,
        }
    }
    let Some((key, rest)) = path.split_first() else { return true };
    values.get(*key).is_some_and(|value| leads_on(value, rest))
}
