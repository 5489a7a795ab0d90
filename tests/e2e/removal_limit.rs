//! Removals that take much away wait for approval, and a pause holds all of them.

use std::ops::Range;

use crate::fixture::*;
use crate::forge::*;
use crate::origin::git;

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
    let mut sim = hub.simulate("--agents 60 --label shop=yes");
    sim.await_log("60/60 agents enrolled").unwrap();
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
    hub.await_ready("app-a");
    hub.await_ready("app-b");
    let clusters = hub.admin.run("get clusters -o name").unwrap();
    let unlabel = |hub: &Hub, range: Range<usize>| {
        hub.admin
            .run(&format!("label {} shop-", clusters.lines().collect::<Vec<_>>()[range].join(" ")))
            .unwrap();
    };

    // One by one, over both bundles, and across a restart.
    unlabel(&hub, 0..25);
    await_waiting(&hub, "app-a", 0, 70);
    hub.upstream.restart("").unwrap();
    unlabel(&hub, 25..27);
    await_waiting(&hub, "app-b", 2, 70);
    assert_has(
        &hub.admin.run("get clusters").unwrap(),
        &["Removing(2) [Bundle app-a: its removal waits for `pinnace approve"],
    );
    hub.admin.run("label clusters --all --overwrite shop=yes").unwrap();
    await_waiting(&hub, "app-b", 0, 120);

    hub.admin.run("delete clustergroup shops").unwrap();
    await_waiting(&hub, "app-a", 60, 120);
    hub.admin.apply(&group).unwrap();
    await_waiting(&hub, "app-a", 0, 120);

    assert_has(
        &apply(&hub, &["a"]).stderr,
        &[
            "bundle app-b is not deleted yet",
            "RemovalWaiting(60)",
            "pinnace approve -n fleet-default bundle/app-b",
        ],
    );
    assert_has(&apply(&hub, &["a", "b"]).ok().unwrap(), &["bundle app-b configured: it targets 60 clusters"]);
    apply(&hub, &["a"]).ok().unwrap();
    assert_has(&hub.pinnace("approve bundle/app-a").stderr, &["no removal of it waits"]);
    assert_has(&hub.pinnace("approve bundles --all").ok().unwrap(), &["removes app-b from 60 clusters"]);
    await_names(&hub.admin, "bundles", &["app-a"]);
    hub.admin.run("delete bundle app-a").unwrap();
    await_that("all are removed", || deployments(&hub) == 0);
}

fn await_objects(site: &Site, names: &[&str]) {
    await_names(&site.edge, "configmaps -l pinnace/deployment", names);
}

/// A directory with a bundle in each of these folders. Each has a ConfigMap of the folder's name.
fn folders(site: &Site, names: &[&str]) -> std::path::PathBuf {
    let directory = site.directory(&[]);
    let options = format!("defaultNamespace: {}", site.id);
    for name in names {
        write_files(&directory.join(name), &[("fleet.yaml", &options), ("a.yaml", &config_map(name, "1"))]);
    }
    directory
}

#[test]
fn a_slip_in_a_selector_takes_nothing_from_a_small_fleet() {
    for size in [5, 1] {
        let hub = Hub::new("");
        let mut sim = hub.simulate(&format!("--agents {size} --label env=prod"));
        sim.await_log(&format!("{size}/{size} agents enrolled")).unwrap();
        let directory = hub.directory(&[("a.yaml", &config_map("a", "1"))]);
        hub.upstream.apply("app", &directory, "-l env=prod --wait").unwrap().ok().unwrap();

        let slip = hub.upstream.apply("app", &directory, "-l env=prdo").unwrap();
        assert_has(&slip.stderr, &[&format!("RemovalWaiting({size})"), "undo the change"]);
        await_waiting(&hub, "app", size as u64, size);

        // Relabelling one cluster is ordinary, even if it is the last.
        hub.upstream.apply("app", &directory, "-l env=prod --wait").unwrap().ok().unwrap();
        let clusters = hub.admin.run("get clusters -o name").unwrap();
        hub.admin.run(&format!("label {} env-", clusters.lines().next().unwrap())).unwrap();
        await_waiting(&hub, "app", 0, size - 1);
    }
}

