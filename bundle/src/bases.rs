//! Brings into the bundle what its kustomizations take from elsewhere, and points them at the copies.
//!
//! Each outside kustomization gets a folder under `.base/`, with just the files that it names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pinnace_render::kustomization::{self, FILE_NAMES, MAX_DEPTH, Reference};
use pinnace_render::{style, tree};
use pinnace_yaml::{Budget, Scalars, Settings};

use crate::ReadError;
use crate::fetch::{Base, Fetcher, address};
use crate::files::{Contents, Repository};

pub(crate) struct Bases<'a> {
    fetcher: &'a mut Fetcher,
    contents: &'a mut Contents,
    seen: HashSet<String>,
}

/// One kustomization.
struct Place {
    repository: Repository,
    on_disk: PathBuf,
    in_bundle: String,
    /// Its files are in the bundle already.
    is_own: bool,
    depth: usize,
}

fn has_kustomization(folder: &Path) -> bool {
    FILE_NAMES.iter().any(|name| folder.join(name).exists())
}

impl<'a> Bases<'a> {
    pub(crate) fn new(fetcher: &'a mut Fetcher, contents: &'a mut Contents) -> Self {
        Self { fetcher, contents, seen: HashSet::new() }
    }

    /// `dir` is a value of `kustomize.dir`.
    pub(crate) fn bring(
        &mut self,
        repository: &Repository,
        directory: &Path,
        dir: &str,
    ) -> Result<(), ReadError> {
        let dir_inside = dir.trim_start_matches('/');
        self.visit(Place {
            repository: repository.clone(),
            on_disk: directory.join(dir_inside),
            in_bundle: style::kustomization_folder(dir),
            is_own: tree::resolve("", dir_inside).is_some(),
            depth: 0,
        })
    }

    fn visit(&mut self, place: Place) -> Result<(), ReadError> {
        if !self.seen.insert(place.in_bundle.clone()) {
            return Ok(());
        } else if place.depth > MAX_DEPTH {
            return Err(ReadError::at(
                &place.on_disk,
                format!("kustomizations are nested over {MAX_DEPTH} deep"),
            ));
        }
        FILE_NAMES.iter().try_for_each(|name| self.copy(&place, name))?;
        let Some(name) = kustomization::file_in(&self.contents.files, &place.in_bundle) else {
            return Ok(());
        };
        let file = place.repository.shown(&place.on_disk.join(tree::split(&name).1));
        let bytes = self.contents.files.get(&name).map_or(&[][..], Vec::as_slice);
        let Settings { value: original, repeated, .. } =
            pinnace_yaml::read_settings(bytes, Scalars::Typed, &mut Budget::default())
                .map_err(|error| ReadError(error.in_file(&file)))?;
        // Kustomize sees the file only as it is written anew, so it could not object.
        if let Some(repeated) = repeated.iter().find(|repeated| repeated.differs) {
            return Err(ReadError(repeated.in_file(&file)));
        }

        let mut edited = original.clone();
        kustomization::each_reference(&mut edited, &mut |reference, path| {
            self.follow(&place, reference, path)
        })
        .map_err(|ReadError(why)| ReadError(format!("{file}: {why}")))?;
        if edited != original {
            self.contents.files.insert(name, pinnace_yaml::write(&edited).into_bytes());
        }
        Ok(())
    }

    fn copy(&mut self, place: &Place, name: &str) -> Result<(), ReadError> {
        let path = place.on_disk.join(name);
        if place.is_own && place.repository.is_git_ignored(&path)? {
            place.repository.refuse_if_git_ignores(&path)?;
        }
        if let Some(name) = tree::resolve("", name).filter(|_| !place.is_own && path.is_file()) {
            let bytes = place.repository.read(&path, &mut self.contents.budget)?;
            self.contents.files.insert(tree::join(&place.in_bundle, &name), bytes);
        }
        Ok(())
    }

    fn follow(&mut self, from: &Place, reference: Reference, path: &mut String) -> Result<(), ReadError> {
        let may_be_folder = matches!(reference, Reference::Resource | Reference::Plugin);
        if !kustomization::is_remote(path) {
            let on_disk = from.on_disk.join(&*path);
            // A folder without a kustomization fails only the clusters that get it, when they render.
            if may_be_folder && has_kustomization(&on_disk) {
                return self.enter(from, from.repository.clone(), on_disk, path);
            }
            self.copy(from, path)?;
        } else {
            let shown = address::shown(path);
            let failed = |why: String| ReadError(format!("cannot get {shown}: {why}"));
            match self.fetcher.base(path, may_be_folder).map_err(failed)? {
                Base::Folder(repository, on_disk) => return self.enter(from, repository, on_disk, path),
                // Kustomize reads no file above the kustomization's own folder.
                Base::File(bytes) => {
                    *path = format!("{}.yaml", style::fetched_base_folder(path));
                    self.contents.add(tree::join(&from.in_bundle, path), bytes).map_err(failed)?;
                }
            }
        }
        let stored = tree::resolve(&from.in_bundle, path).filter(|_| reference == Reference::Plugin);
        let Some((name, bytes)) =
            stored.and_then(|name| Some((name.clone(), self.contents.files.get(&name)?.clone())))
        else {
            return Ok(());
        };
        let mut is_edited = false;
        let edited = kustomization::each_plugin_file(&bytes, &mut |reference, path| {
            is_edited |= kustomization::is_remote(path);
            self.follow(from, reference, path)
        })?;
        self.contents.files.extend(edited.filter(|_| is_edited).map(|text| (name, text.into_bytes())));
        Ok(())
    }

    /// Goes on in another kustomization, and points `path` at its place in the bundle.
    fn enter(
        &mut self,
        from: &Place,
        repository: Repository,
        on_disk: PathBuf,
        path: &mut String,
    ) -> Result<(), ReadError> {
        let own = tree::resolve(&from.in_bundle, path)
            .filter(|folder| from.is_own && kustomization::file_in(&self.contents.files, folder).is_some());
        let is_own = own.is_some();
        let in_bundle = match own {
            Some(folder) => folder,
            None => {
                let folder = style::fetched_base_folder(&repository.identify(&on_disk)?);
                let up = from.in_bundle.split('/').filter(|part| !part.is_empty()).count();
                if !has_kustomization(&on_disk) {
                    return Err(ReadError(format!("{} has no kustomization", address::shown(path))));
                }
                *path = format!("{}{folder}", "../".repeat(up));
                folder
            }
        };
        self.visit(Place { repository, on_disk, in_bundle, is_own, depth: from.depth + 1 })
    }
}
