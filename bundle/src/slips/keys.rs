//! Tells the unknown keys that are slips from those that are harmless, by the schema alone.

use std::collections::BTreeSet;

use pinnace_crds::schema::{self, FieldError};
use pinnace_render::POD_SECURITY;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::join;
use super::spelling::{distance, fold, is_near};

/// Each costs a search of the schema.
const MAX_UNKNOWN_KEYS: usize = 1000;

/// Below these, no other tool has keys of its own, and a lost key wires wrongly or passes a gate.
const STRICT: [&str; 4] = ["imports", "exports", "installations", "rolloutStrategy"];

/// The known keys of one plain word that say enough to be recognised elsewhere. All keys of several words do.
const TELLING_WORDS: [&str; 15] = [
    "atomic",
    "chart",
    "diff",
    "dir",
    "exports",
    "helm",
    "imports",
    "kustomize",
    "namespace",
    "overlays",
    "partitions",
    "paused",
    "selector",
    "targets",
    "values",
];

/// No label or value has these names, so among those they are indented too far.
const NEVER_DATA: [&str; 4] = ["targetCustomizations", "overrideTargets", "doNotDeploy", "valuesFiles"];

/// In a target, these may hold a list or a map, also in the plural. Other such keys may be meant to select clusters.
const NOTES: [&str; 14] = [
    "approver",
    "author",
    "comment",
    "contact",
    "description",
    "doc",
    "issue",
    "link",
    "maintainer",
    "note",
    "owner",
    "reviewer",
    "team",
    "ticket",
];

/// The rest of each label that Kubernetes has for pod security.
const POD_SECURITY_MODES: [&str; 6] =
    ["enforce", "audit", "warn", "enforce-version", "audit-version", "warn-version"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// Keys match in any case.
    FleetFile,
    Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Shape {
    Empty,
    Switch,
    Scalar,
    List,
    Map,
}

impl Shape {
    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Empty,
            Value::Bool(_) => Self::Switch,
            Value::Number(_) | Value::String(_) => Self::Scalar,
            Value::Array(_) => Self::List,
            Value::Object(_) => Self::Map,
        }
    }
}

/// An unknown key that looks harmless.
pub(crate) struct Unknown<'a> {
    pub parent: String,
    pub key: &'a str,
    pub value: &'a Value,
    /// It is marked as another tool's, or holds an anchor.
    pub is_deliberate: bool,
    /// A known key that is somewhat like it.
    pub hint: Option<&'a str>,
}

impl Unknown<'_> {
    pub(crate) fn path(&self) -> String {
        join(&self.parent, self.key)
    }
}

/// A map that the schema has keys for.
#[derive(Clone)]
struct Level<'a> {
    value: &'a Value,
    schema: &'a Value,
    path: String,
    is_strict: bool,
}

/// The keys of a document that its schema lacks.
pub(crate) struct Survey<'a> {
    pub slips: Vec<FieldError>,
    pub harmless: Vec<Unknown<'a>>,
    /// Known keys for a single value or a selector, which have none. They have no more effect than unknown ones.
    pub blank: Vec<Unknown<'a>>,
    dialect: Dialect,
    /// From the document down to the map that is being looked at.
    levels: Vec<Level<'a>>,
}

impl<'a> Survey<'a> {
    /// `anchors` has the paths of the values that have one.
    pub(crate) fn of(
        value: &'a Value,
        schema: &'a Value,
        dialect: Dialect,
        anchors: &BTreeSet<String>,
    ) -> Self {
        let mut survey =
            Self { slips: Vec::new(), harmless: Vec::new(), blank: Vec::new(), dialect, levels: Vec::new() };
        survey.visit(Level { value, schema, path: String::new(), is_strict: false }, anchors);

        if survey.is_full() {
            survey.slips.push(FieldError::new("", format!("it has {MAX_UNKNOWN_KEYS} or more unknown keys")));
        }
        survey
    }

    fn is_full(&self) -> bool {
        self.slips.len() + self.harmless.len() >= MAX_UNKNOWN_KEYS
    }

