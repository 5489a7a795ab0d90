//! Turns deployments into the status of Clusters and ClusterGroups.
//!
//! A group's counters are kept incrementally, so building a status costs the same
//! for ten clusters as for a hundred thousand.

use std::collections::{BTreeSet, HashMap};

use pinnace_crds::*;
use pinnace_store::{Agent, Consequences, Home, Placement, Shared, Standing, show_time};

const WAIT_CHECK_IN: &str = "WaitCheckIn";
const REMOVING: &str = "Removing";
const CLONED: &str = "Cloned";
const RESTORED: &str = "Restored";

/// The agent that holds a cluster.
pub(crate) struct Holder {
    pub standing: Standing,
    /// It is up to date only while the agent is offline.
    pub last_seen: i64,
    credential: Digest,
    issued_at: i64,
    report: AgentStatus,
}

impl From<Agent> for Holder {
    fn from(Agent { standing, last_seen, credential, issued_at, report, .. }: Agent) -> Self {
        Self { standing, last_seen, credential, issued_at, report: *report.unwrap_or_default() }
    }
}

impl Holder {
    pub(crate) fn is_upgradable(&self) -> Option<bool> {
        self.report.upgradable
    }

    pub(crate) fn can(&self, capability: Capability) -> bool {
        self.report.can(capability)
    }

    /// Whether it is held after a restore, and has said that it has this version.
    pub(crate) fn has_deployed(&self, name: &str, version: Version) -> bool {
        self.standing.is_restored
            && self
                .report
                .deployed
                .iter()
                .any(|it| it.name == name && it.deployment_id == version.to_string())
    }

    /// What says more about the cluster than its deployments do.
    fn trouble<'a>(
        &self,
        placements: impl Iterator<Item = (&'a str, &'a Placement)>,
    ) -> Option<(String, String)> {
        match self.standing {
            Standing { is_offline: true, .. } => Some((State::Offline.to_string(), "the agent has missed two polls".into())),
            Standing { is_contested: true, .. } => Some((
                CLONED.into(),
                "another box has this identity too, so neither gets changes; see `kubectl get clusterregistrations -l pinnace/reason=Clone`".into(),
            )),
            Standing { is_restored: true, .. } => {
                let outlook = Consequences::of(Some(&self.report), placements);
                Some((RESTORED.into(), format!("it has had orders that the upstream has lost, and gets none until `pinnace approve cluster/NAME`, which {outlook}")))
            }
            _ => None,
        }
    }

    fn credential(&self) -> CredentialStatus {
        CredentialStatus {
            fingerprint: self.credential.fingerprint(),
            issued: show_time(self.issued_at),
            rotating: self.standing.is_rotating,
        }
    }
}

pub(crate) struct Deployment {
    pub placement: Placement,
    pub report: Option<Shared<DeploymentReport>>,
    /// That of its cluster.
    pub standing: Standing,
}

impl Deployment {
    /// None while it is being removed, or waits to be, when it counts nowhere.
    pub(crate) fn state(&self) -> Option<State> {
        let state = if self.standing.is_offline {
            State::Offline
        } else {
            self.placement.goal.state(self.report.as_deref())
        };
        (!self.placement.is_removal() && !self.placement.goal.is_leaving()).then_some(state)
    }

    /// A Bundle measures against its newest version, so one that is held back is not applied.
    pub(crate) fn state_for_bundle(&self) -> Option<State> {
        let is_held_back = self.placement.goal.live != Some(self.placement.goal.staged);
        self.state().map(|state| match state {
            State::OutOfSync | State::NotReady if is_held_back => State::WaitApplied,
            state => state,
        })
    }

    /// Those whose blobs must stay. What the agent last applied is the base of its next delta.
    pub(crate) fn versions(&self) -> impl Iterator<Item = Version> {
        let goal = &self.placement.goal;
        let applied = self.report.as_ref().and_then(|report| report.applied_deployment_id.parse().ok());
        let before_turn = goal.course.turn.and_then(|turn| turn.before);
        let before_refresh = goal.course.refreshed.as_ref().and_then(|refreshed| refreshed.before);
        let refresh = goal.course.refresh.as_ref().map(|refresh| refresh.version);
        [Some(goal.staged), goal.live, before_turn, before_refresh, refresh, applied].into_iter().flatten()
    }

    /// An offline cluster's objects are unknown.
    pub(crate) fn resources(&self) -> ResourceCounts {
        let counts = self.report.as_ref().map(|report| report.resource_counts).unwrap_or_default();
        match self.standing.is_offline {
            true => ResourceCounts {
                desired_ready: counts.desired_ready,
                unknown: counts.desired_ready,
                ..Default::default()
            },
            false => counts,
        }
    }

