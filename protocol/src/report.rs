//! Sends the upstream what differs between the cluster's present status and what it acknowledged.
//!
//! There is no queue, so an agent that was cut off reports the present and not a backlog.

use std::collections::BTreeMap;
use std::time::Duration;

use pinnace_crds::AgentStatus;
use serde::Serialize;
use tokio::sync::watch;

use crate::ration::Ration;
use crate::{Backoff, DeploymentUpdate, StatusUpdate, Upstream};

/// Changes that come this close together share one request.
const GATHER: Duration = Duration::from_millis(20);
/// Once a request has this much it takes no further report, so that a slow link can carry it.
const ROOM: usize = 16 << 10;
const RATIONED: &str =
    "its status keeps changing, so to spare the link it is sent less often, and may be out of date";

/// The cluster's whole status.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// None until the agent has something to say, so that a restart does not blank the last report.
    pub cluster: Option<AgentStatus>,
    pub deployments: BTreeMap<String, DeploymentUpdate>,
    /// Raised whenever the upstream may hold nothing of this, or another's word.
    pub resets: u64,
}

/// What the upstream holds, and what it has cost to keep that current.
#[derive(Default)]
struct Ledger {
    cluster: Option<(AgentStatus, Ration)>,
    deployments: BTreeMap<String, (DeploymentUpdate, Ration)>,
    resets: u64,
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// An answer to a new order starts with a full ration, so that no rollout waits for an old flap.
fn is_same_order(old: &DeploymentUpdate, new: &DeploymentUpdate) -> bool {
    (&old.uid, old.report.observed_generation) == (&new.uid, new.report.observed_generation)
}

/// The same for the cluster, where only its nodes change by themselves.
fn differs_in_nodes_alone(old: &AgentStatus, new: &AgentStatus) -> bool {
    (&old.trust, &old.deployed, &old.kept_resources, old.frozen)
        == (&new.trust, &new.deployed, &new.kept_resources, new.frozen)
}

impl Ledger {
    /// As much of the difference as may go now, and how soon to look again even if nothing changes.
    fn next(&mut self, present: &Status) -> (StatusUpdate, Option<Duration>) {
        if present.resets != self.resets {
            *self = Self { resets: present.resets, ..Self::default() };
        }
        self.deployments.retain(|name, _| present.deployments.contains_key(name));
        let (mut update, mut waits, mut used) = (StatusUpdate::default(), Vec::new(), 0);
        match (&self.cluster, &present.cluster) {
            (Some((old, _)), Some(new)) if old == new => {}
            (Some((old, ration)), Some(new))
                if differs_in_nodes_alone(old, new) && !ration.wait().is_zero() =>
            {
                waits.push(ration.wait())
            }
            (_, new) => update.cluster.clone_from(new),
        }
        for mut new in present.deployments.values().cloned() {
            if let Some((old, ration)) =
                self.deployments.get(&new.name).filter(|(old, _)| is_same_order(old, &new))
            {
                new.report.warnings.splice(..0, ration.is_short().then(|| RATIONED.into()));
                if *old == new || !ration.wait().is_zero() {
                    waits.extend(if *old == new { ration.recovery() } else { Some(ration.wait()) });
                    continue;
                }
            }
            if used < ROOM {
                used += size(&new);
                update.deployments.push(new);
            }
        }
        (update, waits.into_iter().min())
    }

    fn acknowledge(&mut self, update: StatusUpdate) {
        if let Some(new) = update.cluster {
            let mut ration = self.cluster.take().map_or_else(Ration::new, |(_, ration)| ration);
            ration.spend(size(&new), true);
            self.cluster = Some((new, ration));
        }
        for new in update.deployments {
            let old = self.deployments.remove(&new.name).filter(|(old, _)| is_same_order(old, &new));
            let (old, mut ration) = old.map_or((None, Ration::new()), |(old, ration)| (Some(old), ration));
            let unwarned = old.map(|mut old| {
                old.report.warnings.retain(|warning| warning != RATIONED);
                old
            });
            ration.spend(size(&new), unwarned.as_ref() != Some(&new));
            self.deployments.insert(new.name.clone(), (new, ration));
        }
    }

