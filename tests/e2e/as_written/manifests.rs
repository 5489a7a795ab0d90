//! No document, field or label is dropped on its way to a cluster, and no ciphertext gets there.

use super::{bundle, render, render_bundle};
use crate::charts::*;
use crate::fixture::*;

const CIPHERTEXT: &str = "ENC[AES256_GCM,data:p673w==,iv:YY=,tag:UQ=,type:str]";
const RESTRICTED: &str = "namespaceLabels: {pod-security.kubernetes.io/enforce: restricted}";

fn sops_secret() -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData:\n  password: {CIPHERTEXT}\n\
         sops:\n  mac: {CIPHERTEXT}\n  version: 3.9.0\n"
    )
}

#[test]
fn ciphertext_is_refused_in_every_style_before_it_is_sent() {
    let hub = Hub::new("");
    let secret = sops_secret();

    for files in [
        vec![("db.yaml", secret.as_str())],
        vec![("fleet.yaml", "yaml: {overlays: [x]}"), ("overlays/x/db.yaml", &secret)],
        vec![("kustomization.yaml", "resources: [db.yaml]"), ("db.yaml", &secret)],
        vec![CHART, ("templates/db.yaml", &secret)],
    ] {
        let applied = hub.upstream.apply("app", &hub.directory(&files), "--all-clusters");
        for error in [refused(applied), refused(render(&files, ""))] {
            assert_has(&error, &["db.yaml:1", "encrypted"]);
            assert!(!error.contains("p673w"), "{error}");
        }
    }
}

#[test]
fn ciphertext_is_refused_in_what_a_tool_makes() {
    let template = r#"{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {key: {{ .Files.Get "key" | b64enc }} } }"#;
    let generator = "secretGenerator: [{name: db, envs: [db.env]}]";

    for files in [
        vec![CHART, ("templates/db.yaml", template), ("key", CIPHERTEXT)],
        vec![("kustomization.yaml", generator), ("db.env", &format!("key={CIPHERTEXT}"))],
    ] {
        assert_has(&refused(render_bundle(json!({}), &files)), &["data.key is encrypted"]);
    }
}

#[test]
fn a_pod_security_label_is_set_before_the_objects_and_never_loosens_anothers() {
    let site = Site::new();
    let namespace = format!("namespace {}", site.id);
    let label = "/metadata/labels/pod-security.kubernetes.io~1enforce";
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: app}]}}";

    site.publish("app", RESTRICTED, pod);
    site.await_message("app", &["violates PodSecurity"]);
    await_field(&site.edge, &namespace, label, "restricted");

    site.deploy("other", &RESTRICTED.replace("restricted", "baseline"), &config_map("other", "1"));
    await_field(&site.edge, &namespace, label, "restricted");

    let fleet = format!("namespace: shop\n{}", RESTRICTED.replace("restricted", "privileged"));
    let confined = site.directory(&[("fleet.yaml", &fleet), ("a.yaml", &config_map("a", "1"))]);
    assert_has(
        &refused(site.upstream.apply("confined", &confined, "--all-clusters")),
        &["cannot be privileged"],
    );
}

#[test]
fn objects_do_not_deploy_where_their_pod_security_label_cannot_be_set() {
    let site = Site::new();
    site.deploy("first", "", &config_map("first", "1"));
    site.agent_state().run("create serviceaccount narrow").unwrap();
    let account = site.agent_state().get("serviceaccount narrow").unwrap()["metadata"]["namespace"].take();
    let account = format!("{}:narrow", account.as_str().unwrap());
    site.edge.run("create role maps --verb * --resource configmaps").unwrap();
    site.edge.run(&format!("create rolebinding maps --role maps --serviceaccount {account}")).unwrap();

    site.publish("app", &format!("serviceAccount: narrow\n{RESTRICTED}"), &config_map("app", "1"));

    site.await_message("app", &["cannot set the pod-security labels"]);
    assert!(site.edge.get("configmap app").is_err());
}

#[test]
fn both_documents_of_a_patched_file_are_there_and_patched() {
    let base = config_map("one", "1") + &config_map("two", "2");
    let patch = config_map("two", "b") + &config_map("one", "a");
    let files = [
        ("fleet.yaml", "yaml: {overlays: [prod]}"),
        ("a.yaml", &base),
        ("overlays/prod/a_patch.yaml", &patch),
    ];

    let rendered = objects(render(&files, ""));

    assert_eq!(names(&rendered), ["one", "two"]);
    assert_eq!([&rendered[0]["data"]["key"], &rendered[1]["data"]["key"]], ["a", "b"]);
}

