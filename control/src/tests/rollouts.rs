//! Rollouts of one bundle, with agents that answer in any order.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::scene::*;
use super::*;

#[derive(Clone, Debug)]
enum Event {
    Answer(usize, bool),
    Flip(usize),
    Push,
    Restart,
    Wait(i64),
}

const CLUSTERS: usize = 9;

/// The limits as they are stated, worked out from the stored rows alone.
struct Model<'a> {
    scene: &'a Scene,
    partitions: &'a [Vec<usize>],
    limit: Amount,
}

impl Model<'_> {
    fn is_updated(&self, cluster: usize) -> bool {
        self.scene.updated().contains(&cluster)
    }

    fn works(&self, cluster: usize) -> bool {
        let (Placement { goal, .. }, report) = self.scene.row(cluster);
        report.as_ref().is_some_and(|report| {
            let is_current = report.observed_generation == goal.generation || goal.course.turn.is_none();
            is_current
                && Some(&report.applied_deployment_id) == goal.live.map(|live| live.to_string()).as_ref()
                && report.non_ready_status.is_empty()
        })
    }

    fn is_offline(&self, cluster: usize) -> bool {
        self.scene.world.offline.contains(&name(cluster))
    }

    /// It has had a turn since the last good version.
    fn is_lost(&self, cluster: usize) -> bool {
        let versions = self.scene.status().versions;
        let good =
            versions[..versions.len() - 1].iter().rposition(|it| it.outcome == Some(Outcome::Good)).unwrap();
        self.scene.row(cluster).0.goal.course.turn.map(|turn| turn.at)
            >= pinnace_store::read_time(&versions[good + 1].created)
    }

    fn down(&self, clusters: &[usize]) -> i64 {
        let is_down = |it: usize| if self.is_offline(it) { self.is_lost(it) } else { !self.works(it) };
        clusters.iter().filter(|cluster| is_down(**cluster)).count() as i64
    }

    fn is_unavailable(&self, clusters: &[usize]) -> bool {
        let present: Vec<_> =
            clusters.iter().filter(|it| !self.is_offline(**it) || self.is_lost(**it)).collect();
        let behind = present
            .iter()
            .filter(|it| self.is_offline(***it) || !self.is_updated(***it) || !self.works(***it));
        behind.count() * clusters.len() > self.limit.of(clusters.len() as i64) as usize * present.len()
    }

    fn may_have_let_in(&self, cluster: usize, was_working: bool, allowed: i64) -> bool {
        let is_within =
            |clusters: &[usize]| !was_working || self.down(clusters) <= self.limit.of(clusters.len() as i64);
        let is_open = |index: usize| {
            self.partitions[..index].iter().filter(|it| self.is_unavailable(it)).count() as i64 <= allowed
        };
        let mut own = self.partitions.iter().enumerate().filter(|(_, clusters)| clusters.contains(&cluster));
        !self.is_offline(cluster)
            && is_within(&Vec::from_iter(0..CLUSTERS))
            && own.any(|(index, own)| is_open(index) && is_within(own))
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 200, ..Default::default() })]

    #[test]
    fn the_limits_hold_under_any_order_of_reports_and_a_good_version_gets_everywhere(
        limit in prop_oneof![(1..4i64).prop_map(|count| json!(count)), (0..90).prop_map(|percent| json!(format!("{percent}%")))],
        allowed in 0..2i64,
        size in 1..=CLUSTERS,
        places in prop::option::of(prop::collection::vec(0..4usize, CLUSTERS)),
        events in prop::collection::vec(prop_oneof![
            12 => (0..CLUSTERS, prop::bool::weighted(0.8)).prop_map(|(cluster, works)| Event::Answer(cluster, works)),
            4 => (0..CLUSTERS).prop_map(Event::Flip),
            1 => Just(Event::Push),
            1 => Just(Event::Restart),
            2 => (1..20i64).prop_map(Event::Wait),
        ], 10..60),
    ) {
        let mut strategy = json!({"maxUnavailable": limit, "maxUnavailablePartitions": allowed, "autoPartitionSize": size, "autoPartitionThreshold": 1});
        let mut partitions: Vec<Vec<_>> = Vec::from_iter(0..CLUSTERS).chunks(size).map(Vec::from).collect();
        if let Some(places) = places {
            partitions = (0..4).map(|place| (0..CLUSTERS).filter(|cluster| places[*cluster] == place).collect()).collect();
            partitions.retain(|clusters: &Vec<_>| !clusters.is_empty());
            strategy["partitions"] = partitions.iter().map(|clusters| listed("", clusters)).collect();
        }
        let (mut scene, limit) = (Scene::new(CLUSTERS, strategy), Amount::read(&from_value(limit).unwrap()).unwrap());
        for event in [Event::Push].into_iter().chain(events) {
            let before = scene.world.rows.clone();
            match event {
                Event::Answer(cluster, works) => scene.answer([cluster], works),
                Event::Flip(cluster) => scene.flip(cluster),
                Event::Push => scene.push(),
                Event::Wait(seconds) => scene.wait(seconds),
                Event::Restart => {
                    let status = scene.status();
                    scene.restart();
                    prop_assert_eq!((&before, status), (&scene.world.rows, scene.status()));
                }
            }
            let model = Model { scene: &scene, partitions: &partitions, limit };
            for cluster in scene.updated() {
                let ((old, _), (new, report)) = (&before[&(home(&name(cluster)), "app".into())], scene.row(cluster));
                let was_working = report.as_ref().is_some_and(|it| old.goal.is_applied(it) && it.non_ready_status.is_empty());
                prop_assert!(old.goal.live == new.goal.live || model.may_have_let_in(cluster, was_working, allowed), "{cluster}");
            }
        }
        (0..CLUSTERS).filter(|it| scene.world.offline.contains(&name(*it))).collect::<Vec<_>>().into_iter().for_each(|it| scene.flip(it));
        (0..=CLUSTERS).for_each(|_| scene.answer(0..CLUSTERS, true));
        prop_assert_eq!((scene.updated().len(), scene.status().rollout.phase), (CLUSTERS, Some(RolloutPhase::Complete)));
    }
}

