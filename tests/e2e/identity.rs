//! An agent's credential through lost replies, rotations, clones and silence.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::fixture::*;
use crate::relay::{Fate, Pki, relay};

fn credential(site: &Site) -> Value {
    site.admin.get("clusters").unwrap()["items"][0]["status"]["credential"].take()
}

/// Waits until no rotation is under way, and checks that the credential is no longer `old`.
fn await_rotation(site: &Site, old: &Value) -> Value {
    let rotated = eventually(|| {
        let new = credential(site);
        ensure!(new["rotating"].is_null() && new["fingerprint"] != old["fingerprint"], "{new}");
        Ok(new)
    });
    rotated.unwrap()
}

/// Puts a relay in front of the hub, which loses the replies or requests of enrolments as `judge` says.
fn with_relay(judge: impl Fn() -> Fate + Send + Sync + 'static) -> Hub {
    let mut hub = Hub::new("");
    let pki = Pki::new(&hub.path(""), "relay", "127.0.0.1");
    let url = relay(&hub, &pki, move |path| if path == "/v1/register" { judge() } else { Fate::Pass });
    hub.set_values(json!({"apiServerURL": url, "apiServerCA": pki.ca_text()}));
    hub
}

/// rancher/fleet#1656
#[test]
fn enrolling_a_hundred_times_with_half_the_replies_lost_makes_one_cluster() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let hub = with_relay(move || [Fate::LoseReply, Fate::Pass][counted.fetch_add(1, Ordering::Relaxed) % 2]);
    let mut site = Site::start(hub, shared_plane(), "--client-id box --label env=prod");
    site.agent.await_log("connected to the upstream").unwrap();
    let (first, identity) = (credential(&site), site.stored_identity());
    let body =
        json!({"token": site.values["token"], "clientID": "box", "credential": identity["credential"]});
    let (http, url) = (site.http(), format!("{}/v1/register", site.values["apiServerURL"].as_str().unwrap()));
    let lost = (0..100).filter(|_| http.post(&url).body(body.to_string()).send().is_err()).count();
    assert_eq!((lost, credential(&site)), (50, first));
    assert_eq!(site.admin.run("get clusters,clusterregistrations -o name").unwrap().lines().count(), 2);
    await_field(&site.admin, "clusters", "/items/0/metadata/labels/env", "prod");
    site.deploy("app", "", &config_map("a", "1"));
}

#[test]
fn a_rotation_survives_a_lost_message_and_a_crash_of_either_side_at_each_step() {
    let (fate, calls) = (Arc::new(Mutex::new(Fate::Pass)), Arc::new(AtomicUsize::new(0)));
    let (judged, counted) = (fate.clone(), calls.clone());
    let hub = with_relay(move || {
        counted.fetch_add(1, Ordering::Relaxed);
        *judged.lock().unwrap()
    });
    let mut site = Site::start(hub, shared_plane(), "");
    site.deploy("app", "", &config_map("a", "0"));
    site.admin.run("delete clusterregistrationtoken enrol").unwrap();

    let steps = [Fate::LoseRequest, Fate::LoseReply]
        .map(|lost| ["nobody", "agent", "upstream"].map(|dies| (lost, dies)));
    for (round, (lost, dies)) in steps.concat().into_iter().enumerate() {
        let (old, secret, before) =
            (credential(&site), site.stored_identity()["credential"].take(), calls.load(Ordering::Relaxed));
        *fate.lock().unwrap() = lost;
        site.pinnace("rotate clusters --all").ok().unwrap();
        await_that("the agent has tried twice", || calls.load(Ordering::Relaxed) > before + 1);
        match dies {
            "agent" => site.restart_agent(""),
            "upstream" => site.upstream.restart("").unwrap(),
            _ => {}
        }
        *fate.lock().unwrap() = Fate::Pass;
        await_rotation(&site, &old);
        site.deploy("app", "", &config_map("a", &format!("{round}{round}")));
        assert_eq!(
            answer(site.http().get(site.agent_url("/v1/desired")).bearer_auth(secret.as_str().unwrap())).0,
            401
        );
    }
    await_names(&site.admin, "clusterregistrations -l pinnace/reason", &[]);
}