#[test]
fn a_kustomization_counts_by_each_of_its_names() {
    let listed = config_map("listed", "1");
    let unlisted = config_map("unlisted", "1");

    for name in ["kustomization.yml", "Kustomization"] {
        let mut files =
            vec![(name, "resources: [a.yaml]\nnamePrefix: x-"), ("a.yaml", &listed), ("b.yaml", &unlisted)];
        assert_eq!(names(&objects(render(&files, ""))), ["x-listed"]);

        let template = showing("1");
        files.extend([CHART, ("templates/a.yaml", &template)]);
        assert_eq!(names(&objects(render(&files, ""))), ["x-listed", "x-seen"]);
    }
}

#[test]
fn a_manifest_deploys_with_its_ending_in_upper_case() {
    let files = [("DB.YAML", config_map("db", "1"))];
    assert_eq!(names(&objects(render_bundle(json!({}), &[(files[0].0, &files[0].1)]))), ["db"]);
}

#[test]
fn a_slip_that_would_drop_a_document_or_a_field_is_refused() {
    let map = config_map("a", "1");
    let other = config_map("a", "2");
    let misspelt = map.replace("kind", "knid");
    let repeated = map.replace("data: {key", "data: {other: x}, data: {key");
    let base = [("base/kustomization.yaml", "resources: [a.yaml]"), ("base/a.yaml", map.as_str())];

    for (spec, files, expected) in [
        (json!({}), vec![("a.yaml", misspelt.as_str())], "a.yaml:2: document 1 has no kind"),
        (json!({}), vec![("a.yaml", &repeated)], r#"a.yaml:2: the key "data" is there twice"#),
        (json!({}), vec![("a.yaml", &map), ("b.yaml", &other)], "b.yaml:2: ConfigMap a is declared again"),
        (json!({"kustomize": {"dir": "overlays/prdo"}}), base.to_vec(), "overlays/prdo/kustomization.yaml"),
        (
            json!({}),
            vec![base[0], base[1], ("prod/kustomization.yaml", "resources: [../base]")],
            "prod/kustomization.yaml: nothing builds",
        ),
        (
            json!({}),
            vec![("kustomization.yaml", "resources: [a.yaml]\nresources: []"), ("a.yaml", &map)],
            r#"kustomization.yaml:2: the key "resources" is there twice"#,
        ),
        (
            json!({"kustomize": {"dir": "base"}, "yaml": {"overlays": ["x"]}}),
            vec![base[0], base[1], ("overlays/x/base/a_patch.yaml", "data: {key: '2'}")],
            "overlays/x: it has no effect",
        ),
    ] {
        assert_has(&refused(render_bundle(spec, &files)), &[expected]);
    }
}

#[test]
fn what_is_harmless_still_renders() {
    let map = config_map("a", "1");
    let twice = map.replace("name: a", "name: a, labels: {app: x, app: x}");
    let sloppy = map.replace("name: a", "name: a, labels: {app: x, app: z}");

    for files in [
        vec![("a.yaml", twice.as_str()), ("grafana.yaml", "{apiVersion: 1, datasources: []}")],
        vec![("a.yaml", &map), ("copy/a.yaml", &map)],
        vec![CHART, ("templates/a.yaml", &sloppy)],
    ] {
        assert_eq!(names(&objects(render(&files, ""))), ["a"]);
    }
}

#[test]
fn many_small_files_with_aliases_fail_one_bundle_and_not_the_agent() {
    let levels =
        (1..5).map(|level| format!("k{level}: &k{level} [{}]\n", format!("*k{},", level - 1).repeat(10)));
    let spec = format!("k0: &k0 {{a: b}}\n{}", String::from_iter(levels));
    let manifest = |index| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m{index}}}\n{spec}");
    let owned: Vec<_> = (0..40).map(|index| (format!("{index}.yaml"), manifest(index))).collect();
    let files: Vec<_> = owned.iter().map(|(name, content)| (name.as_str(), content.as_str())).collect();
    let site = Site::new();

    // Either side may be the one to refuse it.
    match site.admin.attempt("create -f -", &bundle("bomb", json!({}), &files)).unwrap().ok() {
        Ok(_) => drop(site.await_message("bomb", &["aliases expand to more than 32 MiB"])),
        Err(error) => assert_has(&error.to_string(), &["aliases expand"]),
    }

    site.deploy("other", "", &config_map("other", "1"));
}
