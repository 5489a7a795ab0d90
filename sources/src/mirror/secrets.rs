//! Which of the management cluster's Secrets are copied: those that its own objects name, and no others.

use std::collections::{BTreeSet, HashMap};

use pinnace_crds::{Kind, names};
use serde_json::Value;

use super::Key;
use crate::plan::DEFAULT_SECRET;
use crate::webhook::SHARED_SECRET;

/// By the object that names them.
#[derive(Default)]
pub(super) struct Names {
    there: HashMap<Key, Vec<Key>>,
    /// The copies here, which stay in use while a newer version is rejected.
    here: HashMap<Key, Vec<Key>>,
    /// The ImageScans that came from a `fleet.yaml`, with their GitRepos.
    scans: HashMap<Key, (Key, Vec<Key>)>,
}

fn named_by(key: &Key, object: &Value) -> Vec<Key> {
    let pointers: &[&str] = match key.kind {
        Kind::GitRepo => &[
            "/spec/clientSecretName",
            "/spec/webhookSecret",
            "/spec/helmSecretName",
            "/spec/helmSecretNameForPaths",
        ],
        Kind::GitRepoRestriction => &["/defaultClientSecretName"],
        Kind::ImageScan => &["/spec/secretRef/name"],
        _ => &[],
    };
    let own = pointers
        .iter()
        .filter_map(|pointer| object.pointer(pointer)?.as_str())
        .filter(|name| names::is_subdomain(name));
    let defaults =
        [key.beside(Kind::Secret, DEFAULT_SECRET), Key::new(Kind::Secret, SHARED_SECRET.0, SHARED_SECRET.1)];
    own.map(|name| key.beside(Kind::Secret, name))
        .chain(defaults.into_iter().filter(|_| key.kind == Kind::GitRepo))
        .collect()
}

fn file(map: &mut HashMap<Key, Vec<Key>>, key: &Key, object: Option<&Value>) {
    match object.map(|object| named_by(key, object)).filter(|names| !names.is_empty()) {
        Some(names) => map.insert(key.clone(), names),
        None => map.remove(key),
    };
}

impl Names {
    pub(super) fn note_there(&mut self, key: &Key, object: Option<&Value>) {
        file(&mut self.there, key, object);
    }

    /// What was written here names nothing there, or an admin of the upstream could read any Secret of that cluster.
    pub(super) fn note_here(&mut self, key: &Key, object: Option<&Value>) {
        file(&mut self.here, key, object.filter(|object| super::source::mark_of(object).is_some()));
        let repo =
            object.and_then(|object| object["metadata"]["labels"][pinnace_crds::labels::REPO_NAME].as_str());
        match repo.zip(object).filter(|_| key.kind == Kind::ImageScan) {
            Some((repo, scan)) => {
                self.scans.insert(key.clone(), (key.beside(Kind::GitRepo, repo), named_by(key, scan)))
            }
            None => self.scans.remove(key),
        };
    }

    pub(super) fn all(&self) -> BTreeSet<Key> {
        let copied = self.here.iter().filter(|(key, _)| self.there.contains_key(key)).map(|(_, names)| names);
        let scans =
            self.scans.values().filter(|(repo, _)| self.there.contains_key(repo)).map(|(_, names)| names);
        self.there.values().chain(copied).chain(scans).flatten().cloned().collect()
    }
}