    /// Why a removal is not ordered, or the agent has not finished one that it has heard of.
    fn stalled_removal(&self) -> Option<&str> {
        if let Some(why) = self.placement.goal.removal_obstacle() {
            return Some(why);
        }
        let report = self.report.as_ref().filter(|report| {
            self.placement.is_removal() && report.observed_generation == self.placement.goal.generation
        })?;
        [&report.error, &report.waiting].into_iter().find(|why| !why.is_empty()).map(String::as_str)
    }

    /// How many objects its agent prunes only after an approval that has not been given.
    pub(crate) fn waiting_prunes(&self) -> i64 {
        let goal = &self.placement.goal;
        let report = self.report.as_ref().filter(|report| report.observed_generation == goal.generation);
        let is_due = goal.live_approval().is_none() && self.state().is_some();
        report.filter(|_| is_due).map_or(0, |report| report.waiting_prunes)
    }

    pub(crate) fn warnings(&self) -> &[String] {
        let current = self
            .report
            .as_ref()
            .filter(|report| report.observed_generation == self.placement.goal.generation);
        current.filter(|_| self.state().is_some()).map_or(&[], |report| &report.warnings)
    }

    pub(crate) fn describe(&self, name: String, state: State) -> NonReadyDeployment {
        let report = self.report.as_deref();
        let applied = report.filter(|report| self.placement.goal.is_applied(report));
        NonReadyDeployment {
            name,
            bundle_state: state.to_string(),
            message: self.standing.explain(&self.placement.goal, report),
            modified_status: applied.map(|report| report.modified_status.clone()).unwrap_or_default(),
            non_ready_status: applied.map(|report| report.non_ready_status.clone()).unwrap_or_default(),
        }
    }
}

/// What one cluster adds to each group that it is in.
#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    states: StateCounts,
    resources: ResourceCounts,
    is_ready: bool,
}

impl Share {
    pub(crate) fn of<'a>(holder: Option<&Holder>, deployments: impl Iterator<Item = &'a Deployment>) -> Self {
        let is_ready =
            holder.is_some_and(|holder| !holder.standing.is_offline && !holder.standing.is_frozen());
        let mut share = Self { is_ready, ..Self::default() };
        for deployment in deployments {
            share.is_ready &= deployment.stalled_removal().is_none();
            let Some(state) = deployment.state() else { continue };
            share.is_ready &= state == State::Ready;
            share.states += StateCounts::one(state);
            share.resources += deployment.resources();
        }
        share
    }
}

/// A cluster's deployments that are not ready, the worst first.
pub(crate) fn non_ready<'a>(
    deployments: impl Iterator<Item = (&'a str, &'a Deployment)>,
) -> impl Iterator<Item = NonReadyDeployment> {
    let mut found: Vec<_> =
        deployments.filter_map(|(name, deployment)| Some((deployment.state()?, name, deployment))).collect();
    found.retain(|(state, ..)| *state != State::Ready);
    found.sort_by_key(|(state, name, _)| (*state, *name));
    found
        .into_iter()
        .take(MAX_LISTED)
        .map(|(state, name, deployment)| deployment.describe(name.into(), state))
}

/// `holder` is None until one has enrolled.
pub(crate) fn cluster_status<'a>(
    home: &str,
    generation: i64,
    holder: Option<&Holder>,
    deployments: impl Iterator<Item = (&'a str, &'a Deployment)> + Clone,
) -> ClusterStatus {
    let share = Share::of(holder, deployments.clone().map(|(_, deployment)| deployment));
    let summary =
        Summary { counts: share.states, non_ready_resources: non_ready(deployments.clone()).collect() };
    let mut display = ClusterDisplay {
        ready_bundles: share.states.fraction(),
        state: worst(&share.states),
        ..ClusterDisplay::default()
    };
    let mut ready = ready_condition(&summary, "Bundle");
    // Its Bundle is gone, so this is the one place where it still shows.
    let stalled: Vec<_> = deployments
        .clone()
        .filter_map(|(name, deployment)| Some((name, deployment.stalled_removal()?)))
        .collect();
    if let Some((name, why)) = stalled.first() {
        let fragment = format!("{REMOVING}({}) [Bundle {name}: {why}]", stalled.len());
        match ready.holds() {
            true => {
                (ready, display.state) = (Condition::new("Ready", false, REMOVING, fragment), REMOVING.into())
            }
            false => ready.message += &format!("; {fragment}"),
        }
    }
    let placements = deployments.map(|(name, deployment)| (name, &deployment.placement));
    if let Some((state, why)) = holder.and_then(|holder| holder.trouble(placements)) {
        ready = Condition::new("Ready", false, &state, format!("{state}: {why}"));
        display.state = state;
    }
    let agent = holder.map(|holder| &holder.report);
    match agent {
        None => {
            display.state = WAIT_CHECK_IN.into();
            ready = Condition::new(
                "Ready",
                false,
                WAIT_CHECK_IN,
                format!(
                    "{WAIT_CHECK_IN}: no agent has enrolled with this Cluster's spec.clientID, or been approved for it"
                ),
            );
        }
        Some(agent) => {
            if let (Some(up), Some(down)) = (agent.ready_nodes, agent.non_ready_nodes) {
                display.ready_nodes = format!("{up}/{}", up + down);
            }
            display.sample_node = agent
                .ready_node_names
                .iter()
                .chain(&agent.non_ready_node_names)
                .next()
                .cloned()
                .unwrap_or_default();
            if !agent.orphaned_deployments.is_empty() {
                let separator = if ready.message.is_empty() { "" } else { "; " };
                ready.message += &format!(
                    "{separator}orphaned, and kept until `pinnace orphans remove` or a bundle of the same name takes them up: {}",
                    agent.orphaned_deployments.join(", ")
                );
            }
        }
    }
    debug_assert_eq!(share.is_ready, ready.holds());
    ClusterStatus {
        observed_generation: generation,
        conditions: vec![ready],
        namespace: home.into(),
        agent: agent.cloned().unwrap_or_default(),
        credential: holder.map(Holder::credential).unwrap_or_default(),
        summary: Some(summary),
        resource_counts: Some(share.resources),
        display,
        ..ClusterStatus::default()
    }
}