    /// A call that failed may still have arrived, so what the upstream holds of it is unknown. No status
    /// equals what is put in its place, and the ration stays, or a bad link would refill it.
    fn doubt(&mut self, update: &StatusUpdate) {
        if let Some((old, _)) = self.cluster.as_mut().filter(|_| update.cluster.is_some()) {
            old.trust = "unknown".into();
        }
        for sent in &update.deployments {
            self.deployments.entry(sent.name.clone()).and_modify(|(old, _)| old.name.clear());
        }
    }
}

/// Runs until the sender of `status` is gone.
pub async fn keep_reported(upstream: Upstream, mut status: watch::Receiver<Status>) {
    let (mut ledger, mut resends) = (Ledger::default(), Backoff::for_upstream());
    // A refused report costs its bytes each time. The end of an outage cuts the wait short.
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(300));
    loop {
        let (update, wait) = ledger.next(&status.borrow_and_update());
        if update == StatusUpdate::default() {
            if let Ok(Err(_)) = tokio::time::timeout(wait.unwrap_or(Duration::MAX), status.changed()).await {
                return;
            }
            tokio::time::sleep(GATHER).await;
            continue;
        }
        match upstream.report(&update).await {
            Ok(reply) if reply.resend => {
                ledger = Ledger { resets: ledger.resets, ..Ledger::default() };
                tokio::time::sleep(resends.delay()).await;
            }
            Ok(_) => {
                ledger.acknowledge(update);
                backoff.reset();
                resends.reset();
            }
            Err(error) => {
                tracing::warn!("cannot report status: {error}");
                ledger.doubt(&update);
                // A reset is what a refused report was waiting for.
                let reset = status.wait_for(|status| status.resets != ledger.resets);
                tokio::select! {
                    _ = reset => {}
                    () = upstream.rest(backoff.delay()) => {}
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::DeploymentReport;

    use super::*;

    fn status(errors: &[&str]) -> Status {
        let update = |(index, error): (usize, &&str)| {
            let report = DeploymentReport { error: error.to_string(), ..Default::default() };
            (index.to_string(), DeploymentUpdate { name: index.to_string(), uid: String::new(), report })
        };
        Status { deployments: errors.iter().enumerate().map(update).collect(), ..Status::default() }
    }

    fn send(ledger: &mut Ledger, present: &Status) -> Vec<DeploymentUpdate> {
        let (update, _) = ledger.next(present);
        ledger.acknowledge(update.clone());
        update.deployments
    }

    #[test]
    fn only_what_changed_is_sent() {
        let (mut ledger, present) = (Ledger::default(), status(&["a", "changed"]));
        send(&mut ledger, &status(&["a", "b"]));
        assert_eq!(send(&mut ledger, &present), [present.deployments["1"].clone()]);
        assert_eq!(send(&mut ledger, &present), []);
    }

    #[test]
    fn a_state_that_returns_after_a_lost_reply_is_sent_again() {
        let mut ledger = Ledger::default();
        send(&mut ledger, &status(&["ready"]));
        let (lost, _) = ledger.next(&status(&["broken"]));
        ledger.doubt(&lost);
        assert_eq!(send(&mut ledger, &status(&["ready"])).len(), 1);
    }

    #[test]
    fn a_large_status_goes_in_several_requests() {
        let long = "x".repeat(100_000);
        let (present, mut ledger) = (status(&[long.as_str(); 30]), Ledger::default());
        assert!((0..30).all(|_| send(&mut ledger, &present).len() == 1));
        assert_eq!(send(&mut ledger, &present), []);
    }

    #[tokio::test(start_paused = true)]
    async fn a_report_of_any_size_comes_to_rest() {
        for bytes in [100, 7400, 30_000, 60_000] {
            let (mut ledger, mut sent) = (Ledger::default(), 0);
            let present = |turn: usize| status(&[&format!("{turn:0>bytes$}")]);
            (0..100).for_each(|turn| drop(send(&mut ledger, &present(turn))));
            for _ in 0..240 {
                tokio::time::advance(Duration::from_secs(3600)).await;
                sent += send(&mut ledger, &present(99)).len();
            }
            assert!(sent <= 3, "{sent} reports of {bytes} bytes");
            assert_eq!(ledger.deployments["0"].0, present(99).deployments["0"]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_flap_keeps_to_its_budget_says_so_and_delays_nothing_else() {
        let (mut ledger, mut sent) = (Ledger::default(), Vec::new());
        for second in 0..86_400 {
            sent.extend(send(&mut ledger, &status(&[&second.to_string(), "calm"])));
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        let cost: usize = sent.iter().map(|update| size(update) + 700).sum();
        assert!((300_000..316_000).contains(&cost), "{cost}");
        assert_eq!(sent.last().unwrap().report.warnings, [RATIONED]);

        let mut present = status(&["at rest", "news"]);
        assert!(send(&mut ledger, &present).contains(&present.deployments["1"]));
        while let (_, Some(wait)) = ledger.next(&present) {
            tokio::time::advance(wait).await;
            sent.extend(send(&mut ledger, &present));
        }
        assert_eq!(sent.last(), present.deployments.get("0"));

        (0..100).for_each(|turn| drop(send(&mut ledger, &status(&[&turn.to_string(), "news"]))));
        present.deployments.get_mut("0").unwrap().report.observed_generation = 2;
        assert_eq!(send(&mut ledger, &present), [present.deployments["0"].clone()]);
    }
}