    fn visit(&mut self, level: Level<'a>, anchors: &BTreeSet<String>) {
        if let Value::Array(items) = level.value {
            let Some(schema) = level.schema.get("items") else { return };
            for (index, value) in items.iter().enumerate() {
                let path = format!("{}[{index}]", level.path);
                self.visit(Level { value, schema, path, is_strict: level.is_strict }, anchors);
            }
        } else if level.schema["properties"].is_object() {
            self.levels.push(level.clone());
            self.visit_keys(&level, anchors);
            self.levels.pop();
        } else if level.schema["additionalProperties"]["properties"].is_object() {
            let schema = &level.schema["additionalProperties"];
            for (key, value) in entries(level.value) {
                let path = join(&level.path, key);
                self.visit(Level { value, schema, path, is_strict: level.is_strict }, anchors);
            }
        } else {
            self.visit_data(&level);
        }
    }

    /// For a map whose keys are the user's to choose.
    fn visit_data(&mut self, level: &Level<'a>) {
        if self.dialect == Dialect::FleetFile {
            for key in NEVER_DATA.into_iter().filter(|key| level.value.get(key).is_some()) {
                let why = format!(
                    "{key:?} is indented under {}, where it is mere data; move it out, or if it is a chart's value, into a values file",
                    level.path
                );
                self.slips.push(FieldError::new(join(&level.path, key), why));
            }
        }

        if level.path.to_lowercase().ends_with("namespacelabels") {
            for (key, _) in entries(level.value).take(MAX_UNKNOWN_KEYS) {
                if let Some(meant) = misspelt_pod_security_label(key) {
                    let why = format!("Kubernetes has no label {key:?}; did you mean {meant:?}?");
                    self.slips.push(FieldError::new(join(&level.path, key), why));
                }
            }
        }
    }

    /// Refuses a selector that matches everything only because a key has nothing after it.
    fn check_selector(&mut self, level: &Level<'a>) {
        let says_nothing = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let is_blank = |(key, value): &(&str, &Value)| {
            value.is_null() && known(level.schema, key, self.dialect).is_some()
        };

        if entries(level.value).all(|(_, value)| says_nothing(value))
            && let Some((key, _)) = entries(level.value).find(is_blank)
        {
            let why = format!(
                "{key} has nothing after it, so the selector would match everything; \
                 give it a label, or if that is meant, write the selector as {{}}"
            );
            self.slips.push(FieldError::new(join(&level.path, key), why));
        }
    }

    fn visit_keys(&mut self, level: &Level<'a>, anchors: &BTreeSet<String>) {
        let mut seen = BTreeSet::new();
        if is_selector(level.schema) {
            self.check_selector(level);
        }

        for (key, value) in entries(level.value) {
            if self.is_full() {
                return;
            }
            let path = join(&level.path, key);

            if let Some((name, schema)) = known(level.schema, key, self.dialect) {
                if !seen.insert(name) {
                    let why = format!("the key {name:?} is there twice, in different case; join the two");
                    self.slips.push(FieldError::new(&path, why));
                }
                let is_single = schema["type"] != "object" && schema["type"] != "array";
                if value.is_null() && (is_single || is_selector(schema) || is_selector(level.schema)) {
                    let parent = level.path.clone();
                    self.blank.push(Unknown { parent, key, value, is_deliberate: false, hint: None });
                }

                let is_strict = level.is_strict || STRICT.contains(&name);
                self.visit(Level { value, schema, path, is_strict }, anchors);
                continue;
            }

            let holds_anchor = has_anchor(anchors, &path);
            let hint = schema::nearest(key, fields(level.schema).map(|(name, _)| name));
            match self.judge(level, key, value, holds_anchor) {
                Some(why) => self.slips.push(FieldError::new(path, format!("unknown key {key:?}{why}"))),
                None => {
                    let is_deliberate = holds_anchor || is_marked_foreign(key);
                    self.harmless.push(Unknown {
                        parent: level.path.clone(),
                        key,
                        value,
                        is_deliberate,
                        hint,
                    });
                }
            }
        }
    }

