//! Reads directories into Bundles.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use pinnace_crds::{
    Bundle, BundleResource, BundleSpec, CustomizationMode, HelmOptions, ImageScanSpec, Import,
    MAX_CONTENT_BYTES, MAX_FILES, MAX_OBJECT_BYTES, ObjectMeta, Target, TargetMatch, names,
};

use crate::bases::Bases;
use crate::binding::Installation;
use crate::blueprints::{Blueprints, Family};
use crate::charts::Charts;
use crate::collect::Collected;
use crate::discover::{discover, find_fleet_file, fleet_file_in};
use crate::fetch::address;
use crate::files::{Contents, Repository, too_many_files};
use crate::fleet_file::FleetFile;
use crate::memory::Memory;
use crate::merge::each_variant;
use crate::places::Places;
use crate::slips::{self, Note, Version};
use crate::targeting::append_targets;
use crate::values_files::ValuesFiles;
use crate::{Fetcher, complete_names};

/// Starts with the file, and the line where there is one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(pub(crate) String);

impl ReadError {
    pub(crate) fn at(path: &Path, message: impl Display) -> Self {
        Self(format!("{}: {message}", path.display()))
    }

    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::at(path, error)
    }
}

#[derive(Debug)]
pub struct Built {
    pub bundle: Bundle,
    pub directory: PathBuf,
    /// Neither the caller nor `fleet.yaml` said where it goes.
    pub has_default_targets: bool,
    /// Each with the name that Fleet gives it.
    pub image_scans: Vec<(String, ImageScanSpec)>,
}

pub struct Reader {
    /// These stand for a GitRepo's. Without any, bundles go to the ClusterGroup `default`.
    pub targets: Vec<TargetMatch>,
    pub fetcher: Fetcher,
    pub warnings: Vec<String>,
    pub blueprints: Blueprints,
    pub(crate) memory: Memory,
}

/// A bundle as yet without ordinary targets.
pub(crate) struct Draft {
    pub built: Built,
    pub installations: Vec<Installation>,
    /// For messages.
    pub file: PathBuf,
    pub note: Note,
}

fn repository_of(directory: &Path) -> Result<Repository, ReadError> {
    let repository = Repository::around(directory)?;
    if directory.is_dir() { Ok(repository) } else { Err(ReadError::at(directory, "this is not a directory")) }
}

/// The name that a `fleet.yaml` gives its bundle, for one that is not read otherwise.
fn own_name(repository: &Repository, path: &Path) -> Option<String> {
    let bytes = repository.read_unsent(path, &mut { MAX_OBJECT_BYTES }).ok()?;
    let (value, _) = pinnace_yaml::read_one(&bytes).ok()?;
    value["name"].as_str().map(String::from)
}

impl Reader {
    pub fn new(targets: Vec<TargetMatch>, fetcher: Fetcher) -> Self {
        Self {
            targets,
            fetcher,
            warnings: Vec::new(),
            blueprints: Blueprints::default(),
            memory: Memory::default(),
        }
    }

    /// Every bundle at or below the directory. `name` is for the directory itself, and starts the others' names.
    pub fn read_all(&mut self, name: &str, directory: &Path) -> Result<Vec<Built>, ReadError> {
        let (repository, mut found, mut taken) = (repository_of(directory)?, Vec::new(), HashMap::new());
        let mut paths = discover(&repository, directory, &mut Vec::new())?;
        // So that a directory of JSON alone still deploys.
        paths.extend(paths.is_empty().then(String::new));
        for path in &paths {
            let family = match path.as_str() {
                "" => self.read(&repository, name, directory, ""),
                path => self.read(
                    &repository,
                    &names::bundle(&format!("{name}/{path}")),
                    &directory.join(path),
                    "",
                ),
            }?;
            for built in family {
                let name = &built.bundle.metadata.name;
                if let Some(other) = taken.insert(name.clone(), built.directory.clone()) {
                    let message = format!(
                        "its bundle and that of {} would both be named {name}; set name in one fleet.yaml",
                        other.display()
                    );
                    return Err(ReadError::at(&built.directory, message));
                }
                found.push((path.as_str(), built));
            }
        }
        let bundles = found.iter_mut().map(|(path, built)| (*path, &mut built.bundle)).collect();
        match complete_names(bundles, &[]).first() {
            Some((name, why)) => Err(ReadError::at(taken.get(name).map_or(directory, PathBuf::as_path), why)),
            None => Ok(found.into_iter().map(|(_, built)| built).collect()),
        }
    }

