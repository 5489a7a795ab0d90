//! Rollouts with no options: waves, gates, changed values, and what waiting clusters get.

use crate::fixture::*;
use crate::forge::*;

const CANARIES: &str = "rolloutStrategy: {partitions: [{name: canary, clusterSelector: {matchLabels: {ring: pilot}}}, {name: everyone, clusterSelector: {}}]}";
const PRINTER: &str = "helm: {values: {printer: '${ .ClusterValues.printer }'}}";

fn publish(hub: &Hub, options: &str, value: &str) {
    hub.send("app", "--all-clusters", &[("fleet.yaml", options), ("a.yaml", &config_map("a", value))]);
}

#[track_caller]
fn await_status(hub: &Hub, pointer: &str, expected: impl Into<Value>) -> Value {
    await_field(&hub.admin, "bundle app", &format!("/status{pointer}"), expected)["status"].take()
}

#[track_caller]
fn await_complete(hub: &Hub, clusters: usize) {
    await_status(hub, "/summary/ready", clusters);
    await_status(hub, "/rollout/phase", "Complete");
}

/// Waits until three clusters have failed, and no order is unanswered.
#[track_caller]
fn await_halt(hub: &Hub) -> Value {
    await_status(hub, "/summary/errApplied", 3);
    await_status(hub, "/unavailable", 3)
}

/// Simulated clusters that fail on `poison`, of which the first are pilots. Returns their names too.
fn shops(hub: &Hub, count: usize, pilots: usize) -> (Process, Vec<String>) {
    let mut sim = hub.simulate(&format!("--agents {count} --fail-on poison"));
    sim.await_log(&format!("{count}/{count} agents enrolled")).unwrap();
    let names = hub.admin.run("get clusters -o custom-columns=:.metadata.name --no-headers").unwrap();
    let names = Vec::from_iter(names.split_whitespace().map(String::from));
    hub.admin.run(&format!("label clusters {} ring=pilot", names[..pilots].join(" "))).unwrap();
    (sim, names)
}

fn edit(hub: &Hub, clusters: &[String], spec: Value) {
    let patch = json!({"spec": spec});
    hub.admin.run(&format!("patch clusters {} --type merge -p {patch}", clusters.join(" "))).unwrap();
}

fn set_printer(hub: &Hub, clusters: &[String], printer: &str) {
    edit(hub, clusters, json!({"templateValues": {"printer": printer}}));
}

/// The clusters whose BundleDeployments pass this test.
fn clusters_where(hub: &Hub, test: impl Fn(&Value) -> bool) -> Vec<String> {
    let all = hub.admin.get("bundledeployments -A").unwrap();
    let cluster =
        |item: &Value| item["metadata"]["labels"]["fleet.cattle.io/cluster"].as_str().unwrap().into();
    all["items"].as_array().unwrap().iter().filter(|item| test(item)).map(cluster).collect()
}

fn updated(hub: &Hub) -> Vec<String> {
    clusters_where(hub, |item| item["spec"]["deploymentID"] == item["spec"]["stagedDeploymentID"])
}

fn with_value(hub: &Hub, key: &str, value: &str) -> Vec<String> {
    clusters_where(hub, |item| item["spec"]["options"]["helm"]["values"][key] == value)
}