/// rancher/fleet#192
#[test]
fn an_offline_cluster_blocks_nobody_and_one_that_falls_silent_after_its_turn_does() {
    let mut scene = Scene::new(3, json!({"maxUnavailable": 1}));
    scene.flip(0);
    for _ in 0..2 {
        scene.push();
        assert_eq!(scene.updated(), [1]);
        scene.answer([1], true);
        scene.answer([2], true);
        assert_eq!((scene.updated(), scene.status().rollout.skipped), (vec![1, 2], 1));
    }
    scene.flip(0);
    assert_eq!((scene.updated().len(), scene.row(0).0.goal.generation), (3, 2), "straight to the newest");
    scene.answer([0], true);
    scene.push();
    scene.world.last_seen.insert(name(0), scene.now);
    scene.flip(0);
    scene.wait(10_000);
    assert_eq!(scene.updated(), [0]);
    scene.assert_says(RolloutPhase::Stalled, "unavailable on 1 cluster, and maxUnavailable is 1");
    scene.push();
    assert_eq!(scene.updated(), [0; 0], "the next version may cut the link too");
    scene.step(vec![Change::Put(Kind::Cluster, name(0), json!({"spec": {"paused": true}}))]);
    assert_eq!(scene.updated(), [1]);
}

#[test]
fn a_turn_is_taken_back_from_a_cluster_that_was_gone_before_anyone_knew() {
    let mut scene = Scene::new(3, json!({"maxUnavailable": 1}));
    let first = scene.row(0).0.goal.live;
    scene.push();
    assert_eq!(scene.updated(), [0]);
    scene.flip(0);
    assert_eq!((scene.updated(), scene.row(0).0.goal.live), (vec![1], first));
    scene.flip(0);
    assert_eq!(scene.updated(), [1], "it is healthy, so it waits like any other");
}

#[test]
fn offline_clusters_are_no_successes() {
    let partitions = [listed("gone", &[0, 1]), listed("thin", &[2, 3, 4, 5]), listed("rest", &[6, 7])];
    let mut scene = Scene::new(8, json!({"maxUnavailable": 2, "partitions": partitions}));
    [0, 1, 2, 3, 4].into_iter().for_each(|cluster| scene.flip(cluster));
    scene.push();
    scene.answer([5], false);
    assert_eq!(scene.updated(), [5]);
    scene.answer([5], true);
    assert_eq!(scene.updated(), [5, 6, 7]);
}

#[test]
fn a_partition_must_stay_ready_for_its_soak_time_even_across_a_restart_or_a_pause() {
    let mut scene = Scene::new(
        3,
        json!({"soakTime": "30m", "partitions": [listed("canary", &[1]), listed("rest", &[0, 1])]}),
    );
    scene.versions += 1;
    scene.edit(json!({"paused": true}));
    scene.wait(1000);
    scene.assert_says(RolloutPhase::Paused, "paused");
    scene.edit(json!({}));
    for works in [true, false, true] {
        scene.answer([1], works);
        scene.wait(1700);
    }
    // What is left of it is too short to tell whether the canary is still there.
    scene.restart();
    scene.wait(630);
    scene.assert_says(RolloutPhase::Soaking, "\"canary\" soaks until");
    assert_eq!(scene.updated(), [1]);
    scene.wait(1);
    assert_eq!((scene.updated(), scene.status().rollout.unpartitioned_clusters), (vec![0, 1], vec![name(2)]));
    assert!(scene.status().conditions[0].message.starts_with("Unpartitioned(1)"));
}

