//! A bundle in memory, and what its changes concern.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use pinnace_bundle::{Imposed, Owner};
use pinnace_crds::{Bundle, BundleSpec, BundleVersion, Digest, StringMap, labels};
use pinnace_store::{Instruction, Verb, show_time};

use super::versions::Versions;
use super::{Fleet, Id, Published, Work};
use crate::Drift;
use crate::events::Milestone;
use crate::history::History;
use crate::index::Keys;
use crate::rollout::{Obstacle, Refreshes, Strategy, Trial, Vacancies};
use crate::tally::Tally;

pub(super) struct BundleEntry {
    pub newest: Edition,
    /// What clusters get while the bundle is rolled back. Where it goes is still up to the newest.
    pub earlier: Option<Edition>,
    /// By their numbers, the versions that clusters get while they wait for their turn.
    pub former: BTreeMap<i64, Edition>,
    /// The number of the version that was rolled out before this step.
    pub placed: Option<i64>,
    pub labels: StringMap,
    /// The GitRepo that it comes from.
    pub repo: Option<Id>,
    pub unread: Option<Arc<str>>,
    pub imposed: Imposed,
    /// Its source no longer has it.
    pub is_retired: bool,
    /// The namespaces whose clusters it may go to.
    pub reach: BTreeSet<Arc<str>>,
    /// The stored placements were for this very generation when it was read.
    pub was_placed: bool,
    pub strategy: Strategy,
    pub history: History,
    /// As the history has it.
    pub trial: Trial,
    pub vacancies: Vacancies,
    /// The places of the listed partitions that an edit has emptied.
    pub emptied: Vec<usize>,
    pub obstacle: Option<Obstacle>,
    pub tally: Tally,
    /// As it was last published.
    pub milestone: Milestone,
    pub published: Published,
}

pub(super) struct Edition {
    pub spec: BundleSpec,
    pub versions: Versions,
}

impl BundleEntry {
    fn new(Bundle { metadata, spec, status }: Bundle, content: Digest, drift: Drift) -> Self {
        let repo = match Owner::of(&metadata.labels) {
            Some(Owner::Repo(name)) => Some(Id::new(&metadata.namespace, name)),
            _ => None,
        };
        let is_agent = Owner::of(&metadata.labels) == Some(Owner::Upstream);
        let strategy = Strategy::new(spec.rollout_strategy.clone());
        let history = History::stored_in(&status);
        let mut tally = Tally::default();
        tally.refreshes = Refreshes::resume(status.rollout.values.batch);

        Self {
            vacancies: Vacancies::stored_in(&status, &strategy),
            emptied: Vec::new(),
            strategy,
            newest: Edition { spec, versions: Versions::new(content, drift, is_agent, &metadata.namespace) },
            earlier: None,
            former: BTreeMap::new(),
            placed: (!history.versions.is_empty()).then(|| history.current()),
            repo,
            unread: metadata.annotations.get(labels::UNREAD).map(|part| part.as_str().into()),
            imposed: Imposed::noted_in(&metadata),
            is_retired: !metadata.deletion_timestamp.is_empty(),
            reach: BTreeSet::new(),
            was_placed: status.observed_generation == metadata.generation,
            history,
            trial: Trial::default(),
            obstacle: None,
            tally,
            milestone: Milestone::of(&status),
            published: Published::new(&metadata, status.conditions, None),
            labels: metadata.labels,
        }
    }

    pub(super) fn is_agent(&self) -> bool {
        self.newest.versions.is_agent
    }

    pub(super) fn deployed(&self) -> &Edition {
        self.earlier.as_ref().unwrap_or(&self.newest)
    }

    pub(super) fn deployed_mut(&mut self) -> &mut Edition {
        self.earlier.as_mut().unwrap_or(&mut self.newest)
    }

    pub(super) fn forget_stored(&mut self, collected: &HashSet<Digest>) {
        self.earlier
            .iter_mut()
            .chain([&mut self.newest])
            .chain(self.former.values_mut())
            .for_each(|edition| edition.versions.forget_stored(collected));
    }

