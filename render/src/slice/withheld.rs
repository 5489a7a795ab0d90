//! Decides which files in a chart's folder are not meant for a cluster.
//!
//! This follows from the bundle's targets and from `.helmignore`, and never from what a folder is called.

use std::collections::BTreeSet;

use pinnace_crds::{BundleSpec, DeploymentOptions, FLEET_FILES, HelmOptions};

use super::{glob, kustomize};
use crate::tree::{self, Tree};
use crate::{kustomization, overlays, style};

pub(super) const HELM_IGNORE: &str = ".helmignore";

/// The paths that some options select.
#[derive(Default)]
struct Selection {
    /// Overlays, Kustomize directories and charts.
    folders: BTreeSet<String>,
    /// Values files, and what the kustomizations use.
    files: BTreeSet<String>,
}

impl Selection {
    /// Each of `layers` is taken as laid over `base`.
    fn of<'a>(
        files: &Tree,
        base: &DeploymentOptions,
        layers: impl Iterator<Item = &'a DeploymentOptions>,
    ) -> Self {
        let mut selection = Self::default();
        let mut kustomizations = BTreeSet::new();

        for layer in layers {
            let dir = if layer.kustomize.dir.is_empty() { &base.kustomize.dir } else { &layer.kustomize.dir };
            kustomizations.insert(style::kustomization_folder(dir));

            // A fetched chart is in a hidden folder, which is no part of another chart.
            let helm = HelmOptions { chart: layer.helm.chart.clone(), ..HelmOptions::default() };
            selection.folders.extend(style::chart_folder(files, &helm));
            selection.folders.extend(layer.yaml.overlays.iter().map(|name| overlays::folder_of(name)));

            // Reading a directory folds these into the values. A Bundle from elsewhere may still hold them.
            let values_files = layer.helm.values_files.iter().map(|name| name.trim_start_matches('/'));
            selection.files.extend(values_files.filter_map(|name| tree::resolve("", name)));
        }

        selection.files.extend(kustomize::named_files(files, &kustomizations).into_iter().map(String::from));
        selection.folders.append(&mut kustomizations);
        selection
    }
}

pub(super) struct Withheld<'a> {
    files: &'a Tree,
    /// The chart's folder, with its slash.
    prefix: String,
    own: Selection,
    all: Selection,
    /// The patterns of the chart's `.helmignore`.
    ignored: Vec<String>,
}

impl<'a> Withheld<'a> {
    pub(super) fn new(files: &'a Tree, chart: &str, options: &DeploymentOptions, spec: &BundleSpec) -> Self {
        let mut own = Selection::of(files, options, [options].into_iter());
        // A base is also this cluster's where another target builds it directly.
        let bases = own.files.iter().filter(|name| kustomization::is_own_file(name));
        own.folders.extend(bases.map(|name| tree::split(name).0.to_owned()));

        let layers = spec.targets.iter().map(|target| &target.options).chain([&spec.options]);
        let all = Selection::of(files, &spec.options, layers);

        let bytes = files.get(&tree::join(chart, HELM_IGNORE)).map_or(&[][..], Vec::as_slice);
        let text = pinnace_yaml::decode_text(bytes).unwrap_or_default();
        let patterns = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let mut ignored: Vec<String> = patterns.map(String::from).collect();
        // Helm does not read an exception as git does, so what the author meant is not known.
        if ignored.iter().any(|pattern| pattern.starts_with('!')) {
            ignored.clear();
        }

        Self { files, prefix: tree::join(chart, ""), own, all, ignored }
    }

    /// The folder or the file on whose account a file of the chart is withheld, from the chart's folder.
    pub(super) fn cause<'n>(&self, name: &'n str) -> Option<&'n str> {
        if self.own.files.contains(name) {
            return None;
        }
        let inner = name.strip_prefix(&self.prefix)?;

        // The innermost folder that anyone selects decides.
        let folders: Vec<&str> = tree::folders_above(inner).collect();
        for folder in folders.iter().rev() {
            let path = format!("{}{folder}", self.prefix);
            if self.own.folders.contains(&path) {
                return self.all.files.contains(name).then_some(inner);
            }
            if self.all.folders.contains(&path) || self.is_bundle(&path) {
                return Some(folder);
            }
        }

        let ignored_folder = folders.into_iter().find(|folder| self.ignores_folder(folder));
        ignored_folder.or((self.all.files.contains(name) || self.ignores_file(inner)).then_some(inner))
    }

    fn is_bundle(&self, folder: &str) -> bool {
        FLEET_FILES.iter().any(|name| self.files.contains_key(&tree::join(folder, name)))
    }

    fn ignores_folder(&self, path: &str) -> bool {
        self.ignored.iter().any(|pattern| ignores(pattern.trim_end_matches('/'), path))
    }

    fn ignores_file(&self, path: &str) -> bool {
        self.ignored.iter().any(|pattern| ignores(pattern, path))
    }
}

/// A pattern without a slash is for a name at any depth.
fn ignores(pattern: &str, path: &str) -> bool {
    if pattern.contains('/') {
        glob::matches(pattern.trim_start_matches('/'), path)
    } else {
        glob::matches(pattern, tree::split(path).1)
    }
}
