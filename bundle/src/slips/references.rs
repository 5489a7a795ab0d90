//! Judges the overlays and Kustomize folders that options name and the bundle lacks.
//!
//! Bundles often share their customizations, and only some have the overlay. So a missing one is a slip only where
//! another is likely meant, or where the deployed version would lose by it.

use std::collections::{BTreeMap, BTreeSet};

use pinnace_crds::schema::FieldError;
use pinnace_render::style::{kustomization_folder, names_a_chart};
use pinnace_render::tree;

use super::spelling::{is_jumbled, is_mistyped};
use super::version::Version;

/// Each is compared with all folders.
const MAX_ABSENT: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    /// With its index in the list.
    Overlay(usize),
    Kustomization,
}

pub(crate) struct Reference {
    /// The index of the target that has it, or None for the bundle's own options.
    pub target: Option<usize>,
    pub folder: String,
    sort: Sort,
}

fn references(version: &Version<'_>) -> Vec<Reference> {
    let mut all = Vec::new();
    for (target, options) in version.layers() {
        for (index, name) in options.yaml.overlays.iter().enumerate() {
            let folder = tree::resolve("overlays", name).unwrap_or_else(|| format!("overlays/{name}"));
            all.push(Reference { target, folder, sort: Sort::Overlay(index) });
        }
        if !options.kustomize.dir.is_empty() {
            let folder = kustomization_folder(&options.kustomize.dir);
            all.push(Reference { target, folder, sort: Sort::Kustomization });
        }
    }
    all
}

/// The first reference to each folder that is not there.
pub(crate) fn absent_references(version: &Version<'_>) -> Vec<Reference> {
    let mut seen = BTreeSet::new();
    let absent = references(version).into_iter().filter(|it| !it.finds(version, &it.folder));
    absent.filter(|it| seen.insert(it.folder.clone())).take(MAX_ABSENT).collect()
}

impl Reference {
    /// Within its options.
    pub(crate) fn field(&self) -> String {
        match self.sort {
            Sort::Overlay(index) => format!("yaml.overlays[{index}]"),
            Sort::Kustomization => "kustomize.dir".into(),
        }
    }

    pub(super) fn path(&self) -> String {
        let prefix = self.target.map(|index| format!("targets[{index}].")).unwrap_or_default();
        format!("spec.{prefix}{}", self.field())
    }

    fn finds(&self, version: &Version<'_>, folder: &str) -> bool {
        match self.sort {
            Sort::Overlay(_) => version.has_folder(folder),
            Sort::Kustomization => version.has_kustomization(folder),
        }
    }

    fn lack(&self) -> String {
        match self.sort {
            Sort::Overlay(_) => format!("there is no overlay {}", self.folder),
            Sort::Kustomization if self.folder.starts_with(".base/") => {
                "that folder has no kustomization.yaml".into()
            }
            Sort::Kustomization => format!("there is no {}", tree::join(&self.folder, "kustomization.yaml")),
        }
    }

    /// Why an absent one is a slip, whatever is deployed.
    pub(crate) fn slip(&self, version: &Version<'_>) -> Option<String> {
        let named: BTreeSet<_> = references(version).into_iter().map(|it| it.folder).collect();
        let mut folders = version.own_folders();
        folders.retain(|folder| self.finds(version, folder));

        let is_meant = |folder: &&&str| self.is_slip_for(folder, named.contains(**folder));
        if let Some(meant) = folders.iter().find(is_meant) {
            return Some(format!("{}, but there is {meant}; did you mean that?", self.lack()));
        }

        // Without a chart, the kustomizations' bases and patches would all deploy as raw manifests.
        let has_chart =
            version.has_chart("") || version.layers().any(|(_, options)| names_a_chart(&options.helm));
        folders.extend(version.has_kustomization("").then_some("."));
        if self.sort != Sort::Kustomization || has_chart || folders.is_empty() {
            return None;
        }

        let others = Vec::from_iter(folders.into_iter().take(5)).join(", ");
        Some(format!("{}, so Kustomize would not run; the folders that have one are {others}", self.lack()))
    }

    /// A folder that other options name has a use of its own, so it must be all the more alike.
    fn is_slip_for(&self, folder: &str, is_named: bool) -> bool {
        let ours = Vec::from_iter(self.folder.split('/'));
        let theirs = Vec::from_iter(folder.split('/'));
        if ours.len() != theirs.len() {
            // As `prod` for `overlays/prod`, or the other way round.
            return !is_named && (ours.ends_with(&theirs) && theirs.len() > 1 || theirs.ends_with(&ours));
        }

        let mut differing = ours.iter().zip(&theirs).filter(|(a, b)| a != b);
        match (differing.next(), differing.next()) {
            (Some((name, known)), None) if is_named => is_jumbled(name, known),
            (Some((name, known)), None) => is_mistyped(name, known),
            _ => false,
        }
    }
}

/// The absent ones that take the place of a folder which the deployed version uses.
pub(super) fn lost(deployed: &Version<'_>, new: &Version<'_>) -> Option<FieldError> {
    // By how many each folder's references grow, those that find it apart from those that do not.
    let mut found: BTreeMap<String, isize> = BTreeMap::new();
    let mut absent: BTreeMap<String, isize> = BTreeMap::new();
    for (version, step) in [(deployed, -1), (new, 1)] {
        for reference in references(version) {
            let counts = if reference.finds(version, &reference.folder) { &mut found } else { &mut absent };
            *counts.entry(reference.folder).or_default() += step;
        }
    }

    let (used, _) = found.iter().find(|(_, growth)| **growth < 0)?;
    let is_new = |it: &Reference| absent.get(&it.folder).is_some_and(|growth| *growth > 0);
    let reference = references(new).into_iter().find(is_new)?;

    let advice = if found.get(&reference.folder).is_some_and(|growth| *growth < 0) {
        "which the deployed version uses; bring it back, or stop naming it".into()
    } else {
        format!("and the deployed version uses {used}; did you mean that? To do without it, name none")
    };
    let place = new.note.absent.get(&reference.folder).cloned().unwrap_or_else(|| reference.path());
    Some(FieldError::new(place, format!("{}, {advice}", reference.lack())))
}
