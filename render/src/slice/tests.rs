use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{Release, Renderer};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");

fn used(files: &[(&str, &str)], options: Value) -> Vec<String> {
    let targets = json!([
        {"kustomize": {"dir": "overlays/prod"}},
        {"kustomize": {"dir": "overlays/lab"}, "helm": {"valuesFiles": ["lab.yaml"]}},
        {"kustomize": {"dir": "base"}, "helm": {"chart": "edge"}},
        {"yaml": {"overlays": ["test"]}},
    ]);
    let spec = from_value(json!({"targets": targets})).unwrap();
    let files = tree::of(files);
    used_files(&files, &from_value(options).unwrap(), &spec).into_iter().map(String::from).collect()
}

#[test]
fn raw_manifests_come_with_their_own_overlays_alone() {
    let names = [
        "README.md",
        "a.yaml",
        "chart/Chart.yaml",
        "nested/a.yaml",
        "nested/fleet.yaml",
        "overlays/prod/a_patch.yaml",
        "overlays/production/secret.yaml",
    ];

    let files = names.map(|name| (name, ""));

    assert_eq!(used(&files, json!({})), ["a.yaml"]);
    assert_eq!(
        used(&files, json!({"yaml": {"overlays": ["prod"]}})),
        ["a.yaml", "overlays/prod/a_patch.yaml"]
    );
}

#[test]
fn a_kustomization_comes_with_what_it_reaches() {
    let files = [
        ("base/a.yaml", ""),
        ("base/kustomization.yml", "resources: [a.yaml]"),
        ("base/unlisted.yaml", ""),
        ("lab/kustomization.yaml", "resources: [../base, secret.yaml]"),
        ("lab/secret.yaml", ""),
        ("prod/key.env", ""),
        ("prod/kustomization.yaml", "{resources: [../base, .], secretGenerator: [{envs: [key.env]}]}"),
    ];

    assert_eq!(
        used(&files, json!({"kustomize": {"dir": "./prod/"}})),
        ["base/a.yaml", "base/kustomization.yml", "prod/key.env", "prod/kustomization.yaml"]
    );
}

/// What a chart at the root gets on the site `prod`, without its sources and the files of that site's kustomization.
fn chart_data(action: &str, helm: Value, more: &[(&str, &str)]) -> Vec<String> {
    let template = format!("{{{{ {action} }}}}");
    let always = [
        CHART,
        ("base/kustomization.yaml", ""),
        ("overlays/prod/kustomization.yaml", "resources: [../../base]"),
        ("templates/a.yaml", &template),
    ];
    let for_others = [
        ("edge/Chart.yaml", ""),
        ("lab.yaml", ""),
        ("nested/fleet.yaml", ""),
        ("overlays/lab/db.conf", ""),
        ("overlays/lab/kustomization.yaml", "resources: [../../base, ../../secrets/lab.yaml]"),
        ("overlays/test/a.yaml", ""),
        ("secrets/lab.yaml", ""),
    ];

    let options = json!({"kustomize": {"dir": "overlays/prod"}, "helm": helm});
    let mut used = used(&[&always[..], &for_others, more].concat(), options);
    used.retain(|name| always.iter().all(|(other, _)| name != other));
    used
}

#[test]
fn a_chart_gets_all_that_no_other_target_selects_however_it_builds_its_paths() {
    let names = [
        "app.conf",
        "base/app.conf",
        "config/app.conf",
        "config/kustomization.yaml",
        "overlays/prod/app.conf",
        "overlays/unused/app.conf",
        "tool/Chart.yaml",
    ];

    for action in [
        r#".Files.Get (printf "%s/app.conf" .Values.d)"#,
        r#".Files.Get (printf "overlays/%s/db.conf" .Values.site)"#,
        r#".Files.Get (print "overlays/" .Values.site "/db.conf")"#,
        r#".Files.Get (list "overlays" .Values.site "app.conf" | join "/")"#,
        r#".Files.Glob (printf "%s/*" .Values.d)"#,
        r#".Files.Glob "*.conf""#,
        r#".Files.Glob "{files,conf}/*.yaml""#,
    ] {
        assert_eq!(chart_data(action, json!({}), &names.map(|name| (name, ""))), names, "{action}");
    }
}

