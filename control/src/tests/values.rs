//! Changes of Clusters' values, and what clusters get while they wait for their turn.

use pinnace_store::Verb;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::scene::*;
use super::*;

const V1: &str = r#""namespace":"v1""#;
const V2: &str = r#""namespace":"v2""#;

/// All are ready with a first version that has each one's `printer`.
fn shops(clusters: usize, strategy: Value) -> Scene {
    let mut scene = Scene::without_bundle(clusters, Value::Null);
    scene.values = json!({"printer": "${ .ClusterValues.printer }"});
    scene.push();
    scene.run(|_, _| true);
    scene.strategy = strategy;
    scene.edit(json!({}));
    scene
}

fn pilot_first() -> Value {
    json!({"soakTime": "72h", "partitions": [listed("pilot", &[0]), {"clusterSelector": {}}]})
}

fn is_right(scene: &Scene, cluster: usize) -> bool {
    !scene.options(cluster).contains("wrong")
}

fn set_all(scene: &mut Scene, printer: &str) {
    scene.step((0..scene.clusters).map(|cluster| with_printer(cluster, printer)).collect());
}

fn instruct(scene: &mut Scene, verb: Verb) {
    scene.world.instructions.push(Instruction { namespace: "ns".into(), name: "app".into(), verb });
    scene.step(Vec::new());
}

fn roll_back(scene: &mut Scene, to: i64) {
    let versions = scene.status().versions;
    let definition = versions.iter().find(|version| version.number == to).unwrap().definition.unwrap();
    let from = versions.last().unwrap().number;
    instruct(scene, Verb::RollBack { uid: String::new(), from, to, definition, reason: String::new() });
}

/// Puts the bundle in one of the states in which values must still be paced.
fn enter(scene: &mut Scene, state: usize) {
    match state {
        0 => {}
        1 => {
            scene.push();
            scene.run(|_, _| true);
        }
        2 => scene.edit(json!({"paused": true})),
        _ => {
            scene.push();
            roll_back(scene, 1);
            scene.run(|_, _| true);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), cases: 16, ..Default::default() })]

    #[test]
    fn wrong_values_reach_three_clusters_however_the_edits_arrive_and_setting_them_back_reaches_no_more(
        state in 0..4usize,
        follows_good_edits: bool,
        at_once in 1..60usize,
        answers_every in 1..4usize,
        restarts_at in 0..20usize,
    ) {
        let mut scene = shops(60, pilot_first());
        enter(&mut scene, state);
        if follows_good_edits {
            set_all(&mut scene, "good");
            scene.run(is_right);
            prop_assert_eq!(scene.having("good").len(), 60);
        }

        let mut reached = BTreeSet::new();
        let former = if follows_good_edits { "good" } else { "old" };
        for printer in ["wrong", former] {
            for (round, some) in Vec::from_iter(0..60).chunks(at_once).enumerate() {
                scene.step(some.iter().map(|cluster| with_printer(*cluster, printer)).collect());
                reached.extend(scene.having("wrong"));
                if round % answers_every == 0 {
                    scene.run(is_right);
                }
                if round == restarts_at && printer == "wrong" {
                    scene.assert_restart_changes_nothing();
                }
                reached.extend(scene.having("wrong"));
            }
            scene.run(is_right);
        }
        prop_assert_eq!((reached.len(), scene.having(former).len()), (3, 60));
        prop_assert_eq!(scene.status().summary.unwrap().counts.not_ready, 0);
    }

    #[test]
    fn good_values_reach_all_although_two_percent_fail(
        at_once in 1..200usize,
        failing in prop::collection::btree_set(0..200usize, 0..=4),
        failing_before in prop::collection::btree_set(0..200usize, 0..=4),
    ) {
        let mut scene = shops(200, Value::Null);
        scene.answer(failing_before.iter().copied(), false);
        for printer in ["good", "better"] {
            for some in Vec::from_iter(0..200).chunks(at_once) {
                scene.step(some.iter().map(|cluster| with_printer(*cluster, printer)).collect());
                let rounds = scene.run(|_, it| !failing.contains(&it) && !failing_before.contains(&it));
                prop_assert!(rounds <= 6, "{rounds}");
            }
            prop_assert_eq!(scene.having(printer).len(), 200);
        }
    }
}

#[test]
fn halted_values_are_undone_until_they_change_again() {
    let mut scene = shops(100, pilot_first());
    set_all(&mut scene, "wrong");
    scene.run(is_right);
    scene.wait(1000);
    scene.assert_says(RolloutPhase::Stalled, "the changed values of 97 clusters wait");

    let batch = scene.status().rollout.values.batch;
    instruct(&mut scene, Verb::UndoValues { uid: String::new(), batch });
    scene.run(is_right);
    scene.assert_restart_changes_nothing();
    scene.wait(10_000);
    assert_eq!(scene.having("old").len(), 100);
    scene.assert_says(RolloutPhase::RolledBack, "the changed values of 100 clusters are taken back");

    set_all(&mut scene, "mended");
    scene.run(is_right);
    assert_eq!(scene.having("mended").len(), 100);
    scene.assert_says(RolloutPhase::Complete, "");
}

