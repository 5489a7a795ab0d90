//! Pruning and removing, and all that must survive them.

use crate::fixture::*;

const CLAIM: &str = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n";

fn kept(status: &Value) -> Vec<&str> {
    let mut kinds: Vec<_> = status["keptResources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kept| kept["kind"].as_str().unwrap())
        .collect();
    kinds.sort();
    kinds
}

#[test]
fn crds_and_data_are_kept_and_reported() {
    let site = Site::new();
    let (id, group) = (&site.id, format!("{}.example.com", site.id));
    let rest = format!(
        "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {id}}}}}\n{}{}{}",
        widget_crd(&group),
        widget(&group, "w", "{}"),
        config_map("a", "1")
    );
    site.deploy("app", "", &format!("{rest}{CLAIM}{}", config_map("dropped", "1")));
    assert_eq!(kept(&site.deploy("app", "", &rest)), ["PersistentVolumeClaim"]);
    await_names(&site.edge, "configmaps -l pinnace/agent", &["a"]);

    site.remove("app");
    await_names(
        &site.edge,
        &format!("configmap/a widgets.{group}/w pvc/data namespace/{id} crd/widgets.{group}"),
        &["data", id, &format!("widgets.{group}")],
    );
    let cluster = site.admin.get("clusters").unwrap()["items"][0].take();
    assert_eq!(
        kept(&cluster["status"]["agent"]),
        ["CustomResourceDefinition", "Namespace", "PersistentVolumeClaim"]
    );
    await_names(
        &site.agent_state(),
        "secrets",
        &["pinnace-contact", "pinnace-identity", "pinnace-kept", "pinnace-position"],
    );

    // What was kept is taken up again without ado, and goes when the bundle says that it may.
    site.deploy("app", "deleteDataResources: true\ndeleteCRDResources: true", &format!("{rest}{CLAIM}"));
    await_field(&site.admin, "clusters", "/items/0/status/agent/keptResources", Value::Null);
    site.remove("app");
    await_names(&site.edge, &format!("namespace/{id} crd/widgets.{group}"), &[]);
}

#[test]
fn keep_resources_counts_even_if_the_agent_never_got_that_version() {
    let mut site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.agent.kill();
    site.publish("app", "keepResources: true", &config_map("a", "1"));
    site.admin.run("delete bundle app").unwrap();
    site.await_status("app", "/display/state", "Removing");
    site.restart_agent("");
    await_names(&site.admin, "bundledeployments -A", &[]);
    await_names(&site.edge, "configmap a", &["a"]);
    await_field(
        &site.admin,
        "clusters",
        "/items/0/status/agent/keptResources/0/reason",
        "the bundle sets keepResources",
    );
}

#[test]
fn a_custom_resource_is_finalized_before_the_rest_goes() {
    let site = Site::new();
    let group = format!("{}.example.com", site.id);
    site.deploy("app", "", &(widget_crd(&group) + &widget(&group, "w", "{}") + &config_map("operator", "1")));
    let finalizers = |list: &str| {
        site.edge
            .run(&format!(
                r#"patch widgets.{group} w --type merge -p {{"metadata":{{"finalizers":{list}}}}}"#
            ))
            .unwrap()
    };
    finalizers(r#"["example.com/cleanup"]"#);
    site.admin.run("delete bundle app").unwrap();
    site.await_status(
        "app",
        "/modifiedStatus/1/message",
        "no longer declared, and still there: its finalizers have not run yet",
    );
    await_names(&site.edge, "configmap operator", &["operator"]);
    finalizers("null");
    await_names(&site.admin, "bundledeployments -A", &[]);
    await_names(&site.edge, "configmap operator", &[]);
}

#[test]
fn an_upstream_that_knows_nothing_removes_nothing() {
    let mut site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    let fresh = Hub::new("");
    std::fs::copy(&fresh.bootstrap, &site.bootstrap).unwrap();
    site.restart_agent("");
    await_field(&fresh.admin, "clusters", "/items/0/status/agent/frozen", true);
    fresh.pinnace("approve clusters --all").ok().unwrap();
    await_field(&fresh.admin, "clusters", "/items/0/status/agent/orphanedDeployments", json!(["app"]));
    site.prove_repair("a");
    assert!(!site.writes().iter().any(|write| write.starts_with("delete")));

    *site = fresh;
    site.deploy("app", "", &config_map("b", "1"));
    await_names(&site.edge, "configmaps -l pinnace/agent", &["b"]);
    await_field(&site.admin, "clusters", "/items/0/status/agent/orphanedDeployments", Value::Null);
}

#[test]
fn a_renamed_bundle_deletes_nothing_while_its_successor_is_broken_or_paused() {
    let site = Site::new();
    site.deploy("app", "", &(config_map("moves", "1") + &config_map("goes", "1")));
    site.deploy("unrelated", "", &config_map("other", "1"));
    let uid = site.edge.get("configmap moves").unwrap()["metadata"]["uid"].take();
    let waits = |why: &str| {
        site.await_status(
            "app",
            "/modifiedStatus/0/message",
            format!(
                "no longer declared, and still there: bundle new changed together with this one, and is {why}"
            ),
        )
    };

    site.publish("app", "name: new", &(config_map("moves", "2") + &widget("absent.example.com", "w", "{}")));
    site.await_message("new", &["ErrApplied(1)"]);
    waits("not applied yet");
    site.remove("unrelated");
    await_names(&site.edge, "configmaps -l pinnace/agent", &["goes", "moves"]);
    site.publish("app", "name: new", &config_map("moves", "2"));
    await_names(&site.admin, "bundledeployments -A", &["new"]);
    await_names(&site.edge, "configmaps -l pinnace/agent", &["moves"]);

    let cluster = site.admin.run("get clusters -o name").unwrap();
    let pause = |paused: bool| {
        site.admin
            .run(&format!(r#"patch {cluster} --type merge -p {{"spec":{{"paused":{paused}}}}}"#))
            .unwrap()
    };
    pause(true);
    site.publish("app", "", &config_map("moves", "3"));
    site.await_message("new", &["RemovalPaused(1)"]);
    site.prove_repair("moves");
    pause(false);
    await_names(&site.admin, "bundledeployments -A", &["app"]);
    assert_eq!(await_field(&site.edge, "configmap moves", "/data/key", "3")["metadata"]["uid"], uid);
}

#[test]
fn a_namespace_that_was_there_or_that_holds_kept_objects_is_never_deleted() {
    let site = Site::new();
    let (made, found) = (site.id.clone(), format!("{}-found", site.id));
    site.edge
        .apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {found}, labels: {{guard: strict}}}}}}"
        ))
        .unwrap();
    let namespace =
        |name: &str| format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}\n");
    let account = format!(
        "---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: default, namespace: {found}}}}}\n"
    );
    await_names(&site.edge.in_namespace(&found), "serviceaccounts", &["default"]);
    let options = "deleteDataResources: true\ncorrectDrift: {force: true}";
    site.deploy("account", &format!("namespace: {found}"), &account);
    site.deploy("ground", options, &(namespace(&made) + &namespace(&found)));
    site.deploy("tenant", "keepResources: true", &config_map("precious", "1"));
    site.remove("tenant");
    site.remove("ground");
    site.remove("account");
    assert_eq!(
        site.edge
            .run(&format!("get namespace {made} {found} -o jsonpath={{..phase}},{{..labels.guard}}"))
            .unwrap(),
        "Active Active,strict"
    );
    let status = site.admin.get("clusters").unwrap()["items"][0]["status"]["agent"].take();
    assert_eq!(kept(&status), ["ConfigMap", "Namespace", "Namespace", "ServiceAccount"]);
    assert_has(&status.to_string(), &["it was there before the bundle", "it holds objects that are kept"]);
}

