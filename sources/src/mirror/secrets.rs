//! Which of the management cluster's Secrets are copied: those that its own objects name, and no others.

use std::collections::{BTreeMap, HashMap};

use pinnace_crds::{Kind, names};
use serde_json::Value;

use super::Key;
use crate::plan::DEFAULT_SECRET;
use crate::webhook::SHARED_SECRET;

/// Why a Secret is wanted, the weakest reason first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// Only an object here names it. That keeps a copy, and makes none.
    Former,
    /// A `fleet.yaml` does, in a GitRepo that is as the management cluster has it.
    Scan,
    Declared,
}

pub(super) fn is_for_a_registry(secret: &Value) -> bool {
    let known = [".dockerconfigjson", ".dockercfg", "ca.crt", "cacerts", "insecureSkipVerify", "basicHTTP"];
    secret["data"].as_object().is_some_and(|data| data.keys().all(|key| known.contains(&key.as_str())))
}

/// By the object that names them.
#[derive(Default)]
pub(super) struct Names {
    there: HashMap<Key, Vec<Key>>,
    /// The copies here, which stay in use while a newer version is rejected.
    here: HashMap<Key, Vec<Key>>,
    /// Those that were written here, or left behind.
    own: HashMap<Key, Vec<Key>>,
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
        file(&mut self.own, key, object.filter(|object| super::source::mark_of(object).is_none()));
        let repo =
            object.and_then(|object| object["metadata"]["labels"][pinnace_crds::labels::REPO_NAME].as_str());
        match repo.zip(object).filter(|_| key.kind == Kind::ImageScan) {
            Some((repo, scan)) => {
                self.scans.insert(key.clone(), (key.beside(Kind::GitRepo, repo), named_by(key, scan)))
            }
            None => self.scans.remove(key),
        };
    }

    pub(super) fn all(&self) -> BTreeMap<Key, Need> {
        let scans = || self.scans.values().map(|(repo, names)| (repo, names));
        let is_there = |(key, _): &(&Key, _)| self.there.contains_key(key);
        let is_unedited = |(key, _): &(&Key, _)| self.here.contains_key(key);
        let former = self.here.iter().chain(&self.own);
        let declared = self.there.iter().chain(self.here.iter().filter(is_there));
        let needs = (former.map(|(_, names)| (names, Need::Former)))
            .chain(scans().filter(is_there).filter(is_unedited).map(|(_, names)| (names, Need::Scan)))
            .chain(declared.map(|(_, names)| (names, Need::Declared)));
        needs.flat_map(|(names, need)| names.iter().map(move |key| (key.clone(), need))).collect()
    }
}
