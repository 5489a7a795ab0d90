//! Which clusters get a bundle, and how their reports roll up.

use crate::fixture::*;

fn bundle(name: &str, target: Value) -> String {
    resource("Bundle", name, json!({}), json!({"targets": [target]}))
}

#[test]
fn every_kind_of_target_follows_labels_and_groups() {
    let hub = Hub::new("");
    let a = hub.caller("a", json!({"env": "prod", "management.cattle.io/cluster-display-name": "oslo"}));
    let b = hub.caller("b", json!({"env": "dev"}));
    let objects = [
        resource(
            "ClusterGroup",
            "shops",
            json!({"tier": "gold"}),
            json!({"selector": {"matchLabels": {"env": "dev"}}}),
        ),
        bundle("display", json!({"clusterName": "oslo"})),
        bundle("group", json!({"clusterGroup": "shops"})),
        bundle("group-selector", json!({"clusterGroupSelector": {"matchLabels": {"tier": "gold"}}})),
        bundle("name", json!({"clusterName": "b"})),
        bundle(
            "selector",
            json!({"clusterSelector": {"matchExpressions": [{"key": "env", "operator": "In", "values": ["prod"]}]}}),
        ),
    ];
    hub.admin.in_namespace("elsewhere").apply(&bundle("foreign", json!({"clusterSelector": {}}))).unwrap();
    hub.admin.apply(&objects.concat()).unwrap();
    a.await_bundles(&["display", "selector"]);
    b.await_bundles(&["group", "group-selector", "name"]);

    hub.admin.run("label cluster a --overwrite env=dev").unwrap();
    let removal = a.await_bundles(&["display", "group", "group-selector"])["removals"][0].take();
    assert_eq!(removal["name"], "selector");
    a.report(&removal, json!({"removed": true}));
    await_names(
        &hub.admin,
        "bundledeployments -A -l fleet.cattle.io/cluster=a",
        &["display", "group", "group-selector"],
    );

    // Each of these takes a bundle off all of its clusters.
    let approve = |bundle: &str| {
        hub.await_message(bundle, &["RemovalWaiting(2)"]);
        hub.ask(&format!("approve bundle/{bundle}"));
    };
    hub.admin.run("label clustergroup shops tier-").unwrap();
    approve("group-selector");
    b.await_bundles(&["group", "name"]);
    hub.admin.run("delete clustergroup shops").unwrap();
    approve("group");
    b.await_bundles(&["name"]);
}

#[test]
fn a_bundle_is_ready_only_when_this_generation_is_ready_on_every_target() {
    let hub = Hub::new("");
    let is_ready = || {
        hub.admin.attempt("wait --for=condition=Ready --timeout=0 bundle/app", "").unwrap().code == Some(0)
    };
    hub.admin
        .apply(
            &(bundle("app", json!({"clusterSelector": {}}))
                + &resource("ClusterGroup", "all", json!({}), json!({"selector": {}}))),
        )
        .unwrap();
    hub.await_message("app", &["no cluster matches", "which ask for any cluster;"]);
    assert!(!is_ready());

    let (a, b) = (hub.caller("a", json!({})), hub.caller("b", json!({})));
    let order = |caller: &Caller| caller.await_bundles(&["app"])["deployments"][0].take();
    a.report(&order(&a), json!({"resourceCounts": {"desiredReady": 2, "ready": 2}}));
    let failing = json!({"kind": "Pod", "name": "web", "summary": {"message": ["it crashes"]}});
    b.report(&order(&b), json!({"nonReadyStatus": [failing], "resourceCounts": {"desiredReady": 2, "ready": 1, "notReady": 1}}));
    let status =
        hub.await_message("app", &["NotReady(1) [Cluster fleet-default/b: Pod web: it crashes]"])["status"]
            .take();
    assert_eq!(status["display"], json!({"readyClusters": "1/2", "state": "NotReady"}));
    assert_eq!(
        (&status["summary"]["notReady"], &status["summary"]["nonReadyResources"][0]["bundleState"]),
        (&json!(1), &json!("NotReady"))
    );
    assert!(!is_ready());
    let group =
        await_field(&hub.admin, "clustergroup all", "/status/nonReadyClusters", json!(["b"]))["status"]
            .take();
    assert_eq!(group["display"], json!({"readyClusters": "1/2", "readyBundles": "1/2", "state": "NotReady"}));
    assert_eq!(
        (&group["resourceCounts"]["ready"], &group["resourceCounts"]["desiredReady"]),
        (&json!(3), &json!(4))
    );
    assert_has(
        &hub.admin.run("get clusters").unwrap(),
        &["BUNDLES-READY", "NODES-READY", "SAMPLE-NODE", "LAST-SEEN", "0/1", "NotReady(1) [Bundle app"],
    );
    assert_has(
        &hub.admin.run("get bundledeployments -A").unwrap(),
        &["DEPLOYED", "MONITORED", "cluster-fleet-default-b-", "it crashes"],
    );

    let first = order(&b);
    b.report(&first, json!({}));
    hub.await_ready("app");
    hub.admin.run("wait --for=condition=Ready bundledeployments,clusters,clustergroups -A --all").unwrap();

    // Back at the first version, an old report must not count: the cluster may have had the second.
    for namespace in [r#""second""#, "null"] {
        hub.admin
            .run(&format!(r#"patch bundle app --type merge -p {{"spec":{{"namespace":{namespace}}}}}"#))
            .unwrap();
        assert!(!is_ready());
        hub.await_message("app", &["WaitApplied(2)"]);
    }
    b.report(&first, json!({}));
    a.report(&order(&a), json!({}));
    hub.await_message("app", &["WaitApplied(1) [Cluster fleet-default/b"]);
}

#[test]
fn a_pause_holds_a_new_version_back() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.publish("app", "paused: true", &config_map("a", "2"));
    site.await_status("app", "/display/state", "OutOfSync");
    site.await_message("app", &["WaitApplied(1)", "paused"]);
    site.prove_repair("a");
    assert_eq!(site.edge.get("configmap a").unwrap()["data"]["key"], "1");
    site.deploy("app", "", &config_map("a", "2"));
    assert_eq!(site.edge.get("configmap a").unwrap()["data"]["key"], "2");
}