    /// The bundles of the directory itself, be it a blueprint. `stand_in` may give its imports other sources.
    pub fn read_one(
        &mut self,
        name: &str,
        directory: &Path,
        stand_in: impl FnMut(&mut Import),
    ) -> Result<Vec<Built>, ReadError> {
        let (repository, mut budget) = (repository_of(directory)?, MAX_CONTENT_BYTES);
        let file =
            find_fleet_file(&repository, directory)?.map(|path| self.parse(&repository, &path, &mut budget));
        let mut file = file.transpose()?.unwrap_or_default();
        file.options.imports.iter_mut().for_each(stand_in);
        self.flatten(&repository, name, (directory, ""), file, budget)
    }

    /// None for a blueprint. `options` names a file that stands in for `fleet.yaml`, unless it is empty.
    pub(crate) fn read(
        &mut self,
        repository: &Repository,
        name: &str,
        directory: &Path,
        options: &str,
    ) -> Result<Vec<Built>, ReadError> {
        if repository.is_git_ignored(directory)? {
            let own_name = fleet_file_in(directory).and_then(|path| own_name(repository, &path));
            let name = own_name.as_deref().unwrap_or(name);
            self.blueprints.note_git_ignored(name, directory, repository.resolve(directory)?);
            return Ok(Vec::new());
        }

        let outcome = self.read_family(repository, name, (directory, options));
        self.memory.finish(outcome.as_ref().is_ok_and(|family| !family.is_empty()));
        outcome
    }

    fn read_family(
        &mut self,
        repository: &Repository,
        name: &str,
        (directory, options): (&Path, &str),
    ) -> Result<Vec<Built>, ReadError> {
        let known = self.warnings.len();
        let mut budget = MAX_CONTENT_BYTES;
        let path = if options.is_empty() {
            find_fleet_file(repository, directory)?
        } else {
            Some(directory.join(options))
        };
        let file =
            path.map(|path| self.parse(repository, &path, &mut budget)).transpose()?.unwrap_or_default();
        if !file.is_blueprint() {
            return self.flatten(repository, name, (directory, options), file, budget);
        } else if let Some(import) = file.unbound().filter(|_| !file.blueprint) {
            let name = if file.name.is_empty() { name } else { &file.name };
            self.blueprints.note(name, directory, repository.resolve(directory)?, import);
        }
        // They come with its first installation.
        self.warnings.truncate(known);
        Ok(Vec::new())
    }

    pub(crate) fn parse(
        &mut self,
        repository: &Repository,
        path: &Path,
        budget: &mut usize,
    ) -> Result<FleetFile, ReadError> {
        let bytes = repository.read(path, budget)?;
        self.memory.for_settings(|memory| FleetFile::parse(&bytes, path, memory, &mut self.warnings))
    }

    /// A place is a directory, and perhaps the file that stands in for its `fleet.yaml`.
    fn flatten(
        &mut self,
        repository: &Repository,
        name: &str,
        place: (&Path, &str),
        mut file: FleetFile,
        budget: usize,
    ) -> Result<Vec<Built>, ReadError> {
        let own_targets = file.override_targets.take();
        let has_default_targets = own_targets.is_none() && self.targets.is_empty();
        let draft = self.draft(repository, name, place, file, budget)?;
        let ordinary = self.ordinary_targets(own_targets, &draft.built.bundle.spec, place.0);
        let mut family = Family { reader: self, repository, bundles: Vec::new(), chain: Vec::new() };
        family.add(draft)?;
        for built in &mut family.bundles {
            append_targets(&mut built.bundle.spec, ordinary.clone());
            built.has_default_targets = has_default_targets;
        }
        Ok(family.bundles)
    }

