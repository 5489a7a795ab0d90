//! One simulated agent. It runs the real sync and reporting, and only pretends to apply.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pinnace_crds::{AgentStatus, DeploymentReport, Digest};
use pinnace_protocol::report::{self, Status};
use pinnace_protocol::sync::{Claim, Event, Keeper, Start, State, Sync};
use pinnace_protocol::{
    Backoff, CallError, DeploymentUpdate, Desired, Download, Identity, LONGEST_POLL, Order, Upstream,
};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};

/// What all agents add up to.
pub struct Totals {
    pub enrolled: AtomicUsize,
    pub ready: AtomicUsize,
    pub downloads: AtomicUsize,
    /// Dropped when full: the first few tell the story.
    pub failures: mpsc::Sender<CallError>,
}

/// A simulated agent's identity lasts as long as its process.
struct Forgetful;

impl Keeper for Forgetful {
    async fn keep(&self, _: &Identity) -> Result<(), String> {
        Ok(())
    }

    async fn keep_position(&self, _: &str) -> Result<(), String> {
        Ok(())
    }
}

/// `turn` is given back once the agent has enrolled.
pub async fn run(
    upstream: Upstream,
    claim: Claim,
    identity: Identity,
    totals: Arc<Totals>,
    turn: OwnedSemaphorePermit,
) {
    let mut cluster = AgentStatus {
        ready_nodes: Some(1),
        non_ready_nodes: Some(0),
        ready_node_names: vec![claim.client_id.clone()],
        ..AgentStatus::default()
    };
    let (status, reported) = watch::channel(Status::default());
    let (desired, orders) = watch::channel(Desired::default());
    let start =
        Start { state: State::Enrolling, identity, position: String::new(), longest_poll: LONGEST_POLL };
    let mut sync = Sync::new(upstream.clone(), claim, Forgetful, start);
    let mut turn = Some(turn);
    let follow = async {
        loop {
            match sync.step().await {
                Event::Enrolled(_) => {
                    totals.enrolled.fetch_add(usize::from(turn.take().is_some()), Ordering::Relaxed);
                    status.send_modify(|status| {
                        (status.cluster, status.resets) = (Some(cluster.clone()), status.resets + 1)
                    });
                }
                Event::Learnt(tag) => {
                    cluster.trust = tag;
                    status.send_modify(|status| status.cluster = Some(cluster.clone()));
                }
                Event::Superseded | Event::ReportsLost => status.send_modify(|status| status.resets += 1),
                Event::Desired { desired: new, .. } if new.frozen.is_empty() => {
                    drop(desired.send_replace(new))
                }
                Event::Desired { .. } | Event::Unchanged | Event::Renewed(_) | Event::Shortened(_) => {}
                Event::Failed(error) => drop(totals.failures.try_send(error)),
            }
        }
    };
    tokio::join!(
        follow,
        obey(&upstream, orders, &status, &totals),
        report::keep_reported(upstream.clone(), reported)
    );
}

async fn obey(
    upstream: &Upstream,
    mut orders: watch::Receiver<Desired>,
    status: &watch::Sender<Status>,
    totals: &Totals,
) {
    let mut held: HashSet<Digest> = HashSet::new();
    let mut backoff = Backoff::for_upstream();
    while orders.changed().await.is_ok() {
        let desired = orders.borrow_and_update().clone();
        let needed: HashSet<_> =
            desired.deployments.iter().flat_map(|order| [order.options, order.content]).collect();
        held.retain(|digest| needed.contains(digest));
        for digest in &needed - &held {
            match Download::new(digest, None).run(upstream).await {
                Ok(_) => {
                    held.insert(digest);
                    totals.downloads.fetch_add(1, Ordering::Relaxed);
                }
                Err(error) => drop(totals.failures.try_send(error)),
            }
        }
        let has = |order: &&Order| held.contains(&order.options) && held.contains(&order.content);
        let applied = desired.deployments.iter().filter(has).map(|order| {
            update(
                order,
                DeploymentReport { applied_deployment_id: order.version().to_string(), ..Default::default() },
            )
        });
        let removed = desired
            .removals
            .iter()
            .map(|order| update(order, DeploymentReport { removed: true, ..Default::default() }));
        status.send_modify(|status| {
            let ready =
                |status: &Status| status.deployments.values().filter(|update| !update.report.removed).count();
            totals.ready.fetch_sub(ready(status), Ordering::Relaxed);
            status.deployments = applied.chain(removed).collect();
            totals.ready.fetch_add(ready(status), Ordering::Relaxed);
        });
        if held == needed {
            backoff.reset();
        } else {
            let _ = tokio::time::timeout(backoff.delay(), orders.changed()).await;
            orders.mark_changed();
        }
    }
}

fn update(order: &Order, report: DeploymentReport) -> (String, DeploymentUpdate) {
    let report = DeploymentReport { observed_generation: order.generation, ..report };
    (order.name.clone(), DeploymentUpdate { name: order.name.clone(), uid: order.uid.clone(), report })
}
