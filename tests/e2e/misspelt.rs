//! A misspelt field in a manifest keeps the deployed version, and a stray one deploys.

use crate::fixture::*;

/// `peers` is the key of the rule's list of peers.
fn policy(peers: &str) -> String {
    format!(
        "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: db}}\nspec:\n  podSelector: {{}}\n  ingress:\n  \
         - ports: [{{port: 5432}}]\n    {peers}: [{{podSelector: {{matchLabels: {{app: shop}}}}}}]\n"
    )
}

#[test]
fn no_part_of_a_version_with_a_misspelt_field_is_applied() {
    let site = Site::new();
    site.deploy("app", "", &(policy("from") + &config_map("a", "1") + &config_map("old", "1")));
    let deployed = site.edge.get("networkpolicy db").unwrap();

    let rest = config_map("a", "2") + &config_map("new", "1");
    let hook = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}, dtaa: {}}\n";
    for (manifests, expected) in [
        (policy("form"), ["all.yaml:8: NetworkPolicy", r#"spec.ingress[0].form; did you mean "from"?"#]),
        (policy("sources"), ["spec.ingress[0].sources", "spec.ingress.from, which is deployed now"]),
        (policy("from").replace("    from", "  from"), ["unknown field spec.from", "spec.ingress.from"]),
        (
            policy("from").replace("matchLabels", "matchLabel"),
            ["podSelector.matchLabel;", r#""matchLabels""#],
        ),
        (
            policy("from").replace("name: db", "name: db, namspace: b"),
            ["metadata.namspace", r#""namespace""#],
        ),
        (policy("from") + &workload("web", "", "runAsUser: 1"), ["Deployment", "securityContext.runAsUser"]),
        (policy("from") + hook, ["hook: unknown field dtaa", r#""data""#]),
    ] {
        site.publish("app", "", &(manifests + &rest));
        site.await_message("app", &expected);
        assert_eq!(site.edge.get("networkpolicy db").unwrap(), deployed);
    }
    site.prove_repair("old");
    assert_eq!(site.edge.get("configmap a").unwrap()["data"]["key"], "1");
    await_names(&site.edge, "configmaps new hook", &[]);

    site.deploy("app", "", &(policy("from") + &rest));
    await_names(&site.edge, "configmaps new old", &["new"]);
}

#[test]
fn a_custom_resource_is_checked_against_the_crd_that_it_will_have() {
    let site = Site::new();
    let group = format!("{}.example.com", site.id);
    let crd = widget_crd(&group);
    site.publish("app", "", &(crd.clone() + &widget(&group, "w", "{sise: 1}")));
    site.await_message("app", &[r#"spec.sise; did you mean "size"?"#]);
    await_names(&site.edge, &format!("crd widgets.{group}"), &[]);

    site.deploy("app", "", &(crd.clone() + &widget(&group, "w", "{size: 1, free: {sise: 1}}")));
    site.publish("other", "", &widget(&group, "other", "{sizes: 2}"));
    site.await_message("other", &[r#"spec.sizes; did you mean "size"?"#]);

    // Once the CRD has the field it is no slip, in that bundle or in another.
    let crd = crd.replace("size:", "sizes: {type: integer}, size:");
    site.publish("app", "", &(crd + &widget(&group, "w", "{sizes: 3}")));
    await_field(&site.edge, &format!("widgets.{group} w"), "/spec/sizes", 3);
    await_field(&site.edge, &format!("widgets.{group} other"), "/spec/sizes", 2);
}

#[test]
fn a_charts_stray_fields_deploy_in_each_version() {
    let site = Site::new();
    let container = "imagePullSecrets: [], securityContext: {enabled: true, fsGroup: 1001}";
    let web =
        workload("web", "replicas: 0, serviceName: web, updateStrategy: {type: RollingUpdate},", container);
    for image in ["app:1", "app:2"] {
        site.publish_chart("app", "", &web.replace("app:1", image), &[]);
        await_field(&site.edge, "deployment web", "/spec/template/spec/containers/0/image", image);
        site.await_ready("app");
    }
    site.publish_chart("app", "", &web.replace("replicas", "replcas"), &[]);
    site.await_message("app", &["templates/all.yaml", r#"did you mean "replicas"?"#]);
}

#[test]
fn many_objects_of_one_shape_cost_one_request_and_no_schema() {
    let site = Site::new();
    let maps = String::from_iter((0..30).map(|index| config_map(&format!("map{index}"), "1")));
    let checks = || site.requests().iter().filter(|request| request.contains("fieldValidation")).count();
    site.deploy("app", "", &maps);
    site.deploy("app", "", &(maps + &config_map("more", "1")));
    assert_eq!(checks(), 2);
}
