//! Sends the upstream what differs between the cluster's present status and what it acknowledged.
//!
//! There is no queue, so an agent that was cut off reports the present and not a backlog.

use std::collections::BTreeMap;
use std::time::Duration;

use pinnace_crds::AgentStatus;
use tokio::sync::watch;

use crate::{Backoff, DeploymentUpdate, MAX_STATUS_BYTES, StatusUpdate, Upstream};

/// Changes that come this close together share one request.
const GATHER: Duration = Duration::from_millis(20);

/// The cluster's whole status.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// None until the agent has something to say, so that a restart does not blank the last report.
    pub cluster: Option<AgentStatus>,
    pub deployments: BTreeMap<String, DeploymentUpdate>,
    /// Raised whenever the upstream may hold nothing of this, or another's word.
    pub resets: u64,
}

impl Status {
    /// As much of the difference as fits one request.
    fn since(&self, acknowledged: &Self) -> Option<StatusUpdate> {
        let mut room = MAX_STATUS_BYTES / 2;
        let changed = self
            .deployments
            .values()
            .filter(|update| acknowledged.deployments.get(&update.name) != Some(update));
        let fitting = changed.take_while(|update| {
            let fits = room > 0;
            room = room.saturating_sub(serde_json::to_vec(update).map_or(0, |json| json.len()));
            fits
        });
        let update = StatusUpdate {
            cluster: self.cluster.clone().filter(|_| self.cluster != acknowledged.cluster),
            deployments: fitting.cloned().collect(),
        };
        (update != StatusUpdate::default()).then_some(update)
    }

    fn acknowledge(&mut self, update: StatusUpdate) {
        self.cluster = update.cluster.or(self.cluster.take());
        self.deployments.extend(update.deployments.into_iter().map(|update| (update.name.clone(), update)));
    }

    /// A call that failed may still have arrived, so what the upstream holds of it is unknown.
    fn doubt(&mut self, update: &StatusUpdate) {
        self.cluster.take_if(|_| update.cluster.is_some());
        for update in &update.deployments {
            self.deployments.remove(&update.name);
        }
    }
}

/// Runs until the sender of `status` is gone.
pub async fn keep_reported(upstream: Upstream, mut status: watch::Receiver<Status>) {
    let mut acknowledged = Status::default();
    let mut backoff = Backoff::for_upstream();
    loop {
        let update = {
            let present = status.borrow_and_update();
            if present.resets != acknowledged.resets {
                acknowledged = Status { resets: present.resets, ..Status::default() };
            }
            acknowledged.deployments.retain(|name, _| present.deployments.contains_key(name));
            present.since(&acknowledged)
        };
        let Some(update) = update else {
            if status.changed().await.is_err() {
                return;
            }
            tokio::time::sleep(GATHER).await;
            continue;
        };
        match upstream.report(&update).await {
            Ok(reply) if reply.resend => {
                acknowledged = Status { resets: acknowledged.resets, ..Status::default() };
                tokio::time::sleep(backoff.delay()).await;
            }
            Ok(_) => {
                acknowledged.acknowledge(update);
                backoff.reset();
            }
            Err(error) => {
                tracing::warn!("cannot report status: {error}");
                acknowledged.doubt(&update);
                // A reset is what a refused report was waiting for.
                let reset = status.wait_for(|status| status.resets != acknowledged.resets);
                let _ = tokio::time::timeout(backoff.delay(), reset).await;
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

    #[test]
    fn only_what_changed_is_sent() {
        let mut acknowledged = status(&["a", "b"]);
        let present = status(&["a", "changed"]);
        let update = present.since(&acknowledged).unwrap();
        assert_eq!(update.deployments, [present.deployments["1"].clone()]);
        acknowledged.acknowledge(update);
        assert_eq!(present.since(&acknowledged), None);
    }

    #[test]
    fn a_state_that_returns_after_a_lost_reply_is_sent_again() {
        let mut acknowledged = status(&["ready"]);
        acknowledged.doubt(&status(&["broken"]).since(&acknowledged).unwrap());
        assert!(status(&["ready"]).since(&acknowledged).is_some());
    }

    #[test]
    fn a_large_status_goes_in_several_requests() {
        let long = "x".repeat(100_000);
        let (present, mut acknowledged) = (status(&[long.as_str(); 30]), Status::default());
        while let Some(update) = present.since(&acknowledged) {
            assert!(serde_json::to_vec(&update).unwrap().len() < MAX_STATUS_BYTES);
            acknowledged.acknowledge(update);
        }
        assert_eq!(acknowledged.deployments, present.deployments);
    }
}
