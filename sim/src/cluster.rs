//! A cluster that fetches and verifies what it is told to have, and only pretends to apply it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use pinnace_crds::{
    Deployed, DeploymentReport, Digest, MAX_LISTED, ModifiedResource, ObjectRef, ResourceCounts,
};
use pinnace_protocol::report::Status;
use pinnace_protocol::{Backoff, CallError, DeploymentUpdate, Desired, Download, Order, Packed, Upstream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::Fleet;
use crate::agent::Memory;
use crate::behaviour::Dice;
use crate::totals::Timing;

/// How many objects each deployment claims to have.
const OBJECTS: i64 = 10;
const ARRIVAL: Duration = Duration::from_secs(10);
const SHORTEST_DRIFT: Duration = Duration::from_secs(1);

/// What the agents hold, once for all of them.
#[derive(Default)]
pub struct Shelf(HashMap<Digest, Weak<[u8]>>);

impl Shelf {
    fn share(&mut self, Packed { digest, bytes, receipt }: &Packed) -> Held {
        let shared = self.0.get(digest).and_then(Weak::upgrade).unwrap_or_else(|| {
            if self.0.len() == self.0.capacity() {
                self.0.retain(|_, bytes| bytes.strong_count() > 0);
                self.0.reserve(self.0.len());
            }
            let new = Arc::from(bytes.read(0, bytes.len()).unwrap_or_default());
            self.0.insert(*digest, Arc::downgrade(&new));
            new
        });
        Held { digest: *digest, bytes: shared, receipt: receipt.as_str().into() }
    }
}

/// The base for the next version's delta.
struct Held {
    digest: Digest,
    bytes: Arc<[u8]>,
    receipt: Box<str>,
}

pub struct Cluster<'a> {
    fleet: &'a Fleet,
    dice: Dice<'a>,
    memory: &'a Memory<'a>,
    /// Each deployment's options and content.
    held: BTreeMap<String, [Option<Held>; 2]>,
    /// How many deployments it has in the totals as ready, and as failed.
    counted: (u64, u64),
    /// When it had its first answer.
    joined: Option<Instant>,
    applies: u64,
    drifts: u64,
}

impl Held {
    fn unshared(&self) -> Packed {
        Packed { digest: self.digest, bytes: self.bytes.to_vec().into(), receipt: self.receipt.to_string() }
    }
}

impl<'a> Cluster<'a> {
    pub fn new(fleet: &'a Fleet, dice: Dice<'a>, memory: &'a Memory<'a>) -> Self {
        Self {
            fleet,
            dice,
            memory,
            held: BTreeMap::new(),
            counted: (0, 0),
            joined: None,
            applies: 0,
            drifts: 0,
        }
    }

    pub async fn obey(
        &mut self,
        upstream: &Upstream,
        mut orders: watch::Receiver<Desired>,
        status: &watch::Sender<Status>,
    ) {
        let mut backoff = Backoff::for_upstream();
        loop {
            if timeout(self.dice.until_drift(self.drifts).unwrap_or(Duration::MAX), orders.changed())
                .await
                .is_err()
            {
                self.drift(status).await;
                continue;
            }
            let desired = orders.borrow_and_update().clone();
            self.report_unordered(&desired, status);
            if !desired.frozen.is_empty() {
                continue;
            }

            // Boxed, since an idle agent should not carry the room for it.
            if Box::pin(self.take_in(upstream, &desired, status)).await {
                backoff.reset();
            } else {
                tokio::select! {
                    _ = orders.changed() => {}
                    () = upstream.rest(backoff.delay()) => {}
                }
                orders.mark_changed();
            }
        }
    }

    fn has(&self, order: &Order) -> bool {
        let digests =
            |held: &[Option<Held>; 2]| held.each_ref().map(|held| held.as_ref().map(|held| held.digest));
        self.held.get(&order.name).map(digests) == Some([Some(order.options), Some(order.content)])
    }

    /// Returns whether it has all of it.
    async fn take_in(
        &mut self,
        upstream: &Upstream,
        desired: &Desired,
        status: &watch::Sender<Status>,
    ) -> bool {
        let news: Vec<_> = desired.deployments.iter().filter(|order| !self.has(order)).collect();
        // What an agent gets on arriving is no rollout, and its first answer may come before that is placed.
        let is_settled =
            !self.held.is_empty() || self.joined.get_or_insert_with(Instant::now).elapsed() > ARRIVAL;
        let mut changes = Vec::new();
        for order in &news {
            let heard = order.changes.last().map(|revision| self.fleet.totals.lock().first_heard(revision));
            let heard = heard.filter(|_| is_settled);
            match self.fetch(upstream, order).await {
                Ok(()) => changes.extend(heard),
                Err(error) => self.fleet.totals.lock().fail(&error),
            }
        }
        let delay = self.dice.apply_delay(self.applies);
        if !news.is_empty() && !delay.is_zero() {
            self.applies += 1;
            sleep(delay).await;
        }
        self.held.retain(|name, _| desired.removals.iter().all(|order| order.name != *name));
        let applied = desired
            .deployments
            .iter()
            .filter(|order| self.has(order))
            .map(|order| update(order, self.outcome(order)));
        let removed = desired
            .removals
            .iter()
            .filter(|order| !order.is_for_orphan())
            .map(|order| update(order, DeploymentReport { removed: true, ..Default::default() }));
        let deployments: BTreeMap<_, _> = applied.chain(removed).collect();
        self.count(&deployments, &changes);
        status.send_modify(|status| status.deployments = deployments);

        let is_kept = self.keep_deployed(desired);
        self.report_unordered(desired, status);
        is_kept && news.iter().all(|order| self.has(order))
    }

