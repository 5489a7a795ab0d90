//! The fleet's state, as metrics.

use std::collections::BTreeMap;

use pinnace_metrics::{Scrape, fleet::*};

use crate::fleet::Focus;
use crate::{Audience, ClusterCounts, Health, Observer, Result};

impl Observer {
    pub async fn measure(&self, audience: &Audience, per_cluster: bool, scrape: &mut Scrape) -> Result<()> {
        let focus = Focus::new(audience, None);
        let (status, waiting) = self.stored_status(focus).await?;
        for bundle in &status.bundles {
            let (namespace, name) = (bundle.namespace.as_str(), bundle.name.as_str());
            for (state, count) in bundle.counts.by_state() {
                scrape.set(&DEPLOYMENTS, [namespace, name, &state.to_string()], count);
            }
            bundle
                .rollout
                .phase
                .inspect(|phase| scrape.set(&PHASE, [namespace, name, &format!("{phase:?}")], 1));
            scrape.set(&REMOVALS, [namespace, name], bundle.waiting_removals);
        }
        for repo in &status.git_repos {
            scrape.set(&REPO_FAILING, [&repo.namespace, &repo.name], repo.failing.into());
        }
        let fleet = self.fleet().await?;
        let mut namespaces = BTreeMap::from_iter(
            status.namespaces.iter().map(|name| (name.as_str(), (ClusterCounts::default(), 0))),
        );
        for cluster in fleet.select(focus) {
            let ((counts, held), health) =
                (namespaces.entry(cluster.namespace.as_str()).or_default(), cluster.health(focus));
            counts.add(health);
            *held += i64::from(cluster.standing.is_some_and(|standing| standing.is_frozen()));
            if per_cluster {
                scrape.set(&CLUSTER, [&cluster.namespace, &cluster.name, health.name()], 1);
            }
        }
        for (namespace, (mut counts, held)) in namespaces {
            Health::ALL
                .into_iter()
                .for_each(|health| scrape.set(&CLUSTERS, [namespace, health.name()], *counts.with(health)));
            scrape.set(&CLUSTERS_HELD, [namespace], held);
            scrape.set(
                &REGISTRATIONS,
                [namespace],
                waiting.iter().find(|(own, _)| own == namespace).map_or(0, |(_, count)| *count),
            );
        }
        Ok(())
    }
}