/// The members of one group, and the sum of their shares.
#[derive(Default)]
pub(crate) struct Members {
    shares: HashMap<Home, Share>,
    states: StateCounts,
    resources: ResourceCounts,
    non_ready: BTreeSet<Home>,
}

impl Members {
    pub(crate) fn set(&mut self, home: &Home, share: Option<Share>) {
        if let Some(old) = self.shares.remove(home) {
            self.states -= old.states;
            self.resources -= old.resources;
            self.non_ready.remove(home);
        }
        if let Some(new) = share {
            self.shares.insert(home.clone(), new);
            self.states += new.states;
            self.resources += new.resources;
            self.non_ready.extend((!new.is_ready).then(|| home.clone()));
        }
    }

    pub(crate) fn homes(&self) -> impl Iterator<Item = &Home> {
        self.shares.keys()
    }

    /// `describe` gives a member's name, why it is not ready, and its deployments that are not.
    pub(crate) fn status(
        &self,
        generation: i64,
        describe: impl Fn(&Home) -> Option<(String, String, Vec<NonReadyDeployment>)>,
    ) -> ClusterGroupStatus {
        let (names, reasons, deployments): (Vec<_>, Vec<_>, Vec<_>) =
            self.non_ready.iter().take(MAX_LISTED).filter_map(describe).collect();
        let summary = Summary {
            counts: self.states,
            non_ready_resources: deployments.into_iter().flatten().take(MAX_LISTED).collect(),
        };
        let (count, non_ready) = (self.shares.len() as i64, self.non_ready.len() as i64);
        let mut ready = ready_condition(&summary, "Bundle");
        if let Some(reason) = reasons.into_iter().next().filter(|_| ready.holds()) {
            ready = Condition::new(
                "Ready",
                false,
                &reason,
                format!("{reason}({non_ready}) [Cluster {}]", names.join(", ")),
            );
        }
        ClusterGroupStatus {
            observed_generation: generation,
            cluster_count: Some(count),
            non_ready_cluster_count: Some(non_ready),
            non_ready_clusters: names,
            display: ClusterGroupDisplay {
                ready_clusters: format!("{}/{count}", count - non_ready),
                ready_bundles: self.states.fraction(),
                state: ready.reason.clone(),
            },
            conditions: vec![ready],
            summary: Some(summary),
            resource_counts: Some(self.resources),
        }
    }
}

pub(crate) fn worst(counts: &StateCounts) -> String {
    counts.non_ready().next().map(|(state, _)| state.to_string()).unwrap_or_default()
}

/// Its message has one fragment per state, such as `NotReady(2) [Cluster ns/name: the reason]`.
pub(crate) fn ready_condition(summary: &Summary, entry_kind: &str) -> Condition {
    let fragment = |(state, count): (State, i64)| match summary
        .non_ready_resources
        .iter()
        .find(|entry| entry.bundle_state == state.to_string())
    {
        Some(example) => format!("{state}({count}) [{entry_kind} {}: {}]", example.name, example.message),
        None => format!("{state}({count})"),
    };
    let mut fragments: Vec<_> = summary.counts.non_ready().map(fragment).collect();
    fragments.sort();
    Condition::new("Ready", fragments.is_empty(), &worst(&summary.counts), fragments.join("; "))
}
