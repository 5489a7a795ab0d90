//! What differs from cluster to cluster: customizations, templates and `valuesFrom`.

use crate::charts::*;
use crate::fixture::*;

/// A second agent on the site's upstream, and the names of the first Cluster and its own.
fn second_agent(site: &Site) -> (Process, [String; 2]) {
    let first =
        site.admin.get("clusters").unwrap()["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    let flags = format!("--namespace {}-second --client-id second", site.id);
    let mut agent = start_agent(
        &site.bootstrap,
        &ControlPlane::kubectl_in(shared_plane()),
        &flags,
        &site.path("second.log"),
    )
    .unwrap();
    agent.await_log("connected to the upstream").unwrap();
    (agent, [first, pinnace_crds::names::cluster("second")])
}

#[test]
fn clusters_picked_by_display_name_get_their_own_overlay_and_a_slip_gets_a_hint() {
    let site = Site::new();
    let (_agent, clusters) = second_agent(&site);
    let secret = |text: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{key: {text}}}}}")
    };
    let mut fleet = "targetCustomizations:\n- {name: slip, clusterName: bergem}\n- {name: none, clusterSelector: {matchLabels: {a: b}}}\n".to_owned();
    for (cluster, city) in clusters.iter().zip(["oslo", "bergen"]) {
        site.admin
            .run(&format!(
                "label cluster {cluster} --overwrite management.cattle.io/cluster-display-name={city}"
            ))
            .unwrap();
        fleet += &format!(
            "- {{name: {city}, clusterName: {city}, namespace: {}-{city}, yaml: {{overlays: [{city}]}}}}\n",
            site.id
        );
    }
    let files = [
        ("fleet.yaml", fleet.as_str()),
        ("s.yaml", &secret("none")),
        ("overlays/oslo/s.yaml", &secret("a")),
        ("overlays/bergen/s_patch.yaml", "stringData: {key: b}"),
    ];
    let applied = site.upstream.apply("app", &site.directory(&files), "--all-clusters --wait").unwrap();
    let warnings: Vec<_> = applied.stderr.lines().filter(|line| line.starts_with("warning")).collect();
    let expected = [
        r#"warning: bundle app: the customization "slip" matches no cluster: none is named "bergem"; did you mean "bergen"?"#,
        r#"warning: bundle app: the customization "none" matches no cluster"#,
    ];
    assert_eq!(warnings, expected);
    for (city, encoded) in [("oslo", "YQ=="), ("bergen", "Yg==")] {
        await_field(
            &site.edge.in_namespace(&format!("{}-{city}", site.id)),
            "secret s",
            "/data/key",
            encoded,
        );
    }
}

#[test]
fn a_template_error_on_one_cluster_keeps_its_version_and_stops_no_other() {
    let mut site = Site::new();
    let (_agent, [with, without]) = second_agent(&site);
    let give = |site: &Site, cluster: &str, value: &str| {
        site.admin
            .run(&format!(
                r#"patch cluster {cluster} --type merge -p {{"spec":{{"templateValues":{{"k":"{value}"}}}}}}"#
            ))
            .unwrap();
    };
    let (other, template) =
        (site.edge.in_namespace(&format!("{}-other", site.id)), showing("{{ .Values.v }}"));
    let options = |value: &str| {
        format!(
            "helm: {{values: {{v: '{value}'}}}}\ntargetCustomizations: [{{clusterName: {without}, namespace: {}-other}}]",
            site.id
        )
    };
    give(&site, &with, "first");
    site.publish_chart("app", &options("plain"), &template, &[]);
    site.await_ready("app");

    site.publish_chart("app", &options("${ .ClusterValues.k }"), &template, &[]);
    site.await_seen("first");
    site.upstream.restart("").unwrap();
    site.await_message("app", &["ErrApplied(1)", &without, ".ClusterValues.k"]);
    assert_eq!(other.get("configmap seen").unwrap()["data"]["key"], "plain");
    give(&site, &without, "late");
    await_field(&other, "configmap seen", "/data/key", "late");
    site.await_ready("app");
}

