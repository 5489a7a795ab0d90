//! Holds back the pruning of a version that drops most of its objects, until an operator approves.
//!
//! Such a version is more often a slip than meant: an apply from the wrong folder, a misspelt namespace, a condition
//! in a chart. The version itself is applied, so objects can still move to other bundles.

use std::collections::{HashMap, HashSet};

use pinnace_crds::ObjectRef;
use pinnace_render::ObjectKey;
use serde::{Deserialize, Serialize};

/// What a new release has kept of the objects that were deployed before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Continuity {
    /// Those that it still declares.
    kept: usize,
    /// Those that it declares under a new suffix, as generated names have.
    renewed: usize,
}

/// The objects of a deployment when a new release comes.
pub struct Turnover<'a> {
    pub deployed: Vec<&'a ObjectRef>,
    /// What earlier releases dropped and is not pruned yet.
    pub unpruned: &'a [ObjectRef],
    /// That of the deployed release.
    pub earlier: Option<Continuity>,
    pub declared: Vec<&'a ObjectRef>,
}

fn keys(objects: &[&ObjectRef]) -> HashSet<ObjectKey> {
    objects.iter().map(|id| ObjectKey::of(id)).collect()
}

/// What stays of a generated name from one version to the next, such as `settings` of `settings-5f7b8`.
fn stem(id: &ObjectRef) -> Option<(&str, &str, &str)> {
    let is_generated = ["ConfigMap", "Secret", "Job"].contains(&id.kind.as_str());
    let (stem, _) = id.name.rsplit_once('-').filter(|_| is_generated)?;
    Some((&id.kind, &id.namespace, stem))
}

impl Turnover<'_> {
    pub fn continuity(&self) -> Continuity {
        let unpruned = Vec::from_iter(self.unpruned);
        let before = [self.deployed.as_slice(), &unpruned].concat();
        let declared = keys(&self.declared);
        let is_declared = |id: &&&ObjectRef| declared.contains(&ObjectKey::of(id));

        let mut kept = before.iter().filter(is_declared).count();
        let restored = unpruned.iter().filter(is_declared).count();
        // A second version with the same slip must not pass for a small change to the first.
        if let Some(earlier) = self.earlier.filter(|_| restored < unpruned.len()) {
            kept = kept.min(earlier.kept + restored);
        }

        let known = keys(&before);
        let mut fresh = HashMap::<_, usize>::new();
        for id in self.declared.iter().filter(|id| !known.contains(&ObjectKey::of(id))) {
            *fresh.entry(stem(id)).or_default() += 1;
        }
        let mut renewed = 0;
        for stem in before.iter().filter(|id| !is_declared(id)).filter_map(|id| stem(id)) {
            if let Some(left) = fresh.get_mut(&Some(stem)).filter(|left| **left > 0) {
                *left -= 1;
                renewed += 1;
            }
        }

        Continuity { kept, renewed }
    }
}

impl Continuity {
    /// `dropped` are the objects that no bundle declares any more.
    pub fn needs_approval(self, dropped: &[&ObjectRef]) -> bool {
        let lost = dropped.len().saturating_sub(self.renewed);
        let is_most = lost > self.kept + self.renewed + 1;
        let has_workload = dropped.iter().any(|id| id.group() == "apps");
        is_most && (lost > 2 || has_workload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objects(names: &str) -> Vec<ObjectRef> {
        let object = |name: &str| {
            let (api_version, kind) =
                if name == "web" { ("apps/v1", "Deployment") } else { ("v1", "ConfigMap") };
            ObjectRef {
                api_version: api_version.into(),
                kind: kind.into(),
                name: name.into(),
                ..ObjectRef::default()
            }
        };
        names.split_whitespace().map(object).collect()
    }

    /// Deploys the versions in turn, and returns whether the last one waits for approval.
    fn waits(versions: &[&str]) -> bool {
        let mut deployed = Vec::new();
        let mut unpruned = Vec::new();
        let mut earlier = None;

        for version in versions {
            let declared = objects(version);
            let turnover = Turnover {
                deployed: deployed.iter().collect(),
                unpruned: &unpruned,
                earlier,
                declared: declared.iter().collect(),
            };
            let continuity = turnover.continuity();

            unpruned.append(&mut deployed);
            unpruned.retain(|id| !declared.contains(id));
            if !continuity.needs_approval(&Vec::from_iter(&unpruned)) {
                unpruned.clear();
            }
            deployed = declared;
            earlier = Some(continuity);
        }
        !unpruned.is_empty()
    }

    #[test]
    fn a_version_waits_if_it_drops_two_more_objects_than_it_keeps() {
        assert!(waits(&["a b c d", "a"]));
        assert!(waits(&["a b c", "x y"]));
        assert!(waits(&["o-1 o-2 o-3 o-4", "o-1"]));
        assert!(!waits(&["a b c d", "a b c"]));
        assert!(!waits(&["a b c", "a"]));
        assert!(!waits(&["a", "x"]));
    }

    #[test]
    fn two_objects_wait_only_if_one_is_a_workload() {
        assert!(waits(&["web a", "x"]));
        assert!(!waits(&["a b", "x"]));
    }

    #[test]
    fn generated_names_change_unasked() {
        assert!(!waits(&["web a-1f b-2f c-3f", "web a-9e b-8e c-7e"]));
        assert!(waits(&["web a-1f b-2f c-3f", "web x-9e y-8e z-7e"]));
    }

    #[test]
    fn only_mending_the_slip_ends_the_wait() {
        assert!(waits(&["a b c", "x y z", "x y z w"]));
        assert!(!waits(&["a b c", "x y z", "a b c"]));
        assert!(!waits(&["a b c d e", "a", "a b c d"]));
    }
}
