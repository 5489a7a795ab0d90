//! A cluster without its upstream, with a faulty API server, or with damage to the agent's own state.

use std::sync::{Arc, Mutex};

use reqwest::Method;
use rustix::process::Signal;

use crate::fixture::*;
use crate::link::Link;
use crate::relay::{Fate, Pki, relay};

fn deletes(site: &Site) -> Vec<String> {
    site.writes().into_iter().filter(|write| write.starts_with("delete")).collect()
}

fn workload_deletes(site: &Site) -> Vec<String> {
    deletes(site).into_iter().filter(|delete| !delete.contains("-agent/secrets/pinnace-")).collect()
}

/// rancher/fleet#5406
#[test]
fn no_answer_of_a_broken_upstream_deletes_anything() {
    let (mut hub, fate) = (Hub::new(""), Arc::new(Mutex::new((Fate::Pass, 0))));
    let (pki, judge) = (Pki::new(&hub.path(""), "relay", "127.0.0.1"), fate.clone());
    let url = relay(&hub, &pki, move |path| {
        let mut fate = judge.lock().unwrap();
        fate.1 += usize::from(path != "/v1/status");
        fate.0
    });
    hub.set_values(json!({"apiServerURL": url, "apiServerCA": pki.ca_text()}));
    let mut site = Site::start(hub, shared_plane(), "--poll-wait 2s");
    site.deploy("app", "", &(config_map("a", "1") + &config_map("b", "1")));
    for fault in [
        Fate::Answer(
            "HTTP/1.1 401 Unauthorized\r\n\r\n{\"reason\":\"UnknownCredential\",\"message\":\"who?\"}",
        ),
        Fate::Answer("HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"),
        Fate::Answer("HTTP/1.1 500 Internal Server Error\r\ncontent-length: 0\r\n\r\n"),
        Fate::Answer("HTTP/1.1 200 OK\r\netag: \"x\"\r\ncontent-length: 900\r\n\r\n{\"deployments\":[]}"),
        Fate::Answer("HTTP/1.1 200 OK\r\netag: \"x\"\r\ncontent-length: 20\r\n\r\n<html>Sign in</html>"),
        Fate::Answer("HTTP/1.1 200 OK\r\netag: \"x\"\r\ncontent-length: 18\r\n\r\n{\"deployments\":[]}"),
        Fate::Hang,
    ] {
        site.deploy("app", "", &(config_map("a", "1") + &config_map("b", "1")));
        for restarts in [false, true] {
            *fate.lock().unwrap() = (fault, 0);
            if restarts {
                site.restart_agent("--poll-wait 2s");
            }
            await_that("the agent has met the fault", || fate.lock().unwrap().1 > 0);
            site.prove_repair("a");
        }
        *fate.lock().unwrap() = (Fate::Pass, 0);
        site.restart_agent("--poll-wait 2s");
        site.agent.await_log("connected to the upstream").unwrap();
    }
    assert_eq!(deletes(&site), [""; 0]);
}

#[test]
fn alone_and_without_helm_it_repairs_a_chart_and_then_goes_straight_to_the_newest_version() {
    let (link, mut site) = Link::with_site("", "");
    site.deploy_shop("app", "helm: {values: {word: v1}}");
    let password = site.password();
    link.set(|line| line.is_down = true);
    site.agent.kill();
    site.edge.run("delete secret/password configmap/word").unwrap();
    site.restart_agent_with("", &[("PATH", "/nonexistent"), ("TMPDIR", "/nonexistent")]);
    await_field(&site.edge, "configmap word", "/data/key", "v1");
    await_field(&site.edge, "secret password", "/data/key", password);

    site.restart_agent("");
    for word in ["v2", "v3", "v4"] {
        site.publish_shop("app", &format!("helm: {{values: {{word: {word}}}}}"));
        site.prove_repair("word");
    }
    let reports =
        || site.admin.get("bundledeployments -A").unwrap()["items"][0]["status"]["observedGeneration"].take();
    assert_eq!(reports(), 1);
    link.set(|line| line.is_down = false);
    site.await_ready("app");
    await_field(&site.edge, "configmap word", "/data/key", "v4");
    assert_eq!(site.agent.log().matches("received a new version").count(), 1, "{}", site.agent.log());
}

/// rancher/fleet#2388
#[test]
fn five_megabytes_survive_a_restart_without_the_upstream_and_status_stays_small() {
    let mut site = Site::new();
    let status =
        site.deploy("app", "", &(0..10).map(|n| noise(&format!("n{n}"), 520_000)).collect::<String>());
    assert!(status.to_string().len() < 2000, "{status}");
    let before = site.edge.get("configmap n7").unwrap()["data"].take();
    site.upstream.process.kill();
    site.agent.kill();
    site.edge.run("delete configmap n7").unwrap();
    site.restart_agent("");
    await_field(&site.edge, "configmap n7", "/data", before);
}