#[test]
fn only_failures_past_the_deadline_roll_back_and_that_lasts_until_the_source_changes() {
    let mut scene =
        Scene::new(4, json!({"maxUnavailable": 2, "autoRollback": true, "progressDeadline": "60s"}));
    let good = scene.row(0).0.goal.live;
    scene.push();
    scene.wait(500);
    assert_eq!(scene.status().rollout.rolled_back_to, 0, "those who have said nothing may be offline");
    scene.answer([0, 1], false);
    scene.wait(40);
    scene.restart();
    scene.wait(60);
    scene.assert_says(RolloutPhase::Stalled, "returns to version 1");
    scene.wait(1);
    for change in [Scene::restart, |scene: &mut Scene| scene.edit(json!({"paused": true}))] {
        change(&mut scene);
        scene.assert_says(RolloutPhase::RolledBack, "version 1 stands in for version 2");
        assert!((0..4).all(|cluster| scene.row(cluster).0.goal.live == good));
    }
    scene.edit(json!({"keepResources": true}));
    scene.answer(0..4, true);
    let guarded = r#"{"namespace":"v1","correctDrift":{"enabled":true},"keepResources":true}"#;
    assert_eq!(scene.row(0).0.goal.live.unwrap().options, Digest::of(guarded));
    assert_eq!(scene.status().conditions[0].reason, "RolledBack");
    scene.push();
    assert_eq!((scene.updated(), scene.status().rollout.rolled_back_to), (vec![0, 1], 0));
}

#[test]
fn clusters_that_a_version_does_not_change_do_not_vouch_for_it() {
    let mut scene = Scene::new(6, json!({"maxUnavailable": "50%", "autoRollback": true}));
    scene.wait(1);
    scene.edit(json!({"targets": [{"clusterName": name(2), "namespace": "bad"}]}));
    scene.answer([2], false);
    scene.wait(1000);
    scene.assert_says(RolloutPhase::RolledBack, "failed on 1 cluster,");
    scene.answer([2], true);
    scene.edit(json!({"targets": [{"clusterName": "nobody", "namespace": "bad"}]}));
    scene.assert_says(RolloutPhase::Complete, "");
}

#[test]
fn a_strategy_that_cannot_do_what_it_says_gets_a_warning() {
    let nobody = json!({"partitions": [listed("canary", &[9]), listed("rest", &[0, 1])]});
    for (strategy, expected) in
        [(nobody, "\"canary\" has no clusters"), (json!({"autoPartitionSize": 1}), "autoPartitionThreshold")]
    {
        let mut scene = Scene::new(2, strategy);
        scene.edit(json!({}));
        assert!(scene.status().conditions[0].message.contains(expected), "{:?}", scene.status());
    }
}

#[test]
fn max_new_lets_so_many_clusters_in_each_second() {
    let mut scene = Scene::new(0, json!({"maxNew": 2, "maxUnavailable": "100%"}));
    scene.push();
    scene.clusters = 5;
    scene.step((0..5).map(|cluster| Change::Put(Kind::Cluster, name(cluster), json!({}))).collect());
    for expected in [2, 4, 5] {
        assert_eq!(scene.updated().len(), expected);
        scene.wait(1);
    }
}

#[test]
fn a_report_in_a_large_rollout_costs_its_own_cluster_and_the_next() {
    let mut scene = Scene::new(900, json!({"maxUnavailable": "1%"}));
    scene.push();
    while scene.fleet.has_backlog() {
        scene.step(Vec::new());
    }
    let (mut input, examined) = (Input::default(), scene.fleet.examined);
    let (placement, report) = scene.world.rows.get_mut(&(home(&name(1)), "app".into())).unwrap();
    let applied_deployment_id = placement.goal.staged.to_string();
    *report = Some(DeploymentReport { observed_generation: 2, applied_deployment_id, ..Default::default() });
    scene.world.add_rows(&mut input);
    input.deployments.retain(|row| *row.home == home(&name(1)));
    let effects = scene.fleet.step(input, scene.now);
    assert_eq!((scene.fleet.examined - examined, effects.placed.len(), effects.statuses.len()), (1, 1, 3));
}
