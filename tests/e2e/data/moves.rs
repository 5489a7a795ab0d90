//! Objects that a version finds in place, and what rollbacks do to them.

use super::*;

const ATOMIC: &str = "helm: {atomic: true}";

#[test]
fn a_later_version_takes_someone_elses_object_only_when_asked() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.edge.apply(&config_map("theirs", "precious")).unwrap();
    let before = site.edge.get("configmap/theirs").unwrap();

    let both = config_map("a", "1") + &config_map("theirs", "ours");
    site.publish("app", "", &both);
    site.await_message("app", &["ErrApplied", "theirs", "exists already", "takeOwnership"]);
    assert_eq!(site.edge.get("configmap/theirs").unwrap(), before);

    site.deploy("app", "helm: {takeOwnership: true}", &both);
    await_field(&site.edge, "configmap/theirs", "/data/key", "ours");
}

#[test]
fn a_later_version_takes_back_its_own_object_that_someone_made_anew() {
    let site = Site::new();
    let options = "correctDrift: {enabled: false}";
    site.deploy("app", options, &config_map("a", "1"));
    site.edge.run("delete configmap a").unwrap();
    site.edge.apply(&config_map("a", "by hand")).unwrap();

    site.deploy("app", options, &config_map("a", "2"));
    await_field(&site.edge, "configmap/a", "/data/key", "2");
}

/// The bundles `a` and `b`, of which the first has the ConfigMap `moved`. Returns its UID.
fn deploy_giver_and_taker(site: &Site, takers_options: &str) -> Vec<Value> {
    site.deploy("a", "", &(config_map("a", "1") + &config_map("moved", "1")));
    site.deploy("b", takers_options, &config_map("b", "1"));
    uids(site, "configmap/moved")
}

#[test]
fn an_object_moves_to_an_atomic_bundle_in_two_applies() {
    let site = Site::new();
    let before = deploy_giver_and_taker(&site, ATOMIC);

    site.publish("b", ATOMIC, &(config_map("b", "1") + &config_map("moved", "2")));
    site.await_message("b", &["both declare it"]);
    site.deploy("a", "", &config_map("a", "1"));
    site.await_ready("b");
    await_field(&site.edge, "configmap/moved", "/data/key", "2");
    assert_eq!(uids(&site, "configmap/moved"), before);
}

#[test]
fn the_giver_prunes_nothing_that_a_failed_version_declares() {
    let site = Site::new();
    let before = deploy_giver_and_taker(&site, ATOMIC);
    let taker = config_map("b", "1") + &config_map("moved", "2");

    site.publish("b", ATOMIC, &(taker.clone() + &config_map("Not_A_Name", "1")));
    site.await_message("b", &["last good version is restored"]);
    site.publish("a", "", &config_map("a", "1"));
    site.await_message("a", &["bundle b is to take it over"]);

    site.deploy("b", ATOMIC, &taker);
    site.await_ready("a");
    assert_eq!(uids(&site, "configmap/moved"), before);
}

/// One apply moves the ConfigMap `moved` from `r-a` to `r-b`, and gives that a Deployment that never becomes ready.
fn move_and_fail(site: &Site, takers_options: &str) -> Vec<Value> {
    let apply = |giver: String, taker: String, options: &str| {
        let fleet = format!("defaultNamespace: {}\n", site.id);
        let files = [
            ("a/fleet.yaml", fleet.as_str()),
            ("a/all.yaml", &giver),
            ("b/fleet.yaml", &(fleet.clone() + options)),
            ("b/all.yaml", &taker),
        ];
        site.upstream.apply("r", &site.directory(&files), "--all-clusters").unwrap().ok().unwrap();
    };
    let moved = config_map("moved", "1");

    apply(config_map("a", "1") + &moved, config_map("b", "1"), "");
    site.await_ready("r-a");
    site.await_ready("r-b");
    let before = uids(site, "configmap/moved");

    apply(config_map("a", "1"), config_map("b", "1") + &moved + &workload("never", "", ""), takers_options);
    before
}