/// rancher/fleet#637
#[test]
fn an_agent_that_dies_after_the_first_object_goes_on_and_can_prune_that() {
    let mut site = Site::new();
    let (id, mute) = (site.id.clone(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": id},
        "webhooks": [{
            "name": "mute.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{}", mute.local_addr().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": id}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE"]}],
        }],
    });
    site.edge.apply(&webhook.to_string()).unwrap();
    let rest = workload("second", "replicas: 0,", "") + &workload("third", "replicas: 0,", "");
    site.publish("app", "", &(config_map("first", "1") + &rest));
    let held = mute.accept().unwrap();
    site.agent.kill();
    site.edge.run(&format!("delete validatingwebhookconfiguration {id}")).unwrap();
    drop((held, mute));
    await_names(&site.edge, "configmaps,deployments -l pinnace/agent", &["first"]);

    site.publish("app", "", &rest);
    site.restart_agent("");
    site.await_ready("app");
    await_names(&site.edge, "configmaps,deployments -l pinnace/agent", &["second", "third"]);
}

#[test]
fn damage_to_its_state_is_mended_from_memory_and_from_what_is_left() {
    let mut site = Site::new();
    site.deploy_shop("app", "helm: {values: {word: v1}}");
    let (state, password) = (site.agent_state(), site.password());
    let stored = || {
        let secrets = state.get("secrets -l pinnace/state").unwrap()["items"].take();
        Value::from_iter(
            secrets
                .as_array()
                .unwrap()
                .iter()
                .map(|secret| (secret["metadata"]["name"].as_str().unwrap(), secret["data"].clone())),
        )
    };
    await_that("the head is as it will stay", || site.stored_heads()[0]["isGood"] == true);
    let (sound, hooks) = (stored(), site.hook_runs());
    state.run("delete secrets -l pinnace/state").unwrap();
    await_that("all is stored again", || {
        stored().as_object().unwrap().len() == sound.as_object().unwrap().len()
    });

    // The render is made again from the stored chart, with the password that the cluster has.
    site.upstream.process.kill();
    site.agent.kill();
    let render = site.stored_heads()[0]["chunks"][0].as_str().unwrap()[..24].to_owned();
    let chunk = stored().as_object().unwrap().keys().find(|name| name.ends_with(&render)).unwrap().clone();
    state.run(&format!("delete secret {chunk}")).unwrap();
    state
        .run(&format!("create secret generic {chunk} --from-literal=format=1 --from-literal=body=junk"))
        .unwrap();
    site.restart_agent("");
    site.agent.await_log("received a new version").unwrap();
    site.prove_repair("word");
    state.run(r#"patch secret pinnace-identity -p {"data":{"body":"anVuaw=="}}"#).unwrap();
    await_that("the identity is back", || stored()["pinnace-identity"] == sound["pinnace-identity"]);
    assert_eq!((site.password(), site.hook_runs(), workload_deletes(&site)), (password, hooks, vec![]));
}

#[test]
fn a_lost_render_is_made_again_also_for_a_version_that_changes_no_object() {
    let mut site = Site::new();
    site.deploy_shop("app", "");
    let before = (site.password(), site.hook_runs());
    site.agent.kill();
    site.agent_state()
        .run("delete secrets -l pinnace/state,pinnace/state!=head,pinnace/state!=identity")
        .unwrap();
    site.publish_shop("app", "keepResources: true");
    site.restart_agent("");
    site.await_ready("app");
    site.prove_repair("word");
    assert_eq!((site.password(), site.hook_runs()), before);
}

#[test]
fn with_all_its_state_damaged_it_asks_for_its_cluster_back_and_disturbs_nothing() {
    let mut site = Site::new();
    site.deploy_shop("app", "helm: {values: {word: v1}}");
    site.deploy("raw", "", &(config_map("stays", "1") + &config_map("dropped", "1")));
    let (state, password, hooks) = (site.agent_state(), site.password(), site.hook_runs());
    site.agent.kill();
    for secret in state
        .run("get secrets -o name -l pinnace/state")
        .unwrap()
        .lines()
        .filter(|name| !name.contains("chunk"))
    {
        state.run(&format!(r#"patch {secret} -p {{"data":{{"body":"anVuaw=="}}}}"#)).unwrap();
    }
    site.publish("raw", "", &config_map("stays", "2"));
    site.restart_agent("");
    let request = site.await_pending("KnownClientID");
    site.pinnace(&format!("approve {}", request["metadata"]["name"].as_str().unwrap())).ok().unwrap();
    site.await_ready("app");
    site.await_ready("raw");
    site.await_status("raw", "/keptResources/0/name", "dropped");
    await_field(&site.admin, "clusters", "/items/0/status/agent/keptResources/1/name", "pinnace-kept-lost");
    await_field(&site.edge, "configmap stays", "/data/key", "2");
    site.prove_repair("word");
    assert_eq!((site.password(), site.hook_runs(), workload_deletes(&site)), (password, hooks, vec![]));
}

#[test]
fn stored_state_stays_bounded_over_a_thousand_updates() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "first"));
    let ((edge, server), hub, token) = (direct(&site.edge), site.http(), site.admin_token());
    let size = || {
        let (_, list) = answer(edge.get(format!("{server}/api/v1/namespaces/{}-agent/secrets", site.id)));
        (list["items"].as_array().unwrap().len(), list.to_string().len())
    };
    let (count, bytes) = size();
    for number in 0..1000 {
        let patch = json!({"spec": {"resources": [{"name": "a.yaml", "content": config_map(&format!("a{}", number / 100), &number.to_string())}]}});
        let request = hub.request(
            Method::PATCH,
            site.admin_url("/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default/bundles/app"),
        );
        let request = request.bearer_auth(&token).header("content-type", "application/merge-patch+json");
        assert_eq!(answer(request.body(patch.to_string())).0, 200);
        let url = format!("{server}/api/v1/namespaces/{}/configmaps/a{}", site.id, number / 100);
        await_that("it is applied", || {
            answer(edge.get(&url)).1["data"]["key"] == number.to_string().as_str()
        });
    }
    site.await_ready("app");
    let (later_count, later_bytes) = size();
    assert!(
        later_count == count && later_bytes < bytes + 500,
        "{count} and {bytes} became {later_count} and {later_bytes}"
    );
    await_names(&site.edge, "configmaps -l pinnace/agent", &["a9"]);
}