    pub(crate) fn draft(
        &mut self,
        repository: &Repository,
        name: &str,
        (directory, options): (&Path, &str),
        mut file: FleetFile,
        mut budget: usize,
    ) -> Result<Draft, ReadError> {
        let installations = std::mem::take(&mut file.installations);
        let scans = std::mem::take(&mut file.image_scans)
            .into_iter()
            .enumerate()
            .filter(|(_, scan)| !scan.image.is_empty());
        let image_scans =
            scans.map(|(index, scan)| (names::fit(&format!("imagescan-{name}-{index}")), scan)).collect();
        let places = std::mem::take(&mut file.places);
        let mut note = std::mem::take(&mut file.note);
        let fleet_text = std::mem::take(&mut file.text);
        let mut bundle = describe(file, name);

        let Collected { files, git_ignored, hidden } = repository.collect(directory, &mut budget)?;
        for name in git_ignored {
            if pinnace_render::is_manifest_name(&name) {
                self.warnings
                    .push(format!("{}: git ignores it, so it is not sent", directory.join(&name).display()));
            }
            note.add_git_ignored(&name);
        }
        hidden.iter().for_each(|path| note.add_hidden(path));
        note_empty_values_files(&bundle.spec, repository, directory, &mut note);

        let mut contents = Contents { files, budget };
        contents.files.remove("fleet.yaml");
        pinnace_render::tree::resolve("", options).map(|name| contents.files.remove(&name));
        ValuesFiles { repository, directory, places: &places, memory: &mut self.memory }
            .fold(&mut bundle, &mut contents)?;
        self.bring_outside_files(&bundle.spec, repository, directory, &places, &mut contents)?;
        self.memory.weigh(&contents.files, directory)?;
        if contents.files.len() > MAX_FILES {
            return Err(too_many_files(directory));
        }
        bundle.spec.resources =
            contents.files.into_iter().map(|(name, bytes)| BundleResource::new(name, bytes)).collect();
        check_files(&bundle, directory, &places, &mut note)?;

        let read = |name: &str| repository.read(&directory.join(name), &mut { MAX_OBJECT_BYTES }).ok();
        slips::note_lines(&Version::of(&bundle), &places, &fleet_text, read, &mut note);

        let file = fleet_file_in(directory).filter(|_| options.is_empty()).unwrap_or(directory.join(options));
        Ok(Draft {
            built: Built { bundle, directory: directory.into(), has_default_targets: false, image_scans },
            installations,
            file,
            note,
        })
    }

    fn ordinary_targets(
        &mut self,
        own: Option<Vec<TargetMatch>>,
        spec: &BundleSpec,
        directory: &Path,
    ) -> Vec<TargetMatch> {
        if own.is_some() && !self.targets.is_empty() {
            let place = directory.display();
            self.warnings
                .push(format!("{place}: its overrideTargets take the place of the targets that were given"));
        }
        // As under Fleet, an empty override leaves the customizations to select clusters.
        let is_complete = own.is_some() && !spec.targets.is_empty();
        let mut targets = own.unwrap_or_else(|| self.targets.clone());
        if targets.is_empty() && !is_complete {
            targets.push(TargetMatch {
                name: "default".into(),
                cluster_group: "default".into(),
                ..TargetMatch::default()
            });
        }
        targets
    }

