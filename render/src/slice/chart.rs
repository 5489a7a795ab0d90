//! Finds the files that Helm reads of a chart's folder.
//!
//! Helm always reads the chart's sources. Any other file is data, which only `.Files` can reach.

use std::borrow::Cow;
use std::collections::BTreeSet;

use pinnace_crds::{BundleSpec, DeploymentOptions};

use super::{Names, belongs_elsewhere, names_below};
use crate::style::CHART_FILE;
use crate::tree::{self, Tree};
use crate::{chart, style};

const SOURCE_FILES: [&str; 6] =
    [CHART_FILE, "Chart.lock", "values.yaml", "values.schema.json", "requirements.yaml", "requirements.lock"];
const SOURCE_FOLDERS: [&str; 3] = ["templates/", "crds/", "charts/"];
/// What makes a path a pattern, for `.Files.Glob` or `printf`.
const WILDCARDS: [char; 8] = ['*', '?', '[', ']', '{', '}', '%', '$'];

pub(super) fn used_files<'a>(
    files: &'a Tree,
    folder: &str,
    options: &DeploymentOptions,
    spec: &BundleSpec,
) -> Names<'a> {
    let prefix = tree::join(folder, "");
    let inner = |name: &'a str| name.strip_prefix(&prefix).unwrap_or(name);
    let visible = names_below(files, folder).filter(|name| !inner(name).starts_with('.'));
    let (mut used, data): (Names<'a>, Names<'a>) = visible.partition(|name| is_source(inner(name)));
    if data.is_empty() {
        return used;
    }

    let mut code = Code::default();
    code.add_values(&serde_json::to_string(&options.helm.values).unwrap_or_default());
    options.helm.template_values.values().for_each(|text| code.add_values(text));
    for name in &used {
        code.add_file(inner(name), files.get(*name).map_or(&[], Vec::as_slice));
    }
    if !code.reads_files {
        return used;
    }

    // What is laid out for a site goes to that site, and to those whose chart spells out its path.
    let own_folder = style::kustomization_folder(&options.kustomize.dir);
    let own_values = values_files(options).collect::<BTreeSet<_>>();
    let all_options = spec.targets.iter().map(|target| &target.options).chain([&spec.options]);
    let all_values = all_options.flat_map(values_files).collect::<BTreeSet<_>>();
    for name in data {
        let is_for_a_site = belongs_elsewhere(files, folder, name) || all_values.contains(name);
        let is_own = own_values.contains(name) || tree::folders_above(name).any(|above| above == own_folder);
        if !is_for_a_site || is_own || code.may_name(inner(name)) {
            used.insert(name);
        }
    }
    used
}

fn is_source(name: &str) -> bool {
    SOURCE_FILES.contains(&name) || SOURCE_FOLDERS.iter().any(|folder| name.starts_with(folder))
}

/// Reading a directory folds these into the values. A Bundle from elsewhere may still hold them.
fn values_files(options: &DeploymentOptions) -> impl Iterator<Item = String> {
    options.helm.values_files.iter().filter_map(|name| tree::resolve("", name.trim_start_matches('/')))
}

/// What a chart's templates and values show of their use of `.Files`.
#[derive(Default)]
struct Code {
    reads_files: bool,
    /// The text before the first wildcard and after the last, of each word that may be a path.
    patterns: BTreeSet<(String, String)>,
    paths: BTreeSet<String>,
}

impl Code {
    fn add_file(&mut self, name: &str, bytes: &[u8]) {
        let name = chart::in_own_chart(name);
        let text =
            || pinnace_yaml::decode_text(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);

        if name.ends_with(".tgz") {
            // A packed library chart can read its parent's files.
            self.reads_files = true;
        } else if name == "values.yaml" {
            let text = text();
            text.lines()
                .filter(|line| !line.trim_start().starts_with('#'))
                .for_each(|line| self.add_values(line));
        } else if name.starts_with("templates/") {
            let text = text();
            // `tpl` can run a value that is known only on the cluster.
            self.reads_files |= text.contains("Files") || text.contains("tpl ");
            let actions = text.split("{{").skip(1).map(|rest| rest.split_once("}}").map_or(rest, |it| it.0));
            for action in actions.filter(|action| !action.trim_start_matches(['-', ' ']).starts_with("/*")) {
                let takes_all = action.split(".Files").skip(1).any(|rest| !rest.starts_with('.'));
                if takes_all && action.contains("range ") {
                    self.add_word("**", true);
                }
                let is_glob = action.contains("Glob");
                action
                    .split(['"', '`'])
                    .skip(1)
                    .step_by(2)
                    .for_each(|literal| self.add_word(literal, is_glob));
            }
        }
    }

    fn add_values(&mut self, text: &str) {
        text.split(|c: char| c.is_whitespace() || "\"'\\,".contains(c))
            .for_each(|word| self.add_word(word.trim_matches(['[', ']', '{', '}']), false));
    }

    /// A word is taken for a pattern if it is a glob's, or if it starts with a folder.
    fn add_word(&mut self, word: &str, is_glob: bool) {
        let Some((start, _)) = word.split_once(WILDCARDS) else {
            self.paths.insert(word.trim_start_matches("./").into());
            return;
        };
        let end = match word.rsplit_once(WILDCARDS) {
            // The letter after a percent sign is the verb.
            Some((before, end)) if word[before.len()..].starts_with('%') => end.get(1..).unwrap_or_default(),
            Some((_, end)) if !word.contains('$') => end,
            _ => "",
        };
        if is_glob || start.contains('/') {
            self.patterns.insert((start.into(), end.into()));
        }
    }

    fn may_name(&self, name: &str) -> bool {
        // A bare word such as `prod` is seldom meant as a folder.
        let names_folder = |folder: &str| {
            self.paths.contains(&format!("{folder}/")) || folder.contains('/') && self.paths.contains(folder)
        };
        self.paths.contains(name)
            || tree::folders_above(name).any(names_folder)
            || self.patterns.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end))
    }
}
