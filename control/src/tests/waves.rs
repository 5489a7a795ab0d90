//! Rollouts without a `maxUnavailable`.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::scene::*;
use super::*;

const V2: &str = r#""namespace":"v2""#;
const V3: &str = r#""namespace":"v3""#;

fn bound(clusters: usize) -> usize {
    (clusters / 100).max(3)
}

fn everyone() -> Value {
    json!({"name": "everyone", "clusterSelector": {}})
}

fn after_canaries(canaries: &[usize]) -> Value {
    json!({"partitions": [listed("canary", canaries), everyone()]})
}

fn any_size() -> impl Strategy<Value = usize> {
    prop_oneof![6 => prop::sample::select(vec![1, 2, 3, 5, 40, 50, 100]), 1 => 150..450usize]
}

#[derive(Clone, Debug)]
enum Event {
    /// One that has the version says this of it.
    Fails(Index, Box<DeploymentReport>),
    /// One that has the version hears of it, and then falls silent.
    Dies(Index),
    /// Any goes offline or comes back.
    Flips(Index),
    /// One that lacks the version says whether it works.
    Reports(Index, bool),
    ChangesValues(Index),
    Enrols,
    Restart,
    Wait(i64),
}

fn any_event() -> impl Strategy<Value = Event> {
    let failure = prop::sample::select(vec![
        DeploymentReport { error: "refused".into(), ..Default::default() },
        DeploymentReport { non_ready_status: vec![Default::default()], ..Default::default() },
        DeploymentReport { pending: true, ..Default::default() },
    ]);
    prop_oneof![
        6 => (any::<Index>(), failure).prop_map(|(index, report)| Event::Fails(index, Box::new(report))),
        1 => any::<Index>().prop_map(Event::Dies),
        2 => any::<Index>().prop_map(Event::Flips),
        3 => any::<(Index, bool)>().prop_map(|(index, works)| Event::Reports(index, works)),
        1 => any::<Index>().prop_map(Event::ChangesValues),
        1 => Just(Event::Enrols),
        1 => Just(Event::Restart),
        2 => prop::sample::select(vec![1, 700, 100_000]).prop_map(Event::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), cases: 60, ..Default::default() })]

    #[test]
    fn a_version_that_fails_everywhere_stays_in_the_first_wave_and_the_first_partition(
        clusters in any_size(),
        canaries in 0..6usize,
        soaks: bool,
        is_first_version: bool,
        failing_before in prop::collection::vec(any::<Index>(), 0..8),
        events in prop::collection::vec(any_event(), 5..40),
    ) {
        let canaries = Vec::from_iter(0..canaries.min(clusters));
        let mut strategy = if canaries.is_empty() { json!({}) } else { after_canaries(&canaries) };
        strategy["soakTime"] = if soaks { "10m" } else { "" }.into();
        let mut scene = Scene::without_bundle(clusters, strategy);
        scene.values = json!({"printer": "${ .ClusterValues.printer }"});
        if !is_first_version {
            let strategy = std::mem::replace(&mut scene.strategy, json!({}));
            scene.push();
            scene.run(|_, _| true);
            scene.answer(failing_before.iter().map(|index| index.index(clusters)), false);
            scene.strategy = strategy;
        }
        scene.versions = 1;
        scene.push();

        // Agents that are in touch hear of an order at once.
        let mut reached = BTreeSet::new();
        for event in events {
            let having = scene.having(V2);
            for cluster in having.iter().filter(|it| !scene.world.offline.contains(&name(**it))) {
                scene.world.last_seen.insert(name(*cluster), scene.now);
            }
            reached.extend(having.iter().copied());
            prop_assert!(!reached.is_empty() && reached.len() <= bound(scene.clusters), "{reached:?}");
            prop_assert!(canaries.is_empty() || reached.iter().all(|it| canaries.contains(it)), "{reached:?}");

            match event {
                Event::Fails(index, report) => scene.report([(*index.get(&having), *report)]),
                Event::Dies(index) => scene.flip(*index.get(&having)),
                Event::Flips(index) => scene.flip(index.index(clusters)),
                Event::Reports(index, works) => {
                    scene.answer(Some(index.index(clusters)).filter(|it| !having.contains(it)), works)
                }
                Event::ChangesValues(index) => {
                    scene.step(vec![with_printer(index.index(clusters), &format!("p{}", scene.now))])
                }
                Event::Enrols => {
                    scene.step(vec![with_printer(scene.clusters, "old")]);
                    scene.clusters += 1;
                }
                Event::Restart => scene.assert_restart_changes_nothing(),
                Event::Wait(seconds) => scene.wait(seconds),
            }
        }
    }

    #[test]
    fn a_good_version_completes_although_two_percent_fail_were_failing_or_are_offline(
        clusters in any_size(),
        has_canaries: bool,
        in_first_wave in any::<Index>(),
        picks in prop::collection::vec(any::<[Index; 4]>(), 9),
        order in prop::collection::vec((any::<Index>(), 1..30usize), 8),
    ) {
        let mut strategy = if has_canaries { after_canaries(&Vec::from_iter(0..clusters.min(4))) } else { json!({}) };
        strategy["autoRollback"] = true.into();
        let mut scene = Scene::new(clusters, strategy);
        let pick = |place: usize| {
            BTreeSet::from_iter(picks.iter().take(clusters / 50).map(|picks| picks[place].index(clusters)))
        };
        let failing_before = pick(0);
        let offline = pick(1);
        scene.answer(failing_before.iter().copied(), false);
        offline.iter().for_each(|cluster| scene.flip(*cluster));
        scene.push();

        // As many of the first wave fail as can be told from a bad version. Nobody knows yet of those that are gone.
        let first_wave = scene.updated();
        let early = in_first_wave.index(if has_canaries { 2 } else { first_wave.len() }).min(clusters / 50);
        let is_later = |it: &usize| *it >= 4 && !first_wave.contains(it);
        let failing = first_wave[..early].iter().copied().chain(pick(2).into_iter().filter(is_later));
        let failing = BTreeSet::from_iter(failing.take(clusters / 50));
        let gone = BTreeSet::from_iter(pick(3).difference(&offline).copied().filter(is_later));

        for (round, (start, count)) in order.iter().cycle().enumerate() {
            let mut told = Vec::from_iter(scene.told().into_iter().filter(|it| !gone.contains(it)));
            if told.is_empty() {
                let Some(last) = gone.iter().find(|it| !scene.world.offline.contains(&name(**it))) else { break };
                scene.flip(*last);
                continue;
            }
            let start = start.index(told.len());
            told.rotate_left(start);
            told.truncate(*count);
            let (bad, good): (Vec<_>, Vec<_>) =
                told.into_iter().partition(|it| failing.contains(it) || failing_before.contains(it));
            scene.answer(bad, false);
            scene.answer(good, true);
            if round == 2 {
                scene.assert_restart_changes_nothing();
            }
        }

        scene.wait(10_000);
        scene.assert_says(RolloutPhase::Complete, "");
        prop_assert_eq!(scene.having(V2).len(), clusters);
    }
}