    /// If the unknown key is a slip, the rest of a sentence that says what is likely meant.
    fn judge(&self, level: &Level<'a>, key: &str, value: &Value, holds_anchor: bool) -> Option<String> {
        let meant = self.misspelt(level, key, value);
        let guess = meant.map(|name| format!("; did you mean {name:?}?"));
        let has = |name: &str| level.schema["properties"].get(name).is_some();

        if has("matchLabels") || has("operator") && has("values") {
            let advice = guess.or_else(|| self.misplaced(key, value));
            let advice = advice.unwrap_or("; labels go under matchLabels".into());
            return Some(format!(" in a selector, which would match more without it{advice}"));
        }
        if is_marked_foreign(key) {
            return None;
        }
        if holds_anchor && !level.is_strict {
            // Holders have short names such as `label` or `target`, which are near known keys by chance.
            let is_missing =
                |name: &str| name.len() >= 8 && is_near(key, name) && self.get(level, name).is_none();
            return guess.filter(|_| meant.is_some_and(is_missing));
        }
        if let Some(why) = guess.or_else(|| self.misplaced(key, value)) {
            return Some(why);
        }

        // The kinds without a spec have their fields at the top.
        let wrapped = entries(value).find(|(inner, _)| key == "spec" && has(inner) && is_telling(inner));
        if let Some((inner, _)) = wrapped {
            return Some(format!("; {inner} belongs at the top"));
        }

        let has_any = |names: &[&str]| names.iter().any(|name| self.get(level, name).is_some());
        let criteria = ["clusterName", "clusterSelector", "clusterGroup", "clusterGroupSelector"];
        let mut names = fields(level.schema).map(|(name, _)| name);

        if has("clusterSelector") && !has_any(&criteria) {
            Some(format!(
                ", and without it the entry matches no cluster; the criteria are {}",
                criteria.join(", ")
            ))
        } else if has("clusterSelector") && !is_note(key, value) {
            let veto =
                if has("doNotDeploy") { "doNotDeploy keeps the bundle off clusters, and " } else { "" };
            Some(format!(
                " in a target, where it would have no effect; {veto}another tool's key can start with x-"
            ))
        } else if level.is_strict {
            Some(format!("; the keys here are {}", Vec::from_iter(names).join(", ")))
        } else if (has("overlays") || has("dir")) && !has_any(&["overlays", "dir"]) {
            names.next().map(|name| format!("; did you mean {name:?}?"))
        } else {
            None
        }
    }

    /// The key of this level that it is a misspelling or a part of.
    fn misspelt(&self, level: &Level<'a>, key: &str, value: &Value) -> Option<&'a str> {
        let is_meant = |(name, field): &(&str, &Value)| {
            // Many words are one letter from a short one, as `help` is from `helm`.
            // A list under the plural of a plain word, as `namespaces` is, is some other tool's.
            let is_other_list =
                value.is_array() && field["type"] == "string" && !name.contains(char::is_uppercase);
            let is_long = name.len() >= 8 && !is_other_list;
            let is_close = is_near(key, name) && (is_long || distance(key, name) == 0 || fits(value, field));
            is_close || is_part(key, value, name) && fits(value, field) && self.get(level, name).is_none()
        };
        fields(level.schema).filter(is_meant).map(|(name, _)| name).min_by_key(|name| distance(key, name))
    }

    /// Says where the key belongs, if it is known above or below this level.
    fn misplaced(&self, key: &str, value: &Value) -> Option<String> {
        // Then it only says again what holds anyway.
        let is_redundant = |level: &Level<'a>| {
            known(level.schema, key, self.dialect).is_some() && self.get(level, key) == Some(value)
        };
        if self.levels.iter().any(is_redundant) || key == "createNamespace" && *value == true {
            return None;
        }

        // One step too deep is likelier than any number of steps too shallow.
        let parent = self.levels.iter().rev().nth(1).filter(|parent| self.is_home(parent.schema, key, value));
        let levels = parent.into_iter().chain(self.levels.iter().rev());
        let homes = levels.map(|level| self.homes(level, key, value)).find(|homes| !homes.is_empty())?;
        Some(format!(" here; it belongs {}, so check its indentation", homes.join(" or ")))
    }

    fn is_home(&self, schema: &Value, key: &str, value: &Value) -> bool {
        known(schema, key, self.dialect).is_some_and(|(name, field)| is_telling(name) && fits(value, field))
    }

