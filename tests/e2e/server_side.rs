//! The quirks of server-side apply.

use crate::fixture::*;

const ENV: &str = "/spec/template/spec/containers/0/env";

#[test]
fn noise_costs_no_request_and_a_reordered_list_is_repaired() {
    let site = Site::new();
    let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
    site.deploy("app", "", &(workload("web", "", &format!("env: {env}")) + &config_map("a", "1")));
    let about_web = || site.requests().iter().filter(|request| request.contains("deployments/web")).count();
    site.prove_repair("a");
    let before = about_web();
    site.run_pods(&site.edge, "app");
    assert_eq!(about_web(), before, "status changes need no look");

    site.edge
        .run(&format!(
            r#"patch deployment web --type json -p [{{"op":"move","from":"{ENV}/1","path":"{ENV}/0"}}]"#
        ))
        .unwrap();
    await_field(&site.edge, "deployment web", ENV, env);
}

#[test]
fn adoption_takes_over_the_old_tools_fields_and_restarts_no_pod() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    let both = |env: &str| workload("by-helm", "", env) + &workload("by-kubectl", "", env);
    let old = "env: [{name: A, value: a}, {name: B, value: b}]";
    site.edge
        .attempt("create --field-manager helm -f -", &workload("by-helm", "", old))
        .unwrap()
        .ok()
        .unwrap();
    site.edge.apply(&workload("by-kubectl", "", old)).unwrap();
    let identity = || {
        site.edge
            .run("get deployments -o jsonpath={.items[*].metadata.uid}{.items[*].spec.template}")
            .unwrap()
    };
    let before = identity();

    let status = site.deploy("app", "helm: {takeOwnership: true}", &both(old));
    assert_eq!((identity(), &status["addedFields"]), (before, &Value::Null));
    site.deploy("app", "helm: {takeOwnership: true}", &both("env: [{name: A, value: a}]"));
    for name in ["by-helm", "by-kubectl"] {
        assert_eq!(
            site.edge.get(&format!("deployment {name}")).unwrap().pointer(ENV),
            Some(&json!([{"name": "A", "value": "a"}]))
        );
    }
}

#[test]
fn a_value_swapped_for_value_from_is_repaired_and_other_additions_stay() {
    let site = Site::new();
    site.deploy("app", "", &workload("web", "", "env: [{name: A, value: a}]"));
    let swapped = r#"[{"name":"A","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}},{"name":"THEIRS","value":"t"}]"#;
    site.edge
        .run(&format!(
            r#"patch deployment web --type json -p [{{"op":"replace","path":"{ENV}","value":{swapped}}}]"#
        ))
        .unwrap();
    await_field(
        &site.edge,
        "deployment web",
        ENV,
        json!([{"name": "A", "value": "a"}, {"name": "THEIRS", "value": "t"}]),
    );
}

#[test]
fn string_data_is_repaired_and_pruned_and_never_shown() {
    let site = Site::new();
    let secret = |entries: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {entries}}}")
    };
    let edit = || site.edge.run(r#"patch secret s -p {"stringData":{"a":"intruder"}}"#).unwrap();
    site.deploy("app", "", &secret("{a: hunter2, b: other}"));
    edit();
    await_field(&site.edge, "secret s", "/data/a", "aHVudGVyMg==");
    site.deploy("app", "correctDrift: {enabled: false}", &secret("{a: hunter2}"));
    assert_eq!(site.edge.get("secret s").unwrap()["data"], json!({"a": "aHVudGVyMg=="}));
    edit();
    let told = site.await_status("app", "/display/state", "Modified").to_string() + &site.agent.log();
    assert_has(&told, &["data.a changed by kubectl-patch"]);
    assert!(
        !["hunter2", "aHVudGVyMg", "intruder", "aW50cnVkZXI"].iter().any(|value| told.contains(value)),
        "{told}"
    );
}

#[test]
fn empty_annotations_and_aggregated_rules_are_no_drift() {
    let mut site = Site::new();
    let id = site.id.clone();
    let role = |metadata: &str, body: &str| {
        format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {metadata}, {body}}}\n"
        )
    };
    let manifests = [
        role(
            &format!("{{name: {id}-all}}"),
            &format!(
                "rules: [], aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{part-of: {id}}}}}]}}"
            ),
        ),
        role(
            &format!("{{name: {id}-part, labels: {{part-of: {id}}}}}"),
            "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]",
        ),
        workload("empty", "replicas: 0,", "").replace("{name: empty}", "{name: empty, annotations: {}}"),
        workload("nil", "replicas: 0,", "").replace("{name: nil}", "{name: nil, annotations: null}"),
    ];
    site.deploy("app", "", &manifests.concat());
    await_field(&site.edge, &format!("clusterrole {id}-all"), "/rules/0/verbs/0", "get");
    site.await_ready("app");
    // A restart compares every object afresh.
    site.restart_agent("");
    site.deploy("app", "", &(manifests.concat() + &config_map("a", "1")));
    site.await_ready("app");
    for object in [format!("clusterroles/{id}-all"), "deployments/empty".into(), "deployments/nil".into()] {
        assert_eq!(
            site.writes().iter().filter(|write| write.contains(&object)).count(),
            1,
            "{:#?}",
            site.writes()
        );
    }
}

#[test]
fn replicas_that_a_version_leaves_to_others_are_not_reset() {
    let site = Site::new();
    site.deploy("app", "", &workload("web", "replicas: 3,", ""));
    site.deploy("app", "", &workload("web", "", ""));
    assert_eq!(site.edge.get("deployment web").unwrap()["spec"]["replicas"], 3);
}

