//! Finds a kustomization among raw manifests, which nothing would build.
//!
//! One that only lists the manifests beside it is harmless, since they deploy the same without it.

use std::collections::BTreeSet;

use pinnace_yaml::Budget;
use serde_json::Value;

use crate::tree::{self, Tree};
use crate::{kustomization, manifests, overlays};

/// The path of one that would make a difference.
pub(crate) fn find<'a>(files: &'a Tree, overlays: &[String]) -> Option<&'a str> {
    let is_overlaid = |name: &str| {
        overlays.iter().any(|overlay| files.contains_key(&tree::join(&overlays::folder_of(overlay), name)))
    };
    let mut budget = Budget::default();

    let found = manifests::files_of(files).filter(|(name, bytes)| {
        kustomization::is_own_file(name)
            && !is_overlaid(name)
            && kustomization::read(name, bytes, &mut budget)
                .is_ok_and(|content| matters(files, name, &content))
    });
    // The cluster is sent this file, to report it.
    let has_secrets = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("secretGenerator");
    found.min_by_key(|(_, bytes)| has_secrets(bytes)).map(|(name, _)| name.as_str())
}

fn matters(files: &Tree, name: &str, content: &Value) -> bool {
    // Flux has a resource of that name, which is a manifest like any other.
    if content["apiVersion"].as_str().is_some_and(|version| !version.starts_with("kustomize.config.k8s.io/"))
    {
        return false;
    }
    if content.as_object().is_some_and(|fields| fields.keys().any(|key| key != "resources")) {
        return true;
    }

    let entries = content["resources"].as_array().into_iter().flatten();
    let listed: BTreeSet<Option<String>> = entries.map(|entry| tree::resolve("", entry.as_str()?)).collect();
    let (folder, own) = tree::split(name);
    let beside = tree::below(files, folder).map(|(file, _)| file);
    let manifests = beside.filter(|file| *file != own && manifests::is_manifest_name(file));

    listed.is_empty() || listed != manifests.map(|file| Some(file.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kustomization_that_lists_all_beside_it_may_go_unbuilt() {
        let found = |content: &str| {
            let files =
                tree::of(&[("base/a.yaml", ""), ("base/b.yaml", ""), ("base/kustomization.yaml", content)]);
            find(&files, &[]).is_some()
        };

        assert!(!found("resources: [a.yaml, ./b.yaml]"));
        assert!(!found("{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization}"));

        assert!(found("resources: [a.yaml]"));
        assert!(found("resources: [a.yaml, b.yaml, ../other]"));
        assert!(found("{resources: [a.yaml, b.yaml], namePrefix: x-}"));
    }
}
