//! One bundle on a fleet whose agents answer as a test tells them to.

use super::*;

/// Clusters `c000` and on, which have version 1 of the bundle `app` and are ready.
pub(super) struct Scene {
    pub world: World,
    pub fleet: Fleet,
    pub now: i64,
    pub clusters: usize,
    pub strategy: Value,
    pub versions: usize,
    /// What `helm.values` has in each further version.
    pub values: Value,
}

pub(super) fn name(cluster: usize) -> String {
    format!("c{cluster:03}")
}

/// The Cluster, with this as `printer` in its `templateValues`.
pub(super) fn with_printer(cluster: usize, printer: &str) -> Change {
    let labels = json!({"n": cluster.to_string()});
    let object = json!({"metadata": {"labels": labels}, "spec": {"templateValues": {"printer": printer}}});
    Change::Put(Kind::Cluster, name(cluster), object)
}

impl Scene {
    pub(super) fn new(clusters: usize, strategy: Value) -> Self {
        let mut scene = Self::without_bundle(clusters, json!({"maxUnavailable": "100%"}));
        scene.push();
        scene.step(vec![Change::Obey]);
        scene.strategy = strategy;
        scene
    }

    pub(super) fn without_bundle(clusters: usize, strategy: Value) -> Self {
        let mut scene = Self {
            world: World::default(),
            fleet: fleet_from_scratch(),
            now: 1000,
            clusters,
            strategy,
            versions: 0,
            values: Value::Null,
        };
        scene.step((0..clusters).map(|cluster| with_printer(cluster, "old")).collect());
        scene
    }

    pub(super) fn step(&mut self, changes: Vec<Change>) {
        let input = self.world.change(changes);
        self.take(input);
    }

    pub(super) fn take(&mut self, input: Input) {
        self.world.write(self.fleet.step(input, self.now));
        if !self.world.instructions.is_empty() {
            self.step(Vec::new());
        }
    }

    pub(super) fn push(&mut self) {
        self.wait(1);
        self.versions += 1;
        self.edit(json!({}));
    }

    pub(super) fn edit(&mut self, mut spec: Value) {
        spec["namespace"] = format!("v{}", self.versions).into();
        spec["targets"] = spec["targets"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&json!({"clusterSelector": {}})])
            .cloned()
            .collect();
        if !self.values.is_null() {
            spec["helm"] = json!({"values": self.values});
        }
        spec["rolloutStrategy"] = self.strategy.clone();
        self.step(vec![Change::Put(Kind::Bundle, "app".into(), json!({"spec": spec}))]);
    }

    pub(super) fn restart(&mut self) {
        self.fleet = fleet_from_scratch();
        self.take(self.world.snapshot());
    }

    /// It runs the steps that the fleet asks for on the way.
    pub(super) fn wait(&mut self, seconds: i64) {
        let end = self.now + seconds;
        while let Some(alarm) = self.fleet.next_alarm().filter(|alarm| *alarm <= end) {
            assert!(alarm > self.now);
            self.now = alarm;
            self.step(Vec::new());
        }
        self.now = end;
    }

    pub(super) fn row(&self, cluster: usize) -> &(Placement, Option<DeploymentReport>) {
        &self.world.rows[&(home(&name(cluster)), "app".into())]
    }

    /// Their agents poll, and say how their live versions fare.
    pub(super) fn answer(&mut self, clusters: impl IntoIterator<Item = usize>, works: bool) {
        let non_ready_status = if works { Vec::new() } else { vec![Default::default()] };
        let said = DeploymentReport { non_ready_status, ..Default::default() };
        self.report(clusters.into_iter().map(|cluster| (cluster, said.clone())));
    }

    /// Each report is about the cluster's live version. They arrive in one step.
    pub(super) fn report(&mut self, reports: impl IntoIterator<Item = (usize, DeploymentReport)>) {
        let mut input = Input::default();
        for (cluster, said) in reports.into_iter().filter(|it| !self.world.offline.contains(&name(it.0))) {
            let pair = (home(&name(cluster)), "app".to_owned());
            let (placement, report) = self.world.rows.get_mut(&pair).unwrap();
            *report = placement.goal.live.map(|live| DeploymentReport {
                observed_generation: placement.goal.generation,
                applied_deployment_id: live.to_string(),
                ..said
            });
            self.world.last_seen.insert(name(cluster), self.now);
            input.deployments.push(self.world.row(&pair));
        }
        self.take(input);
    }

    /// Those that have an order, and have not reported on it.
    pub(super) fn told(&self) -> Vec<usize> {
        let is_told = |cluster: &usize| {
            let (Placement { goal, .. }, report) = self.row(*cluster);
            goal.live.is_some() && report.as_ref().is_none_or(|it| it.observed_generation != goal.generation)
        };
        (0..self.clusters).filter(is_told).filter(|it| !self.world.offline.contains(&name(*it))).collect()
    }

    /// Agents answer until none has anything new. Returns how many rounds that took.
    pub(super) fn run(&mut self, works: impl Fn(&Self, usize) -> bool) -> usize {
        let mut rounds = 0;
        while !self.told().is_empty() {
            let (good, bad): (Vec<_>, Vec<_>) = self.told().into_iter().partition(|it| works(self, *it));
            self.answer(bad, false);
            self.answer(good, true);
            rounds += 1;
        }
        rounds
    }

    /// The options that the cluster is told to have, as text.
    pub(super) fn options(&self, cluster: usize) -> &str {
        self.row(cluster).0.goal.live.map_or("", |live| &self.world.blobs[&live.options])
    }

    /// Those whose options have this text.
    pub(super) fn having(&self, text: &str) -> Vec<usize> {
        (0..self.clusters).filter(|cluster| self.options(*cluster).contains(text)).collect()
    }

    /// A restart must change no order.
    #[track_caller]
    pub(super) fn assert_restart_changes_nothing(&mut self) {
        let rows = self.world.rows.clone();
        let rollout = self.status().rollout;
        self.restart();
        assert!(rows == self.world.rows, "the restart has changed a deployment");
        assert_eq!(rollout.values, self.status().rollout.values);
    }

    pub(super) fn flip(&mut self, cluster: usize) {
        self.step(vec![Change::Flip(name(cluster))]);
    }

    pub(super) fn updated(&self) -> Vec<usize> {
        (0..self.clusters)
            .filter(|cluster| self.row(*cluster).0.goal.live == Some(self.row(*cluster).0.goal.staged))
            .collect()
    }

    pub(super) fn status(&self) -> BundleStatus {
        self.world.all::<Bundle>().remove(0).status
    }

    #[track_caller]
    pub(super) fn assert_says(&self, phase: RolloutPhase, part: &str) {
        let rollout = self.status().rollout;
        assert!(rollout.phase == Some(phase) && rollout.message.contains(part), "{rollout:?}");
    }
}

pub(super) fn listed(name: &str, clusters: &[usize]) -> Value {
    let values: Vec<_> = clusters.iter().map(usize::to_string).collect();
    json!({"name": name, "clusterSelector": {"matchExpressions": [{"key": "n", "operator": "In", "values": values}]}})
}