#[test]
fn a_rotation_waits_for_an_agent_that_is_away_or_cannot_store_it() {
    let mut site = Site::new();
    let old = await_field(&site.admin, "clusters", "/items/0/status/conditions/0/status", "True")["items"][0]
        .take();
    site.agent.kill();
    site.agent_state().run(r#"patch secret pinnace-identity -p {"immutable":true}"#).unwrap();
    site.pinnace(&format!("rotate cluster/{}", old["metadata"]["name"].as_str().unwrap())).ok().unwrap();
    site.restart_agent("--poll-wait 2s");
    site.agent.await_log("cannot store a change to the agent's identity").unwrap();
    site.deploy("app", "", &config_map("a", "1"));
    assert_eq!(credential(&site)["rotating"], true);

    // The agent makes its Secret anew.
    site.agent_state().run("delete secret pinnace-identity").unwrap();
    await_rotation(&site, &old["status"]["credential"]);
    site.restart_agent("");
    site.deploy("app", "", &config_map("a", "2"));
}

#[test]
fn a_credential_is_replaced_only_on_order_and_by_the_process_that_polls() {
    let hub = Hub::new("");
    let caller = hub.caller("a", json!({}));
    let body = json!({"token": "none", "clientID": "a", "credential": "x".repeat(32), "former": caller.credential, "rotation": true});
    let rotate = |process: &str| {
        answer(
            hub.http()
                .post(hub.agent_url("/v1/register"))
                .header("pinnace-process", process)
                .body(body.to_string()),
        )
    };
    assert_eq!(rotate("").1["reason"], "NotOrdered");
    hub.pinnace("rotate cluster/a").ok().unwrap();
    assert_eq!(rotate("a-copy").1["reason"], "NotOrdered");
    caller.await_bundles(&[]);
    assert_eq!(rotate("").0, 200);
}

/// rancher/rke2#10289
#[test]
fn a_clone_is_flagged_and_both_are_held_until_they_are_parted() {
    let mut site = Site::start(Hub::new(""), shared_plane(), "--client-id golden --label env=prod");
    site.deploy("app", "", &config_map("a", "1"));
    site.deploy("extra", "", &config_map("b", "1"));
    let original = site.admin.get("clusters").unwrap()["items"][0].take();
    let cluster = format!("cluster {}", original["metadata"]["name"].as_str().unwrap());

    site.admin
        .run(&format!(r#"patch {cluster} --type merge -p {{"spec":{{"templateValues":{{"till":3}}}}}}"#))
        .unwrap();

    let plane = ControlPlane::start(&site.path("clone")).unwrap();
    let (namespace, copy) = (format!("{}-agent", site.id), plane.kubectl.in_namespace(&site.id));
    copy.run(&format!("create namespace {namespace}")).unwrap();
    let mut state = site.agent_state().get("secrets").unwrap();
    for secret in state["items"].as_array_mut().unwrap() {
        secret["metadata"] =
            json!({"name": secret["metadata"]["name"], "labels": secret["metadata"]["labels"]});
    }
    plane.kubectl.in_namespace(&namespace).apply(&state.to_string()).unwrap();
    plane
        .kubectl
        .apply(r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "of-the-clone"}}"#)
        .unwrap();
    let mut watch =
        Process::start(&mut site.admin.command("get clusters --watch -o json").unwrap(), &site.path("watch"))
            .unwrap();
    watch.await_log("golden").unwrap();
    let flags = format!("--namespace {namespace} --client-id golden");
    let start_clone =
        || start_agent(&site.bootstrap, &plane.kubectl, &flags, &site.path("clone.log")).unwrap();
    let clone = start_clone();
    await_field(&site.admin, &cluster, "/status/display/state", "Cloned");
    await_names(&copy, "configmaps -l pinnace/agent", &["a", "b"]);

    // Neither hears of a change, whichever of them restarts.
    site.publish("app", "", &config_map("a", "2"));
    site.admin.run("delete bundle extra").unwrap();
    site.await_message("app", &["WaitApplied(1)"]);
    drop(clone);
    let mut clone = start_clone();
    clone.await_log("another box has the same identity").unwrap();
    site.restart_agent("--client-id golden");
    site.agent.await_log("the upstream gives no orders for now").unwrap();
    site.prove_repair("b");
    for edge in [&site.edge, &copy] {
        assert_eq!(edge.run("get configmap a b -o jsonpath={..data.key}").unwrap(), "1 1");
    }
    assert!(!watch.log().contains("of-the-clone"), "the clone's status was shown as the original's");

    assert_has(&refused(Ok(site.pinnace("approve clusterregistrations --all"))), &["its Cluster is online"]);
    site.pinnace("approve clusterregistrations -l pinnace/reason=Clone --as-new").ok().unwrap();
    await_field(&site.admin, "bundle app", "/status/display/readyClusters", "2/2");
    assert_eq!(site.admin.run("get clusters -l env=prod -o name").unwrap().lines().count(), 2);
    assert_eq!(
        site.admin.run("get clusters -o jsonpath={.items[*].spec.templateValues.till}").unwrap(),
        "3 3"
    );
    await_names(&site.edge, "configmaps -l pinnace/agent", &["a"]);
    await_field(&copy, "configmap a", "/data/key", "2");
    await_names(&copy, "configmap b", &["b"]);
    let rotated = await_field(&site.admin, &cluster, "/status/credential/rotating", Value::Null);
    assert_ne!(
        rotated["status"]["credential"]["fingerprint"],
        original["status"]["credential"]["fingerprint"]
    );
}

/// rancher/rancher#47514
#[test]
fn a_stopped_agent_shows_as_offline_and_leaves_the_ready_count() {
    let mut site =
        Site::start(Hub::new(""), shared_plane(), "--poll-wait 2s --client-id real --label real=yes");
    site.admin.apply(&resource("ClusterGroup", "all", json!({}), json!({"selector": {}}))).unwrap();
    let applied = site.deploy("app", "", &config_map("a", "1"))["appliedDeploymentID"].take();
    site.await_ready("app");
    site.agent.kill();
    let cluster =
        await_field(&site.admin, "clusters", "/items/0/status/display/state", "Offline")["items"][0].take();
    assert!(cluster["status"]["agent"]["lastSeen"].is_string());
    assert_eq!(cluster["status"]["resourceCounts"]["ready"], 0);
    let version = &applied.as_str().unwrap()[..8];
    let bundle = site.await_message("app", &["Offline(1)", "last applied", version, "was Ready"]);
    assert_eq!(bundle["status"]["display"]["readyClusters"], "0/1");
    assert_eq!(site.await_status("app", "/display/state", "Offline")["appliedDeploymentID"], applied);
    await_field(
        &site.admin,
        "clustergroup all",
        "/status/display",
        json!({"readyClusters": "0/1", "readyBundles": "0/1", "state": "Offline"}),
    );

    let directory = site.directory(&[
        ("fleet.yaml", &format!("defaultNamespace: {}", site.id)),
        ("a.yaml", &config_map("a", "2")),
    ]);
    assert_has(&refused(site.upstream.apply("app", &directory, "--wait")), &["all its clusters are offline"]);
    let mut sim = site.simulate("--agents 1");
    sim.await_log("1 deployments ready").unwrap();
    let waited = site.upstream.apply("app", &directory, "--wait").unwrap();
    assert_has(&waited.stderr, &["not waiting for 1 offline"]);
    assert_has(&waited.ok().unwrap(), &["ready on 1/2"]);

    site.upstream.restart("").unwrap();
    site.await_message("app", &["Offline(1)", "(not the newest), and was Ready"]);
    site.restart_agent("--client-id real");
    site.await_ready("app");
    await_names(&site.admin, "clusterregistrations -l pinnace/reason", &[]);
}
