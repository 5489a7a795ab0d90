//! The `pinnace` command.

use crate::fixture::*;

#[test]
fn apply_counts_its_targets_and_keeps_them_when_no_flag_is_given() {
    let hub = Hub::new("");
    for (name, env) in [("a", "prod"), ("b", "prod"), ("c", "dev")] {
        hub.admin.apply(&resource("Cluster", name, json!({"env": env}), json!({}))).unwrap();
    }
    let directory = hub.directory(&[("a.yaml", &config_map("a", "1"))]);
    for (flags, said, warned) in [
        ("", "bundle app created: it targets 0 clusters", "warning: bundle app targets no cluster"),
        ("--all-clusters", "bundle app configured: it targets 3 clusters", ""),
        ("-l env=prod", "bundle app configured: it targets 2 clusters", ""),
        ("", "bundle app unchanged: it targets 2 clusters", "the earlier targets stay"),
    ] {
        let output = hub.upstream.apply("app", &directory, flags).unwrap();
        assert_has(&output.stderr, &[warned]);
        assert_eq!((output.stderr.is_empty(), output.ok().unwrap().trim()), (warned.is_empty(), said));
    }
    assert_has(
        &refused(hub.upstream.apply("none", &directory, "-l env=none --wait")),
        &["targets no cluster, so it cannot become ready"],
    );
    let thief = hub.directory(&[("a.yaml", &config_map("a", "1")), ("fleet.yaml", "name: app")]);
    assert_has(&refused(hub.upstream.apply("other", &thief, "")), &["it belongs to `pinnace apply app`"]);
}

#[test]
fn apply_wait_shows_progress_and_fails_with_the_reason() {
    let site = Site::new();
    let apply = |manifest: &str, flags: &str| {
        let directory =
            site.directory(&[("a.yaml", manifest), ("fleet.yaml", &format!("namespace: {}", site.id))]);
        site.upstream.apply("app", &directory, &format!("--all-clusters --wait {flags}"))
    };
    assert_has(
        &apply(&config_map("a", "1"), "").unwrap().ok().unwrap(),
        &["bundle app is ready on 1/1 clusters"],
    );
    assert_has(
        &refused(apply(&config_map("Not_A_Name", "1"), "")),
        &["0/1 clusters ready", "is ErrApplied: ConfigMap", "metadata.name"],
    );
    site.deploy("app", "", &workload("web", "", ""));
    assert_has(
        &refused(apply(&workload("web", "", ""), "--timeout 4s")),
        &["not ready after 4s", "is NotReady: Deployment"],
    );
}

#[test]
fn bad_files_are_named_and_nothing_is_sent() {
    let hub = Hub::new("");
    let sound = config_map("a", "1");
    for (name, text, expected) in [
        ("sub/b.yaml", "kind: Pod\nmetadata:\n  name: a\n bad: indent\n", "sub/b.yaml:4: invalid YAML"),
        ("b.json", "{\"kind\": \"Pod\",\n \"metadata\": }}", "b.json:2: invalid YAML"),
        ("fleet.yaml", "namespace: a\nlabels: [\n", "fleet.yaml:2: invalid YAML"),
        ("fleet.yaml", "namespace: a\ncorrectDrift: yes\n", "fleet.yaml:2: correctDrift: must be a map"),
        ("a.yaml", "replicas: 3", "holds no manifests"),
    ] {
        assert_has(
            &refused(hub.upstream.apply("app", &hub.directory(&[("a.yaml", &sound), (name, text)]), "")),
            &[expected],
        );
    }
    assert_has(&refused(hub.upstream.apply("app", &hub.path("absent"), "")), &["absent: No such file"]);
    assert_eq!(hub.upstream.apply("Not_A_Name", &hub.path("."), "").unwrap().code, Some(2));
    await_names(&hub.admin, "bundles", &[]);
}

#[test]
fn a_bundle_written_to_a_file_is_the_one_that_apply_would_send() {
    let hub = Hub::new("");
    let directory = hub.directory(&[("a.yaml", &config_map("a", "on"))]);
    std::fs::write(directory.join("logo.bin"), [0xff, 0, 1]).unwrap();
    hub.admin
        .attempt(
            "create -f -",
            &hub.upstream.apply("app", &directory, "-l env=yes -o -").unwrap().ok().unwrap(),
        )
        .unwrap()
        .ok()
        .unwrap();
    assert_has(&hub.upstream.apply("app", &directory, "-l env=yes").unwrap().stdout, &["unchanged"]);
}

