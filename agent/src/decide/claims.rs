//! Which deployment wants and holds each object, and which must wait for which before it deletes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pinnace_crds::{Digest, Revisions, State, Version};
use pinnace_protocol::{Desired, Order};
use pinnace_render::ObjectKey;

#[derive(Default)]
pub struct Claims {
    deployments: HashMap<Arc<str>, Claimant>,
    desired: Desired,
}

#[derive(Default)]
struct Claimant {
    /// The objects of its stored render, and whether it holds each.
    wanted: HashMap<ObjectKey, bool>,
    /// What a version that has failed would have had. It may be the new half of a move.
    reserved: HashSet<ObjectKey>,
    /// What it no longer wants, and has not dealt with yet.
    dropped: Vec<ObjectKey>,
    /// The last version that it rendered, or found that it cannot.
    settled: Option<Version>,
    /// The version that it has on the cluster in full.
    applied: Option<Version>,
    /// What it needs from a chart's `crds/`. Any number of deployments may need the same.
    prerequisites: Vec<ObjectKey>,
    /// What it holds and its next release does not want.
    parting: HashSet<ObjectKey>,
    /// The namespace, the `releaseName` and the revision of what it has installed.
    release: Option<(String, String, u64)>,
    /// The files that it has stored.
    content: Option<Digest>,
    /// The hooks of its present step, and how many of them have finished.
    hooks: (Vec<ObjectKey>, usize),
    /// How it stands with the version that it was last told to have.
    state: Option<(Version, State)>,
    /// Those of its `dependsOn` that hold its new version back.
    awaited: Vec<String>,
    /// Its removal waits for its importers, who may be waiting for whoever takes its objects over.
    lingers: bool,
}

#[derive(Debug, PartialEq)]
pub struct Conflict {
    pub holder: Arc<str>,
    /// The holder has a change on its way, which may well give the object up, or the other is on its way out.
    pub may_pass: bool,
}

impl Claims {
    fn of(&mut self, deployment: &str) -> &mut Claimant {
        self.deployments.entry(deployment.into()).or_default()
    }