    fn edition(
        &self,
        number: i64,
        definitions: &HashMap<Digest, BundleSpec>,
        drift: Drift,
    ) -> Option<Edition> {
        let version = self.history.find(number)?;
        Some(self.stand_in(definitions.get(&version.definition?)?.clone(), version.content?, drift))
    }

    pub(super) fn stand_in(&self, earlier: BundleSpec, content: Digest, drift: Drift) -> Edition {
        let spec = pinnace_bundle::stand_in(earlier, &self.newest.spec, &self.imposed);
        Edition {
            spec,
            versions: Versions::new(content, drift, self.is_agent(), &self.newest.versions.namespace),
        }
    }

    /// Whether its removal might leave objects in place.
    pub(super) fn keeps_resources(&self) -> bool {
        let spec = &self.newest.spec;
        spec.targets
            .iter()
            .map(|target| &target.options)
            .chain([&spec.options])
            .any(|it| it.keep_resources == Some(true))
    }
}

impl Fleet {
    pub(super) fn delete_bundle(&mut self, last: Bundle, content: Digest, work: &mut Work) {
        let id = Id::of(&last.metadata);
        self.bundles_by_anchor.file(&id, Vec::new());
        self.selecting.remove(&id);
        self.alarms.remove(&id);
        if let Some(known) = self.bundles.remove(&id) {
            work.pairs.extend(known.tally.homes().map(|home| (home.clone(), id.name.clone())));
            self.repos.leave(&id, &known);
        }
        work.departed.insert(id, BundleEntry::new(last, content, self.drift));
    }

    pub(super) fn put_bundle(
        &mut self,
        (bundle, content): (Bundle, Digest),
        definitions: &HashMap<Digest, BundleSpec>,
        work: &mut Work,
        now: i64,
    ) {
        let (id, number) = (Id::of(&bundle.metadata), bundle.metadata.generation);
        let mut entry = BundleEntry::new(bundle, content, self.drift);
        entry.reach = self.mappings.reach(&id, &entry.labels);
        let mut is_same = false;
        let mut outgoing = Vec::new();
        if let Some(old) = self.bundles.remove(&id) {
            // After an edit of its other metadata alone, no cluster's version can differ.
            is_same = (&old.newest.spec, old.newest.versions.content) == (&entry.newest.spec, content)
                && (&old.reach, &old.unread, &old.imposed, old.is_retired, old.is_agent())
                    == (&entry.reach, &entry.unread, &entry.imposed, entry.is_retired, entry.is_agent());
            let is_moved = old.repo != entry.repo;
            if is_moved {
                self.repos.leave(&id, &old);
            }
            if !is_same {
                outgoing.push(old.outgoing());
            }
            entry.former = old.former;
            entry.placed = old.placed;
            entry.vacancies = old.vacancies;
            (entry.tally, entry.history, entry.earlier) = (old.tally, old.history, old.earlier);
            if is_same {
                entry.newest = old.newest;
            } else if let Some(Edition { spec, versions }) = entry.earlier.take() {
                entry.earlier = Some(entry.stand_in(spec, versions.content, self.drift));
            }
            if is_moved {
                self.repos.join(&id, &entry);
            }
        } else {
            work.created.extend(entry.history.versions.is_empty().then(|| id.clone()));
            self.repos.join(&id, &entry);
            let earlier = entry.history.rollback.as_ref().map(|(number, _)| *number);
            entry.earlier = earlier.and_then(|number| entry.edition(number, definitions, self.drift));
            for version in &entry.history.versions {
                let definition = version.definition.and_then(|digest| definitions.get(&digest));
                outgoing.extend(definition.map(|definition| (version.number, definition.clone())));
            }
        }
        if !is_same {
            let definition =
                serde_json::to_vec(&pinnace_bundle::definition(&entry.newest.spec)).unwrap_or_default();
            let version = BundleVersion {
                number,
                created: show_time(now),
                commit: entry.labels.get(labels::COMMIT).cloned().unwrap_or_default(),
                outcome: None,
                content: Some(content),
                definition: Some(Digest::of(&definition)),
            };
            if entry.history.record(version, entry.tally.roll.total()) {
                work.effects.blobs.push(definition);
                entry.earlier = None;
            }
            entry.tally.roll.reshape(&entry.strategy);
            entry.renew_former(outgoing, self.drift);
        }
        entry.trial = entry.history.trial();
        entry.repo.iter().for_each(|repo| self.repos.touch(repo));
        self.bundles.insert(id.clone(), entry);
        // A snapshot's tombstones may be from long before the bundle that has the name now.
        if self.is_loading {
            work.departed.remove(&id);
        }
        self.refile(&id, !is_same, work);
    }

