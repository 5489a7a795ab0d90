//! Placement and counters.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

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
        let (mut world, mut fleet) = (World::default(), fleet_from_scratch());
        for batch in batches {
            let input = world.change(batch);
            world.write(fleet.step(input, 1));
            let placed: BTreeSet<_> = world.rows.iter().filter(|(_, (placement, _))| !placement.is_removal() && !placement.goal.is_leaving()).map(|(pair, _)| pair.clone()).collect();
            prop_assert_eq!(placed, world.targeted());

            let snapshot = world.snapshot();
            let before = (world.objects.clone(), world.rows.clone());
            world.write(fleet_from_scratch().step(snapshot, 2));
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
    let (mut world, mut fleet) = (World::default(), fleet_from_scratch());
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
    let vetoed = json!([{"clusterSelector": {}, "doNotDeploy": true}]);
    let untargeted = vec![bundle(json!({"keepResources": true, "targets": vetoed}))];
    for (changes, has_restarted) in
        [(deleted.clone(), false), (deleted, true), (untargeted.clone(), false), (untargeted, true)]
    {
        let (mut world, mut fleet) = (World::default(), fleet_from_scratch());
        let input = world.change(vec![
            Change::Put(Kind::Cluster, "c".into(), json!({})),
            bundle(json!({"targets": targets})),
        ]);
        world.write(fleet.step(input, 1));
        let mut input = world.change(changes);
        if has_restarted {
            fleet = fleet_from_scratch();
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
    let (mut world, mut fleet) = (World::default(), fleet_from_scratch());
    let costly = r#"x${ range until 3 }${ repeat 2000000 "x" | len }${ end }"#;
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
    let snapshot = world.snapshot();
    let restart = fleet_from_scratch().step(snapshot, 2);
    let same_again = fleet.step(world.change(vec![bundle("costly", costly)]), 2);
    assert!(restart.placed.is_empty() && same_again.placed.is_empty());
}

#[test]
fn the_statuses_of_many_clusters_take_turns_and_their_group_is_exact_meanwhile() {
    let (mut world, mut fleet) = (World::default(), fleet_from_scratch());
    let cluster = |index: usize| Change::Put(Kind::Cluster, format!("c{index}"), json!({}));
    let mut changes: Vec<_> = (0..1000).map(cluster).collect();
    changes.push(Change::Put(Kind::ClusterGroup, "all".into(), json!({"spec": {"selector": {}}})));
    changes.push(Change::Put(
        Kind::Bundle,
        "app".into(),
        json!({"spec": {"targets": [{"clusterGroup": "all"}], "rolloutStrategy": {"maxUnavailable": "100%"}}}),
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

#[test]
fn an_unreadable_row_is_named_and_holds_only_what_depends_on_it() {
    let bundle = |name: &str, namespace: &str, target: Value| {
        Change::Put(Kind::Bundle, name.into(), json!({"spec": {"namespace": namespace, "targets": [target]}}))
    };
    let cases = [
        (Kind::Bundle, "grouped", vec!["a/plain", "b/plain"]),
        (Kind::ClusterGroup, "all", vec!["a/plain", "b/plain"]),
        (Kind::Cluster, "a", vec!["b/grouped", "b/plain"]),
    ];
    for (kind, name, expected) in cases {
        let mut world = World::default();
        let versions = |namespace: &str| {
            let at_once = |mut change: Change| {
                if let Change::Put(_, _, object) = &mut change {
                    object["spec"]["rolloutStrategy"] = json!({"maxUnavailable": "100%"});
                }
                change
            };
            let grouped = bundle("grouped", namespace, json!({"clusterGroup": "all"}));
            let plain = bundle("plain", namespace, json!({"clusterSelector": {}}));
            vec![at_once(grouped), at_once(plain)]
        };
        let mut changes = versions("old");
        changes.extend(["a", "b"].map(|name| Change::Put(Kind::Cluster, name.into(), json!({}))));
        changes.push(Change::Put(Kind::ClusterGroup, "all".into(), json!({"spec": {"selector": {}}})));
        let input = world.change(changes);
        world.write(fleet_from_scratch().step(input, 1));
        let before = world.rows.clone();

        world.change(versions("new"));
        let hidden = world.objects.remove(&(kind, name.into())).unwrap();
        let mut snapshot = world.snapshot();
        snapshot.unreadable.push((kind, Id::new("ns", name)));
        world.objects.insert((kind, name.into()), hidden);
        let effects = fleet_from_scratch().step(snapshot, 2);
        assert!(effects.events.iter().any(|event| event.reason == "Unreadable" && event.name == name));
        world.write(effects);

        let mut updated = Vec::new();
        for (cluster, bundle) in [("a", "grouped"), ("a", "plain"), ("b", "grouped"), ("b", "plain")] {
            let pair = (home(cluster), bundle.to_owned());
            let (placement, _) = &world.rows[&pair];
            assert!(!placement.is_removal() && !placement.goal.is_leaving());
            if placement.goal.live != before[&pair].0.goal.live {
                updated.push(format!("{cluster}/{bundle}"));
            }
        }
        assert_eq!(updated, expected, "{kind:?}");
    }
}
