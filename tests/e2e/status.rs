//! What an agent reports of its objects and nodes.

use crate::fixture::*;

#[test]
fn readiness_follows_workloads_and_custom_resources() {
    let site = Site::new();
    let group = format!("{}.example.com", site.id);
    site.deploy(
        "app",
        "",
        &(workload("web", "replicas: 2,", "") + &widget_crd(&group) + &widget(&group, "w", "{}")),
    );
    site.await_message(
        "app",
        &["NotReady(1)", &format!("Deployment {}/web: 0 of 2 replicas are available", site.id)],
    );
    let cluster = site.admin.get("clusters").unwrap()["items"][0].take();
    let counts = &cluster["status"]["resourceCounts"];
    assert_eq!([&counts["desiredReady"], &counts["ready"], &counts["notReady"]], [3, 2, 1]);
    site.run_pods(&site.edge, "app");

    let set = |condition: &str| {
        site.edge.run(&format!(r#"patch widgets.{group} w --subresource status --type merge -p {{"status":{{"conditions":[{condition}]}}}}"#)).unwrap()
    };
    set(r#"{"type":"Stalled","status":"True","message":"jammed"}"#);
    let entry = site.await_status("app", "/nonReadyStatus/0/kind", "Widget")["nonReadyStatus"][0].take();
    assert_eq!(
        entry["summary"],
        json!({"state": "error", "error": true, "message": ["Stalled is True: jammed"]})
    );
    set(r#"{"type":"Ready","status":"True"}"#);
    site.await_ready("app");
}

#[test]
fn nodes_are_counted_and_three_of_each_are_named() {
    let site = Site::new();
    let node = |(name, ready): (&str, &str)| {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": ready}]}}).to_string()
    };
    let nodes =
        [("n1", "True"), ("n2", "True"), ("n3", "True"), ("n4", "True"), ("n5", "False"), ("n6", "Unknown")];
    site.edge.attempt("create -f -", &nodes.map(node).concat()).unwrap().ok().unwrap();
    let status = await_field(&site.admin, "clusters", "/items/0/status/display/readyNodes", "4/6")["items"]
        [0]["status"]
        .take();
    let agent = &status["agent"];
    assert_eq!(
        [&agent["readyNodeNames"], &agent["nonReadyNodeNames"]],
        [&json!(["n1", "n2", "n3"]), &json!(["n5", "n6"])]
    );
    assert_eq!(
        [&agent["readyNodes"], &agent["nonReadyNodes"], &status["display"]["sampleNode"]],
        [&json!(4), &json!(2), &json!("n1")]
    );
    site.edge.run("delete nodes --all").unwrap();
    await_field(&site.admin, "clusters", "/items/0/status/display/readyNodes", "0/0");
}

#[test]
fn long_lists_are_cut_at_ten() {
    let site = Site::new();
    let service = |number| {
        format!(
            "---\n{{apiVersion: v1, kind: Service, metadata: {{name: s{number}}}, spec: {{type: LoadBalancer, ports: [{{port: 80}}]}}}}\n"
        )
    };
    let status = site.deploy("app", "", &(0..12).map(service).collect::<String>());
    assert_eq!(
        (
            status["nonReadyStatus"].as_array().unwrap().len(),
            &status["incompleteState"],
            &status["resourceCounts"]["notReady"]
        ),
        (10, &json!(true), &json!(12))
    );
}