#[test]
fn it_says_plainly_when_the_kubeconfig_points_elsewhere() {
    let mut hub = Hub::new("");
    let create = |kubeconfig: &std::path::Path| {
        refused(run(
            command("pinnace").unwrap().args(["token", "create", "enrol", "--kubeconfig"]).arg(kubeconfig),
            "",
        ))
    };
    assert_has(
        &create(&ControlPlane::kubectl_in(shared_plane()).kubeconfig),
        &["is a Kubernetes cluster and not a Pinnace upstream"],
    );
    assert_has(&create(&hub.path("absent")), &["absent", "admin.kubeconfig"]);
    assert_has(&create(&hub.admin.kubeconfig), &["the token enrol exists already"]);
    assert_has(
        &refused(run(
            command("pinnace")
                .unwrap()
                .args(["serve", "--listen", "127.0.0.1:0", "--data"])
                .arg(hub.path("data")),
            "",
        )),
        &["another `pinnace serve` is using"],
    );
    hub.upstream.process.kill();
    assert_has(&create(&hub.admin.kubeconfig), &["Connection refused", "is `pinnace serve` running"]);
}

#[test]
fn apply_keeps_the_targets_and_safeguards_that_were_set_by_hand() {
    let hub = Hub::new("");
    let (plain, paused) = (
        hub.directory(&[("a.yaml", &config_map("a", "1"))]),
        hub.directory(&[("a.yaml", &config_map("a", "1")), ("fleet.yaml", "paused: true")]),
    );
    let spec = |field: &str| hub.admin.get("bundle app").unwrap()["spec"][field].take();
    hub.admin
        .apply(&resource(
            "Bundle",
            "app",
            json!({}),
            json!({"targets": [{"clusterGroup": "g"}], "keepResources": true}),
        ))
        .unwrap();
    assert_has(
        &hub.upstream.apply("app", &paused, "").unwrap().stderr,
        &["spec.keepResources was set by hand"],
    );
    assert_eq!([spec("targets"), spec("paused")], [json!([{"clusterGroup": "g"}]), json!(true)]);

    hub.admin.run(r#"patch bundle app --type merge -p {"spec":{"targets":[{"clusterName":"a"}]}}"#).unwrap();
    hub.upstream.apply("app", &plain, "").unwrap().ok().unwrap();
    assert_eq!(
        [spec("targets"), spec("paused"), spec("keepResources")],
        [json!([{"clusterName": "a"}]), Value::Null, json!(true)]
    );

    let edit = r#"patch bundle app --type merge -p {"spec":{"targetRestrictions":[{"clusterName":"b"}]}}"#;
    assert_has(&hub.admin.attempt(edit, "").unwrap().stderr, &["a cluster must match both"]);
    assert_has(&refused(hub.upstream.apply("app", &plain, "")), &["were set by hand"]);
}

#[test]
fn neither_a_new_name_nor_an_appended_target_undoes_what_a_bundle_has() {
    let hub = Hub::new("");
    let apply = |more: &str| {
        let fleet = format!("targetCustomizations: [{{clusterName: odd, namespace: odd}}]\n{more}");
        hub.upstream
            .apply(
                "app",
                &hub.directory(&[("a.yaml", &config_map("a", "1")), ("fleet.yaml", &fleet)]),
                "-l env=prod",
            )
            .unwrap()
            .ok()
            .unwrap();
    };
    apply("");
    let append = r#"patch bundle app --type json -p [{"op":"add","path":"/spec/targets/-","value":{"clusterName":"b"}}]"#;
    assert_has(&refused(hub.admin.attempt(append, "")), &["add the new entry to both lists"]);
    hub.admin.run(r#"patch bundle app --type merge -p {"spec":{"paused":true}}"#).unwrap();
    apply("name: renamed");
    assert_eq!(hub.admin.get("bundle renamed").unwrap()["spec"]["paused"], true);
}
