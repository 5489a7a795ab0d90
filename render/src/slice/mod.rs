//! Selects the files of a bundle that one cluster's render uses.
//!
//! A cluster is served only these, so it never holds another site's overlay, Kustomize directory or chart.
//! Rendering them gives the same objects as rendering the whole bundle, unless a chart computes the path of a
//! file that is withheld from the cluster. No tool is run.

mod chart;
mod glob;
mod kustomize;
#[cfg(test)]
mod tests;
mod withheld;

use std::collections::BTreeSet;

use pinnace_crds::{BundleSpec, DeploymentOptions, FLEET_FILES};

use crate::style::{self, CHART_FILE};
use crate::tree::{self, Tree};
use crate::{kustomization, manifests, overlays, unbuilt};

/// Paths of files in a [`Tree`].
pub type Names<'a> = BTreeSet<&'a str>;

/// The files that a render with `options` reads.
///
/// `options` are a cluster's merged ones. Their templates need not be filled in. `spec` tells what the
/// other targets select, and need not have its resources.
pub fn used_files<'a>(files: &'a Tree, options: &DeploymentOptions, spec: &BundleSpec) -> Names<'a> {
    let chart = style::chart_folder(files, &options.helm);
    let folder = style::kustomization_folder(&options.kustomize.dir);
    let has_kustomization = kustomization::file_in(files, &folder).is_some();

    if chart.is_none() && style::names_a_chart(&options.helm) {
        // The render fails before it reads any file.
        return Names::new();
    }
    if chart.is_none() && !has_kustomization {
        // The render fails for that one file, and the others may well be other sites' Kustomize directories.
        return match unbuilt::find(files, &options.yaml.overlays) {
            Some(name) => Names::from([name]),
            None => raw_files(files, &options.yaml.overlays),
        };
    }

    // The render refuses an overlay that has files and no effect, so it must see them.
    let overlays = options.yaml.overlays.iter().map(|overlay| overlays::folder_of(overlay));
    let mut used: Names<'a> = overlays.flat_map(|overlay| names_below(files, &overlay)).collect();
    if has_kustomization {
        used.extend(kustomize::used_files(files, &folder));
    }
    if let Some(chart) = chart {
        used.extend(chart::used_files(files, &chart, options, spec));
    }
    used
}

fn raw_files<'a>(files: &'a Tree, overlays: &[String]) -> Names<'a> {
    let mut used: Names<'a> = manifests::files_of(files).map(|(name, _)| name.as_str()).collect();
    used.extend(names_below(files, "templates").filter(|name| name.ends_with(".tpl")));

    // An overlay can reach into a folder that is skipped, and even remove the file for which it is skipped.
    let mut touched = BTreeSet::new();
    for overlay in overlays {
        let folder = overlays::folder_of(overlay);
        used.extend(names_below(files, &folder));

        for (name, _) in tree::below(files, &folder) {
            let target = overlays::target_of(name);
            used.extend(name_in(files, &target));
            touched.extend(tree::folders_above(&target).map(String::from));
        }
    }
    for folder in touched.iter().filter(|folder| is_bundle_or_chart(files, folder)) {
        used.extend(names_below(files, folder));
    }
    used
}

fn is_bundle_or_chart(files: &Tree, folder: &str) -> bool {
    FLEET_FILES.iter().chain([&CHART_FILE]).any(|name| files.contains_key(&tree::join(folder, name)))
}

/// Whether a file is in a folder below `root` that is rendered by itself: an overlay, a kustomization, a
/// chart or a nested bundle.
fn belongs_elsewhere(files: &Tree, root: &str, name: &str) -> bool {
    tree::folders_above(name).filter(|folder| folder.len() > root.len()).any(|folder| {
        matches!(tree::split(folder), ("overlays", _) | (_, ".base" | ".chart"))
            || is_bundle_or_chart(files, folder)
            || kustomization::file_in(files, folder).is_some()
    })
}

/// The full paths of the files at any depth below a folder.
fn names_below<'a>(files: &'a Tree, folder: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let prefix = tree::join(folder, "");
    let from_there = files.range(prefix.clone()..).map(|(name, _)| name.as_str());
    from_there.take_while(move |name| name.starts_with(&prefix))
}

/// The tree's own copy of a path, if it has that file.
fn name_in<'a>(files: &'a Tree, name: &str) -> Option<&'a str> {
    files.get_key_value(name).map(|(name, _)| name.as_str())
}
