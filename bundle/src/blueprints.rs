//! Flattens a directory's `installations` into ordinary bundles.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use pinnace_crds::{Bundle, BundleResource, FLEET_FILES, Import, MAX_CONTENT_BYTES, labels};

use crate::binding::{Installation, Parent};
use crate::discover::{MAX_BUNDLES, find_fleet_file};
use crate::files::Repository;
use crate::read::Draft;
use crate::wiring::each_options;
use crate::{Built, ReadError, Reader};

const MAX_NESTING: usize = 8;
const MAX_BYTES: usize = 2 * MAX_CONTENT_BYTES;

/// A directory that makes no bundle, which may be a slip: git ignores it, or it is a blueprint only because an import
/// has no `from`, and nothing installs it.
#[derive(Debug)]
pub struct Idle {
    /// The one that its bundle would have.
    name: String,
    pub folder: String,
    pub why: String,
    real: PathBuf,
}

impl Idle {
    /// Why these bundles must not be removed, if one of them was this directory's, or was installed by it.
    pub fn objection<'a>(&self, mut dropped: impl Iterator<Item = &'a String>) -> Option<String> {
        // Of a long name, only the start is kept.
        let start = String::from_iter(format!("{}-", self.name).chars().take(56));
        let first = dropped.find(|name| **name == self.name || name.starts_with(&start))?;
        Some(format!("{}, which removes bundle {first}", self.why))
    }
}

/// What a reader has seen of them.
#[derive(Default)]
pub struct Blueprints {
    implied: Vec<Idle>,
    /// The real paths that installations name, each with whether it has been read.
    named: HashMap<PathBuf, bool>,
    /// Of all installations together, also those that then failed.
    count: usize,
    bytes: usize,
}

impl Blueprints {
    pub(crate) fn note(&mut self, name: &str, directory: &Path, real: PathBuf, import: &str) {
        let why = format!(
            "{}: import {import} is unbound, so this is a blueprint, and nothing installs it; give the import a from, \
             list the folder in a parent's installations, or set blueprint: true",
            directory.display()
        );
        self.implied.push(Idle { name: name.into(), folder: directory.display().to_string(), why, real });
    }

    pub(crate) fn note_git_ignored(&mut self, name: &str, directory: &Path, real: PathBuf) {
        let folder = directory.display().to_string();
        let why = format!(
            "{folder}: git ignores this folder, so it is not sent; run git add --force on it, or delete it"
        );
        self.implied.push(Idle { name: name.into(), folder, why, real });
    }

    pub fn take_idle(&mut self) -> Vec<Idle> {
        self.implied.drain(..).filter(|idle| !self.named.contains_key(&idle.real)).collect()
    }

    /// Whether an installation names the directory, even if that is no blueprint.
    pub fn has(&self, directory: &Path) -> bool {
        !self.named.is_empty() && directory.canonicalize().is_ok_and(|real| self.named.contains_key(&real))
    }
}

/// As under Fleet, no bundle is made without files. One with exports passes its installations' on.
pub fn is_worth_making(Bundle { spec, .. }: &Bundle) -> bool {
    !spec.resources.is_empty() || spec.options.allow_empty == Some(true) || spec.has_exports()
}

fn has_objects_of_its_own(files: &[BundleResource]) -> bool {
    let nested = files
        .iter()
        .filter_map(|file| file.name.rsplit_once('/'))
        .filter(|(_, name)| FLEET_FILES.contains(name));
    let nested = Vec::from_iter(nested.map(|(folder, _)| folder));
    files.iter().map(|file| file.name.as_str()).any(|name| {
        let may_hold_any =
            [".yaml", ".yml", ".json", ".tgz", "Kustomization"].iter().any(|end| name.ends_with(end));
        may_hold_any
            && !FLEET_FILES.contains(&name)
            && !nested.iter().any(|folder| Path::new(name).starts_with(folder))
    })
}

/// Takes from a parent what was only there for its installations.
fn trim(Bundle { spec, .. }: &mut Bundle) {
    let is_pointed_to =
        each_options(spec).any(|options| !options.helm.chart.is_empty() || !options.kustomize.dir.is_empty());
    if !is_pointed_to && !has_objects_of_its_own(&spec.resources) {
        spec.resources.clear();
    }
    let mut used = Vec::new();
    for options in each_options(spec) {
        used.extend(
            options.imports.iter().filter(|import| import.to.is_some()).map(|import| import.name.clone()),
        );
        used.extend(options.exports.iter().map(|export| export.from.import.clone()));
    }
    each_options(spec).for_each(|options| options.imports.retain(|Import { name, .. }| used.contains(name)));
}

