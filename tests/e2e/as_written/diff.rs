//! What `pinnace diff` must say, and what it must not.

use crate::charts::*;
use crate::fixture::*;

#[track_caller]
fn diff(hub: &Hub, arguments: &str, files: &[(&str, &str)], code: i32) -> String {
    let mut command = hub.upstream.command(&format!("diff {arguments}")).unwrap();
    let output = run(command.arg(hub.directory(files)), "").unwrap();

    assert_eq!(output.code, Some(code), "{}{}", output.stdout, output.stderr);
    output.stdout + &output.stderr
}

#[test]
fn an_emptied_partition_and_a_dependency_on_nothing_are_named() {
    let hub = Hub::new("");
    for (name, ring) in [("a", "pilot"), ("b", "rest")] {
        hub.admin.apply(&resource("Cluster", name, json!({"ring": ring}), json!({}))).unwrap();
    }
    let map = config_map("a", "1");
    let fleet = |ring: &str, base: &str| {
        format!(
            "dependsOn: [{{name: {base}}}, {{selector: {{matchLabels: {{tier: base}}}}}}]\nrolloutStrategy:\n  partitions:\n  \
             - {{name: pilot, clusterSelector: {{matchLabels: {{ring: {ring}}}}}}}\n  - {{name: all, clusterSelector: {{}}}}"
        )
    };
    let sound = fleet("pilot", "database");
    hub.send("database", "--all-clusters", &[("fleet.yaml", "labels: {tier: base}"), ("a.yaml", &map)]);
    hub.send("app", "--all-clusters", &[("fleet.yaml", &sound), ("a.yaml", &map)]);

    assert!(!diff(&hub, "app", &[("fleet.yaml", &sound), ("a.yaml", &map)], 0).contains("==="));
    assert_has(
        &diff(&hub, "app", &[("fleet.yaml", &fleet("pliot", "databse")), ("a.yaml", &map)], 1),
        &[
            r#"the partition "pilot" would be empty, and has 1 cluster now"#,
            "dependsOn databse matches no bundle",
            "did you mean database?",
        ],
    );
    assert_has(
        &diff(&hub, "database -o json", &[("fleet.yaml", "labels: {tier: core}"), ("a.yaml", &map)], 0),
        &["of bundle app would match no bundle"],
    );
}

#[test]
fn a_chart_that_fails_for_one_cluster_of_many_is_found_or_the_exit_code_says_that_it_was_not() {
    let hub = Hub::new("");
    let clusters =
        (0..102).map(|index| resource("Cluster", &format!("shop-{index:03}"), json!({}), json!({})));
    hub.admin.apply(&clusters.collect::<Vec<_>>().join("\n")).unwrap();
    let template = showing(r#"{{ if eq .Values.site "shop-101" }}{{ fail "no till" }}{{ end }}"#);
    let files = [
        CHART,
        ("fleet.yaml", "helm: {values: {site: '${ .ClusterName }'}}"),
        ("templates/a.yaml", &template),
    ];

    assert_has(&diff(&hub, "app --all-clusters", &files, 2), &["would fail on 1 cluster: shop-101"]);
    assert_has(&diff(&hub, "app --all-clusters --max-renders 1", &files, 2), &["--max-renders is used up"]);
}

#[test]
fn a_clusters_template_values_are_masked_wherever_they_land() {
    let hub = Hub::new("");
    let values = json!({"templateValues": {"key": "Quince/Marrow=7", "pin": 482913, "user": "annika"}});
    hub.admin.apply(&resource("Cluster", "a", json!({}), values)).unwrap();
    let fleet = "helm: {values: {key: '${ .ClusterValues.key }', pin: '${ .ClusterValues.pin }', user: '${ .ClusterValues.user }'}}";
    let pod = r#"
apiVersion: v1
kind: Pod
metadata: {name: "till-{{ .Values.user }}"}
spec:
  containers:
  - name: till
    env:
    - {name: KEY, value: "{{ .Values.key }}"}
    - {name: PIN, value: "{{ .Values.pin }}"}
    - {name: URL, value: "db://{{ urlquery .Values.key }}@db"}
    - {name: LOGIN, value: "{{ print "ann:" .Values.key | b64enc }}"}
    - {name: MODE, value: visible}
"#;
    let with = |template| [CHART, ("fleet.yaml", fleet), ("templates/a.yaml", template)];

    let shown = diff(&hub, "app --all-clusters", &with(pod), 1)
        + &diff(&hub, "app --all-clusters -o json", &with(pod), 1);
    let failed = diff(&hub, "app --all-clusters", &with("{{ fail .Values.key }}"), 2);

    assert_has(&shown, &["value: visible", "till-***"]);
    for secret in ["Quince", "Marrow", "482913", "annika", "YW5uOlF1aW5jZS9NYXJyb3c9Nw"] {
        assert!(!shown.contains(secret) && !failed.contains(secret), "{secret} is in {shown}{failed}");
    }
}