#[test]
fn the_number_of_waves_grows_with_the_logarithm_of_the_fleet() {
    for (clusters, waves) in [(1, 1), (2, 1), (3, 1), (5, 2), (40, 3), (300, 4), (1200, 4)] {
        let mut scene = Scene::without_bundle(clusters, Value::Null);
        for _ in 0..2 {
            scene.push();
            assert_eq!(scene.run(|_, _| true), waves, "{clusters} clusters");
            scene.assert_says(RolloutPhase::Complete, "");
        }
    }
}

#[test]
fn a_report_within_a_wave_costs_its_own_cluster() {
    let mut scene = Scene::new(900, Value::Null);
    scene.push();
    scene.answer(scene.told(), true);

    let examined = scene.fleet.examined;
    let rows = scene.updated().len();
    scene.answer([scene.told()[0]], true);
    assert_eq!((scene.fleet.examined - examined, scene.updated().len()), (1, rows));
}

#[test]
fn a_version_that_fails_on_many_stops_early() {
    let mut scene = Scene::new(400, Value::Null);
    scene.push();
    scene.run(|_, cluster| cluster % 3 != 0);
    assert!(scene.updated().len() < 100, "{}", scene.updated().len());

    scene.wait(1000);
    scene.assert_says(RolloutPhase::Stalled, "so the next wave waits");
}