#[test]
fn a_bad_version_stops_at_three_of_forty_also_across_a_restart_and_a_good_one_reaches_all() {
    for options in ["", CANARIES] {
        let mut hub = Hub::new("");
        let (_sim, names) = shops(&hub, 40, 4);
        publish(&hub, options, "first");
        await_complete(&hub, 40);

        publish(&hub, options, "poison");
        await_halt(&hub);
        let reached = updated(&hub);
        assert_eq!(reached.len(), 3);
        assert!(options.is_empty() || reached.iter().all(|name| names[..4].contains(name)), "{reached:?}");

        // This edit is answered only once the new process has placed the bundle.
        hub.upstream.restart("").unwrap();
        hub.admin
            .run(r#"patch bundle app --type merge -p {"spec":{"rolloutStrategy":{"maxNew":500}}}"#)
            .unwrap();
        await_status(&hub, "/maxNew", 500);
        hub.await_message("app", &["not ready on 3 clusters"]);
        assert_eq!(updated(&hub), reached);

        publish(&hub, options, "mended");
        await_complete(&hub, 40);
    }
}

#[test]
fn a_bad_first_version_stops_too_and_an_explicit_limit_lets_it_reach_all() {
    let hub = Hub::new("");
    let _shops = shops(&hub, 40, 1);
    publish(&hub, "", "poison");
    await_halt(&hub);
    assert_eq!(updated(&hub).len(), 3);

    publish(&hub, "rolloutStrategy: {maxUnavailable: 100%}", "poison");
    await_status(&hub, "/summary/errApplied", 40);
}

#[test]
fn a_good_version_completes_although_two_sites_in_a_hundred_always_fail() {
    let hub = Hub::new("");
    let _shops = shops(&hub, 98, 4);
    let mut broken = hub.simulate("--agents 2 --failure-rate 100%");
    broken.await_log("2/2 agents enrolled").unwrap();
    for version in ["first", "second"] {
        publish(&hub, "rolloutStrategy: {autoRollback: true}", version);
        await_complete(&hub, 98);
        assert_eq!(updated(&hub).len(), 100);
    }
}

#[test]
fn wrong_values_on_a_hundred_clusters_are_halted_undone_and_audited_by_their_keys() {
    let hub = Hub::new("");
    let (_sim, names) = shops(&hub, 100, 1);
    set_printer(&hub, &names, "old");
    publish(&hub, PRINTER, "first");
    await_complete(&hub, 100);
    publish(
        &hub,
        &format!("{PRINTER}\n{}", CANARIES.replace("{partitions", "{soakTime: 72h, partitions")),
        "first",
    );

    set_printer(&hub, &names, "poison");
    await_status(&hub, "/rollout/values/waiting", 97);
    await_halt(&hub);
    hub.await_message("app", &["the changed values of 97 clusters wait", "pinnace rollback --values"]);
    assert_eq!(with_value(&hub, "printer", "poison").len(), 3);

    let audit = hub.ask(&format!("audit cluster/{}", names[0]));
    assert!(audit.contains("spec.templateValues.printer") && !audit.contains("poison"), "{audit}");

    assert_has(&hub.ask("rollback app"), &["keeps its version", "not ready on 3 clusters and waited on 97"]);
    await_status(&hub, "/summary/errApplied", 0);
    await_status(&hub, "/rollout/values/undone", 100);
    assert_eq!(with_value(&hub, "printer", "old").len(), 100);
    assert_has(&hub.pinnace("rollback app --values").stderr, &["no changed values wait or fail"]);

    set_printer(&hub, &names, "mended");
    await_complete(&hub, 100);
    assert_eq!(with_value(&hub, "printer", "mended").len(), 100);
}

#[test]
fn a_new_shop_and_a_new_printer_get_the_last_good_version_during_a_soak_a_pause_and_a_halt() {
    let soaking = CANARIES.replace("{partitions", "{soakTime: 72h, partitions");
    let values = |version: &str| {
        format!("helm: {{values: {{version: {version}, printer: '${{ get .ClusterValues \"printer\" }}'}}}}")
    };
    for (more, version, says) in [
        (&*soaking, "next", "soaks until"),
        ("paused: true", "next", "the bundle is paused"),
        (CANARIES, "poison", "not ready on 1 cluster"),
    ] {
        let mut hub = Hub::new("");
        let (_sim, names) = shops(&hub, 5, 1);
        publish(&hub, &values("good"), "1");
        await_complete(&hub, 5);
        publish(&hub, &format!("{}\n{more}", values(version)), "2");
        hub.await_message("app", &[says]);
        let reached = with_value(&hub, "version", version);
        hub.upstream.restart("").unwrap();

        set_printer(&hub, &names[4..], "new");
        let _new_shop = hub.simulate("--agents 1 --fail-on poison");
        let runs_good = |item: &Value| {
            item["status"]["ready"] == true && item["spec"]["options"]["helm"]["values"]["version"] == "good"
        };
        await_that("the printer has its address", || with_value(&hub, "printer", "new") == names[4..]);
        await_that("both run the good version", || {
            clusters_where(&hub, runs_good).len() == 6 - reached.len()
        });
        assert_eq!(with_value(&hub, "version", version), reached);
    }
}

#[test]
fn a_slip_that_empties_a_partition_holds_the_rollout_and_says_so() {
    let hub = Hub::new("");
    let _shops = shops(&hub, 10, 2);
    publish(&hub, CANARIES, "first");
    await_complete(&hub, 10);

    publish(&hub, &CANARIES.replace("pilot", "pliot"), "second");
    hub.await_message("app", &["Stalled: partition \"canary\" has no clusters since an edit"]);
    assert!(updated(&hub).is_empty());

    publish(&hub, CANARIES, "second");
    await_complete(&hub, 10);
}

#[test]
fn a_rollback_names_the_clusters_that_it_leaves_out() {
    let hub = Hub::new("");
    let (_sim, names) = shops(&hub, 5, 1);
    hub.admin.run("label clusters --all management.cattle.io/cluster-display-name-").unwrap();
    publish(&hub, "", "first");
    await_complete(&hub, 5);
    publish(&hub, "", "poison");
    await_halt(&hub);

    let reached = updated(&hub);
    let spared = names.iter().find(|name| !reached.contains(name)).unwrap();
    edit(&hub, &[reached[0].clone(), spared.clone()], json!({"paused": true}));
    for flags in ["--dry-run", "", ""] {
        let named = format!("left out, since spec.paused is set: 1 cluster ({})", reached[0]);
        assert_has(&hub.ask(&format!("rollback app {flags}")), &[&named]);
    }
}

#[test]
fn a_deployment_has_the_commit_of_the_version_that_its_cluster_is_told_to_run() {
    let hub = Hub::new("");
    let forge = Forge::start();
    let _shops = shops(&hub, 10, 1);
    let with_commit = |commit: &str| {
        let list = format!("get bundledeployments -A -o name -l fleet.cattle.io/commit={commit}");
        hub.admin.run(&list).unwrap().lines().count()
    };

    let good = forge.push(&[("a.yaml", &config_map("a", "first"))]);
    forge.follow(&hub.admin, "app", json!({"targets": [{"clusterSelector": {}}]}));
    await_complete(&hub, 10);
    let bad = forge.push(&[("a.yaml", &config_map("a", "poison"))]);
    await_halt(&hub);
    assert_eq!([with_commit(&good), with_commit(&bad)], [7, 3]);

    hub.ask("rollback app");
    assert_eq!([with_commit(&good), with_commit(&bad)], [10, 0]);
}

#[test]
fn status_finds_a_bundle_whose_removal_waits() {
    let hub = Hub::new("--removal-limit 0");
    let shop = hub.caller("shop", json!({}));
    let object = config_map("a", "1");
    let folder = |name: &str| [(format!("{name}/fleet.yaml"), ""), (format!("{name}/a.yaml"), &*object)];
    let files = [folder("kept"), folder("dropped")].concat();
    let files = Vec::from_iter(files.iter().map(|(name, text)| (name.as_str(), *text)));
    hub.send("app", "--all-clusters", &files);
    shop.await_bundles(&["app-dropped", "app-kept"]);

    // For approval, and then for an agent that does not confirm it.
    hub.upstream.apply("app", &hub.directory(&files[..2]), "").unwrap();
    hub.await_answer("status app-dropped", &["Bundle app-dropped", "RemovalWaiting"]);
    hub.ask("approve bundle/app-dropped");
    await_names(&hub.admin, "bundles", &["app-kept"]);
    hub.await_answer(
        "status app-dropped",
        &["Removing", "removal from 1 cluster is not done", "has not confirmed"],
    );
    assert_has(&hub.ask("status app-dropped --health updating"), &["shop"]);
}

#[test]
fn a_new_shop_gets_a_bundle_whose_dependency_has_a_newer_version_waiting() {
    let mut site = Site::without_agent();
    let pilot = site.caller("pilot", json!({}));
    site.publish("base", "", &config_map("base", "1"));
    site.publish("app", "dependsOn: [{name: base}]", &config_map("app", "1"));
    for order in pilot.await_bundles(&["app", "base"])["deployments"].as_array().unwrap() {
        pilot.report(order, json!({}));
    }
    for name in ["app", "base"] {
        await_field(&site.admin, &format!("bundle {name}"), "/status/versions/0/outcome", "Good");
    }
    site.publish("base", "paused: true", &config_map("base", "2"));

    site.restart_agent("");
    await_field(&site.edge, "configmap app", "/data/key", "1");
    await_field(&site.edge, "configmap base", "/data/key", "1");
}