    /// Notes what the orders have left on the cluster. Returns whether that could be stored.
    fn keep_deployed(&self, desired: &Desired) -> bool {
        let earlier = self.memory.deployed().into_iter().map(|entry| (entry.name.clone(), entry));
        let mut deployed = BTreeMap::from_iter(earlier);

        for order in &desired.removals {
            deployed.remove(&order.name);
        }
        for order in desired.deployments.iter().filter(|order| self.has(order)) {
            let entry = Deployed {
                name: order.name.clone(),
                uid: order.uid.clone(),
                deployment_id: order.version().to_string(),
                message: String::new(),
            };
            deployed.insert(order.name.clone(), entry);
        }

        let kept = self.memory.keep_deployed(deployed.into_values().collect());
        kept.map_err(|why| self.fleet.totals.lock().fail(&CallError::Unstored(why))).is_ok()
    }

    /// Says what it has without an order for it: its orphans, or everything while it gets no orders.
    fn report_unordered(&self, desired: &Desired, status: &watch::Sender<Status>) {
        let orders =
            desired.deployments.iter().chain(&desired.removals).filter(|order| !order.is_for_orphan());
        let known: HashSet<_> =
            orders.map(|order| &order.name).chain(desired.held.iter().map(|held| &held.name)).collect();

        let mut unordered = self.memory.deployed();
        unordered.retain(|entry| !known.contains(&entry.name));
        let is_frozen = !desired.frozen.is_empty();

        status.send_if_modified(|status| {
            let Some(cluster) = &mut status.cluster else { return false };
            if cluster.frozen == is_frozen && cluster.deployed == unordered {
                return false;
            }

            // The upstream takes no reports on deployments from a cluster that it holds after a restore.
            status.resets += u64::from(cluster.frozen != is_frozen);

            let orphans = unordered.iter().filter(|_| !is_frozen).take(MAX_LISTED);
            cluster.orphaned_deployments = orphans.map(|entry| entry.name.clone()).collect();
            cluster.frozen = is_frozen;
            cluster.deployed = unordered;
            true
        });
    }

    async fn fetch(&mut self, upstream: &Upstream, order: &Order) -> Result<(), CallError> {
        let slots = self.held.entry(order.name.clone()).or_default();
        for (slot, digest) in slots.iter_mut().zip([order.options, order.content]) {
            if slot.as_ref().is_none_or(|held| held.digest != digest) {
                let packed = Download::new(digest, slot.as_ref().map(Held::unshared).map(Arc::new))
                    .run(upstream)
                    .await?;
                *slot = Some(self.fleet.shelf.lock().share(&packed));
                self.fleet.totals.lock().counts.downloads += 1;
            }
        }
        Ok(())
    }

    fn outcome(&self, order: &Order) -> DeploymentReport {
        let held = self.held.get(&order.name).into_iter().flatten().flatten();
        if self.dice.fails(&order.name, order.generation)
            || self.dice.is_bad(|| held.flat_map(|held| held.unshared().unpack()))
        {
            return DeploymentReport { error: "a simulated failure".into(), ..Default::default() };
        }
        let resource_counts = ResourceCounts { desired_ready: OBJECTS, ready: OBJECTS, ..Default::default() };
        DeploymentReport {
            applied_deployment_id: order.version().to_string(),
            resource_counts,
            ..Default::default()
        }
    }

    /// `changes` has when the fleet first heard of each change that was just applied.
    fn count(&mut self, deployments: &BTreeMap<String, DeploymentUpdate>, changes: &[Instant]) {
        let count = |is: fn(&DeploymentReport) -> bool| {
            deployments.values().filter(|update| is(&update.report)).count() as u64
        };
        let (ready, failed) = (
            count(|report| !report.applied_deployment_id.is_empty()),
            count(|report| !report.error.is_empty()),
        );
        let (mut totals, before) =
            (self.fleet.totals.lock(), std::mem::replace(&mut self.counted, (ready, failed)));
        totals.counts.deployments_ready = totals.counts.deployments_ready + ready - before.0;
        totals.counts.deployments_failed = totals.counts.deployments_failed + failed - before.1;
        changes.iter().for_each(|heard| totals.time(Timing::Rollout, heard.elapsed()));
    }

    /// Its deployments take turns.
    async fn drift(&mut self, status: &watch::Sender<Status>) {
        self.drifts += 1;
        let object = ObjectRef {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            name: "simulated".into(),
            ..Default::default()
        };
        let modified = ModifiedResource { object, message: "simulated drift".into(), ..Default::default() };
        let set = |list: Vec<ModifiedResource>| {
            status.send_if_modified(|status| {
                let place = self.drifts as usize % status.deployments.len().max(1);
                status
                    .deployments
                    .values_mut()
                    .nth(place)
                    .map(|update| update.report.modified_status = list)
                    .is_some()
            })
        };
        if set(vec![modified]) {
            self.fleet.totals.lock().counts.drifts += 1;
            sleep(self.dice.apply_delay(self.drifts).max(SHORTEST_DRIFT)).await;
            set(Vec::new());
        }
    }
}

fn update(order: &Order, report: DeploymentReport) -> (String, DeploymentUpdate) {
    let report = DeploymentReport { observed_generation: order.generation, ..report };
    (order.name.clone(), DeploymentUpdate { name: order.name.clone(), uid: order.uid.clone(), report })
}
