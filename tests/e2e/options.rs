//! `dependsOn`, `comparePatches`, the namespace's options and `serviceAccount`.

use crate::charts::*;
use crate::fixture::*;

#[test]
fn a_chain_says_what_it_waits_for_and_starts_when_that_is_ready() {
    let site = Site::new();
    site.publish("c", "dependsOn: [{selector: {matchLabels: {tier: middle}}}]", &config_map("c", "1"));
    site.await_message("c", &["Pending", "a bundle that matches", "middle"]);
    site.publish("b", "labels: {tier: middle}\ndependsOn: [{name: a}]", &config_map("b", "1"));
    site.await_message("b", &["Pending", "bundle a, which is not deployed to this cluster"]);
    site.publish("a", "", &workload("slow", "", ""));
    site.await_message("b", &["Pending", "it waits for bundle a, which is NotReady"]);
    site.await_message("c", &["Pending", "it waits for bundle b, which is Pending"]);
    site.publish(
        "eager",
        "dependsOn: [{name: a, acceptedStates: [Ready, NotReady]}]",
        &config_map("eager", "1"),
    );
    site.await_ready("eager");
    site.remove("eager");
    await_names(&site.edge, "configmaps b c eager", &[]);

    site.run_pods(&site.edge, "a");
    site.await_ready("c");
    site.publish("a", "dependsOn: [{name: b}]", &workload("slow", "replicas: 0,", ""));
    site.await_ready("a");
}

#[test]
fn a_cycle_is_named() {
    let site = Site::new();
    site.publish("a", "dependsOn: [{name: b}]", &config_map("a", "1"));
    site.publish("b", "dependsOn: [{name: a}]", &config_map("b", "1"));
    site.await_message("a", &["Pending", "cycle: a -> b -> a"]);
    site.await_message("b", &["cycle: b -> a -> b"]);
}

#[test]
fn nested_bundles_change_together_and_an_object_can_move_to_a_dependency() {
    let site = Site::new();
    let fleet = format!("defaultNamespace: {}\n", site.id);
    let (own, moved) = (config_map("own", "1"), config_map("moved", "1"));
    let apply = |files: &[(&str, &str)], flags: &str| {
        site.upstream.apply("repo", &site.directory(files), flags).unwrap().ok().unwrap()
    };
    apply(&[("app/fleet.yaml", &fleet), ("app/a.yaml", &(own.clone() + &moved))], "--all-clusters --wait");
    let before = site.edge.get("configmap moved").unwrap();

    let dependent = format!("{fleet}dependsOn: [{{name: repo-base}}]");
    let mut files = vec![
        ("app/fleet.yaml", dependent.as_str()),
        ("app/a.yaml", &own),
        ("base/fleet.yaml", &fleet),
        ("bare/fleet.yaml", ""),
        ("base/a.yaml", &moved),
    ];
    assert_has(
        &apply(&files, "--wait"),
        &["bundle repo-base created: it targets 1 cluster", "bundle repo-app is ready"],
    );
    await_names(&site.admin, "bundles", &["repo-app", "repo-base"]);
    let after =
        await_field(&site.edge, "configmap moved", "/metadata/labels/pinnace~1deployment", "repo-base");
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);

    let short = dependent.replace("repo-base", "base");
    let slip = site.upstream.apply(
        "repo",
        &site.directory(&[&files[1..], &[("app/fleet.yaml", &short)]].concat()),
        "",
    );
    assert_has(
        &slip.unwrap().stderr,
        &[r#"dependsOn names "base", and there is no such bundle; did you mean "repo-base"?"#],
    );
    files.pop();
    apply(&files, "");
    site.await_message("repo-base", &["this version has no objects"]);
    site.edge.get("configmap moved").unwrap();
}

#[test]
fn what_compare_patches_exclude_is_neither_reported_nor_repaired() {
    let site = Site::new();
    let options = format!(
        "correctDrift: {{force: true}}\ndiff:\n  comparePatches:\n\
         \x20 - {{apiVersion: apps/v1, kind: Deployment, jsonPointers: [/spec/template/spec/containers/0/image, /metadata/labels/theirs]}}\n\
         \x20 - {{apiVersion: v1, kind: ConfigMap, namespace: {0}, name: seen, operations: [{{op: remove, path: /data/free}}]}}\n\
         \x20 - {{apiVersion: v1, kind: ConfigMap, namespace: {0}, name: '^on', operations: [{{op: ignore}}]}}\n",
        site.id
    );
    let manifests = workload("web", "replicas: 0,", "")
        + &config_map("seen", "1").replace("data: {", "data: {free: a, ")
        + &config_map("once", "1");
    site.publish("app", &options, &manifests);
    site.await_ready("app");
    for edit in [
        "set image deployment web main=app:2",
        "label deployment web theirs=1",
        "delete configmap once",
        r#"patch configmap seen -p {"data":{"free":"b"}}"#,
    ] {
        site.edge.run(edit).unwrap();
    }
    site.prove_repair("seen");
    site.edge.run("scale deployment web --replicas 2").unwrap();
    let web = await_field(&site.edge, "deployment web", "/spec/replicas", 0);
    assert_eq!(
        [&web["spec"]["template"]["spec"]["containers"][0]["image"], &web["metadata"]["labels"]["theirs"]],
        ["app:2", "1"]
    );
    assert_eq!(site.edge.get("configmap seen").unwrap()["data"]["free"], "b");
    await_names(&site.edge, "configmap once", &[]);
    site.await_ready("app");
    site.await_status("app", "/addedFields", Value::Null);

    site.publish("app", &options.replace("name: seen", "name: sean"), &manifests);
    await_field(&site.edge, "configmap seen", "/data/free", "a");
    site.await_message("app", &["the entry for ConfigMap sean matches no object"]);
}

