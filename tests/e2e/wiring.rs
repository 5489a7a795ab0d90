//! Imports, exports and blueprints, on a real API server.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::fixture::*;
use crate::forge::{Forge, await_repo};

const PRODUCER: &str = "exports:
- {name: port, from: {kind: ConfigMap, name: db, jsonPath: .data.key}, schema: {type: integer, minimum: 1}}
";
const IMPORT: &str = "imports:
- name: port
  from: {bundle: db, export: port}
  schema: {maximum: 9999}
  to: {kind: ConfigMap, name: shop, field: data.key}
";

fn set_password(edge: &Kubectl, password: &str) {
    edge.run(&format!("patch secret db -p {}", json!({"stringData": {"password": password}}))).unwrap();
}

fn await_password(edge: &Kubectl, password: &str) {
    await_field(edge, "secret app", "/data/PGPASSWORD", BASE64_STANDARD.encode(password));
}

/// The versions of all that a shop's bundles have.
fn versions(edge: &Kubectl) -> String {
    edge.run("get secrets,services,deployments -o jsonpath={.items[*].metadata.resourceVersion}").unwrap()
}

#[test]
fn a_blueprint_is_installed_twice_and_only_the_right_app_follows_a_new_password() {
    let mut site = Site::new();
    let shops = ["shop-north", "shop-south"].map(|name| site.edge.in_namespace(name));
    let [north, south] = &shops;
    let applied =
        site.upstream.apply("shops", &repository().join("examples/blueprints"), "--all-clusters").unwrap();
    assert_eq!(applied.stderr, "");
    let all = [
        "shops-north",
        "shops-north-app",
        "shops-north-db",
        "shops-south",
        "shops-south-app",
        "shops-south-db",
    ];
    await_names(&site.admin, "bundles", &all);
    site.await_message(
        "shops-north-app",
        &["waits for bundle shops-north-db, which is NotReady, to import dbHost, dbPassword"],
    );
    await_names(north, "secrets", &["db"]);
    site.run_pods(north, "shops-north");
    site.run_pods(south, "shops-south");

    let mut passwords = Vec::new();
    for (shop, title) in shops.iter().zip(["North", "A shop"]) {
        let (password, host) =
            (shop.get("secret db").unwrap()["data"]["password"].take(), shop.get("service db").unwrap());
        let [host, title] =
            [host["spec"]["clusterIP"].as_str().unwrap(), title].map(|text| BASE64_STANDARD.encode(text));
        assert_eq!(
            shop.get("secret app").unwrap()["data"],
            json!({"PGHOST": host, "PGPASSWORD": password, "TITLE": title})
        );
        passwords
            .push(String::from_utf8(BASE64_STANDARD.decode(password.as_str().unwrap()).unwrap()).unwrap());
    }
    assert_ne!(passwords[0], passwords[1]);
    let address = |name: &str| north.get(&format!("service {name}")).unwrap()["spec"]["clusterIP"].take();
    site.await_status(
        "shops-north-db",
        "/exports",
        json!([{"name": "host", "value": address("db")}, {"name": "password", "secret": true}]),
    );
    site.await_status("shops-north", "/exports/0/value", address("app"));
    explain(&site, address("db").as_str().unwrap());

    // Alone, also after a restart, which by itself changes nothing.
    site.upstream.process.kill();
    let (before, pods) =
        (versions(south), north.get("deployment app").unwrap()["metadata"]["generation"].take());
    set_password(north, "the-second-password");
    await_password(north, "the-second-password");
    await_field(north, "deployment app", "/metadata/generation", pods.as_i64().unwrap() + 1);
    site.agent.kill();
    set_password(north, "the-third-password");
    site.restart_agent("");
    await_password(north, "the-third-password");

    set_password(north, "too-short");
    site.upstream.restart("").unwrap();
    let why = "import dbPassword, from export password of bundle shops-north-db: the value breaks the rule minLength: 12";
    site.await_message("shops-north-app", &["ErrApplied", why]);
    north.run("delete secret app").unwrap();
    await_password(north, "the-third-password");
    set_password(north, "the-fourth-password");
    await_password(north, "the-fourth-password");
    site.run_pods(north, "shops-north-app");
    assert_eq!(versions(south), before);

    passwords.extend(
        ["the-second-password", "the-third-password", "too-short", "the-fourth-password"].map(String::from),
    );
    let seen = [
        site.admin.run("get bundles,bundledeployments,events -A -o json").unwrap(),
        site.agent.log(),
        site.upstream.process.log(),
    ]
    .concat();
    assert_eq!(
        passwords.iter().find(|it| seen.contains(*it) || seen.contains(&BASE64_STANDARD.encode(it))),
        None
    );
    site.admin.run("delete bundles --all").unwrap();
    await_names(&site.admin, "bundledeployments -A", &[]);
    await_names(north, "secrets,services,deployments", &[]);
}

