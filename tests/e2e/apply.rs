//! Applying manifests to a cluster.

use crate::fixture::*;

#[test]
fn streams_json_and_lists_apply_in_one_pass_whatever_their_order() {
    let site = Site::new();
    let (id, group) = (&site.id, format!("{}.example.com", site.id));
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {serviceAccountName: late, containers: [{name: c, image: i}]}}";
    let list = format!(
        "apiVersion: v1\nkind: List\nitems:\n- {pod}\n- {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: late}}}}\n"
    );
    let json = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "from-json", "namespace": format!("{id}-own")}});
    let last = format!(
        "{}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {id}-own}}}}",
        widget_crd(&group)
    );
    let files = [
        ("fleet.yaml", format!("defaultNamespace: {id}")),
        ("a.yaml", widget(&group, "w", "{size: 1}")),
        ("b.yml", list),
        ("sub/c.json", json.to_string()),
        ("z.yaml", last),
    ];
    site.upstream
        .apply(
            "app",
            &site.directory(&files.each_ref().map(|(name, text)| (*name, text.as_str()))),
            "--all-clusters",
        )
        .unwrap()
        .ok()
        .unwrap();

    assert_eq!(site.await_status("app", "/display/deployed", "True")["resourceCounts"]["desiredReady"], 6);
    await_names(&site.edge, &format!("widgets.{group}/w pod/p"), &["w", "p"]);
    await_names(&site.edge.in_namespace(&format!("{id}-own")), "configmap from-json", &["from-json"]);
    assert!(!site.agent.log().contains("ERROR"), "{}", site.agent.log());
}

#[test]
fn the_namespace_option_overwrites_and_forbids_cluster_scope() {
    let site = Site::new();
    let forced = format!("namespace: {}-forced", site.id);
    let named = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}";
    site.deploy("app", &forced, named);
    await_names(&site.edge.in_namespace(&format!("{}-forced", site.id)), "configmap a", &["a"]);
    site.publish(
        "app",
        &forced,
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide}}",
    );
    site.await_message("app", &["ErrApplied(1)", "all.yaml:1: ClusterRole wide is cluster-scoped"]);
    await_names(&site.edge.in_namespace(&format!("{}-forced", site.id)), "configmap a", &["a"]);
}

#[test]
fn a_refused_manifest_fails_alone_and_prunes_nothing() {
    let site = Site::new();
    site.deploy("broken", "", &(config_map("stays", "1") + &config_map("dropped", "1")));
    let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 99999}]}}";
    site.publish("broken", "", &(config_map("stays", "2") + service));
    site.await_message(
        "broken",
        &["ErrApplied(1)", &format!("Service {}/s: spec.ports[0].port: must be between", site.id)],
    );
    site.deploy("sound", "", &config_map("other", "1"));
    site.prove_repair("stays");
    await_names(&site.edge, "configmaps -l pinnace/agent", &["dropped", "other", "stays"]);

    site.deploy("broken", "", &config_map("stays", "2"));
    site.await_ready("broken");
    await_names(&site.edge, "configmaps -l pinnace/agent", &["other", "stays"]);
}

#[test]
fn a_bundle_that_cannot_be_rendered_leaves_the_deployed_version_alone() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    for (name, content, expected) in [
        ("all.yaml", "a: 1\n b: 2", "all.yaml:2: invalid YAML"),
        ("all.yaml", "# nothing", "this version has no objects"),
        ("Chart.yaml", "name: c", "chart.metadata.version is required"),
    ] {
        let patch = json!({"spec": {"resources": [{"name": name, "content": content}]}});
        site.admin
            .attempt("patch bundle app --type merge --patch-file /dev/stdin", &patch.to_string())
            .unwrap()
            .ok()
            .unwrap();
        site.await_message("app", &["ErrApplied(1)", expected]);
        site.prove_repair("a");
    }
    site.deploy("app", "allowEmpty: true", "");
    await_names(&site.edge, "configmap a", &[]);
}

#[test]
fn a_missing_kind_is_named_and_applied_once_its_crd_arrives() {
    let site = Site::new();
    let group = format!("{}.example.com", site.id);
    site.publish("app", "", &widget(&group, "w", "{size: 1}"));
    site.await_message("app", &["ErrApplied(1)", "does not serve the kind Widget"]);
    site.deploy("crds", "", &widget_crd(&group));
    site.await_ready("app");
}

#[test]
fn two_bundles_cannot_hold_one_object_but_can_hand_it_over() {
    let site = Site::new();
    site.deploy("first", "", &(config_map("shared", "first") + &config_map("own", "1")));
    let uid = site.edge.get("configmap shared").unwrap()["metadata"]["uid"].take();
    site.publish("second", "", &config_map("shared", "second"));
    site.await_message("second", &["ErrApplied(1)", "bundles first and second both declare it"]);

    site.publish("first", "", &config_map("own", "1"));
    site.await_ready("second");
    site.await_ready("first");
    // A bundle that is renamed in one apply hands its objects over too.
    site.publish("second", "name: third", &config_map("shared", "third"));
    await_names(&site.admin, "bundledeployments -A", &["first", "third"]);
    let shared = await_field(&site.edge, "configmap shared", "/data/key", "third");
    assert_eq!(shared["metadata"]["uid"], uid);
}

#[test]
fn a_first_install_writes_each_object_once_reads_a_sample_and_lists_no_whole_kind_from_etcd() {
    let site = Site::new();
    site.deploy("app", "", &String::from_iter((0..64).map(|n| config_map(&format!("fresh-{n}"), "1"))));
    let requests = site.requests();
    let about_objects =
        Vec::from_iter(requests.iter().filter(|request| request.contains("/configmaps/fresh")));
    let count = |verb: &str| about_objects.iter().filter(|request| request.starts_with(verb)).count();
    // The sample tells whether another Helm release has them.
    assert_eq!((count("patch "), count("get "), about_objects.len()), (64, 16, 80), "{requests:#?}");
    let searches =
        Vec::from_iter(requests.iter().filter(|request| {
            request.starts_with("list /api/v1/configmaps") && request.contains("deployment")
        }));
    assert!(searches.len() == 1 && searches[0].contains("resourceVersion=0"), "{requests:#?}");
}

#[test]
fn an_object_that_is_not_ours_is_neither_overwritten_nor_deleted() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    site.edge.apply(&config_map("theirs", "precious")).unwrap();
    site.publish("app", "", &config_map("theirs", "ours"));
    site.await_message("app", &["ErrApplied(1)", "it exists already", "takeOwnership"]);
    site.remove("app");
    assert_eq!(site.edge.get("configmap theirs").unwrap()["data"]["key"], "precious");
}