#[test]
fn a_rollback_by_hand_keeps_an_object_that_had_moved_in() {
    let site = Site::new();
    let before = move_and_fail(&site, "");
    uids(&site, "deployment/never");

    site.ask("rollback r-b");
    assert_has(&await_kept(&site, "moved"), &["a rollback deletes only"]);
    await_names(&site.edge, "deployments", &[]);
    assert_eq!(uids(&site, "configmap/moved"), before);
}

#[test]
fn an_automatic_rollback_keeps_an_object_that_had_moved_in() {
    let site = Site::new();
    let before = move_and_fail(&site, "rolloutStrategy: {autoRollback: true, progressDeadline: 10s}");

    assert_has(&await_kept(&site, "moved"), &["a rollback deletes only"]);
    assert_eq!(uids(&site, "configmap/moved"), before);
}

#[test]
fn a_site_that_never_got_the_version_that_is_rolled_back_keeps_the_moved_object() {
    let site = Site::new();
    let before = move_and_fail(&site, "paused: true");
    site.await_message("r-a", &["paused or held back"]);

    site.ask("rollback r-b");
    site.await_message("r-a", &["r-b changed together with this one, and is rolled back"]);
    assert_eq!(uids(&site, "configmap/moved"), before);
}

#[test]
fn a_rollback_deletes_no_claim_even_with_delete_data_resources() {
    let site = Site::new();
    let options = "deleteDataResources: true";
    site.deploy("app", options, &config_map("a", "1"));
    site.await_ready("app");
    site.deploy("app", options, &(config_map("a", "1") + &claim("data", "")));
    let before = uids(&site, "pvc/data");

    site.ask("rollback app");
    assert_has(&await_kept(&site, "data"), &["a rollback deletes", "no data"]);
    assert_eq!(uids(&site, "pvc/data"), before);
}

#[test]
fn atomic_without_a_timeout_waits_prunes_nothing_and_rolls_back() {
    let site = Site::new();
    site.deploy("app", ATOMIC, &(config_map("a", "1") + &config_map("old", "1")));
    let before = uids(&site, "configmap/old");

    site.publish("app", ATOMIC, &(config_map("a", "2") + &workload("never", "", "")));
    site.await_message("app", &["WaitApplied", "it waits for Deployment"]);
    assert_eq!(uids(&site, "configmap/old"), before);

    // A deadline of its own spares the test the five minutes.
    let impatient = workload("never", "progressDeadlineSeconds: 2,", "");
    site.publish("app", ATOMIC, &(config_map("a", "2") + &impatient));
    site.await_message("app", &["ErrApplied", "last good version is restored"]);
    await_field(&site.edge, "configmap/a", "/data/key", "1");
    await_names(&site.edge, "deployments", &[]);
    assert_eq!(uids(&site, "configmap/old"), before);
}

#[test]
fn after_an_atomic_rollback_a_changed_export_goes_to_the_restored_version() {
    let mut site = Site::new();
    let exports = "exports: [{name: port, from: {kind: ConfigMap, name: db, jsonPath: .data.key}}]";
    let imports = "helm: {atomic: true}
imports: [{name: port, from: {bundle: db, export: port}, to: {kind: ConfigMap, name: shop, field: data.key}}]";
    site.deploy("db", exports, &config_map("db", "1"));
    site.deploy("app", imports, &config_map("shop", "none"));

    site.publish("app", imports, &(config_map("shop", "none") + &config_map("Not_A_Name", "1")));
    site.await_message("app", &["last good version is restored"]);
    site.await_status("app", "/modifiedStatus", Value::Null);
    let tries = |site: &Site| site.writes().iter().filter(|write| write.contains("Name")).count();
    let before = tries(&site);

    for port in ["2", "3"] {
        site.deploy("db", exports, &config_map("db", port));
        await_field(&site.edge, "configmap/shop", "/data/key", port);
        site.await_message("app", &["ErrApplied", "last good version is restored"]);
        site.restart_agent("");
    }
    site.remove("app");
    assert_eq!(tries(&site), before);
}