fn explain(site: &Site, host: &str) {
    let cluster = site.admin.run("get clusters -o jsonpath={..metadata.name}").unwrap();
    let (question, value) = (format!("explain shops-north-app {cluster}"), format!("= \"{host}\""));
    let wiring =
        ["import dbHost from export host of bundle shops-north-db", "to the Helm value database.host"];
    let others = ["an installation of shops-north, from ../app", "it is secret", &value, "= \"North\""];
    site.await_answer(&question, &[&wiring[..], &others].concat());
    site.await_answer(
        "explain shops-north-db",
        &[
            "export password from .data.password of Secret db",
            "to import dbPassword of bundle shops-north-app",
        ],
    );

    let viewer = site.issue("viewer", "--role viewer --all-namespaces");
    let seen = site.pinnace_as(&viewer, &question).ok().unwrap()
        + &viewer.run("get bundles,bundledeployments -A -o json").unwrap();
    assert_has(&squeezed(&seen), &wiring);
    assert!(![host, "North", "A shop"].iter().any(|value| seen.contains(value)), "{seen}");
}

#[test]
fn manifests_follow_an_export_and_its_removal_waits_for_them() {
    let site = Site::new();
    let await_port = |port: &str| await_field(&site.edge, "configmap shop", "/data/key", port);
    site.deploy("db", PRODUCER, &config_map("db", "5432"));
    site.deploy("shop", IMPORT, &config_map("shop", ""));
    await_port("5432");
    site.prove_repair("shop");

    // An edit that is repaired is no new value.
    let version = || site.edge.get("configmap shop").unwrap()["metadata"]["resourceVersion"].take();
    let before = version();
    site.prove_repair("db");
    site.deploy("db", &format!("{PRODUCER}forceSyncGeneration: 1"), &config_map("db", "5432"));
    assert_eq!(version(), before);

    site.publish("db", PRODUCER, &config_map("db", "0"));
    site.await_message("db", &["NotReady", "export port", "breaks the rule minimum: 1"]);
    site.await_message(
        "shop",
        &["ErrApplied", "import port, from export port of bundle db: the value breaks the rule minimum: 1"],
    );
    let without = site.directory(&[
        ("fleet.yaml", &format!("defaultNamespace: {}", site.id)),
        ("a.yaml", &config_map("db", "1")),
    ]);
    assert_has(
        &site.upstream.apply("db", &without, "--all-clusters").unwrap().stderr,
        &["bundle shop stays as it is deployed"],
    );
    site.await_message("shop", &["has no such export on this cluster"]);
    await_port("5432");
    site.publish("db", PRODUCER, &config_map("db", "6000"));
    await_port("6000");
    site.await_ready("shop");

    site.admin.run("delete bundle db --wait=false").unwrap();
    site.await_status("db", "/waiting", "its removal waits for the bundles that import from it: shop");
    site.prove_repair("db");

    // Its successor takes its objects over, and the importer's move lets it go.
    let uid = site.edge.get("configmap db").unwrap()["metadata"]["uid"].take();
    site.publish("store", PRODUCER, &config_map("db", "7000"));
    site.publish("shop", &IMPORT.replace("bundle: db", "bundle: store"), &config_map("shop", ""));
    await_port("7000");
    await_names(&site.admin, "bundledeployments -A", &["shop", "store"]);
    assert_eq!(site.edge.get("configmap db").unwrap()["metadata"]["uid"], uid);
    site.admin.run("delete bundle store --wait=false").unwrap();
    site.remove("shop");
    await_names(&site.edge, "configmaps", &["kube-root-ca.crt"]);
}