#[test]
fn an_explicit_limit_keeps_fleets_way() {
    let unlimited = json!({"name": "everyone", "clusterSelector": {}, "maxUnavailable": "100%"});
    for (strategy, reached) in [
        (json!({"maxUnavailable": "100%"}), 40),
        (json!({"maxUnavailable": "100%", "partitions": [listed("canary", &[0]), everyone()]}), 40),
        (json!({"partitions": [unlimited]}), 40),
        (json!({"maxUnavailable": 10}), 10),
    ] {
        let mut scene = Scene::new(40, strategy);
        scene.push();
        scene.run(|_, _| false);
        assert_eq!(scene.updated().len(), reached);
    }

    let mut scene = Scene::new(40, json!({"partitions": [listed("canary", &[0]), unlimited]}));
    scene.push();
    assert_eq!(scene.updated(), [0]);
    scene.answer([0], true);
    assert_eq!(scene.updated().len(), 40);
}

#[test]
fn in_a_small_fleet_one_failing_canary_holds_the_rest() {
    let mut scene = Scene::new(40, after_canaries(&[0, 1, 2, 3]));
    scene.push();
    scene.run(|_, cluster| cluster != 2);
    assert_eq!(scene.updated(), [0, 1, 2, 3]);
    scene.assert_says(RolloutPhase::Progressing, "not ready on 1 cluster of partition \"canary\"");
}

#[test]
fn a_partition_whose_clusters_are_all_away_or_paused_holds_the_next() {
    let paused = json!({"metadata": {"labels": {"n": "1"}}, "spec": {"paused": true}});
    let mut scene = Scene::new(10, after_canaries(&[0, 1]));
    scene.step(vec![Change::Flip(name(0)), Change::Put(Kind::Cluster, name(1), paused)]);
    scene.push();
    scene.assert_says(RolloutPhase::Stalled, "no cluster of partition \"canary\" has tried this version");
    assert!(scene.updated().is_empty());

    scene.flip(0);
    scene.run(|_, _| true);
    assert_eq!(scene.updated().len(), 9);
}

#[test]
fn automatic_partitions_that_soak_pass_over_two_percent_that_fail() {
    let strategy = json!({"autoPartitionThreshold": 2, "autoPartitionSize": "10%", "soakTime": "1m"});
    let mut scene = Scene::new(100, strategy);
    scene.push();
    assert_eq!(scene.updated(), [0, 1, 2]);
    for reached in (10..=100).step_by(10) {
        scene.run(|_, cluster| cluster > 1);
        assert_eq!(scene.updated().len(), reached);
        scene.wait(61);
    }
    scene.assert_says(RolloutPhase::Complete, "");
}

#[test]
fn further_versions_go_to_the_clusters_that_the_first_has_broken() {
    let mut scene = Scene::new(40, Value::Null);
    scene.push();
    let broken = scene.updated();
    for _ in 0..3 {
        scene.run(|_, _| false);
        scene.push();
        assert_eq!(scene.updated(), broken);
    }
    scene.run(|_, _| true);
    scene.assert_says(RolloutPhase::Complete, "");
}

#[test]
fn a_few_clusters_that_stay_broken_hold_no_fix() {
    let mut scene = Scene::new(200, Value::Null);
    scene.push();
    let broken = scene.updated();
    scene.run(|_, _| false);

    scene.push();
    scene.run(|_, cluster| !broken.contains(&cluster));
    assert_eq!(scene.having(V3).len(), 200);
}

#[test]
fn clusters_that_a_version_does_not_change_open_no_wave() {
    let mut scene = Scene::without_bundle(40, Value::Null);
    scene.push();
    scene.run(|_, _| true);

    let mut half = listed("half", &Vec::from_iter(0..20));
    half["namespace"] = "bad".into();
    scene.edit(json!({"targets": [half]}));
    scene.run(|_, _| false);
    assert_eq!(scene.having("bad").len(), 3);
}

#[test]
fn clusters_whose_templates_fail_take_no_room() {
    let mut scene = Scene::new(200, Value::Null);
    scene.step((0..4).map(|cluster| Change::Put(Kind::Cluster, name(cluster), json!({}))).collect());
    scene.values = json!({"printer": "${ .ClusterValues.printer }"});
    scene.push();
    scene.run(|_, _| true);
    assert_eq!(scene.having(V2).len(), 196);
    scene.assert_says(RolloutPhase::Complete, "");
}