#[test]
fn neither_a_rollback_nor_a_new_version_spreads_halted_values() {
    for rolls_back in [true, false] {
        let mut scene = shops(40, Value::Null);
        scene.push();
        scene.run(is_right);
        set_all(&mut scene, "wrong");
        scene.run(is_right);

        if rolls_back {
            roll_back(&mut scene, 1);
        } else {
            scene.push();
        }
        scene.run(is_right);
        assert!(scene.having("wrong").len() <= 9, "{:?}", scene.having("wrong"));
    }
}

#[test]
fn a_cluster_that_was_offline_waits_behind_halted_values() {
    let mut scene = shops(10, Value::Null);
    scene.wait(1);
    set_all(&mut scene, "wrong");
    let gone = scene.told()[0];
    scene.flip(gone);
    scene.run(is_right);
    scene.flip(gone);
    assert!(scene.having("wrong").len() == 3 && is_right(&scene, gone));
}

#[test]
fn an_unlimited_bundle_takes_values_at_once() {
    let mut scene = shops(10, json!({"maxUnavailable": "100%"}));
    set_all(&mut scene, "wrong");
    assert_eq!(scene.having("wrong").len(), 10);
}

#[test]
fn a_new_shop_and_a_new_printer_get_the_last_good_version_during_a_soak_a_pause_or_a_halt() {
    for (strategy, is_paused, works) in [
        (pilot_first(), false, true),
        (pilot_first(), false, false),
        (pilot_first(), true, true),
        (Value::Null, false, false),
        (json!({"maxUnavailable": 1}), false, false),
        (json!({"maxUnavailable": "100%"}), true, true),
    ] {
        for restarts in [false, true] {
            let mut scene = shops(10, strategy.clone());
            scene.versions += 1;
            scene.edit(json!({"paused": is_paused}));
            scene.run(|_, _| works);
            if restarts {
                scene.assert_restart_changes_nothing();
            }

            let reached = scene.having(V2);
            let shop = scene.having(V1)[0];
            scene.step(vec![with_printer(shop, "new"), with_printer(10, "new")]);
            scene.clusters += 1;
            for is_ready in [false, true] {
                scene.answer([shop, 10], is_ready);
                assert_eq!((scene.having("new"), scene.having(V2)), (vec![shop, 10], reached.clone()));
            }
        }
    }
}

#[test]
fn a_cluster_that_has_a_superseded_version_keeps_it_until_its_turn() {
    let mut scene = shops(40, Value::Null);
    scene.push();
    scene.answer(scene.told(), true);
    scene.answer(scene.told()[..5].to_vec(), true);
    scene.push();
    scene.assert_restart_changes_nothing();

    let shop = scene.having(V2).into_iter().find(|it| !scene.told().contains(it)).unwrap();
    scene.step(vec![with_printer(shop, "new")]);
    assert!(scene.having(V2).contains(&shop) && scene.having("new") == [shop]);
}

#[test]
fn a_paused_cluster_gets_no_values_and_a_first_version_has_nothing_to_stand_in() {
    let mut scene = shops(5, Value::Null);
    let paused = json!({"spec": {"paused": true, "templateValues": {"printer": "new"}}});
    scene.step(vec![Change::Put(Kind::Cluster, name(0), paused)]);
    assert!(scene.having("new").is_empty());

    let mut scene = Scene::without_bundle(5, Value::Null);
    scene.push();
    scene.run(|_, _| false);
    scene.step(vec![with_printer(5, "new")]);
    assert_eq!(scene.row(5).0.goal.live, None);
}

#[test]
fn a_new_cluster_gets_no_version_that_was_not_meant_for_it() {
    let mut scene = shops(5, Value::Null);
    scene.edit(json!({"targets": [{"clusterName": name(5), "doNotDeploy": true}]}));
    scene.push();
    scene.run(|_, _| false);
    scene.step(vec![with_printer(5, "new")]);
    assert_eq!(scene.row(5).0.goal.live, None);
}

#[test]
fn waiting_clusters_stay_behind_a_version_that_was_rolled_back_from() {
    let mut scene = shops(10, Value::Null);
    for _ in 0..2 {
        scene.push();
        scene.run(|_, _| true);
    }
    roll_back(&mut scene, 1);
    scene.run(|_, _| true);
    scene.push();
    scene.assert_restart_changes_nothing();
    assert_eq!((scene.having(V1).len(), scene.having(V2).len()), (7, 0));
}

#[test]
fn max_new_paces_the_last_good_version_too() {
    let mut scene = shops(1, json!({"maxNew": 2}));
    scene.wait(1);
    scene.clusters = 6;
    scene.step((1..6).map(|cluster| with_printer(cluster, "new")).collect());
    for expected in [2, 4, 5] {
        assert_eq!(scene.having("new").len(), expected);
        scene.wait(1);
    }
}
