//! Finds the files that Helm reads of a chart's folder.
//!
//! Helm always reads the chart's sources. Any other file is data, which only `.Files` can reach. A path may be
//! computed, so a chart that may read files gets all its data but what is [withheld](super::withheld).

use std::borrow::Cow;
use std::collections::BTreeSet;

use pinnace_crds::{BundleSpec, DeploymentOptions};

use super::withheld::{HELM_IGNORE, Withheld};
use super::{Names, glob, names_below};
use crate::chart;
use crate::style::CHART_FILE;
use crate::tree::{self, Tree};

const SOURCE_FILES: [&str; 6] =
    [CHART_FILE, "Chart.lock", "values.yaml", "values.schema.json", "requirements.yaml", "requirements.lock"];
const SOURCE_FOLDERS: [&str; 3] = ["templates/", "crds/", "charts/"];
/// Where the literal part of a path ends, in a glob, a format or a template.
const WILDCARDS: [char; 8] = ['*', '?', '[', ']', '{', '}', '%', '$'];
const QUOTES: [char; 2] = ['"', '`'];

pub(super) fn used_files<'a>(
    files: &'a Tree,
    folder: &str,
    options: &DeploymentOptions,
    spec: &BundleSpec,
) -> Names<'a> {
    let prefix = tree::join(folder, "");
    let inner = |name: &'a str| name.strip_prefix(&prefix).unwrap_or(name);
    let visible = names_below(files, folder)
        .filter(|name| !inner(name).starts_with('.') && tree::split(name).1 != HELM_IGNORE);
    let (mut used, data): (Names<'a>, Names<'a>) = visible.partition(|name| is_source(inner(name)));
    if data.is_empty() {
        return used;
    }

    let mut code = Code::of(options);
    for name in &used {
        code.add_file(inner(name), files.get(*name).map_or(&[], Vec::as_slice));
    }
    if !code.may_read_files() {
        return used;
    }

    let withheld = Withheld::new(files, folder, options, spec);
    let is_sent = |name: &&'a str| withheld.cause(name).is_none_or(|cause| code.names(inner(name), cause));
    used.extend(data.into_iter().filter(is_sent));
    used
}

fn is_source(name: &str) -> bool {
    SOURCE_FILES.contains(&name) || SOURCE_FOLDERS.iter().any(|folder| name.starts_with(folder))
}

/// What a chart's templates and values show of their use of `.Files`.
#[derive(Default)]
struct Code {
    templates_read_files: bool,
    has_tpl: bool,
    /// Some value would, or might, if `tpl` ran it.
    values_read_files: bool,
    /// Each word that may be a path. One with a wildcard is cut back to its last whole folder.
    paths: BTreeSet<String>,
    /// The patterns that are given to `.Files.Glob` as they stand.
    globs: BTreeSet<String>,
}

impl Code {
    fn of(options: &DeploymentOptions) -> Self {
        let helm = &options.helm;
        let values = serde_json::to_string(&helm.values).unwrap_or_default();
        // These are known only for one cluster, or only on it.
        let has_unknown_values = values.contains("${")
            || !helm.template_values.is_empty()
            || !helm.values_files.is_empty()
            || !helm.values_from.is_empty()
            || !options.imports.is_empty();

        let mut code = Self { values_read_files: has_unknown_values, ..Self::default() };
        code.add_values(&values);
        helm.template_values.values().for_each(|text| code.add_values(text));
        code
    }

    fn may_read_files(&self) -> bool {
        self.templates_read_files || self.has_tpl && self.values_read_files
    }

    fn add_file(&mut self, name: &str, bytes: &[u8]) {
        let name = chart::in_own_chart(name);
        let text =
            || pinnace_yaml::decode_text(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);

        if name.ends_with(".tgz") {
            // A packed library chart can read its parent's files.
            self.templates_read_files = true;
        } else if name == "values.yaml" || name == CHART_FILE {
            let text = text();
            self.values_read_files |= text.contains("Files");
            text.lines()
                .filter(|line| !line.trim_start().starts_with('#'))
                .for_each(|line| self.add_values(line));
        } else if name.starts_with("templates/") {
            self.add_template(&text());
        }
    }

    fn add_template(&mut self, text: &str) {
        self.templates_read_files |= text.contains("Files");
        self.has_tpl |= text.contains("tpl");

        let actions = text.split("{{").skip(1).map(|rest| rest.split_once("}}").map_or(rest, |it| it.0));
        for action in actions.filter(|action| !action.trim_start_matches(['-', ' ']).starts_with("/*")) {
            action.split(QUOTES).skip(1).step_by(2).for_each(|literal| self.add_word(literal));
            self.add_globs(action);
        }
    }

    fn add_values(&mut self, text: &str) {
        self.values_read_files |= text.contains("Files");
        self.add_globs(&text.replace("\\\"", "\""));
        text.split(|c: char| c.is_whitespace() || "\"'\\,".contains(c))
            .for_each(|word| self.add_word(word.trim_matches(['[', ']', '{', '}'])));
    }

    fn add_globs(&mut self, text: &str) {
        let arguments = text.split(".Glob").skip(1).filter_map(|rest| rest.trim_start().strip_prefix(QUOTES));
        self.globs.extend(arguments.filter_map(|rest| Some(rest.split_once(QUOTES)?.0.to_owned())));
    }

    fn add_word(&mut self, word: &str) {
        let word = word.trim_start_matches("./");
        let path = match word.split_once(WILDCARDS) {
            Some((start, _)) => start.trim_end_matches(|c| c != '/'),
            None => word,
        };
        self.paths.insert(path.into());
    }

    /// Whether the chart spells out a file that is withheld for `cause`, which is that file or a folder above it.
    fn names(&self, name: &str, cause: &str) -> bool {
        // A bare word such as `prod` is seldom meant as a folder.
        let names_folder = |folder: &str| {
            self.paths.contains(&format!("{folder}/")) || folder.contains('/') && self.paths.contains(folder)
        };
        self.paths.contains(name)
            || tree::folders_above(name).filter(|folder| folder.len() >= cause.len()).any(names_folder)
            || self.globs.iter().any(|pattern| glob::matches(pattern, name))
    }
}
