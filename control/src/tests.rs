//! The fleet against a model that scans everything and keeps nothing.

use std::collections::{BTreeMap, BTreeSet};

use pinnace_bundle::Candidate;
use pinnace_crds::*;
use pinnace_store::{Agent, Deployment, Placement, Placing, Standing};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use crate::Drift;
use crate::fleet::{ClusterInput, Effects, Fleet, Id, Input};

/// What the store would hold.
#[derive(Default)]
struct World {
    objects: BTreeMap<(Kind, String), Value>,
    rows: BTreeMap<(String, String), (Placement, Option<DeploymentReport>)>,
    offline: BTreeSet<String>,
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
            last_seen: 1,
            processes: Default::default(),
            standing: Standing { is_offline: self.offline.contains(name), ..Standing::default() },
            report: None,
        });
    }

    fn add_rows(&self, input: &mut Input) {
        input.deployments.extend(self.rows.clone().into_iter().map(|((home, name), (placement, report))| {
            Deployment {
                home: home.into(),
                name: name.into(),
                namespace: "ns".into(),
                cluster: "".into(),
                placement,
                revision: 1,
                created: 1,
                placed: 1,
                reported_at: 1,
                report: report.map(Into::into),
            }
        }));
    }

    /// Makes the changes, and gives them as the feed would.
    fn change(&mut self, changes: Vec<Change>) -> Input {
        let (mut input, mut edited) = (Input::default(), BTreeSet::new());
        for change in changes {
            match change {
                Change::Put(kind, name, mut object) => {
                    (object["metadata"]["namespace"], object["metadata"]["name"]) =
                        ("ns".into(), name.as_str().into());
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
                        let (observed_generation, applied_deployment_id) =
                            (placement.goal.generation, placement.goal.staged.to_string());
                        *report = Some(DeploymentReport {
                            observed_generation,
                            applied_deployment_id,
                            removed: placement.is_removal(),
                            ..Default::default()
                        });
                    }
                    self.add_rows(&mut input);
                }
            }
        }
        edited.iter().for_each(|(kind, name)| self.add(&mut input, *kind, name));
        input
    }

    fn write(&mut self, effects: Effects) {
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

fn any_change() -> impl Strategy<Value = Change> {
    let name = || "[abc]";
    let labels = || {
        prop::collection::btree_map(prop_oneof!["[xy]", Just(labels::DISPLAY_NAME.to_owned())], name(), 0..3)
    };
    let test = (
        "[xy]",
        prop::sample::select(vec!["In", "NotIn", "Exists", "DoesNotExist"]),
        prop::collection::vec(name(), 1..3),
    );
    let tests = prop::collection::vec(
        test.prop_map(|(key, operator, values)| json!({"key": key, "operator": operator, "values": values})),
        0..2,
    );
    let selector = (prop::collection::btree_map("[xy]", name(), 0..2), tests)
        .prop_map(|(exact, tests)| json!({"matchLabels": exact, "matchExpressions": tests}));
    let selector = |weight| prop::option::weighted(weight, selector.clone());
    let target = ("[abc]{0,3}", selector(0.5), "[ab]?", selector(0.3)).prop_map(|(name, clusters, group, groups)| {
        json!({"clusterName": if name.len() == 1 { name } else { String::new() }, "clusterSelector": clusters, "clusterGroup": group, "clusterGroupSelector": groups})
    });
    prop_oneof![
        3 => (name(), labels()).prop_map(|(name, labels)| Change::Put(Kind::Cluster, name, json!({"metadata": {"labels": labels}}))),
        2 => (name(), labels(), selector(0.9)).prop_map(|(name, labels, selector)| {
            Change::Put(Kind::ClusterGroup, name, json!({"metadata": {"labels": labels}, "spec": {"selector": selector}}))
        }),
        2 => (name(), name(), prop::collection::vec(target, 0..4)).prop_map(|(name, namespace, targets)| {
            Change::Put(Kind::Bundle, name, json!({"spec": {"namespace": namespace, "targets": targets}}))
        }),
        1 => (prop::sample::select(vec![Kind::Cluster, Kind::ClusterGroup, Kind::Bundle]), name()).prop_map(|(kind, name)| Change::Delete(kind, name)),
        1 => Just(Change::Obey),
        1 => name().prop_map(Change::Flip),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 150, ..Default::default() })]

    #[test]
    fn incremental_placement_and_counters_equal_a_fresh_start(batches in prop::collection::vec(prop::collection::vec(any_change(), 1..4), 5..20)) {
        let (mut world, mut fleet) = (World::default(), Fleet::new(Drift::Correct));
        for batch in batches {
            let input = world.change(batch);
            world.write(fleet.step(input, 1));
            let placed: BTreeSet<_> = world.rows.iter().filter(|(_, (placement, _))| !placement.is_removal()).map(|(pair, _)| pair.clone()).collect();
            prop_assert_eq!(placed, world.targeted());

            let mut snapshot = Input::default();
            world.objects.keys().for_each(|(kind, name)| world.add(&mut snapshot, *kind, name));
            world.add_rows(&mut snapshot);
            let before = (world.objects.clone(), world.rows.clone());
            world.write(Fleet::new(Drift::Correct).step(snapshot, 2));
            prop_assert_eq!(&before, &(world.objects.clone(), world.rows.clone()));
        }
    }
}

