//! Turns counters into the status of Bundles, Clusters and ClusterGroups.
//!
//! A Bundle's and a group's counters are kept incrementally, so building a status costs the same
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
    credential: Digest,
    issued_at: i64,
    report: AgentStatus,
}

impl From<Agent> for Holder {
    fn from(Agent { standing, credential, issued_at, report, .. }: Agent) -> Self {
        Self { standing, credential, issued_at, report: *report.unwrap_or_default() }
    }
}

impl Holder {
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
    /// None while it is being removed, when it counts nowhere.
    pub(crate) fn state(&self) -> Option<State> {
        let state = if self.standing.is_offline {
            State::Offline
        } else {
            self.placement.goal.state(self.report.as_deref())
        };
        (!self.placement.is_removal()).then_some(state)
    }

    /// A Bundle measures against its newest version, so one that is held back is not applied.
    fn state_for_bundle(&self) -> Option<State> {
        let is_held_back = self.placement.goal.live != Some(self.placement.goal.staged);
        self.state().map(|state| match state {
            State::OutOfSync | State::NotReady if is_held_back => State::WaitApplied,
            state => state,
        })
    }

    /// Why the agent has not finished a removal that it has heard of.
    fn stalled_removal(&self) -> Option<&String> {
        let report = self.report.as_ref().filter(|report| {
            self.placement.is_removal() && report.observed_generation == self.placement.goal.generation
        })?;
        [&report.error, &report.waiting].into_iter().find(|why| !why.is_empty())
    }

    fn warnings(&self) -> &[String] {
        let current = self
            .report
            .as_ref()
            .filter(|report| report.observed_generation == self.placement.goal.generation);
        current.filter(|_| !self.placement.is_removal()).map_or(&[], |report| &report.warnings)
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

/// The states of one bundle's deployments.
#[derive(Default)]
pub(crate) struct Tally {
    states: HashMap<Home, State>,
    counts: StateCounts,
    worst_first: BTreeSet<(State, Home)>,
    warned: BTreeSet<Home>,
}

impl Tally {
    pub(crate) fn set(&mut self, home: &Home, deployment: Option<&Deployment>) {
        self.warned.remove(home);
        self.warned
            .extend(deployment.filter(|deployment| !deployment.warnings().is_empty()).map(|_| home.clone()));
        if let Some(old) = self.states.remove(home) {
            self.counts -= StateCounts::one(old);
            self.worst_first.remove(&(old, home.clone()));
        }
        if let Some(new) = deployment.and_then(Deployment::state_for_bundle) {
            self.states.insert(home.clone(), new);
            self.counts += StateCounts::one(new);
            self.worst_first.extend((new != State::Ready).then(|| (new, home.clone())));
        }
    }

    pub(crate) fn homes(&self) -> impl Iterator<Item = &Home> {
        self.states.keys()
    }

    /// `find` gives a cluster's name for people, and the bundle's deployment on it.
    pub(crate) fn status<'a>(
        &self,
        generation: i64,
        spec: &BundleSpec,
        find: impl Fn(&Home) -> Option<(String, &'a Deployment)>,
    ) -> BundleStatus {
        let describe = |(state, home): &(State, Home)| {
            find(home).map(|(name, deployment)| deployment.describe(name, *state))
        };
        let summary = Summary {
            counts: self.counts,
            non_ready_resources: self.worst_first.iter().take(MAX_LISTED).filter_map(describe).collect(),
        };
        let warnings = self
            .warned
            .first()
            .and_then(&find)
            .map(|(_, deployment)| deployment.warnings().to_vec())
            .unwrap_or_default();
        let mut ready = ready_condition(&summary, "Cluster");
        if self.counts.desired_ready == 0 {
            let veto = if spec.targets.iter().any(|target| target.do_not_deploy) {
                ", or doNotDeploy keeps it off all"
            } else {
                ""
            };
            let also = if spec.target_restrictions.is_empty() { "" } else { " and its targetRestrictions" };
            ready = Condition::new(
                "Ready",
                false,
                "NoTargets",
                format!("no cluster matches the bundle's targets{also}{veto}"),
            );
        } else if let Some(first) = warnings.first().filter(|_| ready.holds()) {
            ready.message = format!("Warnings({}) [{first}]", self.warned.len());
        }
        BundleStatus {
            observed_generation: generation,
            conditions: vec![ready],
            display: BundleDisplay { ready_clusters: self.counts.fraction(), state: worst(&self.counts) },
            unavailable: self.counts.desired_ready - self.counts.ready - self.counts.modified,
            summary: Some(summary),
            warnings,
            ..BundleStatus::default()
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
            let counts = deployment.report.as_ref().map(|report| report.resource_counts).unwrap_or_default();
            share.resources += match deployment.standing.is_offline {
                true => ResourceCounts {
                    desired_ready: counts.desired_ready,
                    unknown: counts.desired_ready,
                    ..Default::default()
                },
                false => counts,
            };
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

fn worst(counts: &StateCounts) -> String {
    counts.non_ready().next().map(|(state, _)| state.to_string()).unwrap_or_default()
}

/// Its message has one fragment per state, such as `NotReady(2) [Cluster ns/name: the reason]`.
fn ready_condition(summary: &Summary, entry_kind: &str) -> Condition {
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
