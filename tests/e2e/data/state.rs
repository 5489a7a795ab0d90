//! The agent's own Secrets: those of an earlier release, and those of its successor.

use super::*;

#[test]
fn the_state_of_the_first_release_repairs_all_its_objects_and_deletes_none() {
    let mut site = Site::without_agent();
    let state = site.edge.in_namespace("golden-agent");
    let edge = site.edge.in_namespace("golden");
    let secrets = std::fs::read_to_string(repository().join("agent/golden/secrets-1.json")).unwrap();
    state.run("create namespace golden-agent").unwrap();
    state.attempt("create -f -", &secrets).unwrap().ok().unwrap();

    let stored = || state.run("get secrets -l pinnace/state -o jsonpath={.items[*].metadata.uid}").unwrap();
    let before = stored();
    site.upstream.process.kill();
    let flags = "--namespace golden-agent";
    site.agent = start_agent(&site.bootstrap, &site.edge, flags, &site.path("golden.log")).unwrap();

    await_field(&edge, "configmap/word", "/data/key", "v1");
    await_field(&edge, "configmap/shop", "/data/key", "5432");
    await_field(&edge, "configmap/restored", "/data/key", "good");
    await_names(&edge, "secret/password deployment/web", &["password", "web"]);
    assert_eq!(stored(), before);
    assert!(!site.agent.log().contains("damaged"), "{}", site.agent.log());
}

#[test]
fn an_agent_that_has_lost_the_lock_unawares_leaves_its_successors_state_alone() {
    let mut site = Site::without_agent();
    let (id, state) = (site.id.clone(), site.agent_state());

    // It may not watch its Lease, so it does not see the lock go.
    let rules = json!([
        {"apiGroups": [""], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "patch"]},
    ]);
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": id},
        "rules": rules,
    });
    site.edge.apply(&role.to_string()).unwrap();
    site.edge.run(&format!("create clusterrolebinding {id} --clusterrole {id} --user {id}")).unwrap();

    let mut kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(&site.edge.kubeconfig).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = id.as_str().into();
    let folder = site.directory(&[("kubeconfig", &kubeconfig.to_string())]);
    let cluster = Kubectl::new(&folder.join("kubeconfig"), &folder);
    let flags = format!("--namespace {id}-agent");
    site.agent = start_agent(&site.bootstrap, &cluster, &flags, &site.path("old.log")).unwrap();
    site.deploy("app", "", &config_map("a", "1"));

    state
        .run(r#"annotate --overwrite lease pinnace-agent pinnace/holder={"host":"successor","pid":1}"#)
        .unwrap();
    let head = state.run("get secrets -l pinnace/state=head -o name").unwrap();
    state.run(&format!(r#"patch {head} -p {{"data":{{"body":"c3VjY2Vzc29y"}}}}"#)).unwrap();

    site.agent.await_log("has taken the lock").unwrap();
    assert_eq!(state.get(&head).unwrap()["data"]["body"], "c3VjY2Vzc29y");
}