#[test]
fn a_chart_gets_what_it_spells_out_of_another_targets_files() {
    for (action, expected) in [
        (r#".Files.Get "lab.yaml""#, &["lab.yaml"][..]),
        (r#".Files.Get "secrets/lab.yaml""#, &["secrets/lab.yaml"]),
        (r#".Files.Get (printf "overlays/test/%s" .Values.name)"#, &["overlays/test/a.yaml"]),
        (r#".Files.Glob "**.conf""#, &["overlays/lab/db.conf"]),
    ] {
        assert_eq!(chart_data(action, json!({}), &[]), expected, "{action}");
    }

    let helm = json!({"values": {"file": "overlays/lab/db.conf", "site": "edge"}});
    assert_eq!(chart_data(".Files.Get .Values.file", helm, &[]), ["overlays/lab/db.conf"]);
}

#[test]
fn another_targets_plugins_withhold_only_what_they_name() {
    let files = [("app.conf", ""), ("kustomization.yaml", "transformers: [built]")];

    assert_eq!(chart_data(".Files.Get .Values.a", json!({}), &files), ["app.conf"]);
}

#[test]
fn tpl_brings_data_only_if_a_value_may_read_it() {
    let data = |action: &str, helm: Value| chart_data(action, helm, &[("app.conf", "")]);
    let from_the_cluster = json!({"valuesFrom": [{"secretKeyRef": {"name": "a"}}]});

    assert_eq!(data(".Values.a", from_the_cluster.clone()), [""; 0]);
    assert_eq!(data("tpl .Values.a .", json!({"values": {"a": "{{ .Release.Name }}"}})), [""; 0]);

    for helm in [
        from_the_cluster,
        json!({"values": {"a": "{{ .Files.Get .Values.b }}"}}),
        json!({"values": {"a": "${ .ClusterValues.a }"}}),
    ] {
        assert_eq!(data("tpl .Values.a .", helm), ["app.conf"]);
    }
}

#[test]
fn what_helmignore_excludes_is_withheld_unless_the_chart_names_it() {
    let files = [
        (".helmignore", "# keys\r\nkeys/\r\n*.bak\n/top.txt\noverlays/\n"),
        ("a/keys", ""),
        ("a/old.bak", ""),
        ("a/top.txt", ""),
        ("keys/lab.txt", ""),
        ("overlays/prod/app.conf", ""),
        ("top.txt", ""),
    ];
    let data = |action: &str| chart_data(action, json!({}), &files);

    assert_eq!(data(".Files.Get .Values.a"), ["a/keys", "a/top.txt", "overlays/prod/app.conf"]);
    assert!(data(r#".Files.Get (printf "keys/%s.txt" .Values.a)"#).contains(&"keys/lab.txt".into()));
}

#[test]
fn a_chart_keeps_its_data_inside_a_folder_that_another_target_selects() {
    let files = [
        ("overlays/lab/app/Chart.yaml", ""),
        ("overlays/lab/app/a.conf", ""),
        ("overlays/lab/app/templates/a.yaml", "{{ .Files.Get .Values.a }}"),
    ];

    assert_eq!(used(&files, json!({"helm": {"chart": "overlays/lab/app"}})), files.map(|(name, _)| name));
}

fn any_file() -> impl Strategy<Value = (String, String)> {
    let name = "(overlays/[xy]/){0,2}(sub/|sub/deep/)?([ab](_patch)?\\.(yaml|YML|txt)|fleet\\.yaml)";
    (name, 0..8).prop_map(|(name, number)| {
        let content = match number {
            0 => String::new(),
            _ if name.contains("_patch.") => format!("data: {{k{number}: v}}"),
            _ => format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: n{number}}}}}"),
        };
        (name, content)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn a_slice_of_raw_manifests_renders_as_the_whole_does(
        files in prop::collection::vec(any_file(), 0..12),
        overlays in prop::collection::vec("[xyz]", 0..3),
    ) {
        let options: DeploymentOptions = from_value(json!({"yaml": {"overlays": overlays}})).unwrap();
        let whole: Tree = files.into_iter().map(|(name, content)| (name, content.into())).collect();
        let names = used_files(&whole, &options, &BundleSpec::default());
        let mut slice = whole.clone();
        slice.retain(|name, _| names.contains(name.as_str()));

        let render = |files: &Tree| {
            let renderer = Renderer::new(files.clone(), options.clone())?;
            renderer.render(&Release::offline("app"), Vec::new()).map(|render| (render.objects, render.skipped))
        };
        prop_assert_eq!(render(&slice), render(&whole));
    }
}