#[test]
fn an_apply_from_the_wrong_folder_deletes_nothing() {
    let site = Site::new();
    let root = folders(&site, &["a", "b", "c"]);
    git(&root, "init");
    let apply = |directory| site.upstream.apply("shop", directory, "--all-clusters --wait").unwrap();
    apply(&root).ok().unwrap();

    let inner = root.join("a");
    assert_has(
        &refused(Ok(apply(&inner))),
        &["bundle shop-b is not deleted yet", "needs approval: RemovalWaiting(1)"],
    );
    site.prove_repair("b");
    await_objects(&site, &["a", "b", "c"]);

    apply(&root).ok().unwrap();
    await_names(&site.admin, "bundles", &["shop-a", "shop-b", "shop-c"]);
    await_objects(&site, &["a", "b", "c"]);

    // Dropping one folder is ordinary, and so is renaming the others.
    std::fs::remove_dir_all(root.join("c")).unwrap();
    apply(&root).ok().unwrap();
    await_objects(&site, &["a", "b"]);
    for (old, new) in [("a", "x"), ("b", "y")] {
        std::fs::rename(root.join(old), root.join(new)).unwrap();
    }
    apply(&root).ok().unwrap();
    await_names(&site.admin, "bundledeployments -A", &["shop-x", "shop-y"]);
    await_objects(&site, &["a", "b"]);
}

#[test]
fn a_version_that_drops_most_of_its_objects_prunes_only_when_approved() {
    let mut site = Site::new();
    let manifests =
        |range: Range<usize>| String::from_iter(range.map(|n| config_map(&format!("o-{n}"), "1")));
    let count =
        |site: &Site| site.edge.run("get configmaps -l pinnace/deployment -o name").unwrap().lines().count();
    site.deploy("app", "", &manifests(0..21));
    site.deploy("app", "", &manifests(0..20));
    await_that("one object is pruned unaided", || count(&site) == 20);

    site.publish("app", "", &manifests(0..1));
    let said =
        ["RemovalWaiting(1)", "most of its objects (19)", "pinnace approve -n fleet-default bundle/app"];
    site.await_message("app", &said);

    // Neither a restart nor a further version with the same slip lets them go.
    site.restart_agent("");
    site.publish("app", "", &config_map("o-0", "2"));
    await_field(&site.edge, "configmap o-0", "/data/key", "2");
    site.await_message("app", &said);
    site.prove_repair("o-0");
    assert_eq!(count(&site), 20);

    // An approval waits for a pause to end.
    let cluster = site.admin.run("get clusters -o name").unwrap();
    let pause = |is_on: bool| {
        site.admin
            .run(&format!("patch {cluster} --type merge -p {}", json!({"spec": {"paused": is_on}})))
            .unwrap()
    };
    pause(true);
    assert_has(&site.ask("approve bundle/app"), &["removes most objects of app from 1 cluster"]);
    await_field(&site.admin, "bundle app", "/status/waitingRemovals", Value::Null);
    site.prove_repair("o-0");
    assert_eq!(count(&site), 20);

    pause(false);
    await_objects(&site, &["o-0"]);
    site.await_ready("app");

    // The approval was for that version alone.
    site.deploy("app", "", &manifests(0..10));
    site.publish("app", "", &manifests(0..2));
    site.await_message("app", &["most of its objects (8)"]);
    assert_eq!(count(&site), 10);
}

#[test]
fn a_rollback_prunes_what_its_version_had_added_unasked() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.await_ready("app");
    site.deploy("app", "", &String::from_iter(["a", "b", "c", "d", "e"].map(|name| config_map(name, "2"))));
    site.ask("rollback app");
    await_objects(&site, &["a"]);
}

