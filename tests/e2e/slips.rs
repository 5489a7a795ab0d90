//! A slip in a repository is refused, and what is deployed stays.

use std::path::Path;

use crate::fixture::*;
use crate::forge::*;
use crate::origin::git;

const PROD: &str =
    "targetCustomizations:\n- name: prod\n  clusterSelector:\n    matchLabels:\n      env: prod\n";

/// Replaces text in `fleet.yaml`, or if `from` is a path there, renames that.
fn edit(directory: &Path, from: &str, to: &str) {
    if directory.join(from).exists() {
        return std::fs::rename(directory.join(from), directory.join(to)).unwrap();
    }
    let fleet = std::fs::read_to_string(directory.join("fleet.yaml")).unwrap();
    assert!(fleet.contains(from), "{from} is not in {fleet}");
    write_files(directory, &[("fleet.yaml", &fleet.replacen(from, to, 1))]);
}

#[test]
fn slips_are_refused_and_the_cluster_stays_as_it_is() {
    let site = Site::start(Hub::new(""), shared_plane(), "--label env=prod --label store=0012");
    let fleet = format!(
        "defaultNamespace: {}\nkeepResources: true\nhelm:\n  values: {{size: 50}}\n{PROD}      store: 0012\n  yaml:\n    overlays: [prod]\n",
        site.id
    );
    let files = [
        ("fleet.yaml", fleet.as_str()),
        ("db.yaml", &config_map("db", "1")),
        ("templates/app.yaml", &config_map("app", "{{ .Values.size }}")),
        ("overlays/prod/backup.yaml", &config_map("backup", "1")),
    ];
    site.send("shop", "--all-clusters", &files);
    let ours = "configmaps -l pinnace/deployment=shop";
    await_names(&site.edge, ours, &["app", "backup", "db"]);
    let before = site.edge.get(ours).unwrap()["items"].take();

    for (from, to, expected) in [
        (
            "defaultNamespace",
            "defaultNamspace",
            r#"fleet.yaml:1: unknown key "defaultNamspace"; did you mean"#,
        ),
        ("defaultNamespace", "targetNamespace", r#"fleet.yaml:1: the key "targetNamespace" has no effect"#),
        ("targetCustomizations", "targetCustomisations", "fleet.yaml:5: "),
        ("values", "value", r#"fleet.yaml:4: unknown key "value"; did you mean "values"?"#),
        ("size", "szie", "helm.values.size is gone"),
        ("keepResources", "keepResource", "fleet.yaml:2: "),
        ("keepResources: true", "serviceAcount: narrow", r#"did you mean "serviceAccount"?"#),
        ("    matchLabels:\n      env: prod\n      store: 0012", "    env: lab", "in a selector"),
        ("  yaml:", "  dontDeploy: true\n  yaml:", r#"did you mean "doNotDeploy"?"#),
        ("[prod]", "[prdo]", "fleet.yaml:12: "),
        ("[prod]", "[production]", "fleet.yaml:12: there is no overlay overlays/production"),
        ("env: prod", "env: prdo", "no cluster has the label env=prdo"),
        (
            "targetCustomizations",
            "helm: {}\ntargetCustomizations",
            r#"fleet.yaml:5: the key "helm" is there twice"#,
        ),
        ("fleet.yaml", "Fleet.yaml", "must be named fleet.yaml"),
        ("fleet.yaml", "options.yaml", "options.yaml, which is not named fleet.yaml"),
        ("db.yaml", "db.yam", "must be named db.yaml"),
        ("db.yaml", "db", "it is deployed as db.yaml"),
        ("overlays", "overlay", "but there is overlay/prod"),
    ] {
        let directory = site.directory(&files);
        edit(&directory, from, to);
        assert_has(&refused(site.upstream.apply("shop", &directory, "--all-clusters")), &[expected]);
    }
    assert_eq!(site.admin.get("bundle shop").unwrap()["metadata"]["generation"], 1);
    assert_eq!(site.edge.get(ours).unwrap()["items"], before);

    let directory = site.directory(&files);
    edit(
        &directory,
        "keepResources",
        "targetNamespace: other\nrenovate: {a: b}\nx-size: &size 60\nkeepResources",
    );
    edit(&directory, "size: 50", "size: *size");
    edit(&directory, "[prod]", "[prod, monitoring]");
    site.upstream.apply("shop", &directory, "--all-clusters").unwrap().ok().unwrap();
    await_field(&site.edge, "configmap app", "/data/key", "60");
    await_names(&site.edge, ours, &["app", "backup", "db"]);
}

#[test]
fn a_slip_in_a_commit_keeps_its_bundle_and_holds_up_no_other() {
    let hub = Hub::new("");
    let forge = Forge::start();
    let _cluster = hub.caller("oslo", json!({"env": "prod"}));
    let fleet = format!("defaultNamespace: shop\n{PROD}  kustomize:\n    dir: overlays/prod\n");
    let good = forge.push(&[
        ("app/fleet.yaml", &fleet),
        ("app/base/a.yaml", &config_map("a", "1")),
        ("app/overlays/prod/kustomization.yaml", "resources: [b.yaml]"),
        ("app/overlays/prod/b.yaml", &config_map("b", "1")),
        ("other/fleet.yaml", ""),
        ("other/c.yaml", &config_map("c", "first")),
    ]);
    forge.follow(&hub.admin, "repo", json!({}));
    await_commit(&hub.admin, "repo", &good);
    let before = hub.admin.get("bundle repo-app").unwrap()["spec"].take();

    for (from, to, expected) in [
        ("overlays/prod\n", "overlays/prdo\n", "app/fleet.yaml:8: "),
        ("defaultNamespace", "ns", "app: fleet.yaml:1: the key \"ns\" has no effect"),
        ("env: prod", "env: prd", "no cluster has the label env=prd"),
        ("fleet.yaml", "flet.yaml", "app/flet.yaml: this looks like"),
    ] {
        git(&forge.work, "rm -r --quiet app");
        git(&forge.work, &format!("checkout {good} app"));
        edit(&forge.work.join("app"), from, to);
        let other = config_map("c", to.trim());
        forge.push(&[("other/c.yaml", &other)]);

        await_repo(&hub.admin, "repo", "ReadFailed", &[expected]);
        await_field(&hub.admin, "bundle repo-other", "/spec/resources/0/content", other);
        let app = hub.admin.get("bundle repo-app").unwrap();
        assert_eq!((&app["spec"], &app["metadata"]["deletionTimestamp"]), (&before, &Value::Null));
    }
}

#[test]
fn slips_in_objects_are_refused_without_kubectls_validation() {
    let hub = Hub::new("");
    let _cluster = hub.caller("oslo", json!({"env": "prod"}));
    let files = json!([{"name": "overlays/prod/a.yaml", "content": config_map("a", "1")}]);
    let selector = json!({"env": "lab"});

    for (kind, spec, expected) in [
        ("Bundle", json!({"keepResource": true}), r#"did you mean "keepResources"?"#),
        ("Bundle", json!({"targets": [{"clusterSelector": selector}]}), "in a selector"),
        ("Bundle", json!({"dependsOn": [{"selector": selector}]}), "in a selector"),
        ("Bundle", json!({"resources": files, "yaml": {"overlays": ["prdo"]}}), "but there is overlays/prod"),
        (
            "GitRepo",
            json!({"repo": "https://git.test/a", "targets": [{"clusterSelector": selector}]}),
            "in a selector",
        ),
        ("ClusterGroup", json!({"selector": selector}), "labels go under matchLabels"),
        ("ClusterGroup", json!({"selector": {"matchLabels": {"store": 10}}}), "must be a string"),
        ("Cluster", json!({"templateValues": {"a": "ENC[AES256_GCM,data:YQ==,type:str]"}}), "is encrypted"),
    ] {
        let output = hub.admin.attempt("create --validate=false -f -", &resource(kind, "a", json!({}), spec));
        assert_has(&refused(output), &[expected]);
    }

    let group = |env: &str| {
        let test = json!({"key": "env", "operator": "NotIn", "values": [env]});
        resource("ClusterGroup", "labs", json!({}), json!({"selector": {"matchExpressions": [test]}}))
    };
    hub.admin.apply(&group("prod")).unwrap();
    assert_has(
        &refused(hub.admin.attempt("apply -f -", &group("prdo"))),
        &["no cluster has the label env=prdo"],
    );

    let harmless = resource("Bundle", "a", json!({}), json!({"targetNamespace": "a", "resources": files}));
    hub.admin.attempt("create --validate=false -f -", &harmless).unwrap().ok().unwrap();
    let patch = r#"patch bundle a --type merge -p {"spec":{"pasued":true}}"#;
    assert_has(&refused(hub.admin.attempt(patch, "")), &[r#"did you mean "paused"?"#]);
}

#[test]
fn apply_sends_nothing_that_git_ignores() {
    let hub = Hub::new("");
    let directory = hub.directory(&[
        (".gitignore", "admin.kubeconfig\n"),
        ("admin.kubeconfig", "token: hunter2"),
        ("a/fleet.yaml", ""),
        ("a/a.yaml", &config_map("a", "1")),
        ("b.yaml", &config_map("b", "1")),
    ]);
    git(&directory, "init --quiet");
    hub.upstream.apply("shop", &directory, "--all-clusters").unwrap().ok().unwrap();

    let bundle = hub.admin.get("bundle shop").unwrap().to_string();
    assert!(
        bundle.contains("b.yaml") && !bundle.contains("hunter2") && !bundle.contains("kubeconfig"),
        "{bundle}"
    );

    // What is deployed does not go merely because it is no longer sent.
    for (pattern, expected) in [("b.yaml", "git add --force"), ("a/", "which removes bundle shop-a")] {
        write_files(&directory, &[(".gitignore", pattern)]);
        assert_has(&refused(hub.upstream.apply("shop", &directory, "--all-clusters")), &[expected]);
    }
}

#[test]
fn a_commit_of_many_alias_bombs_is_refused_cheaply() {
    let hub = Hub::new("");
    let forge = Forge::start();
    let levels = (1..6).map(|n| format!("  k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(6)));
    let bomb = |name: usize| {
        let head = format!(
            "apiVersion: a.test/v1\nkind: A\nmetadata: {{name: a{name}}}\nspec:\n  k0: &k0 {{a: 0}}\n"
        );
        head + &String::from_iter(levels.clone())
    };

    for index in 0..100 {
        write_files(&forge.work, &[(&format!("bombs/{index}.yaml"), &bomb(index))]);
    }
    forge.push(&[
        ("bombs/fleet.yaml", ""),
        ("other/fleet.yaml", ""),
        ("other/a.yaml", &config_map("a", "1")),
    ]);
    forge.follow(&hub.admin, "repo", json!({}));

    await_repo(&hub.admin, "repo", "ReadFailed", &["bombs/", "aliases expand"]);
    await_names(&hub.admin, "bundles", &["repo-other"]);

    let status = std::fs::read_to_string(format!("/proc/{}/status", hub.upstream.process.id())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak.parse::<usize>().unwrap() < 256 << 10, "{peak} kB");
}
