//! The files that a site is served render as the whole bundle does, with the real Helm and Kustomize.

use pinnace_render::slice::used_files;

use super::render_bundle;
use crate::charts::*;
use crate::fixture::*;

/// Each part is there or not. A site's own files have its name in their content.
fn parts(site: &str) -> Vec<(&'static str, Vec<(String, String)>)> {
    let file = |name: &str, content: &str| (format!("sites/{site}/{name}"), content.replace("SITE", site));
    let plugin = |path: &str| {
        format!("{{apiVersion: builtin, kind: PatchTransformer, metadata: {{name: {path}}}, path: {path}}}")
    };
    let patch = |key: &str| config_map("base", "only-SITE").replace("key", key);
    let replacement = "{source: {name: base, fieldPath: data.key}, targets: [{select: {name: base}, \
        fieldPaths: [data.only-SITE], options: {create: true}}]}";

    vec![
        ("components: [../../parts/label]", vec![]),
        ("patches: [{path: patches/a.yaml}]", vec![file("patches/a.yaml", &patch("a"))]),
        ("patchesStrategicMerge: [b.yaml]", vec![file("b.yaml", &patch("b"))]),
        ("replacements: [{path: replace.yaml}]", vec![file("replace.yaml", replacement)]),
        (
            "secretGenerator: [{name: s, envs: [key.env], files: [named=tls.key, more/ca.crt]}]",
            vec![
                file("key.env", "KEY=only-SITE"),
                file("tls.key", "only-SITE"),
                file("more/ca.crt", "only-SITE"),
            ],
        ),
        (
            "transformers: [plugin.yaml, built]",
            vec![
                file("plugin.yaml", &plugin("c.yaml")),
                file("c.yaml", &patch("c")),
                file("built/kustomization.yaml", "resources: [p.yaml]"),
                file("built/p.yaml", &plugin("d.yaml")),
                file("d.yaml", &patch("d")),
            ],
        ),
    ]
}

fn repository(chosen: u32) -> Vec<(String, String)> {
    let reading = showing(
        r#"{{ .Files.Get "app.conf" }} {{ range $name, $_ := .Files.Glob "conf/*" }}{{ $name }}{{ end }}"#,
    );
    let shared = [
        ("base/kustomization.yml", "resources: [a.yaml]"),
        ("base/a.yaml", &config_map("base", "1")),
        (
            "parts/label/Kustomization",
            "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, namePrefix: x-}",
        ),
        ("app.conf", "shared"),
        ("conf/one", "1"),
        ("templates/a.yaml", &reading),
    ];
    let mut files: Vec<_> =
        shared.iter().map(|(name, content)| (name.to_string(), content.to_string())).collect();
    if chosen & 1 == 1 {
        files.push((CHART.0.into(), CHART.1.into()));
    }

    for site in ["prod", "lab"] {
        let mut kustomization = "resources: [../../base]\n".to_owned();
        for (place, (line, more)) in parts(site).into_iter().enumerate() {
            if chosen >> (place + 1) & 1 == 1 {
                kustomization += &format!("{line}\n");
                files.extend(more);
            }
        }
        files.extend([
            (format!("sites/{site}/kustomization.yaml"), format!("{kustomization}# only-{site}")),
            (format!("overlays/{site}/secret.yaml"), config_map("secret", &format!("only-{site}"))),
            (format!("own/{site}/Chart.yaml"), CHART.1.into()),
            (format!("own/{site}/site.conf"), format!("only-{site}")),
            (format!("own/{site}/templates/a.yaml"), showing(r#"{{ .Files.Get "site.conf" }}"#)),
        ]);
    }
    files
}

#[test]
fn a_sites_slice_renders_as_the_whole_does_and_holds_nothing_of_another_site() {
    let kustomize = json!({"kustomize": {"dir": "sites/prod"}});
    let chart = json!({"helm": {"chart": "own/prod"}});
    let both = json!({"helm": {"chart": "own/prod"}, "kustomize": {"dir": "sites/prod"}});
    let targets = json!([
        {"kustomize": {"dir": "sites/prod"}},
        {"kustomize": {"dir": "sites/lab"}},
        {"helm": {"chart": "own/prod"}},
        {"helm": {"chart": "own/lab"}},
        {"yaml": {"overlays": ["lab"]}},
    ]);
    let spec = serde_json::from_value(json!({"targets": targets})).unwrap();

    // A fixed walk through the 128 combinations, from the one that has everything.
    for chosen in (0..12).map(|step| (127 + step * 37) % 128) {
        let owned = repository(chosen);
        let whole: Vec<_> = owned.iter().map(|(name, content)| (name.as_str(), content.as_str())).collect();
        let tree =
            whole.iter().map(|(name, content)| (name.to_string(), content.as_bytes().into())).collect();
        let root_chart = Some(json!({})).filter(|_| chosen & 1 == 1);

        for options in [kustomize.clone(), chart.clone(), both.clone()].into_iter().chain(root_chart) {
            let used = used_files(&tree, &serde_json::from_value(options.clone()).unwrap(), &spec);
            let slice: Vec<_> = whole.iter().copied().filter(|(name, _)| used.contains(name)).collect();

            assert!(
                slice.iter().all(|(_, content)| !content.contains("only-lab")),
                "{chosen} {options}: {used:?}"
            );
            let rendered = objects(render_bundle(options.clone(), &slice));
            assert_eq!(rendered, objects(render_bundle(options.clone(), &whole)), "{chosen} {options}");
        }
    }
}