#[test]
fn what_a_plain_create_accepts_is_deployed_with_warnings() {
    let mut site = Site::new();
    let group = format!("{}.example.com", site.id);
    let container = "env: [{name: A, value: first}, {name: A, value: last}], ports: [{containerPort: 80}, {containerPort: 80, protocol: TCP}], colour: red";
    let web = workload("web", "replicas: 0, flavour: mild,", container)
        .replace("{containers:", "{imagePullSecrets: [{name: p}, {name: p}], containers:");
    let manifests =
        web + &widget_crd(&group) + &widget(&group, "w", "{size: null, shape: round, free: {kept: null}}");
    let warnings = site.deploy("app", "", &manifests)["warnings"].to_string();
    assert_has(
        &warnings,
        &[
            "the variable",
            "the port 80",
            "the pull secret",
            "spec.flavour",
            "containers[0].colour",
            "spec.shape",
            "the null at spec.size",
        ],
    );
    assert_eq!(
        site.edge.get("deployment web").unwrap().pointer(ENV),
        Some(&json!([{"name": "A", "value": "last"}]))
    );
    assert_eq!(
        site.edge.get(&format!("widgets.{group} w")).unwrap()["spec"],
        json!({"free": {"kept": null}})
    );

    site.restart_agent("");
    site.deploy("app", "", &(manifests + &config_map("a", "1")));
    site.await_ready("app");
    assert!(!site.agent.log().contains("repaired"));
}

#[test]
fn a_manifest_that_can_never_fit_is_not_retried() {
    let site = Site::new();
    let unready =
        "---\n{apiVersion: v1, kind: Service, metadata: {name: retried}, spec: {ports: [{port: 0}]}}";
    site.publish("app", "", &(workload("web", "replicas: several,", "") + unready));
    site.await_message("app", &["ErrApplied(1)", "spec.replicas: expected numeric"]);
    let tries = |object: &str| site.writes().iter().filter(|write| write.contains(object)).count();
    eventually(|| {
        ensure!(tries("services/retried") >= 3);
        Ok(())
    })
    .unwrap();
    assert_eq!(tries("deployments/web"), 1);
}

#[test]
fn an_immutable_field_is_named_without_its_values_and_force_deletes_nothing() {
    let site = Site::new();
    let job = |password: &str| {
        format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: j}}, spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: i, args: [{password}]}}]}}}}}}}}"
        )
    };
    site.deploy("app", "", &job("first-password"));
    site.publish("app", "correctDrift: {force: true}", &job("second-password"));
    let told = site.await_message("app", &["ErrApplied(1)", "spec.template: field is immutable"])["status"]
        .to_string()
        + &site.agent.log();
    assert!(!told.contains("-password"), "{told}");
    assert!(!site.writes().iter().any(|write| write.starts_with("delete") && write.contains("jobs")));
    site.edge.run("delete job j").unwrap();
    site.await_ready("app");
}

#[test]
fn a_defaulted_strategy_can_become_recreate_and_change_back() {
    let site = Site::new();
    for (strategy, expected) in [
        ("", "RollingUpdate"),
        ("strategy: {type: Recreate, rollingUpdate: null},", "Recreate"),
        ("", "RollingUpdate"),
    ] {
        site.deploy("app", "", &workload("web", strategy, ""));
        assert_eq!(site.edge.get("deployment web").unwrap()["spec"]["strategy"]["type"], expected);
    }
}

#[test]
fn text_beyond_the_basic_plane_arrives_whole() {
    let site = Site::new();
    site.deploy("app", "", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"key": "\ud83d\udea2 ⛵ \u0085\u007f\u2028 \ufffe"}}"#);
    assert_eq!(site.edge.get("configmap a").unwrap()["data"]["key"], "🚢 ⛵ \u{85}\u{7f}\u{2028} \u{fffe}");
}

#[test]
fn a_refused_pod_update_shows_neither_the_old_value_nor_the_new() {
    let site = Site::new();
    let pod = |value: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{containers: [{{name: c, image: i, env: [{{name: A, value: {value}}}]}}]}}}}"
        )
    };
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    await_names(&site.edge, "serviceaccounts", &["default"]);
    site.deploy("app", "", &pod("old-password"));
    site.publish("app", "", &pod("new-password"));
    let told = site.await_message("app", &["ErrApplied(1)", "pod updates may not change"])["status"]
        .to_string()
        + &site.agent.log();
    assert!(!told.contains("-password"), "{told}");
}

#[test]
fn a_field_that_was_left_out_arrives_once_its_crd_has_it() {
    let site = Site::new();
    let group = format!("{}.example.com", site.id);
    site.deploy("crds", "", &widget_crd(&group));
    let directory = site.directory(&[
        ("fleet.yaml", &format!("namespace: {}", site.id)),
        ("w.yaml", &widget(&group, "w", "{weight: 2}")),
    ]);
    assert_has(
        &site.upstream.apply("app", &directory, "--all-clusters --wait").unwrap().stderr,
        &["warning: bundle app: Widget", "spec.weight is left out"],
    );
    site.deploy("crds", "", &widget_crd(&group).replace("size:", "weight:"));
    await_field(&site.edge, &format!("widgets.{group} w"), "/spec/weight", 2);
}

#[test]
fn a_dump_from_kubectl_deploys() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    site.edge.run("create job j --image i").unwrap();
    site.edge.run("create deployment d --image i").unwrap();
    let dump = site.edge.run("get job/j deployment/d -o yaml --show-managed-fields").unwrap();
    site.edge.run("delete job/j deployment/d").unwrap();
    assert_eq!(site.deploy("app", "", &dump)["warnings"], Value::Null);
}
