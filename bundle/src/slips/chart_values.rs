//! Which Helm values a bundle's charts know: those that they have defaults for, or that their templates spell out.

use std::collections::{BTreeMap, BTreeSet};

use pinnace_render::style::CHART_FILE;
use pinnace_render::tree;
use serde_json::Value;

use super::spelling::fold;
use super::version::{Version, folders_above};

/// The step of a path that leads into any item of a list.
pub(super) const ITEM: &str = "[]";

/// Counting each alias of a subchart. Those beyond are not looked into.
const MAX_CHARTS: usize = 30;
/// Deeper values are not looked at.
pub(super) const MAX_STEPS: usize = 16;

/// The ends of the names that charts commonly give to maps whose keys are the user's to choose.
const FREE_FORM: [&str; 7] = ["env", "envs", "environment", "vars", "labels", "annotations", "nodeselector"];

/// Fields of Kubernetes that charts commonly take within a whole value, and so never spell out.
const KUBERNETES_FIELDS: [&str; 10] = [
    "limits",
    "requests",
    "memory",
    "cpu",
    "operator",
    "effect",
    "mountPath",
    "secretName",
    "runAsUser",
    "runAsNonRoot",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Known,
    /// Below a value that a chart takes whole, such as one whose default is `{}`.
    Open,
    /// Below `global`, or a subchart that is not looked into.
    PassedOn,
    Unknown,
}

#[derive(Default)]
struct Node {
    children: BTreeMap<String, Node>,
    /// Its default is a map or a list.
    is_nested: bool,
    /// Its default holds something, which a null would delete.
    has_default: bool,
    is_open: bool,
    is_passed_on: bool,
    /// A template spells out its path.
    is_named: bool,
    /// A template loops over it.
    is_ranged: bool,
}

pub(super) struct ChartValues {
    root: Node,
    /// Each word that follows a dot in a template.
    fields: BTreeSet<String>,
}

impl ChartValues {
    /// None if the bundle has nothing that reads values.
    pub(super) fn of(version: &Version<'_>) -> Option<Self> {
        let mut reader = Reader { version, fields: BTreeSet::new(), charts_left: MAX_CHARTS };
        let mut root = Node::default();

        for name in version.files.keys() {
            let (folder, file) = tree::split(name);
            let is_in_a_chart =
                || version.has_chart("") || folders_above(name).any(|it| version.has_chart(it));
            if file == CHART_FILE && !is_subchart(version, folder) {
                reader.add_chart(folder, &mut root);
            } else if name.contains("templates/") && !is_in_a_chart() {
                reader.add_template(name, &mut root);
            }
        }
        if root.children.is_empty() {
            return None;
        }

        root.child("global").is_passed_on = true;
        Some(Self { root, fields: reader.fields })
    }

    pub(super) fn standing(&self, path: &[&str]) -> Standing {
        let mut node = &self.root;
        let mut otherwise = Standing::Unknown;

        for step in path {
            if node.is_passed_on {
                otherwise = Standing::PassedOn;
            } else if node.is_open && otherwise == Standing::Unknown {
                otherwise = Standing::Open;
            }
            let Some(child) = node.children.get(*step) else { return otherwise };
            node = child;
        }
        Standing::Known
    }

    /// Whether it leaves what the chart knows at a map that has keys of its own.
    pub(super) fn is_doubtful(&self, path: &[&str]) -> bool {
        let mut node = &self.root;
        for step in path {
            let Some(child) = node.children.get(*step) else {
                return !node.children.is_empty() && !node.is_passed_on && !self.is_free_form(path);
            };
            node = child;
        }
        false
    }

    /// Whether the path's last key is one that users choose, as the name of an environment variable is.
    pub(super) fn is_free_form(&self, path: &[&str]) -> bool {
        let Some((key, map)) = path.split_last() else { return false };
        let Some(name) = map.last().filter(|name| **name != ITEM) else { return false };
        if self.node(path).is_some_and(|node| node.is_named) {
            return false;
        }

        let is_variable = key.contains(char::is_uppercase) && !key.contains(char::is_lowercase);
        is_variable
            || FREE_FORM.iter().any(|end| fold(name).ends_with(end))
            || self.node(map).is_some_and(|node| node.is_ranged)
    }

    /// Whether a template reads a field of this name, be it in a loop or below a `with`, or Kubernetes does.
    pub(super) fn has_field(&self, key: &str) -> bool {
        self.fields.contains(key) || KUBERNETES_FIELDS.contains(&key)
    }

    pub(super) fn is_nested(&self, path: &[&str]) -> bool {
        self.node(path).is_some_and(|node| node.is_nested)
    }