    fn others<'a>(&'a self, deployment: &'a str) -> impl Iterator<Item = (&'a Arc<str>, &'a Claimant)> {
        self.deployments.iter().filter(move |(name, _)| ***name != *deployment)
    }

    /// Notes all orders of one poll, before any is acted on.
    pub fn expect(&mut self, desired: Desired) {
        self.desired = desired;
    }

    /// Returns whether that is news.
    pub fn settle(&mut self, deployment: &str, version: Version) -> bool {
        self.of(deployment).settled.replace(version) != Some(version)
    }

    /// Returns whether that is news.
    pub fn note_applied(&mut self, deployment: &str, version: Option<Version>) -> bool {
        std::mem::replace(&mut self.of(deployment).applied, version) != version
    }

    pub fn want(&mut self, deployment: &str, keys: HashSet<ObjectKey>, dropped: Vec<ObjectKey>) {
        let claimant = self.of(deployment);
        claimant.wanted =
            keys.into_iter().map(|key| (key.clone(), claimant.wanted.get(&key) == Some(&true))).collect();
        claimant.dropped = dropped;
    }

    pub fn reserve(&mut self, deployment: &str, keys: HashSet<ObjectKey>) {
        self.of(deployment).reserved = keys;
    }

    pub fn need(&mut self, deployment: &str, prerequisites: Vec<ObjectKey>) {
        self.of(deployment).prerequisites = prerequisites;
    }

    pub fn note_parting(&mut self, deployment: &str, keys: HashSet<ObjectKey>) {
        self.of(deployment).parting = keys;
    }

    pub fn note_release(&mut self, deployment: &str, release: Option<(String, String, u64)>) {
        self.of(deployment).release = release;
    }

    /// Another deployment that has a release of this name, as when a bundle's directory is moved, and its revision.
    pub fn with_release(&self, deployment: &str, namespace: &str, name: &str) -> Option<(Arc<str>, u64)> {
        let releases =
            self.others(deployment).filter_map(|(other, claimant)| Some((other, claimant.release.as_ref()?)));
        let same = releases.filter(|(_, release)| release.0 == namespace && release.1 == name);
        same.max_by_key(|(_, release)| release.2).map(|(other, release)| (other.clone(), release.2))
    }

    pub fn note_content(&mut self, deployment: &str, content: Option<Digest>) {
        self.of(deployment).content = content;
    }

    /// Another deployment that has these files. One that is leaving comes first, since this may be its new name.
    pub fn with_content(&self, deployment: &str, content: Digest) -> Option<Arc<str>> {
        let leaving =
            self.desired.deployments.iter().filter(|order| order.leaving).chain(&self.desired.removals);
        let twins = self.others(deployment).filter(|(_, other)| other.content == Some(content));
        twins
            .max_by_key(|(name, _)| (leaving.clone().any(|order| *order.name == ***name), *name))
            .map(|(name, _)| name.clone())
    }

    pub fn note_hooks(&mut self, deployment: &str, hooks: Vec<ObjectKey>, finished: usize) {
        self.of(deployment).hooks = (hooks, finished);
    }

    pub fn shares_hook(&self, deployment: &str, key: &ObjectKey) -> bool {
        self.others(deployment).any(|(_, other)| other.hooks.0.contains(key))
    }

    pub fn awaiting_hook(&self, key: &ObjectKey) -> Vec<String> {
        let awaiting = self
            .deployments
            .iter()
            .filter(|(_, claimant)| claimant.hooks.0.get(claimant.hooks.1) == Some(key));
        awaiting.map(|(name, _)| name.to_string()).collect()
    }

    /// Its wants are about to change, although its version has not.
    pub fn unsettle(&mut self, deployment: &str) {
        self.of(deployment).settled = None;
    }

    pub fn has(&self, deployment: &str) -> bool {
        self.deployments.get(deployment).is_some_and(|claimant| !claimant.wanted.is_empty())
    }

    pub fn is_prerequisite(&self, key: &ObjectKey) -> bool {
        self.deployments.values().any(|claimant| claimant.prerequisites.contains(key))
    }

    /// Returns whether that is news.
    pub fn note_state(&mut self, deployment: &str, version: Version, state: State) -> bool {
        self.of(deployment).state.replace((version, state)) != Some((version, state))
    }

    /// Returns whether that is news.
    pub fn note_awaited(&mut self, deployment: &str, awaited: Vec<String>) -> bool {
        std::mem::replace(&mut self.of(deployment).awaited, awaited.clone()) != awaited
    }

    /// Returns whether that is news.
    pub fn note_lingering(&mut self, deployment: &str, lingers: bool) -> bool {
        std::mem::replace(&mut self.of(deployment).lingers, lingers) != lingers
    }

    pub fn awaited_by(&self, deployment: &str) -> &[String] {
        self.deployments.get(deployment).map_or(&[], |claimant| &claimant.awaited)
    }

    /// As the upstream will see it. None if the cluster is not to have that deployment.
    pub fn state_of(&self, deployment: &str) -> Option<State> {
        let is_held = self.desired.held.iter().any(|held| held.name == deployment);
        match self.live_state_of(deployment) {
            None => is_held.then_some(State::Pending),
            Some(State::Ready | State::Modified) if is_held => Some(State::OutOfSync),
            state => state,
        }
    }

    /// How it stands with the version that it is told to have, whatever newer one is held back.
    pub fn live_state_of(&self, deployment: &str) -> Option<State> {
        let order = self.desired.deployments.iter().find(|order| order.name == deployment)?;
        let known = self.deployments.get(deployment).and_then(|claimant| claimant.state);
        let known = known.filter(|(version, _)| *version == order.version());
        Some(known.map_or(State::WaitApplied, |(_, state)| state))
    }

    pub fn is_proven(&self, deployment: &str) -> bool {
        self.desired.deployments.iter().any(|order| order.name == deployment && order.proven)
    }

    pub fn forget(&mut self, deployment: &str) {
        self.deployments.remove(deployment);
    }

    /// The deployments whose wants are about to change, in ways that are not known yet.
    fn loading(&self) -> impl Iterator<Item = &str> {
        let settled = |name: &str| self.deployments.get(name).and_then(|claimant| claimant.settled);
        self.desired
            .deployments
            .iter()
            .filter(move |order| settled(&order.name) != Some(order.version()))
            .map(|order| order.name.as_str())
    }

    /// `marked` is the deployment that the live object's label names. It decides after a restart,
    /// and our own memory decides between two that are about to create the same object.
    pub fn acquire(
        &mut self,
        deployment: &str,
        key: &ObjectKey,
        marked: Option<&str>,
    ) -> Result<(), Conflict> {
        let is_leaving = |name: &str| {
            self.desired.deployments.iter().any(|order| order.leaving && order.name == name)
                || self.deployments.get(name).is_some_and(|claimant| claimant.lingers)
        };
        // One whose new version waits for ours could never give the object up first.
        let rival = self
            .others(deployment)
            .filter(|(name, _)| !is_leaving(name) || is_leaving(deployment))
            .filter(|(_, other)| !other.awaited.iter().any(|awaited| awaited == deployment))
            .find(|(name, other)| other.wanted.get(key).is_some_and(|holds| *holds || marked == Some(name)));
        if let Some((holder, claimant)) = rival {
            let leaving = self.desired.removals.iter().map(|order| order.name.as_str());
            return Err(Conflict {
                holder: holder.clone(),
                may_pass: is_leaving(deployment)
                    || claimant.parting.contains(key)
                    || self.state_of(holder) == Some(State::Pending)
                    || self.loading().chain(leaving).any(|name| name == &**holder),
            });
        }
        for (name, claimant) in &mut self.deployments {
            claimant.wanted.entry(key.clone()).and_modify(|holds| *holds = **name == *deployment);
        }
        Ok(())
    }

    pub fn wanted_by_other(&self, deployment: &str, key: &ObjectKey) -> Option<Arc<str>> {
        self.others(deployment)
            .filter(|(_, other)| other.wanted.contains_key(key) || other.reserved.contains(key))
            .map(|(name, _)| name)
            .min()
            .cloned()
    }

    /// Why this deployment may delete nothing yet: another could still take over what it gives up.
    pub fn reason_to_wait(&self, deployment: &str) -> Option<String> {
        if let Some(other) = self.loading().find(|name| *name != deployment) {
            return Some(format!("bundle {other} is still arriving, and might take it over"));
        }
        let Desired { deployments, removals, held, .. } = &self.desired;
        let leaving = removals.iter().find(|order| order.name == deployment).map(|order| order.content);
        let is_unborn = |name: &str| {
            self.deployments
                .get(name)
                .is_none_or(|claimant| claimant.wanted.is_empty() && claimant.applied.is_none())
        };
        if let Some(twin) =
            deployments.iter().find(|order| Some(order.content) == leaving && is_unborn(&order.name))
        {
            return Some(format!(
                "bundle {} has the same files and is not rendered yet, so it might take it over",
                twin.name
            ));
        }
        let Order { changes: own, unread, .. } =
            deployments.iter().chain(removals).find(|order| order.name == deployment)?;
        if !unread.is_empty() {
            return Some(format!("{unread} in the same repository cannot be read, and might take it over"));
        }
        let is_sibling = |name: &str, changes: &Revisions| name != deployment && own.may_give_to(changes);
        let applied = |name: &str| self.deployments.get(name).and_then(|claimant| claimant.applied);
        let unapplied = deployments.iter().find(|order| {
            is_sibling(&order.name, &order.changes) && applied(&order.name) != Some(order.version())
        });
        let paused = held.iter().find(|held| is_sibling(&held.name, &held.changes));
        let undone =
            deployments.iter().find(|order| order.rolled_back && is_sibling(&order.name, &order.changes));
        let is_undone_too = deployments.iter().any(|order| order.rolled_back && order.name == deployment);
        let (other, state) = unapplied
            .map(|order| (&order.name, "not applied yet"))
            .or(undone.filter(|_| !is_undone_too).map(|order| (&order.name, "rolled back")))
            .or(paused.map(|held| (&held.name, "paused or held back")))?;
        Some(format!("bundle {other} changed together with this one, and is {state}"))
    }

    /// Whether any deployment wants such an object, or another one still has it.
    pub fn is_in_use(&self, deployment: &str, test: impl Fn(&ObjectKey) -> bool) -> bool {
        self.deployments.values().any(|claimant| claimant.wanted.keys().any(&test))
            || self.others(deployment).any(|(_, other)| other.dropped.iter().any(&test))
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::Digest;
    use pinnace_protocol::{Held, Order};

    use super::*;

    fn order(name: &str, first: i64, last: i64) -> Order {
        Order {
            name: name.into(),
            uid: name.into(),
            generation: 1,
            content: Digest::of(name),
            options: Digest::of(""),
            changes: Revisions::placed_at(first).and(last),
            leaving: false,
            rolled_back: false,
            unread: String::new(),
            may_prune: false,
            proven: false,
        }
    }

    #[test]
    fn an_object_has_one_holder_until_that_gives_it_up() {
        let (key, mut claims) = (ObjectKey::new("", "ConfigMap", "ns", "x"), Claims::default());
        for deployment in ["a", "b"] {
            claims.want(deployment, [key.clone()].into(), Vec::new());
        }
        let conflict = |may_pass| Err(Conflict { holder: "a".into(), may_pass });
        assert_eq!(claims.acquire("b", &key, Some("a")), conflict(false));
        assert_eq!(claims.acquire("a", &key, None), Ok(()));
        assert_eq!(claims.acquire("b", &key, None), conflict(false));

        claims.expect(Desired { deployments: vec![order("a", 1, 1)], ..Desired::default() });
        assert_eq!(claims.acquire("b", &key, Some("a")), conflict(true));
        claims.want("a", HashSet::new(), vec![key.clone()]);
        assert_eq!(claims.acquire("b", &key, Some("a")), Ok(()));
    }

    #[test]
    fn the_giver_waits_while_the_other_half_of_a_move_has_failed_or_is_rolled_back() {
        let mut claims = Claims::default();
        let taker = Order { rolled_back: true, ..order("taker", 1, 5) };
        claims.settle("taker", taker.version());
        claims.note_applied("taker", Some(taker.version()));

        claims
            .expect(Desired { deployments: vec![order("giver", 2, 5), taker.clone()], ..Desired::default() });
        assert!(claims.reason_to_wait("giver").unwrap().contains("is rolled back"));
        claims.expect(Desired { deployments: vec![order("giver", 2, 6), taker], ..Desired::default() });
        assert_eq!(claims.reason_to_wait("giver"), None);

        let key = ObjectKey::new("", "ConfigMap", "ns", "x");
        claims.reserve("taker", [key.clone()].into());
        assert_eq!(claims.wanted_by_other("giver", &key).as_deref(), Some("taker"));
        assert_eq!(claims.acquire("giver", &key, Some("giver")), Ok(()));
    }

    #[test]
    fn deleting_waits_for_the_same_transaction_but_not_for_an_unrelated_failure() {
        let mut claims = Claims::default();
        let (broken, sibling) = (order("broken", 2, 7), order("sibling", 5, 9));
        let mut desired = Desired {
            deployments: vec![broken.clone(), sibling.clone()],
            removals: vec![order("old", 2, 5)],
            ..Desired::default()
        };
        claims.expect(desired.clone());
        claims.settle("sibling", sibling.version());
        assert!(claims.reason_to_wait("old").unwrap().contains("broken is still arriving"));
        claims.settle("broken", broken.version());
        assert!(claims.reason_to_wait("old").unwrap().contains("sibling changed together"));
        claims.note_applied("sibling", Some(sibling.version()));
        assert_eq!(claims.reason_to_wait("old"), None);

        desired.held.push(Held { name: "resting".into(), changes: Revisions::placed_at(5) });
        claims.expect(desired);
        assert!(claims.reason_to_wait("old").unwrap().contains("is paused"));
    }
}