    /// The highest places at or below the level that know the key.
    fn homes(&self, level: &Level<'a>, key: &str, value: &Value) -> Vec<String> {
        let describe =
            |path: &str| if path.is_empty() { "at the top".into() } else { format!("under {path}") };

        let mut places = vec![(level.path.clone(), level.schema)];
        while !places.is_empty() {
            let homes = places.iter().filter(|(_, schema)| self.is_home(schema, key, value));
            let homes = Vec::from_iter(homes.take(3).map(|(path, _)| describe(path)));
            if !homes.is_empty() {
                return homes;
            }

            let mut below = Vec::new();
            for (path, schema) in &places {
                for (name, field) in fields(schema).filter(|(name, _)| *name != "status") {
                    below.push((join(path, name), field.get("items").unwrap_or(field)));
                }
            }
            places = below;
        }
        Vec::new()
    }

    /// What the document has for a known key.
    fn get(&self, level: &Level<'a>, name: &str) -> Option<&'a Value> {
        let found = entries(level.value).find(|(key, _)| is_same(key, name, self.dialect));
        found.map(|(_, value)| value).filter(|value| !value.is_null())
    }
}

fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, child)| (key.as_str(), child))
}

fn fields(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    entries(&schema["properties"])
}

fn is_same(key: &str, name: &str, dialect: Dialect) -> bool {
    key == name || dialect == Dialect::FleetFile && key.eq_ignore_ascii_case(name)
}

/// The key as the schema spells it, and its schema.
pub(super) fn known<'s>(schema: &'s Value, key: &str, dialect: Dialect) -> Option<(&'s str, &'s Value)> {
    fields(schema).find(|(name, _)| is_same(key, name, dialect))
}

fn fits(value: &Value, schema: &Value) -> bool {
    matches!(
        (schema["type"].as_str(), value),
        (None, _)
            | (_, Value::Null)
            | (Some("object"), Value::Object(_))
            | (Some("array"), Value::Array(_))
            | (Some("boolean"), Value::Bool(_))
            | (Some("integer"), Value::Number(_))
            | (Some("string"), Value::String(_) | Value::Number(_))
    )
}

/// As `rollout` and `strategy` are of `rolloutStrategy`. With text, such a word is more likely a note, as `service` is.
fn is_part(key: &str, value: &Value, name: &str) -> bool {
    // Kubernetes says `serviceAccountName` for `serviceAccount`.
    if is_telling(name) && value.is_string() && fold(key) == fold(name) + "name" {
        return true;
    }

    let key = fold(key);
    let name = fold(name);
    let is_nested = value.is_object() || value.is_array();

    let is_start = key.len() >= 5 && name.starts_with(&key) && !value.is_string() && !value.is_null();
    let is_end = key.len() >= 8 && key != "resources" && name.ends_with(&key) && is_nested;
    let is_longer = name.len() >= 6 && key.starts_with(&name) && is_nested;
    is_start || is_end || is_longer
}

fn is_selector(schema: &Value) -> bool {
    schema["properties"].get("matchLabels").is_some()
}

/// Whether an unknown key in a target only says something to people, and is not meant to switch or select.
fn is_note(key: &str, value: &Value) -> bool {
    let key = fold(key);
    let is_an_order = ["skip", "disable", "exclude", "except"].iter().any(|verb| key.starts_with(verb))
        || ["deploy", "enable", "enabled", "ignore"].contains(&key.as_str());
    let is_a_switch = |text: &str| ["true", "false", "yes", "no", "on", "off"].contains(&fold(text).as_str());

    match Shape::of(value) {
        Shape::Scalar => !is_an_order && !value.as_str().is_some_and(is_a_switch),
        Shape::List | Shape::Map | Shape::Empty => NOTES.contains(&key.trim_end_matches('s')),
        Shape::Switch => false,
    }
}

fn misspelt_pod_security_label(key: &str) -> Option<String> {
    let labels = POD_SECURITY_MODES.map(|mode| format!("{POD_SECURITY}{mode}"));
    if labels.iter().any(|label| label == key) {
        return None;
    }
    labels.into_iter().filter(|label| is_near(key, label)).min_by_key(|label| distance(key, label))
}

pub(super) fn is_telling(name: &str) -> bool {
    TELLING_WORDS.contains(&name) || name.contains(char::is_uppercase) && name != "apiVersion"
}

fn is_marked_foreign(key: &str) -> bool {
    key.starts_with(['.', '_', '$']) || key.starts_with("x-") || key.contains('/')
}

fn has_anchor(anchors: &BTreeSet<String>, path: &str) -> bool {
    let mut below = anchors.range(path.to_owned()..).map_while(|anchor| anchor.strip_prefix(path));
    below.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
