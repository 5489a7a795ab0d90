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
        3,
        "an identity, a head and one chunk"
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
