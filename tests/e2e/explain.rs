//! `pinnace explain`.

use crate::fixture::*;

const FLEET: &str = r#"
defaultNamespace: shop
correctDrift: {enabled: false}
helm:
  values: {image: {tag: "1", repo: app}, site: "${ .ClusterName }"}
  valuesFiles: [base.yaml]
targetCustomizations:
- {name: slip, clusterName: olso, helm: {values: {replicas: 9}}}
- {name: lab, clusterSelector: {matchLabels: {env: lab}}, doNotDeploy: true}
- {name: prod, clusterSelector: {matchLabels: {env: prod}}, defaultNamespace: live, correctDrift: {force: true}, helm: {values: {replicas: 3}, valuesFiles: [prod.yaml]}}
- {name: late, clusterGroup: north}
"#;

fn files(fleet: &str) -> [(&str, &str); 4] {
    [
        ("fleet.yaml", fleet),
        ("base.yaml", "{replicas: 1, image: {pull: Always}}"),
        ("prod.yaml", "image: {tag: '2'}"),
        ("a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"),
    ]
}

#[test]
fn it_says_what_matched_where_each_setting_is_from_and_what_is_awaited() {
    let hub = Hub::new("");
    hub.admin
        .apply(&resource(
            "ClusterGroup",
            "north",
            json!({}),
            json!({"selector": {"matchLabels": {"region": "north"}}}),
        ))
        .unwrap();
    let oslo = hub.caller("c1", json!({"management.cattle.io/cluster-display-name": "oslo", "env": "prod", "region": "north", "shop": "yes"}));
    hub.caller("bench", json!({"env": "lab", "shop": "yes"}));
    hub.caller("depot", json!({"env": "prod", "Shop": "yes"}));
    hub.send("web", "-l shop=yes", &files(FLEET));

    hub.await_answer("explain web oslo", &[
        "cluster oslo gets bundle web",
        r#"near miss customization "slip" clusterName olso no cluster is named "olso"; did you mean "oslo"?"#,
        "it needs env=lab, and the cluster has env=prod",
        r#"applies customization "prod""#,
        r#"it matches, but customization "prod" comes first"#,
        "applies target 5 clusterSelector {shop=yes} it selects the cluster",
        r#"defaultNamespace "live" from customization "prod""#,
        "correctDrift.enabled true from the upstream's --drift",
        "image.pull \"Always\" from the bundle, base.yaml\n",
        "image.repo \"app\" from the bundle\n",
        "image.tag \"2\" from customization \"prod\", prod.yaml\n",
        "replicas 3 from customization \"prod\"\n",
        r#"site "c1" from the bundle: ${ .ClusterName }"#,
        "WaitApplied the agent has not applied this version yet",
    ]);
    hub.await_answer(
        "explain web bench",
        &[r#"does not get bundle web: customization "lab" sets doNotDeploy"#, "vetoes"],
    );
    hub.await_answer(
        "explain web depot",
        &[
            "no target selects it",
            "no label shop, but one named Shop",
            "only a target can select",
            "is in no group",
        ],
    );
    hub.await_answer(
        "explain web",
        &[
            "targets 1 of 3 clusters",
            "did you mean \"oslo\"?",
            "1 of 2 matches customization \"prod\"",
            "oslo WaitApplied",
        ],
    );
    assert_has(&refused(Ok(hub.pinnace("explain web osloo"))), &["did you mean \"oslo\"?"]);

    oslo.report(&oslo.await_bundles(&["web"])["deployments"][0], json!({}));
    hub.await_ready("web");
    hub.admin.run(r#"patch cluster c1 --type merge -p {"spec":{"paused":true}}"#).unwrap();
    hub.admin.run(r#"patch bundle web --type merge -p {"spec":{"keepResources":true}}"#).unwrap();
    hub.send("web", "", &files(&FLEET.replace("replicas: 3", "replicas: 4")));
    hub.await_answer(
        "explain web c1",
        &[
            "replicas 4",
            "the cluster is paused",
            "OutOfSync",
            "keepResources true from an edit of the Bundle by hand",
        ],
    );
    hub.ask("rollback web --to 1");
    hub.await_answer(
        "explain web c1",
        &["version 1 stands in for version 3", "replicas 3 from customization \"prod\""],
    );
    let values = hub.ask_json("explain web oslo")["values"].take();
    assert_eq!(
        values[4],
        json!({"path": "site", "value": "c1", "origin": "the bundle", "template": "${ .ClusterName }"})
    );
}

#[test]
fn explain_says_why_the_agents_bundle_only_reports_drift() {
    let hub = Hub::new("--manage-agents");
    let _simulator = hub.simulate("--agents 1");
    await_field(&hub.admin, "bundle pinnace-agent", "/status/display/readyClusters", "1/1");

    let cluster = hub.admin.run("get clusters -o jsonpath={.items[0].metadata.name}").unwrap();
    hub.await_answer(
        &format!("explain pinnace-agent {cluster}"),
        &["correctDrift.enabled false from the default for the agents' own bundle"],
    );
}