/// One directory's bundles, each after those that it installs.
pub(crate) struct Family<'a> {
    pub reader: &'a mut Reader,
    pub repository: &'a Repository,
    pub bundles: Vec<Built>,
    /// The real paths of the parents.
    pub chain: Vec<PathBuf>,
}

impl Family<'_> {
    pub(crate) fn add(
        &mut self,
        Draft { mut built, installations, file, note }: Draft,
    ) -> Result<(), ReadError> {
        let name = built.bundle.metadata.name.clone();
        let parent = Parent { name: &name, installations: &installations };
        each_options(&mut built.bundle.spec)
            .try_for_each(|options| parent.wire(options))
            .map_err(|why| ReadError::at(&file, why))?;
        self.chain.push(self.repository.resolve(&built.directory)?);
        for real in
            installations.iter().flat_map(|it| self.repository.resolve(&built.directory.join(&it.blueprint)))
        {
            self.reader.blueprints.named.entry(real).or_default();
        }
        for installation in &installations {
            let refuse =
                |why: String| ReadError::at(&file, format!("installation {}: {why}", installation.name));
            let mut child = self.read(&parent, &built.directory, installation).map_err(refuse)?;
            parent.install(&built.bundle, installation, &mut child.built.bundle).map_err(refuse)?;
            child.note.inherit(&note);
            self.add(child)?;
        }
        self.chain.pop();
        if !installations.is_empty() {
            let names = Vec::from_iter(installations.iter().map(|it| parent.name_of(&it.name)));
            built.bundle.metadata.annotations.insert(labels::INSTALLS.into(), names.join(", "));
            trim(&mut built.bundle);
        }
        note.write(&mut built.bundle.metadata);
        self.bundles.push(built);
        Ok(())
    }

    fn read(
        &mut self,
        parent: &Parent<'_>,
        home: &Path,
        installation: &Installation,
    ) -> Result<Draft, String> {
        let path = &installation.blueprint;
        let advise = |ReadError(why)| match why.contains("leads out of /") {
            true => format!("{why}, which is the limit unless a git work tree is around it"),
            false => why,
        };
        let real = self.repository.resolve(&home.join(path)).map_err(advise)?;
        if self.chain.contains(&real) {
            return Err(format!("the installations have a cycle, since {path} leads to this one"));
        } else if self.chain.len() > MAX_NESTING {
            return Err(format!("installations may be nested at most {MAX_NESTING} deep"));
        }
        let Blueprints { count, bytes, .. } = &mut self.reader.blueprints;
        *count += 1;
        if *count > MAX_BUNDLES || *bytes > MAX_BYTES {
            return Err(format!(
                "installations may come to at most {MAX_BUNDLES} bundles, and {} MiB",
                MAX_BYTES >> 20
            ));
        }
        // For messages, where it leads to the same place.
        let tidy = pinnace_render::tree::resolve(&home.to_string_lossy(), path).map(PathBuf::from);
        let directory = tidy
            .filter(|tidy| self.repository.resolve(tidy).is_ok_and(|it| it == real))
            .unwrap_or(real.clone());
        let place = find_fleet_file(self.repository, &directory).map_err(|error| error.0)?;
        let place = place.ok_or(format!("{path} is not a folder with a fleet.yaml"))?;
        // Each installation, and the search for bundles, reads it again.
        let (known, is_first) =
            (self.reader.warnings.len(), self.reader.blueprints.named.insert(real, true) != Some(true));
        let mut budget = MAX_CONTENT_BYTES;
        let file = self.reader.parse(self.repository, &place, &mut budget).map_err(|error| error.0)?;
        if !file.is_blueprint() {
            return Err(format!(
                "{path} has no unbound import, so it is a bundle of its own; set blueprint: true in its fleet.yaml"
            ));
        } else if file.override_targets.is_some() || !file.image_scans.is_empty() {
            return Err(format!(
                "{path} has overrideTargets or imageScans, which belong in the fleet.yaml that installs it"
            ));
        }
        let draft = self.reader.draft(
            self.repository,
            &parent.name_of(&installation.name),
            (&directory, ""),
            file,
            budget,
        );
        if !is_first {
            self.reader.warnings.truncate(known);
        }
        let draft = draft.map_err(|error| error.0)?;
        self.reader.blueprints.bytes +=
            draft.built.bundle.spec.resources.iter().map(|file| file.content.len()).sum::<usize>();
        Ok(draft)
    }
}