#[test]
fn an_event_costs_what_it_touches() {
    let cluster = |index: usize, site: usize| {
        Change::Put(
            Kind::Cluster,
            format!("c{index}"),
            json!({"metadata": {"labels": {"env": "prod", "site": site.to_string()}}}),
        )
    };
    let bundle = |index: usize, site: usize| {
        let selector = json!({"matchLabels": {"env": "prod", "site": site.to_string()}});
        Change::Put(
            Kind::Bundle,
            format!("b{index}"),
            json!({"spec": {"targets": [{"clusterSelector": selector}]}}),
        )
    };
    let (mut world, mut fleet) = (World::default(), Fleet::new(Drift::Correct));
    fleet.step(
        world.change(
            (0..2000)
                .map(|index| cluster(index, index))
                .chain((0..200).map(|index| bundle(index, index)))
                .collect(),
        ),
        1,
    );
    for change in [cluster(1, 2), bundle(3, 4)] {
        let before = fleet.examined;
        let effects = fleet.step(world.change(vec![change]), 2);
        assert_eq!(fleet.examined - before, 2);
        assert_eq!(effects.placed.len(), 2);
    }
}

#[test]
fn keep_resources_counts_when_it_arrives_together_with_the_removal() {
    let bundle = |spec: Value| Change::Put(Kind::Bundle, "app".into(), json!({"spec": spec}));
    let targets = json!([{"clusterSelector": {}}]);
    let deleted = vec![
        bundle(json!({"keepResources": true, "targets": targets})),
        Change::Delete(Kind::Bundle, "app".into()),
    ];
    let untargeted = vec![bundle(json!({"keepResources": true}))];
    for (changes, has_restarted) in
        [(deleted.clone(), false), (deleted, true), (untargeted.clone(), false), (untargeted, true)]
    {
        let (mut world, mut fleet) = (World::default(), Fleet::new(Drift::Correct));
        let input = world.change(vec![
            Change::Put(Kind::Cluster, "c".into(), json!({})),
            bundle(json!({"targets": targets})),
        ]);
        world.write(fleet.step(input, 1));
        let mut input = world.change(changes);
        if has_restarted {
            fleet = Fleet::new(Drift::Correct);
            world.add(&mut input, Kind::Cluster, "c");
            world.add_rows(&mut input);
        }
        world.write(fleet.step(input, 2));
        let (order, _) = &world.rows[&(home("c"), "app".into())];
        assert!(order.is_removal());
        assert_eq!(
            order.goal.staged.options,
            Digest::of(r#"{"correctDrift":{"enabled":true},"keepResources":true}"#)
        );
    }
}

#[test]
fn costly_templates_take_turns_while_other_bundles_go_at_once() {
    let cluster = |name: &str| Change::Put(Kind::Cluster, name.into(), json!({}));
    let bundle = |name: &str, value: &str| {
        Change::Put(
            Kind::Bundle,
            name.into(),
            json!({"spec": {"targets": [{"clusterSelector": {}}], "helm": {"values": {"v": value}}}}),
        )
    };
    let (mut world, mut fleet) = (World::default(), Fleet::new(Drift::Correct));
    let costly = r#"${ range until 3 }${ repeat 2000000 "x" | len }${ end }"#;
    let mut changes = vec![
        cluster("a"),
        cluster("b"),
        cluster("c"),
        bundle("costly", costly),
        bundle("light", "${ .ClusterName }"),
    ];
    for queued in [2, 1, 0] {
        let input = world.change(std::mem::take(&mut changes));
        world.write(fleet.step(input, 1));
        let held = world.rows.iter().filter(|(_, (placement, _))| placement.goal.live.is_none());
        let held: Vec<_> =
            held.map(|((_, name), (placement, _))| (name.as_str(), placement.goal.state(None))).collect();
        assert_eq!((held, fleet.has_backlog()), (vec![("costly", State::Pending); queued], queued > 0));
    }
    let mut snapshot = Input::default();
    world.objects.keys().for_each(|(kind, name)| world.add(&mut snapshot, *kind, name));
    world.add_rows(&mut snapshot);
    let restart = Fleet::new(Drift::Correct).step(snapshot, 2);
    let same_again = fleet.step(world.change(vec![bundle("costly", costly)]), 2);
    assert!(restart.placed.is_empty() && same_again.placed.is_empty());
}

#[test]
fn the_statuses_of_many_clusters_take_turns_and_their_group_is_exact_meanwhile() {
    let (mut world, mut fleet) = (World::default(), Fleet::new(Drift::Correct));
    let cluster = |index: usize| Change::Put(Kind::Cluster, format!("c{index}"), json!({}));
    let mut changes: Vec<_> = (0..1000).map(cluster).collect();
    changes.push(Change::Put(Kind::ClusterGroup, "all".into(), json!({"spec": {"selector": {}}})));
    changes.push(Change::Put(
        Kind::Bundle,
        "app".into(),
        json!({"spec": {"targets": [{"clusterGroup": "all"}]}}),
    ));
    let mut step = |changes| {
        let input = world.change(changes);
        world.write(fleet.step(input, 1));
        let shown = world
            .all::<Cluster>()
            .into_iter()
            .filter(|cluster| cluster.status.display.state == "WaitApplied");
        assert_eq!(world.all::<ClusterGroup>()[0].status.display.ready_bundles, "0/1000");
        (shown.map(|cluster| cluster.metadata.name).collect::<Vec<_>>(), fleet.has_backlog())
    };
    assert_eq!(step(changes).0.len(), 256);
    assert!(step(vec![cluster(999)]).0.contains(&"c999".into()), "an edit goes ahead of the crowd");
    assert!(step(Vec::new()).1);
    let (shown, has_backlog) = step(Vec::new());
    assert_eq!((shown.len(), has_backlog), (1000, false));
}
