//! A fleet that meets an upstream from before its last orders or its last rotation.

use crate::fixture::*;

fn back_up(hub: &Hub) {
    hub.ask(&format!("backup --plain {}", hub.path("backup.zst").display()));
}

/// Into an empty folder, so that nothing is known of what happened since.
fn restore(hub: &mut Hub) {
    hub.upstream.process.kill();
    std::fs::remove_dir_all(hub.path("data")).unwrap();
    hub.ask(&format!("restore {} --data {}", hub.path("backup.zst").display(), hub.path("data").display()));
    hub.upstream.restart("").unwrap();
}

fn each_cluster(hub: &Hub, path: &str) -> Vec<String> {
    let text = hub.admin.run(&format!("get clusters -o jsonpath={{.items[*].{path}}}")).unwrap();
    text.split_whitespace().map(String::from).collect()
}

#[track_caller]
fn await_held(hub: &Hub, count: usize) {
    await_that("all are held, and have said what they have", || {
        each_cluster(hub, "status.display.state") == vec!["Restored"; count]
            && each_cluster(hub, "status.agent.frozen") == vec!["true"; count]
    });
}

#[track_caller]
fn rotate_all(hub: &Hub) {
    let old = each_cluster(hub, "status.credential.fingerprint");
    hub.ask("rotate clusters --all");
    await_that("all have rotated", || {
        each_cluster(hub, "status.credential.fingerprint").iter().all(|new| !old.contains(new))
    });
}

#[test]
fn one_command_brings_the_fleet_back_after_a_restore_from_before_a_rotation() {
    let mut site = Site::new();
    let _simulator = site.simulate("--agents 3");
    site.publish("app", "", &config_map("a", "1"));
    await_field(&site.admin, "bundle app", "/status/display/readyClusters", "4/4");

    back_up(&site);
    rotate_all(&site);
    restore(&mut site);
    site.restart_agent("");

    await_held(&site, 4);
    await_names(&site.admin, "clusterregistrations -l pinnace/reason", &[]);
    site.ask("approve clusters --all");

    site.publish("app", "", &config_map("a", "2"));
    await_field(&site.edge, "configmap a", "/data/key", "2");
    await_field(&site.admin, "bundle app", "/status/display/readyClusters", "4/4");
}

#[test]
fn a_copied_credential_is_no_lost_rotation_while_its_box_calls_and_no_bulk_decides_between_two() {
    let mut hub = Hub::new("");
    let [present, away] = ["present", "away"].map(|name| hub.caller(name, json!({})));
    let enrolled = jiff::Timestamp::now().as_second();
    await_that("their last calls are in the past", || jiff::Timestamp::now().as_second() > enrolled);
    hub.upstream.restart("").unwrap();

    let renew = |caller: &Caller| {
        let credential = format!("new-{}", caller.credential);
        let body =
            json!({"token": "none", "clientID": "x", "credential": credential, "former": caller.credential});
        answer(hub.http().post(hub.agent_url("/v1/register")).body(body.to_string())).0
    };
    present.await_bundles(&[]);
    assert_eq!(renew(&present), 403);
    hub.await_pending("Clone");

    assert_eq!(renew(&away), 200);
    let frozen = json!({"cluster": {"frozen": true}}).to_string();
    let report = hub.http().post(hub.agent_url("/v1/status")).bearer_auth(format!("new-{}", away.credential));
    assert_eq!(answer(report.body(frozen)).0, 200);

    assert_eq!(hub.register("away", "away", json!({})).0, 403);
    assert_has(&refused(Ok(hub.pinnace("approve clusters --all"))), &["another box asks for it"]);
}

#[test]
fn simulated_agents_go_through_a_restore_as_real_ones_do() {
    let mut hub = Hub::new("");
    let flags = "--agents 3 --state fleet.jsonl";
    let simulator = hub.simulate(flags);
    let deploy = |hub: &Hub, name: &str, value: &str| {
        hub.send(name, "--all-clusters", &[("a.yaml", &config_map(name, value))]);
        hub.await_ready(name);
        await_field(&hub.admin, &format!("bundle {name}"), "/status/display/readyClusters", "3/3");
    };

    await_that("all have enrolled", || each_cluster(&hub, "metadata.name").len() == 3);
    deploy(&hub, "app", "old");
    back_up(&hub);
    deploy(&hub, "app", "new");
    deploy(&hub, "newer", "1");

    drop(simulator);
    restore(&mut hub);
    let _simulator = hub.simulate(flags);
    await_held(&hub, 3);

    assert_has(&hub.ask("approve clusters --all"), &["changes the version of app; leaves newer orphaned"]);
    await_field(&hub.admin, "bundle app", "/status/display/readyClusters", "3/3");

    await_that("each has the orphan", || {
        each_cluster(&hub, "status.agent.orphanedDeployments[*]") == ["newer"; 3]
    });
    hub.ask("orphans remove newer --all");
    await_that("no orphan is left", || hub.pinnace("orphans list").stderr.contains("there are no orphans"));
}
