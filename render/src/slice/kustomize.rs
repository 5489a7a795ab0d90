//! Follows a kustomization's references, to find the files that `kustomize build` reads.

use std::collections::BTreeSet;
use std::convert::Infallible;

use pinnace_yaml::Budget;

use super::{Names, belongs_elsewhere, name_in, names_below};
use crate::kustomization::{self, FILE_NAMES, Reference};
use crate::tree::{self, Tree};

/// What the kustomization in a folder may read.
pub(super) fn used_files<'a>(files: &'a Tree, folder: &str) -> Names<'a> {
    let mut walk = walk(files, &BTreeSet::from([folder.into()]));
    walk.used.append(&mut walk.maybe_used);
    walk.used
}

/// What the kustomizations in these folders are sure to read.
pub(super) fn named_files<'a>(files: &'a Tree, folders: &BTreeSet<String>) -> Names<'a> {
    walk(files, folders).used
}

fn walk<'a>(files: &'a Tree, folders: &BTreeSet<String>) -> Walk<'a> {
    let mut walk = Walk {
        files,
        used: Names::new(),
        maybe_used: Names::new(),
        seen: BTreeSet::new(),
        waiting: Vec::new(),
        budget: Budget::default(),
    };
    for folder in folders {
        walk.queue(Step::Kustomization { folder: folder.clone(), plugins_of: None });
    }

    // One file is parsed at a time, however deep the references go.
    while let Some(step) = walk.waiting.pop() {
        match step {
            Step::Kustomization { folder, plugins_of } => walk.kustomization(&folder, plugins_of.as_deref()),
            Step::Plugins { file, folder } => walk.plugins(file, &folder),
        }
    }
    walk
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step<'a> {
    /// With `plugins_of`, it builds the configurations of plugins for the kustomization in that folder.
    Kustomization { folder: String, plugins_of: Option<String> },
    /// A file of plugins' configurations, whose paths start from `folder`.
    Plugins { file: &'a str, folder: String },
}

struct Walk<'a> {
    files: &'a Tree,
    used: Names<'a>,
    maybe_used: Names<'a>,
    seen: BTreeSet<Step<'a>>,
    waiting: Vec<Step<'a>>,
    budget: Budget,
}

impl<'a> Walk<'a> {
    fn queue(&mut self, step: Step<'a>) {
        if self.seen.insert(step.clone()) {
            self.waiting.push(step);
        }
    }

    fn kustomization(&mut self, folder: &str, plugins_of: Option<&str>) {
        // Kustomize refuses a folder that has several, and so must it in the slice.
        for name in FILE_NAMES {
            self.used.extend(name_in(self.files, &tree::join(folder, name)));
        }

        let bytes = kustomization::file_in(self.files, folder).and_then(|name| self.files.get(&name));
        // The render reports a file that cannot be read.
        let Some(Ok((mut content, _))) =
            bytes.map(|bytes| pinnace_yaml::read_one_within(bytes, &mut self.budget))
        else {
            return;
        };
        let Ok(()) = kustomization::each_reference::<Infallible>(&mut content, &mut |reference, path| {
            self.follow(folder, reference, path, plugins_of);
            Ok(())
        });
    }

    fn plugins(&mut self, file: &str, folder: &str) {
        let Some(bytes) = self.files.get(file) else { return };
        if pinnace_yaml::read_within(bytes, &mut self.budget).is_err() {
            return;
        }

        let Ok(_) = kustomization::each_plugin_file::<Infallible>(bytes, &mut |reference, path| {
            self.follow(folder, reference, path, None);
            Ok(())
        });
    }

    fn follow(&mut self, from: &str, reference: Reference, path: &str, plugins_of: Option<&str>) {
        let Some(target) = tree::resolve(from, path) else { return };

        if let Some(file) = name_in(self.files, &target) {
            self.used.insert(file);
            let folder = if reference == Reference::Plugin { Some(from) } else { plugins_of };
            if let Some(folder) = folder {
                self.queue(Step::Plugins { file, folder: folder.into() });
            }
        } else if reference == Reference::Resource {
            self.queue(Step::Kustomization { folder: target, plugins_of: plugins_of.map(String::from) });
        } else if reference == Reference::Plugin {
            // A patch can change what a built configuration names, so any file of this folder's own may be read.
            let files = self.files;
            self.maybe_used
                .extend(names_below(files, from).filter(|name| !belongs_elsewhere(files, from, name)));
            self.queue(Step::Kustomization { folder: target, plugins_of: Some(from.into()) });
        }
    }
}
