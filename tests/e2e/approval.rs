//! Requests that wait, and what an operator can do about them.

use pinnace_crds::{Digest, names};

use crate::fixture::*;

fn poll(hub: &Hub, credential: &str) -> u16 {
    answer(hub.http().get(hub.agent_url("/v1/desired")).bearer_auth(format!("{credential:-<32}"))).0
}

fn expire(hub: &Hub) {
    hub.admin.run(r#"patch clusterregistrationtoken enrol --type merge -p {"spec":{"ttl":"1ms"}}"#).unwrap();
    await_names(&hub.admin, "clusterregistrationtokens", &[]);
}

#[test]
fn a_token_limits_its_uses_and_fixes_labels() {
    let mut hub = Hub::new("");
    hub.use_token("two", "--max-uses 2 --label env=dev");
    hub.admin
        .apply(&resource("Cluster", "vault", json!({"env": "prod"}), json!({"clientID": "vault"})))
        .unwrap();
    assert_eq!(hub.register("vault", "intruder", json!({})).0, 403);
    assert_eq!(hub.await_pending("FixedLabel")["metadata"]["labels"]["env"], "prod");
    assert_has(&refused(Ok(hub.pinnace("approve clusterregistrations --all"))), &["contradict its token's"]);

    let codes: Vec<_> = std::thread::scope(|scope| {
        let hub = &hub;
        let calls = ["a", "b", "c", "d"]
            .map(|id| scope.spawn(move || hub.register(id, id, json!({"env": "prod", "site": id}))));
        calls.map(|call| call.join().unwrap()).into()
    });
    let granted: Vec<_> = codes.iter().filter(|(code, _)| *code == 200).collect();
    assert_eq!(granted.len(), 2, "{codes:?}");
    assert_eq!(granted[0].1["warnings"], json!(["the token fixes the label env=dev"]));
    await_field(&hub.admin, "clusterregistrationtoken two", "/status/uses", 2);

    hub.pinnace("approve clusterregistrations -l pinnace/reason=UsedUpToken").ok().unwrap();
    assert_eq!(hub.admin.run("get clusters -l env=dev,site -o name").unwrap().lines().count(), 4);
    await_names(&hub.admin, "clusters -l env=prod", &["vault"]);
}

#[test]
fn a_token_can_require_approval_and_deleting_it_drops_its_requests() {
    let mut hub = Hub::new("");
    hub.use_token("careful", "--require-approval");
    let mut site = Site::start(hub, shared_plane(), "--client-id box --label env=lab");
    let request = site.await_pending("ApprovalRequired");
    let (name, status) = (request["metadata"]["name"].as_str().unwrap(), &request["status"]);
    site.agent.await_log(&format!("pinnace approve clusterregistration/{name}")).unwrap();
    let fingerprint = status["credentialFingerprint"].as_str().unwrap();
    assert_has(&site.agent.await_log("started").unwrap(), &[fingerprint]);
    assert_has(&site.admin.run("get clusterregistrations").unwrap(), &["SOURCE", "127.0.0.1", fingerprint]);
    site.pinnace(&format!("approve clusterregistration/{name} --dry-run")).ok().unwrap();
    await_names(&site.admin, "clusters", &[]);

    assert_has(
        &site.pinnace(&format!("approve clusterregistration/{name}")).ok().unwrap(),
        &[&names::cluster("box")],
    );
    site.deploy("app", "", &config_map("a", "1"));
    await_field(&site.admin, "clusters -l env=lab", "/items/0/status/credential/fingerprint", fingerprint);

    assert_eq!(site.register("late", "late", json!({})).0, 403);
    site.await_pending("ApprovalRequired");
    site.admin.run("delete clusterregistrationtoken careful").unwrap();
    await_names(&site.admin, "clusterregistrations -l pinnace/reason", &[]);
    assert_eq!(site.register("late", "late", json!({})).1["reason"], "UnknownToken");
}

#[test]
fn an_expired_token_still_fixes_labels_until_it_is_revoked() {
    let mut hub = Hub::new("");
    hub.admin.run(r#"patch clusterregistrationtoken enrol --type merge -p {"spec":{"clusterLabels":{"env":"dev"}}}"#).unwrap();
    expire(&hub);
    assert_eq!(hub.register("a", "a", json!({"env": "prod"})).0, 403);
    hub.await_pending("ExpiredToken");
    hub.upstream.restart("").unwrap();
    hub.pinnace("approve clusterregistrations --all").ok().unwrap();
    assert_eq!(poll(&hub, "a"), 200);
    await_names(&hub.admin, "clusters -l env=dev", &[&names::cluster("a")]);

    hub.register("b", "b", json!({}));
    hub.await_pending("ExpiredToken");
    hub.pinnace("token revoke enrol").ok().unwrap();
    await_names(&hub.admin, "clusterregistrations -l pinnace/reason", &[]);
    assert_eq!(hub.register("b", "b", json!({})).0, 401);
}

#[test]
fn a_swapped_box_takes_over_its_cluster_but_in_bulk_only_once_that_is_offline() {
    let hub = Hub::new("");
    let old = hub.caller("oslo", json!({"env": "prod"}));
    hub.admin
        .apply(&resource("Bundle", "app", json!({}), json!({"targets": [{"clusterName": "oslo"}]})))
        .unwrap();
    old.report(&old.await_bundles(&["app"])["deployments"][0], json!({}));
    hub.await_ready("app");
    assert_eq!(hub.register("oslo", "spare", json!({"env": "mine"})).0, 403);
    let request = hub.await_pending("KnownClientID");
    assert_eq!(request["status"]["credentialFingerprint"], Digest::of(format!("{:-<32}", "spare")).short(16));
    assert_has(&refused(Ok(hub.pinnace("approve clusterregistrations --all"))), &["its Cluster is online"]);
    assert_eq!((poll(&hub, "oslo"), poll(&hub, "spare")), (200, 401));

    old.request(reqwest::Method::GET, "/v1/desired").header("prefer", "wait=1").send().unwrap();
    await_field(&hub.admin, "cluster oslo", "/status/display/state", "Offline");
    hub.pinnace("approve clusterregistrations --all").ok().unwrap();
    assert_eq!((poll(&hub, "oslo"), poll(&hub, "spare")), (401, 200));
    await_names(&hub.admin, "clusters -l env=prod", &["oslo"]);
    hub.await_message("app", &["WaitApplied(1)"]);

    // The old box turns up again, and only its name displaces the spare.
    assert_eq!(hub.register("oslo", "oslo", json!({})).0, 403);
    assert_eq!(hub.pinnace("approve clusterregistrations --all").code, Some(1));
    let name = hub.await_pending("RetiredCredential")["metadata"]["name"].take();
    let said = hub.pinnace(&format!("approve clusterregistration {}", name.as_str().unwrap())).ok().unwrap();
    assert_has(&said, &["in place of a box that is online"]);
    assert_eq!((poll(&hub, "oslo"), poll(&hub, "spare")), (200, 401));
}

#[test]
fn rivals_for_one_cluster_wait_until_each_gets_its_own() {
    let hub = Hub::new("");
    expire(&hub);
    ["one", "two"]
        .iter()
        .for_each(|credential| drop(hub.register("twin", credential, json!({"env": "lab"}))));
    assert_has(&refused(Ok(hub.pinnace("approve clusterregistrations --all"))), &["several boxes ask"]);
    hub.pinnace("approve clusterregistrations --all --as-new").ok().unwrap();
    assert_eq!((poll(&hub, "one"), poll(&hub, "two")), (200, 200));
    assert_eq!(hub.admin.run("get clusters -l env=lab -o name").unwrap().lines().count(), 2);
    assert_eq!(hub.pinnace("approve clusterregistrations").code, Some(2));
}

#[test]
fn a_denied_box_stays_out_of_every_bulk() {
    let hub = Hub::new("");
    hub.caller("stolen", json!({}));
    hub.admin.run("delete cluster stolen").unwrap();
    hub.register("stolen", "stolen", json!({}));
    hub.await_pending("DeletedCluster");
    hub.pinnace("deny clusterregistrations --all").ok().unwrap();
    assert_has(hub.register("stolen", "stolen", json!({})).1["message"].as_str().unwrap(), &["denied"]);
    hub.pinnace("approve clusterregistrations --all").ok().unwrap();
    let again = json!({"token": "none", "clientID": "x", "credential": format!("{:-<32}", "fresh"), "former": format!("{:-<32}", "stolen")});
    assert_eq!(answer(hub.http().post(hub.agent_url("/v1/register")).body(again.to_string())).0, 403);
    assert_has(&refused(Ok(hub.pinnace("approve clusterregistrations --all"))), &["was denied"]);
    assert_eq!((poll(&hub, "stolen"), poll(&hub, "fresh")), (401, 401));
    let name = hub.await_pending("Denied")["metadata"]["name"].take();
    hub.pinnace(&format!("approve clusterregistration/{}", name.as_str().unwrap())).ok().unwrap();
    assert_eq!(poll(&hub, "stolen"), 200);
}

#[test]
fn pending_requests_are_bounded_and_expire_and_an_unknown_token_stores_nothing() {
    let mut hub = Hub::new("--max-pending 3");
    hub.use_token("flooded", "--require-approval");
    let count = |hub: &Hub| hub.admin.run("get clusterregistrations -o name").unwrap().lines().count();
    let ask =
        |hub: &Hub| ["a", "b", "c", "d"].map(|id| hub.register(id, id, json!({})).1["message"].to_string());
    assert_eq!(ask(&hub).map(|message| message.contains("waiting for room")), [false, false, false, true]);
    let before = hub.revision();
    ask(&hub);
    assert_has(&hub.register("a", "a", json!({"another": "label"})).1.to_string(), &["too new to change"]);
    let flooded = std::mem::replace(&mut hub.values["token"], "nonsense".into());
    assert_eq!(hub.register("e", "e", json!({})).0, 401);
    assert_eq!((count(&hub), hub.revision()), (3, before));

    hub.upstream.restart("--max-pending 3 --pending-ttl 10s").unwrap();
    hub.use_token("other", "--require-approval");
    hub.register("f", "f", json!({}));
    assert_eq!(count(&hub), 4, "one token's requests leave room for another's");
    await_names(&hub.admin, "clusterregistrations -l fleet.cattle.io/registration-token=other", &[]);
    assert_eq!(count(&hub), 3);

    hub.pinnace("deny clusterregistrations --all").ok().unwrap();
    hub.values["token"] = flooded;
    assert_has(&ask(&hub)[3], &["waiting for `pinnace approve"]);
}

/// rancher/fleet#5620
#[test]
fn a_deleted_cluster_keeps_its_workloads_and_comes_back_as_it_was_without_a_token() {
    let mut site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.admin.run("label clusters --all added=later").unwrap();
    let before = site.admin.get("clusters").unwrap()["items"][0].take();
    expire(&site);
    site.pinnace("token revoke enrol").ok().unwrap();
    site.admin.run("delete clusters --all").unwrap();
    let request = site.await_pending("DeletedCluster");
    let approve = format!("approve clusterregistration/{}", request["metadata"]["name"].as_str().unwrap());
    site.pinnace(&format!("{approve} --dry-run")).ok().unwrap();
    site.prove_repair("a");
    await_names(&site.admin, "clusters,bundledeployments -A", &[]);

    site.pinnace(&approve).ok().unwrap();
    site.await_ready("app");
    site.agent.await_log("this agent's Cluster was deleted").unwrap();
    let after = site.admin.get("clusters").unwrap()["items"][0].take();
    for field in ["/metadata/name", "/metadata/labels", "/spec"] {
        assert_eq!(after.pointer(field), before.pointer(field));
    }
    await_field(
        &site.admin,
        "clusterregistrations -l fleet.cattle.io/registration-token=enrol",
        "/items/0/status/granted",
        true,
    );
    assert!(!site.writes().iter().any(|write| write.starts_with("delete")));
    site.remove("app");
    await_names(&site.edge, "configmap a", &[]);
}
