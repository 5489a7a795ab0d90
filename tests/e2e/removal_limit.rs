//! Removals that reach many clusters wait for approval.

use crate::fixture::*;

fn deployments(hub: &Hub) -> usize {
    hub.admin.run("get bundledeployments -A -o name").unwrap().lines().count()
}

#[track_caller]
fn await_waiting(hub: &Hub, bundle: &str, removals: u64, all: usize) {
    await_field(
        &hub.admin,
        &format!("bundle {bundle}"),
        "/status/waitingRemovals",
        (removals > 0).then_some(removals),
    );
    await_that("the others are carried out", || deployments(hub) == all);
}

#[test]
fn removals_from_more_than_25_clusters_wait_unless_an_admin_deletes_by_name() {
    let mut hub = Hub::new("");
    let mut sim = hub.simulate("--agents 30 --label shop=yes");
    sim.await_log("30/30 agents enrolled").unwrap();
    let group =
        resource("ClusterGroup", "shops", json!({}), json!({"selector": {"matchLabels": {"shop": "yes"}}}));
    hub.admin.apply(&group).unwrap();
    let apply = |hub: &Hub, names: &[&str]| {
        let directory = hub.directory(&[]);
        names.iter().for_each(|name| {
            write_files(&directory.join(name), &[("fleet.yaml", ""), ("a.yaml", &config_map(name, "1"))])
        });
        hub.upstream.apply("app", &directory, "--cluster-group shops").unwrap()
    };
    apply(&hub, &["a", "b"]).ok().unwrap();
    let clusters = hub.admin.run("get clusters -o name").unwrap();
    let unlabel = |hub: &Hub, range: std::ops::Range<usize>| {
        hub.admin
            .run(&format!("label {} shop-", clusters.lines().collect::<Vec<_>>()[range].join(" ")))
            .unwrap();
    };

    // One by one, over both bundles, and across a restart.
    unlabel(&hub, 0..25);
    await_waiting(&hub, "app-a", 0, 10);
    hub.upstream.restart("").unwrap();
    unlabel(&hub, 25..27);
    await_waiting(&hub, "app-b", 2, 10);
    assert_has(
        &hub.admin.run("get clusters").unwrap(),
        &["Removing(2) [Bundle app-a: it is one of many removals"],
    );
    hub.admin.run("label clusters --all --overwrite shop=yes").unwrap();
    await_waiting(&hub, "app-b", 0, 60);

    hub.admin.run("delete clustergroup shops").unwrap();
    await_waiting(&hub, "app-a", 30, 60);
    hub.admin.apply(&group).unwrap();
    await_waiting(&hub, "app-a", 0, 60);

    assert_has(
        &apply(&hub, &["a"]).stderr,
        &[
            "bundle app-b is not deleted yet",
            "RemovalWaiting(30)",
            "pinnace approve -n fleet-default bundle/app-b",
        ],
    );
    assert_has(&apply(&hub, &["a", "b"]).ok().unwrap(), &["bundle app-b configured: it targets 30 clusters"]);
    apply(&hub, &["a"]).ok().unwrap();
    assert_has(&hub.pinnace("approve bundle/app-a").stderr, &["no removal of it waits"]);
    assert_has(&hub.pinnace("approve bundles --all").ok().unwrap(), &["removes app-b from 30 clusters"]);
    await_names(&hub.admin, "bundles", &["app-a"]);
    hub.admin.run("delete bundle app-a").unwrap();
    await_that("all are removed", || deployments(&hub) == 0);
}