#[test]
fn a_crd_or_a_namespace_that_is_deleted_under_it_comes_back_with_all_that_was_in_it() {
    let mut site = Site::new();
    let (id, group) = (site.id.clone(), format!("{}.example.com", site.id));
    site.deploy("kinds", "", &widget_crd(&group));
    site.deploy("app", "", &(widget(&group, "w", "{size: 1}") + &config_map("a", "1")));
    site.upstream.process.kill();
    for doomed in [format!("crd widgets.{group}"), format!("namespace {id}")] {
        let uid = site.edge.get(&format!("widgets.{group} w")).unwrap()["metadata"]["uid"].take();
        site.edge.run(&format!("delete {doomed} --wait=false")).unwrap();
        await_that("the Widget is back", || {
            site.edge.get(&format!("widgets.{group} w")).is_ok_and(|w| w["metadata"]["uid"] != uid)
        });
        await_names(&site.edge, "configmap a", &["a"]);
        site.edge
            .run(&format!(r#"patch widgets.{group} w --type merge -p {{"spec":{{"size":2}}}}"#))
            .unwrap();
        await_field(&site.edge, &format!("widgets.{group} w"), "/spec/size", 1);
    }
    assert_eq!(deletes(&site), [""; 0]);
}

/// It has a control plane of its own, since all of this would disturb the other tests.
#[test]
fn it_rides_out_its_api_servers_restarts_expired_watches_and_a_broken_aggregated_api() {
    let folder = tempfile::tempdir().unwrap();
    let mut plane = ControlPlane::start(folder.path()).unwrap();
    let mut site = Site::start(Hub::new(""), folder.path(), "");
    site.deploy("raw", "", &(config_map("a", "1") + &config_map("dropped", "1")));
    let broken = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100, "service": {"namespace": "default", "name": "absent"}},
    });
    site.edge.apply(&broken.to_string()).unwrap();
    await_field(&site.edge, "apiservice v1beta1.metrics.k8s.io", "/status/conditions/0/status", "False");
    site.deploy_shop("app", "helm: {values: {word: v1}}");

    // An order comes while the server is away.
    plane.kill_api_server();
    site.publish("raw", "", &config_map("a", "2"));
    site.agent.await_log("cannot reach the cluster's API server").unwrap();
    plane.start_api_server().unwrap();
    site.await_ready("raw");
    await_names(&site.edge, "configmaps a dropped", &["a"]);

    // A server that starts anew has no events from before, so what the agent slept through shows only in a list.
    site.agent.signal(Signal::STOP).unwrap();
    site.edge.run("delete configmap a").unwrap();
    site.edge.run(r#"patch configmap word -p {"data":{"key":"damaged"}}"#).unwrap();
    plane.kill_api_server();
    plane.start_api_server().unwrap();
    site.agent.signal(Signal::CONT).unwrap();
    await_field(&site.edge, "configmap a", "/data/key", "2");
    await_field(&site.edge, "configmap word", "/data/key", "v1");
    site.prove_repair("a");
    site.agent.check_running().unwrap();
    assert_eq!(workload_deletes(&site).len(), 1);
}