#[test]
fn bundles_with_the_same_files_do_not_all_pass_for_one_that_is_renamed() {
    let hub = Hub::new("");
    let shop = hub.caller("shop", json!({}));
    let root = hub.directory(&[]);
    for name in ["a", "b", "c"] {
        let options = format!("defaultNamespace: {name}");
        write_files(&root.join(name), &[("fleet.yaml", &options), ("a.yaml", &config_map("same", "1"))]);
    }
    hub.upstream.apply("shop", &root, "--all-clusters").unwrap().ok().unwrap();
    shop.await_bundles(&["shop-a", "shop-b", "shop-c"]);

    let wrong = hub.upstream.apply("shop", &root.join("a"), "--all-clusters").unwrap();
    assert_has(&wrong.stderr, &["bundle shop-b is not deleted yet", "RemovalWaiting(1)"]);
}

#[test]
fn moving_most_objects_to_another_bundle_needs_no_approval() {
    let site = Site::new();
    let root = folders(&site, &["a", "b"]);
    let moving = String::from_iter(["p", "q", "r", "s"].map(|name| config_map(name, "1")));
    write_files(&root, &[("a/moving.yaml", &moving)]);
    site.upstream.apply("shop", &root, "--all-clusters --wait").unwrap().ok().unwrap();

    std::fs::rename(root.join("a/moving.yaml"), root.join("b/moving.yaml")).unwrap();
    site.upstream.apply("shop", &root, "--all-clusters --wait").unwrap().ok().unwrap();
    await_names(&site.edge, "configmaps -l pinnace/deployment=shop-b", &["b", "p", "q", "r", "s"]);
}

#[test]
fn a_paused_cluster_loses_nothing_until_it_is_resumed() {
    let mut site = Site::new();
    let apply = |site: &Site, names: &[&str]| {
        site.upstream.apply("shop", &folders(site, names), "-l env=prod").unwrap().ok().unwrap()
    };
    let cluster = site.admin.run("get clusters -o name").unwrap();
    let pause = |site: &Site, is_on: bool| {
        site.admin
            .run(&format!("patch {cluster} --type merge -p {}", json!({"spec": {"paused": is_on}})))
            .unwrap()
    };
    site.admin.run(&format!("label {cluster} env=prod")).unwrap();
    apply(&site, &["a", "b", "c"]);
    await_objects(&site, &["a", "b", "c"]);

    // By an apply, by name, and by a label.
    pause(&site, true);
    apply(&site, &["a", "b"]);
    site.await_message("shop-c", &["RemovalPaused(1)"]);
    site.admin.run("delete bundle shop-b").unwrap();
    site.admin.run(&format!("label {cluster} env-")).unwrap();
    site.upstream.restart("").unwrap();
    site.await_message("shop-a", &["RemovalPaused(1)"]);
    ["a", "b", "c"].iter().for_each(|name| site.prove_repair(name));

    site.admin.run(&format!("label {cluster} env=prod")).unwrap();
    pause(&site, false);
    await_objects(&site, &["a"]);
    await_names(&site.admin, "bundles", &["shop-a"]);
}

#[test]
fn a_paused_repository_removes_nothing_until_it_is_resumed() {
    let site = Site::new();
    let forge = Forge::start();
    for name in ["a", "b", "c"] {
        write_files(&forge.work.join(name), &[("fleet.yaml", ""), ("a.yaml", &config_map(name, "1"))]);
    }
    forge.push(&[]);
    forge.follow(&site.admin, "app", json!({"targetNamespace": site.id}));
    await_objects(&site, &["a", "b", "c"]);
    let pause = |is_on: bool| {
        site.admin
            .run(&format!("patch gitrepo app --type merge -p {}", json!({"spec": {"paused": is_on}})))
            .unwrap()
    };

    pause(true);
    std::fs::remove_dir_all(forge.work.join("c")).unwrap();
    forge.push(&[]);
    site.await_message("app-c", &["RemovalPaused(1)"]);
    site.prove_repair("c");

    pause(false);
    await_objects(&site, &["a", "b"]);
    await_names(&site.admin, "bundles", &["app-a", "app-b"]);
}
