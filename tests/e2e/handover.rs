//! Objects that pass from one bundle to another, and versions that would take too much away.

use crate::fixture::*;

/// rancher/fleet#719
#[test]
fn a_bundle_whose_path_changes_keeps_its_objects_and_its_passwords_and_runs_no_hook() {
    let (link, site) = crate::link::Link::with_site("", "");
    let apply = |paths: &[&str]| {
        let directory = site.directory(&[]);
        for path in paths {
            let fleet = format!(
                "defaultNamespace: {}\nhelm: {{releaseName: shop, valuesFrom: [{{configMapKeyRef: {{name: values}}}}]}}",
                site.id
            );
            write_files(
                &directory.join(path),
                &[SHOP, &[("fleet.yaml", &fleet), ("large.txt", &noise("large", 100_000))]].concat(),
            );
        }
        site.upstream.apply("repo", &directory, "--all-clusters").unwrap().ok().unwrap();
    };
    let settle = |name: &str| {
        await_names(&site.admin, "bundledeployments -A", &[name]);
        site.await_ready(name);
        await_field(&site.edge, "deployment web", "/metadata/labels/pinnace~1deployment", name);
    };
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    site.edge.run(r#"create configmap values --from-literal=values.yaml={"word":"v1"}"#).unwrap();
    apply(&["old"]);
    settle("repo-old");
    let before = (site.identities(), site.password(), site.hook_runs());
    for path in ["new", "old"] {
        let cost = link.cost(|| {
            apply(&[path]);
            settle(&format!("repo-{path}"));
        });
        assert!(cost < 20_000, "the files were sent again: {cost}");
    }
    assert!(!site.agent.log().contains("ERROR"), "{}", site.agent.log());

    // With the addition first.
    apply(&["old", "third"]);
    site.await_message("repo-third", &["both declare it"]);
    apply(&["third"]);
    settle("repo-third");
    assert_eq!((site.identities(), site.password(), site.hook_runs()), before);
    assert!(!site.writes().iter().any(|write| write.starts_with("delete") && !write.contains("-agent/")));
}

#[test]
fn a_new_name_undoes_no_fix_that_is_held() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.edge.run(r#"patch configmap a -p {"metadata":{"annotations":{"pinnace/hold":"true"}},"data":{"key":"fixed"}}"#).unwrap();
    site.publish("app", "name: new", &config_map("a", "1"));
    await_names(&site.admin, "bundledeployments -A", &["new"]);
    site.await_status("new", "/display/state", "Modified");
    await_field(&site.edge, "configmap a", "/data/key", "fixed");
    site.edge.run("annotate configmap a pinnace/hold-").unwrap();
    await_field(&site.edge, "configmap a", "/data/key", "1");
    site.remove("new");
    await_names(&site.edge, "configmap a", &[]);
}

#[test]
fn a_new_name_that_cannot_be_deployed_yet_holds_the_old_names_removal_back() {
    let mut site = Site::new();
    site.deploy("old", "", &config_map("a", "1"));
    let uid = site.edge.get("configmap a").unwrap()["metadata"]["uid"].take();
    site.agent.kill();
    site.publish("new", "dependsOn: [{name: base}]", &config_map("a", "1"));
    site.await_message("new", &["WaitApplied"]);
    site.admin.run("delete bundle old").unwrap();
    site.restart_agent("");
    site.agent.await_log("bundle new has the same files and is not rendered yet").unwrap();
    site.deploy("base", "", &config_map("b", "1"));
    await_names(&site.admin, "bundledeployments -A", &["base", "new"]);
    assert_eq!(
        await_field(&site.edge, "configmap a", "/metadata/labels/pinnace~1deployment", "new")["metadata"]["uid"],
        uid
    );
}

/// rancher/fleet#1650
#[test]
fn a_version_that_renders_none_of_ten_objects_leaves_them() {
    let site = Site::new();
    let template =
        format!("{{{{ range until (int .Values.count) }}}}\n{}{{{{ end }}}}", config_map("n{{ . }}", "1"));
    let files = [SHOP[0], ("templates/all.yaml", &template)];
    site.publish_files("app", "helm: {values: {count: 10}}", &files);
    site.await_ready("app");
    site.publish_files("app", "helm: {values: {count: 0}}", &files);
    site.await_message("app", &["ErrApplied", "no objects", "(10)"]);
    site.prove_repair("n9");
    assert_eq!(site.edge.run("get configmaps -l pinnace/agent -o name").unwrap().lines().count(), 10);
}

/// rancher/fleet#1978
#[test]
fn a_crd_from_templates_and_a_resource_made_by_hand_outlast_a_removal_and_a_move_to_crds() {
    let site = Site::new();
    let group = format!("{}.example.com", site.id);
    let deploy = |folder: &str| {
        site.publish_files(
            "app",
            "",
            &[
                SHOP[0],
                ("templates/a.yaml", &config_map("a", "1")),
                (&format!("{folder}/crd.yaml"), &widget_crd(&group)),
            ],
        );
        site.await_ready("app");
    };
    deploy("templates");
    site.edge.apply(&widget(&group, "by-hand", "{}")).unwrap();
    let uid = site.edge.get(&format!("widgets.{group} by-hand")).unwrap()["metadata"]["uid"].take();
    site.remove("app");
    deploy("templates");
    deploy("crds");
    site.remove("app");
    await_field(&site.edge, &format!("widgets.{group} by-hand"), "/metadata/uid", uid);
    assert!(!site.writes().iter().any(|write| write.starts_with("delete") && write.contains("widgets")));
}