#[test]
fn a_slip_that_hides_a_manifest_prunes_nothing() {
    let site = Site::new();
    let apply = |second: &str| {
        let directory = site.directory(&[
            ("fleet.yaml", &format!("namespace: {}", site.id)),
            ("a.yaml", &config_map("a", "1")),
            ("b.yaml", second),
        ]);
        site.upstream.apply("app", &directory, "--all-clusters --wait")
    };
    apply(&config_map("b", "1")).unwrap().ok().unwrap();
    assert_has(
        &refused(apply(&config_map("b", "1").replace("apiVersion", "apiversion"))),
        &["b.yaml", r#"has no apiVersion; is "apiversion" meant"#],
    );
    await_names(&site.edge, "configmaps -l pinnace/agent", &["a", "b"]);
}

#[test]
fn bundles_that_leave_together_do_not_take_each_others_data_along() {
    let site = Site::new();
    let maps: String = (0..40).map(|number| config_map(&format!("m{number}"), "1")).collect();
    site.deploy(
        "app",
        "deleteDataResources: true",
        &format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}\n{maps}", site.id),
    );
    site.deploy("db", "", CLAIM);
    site.admin.run("delete bundles app db --wait=false").unwrap();
    await_names(&site.admin, "bundledeployments -A", &[]);
    assert_eq!(site.edge.get(&format!("namespace {}", site.id)).unwrap()["status"]["phase"], "Active");
}

/// Whichever write a crash follows, the stored head then would bring back no object that is gone.
#[test]
fn a_removal_stores_that_there_is_no_way_back_before_it_deletes() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    let before = site.writes().len();
    site.remove("app");
    let step = |write: &String| {
        let thing = ["pinnace-head", "configmaps"].into_iter().find(|thing| write.contains(thing))?;
        Some(format!("{} {thing}", write.split(' ').next()?))
    };
    let steps: Vec<_> = site.writes()[before..].iter().filter_map(step).collect();
    assert_eq!(
        steps,
        ["patch pinnace-head", "patch pinnace-head", "delete configmaps", "delete pinnace-head"]
    );
}
