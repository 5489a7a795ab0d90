//! The agent as a process.

use rustix::process::Signal;

use crate::fixture::*;

#[test]
fn it_logs_json_serves_probes_and_stops_cleanly() {
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let mut site =
        Site::start(Hub::new(""), shared_plane(), &format!("--log-format json --health-listen {address}"));
    site.deploy("app", "", &config_map("a", "1"));
    site.upstream.process.signal(Signal::TERM).unwrap();
    assert!(site.upstream.process.await_exit().unwrap().success());
    site.agent.await_log("cannot reach the upstream").unwrap();
    assert_eq!(
        ["healthz", "readyz", "other"]
            .map(|path| answer(site.http().get(format!("http://{address}/{path}"))).0),
        [200, 200, 404]
    );

    site.agent.signal(Signal::TERM).unwrap();
    assert!(site.agent.await_exit().unwrap().success());
    let lines: Vec<Value> =
        site.agent.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["message"] == "applied" && line["span"]["bundle"] == "app"),
        "{lines:?}"
    );
    assert!(!site.agent.log().contains(site.values["token"].as_str().unwrap()));
    await_names(&site.edge, "configmap a", &["a"]);
}

#[test]
fn it_is_alive_but_not_ready_while_its_api_server_is_away() {
    let hub = Hub::new("");
    let cluster = json!({"server": format!("https://127.0.0.1:{}", free_port().unwrap())});
    let kubeconfig = json!({"current-context": "c", "clusters": [{"name": "c", "cluster": cluster}], "contexts": [{"name": "c", "context": {"cluster": "c"}}]});
    let folder = hub.directory(&[("kubeconfig", &kubeconfig.to_string())]);
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let mut agent = start_agent(
        &hub.bootstrap,
        &Kubectl::new(&folder.join("kubeconfig"), &folder),
        &format!("--health-listen {address}"),
        &hub.path("log"),
    )
    .unwrap();
    agent.await_log("cannot reach the cluster's API server").unwrap();
    assert_eq!(
        ["healthz", "readyz"].map(|path| answer(hub.http().get(format!("http://{address}/{path}"))).0),
        [200, 503]
    );
}

#[test]
fn after_a_restart_it_repairs_without_the_upstream_and_still_prunes() {
    let mut site = Site::new();
    site.deploy("app", "", &(config_map("a", "1") + &config_map("b", "1")));
    site.agent.kill();
    site.upstream.process.kill();
    site.edge.run("delete configmap b").unwrap();
    site.restart_agent("");
    await_names(&site.edge, "configmap b", &["b"]);
    site.prove_repair("a");

    site.upstream.restart("").unwrap();
    site.deploy("app", "", &config_map("a", "2"));
    await_names(&site.edge, "configmaps -l pinnace/agent", &["a"]);
    assert_eq!(
        site.agent_state().run("get secrets -o name").unwrap().lines().count(),
        8,
        "an identity, a position, a note of contact, a list of kept objects, a head, and a chunk each for the render, the options and the files"
    );
}

#[test]
fn a_lost_render_is_fetched_again() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.agent_state().run("delete secrets -l pinnace/state!=head,pinnace/state!=identity").unwrap();
    site.prove_repair("a");
    site.await_ready("app");
}

#[test]
fn it_refuses_to_take_the_upstream_for_its_cluster() {
    let hub = Hub::new("");
    let mut agent = start_agent(&hub.bootstrap, &hub.admin, "--client-id a", &hub.path("agent.log")).unwrap();
    assert_eq!(agent.await_exit().unwrap().code(), Some(1));
    assert_has(&agent.log(), &["the kubeconfig points at a Pinnace upstream"]);
    await_names(&hub.admin, "namespaces", &["fleet-default"]);
}

#[test]
fn a_second_agent_waits_for_the_lock_and_takes_it_once_the_first_is_gone() {
    let mut site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    let start = |site: &Site, flags: &str, log: &str| {
        let flags = format!("--namespace {}-agent {flags}", site.id);
        start_agent(&site.bootstrap, &site.edge, &flags, &site.path(log)).unwrap()
    };
    let mut second = start(&site, "", "second.log");
    second.await_log(&format!("the agent in process {} on", site.agent.id())).unwrap();
    site.deploy("app", "", &config_map("a", "2"));
    assert!(!second.log().contains("started"));
    site.agent.kill();
    second.await_log("connected to the upstream").unwrap();

    // From a pod, a process cannot be seen, so only its release counts.
    site.edge.run("run holder --image none").unwrap();
    let uid = site.edge.run("get pod holder -o jsonpath={.metadata.uid}").unwrap();
    let mut in_pod = start(&site, &format!("--pod {}/holder/{uid}", site.id), "pod.log");
    in_pod.await_log("has the lock").unwrap();
    second.signal(Signal::TERM).unwrap();
    in_pod.await_log("connected to the upstream").unwrap();

    // The pod is deleted by force, while its process runs on.
    site.restart_agent("");
    site.agent.await_log("/holder has the lock").unwrap();
    site.edge.run("delete pod holder --force").unwrap();
    assert_eq!(in_pod.await_exit().unwrap().code(), Some(1));
    assert_has(&in_pod.log(), &["has taken the lock, so this one stops"]);
    site.deploy("app", "", &config_map("a", "3"));
    await_names(&site.admin, "clusterregistrations -l pinnace/reason", &[]);
}

#[test]
fn the_lock_of_a_deleted_pod_is_taken_once_its_node_is_dead_or_it_has_ended() {
    let hub = Hub::new("");
    let plane = ControlPlane::start(&hub.path("own")).unwrap();
    let cluster = &plane.kubectl;
    cluster.apply(r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "old-name"}}"#).unwrap();
    cluster.run(r#"run holder --image none --overrides {"metadata":{"finalizers":["example.com/kept"]},"spec":{"nodeName":"old-name"}}"#).unwrap();
    let pod = format!(
        "--pod default/holder/{}",
        cluster.run("get pod holder -o jsonpath={.metadata.uid}").unwrap()
    );
    start_agent(&hub.bootstrap, cluster, &pod, &hub.path("old.log")).unwrap().await_log("started").unwrap();
    let set_node = |ready: &str| {
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
        cluster.run(&format!("patch node old-name --subresource status -p {status}")).unwrap()
    };
    set_node("True");
    cluster.run("delete pod holder --wait=false").unwrap();

    let mut successor = start_agent(&hub.bootstrap, cluster, "", &hub.path("new.log")).unwrap();
    successor.await_log("has the lock").unwrap();
    set_node("Unknown");
    successor.await_log("connected to the upstream").unwrap();
    await_names(cluster, "pods", &["holder"]);

    drop(successor);
    set_node("True");
    cluster.run("-n pinnace-system delete lease pinnace-agent").unwrap();
    start_agent(&hub.bootstrap, cluster, &pod, &hub.path("old.log")).unwrap().await_log("started").unwrap();
    let mut successor = start_agent(&hub.bootstrap, cluster, "", &hub.path("new.log")).unwrap();
    successor.await_log("has the lock").unwrap();
    // Its finalizer keeps the pod there.
    cluster.run(r#"patch pod holder --subresource status -p {"status":{"phase":"Failed"}}"#).unwrap();
    successor.await_log("connected to the upstream").unwrap();
    await_names(cluster, "pods", &["holder"]);
}
