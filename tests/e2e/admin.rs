//! The admin API, through the real kubectl.

use std::os::unix::fs::PermissionsExt;

use pinnace_crds::Kind;

use crate::fixture::*;

const BUNDLES: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default/bundles";

fn group(name: &str, labels: Value) -> String {
    resource("ClusterGroup", name, labels, json!({"selector": {}}))
}

#[test]
fn get_has_tables_yaml_selectors_pages_and_all_namespaces() {
    let hub = Hub::new("");
    let items: Vec<_> = [("a", "prod"), ("b", "dev"), ("c", "prod")]
        .map(|(name, env)| group(name, json!({"env": env})))
        .into();
    hub.admin
        .apply(&format!("{{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{}]}}", items.join(",")))
        .unwrap();
    hub.admin.in_namespace("other").apply(&group("d", json!({"env": "prod"}))).unwrap();

    await_names(&hub.admin, "clustergroups --chunk-size 1 -l env=prod", &["a", "c"]);
    await_names(&hub.admin, "clustergroups --chunk-size 2 -A", &["a", "b", "c", "d"]);
    await_names(&hub.admin, "namespaces", &["fleet-default", "other"]);
    hub.admin.run("wait --for=condition=Ready clustergroups --all").unwrap();
    let table = hub.admin.run("get clustergroups -A -l env!=dev --show-labels").unwrap();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAMESPACE", "NAME", "CLUSTERS-READY", "BUNDLES-READY", "STATUS", "LABELS"]);
    assert_eq!(rows[1], ["fleet-default", "a", "0/0", "0/0", "env=prod"]);
    assert_eq!(rows.len(), 4);
    assert_has(
        &hub.admin.run("get clustergroup b -o yaml").unwrap(),
        &["kind: ClusterGroup", "env: dev", "generation: 1"],
    );
    assert_has(&hub.admin.run("describe clustergroup b").unwrap(), &["Cluster Count:"]);
    assert_has(&refused(hub.admin.attempt("get clustergroup z", "")), &["NotFound", "\"z\" not found"]);
    for kind in Kind::ALL {
        hub.admin.run(&format!("get {} -A", kind.plural())).unwrap();
    }
}