    fn bring_outside_files(
        &mut self,
        spec: &BundleSpec,
        repository: &Repository,
        directory: &Path,
        places: &Places,
        contents: &mut Contents,
    ) -> Result<(), ReadError> {
        let mut charts =
            Charts { repository, directory, fetcher: &mut self.fetcher, contents, dependencies: 0 };
        let mut dirs = Vec::new();
        let mut missing = None;
        let mut has_any = false;

        for (target, options) in each_variant(spec) {
            dirs.push(options.kustomize.dir);
            let helm = &options.helm;
            if charts.bring(helm)? {
                has_any = true;
                continue;
            }

            let why = match address::shown(&helm.chart).as_str() {
                "" => "helm.repo needs a helm.chart".into(),
                chart => format!(
                    "helm.chart {chart:?} is neither a path that exists, nor a URL, nor a name in helm.repo"
                ),
            };
            let hint = repository
                .nearest(&directory.join(&helm.chart))
                .map(|like| format!("; did you mean {like}?"));
            let error = places.refuse(&places.option(target, "helm.chart"), why + &hint.unwrap_or_default());
            if helm.chart != spec.options.helm.chart {
                return Err(error);
            }
            missing.get_or_insert(error);
        }

        // The bundle's own options may be a mere start, which the customizations complete.
        match missing {
            Some(error) if has_any => self.warnings.push(format!("{error}, so it fails on some clusters")),
            Some(error) => return Err(error),
            None => {}
        }

        let mut bases = Bases::new(&mut self.fetcher, contents);
        dirs.iter().try_for_each(|dir| bases.bring(repository, directory, dir))
    }
}

fn note_empty_values_files(spec: &BundleSpec, repository: &Repository, directory: &Path, note: &mut Note) {
    /// A larger file is not read, since it holds more than white space.
    const MAX_BYTES: usize = 16;

    let layers = [&spec.options].into_iter().chain(spec.targets.iter().map(|target| &target.options));
    let names = layers.flat_map(|options| &options.helm.values_files).map(|it| it.trim_start_matches('/'));
    for name in BTreeSet::from_iter(names) {
        let bytes = repository.read(&directory.join(name), &mut { MAX_BYTES });
        if bytes.is_ok_and(|bytes| bytes.trim_ascii().is_empty()) {
            note.add_empty(name);
        }
    }
}

/// Refuses misnamed files, and references that are likely meant for others. Notes the references that are let through.
fn check_files(bundle: &Bundle, directory: &Path, places: &Places, note: &mut Note) -> Result<(), ReadError> {
    let version = Version::of(bundle);
    if let Some(slip) = slips::check_file_names(&version).into_iter().next() {
        return Err(ReadError::at(&directory.join(slip.path), slip.message));
    }

    for reference in slips::absent_references(&version) {
        let field = places.option(reference.target, &reference.field());
        if let Some(why) = reference.slip(&version) {
            return Err(places.refuse(&field, format!("{field}: {why}")));
        }
        note.add_absent(&reference.folder, places.portable(&field));
    }
    Ok(())
}

/// The Bundle, as yet without files and ordinary targets.
fn describe(file: FleetFile, name: &str) -> Bundle {
    let mut targets: Vec<Target> = file.targets.into_iter().chain(file.target_customizations).collect();
    for (index, target) in
        targets.iter_mut().enumerate().filter(|(_, target)| target.criteria.name.is_empty())
    {
        target.criteria.name = format!("target{index:03}");
    }
    // As under Fleet, one that says anything of Helm names a whole chart, so no mix of several needs fetching.
    let own = &file.options.helm;
    for helm in targets.iter_mut().map(|target| &mut target.options.helm) {
        if file.target_customization_mode == CustomizationMode::AllMatches && *helm != HelmOptions::default()
        {
            let fields = [
                (&mut helm.chart, &own.chart),
                (&mut helm.repo, &own.repo),
                (&mut helm.version, &own.version),
            ];
            fields
                .into_iter()
                .filter(|(field, _)| field.is_empty())
                .for_each(|(field, own)| field.clone_from(own));
        }
    }
    let name = if file.name.is_empty() { name.into() } else { file.name };
    Bundle {
        metadata: ObjectMeta {
            name,
            labels: file.labels,
            annotations: file.annotations,
            ..ObjectMeta::default()
        },
        spec: BundleSpec {
            options: file.options,
            targets,
            target_customization_mode: file.target_customization_mode,
            paused: file.paused,
            rollout_strategy: file.rollout_strategy,
            depends_on: file.depends_on,
            ..BundleSpec::default()
        },
        ..Bundle::default()
    }
}