#[test]
fn a_deployed_importer_follows_while_it_is_paused_or_its_next_version_is_stuck() {
    let site = Site::new();
    let follows = |port: &str| {
        site.deploy("db", PRODUCER, &config_map("db", port));
        await_field(&site.edge, "configmap shop", "/data/key", port);
    };
    site.deploy("db", PRODUCER, &config_map("db", "1"));
    site.deploy("shop", IMPORT, &config_map("shop", ""));
    let next = format!("{}\n---\n{}", config_map("shop", ""), config_map("new", "1"));
    site.publish("shop", &format!("{IMPORT}paused: true"), &next);
    follows("2");
    site.publish("shop", &format!("{IMPORT}dependsOn: [{{name: late}}]"), &next);
    site.await_message("shop", &["Pending", "bundle late"]);
    follows("3");
    follows("4");
    await_names(&site.edge, "configmaps", &["db", "kube-root-ca.crt", "shop"]);
    site.deploy("late", "", &config_map("late", "1"));
    site.await_ready("shop");
    await_names(&site.edge, "configmaps", &["db", "kube-root-ca.crt", "late", "new", "shop"]);
    follows("5");
}

#[test]
fn a_rotated_value_outlasts_a_rename_and_a_producer_that_is_down_after_a_restart_holds_up_no_other() {
    let mut site = Site::new();
    let rotating = format!(
        "{PRODUCER}diff: {{comparePatches: [{{kind: ConfigMap, name: db, jsonPointers: [/data/key]}}]}}"
    );
    let importer = |producer: &str| {
        let other =
            "- {name: other, from: {bundle: web, export: name}, to: {kind: ConfigMap, field: data.other}}";
        IMPORT.replace("bundle: db", &format!("bundle: {producer}")) + other
    };
    site.deploy("db", &rotating, &config_map("db", "1"));
    site.deploy(
        "web",
        "exports: [{name: name, from: {kind: Deployment, jsonPath: .metadata.name}}]",
        &workload("web", "", ""),
    );
    site.run_pods(&site.edge, "web");
    site.deploy("shop", &importer("db"), &config_map("shop", ""));

    site.edge.run("delete pods --all").unwrap();
    site.await_status("web", "/display/state", "NotReady");
    site.agent.kill();
    site.edge.run(r#"patch configmap db -p {"data":{"key":"2"}}"#).unwrap();
    site.restart_agent("");
    await_field(&site.edge, "configmap shop", "/data", json!({"key": "2", "other": "web"}));

    site.run_pods(&site.edge, "web");
    site.admin.run("delete bundle db --wait=false").unwrap();
    site.deploy("store", &rotating, &config_map("db", "1"));
    site.publish("shop", &importer("store"), &config_map("shop", ""));
    await_names(&site.admin, "bundledeployments -A", &["shop", "store", "web"]);
    site.await_status("store", "/exports/0/value", 2);
}

#[test]
fn no_slip_in_a_repository_removes_an_installation_or_ships_a_blueprint_or_half_a_change() {
    let (hub, forge) = (Hub::new(""), Forge::start());
    let _box = hub.caller("box", json!({}));
    let (db, shop) =
        (format!("blueprint: true\n{PRODUCER}"), IMPORT.replace("  from: {bundle: db, export: port}\n", ""));
    let parent = "installations:
- {name: db, blueprint: ../db}
- {name: shop, blueprint: ../shop, bindings: {port: {installation: db, export: port}}}
";
    let good = [
        ("site/fleet.yaml", parent),
        ("db/fleet.yaml", &db),
        ("shop/fleet.yaml", &shop),
        ("other/fleet.yaml", ""),
    ];
    let objects = ["db", "shop", "other"].map(|name| (format!("{name}/a.yaml"), config_map(name, "1")));
    forge.push(&[&good[..], &objects.each_ref().map(|(path, text)| (path.as_str(), text.as_str()))].concat());
    forge.follow(&hub.admin, "git", json!({}));
    await_names(&hub.admin, "bundles", &["git-other", "git-site-db", "git-site-shop"]);
    let stored = || {
        hub.admin
            .run("get bundles -o jsonpath={..metadata.name}{..metadata.generation}{..deletionTimestamp}")
            .unwrap()
    };
    let before = stored();
    for (file, text, why) in [
        (
            "site/fleet.yaml",
            parent.replace("installations:", "installation:"),
            "did you mean \"installations\"?",
        ),
        (
            "site/fleet.yaml",
            format!("{parent}imports: [{{name: title, default: a}}]"),
            "which removes bundle git-site-db",
        ),
        ("db/fleet.yaml", PRODUCER.into(), "set blueprint: true"),
        ("db/fleet.yaml", db.replace("name: port", "name: door"), "has no export port, only door"),
    ] {
        forge.push(&[&good[..], &[(file, text.as_str())]].concat());
        await_repo(&hub.admin, "git", "ReadFailed", &[why]);
        assert_eq!(stored(), before, "{why}");
    }
}

#[test]
fn a_kustomization_takes_defaults_and_template_values_and_no_secret_shows_by_another_way() {
    let site = Site::new();
    let imports = "imports:
- {name: url, from: {bundle: db, export: url}, default: none, to: {kind: ConfigMap, name: '*-shop', field: data.key}}
- {name: tills, from: {templateValue: site.tills}, schema: {type: integer}, to: {kind: ConfigMap, field: metadata.labels.tills}}
correctDrift: {enabled: false}";
    let files = [
        ("kustomization.yaml", "{namePrefix: my-, resources: [a.yaml]}"),
        ("a.yaml", &config_map("shop", "")),
    ];
    site.publish_files("shop", imports, &files);
    site.await_message("shop", &["import tills: it has no default", "templateValues, at site.tills"]);
    let cluster = site.admin.run("get clusters -o name").unwrap();
    site.admin
        .run(&format!(
            "patch {} --type merge -p {}",
            cluster.trim(),
            json!({"spec": {"templateValues": {"site": {"tills": 4}}}})
        ))
        .unwrap();
    assert_eq!(
        await_field(&site.edge, "configmap my-shop", "/data/key", "none")["metadata"]["labels"]["tills"],
        "4"
    );

    let exports = "exports:
- {name: url, from: {kind: ConfigMap, jsonPath: .data.key}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter22}}";
    let url = "db://me:hunter22@${host}";
    site.publish_files("db", exports, &[("a.yaml", &config_map("db", url)), ("b.yaml", secret)]);
    await_field(&site.edge, "configmap my-shop", "/data/key", url);
    site.await_status("db", "/exports/0", json!({"name": "url", "secret": true}));
    site.edge.run(r#"patch configmap my-shop -p {"data":{"key":"edited"}}"#).unwrap();
    site.await_status("shop", "/display/state", "Modified");
    assert!(!site.admin.run("get bundledeployments -A -o json").unwrap().contains("hunter22"));
}

#[test]
fn mistakes_are_refused_by_apply_diff_and_a_sync_before_anything_ships() {
    let (hub, forge) = (Hub::new(""), Forge::start());
    let _box = hub.caller("box", json!({}));
    let (db, shop) = (config_map("db", "1"), config_map("shop", ""));
    let attempt = |name: &str, fleet: &str, object: &str, expected: &str| {
        let directory = hub.directory(&[("fleet.yaml", fleet), ("a.yaml", object)]);
        assert_has(&refused(hub.upstream.apply(name, &directory, "--all-clusters")), &[expected]);
        let diff = hub.pinnace(&format!("diff {name} {} --all-clusters", directory.display()));
        assert!(diff.code == Some(2) && diff.stderr.contains(expected), "{diff:?}");
    };
    attempt("shop", IMPORT, &shop, "import port: there is no bundle db");
    hub.send("db", "--all-clusters", &[("fleet.yaml", PRODUCER), ("a.yaml", &db)]);
    attempt("shop", &IMPORT.replace("export: port", "export: host"), &shop, "bundle db has no export host");
    attempt(
        "shop",
        &IMPORT.replace("maximum: 9999", "type: string"),
        &shop,
        "is of type integer, and the import takes string",
    );
    await_names(&hub.admin, "bundles", &["db"]);
    hub.send(
        "shop",
        "--all-clusters",
        &[("fleet.yaml", &format!("{IMPORT}{}", PRODUCER.replace("db", "shop"))), ("a.yaml", &shop)],
    );
    let back = "imports: [{name: back, from: {bundle: shop, export: port}}]\n";
    attempt("db", &format!("{back}{PRODUCER}"), &db, "cycle: db -> shop -> db");
    let unbound = IMPORT.replace("  from: {bundle: db, export: port}\n", "");
    attempt("shop", &unbound, &shop, "import port is unbound");
    let written = resource("Bundle", "loose", json!({}), json!({"imports": [{"name": "a"}]}));
    assert_has(&refused(hub.admin.attempt("apply -f -", &written)), &["a is unbound"]);

    forge.push(&[
        ("db/fleet.yaml", PRODUCER),
        ("db/a.yaml", &db),
        ("shop/fleet.yaml", IMPORT),
        ("shop/a.yaml", &shop),
    ]);
    forge.follow(&hub.admin, "git", json!({}));
    let good =
        await_field(&hub.admin, "bundle git-shop", "/spec/imports/0/from/bundle", "git-db")["spec"].take();
    for (file, text, why) in [
        (
            "shop/fleet.yaml",
            &*IMPORT.replace("export: port", "export: host"),
            "shop: import port: bundle git-db has no export host",
        ),
        ("shop/fleet.yaml", &unbound, "import port is unbound"),
        ("db/fleet.yaml", "exports: 1", "db/fleet.yaml:1"),
    ] {
        forge.push(&[("shop/fleet.yaml", IMPORT), (file, text)]);
        await_repo(&hub.admin, "git", "ReadFailed", &[why]);
        let stored = hub.admin.get("bundle git-shop").unwrap();
        assert_eq!((&stored["spec"], &stored["metadata"]["deletionTimestamp"]), (&good, &Value::Null));
    }
}

#[test]
fn render_takes_imports_as_flags() {
    let render = |arguments: &str| {
        crate::charts::pinnace(&repository().join("examples/blueprints"), &format!("render {arguments}"), "")
    };
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let app =
        render("app --import title=Mine --import dbHost=10.0.0.1 --import dbPassword=123456789012").unwrap();
    assert_eq!(app.stderr, "");
    assert_has(&app.stdout, &[&encoded("Mine"), &encoded("10.0.0.1"), &encoded("123456789012")]);
    let whole = render("--name s --import s-south-app/dbHost=southern").unwrap();
    assert_has(
        &whole.stdout,
        &["# bundle s-north-db", &encoded("North"), &encoded("import-dbhost"), &encoded("southern")],
    );
    assert_has(&whole.stderr, &["--import dbPassword=VALUE"]);
    assert_has(&refused(render("app --import dbPassword=short")), &["import dbPassword", "minLength: 12"]);
    assert_has(&refused(render("stack --import titel=a")), &["there is no import titel"]);
}
