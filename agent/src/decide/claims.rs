//! Which deployment wants and holds each object, across all of the agent's deployments.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pinnace_crds::Version;
use pinnace_render::ObjectKey;

#[derive(Default)]
pub struct Claims {
    deployments: HashMap<Arc<str>, Claimant>,
}

#[derive(Default)]
struct Claimant {
    /// The objects of its stored render, and whether it holds each.
    wanted: HashMap<ObjectKey, bool>,
    /// The version that it was told to have.
    expected: Option<Version>,
    /// The last version that it rendered, or found that it cannot.
    settled: Option<Version>,
    is_leaving: bool,
}

impl Claimant {
    /// What it wants is about to change, in ways that are not known yet.
    fn is_loading(&self) -> bool {
        self.expected.is_some() && self.expected != self.settled
    }
}

#[derive(Debug, PartialEq)]
pub struct Conflict {
    pub holder: Arc<str>,
    /// The holder has a change on its way, which may well give the object up.
    pub may_pass: bool,
}

impl Claims {
    fn of(&mut self, deployment: &str) -> &mut Claimant {
        self.deployments.entry(deployment.into()).or_default()
    }

    fn others<'a>(&'a self, deployment: &'a str) -> impl Iterator<Item = (&'a Arc<str>, &'a Claimant)> {
        self.deployments.iter().filter(move |(name, _)| ***name != *deployment)
    }

    /// Notes an order. All orders of one poll are noted before any is acted on.
    pub fn expect(&mut self, deployment: &str, version: Option<Version>, is_leaving: bool) {
        let claimant = self.of(deployment);
        (claimant.expected, claimant.is_leaving) = (version, is_leaving);
    }

    /// Returns whether that is news.
    pub fn settle(&mut self, deployment: &str, version: Version) -> bool {
        self.of(deployment).settled.replace(version) != Some(version)
    }

    pub fn want(&mut self, deployment: &str, keys: HashSet<ObjectKey>) {
        let wanted = &mut self.of(deployment).wanted;
        *wanted = keys.into_iter().map(|key| (key.clone(), wanted.get(&key) == Some(&true))).collect();
    }

    pub fn forget(&mut self, deployment: &str) {
        self.deployments.remove(deployment);
    }

    /// `marked` is the deployment that the live object's label names. It decides after a restart,
    /// and our own memory decides between two that are about to create the same object.
    pub fn acquire(
        &mut self,
        deployment: &str,
        key: &ObjectKey,
        marked: Option<&str>,
    ) -> Result<(), Conflict> {
        let rival = self
            .others(deployment)
            .find(|(name, other)| other.wanted.get(key).is_some_and(|holds| *holds || marked == Some(name)));
        if let Some((holder, other)) = rival {
            return Err(Conflict {
                holder: holder.clone(),
                may_pass: other.is_loading() || other.is_leaving,
            });
        }
        self.of(deployment).wanted.entry(key.clone()).and_modify(|holds| *holds = true);
        Ok(())
    }

    pub fn wanted_by_other(&self, deployment: &str, key: &ObjectKey) -> Option<Arc<str>> {
        self.others(deployment)
            .filter(|(_, other)| other.wanted.contains_key(key))
            .map(|(name, _)| name)
            .min()
            .cloned()
    }

    /// A deployment that could still turn out to want what this one is about to delete.
    pub fn loading_other(&self, deployment: &str) -> Option<Arc<str>> {
        self.others(deployment).filter(|(_, other)| other.is_loading()).map(|(name, _)| name).min().cloned()
    }

    pub fn any_wanted(&self, test: impl Fn(&ObjectKey) -> bool) -> bool {
        self.deployments.values().any(|claimant| claimant.wanted.keys().any(&test))
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::Digest;

    use super::*;

    #[test]
    fn an_object_has_one_holder_until_that_gives_it_up() {
        let (key, mut claims) = (ObjectKey::new("", "ConfigMap", "ns", "x"), Claims::default());
        for deployment in ["a", "b"] {
            claims.want(deployment, [key.clone()].into());
        }
        let conflict = |may_pass| Err(Conflict { holder: "a".into(), may_pass });
        assert_eq!(claims.acquire("b", &key, Some("a")), conflict(false));
        assert_eq!(claims.acquire("a", &key, None), Ok(()));
        assert_eq!(claims.acquire("b", &key, None), conflict(false));

        let next = Version { content: Digest::of("next"), options: Digest::of("") };
        claims.expect("a", Some(next), false);
        assert_eq!(
            (claims.acquire("b", &key, Some("a")), claims.loading_other("b")),
            (conflict(true), Some("a".into()))
        );
        claims.want("a", HashSet::new());
        claims.settle("a", next);
        assert_eq!((claims.acquire("b", &key, Some("a")), claims.loading_other("b")), (Ok(()), None));
    }
}