#[test]
fn an_edit_of_values_from_deploys_even_without_the_upstream_and_a_deletion_is_an_error() {
    let mut site = Site::new();
    let put = |site: &Site, kind: &str, values: &str| {
        let field = if kind == "Secret" { "stringData" } else { "data" };
        site.edge.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "given"}, field: {"values.yaml": values}}).to_string()).unwrap();
    };
    let options = "helm: {values: {a: inline, b: inline, c: inline}, valuesFrom: [{secretKeyRef: {name: given}, configMapKeyRef: {name: given}}]}";
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    put(&site, "ConfigMap", "{b: map, c: map}");
    site.publish_chart("app", options, &showing("{{ .Values.a }} {{ .Values.b }} {{ .Values.c }}"), &[]);
    site.await_message("app", &["ErrApplied", "valuesFrom: Secret", "does not exist"]);
    put(&site, "Secret", "c: first");
    site.await_seen("inline map first");
    put(&site, "Secret", "c: second");
    site.await_seen("inline map second");

    site.edge.run("delete secret given").unwrap();
    site.await_message("app", &["ErrApplied", "does not exist"]);
    site.prove_repair("seen");
    put(&site, "Secret", "c: second");
    site.await_ready("app");

    site.upstream.process.kill();
    site.agent.kill();
    put(&site, "Secret", "c: alone");
    site.restart_agent("");
    site.await_seen("inline map alone");
}

#[test]
fn values_from_a_secret_reach_no_message() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    site.edge.apply("{apiVersion: v1, kind: Secret, metadata: {name: given}, stringData: {own: 'password: hunter-two'}}").unwrap();
    let options =
        "correctDrift: {enabled: false}\nhelm: {valuesFrom: [{secretKeyRef: {name: given, key: own}}]}";
    let homeless = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {priorityClassName: {{ .Values.password }}, containers: [{name: a, image: a}]} }";
    let unscheduled = workload("web", "", "")
        .replace("spec: {containers", "spec: {priorityClassName: {{ .Values.password }}, containers");
    for (template, expected) in [
        (r#"{{ fail (cat "weak:" .Values.password (b64enc .Values.password)) }}"#, "weak: (hidden) (hidden)"),
        (homeless, "no PriorityClass with name (hidden)"),
        (&unscheduled, "ReplicaFailure is True"),
    ] {
        site.publish_chart("app", options, template, &[]);
        assert!(!site.await_message("app", &[expected])["status"].to_string().contains("hunter-two"));
    }
    site.publish_chart("app", options, &showing("{{ .Values.password }}"), &[]);
    site.await_ready("app");
    site.edge.run(r#"patch configmap seen -p {"data":{"key":"edited"}}"#).unwrap();
    site.await_status("app", "/modifiedStatus/0/patch", r#"{"data":{"key":"(hidden)"}}"#);
    assert!(!site.agent.log().contains("hunter-two"), "{}", site.agent.log());
}

#[test]
fn values_keep_their_yaml_1_1_types_all_the_way() {
    let site = Site::new();
    let options = "helm:\n  values: {defaultMode: 0644, b: on, s: \"on\", name: '${ .ClusterNamespace }'}";
    site.publish_chart("app", options, &showing("{{ toJson .Values }}"), &[]);
    site.await_seen(r#"{"b":true,"defaultMode":420,"name":"fleet-default","s":"on"}"#);
}

#[test]
fn a_secret_that_was_looked_up_reaches_no_message() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    site.edge.run("create secret generic found --from-literal key=hunter-three").unwrap();
    let template = r#"{{ $key := (lookup "v1" "Secret" .Release.Namespace "found").data.key }}{{ fail (cat "weak:" $key (b64dec $key)) }}"#;
    site.publish_chart("app", "", template, &[]);
    site.await_message("app", &["weak: (hidden) (hidden)"]);
}