#[test]
fn every_way_of_writing_works() {
    let hub = Hub::new("");
    let admin = &hub.admin;
    let bundle = |namespace: &str| {
        resource(
            "Bundle",
            "app",
            json!({"a": "b"}),
            json!({"namespace": namespace, "resources": [{"name": "a.txt", "content": "text"}]}),
        )
    };
    assert_has(&admin.apply(&bundle("one")).unwrap(), &["created"]);
    assert_has(&admin.apply(&bundle("one")).unwrap(), &["unchanged"]);
    assert_has(&admin.apply(&bundle("two")).unwrap(), &["configured"]);
    assert_has(&refused(admin.attempt("create -f -", &bundle("two"))), &["AlreadyExists"]);
    let stale = admin.run("get bundle app -o json").unwrap();

    admin.run("label bundle app team=shop").unwrap();
    admin.run(r#"patch bundle app --type merge -p {"spec":{"paused":true}}"#).unwrap();
    admin.run(r#"patch bundle app --type json -p [{"op":"replace","path":"/spec/resources/0/content","value":"patched"}]"#).unwrap();
    run(admin.command("edit bundle app").unwrap().env("KUBE_EDITOR", "sed -i s/two/edited/"), "")
        .unwrap()
        .ok()
        .unwrap();
    admin.attempt("apply --dry-run=server -f -", &bundle("dry")).unwrap().ok().unwrap();
    admin.run("delete --dry-run=server bundle app").unwrap();
    assert_has(&refused(admin.attempt("replace -f -", &stale)), &["Conflict"]);

    let stored = admin.get("bundle app").unwrap();
    assert_eq!(
        stored["spec"],
        json!({"namespace": "edited", "paused": true, "resources": [{"name": "a.txt", "content": "patched"}]})
    );
    assert_eq!(
        (&stored["metadata"]["labels"]["team"], &stored["metadata"]["generation"]),
        (&json!("shop"), &json!(5))
    );
    assert_has(&refused(admin.attempt("delete namespace fleet-default", "")), &["it still holds Bundle app"]);
    assert_has(&refused(admin.attempt("delete bundle app --cascade=orphan", "")), &["keepResources"]);
    admin.run("delete bundle app").unwrap();
    await_names(admin, "bundles", &[]);
}

#[test]
fn secrets_and_namespaces_work_as_on_a_cluster() {
    let hub = Hub::new("");
    hub.admin.run("create namespace team").unwrap();
    let team = hub.admin.in_namespace("team");
    team.run("create secret generic made --from-literal=a=b").unwrap();
    assert_eq!(team.get("secret made").unwrap()["data"], json!({"a": "Yg=="}));
    for data in ["{a: YQ==, b: Yg==}", "{b: Yw==}"] {
        let applied = team.attempt("apply -f -", &format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: applied}}\ndata: {data}\nstringData: {{plain: d}}")).unwrap();
        assert_eq!((applied.code, applied.stderr.as_str()), (Some(0), ""));
    }
    assert_eq!(team.get("secret applied").unwrap()["data"], json!({"b": "Yw==", "plain": "ZA=="}));
    team.run("delete secrets --all").unwrap();
    hub.admin.run("delete namespace team").unwrap();
}

#[test]
fn a_watch_follows_objects_into_and_out_of_its_selector() {
    let hub = Hub::new("");
    hub.admin.run("create secret generic a").unwrap();
    hub.admin.run("label secret a env=prod").unwrap();
    let mut watch = Process::start(
        &mut hub.admin.command("get secrets --watch --output-watch-events -l env=prod").unwrap(),
        &hub.path("watch.log"),
    )
    .unwrap();
    watch.await_log("ADDED").unwrap();
    let steps = [
        ("create secret generic b", 1),
        ("label secret b env=dev", 1),
        ("label secret b --overwrite env=prod", 2),
        ("annotate secret b x=y", 3),
        ("label secret a env-", 4),
        ("delete secret b", 5),
    ];
    for (step, events) in steps {
        hub.admin.run(step).unwrap();
        eventually(|| {
            ensure!(watch.log().lines().count() > events, "{}", watch.log());
            Ok(())
        })
        .unwrap();
    }
    let events: Vec<_> = watch
        .log()
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(events, ["ADDED a", "ADDED b", "MODIFIED b", "DELETED a", "DELETED b"]);
    assert_has(
        &hub.admin.run("get --raw /api/v1/secrets?watch=true&resourceVersion=99999").unwrap(),
        &["ERROR", "410"],
    );
}

#[test]
fn explain_describes_kinds_and_fields() {
    let hub = Hub::new("");
    assert_has(
        &hub.admin.run("explain bundle.spec.correctDrift").unwrap(),
        &["What the agent does about drift", "force\t<boolean>"],
    );
    assert_has(&hub.admin.run("explain clusters --recursive").unwrap(), &["clientID", "readyNodeNames"]);
}

#[test]
fn invalid_objects_are_refused_with_the_field() {
    let hub = Hub::new("");
    for (kind, name, spec, expected) in [
        ("Bundle", "a", json!({"paused": "yes"}), "spec.paused: must be true or false"),
        ("Bundle", "a", json!({"tragets": []}), r#"unknown field "spec.tragets"; did you mean "targets"?"#),
        (
            "Bundle",
            "a",
            json!({"targets": [{"clusterSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}]}),
            "needs values",
        ),
        ("Bundle", "a", json!({"resources": [{"name": "../a"}]}), "not a path inside the bundle"),
        (
            "Bundle",
            "a",
            json!({"resources": [{"name": "a", "content": "!", "encoding": "base64+gz"}]}),
            "not valid base64",
        ),
        ("Cluster", "Not_A_Name", json!({}), "metadata.name"),
        ("ClusterRegistrationToken", "a", json!({"ttl": "1 fortnight"}), "is not a duration"),
        ("BundleDeployment", "a", json!({}), "change or delete the Bundle instead"),
    ] {
        assert_has(
            &refused(hub.admin.attempt("create -f -", &resource(kind, name, json!({}), spec))),
            &[expected],
        );
    }
    hub.admin.apply(&resource("Cluster", "first", json!({}), json!({"clientID": "twin"}))).unwrap();
    assert_has(
        &refused(
            hub.admin.attempt(
                "create -f -",
                &resource("Cluster", "second", json!({}), json!({"clientID": "twin"})),
            ),
        ),
        &["Cluster first has it already"],
    );
}

#[test]
fn fields_without_effect_get_a_warning() {
    let hub = Hub::new("");
    for (kind, spec, expected) in [
        (
            "Bundle",
            json!({"rolloutStrategy": {"autoPartitionSize": 1, "maxUnavailable": "100%"}, "targets": [{"clusterSelector": {}, "helm": {"valuesFiles": ["c"]}}]}),
            &["spec.rolloutStrategy holds no partition back", "spec.targets[0].helm.valuesFiles"][..],
        ),
        ("Cluster", json!({"kubeConfigSecret": "s"}), &["spec.kubeConfigSecret is ignored"]),
        (
            "GitRepo",
            json!({"repo": "/r", "imageScanInterval": "1m"}),
            &["spec.imageScanInterval has no effect without `pinnace serve --scan-images`"],
        ),
        ("ImageScan", json!({"image": "app"}), &["no effect without `pinnace serve --scan-images`"]),
    ] {
        let output = hub.admin.attempt("apply -f -", &resource(kind, "a", json!({}), spec)).unwrap();
        assert_eq!(output.code, Some(0));
        assert_has(&output.stderr, expected);
    }
}

#[test]
fn only_the_admin_is_let_in() {
    let hub = Hub::new("");
    let caller = hub.caller("a", json!({}));
    for token in ["", "wrong", hub.values["token"].as_str().unwrap(), &caller.credential] {
        for path in [BUNDLES, "/api/v1/secrets", "/version", "/pinnace/v1/namespaces/a/applied/b"] {
            assert_eq!(answer(hub.http().get(hub.admin_url(path)).bearer_auth(token)).0, 401, "{path}");
        }
    }
    assert_eq!(answer(hub.http().get(hub.admin_url(BUNDLES)).bearer_auth(hub.admin_token())).0, 200);
    assert_eq!(answer(hub.http().get(hub.agent_url(BUNDLES)).bearer_auth(hub.admin_token())).0, 404);
    for url in ["/healthz", "/readyz"].into_iter().flat_map(|path| [hub.admin_url(path), hub.agent_url(path)])
    {
        assert_eq!(answer(hub.http().get(url)).0, 200);
    }
    for file in ["data/admin.kubeconfig", "data/pinnace.db", "data/pinnace.db-wal"] {
        assert_eq!(hub.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
}

#[test]
fn acknowledged_writes_survive_kill_9() {
    let mut hub = Hub::new("");
    let (http, url, token) = (hub.http(), hub.admin_url(BUNDLES), hub.admin_token());
    let (sender, acknowledged) = std::sync::mpsc::channel();
    let names: Vec<String> = std::thread::scope(|scope| {
        for writer in 0..4 {
            let (sender, http, url, token) = (sender.clone(), &http, &url, &token);
            scope.spawn(move || {
                let create = |name: &String| {
                    http.post(url)
                        .bearer_auth(token)
                        .body(resource("Bundle", name, json!({}), json!({})))
                        .send()
                };
                let created = (0..5000)
                    .map(|number| format!("b{writer}-{number}"))
                    .take_while(|name| create(name).is_ok_and(|reply| reply.status() == 201));
                created.for_each(|name| sender.send(name).unwrap());
            });
        }
        drop(sender);
        let early: Vec<_> = acknowledged.iter().take(100).collect();
        hub.upstream.process.kill();
        early.into_iter().chain(acknowledged).collect()
    });
    hub.upstream.restart("").unwrap();
    let stored = hub.admin.run("get bundles -o name").unwrap();
    assert!(names.len() >= 100);
    names.iter().for_each(|name| assert_has(&stored, &[&format!("/{name}\n")]));
}

#[test]
fn new_names_get_a_new_certificate_under_the_same_ca() {
    let mut hub = Hub::new("");
    let ask = |hub: &Hub, name: &str| {
        hub.admin.attempt(&format!("get clusters --tls-server-name {name}"), "").unwrap().code
    };
    assert_eq!((ask(&hub, "localhost"), ask(&hub, "extra.example")), (Some(0), Some(1)));
    hub.upstream.restart("--url https://public.example:9443 --tls-san extra.example").unwrap();
    assert_eq!((ask(&hub, "public.example"), ask(&hub, "extra.example")), (Some(0), Some(0)));
    assert_eq!(hub.register("a", "a", json!({})).0, 200, "the old CA and the old token still work");
    let values = eventually(|| {
        let values = hub.admin.run("get secret enrol -o go-template={{.data.values|base64decode}}")?;
        ensure!(values.contains("apiServerURL: https://public.example:9443"), "{values}");
        Ok(values)
    });
    assert_has(&values.unwrap(), &[hub.values["token"].as_str().unwrap()]);
}

#[test]
fn the_generated_crds_are_accepted_by_a_real_api_server() {
    let cluster = ControlPlane::kubectl_in(shared_plane());
    let manifests = repository().join("charts/pinnace-crds/manifests");
    let created = run(cluster.command("create -f").unwrap().arg(&manifests), "").unwrap();
    assert_eq!((created.stdout.lines().count(), created.stderr.as_str()), (11, ""));
    run(cluster.command("wait --for=condition=Established -f").unwrap().arg(&manifests), "")
        .unwrap()
        .ok()
        .unwrap();

    let hub = Hub::new("");
    let bundle = run(
        hub.upstream
            .command("apply hello -o - --all-clusters")
            .unwrap()
            .arg(repository().join("examples/hello")),
        "",
    )
    .unwrap();
    cluster.apply(&bundle.ok().unwrap()).unwrap();
    assert_has(
        &refused(cluster.attempt("create -f -", &resource("Bundle", "bad", json!({}), json!({"paused": 1})))),
        &["spec.paused"],
    );
}
