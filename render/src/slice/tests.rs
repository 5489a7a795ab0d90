use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{Release, Renderer};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");

fn used(files: &[(&str, &str)], options: Value) -> Vec<String> {
    let spec = from_value(json!({"targets": [{"helm": {"valuesFiles": ["lab.yaml"]}}]})).unwrap();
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

#[test]
fn a_chart_at_the_root_comes_without_what_is_for_other_sites() {
    let with = |template: &str| {
        let files = [
            CHART,
            ("app.conf", ""),
            ("lab.yaml", ""),
            ("overlays/lab/app.conf", ""),
            ("overlays/lab/secret.yaml", ""),
            ("sites/lab/kustomization.yaml", ""),
            ("templates/a.yaml", template),
        ];
        let mut used = used(&files, json!({"helm": {"values": {"env": "lab"}}}));
        used.retain(|name| name != "Chart.yaml" && name != "templates/a.yaml");
        used
    };

    assert_eq!(with("{{ .Values.env }}"), [""; 0]);
    assert_eq!(with(r#"{{ .Files.Get (printf "%s.conf" .Chart.Name) }} # overlays/lab"#), ["app.conf"]);
    assert_eq!(with(r#"{{ .Files.Get "lab.yaml" }}"#), ["app.conf", "lab.yaml"]);
    for action in [r#".Files.Glob "**.conf""#, r#".Files.Get (printf "overlays/%s/app.conf" .Values.env)"#] {
        assert_eq!(with(&format!("{{{{ {action} }}}}")), ["app.conf", "overlays/lab/app.conf"]);
    }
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