#[test]
fn agents_that_only_observe_all_get_the_version() {
    let mut scene = Scene::without_bundle(40, Value::Null);
    scene.push();
    let said =
        DeploymentReport { pending: true, waiting: "only observing, since".into(), ..Default::default() };
    while !scene.told().is_empty() {
        scene.report(scene.told().into_iter().map(|cluster| (cluster, said.clone())));
    }
    assert_eq!((scene.updated().len(), scene.status().versions[0].outcome), (40, None));
}

#[test]
fn a_halted_version_is_rolled_back_if_that_is_asked_for() {
    let mut scene = Scene::new(40, json!({"autoRollback": true}));
    scene.push();
    scene.run(|_, _| false);
    scene.wait(1000);
    scene.assert_says(RolloutPhase::RolledBack, "failed on 3 clusters");
    assert!(scene.having(V2).is_empty());
}

#[test]
fn a_site_that_fails_for_its_own_reasons_keeps_no_partition_from_soaking() {
    let mut strategy = after_canaries(&[0, 1, 2, 3]);
    strategy["soakTime"] = "1h".into();
    strategy["autoRollback"] = true.into();
    let mut scene = Scene::new(100, strategy);
    scene.push();
    for reached in [4, 100] {
        scene.run(|_, cluster| cluster != 1 && cluster != 70);
        assert_eq!(scene.updated().len(), reached);
        scene.assert_says(RolloutPhase::Soaking, "soaks until");
        scene.wait(3601);
    }
    scene.assert_says(RolloutPhase::Complete, "");
}

#[test]
fn an_edit_that_empties_a_partition_holds_the_rollout_until_it_is_mended() {
    let slips: [fn(&mut Scene); 4] = [
        |scene| scene.strategy = after_canaries(&[99]),
        |scene| scene.strategy["partitions"][0] = listed("renamed", &[99]),
        |scene| scene.step(vec![Change::Put(Kind::Cluster, name(0), json!({}))]),
        |scene| {
            scene.strategy = after_canaries(&[99]);
            scene.strategy["maxUnavailable"] = "50%".into();
        },
    ];
    for slip in slips {
        let mut scene = Scene::new(10, after_canaries(&[0]));
        scene.edit(json!({}));
        slip(&mut scene);
        scene.push();
        scene.assert_restart_changes_nothing();
        scene.assert_says(RolloutPhase::Stalled, "has no clusters since an edit");
        assert!(scene.updated().is_empty());

        scene.strategy = after_canaries(&[1]);
        scene.edit(json!({}));
        assert_eq!(scene.updated(), [1]);
    }
}

#[test]
fn a_partition_that_never_had_clusters_holds_nothing() {
    let mut scene = Scene::without_bundle(10, after_canaries(&[99]));
    for _ in 0..2 {
        scene.push();
        scene.run(|_, _| true);
        scene.assert_says(RolloutPhase::Complete, "");
        scene.restart();
    }
}

/// As the first release stored them, with no numbers.
fn strip_numbers(scene: &mut Scene) {
    for (placement, _) in scene.world.rows.values_mut() {
        let mut goal = Goal::clone(&placement.goal);
        goal.course.number = None;
        goal.course.turn = goal.course.turn.map(|turn| Turn { number: 0, number_before: None, ..turn });
        placement.goal = goal.into();
    }
}

#[test]
fn goals_without_numbers_keep_their_orders_and_a_halted_rollout_stays_halted() {
    let mut scene = Scene::without_bundle(40, json!({"maxUnavailable": "100%"}));
    scene.values = json!({"printer": "${ .ClusterValues.printer }"});
    scene.push();
    scene.run(|_, _| true);
    scene.strategy = after_canaries(&[0]);
    scene.push();
    scene.run(|_, _| false);

    strip_numbers(&mut scene);
    scene.restart();
    assert_eq!((scene.having(V2), scene.told()), (vec![0], vec![]));
    scene.step(vec![with_printer(7, "new")]);
    assert_eq!((scene.having(V2), scene.having("new")), (vec![0], vec![7]));
}