    /// Files a bundle under its anchors. If `is_changed`, it also marks every cluster that has it or could get it.
    fn refile(&mut self, id: &Id, is_changed: bool, work: &mut Work) {
        let Some(bundle) = self.bundles.get(id) else { return };
        let mut anchors = Vec::new();
        for namespace in bundle.reach.iter().filter(|_| !bundle.is_retired) {
            for target in pinnace_bundle::ordinary_targets(&bundle.newest.spec) {
                anchors.extend(Keys(namespace).target_anchors(&target.criteria, &self.clusters_by_trait));
            }
        }
        if is_changed {
            let homes = self.clusters_by_trait.find(&anchors).chain(bundle.tally.homes());
            work.pairs.extend(homes.map(|home| (home.clone(), id.name.clone())));
        }
        self.bundles_by_anchor.file(id, anchors);
        let selects = |edition: &Edition| edition.spec.depends_on.iter().any(|it| it.selector.is_some());
        if bundle.editions().any(selects) {
            self.selecting.insert(id.clone());
        } else {
            self.selecting.remove(id);
        }
        work.edited.insert(id.clone());
        work.bundle_statuses.insert(id.clone());
    }

    /// After a change to the mappings, or to the labels of namespaces.
    pub(super) fn remap(&mut self, work: &mut Work) {
        let (sources, mut moved) = (BTreeSet::from_iter(self.mappings.sources()), Vec::new());
        for (id, bundle) in self.bundles.iter_mut().filter(|(id, _)| sources.contains(&id.namespace)) {
            let reach = self.mappings.reach(id, &bundle.labels);
            if reach != bundle.reach {
                bundle.reach = reach;
                moved.push(id.clone());
            }
        }
        moved.iter().for_each(|id| self.refile(id, true, work));
    }

    /// One that was given for another state of the bundle is dropped.
    pub(super) fn obey(
        &mut self,
        instruction: Instruction,
        definitions: &HashMap<Digest, BundleSpec>,
        work: &mut Work,
    ) {
        let id = Id::new(&instruction.namespace, &instruction.name);
        work.effects.obeyed.push(id.clone());
        let Some(bundle) = self.bundles.get_mut(&id) else { return };
        match instruction.verb {
            Verb::RollBack { uid, from, to, reason, .. }
                if uid == bundle.published.uid && from == bundle.history.newest() =>
            {
                let Some(edition) = bundle.edition(to, definitions, self.drift) else { return };
                tracing::info!(
                    namespace = &*id.namespace,
                    bundle = &*id.name,
                    "going to version {to}: {reason}"
                );
                let outgoing = bundle.outgoing();
                bundle.history.roll_back(to, reason);
                bundle.earlier = (to != from).then_some(edition);
                bundle.trial = bundle.history.trial();
                bundle.renew_former(vec![outgoing], self.drift);
                self.refile(&id, true, work);
            }
            Verb::UndoValues { uid, batch }
                if uid == bundle.published.uid && batch == bundle.tally.refreshes.batch() =>
            {
                work.undone.insert(id.clone());
                work.bundle_statuses.insert(id);
            }
            Verb::ApproveRemovals => self.approve_removals(&id, work),
            Verb::RollBack { .. } | Verb::UndoValues { .. } | Verb::Poll => {}
        }
    }
}
