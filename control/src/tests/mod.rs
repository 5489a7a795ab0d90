//! The fleet against a model that scans everything and keeps nothing.

mod placement;
mod rollouts;
mod scene;
mod values;
mod waves;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use pinnace_bundle::Candidate;
use pinnace_crds::*;
use pinnace_store::{Agent, Deployment, Instruction, Placement, Placing, Standing};
use serde_json::{Value, from_value, json};

use crate::fleet::{ClusterInput, Effects, Fleet, Id, Input};
use crate::{Drift, RemovalLimit};

/// What the store would hold.
#[derive(Default)]
struct World {
    objects: BTreeMap<(Kind, String), Value>,
    rows: BTreeMap<(String, String), (Placement, Option<DeploymentReport>)>,
    offline: BTreeSet<String>,
    last_seen: BTreeMap<String, i64>,
    definitions: HashMap<Digest, BundleSpec>,
    blobs: HashMap<Digest, String>,
    instructions: Vec<Instruction>,
}

#[derive(Clone, Debug)]
enum Change {
    Put(Kind, String, Value),
    Delete(Kind, String),
    /// Every agent reports that it has done as told.
    Obey,
    /// A cluster goes silent, or comes back.
    Flip(String),
}

fn fleet_from_scratch() -> Fleet {
    Fleet::new(
        Drift::Correct,
        RemovalLimit { clusters: 25, window: Duration::from_secs(600) },
        Default::default(),
    )
}

fn home(cluster: &str) -> String {
    names::cluster_home("ns", cluster)
}

impl World {
    fn add(&self, input: &mut Input, kind: Kind, name: &str) {
        let object = self.objects[&(kind, name.into())].clone();
        match kind {
            Kind::Bundle => input.bundles.push((from_value(object).unwrap(), Digest::of("files"))),
            Kind::ClusterGroup => input.groups.push(from_value(object).unwrap()),
            _ => {
                input.clusters.push(ClusterInput::new(from_value(object).unwrap(), None));
                self.add_agent(input, name);
            }
        }
    }

    fn add_agent(&self, input: &mut Input, name: &str) {
        input.agents.push(Agent {
            ahead: String::new(),
            evictions: Default::default(),
            home: home(name).into(),
            namespace: "ns".into(),
            cluster: name.into(),
            credential: Digest::of(name),
            issued_at: 1,
            last_seen: self.last_seen.get(name).copied().unwrap_or(1),
            processes: Default::default(),
            standing: Standing { is_offline: self.offline.contains(name), ..Standing::default() },
            report: None,
        });
    }

    fn row(&self, pair: &(String, String)) -> Deployment {
        let (placement, report) = self.rows[pair].clone();
        Deployment {
            home: pair.0.as_str().into(),
            name: pair.1.as_str().into(),
            namespace: "ns".into(),
            cluster: "".into(),
            placement,
            revision: 1,
            created: 1,
            placed: 1,
            reported_at: 1,
            report: report.map(Into::into),
        }
    }

    fn add_rows(&self, input: &mut Input) {
        input.deployments.extend(self.rows.keys().map(|pair| self.row(pair)));
    }

    fn snapshot(&self) -> Input {
        let mut snapshot = Input::default();
        for digest in self.all::<Bundle>().iter().flat_map(crate::history::definitions_in_use) {
            snapshot.definitions.insert(digest, self.definitions[&digest].clone());
        }
        self.objects.keys().for_each(|(kind, name)| self.add(&mut snapshot, *kind, name));
        self.add_rows(&mut snapshot);
        snapshot
    }

    /// Makes the changes, and gives them as the feed would.
    fn change(&mut self, changes: Vec<Change>) -> Input {
        let (mut input, mut edited) = (Input::default(), BTreeSet::new());
        for change in changes {
            match change {
                Change::Put(kind, name, mut object) => {
                    (object["metadata"]["namespace"], object["metadata"]["name"]) =
                        ("ns".into(), name.as_str().into());
                    let old = self.objects.remove(&(kind, name.clone())).unwrap_or_default();
                    object["metadata"]["generation"] =
                        (old["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
                    object["status"] = old.get("status").cloned().unwrap_or(json!({}));
                    self.objects.insert((kind, name.clone()), object);
                    edited.insert((kind, name));
                }
                Change::Delete(kind, name) => {
                    match (kind, self.objects.remove(&(kind, name.clone()))) {
                        (_, None) => {}
                        (Kind::Bundle, Some(last)) => {
                            input.deleted_bundles.push((from_value(last).unwrap(), Digest::of("files")))
                        }
                        (Kind::Cluster, _) => input.deleted_clusters.push(Id::new("ns", &name)),
                        _ => input.deleted_groups.push(Id::new("ns", &name)),
                    }
                    edited.remove(&(kind, name));
                }
                Change::Flip(name) => {
                    if !self.offline.remove(&name) {
                        self.offline.insert(name.clone());
                    }
                    self.add_agent(&mut input, &name);
                }
                Change::Obey => {
                    for (placement, report) in self.rows.values_mut() {
                        let Some(live) = placement.goal.live else { continue };
                        *report = Some(DeploymentReport {
                            observed_generation: placement.goal.generation,
                            applied_deployment_id: live.to_string(),
                            removed: placement.is_removal(),
                            ..Default::default()
                        });
                    }
                    self.add_rows(&mut input);
                }
            }
        }
        edited.iter().for_each(|(kind, name)| self.add(&mut input, *kind, name));
        (input.instructions, input.definitions) =
            (std::mem::take(&mut self.instructions), self.definitions.clone());
        input
    }

    fn write(&mut self, effects: Effects) {
        self.instructions.extend(effects.instructions);
        let definitions = effects
            .blobs
            .iter()
            .flat_map(|json| Some((Digest::of(json), serde_json::from_slice(json).ok()?)));
        self.definitions.extend(definitions);
        self.blobs.extend(
            effects.blobs.into_iter().map(|json| (Digest::of(&json), String::from_utf8(json).unwrap())),
        );
        for (home, name) in effects.forgotten {
            self.rows.remove(&(home.to_string(), name.to_string()));
        }
        for ((home, name), Placing { placement, .. }) in effects.placed {
            self.rows.entry((home.to_string(), name.to_string())).or_insert((placement.clone(), None)).0 =
                placement.clone();
        }
        for status in effects.statuses {
            self.objects.get_mut(&(status.kind, status.name.to_string())).unwrap()["status"] =
                serde_json::from_str(&status.json).unwrap();
        }
    }

    fn all<T: Resource>(&self) -> Vec<T> {
        self.objects
            .iter()
            .filter(|((kind, _), _)| *kind == T::KIND)
            .map(|(_, object)| from_value(object.clone()).unwrap())
            .collect()
    }

    fn targeted(&self) -> BTreeSet<(String, String)> {
        let (groups, mut pairs) = (self.all::<ClusterGroup>(), BTreeSet::new());
        for Cluster { metadata, .. } in self.all() {
            let joined = groups.iter().filter(|group| {
                group.spec.selector.as_ref().is_some_and(|selector| selector.matches(&metadata.labels))
            });
            let groups = joined.map(|group| (group.metadata.name.as_str(), &group.metadata.labels)).collect();
            let candidate = Candidate { name: &metadata.name, labels: &metadata.labels, groups };
            let bundles = self
                .all::<Bundle>()
                .into_iter()
                .filter(|bundle| pinnace_bundle::choose(&bundle.spec, &candidate).is_some());
            pairs.extend(bundles.map(|bundle| (home(&metadata.name), bundle.metadata.name)));
        }
        pairs
    }
}