    pub(super) fn has_default(&self, path: &[&str]) -> bool {
        self.node(path).is_some_and(|node| node.has_default)
    }

    fn node(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(&self.root, |node, step| node.children.get(*step))
    }
}

fn is_subchart(version: &Version<'_>, folder: &str) -> bool {
    let (parent, name) = tree::split(tree::split(folder).0);
    name == "charts" && version.has_chart(parent)
}

impl Node {
    fn child(&mut self, key: &str) -> &mut Self {
        self.children.entry(key.into()).or_default()
    }

    /// For a path with dots.
    fn descendant(&mut self, path: &str) -> &mut Self {
        path.split('.').filter(|key| !key.is_empty()).take(MAX_STEPS).fold(self, Self::child)
    }

    fn add_defaults(&mut self, value: &Value, depth: usize) {
        let children = match value {
            Value::Object(map) => Vec::from_iter(map.iter().map(|(key, child)| (key.as_str(), child))),
            Value::Array(items) => Vec::from_iter(items.iter().map(|item| (ITEM, item))),
            _ => Vec::new(),
        };
        let is_nested = value.is_object() || value.is_array();
        let is_empty = value.is_null() || is_nested && children.is_empty();

        self.is_nested |= is_nested;
        self.has_default |= !is_empty;
        self.is_open |= depth > 0 && is_empty || depth == MAX_STEPS;
        for (key, child) in children.into_iter().filter(|_| depth < MAX_STEPS) {
            self.child(key).add_defaults(child, depth + 1);
        }
    }
}

struct Reader<'a> {
    version: &'a Version<'a>,
    fields: BTreeSet<String>,
    charts_left: usize,
}

impl Reader<'_> {
    /// `node` is where the chart's values start.
    fn add_chart(&mut self, folder: &str, node: &mut Node) {
        let Some(left) = self.charts_left.checked_sub(1) else {
            node.is_passed_on = true;
            return;
        };
        self.charts_left = left;

        let version = self.version;
        node.add_defaults(&version.first_document(&tree::join(folder, "values.yaml")), 0);
        for name in version.files_below(&tree::join(folder, "templates")) {
            self.add_template(name, node);
        }
        self.add_subcharts(folder, node);
    }

    fn add_subcharts(&mut self, folder: &str, node: &mut Node) {
        let version = self.version;
        let chart = version.first_document(&tree::join(folder, CHART_FILE));
        let dependencies = chart["dependencies"].as_array().map_or(&[][..], Vec::as_slice);
        let key_of = |entry: &'_ Value| entry["alias"].as_str().or(entry["name"].as_str()).map(String::from);
        let mut unseen = BTreeSet::from_iter(dependencies.iter().filter_map(key_of));

        let charts = tree::join(folder, "charts");
        let files = version.files_below(&charts).map(tree::split);
        let subcharts = files.filter(|(below, file)| *file == CHART_FILE && tree::split(below).0 == charts);
        for (below, file) in subcharts.take(MAX_CHARTS) {
            let subchart = version.first_document(&tree::join(below, file));
            // A library's templates are given the values of the chart that uses them.
            if subchart["type"] == "library" {
                self.add_chart(below, node);
                continue;
            }

            let entries = dependencies.iter().filter(|entry| entry["name"] == subchart["name"]);
            let mut keys = Vec::from_iter(entries.filter_map(key_of));
            if keys.is_empty() {
                keys.extend(subchart["name"].as_str().map(String::from));
            }
            for key in keys {
                self.add_chart(below, node.child(&key));
                unseen.remove(&key);
            }
        }

        for key in unseen {
            node.child(&key).is_passed_on = true;
        }
        for conditions in dependencies.iter().filter_map(|entry| entry["condition"].as_str()) {
            for path in conditions.split(',') {
                node.descendant(path.trim()).is_named = true;
            }
        }
    }

    fn add_template(&mut self, name: &str, node: &mut Node) {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let text = self.version.text(name);
        let actions = text.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());

        for action in actions {
            let is_loop = action.trim_start_matches(['-', ' ']).starts_with("range ");
            for rest in action.split(".Values.").skip(1) {
                let path = rest.split(|c| !is_word(c) && c != '.').next().unwrap_or_default();
                if !path.is_empty() {
                    let used = node.descendant(path);
                    used.is_named = true;
                    used.is_open = true;
                    used.is_ranged |= is_loop;
                }
            }

            let words = action.split('.').skip(1).filter_map(|rest| rest.split(|c| !is_word(c)).next());
            self.fields.extend(words.map(String::from));
        }
    }
}
