//! One simulated agent, through all its restarts. It runs the real sync and reporting.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use pinnace_crds::{AgentStatus, Deployed};
use pinnace_protocol::report::{self, Status};
use pinnace_protocol::sync::{Claim, Event, Keeper, Start, State, Sync};
use pinnace_protocol::{Desired, FIRST_POLL, Identity, InvalidBootstrap, LONGEST_POLL, Upstream};
use tokio::sync::{OwnedSemaphorePermit, watch};

use crate::Fleet;
use crate::cluster::Cluster;
use crate::saved::Entry;
use crate::totals::Timing;

/// What outlasts the agent's process.
pub struct Memory<'a> {
    fleet: &'a Fleet,
    entry: Mutex<Entry>,
}

impl Memory<'_> {
    pub fn deployed(&self) -> Vec<Deployed> {
        self.entry.lock().deployed.clone()
    }

    pub fn keep_deployed(&self, deployed: Vec<Deployed>) -> Result<(), String> {
        if self.entry.lock().deployed == deployed {
            return Ok(());
        }
        self.change(|entry| entry.deployed = deployed)
    }

    fn change(&self, edit: impl FnOnce(&mut Entry)) -> Result<(), String> {
        let mut entry = self.entry.lock();
        edit(&mut entry);
        self.fleet.log.iter().try_for_each(|log| log.lock().append(&entry)).map_err(|error| error.to_string())
    }
}

impl Keeper for &Memory<'_> {
    async fn keep(&self, identity: &Identity) -> Result<(), String> {
        self.change(|entry| entry.identity = identity.clone())
    }

    async fn keep_position(&self, position: &str) -> Result<(), String> {
        self.change(|entry| entry.position = position.into())
    }
}

/// How the agent counts in the totals.
struct Presence<'a> {
    fleet: &'a Fleet,
    is_enrolled: bool,
    is_connected: bool,
    lost_at: Option<Instant>,
    /// Given back at the upstream's first answer, so that another agent may start.
    turn: Option<OwnedSemaphorePermit>,
}

impl Presence<'_> {
    fn answered(&mut self) {
        if !self.is_connected {
            let mut totals = self.fleet.totals.lock();
            totals.counts.connected += 1;
            totals.counts.enrolled += u64::from(!self.is_enrolled);
            if let Some(lost_at) = self.lost_at.take() {
                totals.counts.reconnects += 1;
                totals.time(Timing::Reconnect, lost_at.elapsed());
            }
            (self.is_enrolled, self.is_connected, self.turn) = (true, true, None);
        }
    }

    fn lost(&mut self) {
        if std::mem::take(&mut self.is_connected) {
            self.fleet.totals.lock().counts.connected -= 1;
            self.lost_at = Some(Instant::now());
        }
    }
}

pub async fn run(
    fleet: Arc<Fleet>,
    entry: Entry,
    turn: Option<OwnedSemaphorePermit>,
) -> Result<(), InvalidBootstrap> {
    let (fleet, dice) = (&*fleet, fleet.behaviour.dice(entry.agent));
    let (client_id, memory) =
        (format!("{}-{}", fleet.prefix, entry.agent), Memory { fleet, entry: entry.into() });
    let mut presence = Presence { fleet, is_enrolled: false, is_connected: false, lost_at: None, turn };
    let mut cluster = Cluster::new(fleet, dice, &memory);
    for life in 0.. {
        let Entry { identity, position, .. } = memory.entry.lock().clone();
        let upstream = Upstream::probed(&fleet.bootstrap, &identity, Some(fleet.probe.clone()))?;
        let state = if position.is_empty() { State::Enrolling } else { State::Polling { etag: None } };
        let polls = fleet.behaviour.poll_wait.map_or(FIRST_POLL..=LONGEST_POLL, |wait| wait..=wait);
        let claim = Claim { client_id: client_id.clone(), labels: dice.labels(), fleet_cluster: None };
        let sync = Sync::new(upstream.clone(), claim, &memory, Start { state, identity, position, polls });
        let ((status, reported), (desired, orders)) =
            (watch::channel(Status::default()), watch::channel(Desired::default()));
        let live = async {
            tokio::join!(
                follow(sync, &client_id, &mut presence, &status, desired),
                cluster.obey(&upstream, orders, &status),
                report::keep_reported(upstream.clone(), reported)
            )
        };
        let _ = tokio::time::timeout(dice.uptime(life).unwrap_or(std::time::Duration::MAX), live).await;
        drop(upstream);
        presence.lost();
        presence.lost_at = None;
        tokio::time::sleep(dice.downtime(life)).await;
        fleet.totals.lock().counts.restarts += 1;
    }
    Ok(())
}

async fn follow(
    mut sync: Sync<&Memory<'_>>,
    node: &str,
    presence: &mut Presence<'_>,
    status: &watch::Sender<Status>,
    desired: watch::Sender<Desired>,
) {
    let mut cluster = AgentStatus {
        version: env!("CARGO_PKG_VERSION").into(),
        capabilities: pinnace_crds::Capability::names(),
        upgradable: Some(true),
        ready_nodes: Some(1),
        non_ready_nodes: Some(0),
        ready_node_names: vec![node.into()],
        ..AgentStatus::default()
    };
    cluster.trust = sync.trust_tag().into();
    // What it has deployed is for the cluster to say.
    let tell = |cluster: &AgentStatus, resets: u64| {
        status.send_modify(|status| {
            let AgentStatus { deployed, orphaned_deployments, frozen, .. } =
                status.cluster.take().unwrap_or_default();
            status.cluster = Some(AgentStatus { deployed, orphaned_deployments, frozen, ..cluster.clone() });
            status.resets += resets;
        })
    };
    loop {
        match sync.step().await {
            Event::Enrolled(_) => {
                presence.answered();
                presence.fleet.totals.lock().counts.enrolments += 1;
                tell(&cluster, 1);
            }
            Event::Learnt(tag) => {
                cluster.trust = tag;
                tell(&cluster, 0);
            }
            Event::Superseded | Event::ReportsLost => tell(&cluster, 1),
            Event::Desired { desired: new, .. } => {
                presence.answered();
                if status.borrow().cluster.is_none() {
                    tell(&cluster, 0);
                }
                desired.send_replace(new);
            }
            Event::Unchanged => presence.answered(),
            Event::Renewed(_) => {}
            Event::Shortened(_) => presence.lost(),
            Event::Failed(error) => {
                presence.lost();
                presence.fleet.totals.lock().fail(&error);
            }
        }
    }
}