#[test]
fn namespace_labels_are_merged_repaired_and_taken_back() {
    let site = Site::new();
    let namespace = format!("namespace {}", site.id);
    site.publish("app", "createNamespace: false", &config_map("a", "1"));
    site.await_message("app", &["ErrApplied", "not found"]);
    site.edge.run(&format!("create {namespace}")).unwrap();
    site.edge.run(&format!("label {namespace} own=1")).unwrap();
    let options = "namespaceLabels: {a: '1', b: '1'}\nnamespaceAnnotations: {note: x}\n\
        targetCustomizations: [{clusterName: other, namespaceLabels: {stray: '1'}}, {clusterSelector: {}, namespaceLabels: {b: '2'}}]";
    site.deploy("app", options, &config_map("a", "1"));
    site.deploy("rival", "namespaceLabels: {a: '9', c: '1'}", &config_map("b", "1"));
    site.await_message("rival", &["another bundle gives a another value"]);
    site.edge.run(&format!("label {namespace} b-")).unwrap();
    let labels = json!({"kubernetes.io/metadata.name": site.id, "own": "1", "a": "1", "b": "2", "c": "1"});
    assert_eq!(
        await_field(&site.edge, &namespace, "/metadata/labels", labels)["metadata"]["annotations"]["note"],
        "x"
    );
    site.deploy("app", "", &config_map("a", "1"));
    await_field(
        &site.edge,
        &namespace,
        "/metadata/labels",
        json!({"kubernetes.io/metadata.name": site.id, "own": "1", "a": "9", "c": "1"}),
    );
}

#[test]
fn a_removed_bundles_namespace_label_is_free_to_take() {
    let site = Site::new();
    site.deploy("old", "namespaceLabels: {tier: one}", &config_map("a", "1"));
    site.remove("old");
    site.deploy("new", "namespaceLabels: {tier: two}", &config_map("a", "1"));
    await_field(&site.edge, &format!("namespace {}", site.id), "/metadata/labels/tier", "two");
}

#[test]
fn delete_namespace_reaches_only_the_bundles_own_and_only_with_its_data() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}-found", site.id)).unwrap();
    for (name, with_data, goes) in [("made", true, true), ("data", false, false), ("found", true, false)] {
        let namespace = format!("{}-{name}", site.id);
        site.deploy(
            name,
            &format!("namespace: {namespace}\ndeleteNamespace: true\ndeleteDataResources: {with_data}"),
            &config_map("a", "1"),
        );
        site.remove(name);
        let is_there = site
            .edge
            .get(&format!("namespace {namespace}"))
            .is_ok_and(|live| live["status"]["phase"] == "Active");
        assert_eq!(is_there, !goes, "{name}");
    }
}

#[test]
fn a_service_account_limits_everything_that_is_done_for_a_bundle() {
    let site = Site::new();
    let (edge, options) = (&site.edge, "serviceAccount: limited\n");
    let allow = |verbs: &str| {
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"},
            "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs.split(' ').collect::<Vec<_>>()}]});
        edge.apply(&role.to_string()).unwrap();
    };
    site.publish("app", options, &config_map("seen", "1"));
    site.await_message("app", &["there is no limited in the agent's namespace"]);
    edge.run(&format!("create namespace {}", site.id)).unwrap();
    edge.run("create secret generic private --from-literal values.yaml=").unwrap();
    edge.run(&format!("create rolebinding r --role r --serviceaccount {}-agent:limited", site.id)).unwrap();
    allow("get create patch");
    site.agent_state().run("create serviceaccount limited").unwrap();
    site.await_ready("app");

    let forbidden = |what: &str| drop(site.await_message("app", &["agent:limited", "cannot", what]));
    site.publish(
        "app",
        options,
        &(config_map("seen", "1") + "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: more}}"),
    );
    forbidden("serviceaccounts");
    site.publish("app", options, &(config_map("seen", "1") + &job("hook", "helm.sh/hook: pre-upgrade", "")));
    forbidden("jobs");
    site.publish_chart(
        "app",
        options,
        &showing(r#"{{ lookup "v1" "Secret" .Release.Namespace "private" }}"#),
        &[],
    );
    forbidden("lookup");
    site.publish_chart(
        "app",
        &format!("{options}helm: {{valuesFrom: [{{secretKeyRef: {{name: private}}}}]}}"),
        &showing("1"),
        &[],
    );
    forbidden("valuesFrom");
    site.publish("app", options, &config_map("next", "1"));
    site.await_message("app", &["agent:limited"]);
    await_names(edge, "configmaps next seen", &["next", "seen"]);
    allow("get");
    edge.run(r#"patch configmap next -p {"data":{"key":"edited"}}"#).unwrap();
    forbidden("patch");
    assert_eq!(edge.get("configmap next").unwrap()["data"]["key"], "edited");
}

#[test]
fn the_account_fleet_default_is_used_where_it_exists() {
    let site = Site::new();
    site.agent_state().run("create serviceaccount fleet-default").unwrap();
    site.publish("app", "", &config_map("a", "1"));
    site.await_message("app", &["ErrApplied", "agent:fleet-default"]);
}
