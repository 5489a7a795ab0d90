//! What a cluster's facts become in a chart's values.

use super::{render, render_bundle};
use crate::charts::*;
use crate::fixture::*;

fn seen(output: anyhow::Result<Output>) -> Value {
    serde_json::from_str(objects(output)[0]["data"]["key"].as_str().unwrap()).unwrap()
}

#[test]
fn a_quoted_label_stays_text_and_a_bare_one_gives_a_number() {
    let fleet = r#"
helm:
  valuesFiles: [site.yaml]
  values:
    store: "${ .ClusterLabels.store }"
    size: ${ .ClusterLabels.size }
    text: ${ .ClusterLabels.size | quote }
    zone: ${ index .ClusterLabels "zone" | default "none" }
targetCustomizations:
- clusterSelector: {}
  helm:
    values:
      custom: '${ .ClusterLabels.store }'
"#;
    let template = showing("{{ toJson .Values }}");
    let files = [
        CHART,
        ("fleet.yaml", fleet),
        ("site.yaml", "filed: \"${ .ClusterLabels.store }\""),
        ("templates/a.yaml", &template),
    ];

    for store in ["0012", "1.10", "no"] {
        assert_eq!(
            seen(render(&files, &format!("-l store={store},size=3"))),
            json!({"store": store, "custom": store, "filed": store, "size": 3, "text": "3", "zone": "none"})
        );
    }
}

#[test]
fn a_bundle_that_has_lost_its_quotes_means_what_it_did() {
    let template = showing("{{ toJson .Values }}");
    let spec = json!({"helm": {"values": {"size": r#"${ "3" }"#}}});

    assert_eq!(seen(render_bundle(spec, &[CHART, ("templates/a.yaml", &template)])), json!({"size": 3}));
}

#[test]
fn a_missing_label_keeps_the_deployed_version_and_a_quoted_one_arrives_as_text() {
    let site = Site::start(Hub::new(""), shared_plane(), "--label store=0012");
    let template = showing("{{ .Values.host }}");
    site.publish_chart("app", "helm:\n  values:\n    host: '${ .ClusterLabels.store }'", &template, &[]);
    site.await_seen("0012");

    let options = "helm:\n  values:\n    host: db.${ index .ClusterLabels \"missing\" }.test";
    site.publish_chart("app", options, &template, &[]);

    site.await_message("app", &["helm.values.host: a value is missing"]);
    site.await_seen("0012");
}

#[test]
fn a_template_in_a_manifest_is_pointed_out_and_a_shells_variable_is_not() {
    let hub = Hub::new("");
    hub.admin.apply(&resource("Cluster", "a", json!({}), json!({}))).unwrap();
    let files = [
        ("a.yaml", config_map("a", "${ .ClusterValues.store }")),
        ("b.yaml", config_map("b", "echo ${HOME}")),
    ];
    let directory = hub.directory(&files.each_ref().map(|(name, text)| (*name, text.as_str())));

    let rendered = pinnace(&directory, "render", "").unwrap();
    let compared = run(hub.upstream.command("diff app --all-clusters").unwrap().arg(&directory), "").unwrap();
    let applied = hub.upstream.apply("app", &directory, "--all-clusters").unwrap();

    assert_has(&rendered.stdout, &["echo ${HOME}"]);
    for output in [rendered, compared, applied] {
        assert_has(&output.stderr, &["a.yaml:2: ${ .ClusterValues } stays as this text"]);
        assert!(!output.stderr.contains("b.yaml"), "{}", output.stderr);
    }
}
