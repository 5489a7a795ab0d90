//! The fleet's state. Every replica that serves admins has the same.
//!
//! The label is `fleet_namespace`, since Prometheus gives each target a `namespace` of its own.

use crate::Gauge;

const NAMESPACE: &str = "fleet_namespace";

pub static READABLE: Gauge<0> = Gauge::new(
    "pinnace_fleet_readable",
    "1 if this scrape could read the fleet's state from the database.",
    [],
);
pub static CLUSTERS: Gauge<2> =
    Gauge::new("pinnace_clusters", "Clusters, by their health.", [NAMESPACE, "health"]);
pub static CLUSTERS_HELD: Gauge<1> = Gauge::new(
    "pinnace_clusters_held",
    "Clusters that get no orders, as clones or after a restore.",
    [NAMESPACE],
);
pub static REGISTRATIONS: Gauge<1> =
    Gauge::new("pinnace_registrations_waiting", "Enrolments that wait for approval.", [NAMESPACE]);
pub static DEPLOYMENTS: Gauge<3> = Gauge::new(
    "pinnace_bundle_deployments",
    "A bundle's deployments, by state.",
    [NAMESPACE, "bundle", "state"],
);
pub static PHASE: Gauge<3> = Gauge::new(
    "pinnace_bundle_rollout_phase",
    "1 for the phase that a bundle's rollout is in.",
    [NAMESPACE, "bundle", "phase"],
);
pub static REMOVALS: Gauge<2> = Gauge::new(
    "pinnace_bundle_removals_waiting",
    "Clusters on which a bundle's removal waits for approval.",
    [NAMESPACE, "bundle"],
);
pub static REPO_FAILING: Gauge<2> = Gauge::new(
    "pinnace_gitrepo_failing",
    "1 while a GitRepo is not accepted, or cannot be fetched or read.",
    [NAMESPACE, "gitrepo"],
);
pub static CLUSTER: Gauge<3> = Gauge::new(
    "pinnace_cluster_health",
    "1 for the health that one cluster has.",
    [NAMESPACE, "cluster", "health"],
);
