//! The bundle that upgrades agents, as far as it needs no pods.

use crate::fixture::*;

fn bundle(spec: Value) -> String {
    resource("Bundle", "pinnace-agent", json!({"pinnace/system": "agent"}), spec)
}

#[test]
fn agents_are_upgraded_in_stages_and_only_when_that_is_switched_on() {
    let mut hub = Hub::new("");
    let mut sim = hub.simulate("--agents 20");
    sim.await_log("20/20 agents enrolled").unwrap();
    assert_has(&refused(hub.admin.attempt("apply -f -", &bundle(json!({})))), &["--manage-agents"]);
    await_names(&hub.admin, "bundles", &[]);

    hub.upstream.restart("--manage-agents").unwrap();
    await_field(&hub.admin, "bundle pinnace-agent", "/status/display/readyClusters", "2/20");
    await_field(&hub.admin, "bundle pinnace-agent", "/status/rollout/phase", "Soaking");

    // An operator's file has no chart, and the edits outlast a restart.
    hub.admin
        .apply(&bundle(json!({"rolloutStrategy": {"soakTime": "0", "maxUnavailable": "100%"}})))
        .unwrap();
    hub.await_ready("pinnace-agent");
    let before = hub.admin.get("bundle pinnace-agent").unwrap();
    assert_has(&before["spec"]["resources"].to_string(), &["templates/deployment.yaml"]);
    hub.upstream.restart("--manage-agents").unwrap();
    let cluster = hub.admin.run("get clusters -o name").unwrap().lines().next().unwrap().to_owned();
    hub.admin
        .run(&format!(r#"patch {cluster} --type merge -p {{"spec":{{"redeployAgentGeneration":3}}}}"#))
        .unwrap();
    await_field(&hub.admin, &cluster, "/status/agentDeployedGeneration", 3);
    let generations = hub
        .admin
        .run("get bundledeployments -A -o custom-columns=:.metadata.generation --no-headers")
        .unwrap();
    assert_eq!(generations.lines().filter(|generation| *generation == "3").count(), 1, "{generations}");
    assert_eq!(hub.admin.get("bundle pinnace-agent").unwrap()["spec"], before["spec"]);

    let directory = hub.directory(&[("a.yaml", &config_map("a", "1"))]);
    assert_has(
        &refused(hub.upstream.apply("pinnace-agent", &directory, "")),
        &["belongs to `pinnace serve --manage-agents`"],
    );
}

#[test]
fn a_value_that_would_change_no_agent_is_refused() {
    let hub = Hub::new("--manage-agents");
    let with = |values: Value| bundle(json!({"helm": {"values": values}}));
    hub.admin.apply(&with(json!({"logLevel": "debug"}))).unwrap();
    for (key, value, remedy) in [
        ("apiServerURL", json!("https://new.example.com"), "existingSecret"),
        ("labels", json!({"env": "lab"}), "edit the Cluster"),
        ("rbac", json!({"clusterRole": "view"}), "only the site"),
        ("leaderElection", json!({"enabled": true}), "Fleet's"),
    ] {
        let error = refused(hub.admin.attempt("apply -f -", &with(json!({key: value}))));
        assert_has(&error, &[&format!("spec.helm.values.{key}"), "has no effect", remedy]);
    }
    assert_eq!(
        hub.admin.get("bundle pinnace-agent").unwrap()["spec"]["helm"]["values"],
        json!({"logLevel": "debug"})
    );
}

/// Admission sees neither what `valuesFrom` gives nor what the site has.
#[test]
fn the_chart_fails_on_a_value_that_the_sites_secrets_count_over() {
    let chart = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts/pinnace-agent");
    let render = |values: &str| {
        let values = format!("managed.secrets=digest,existingSecret=bootstrap,{values}");
        run(command("helm").unwrap().arg("template").arg(&chart).args(["--set", &values]), "")
    };
    assert_has(&refused(render("apiServerURL=https://new")), &["apiServerURL has no effect"]);
    assert_has(&refused(render("proxy=http://new,existingProxySecret=old")), &["proxy has no effect"]);

    let pod_digest = |proxy: &str| {
        let objects = render(&format!("proxy={proxy}")).unwrap().ok().unwrap();
        objects.lines().find(|line| line.contains("pinnace/secrets")).unwrap().to_owned()
    };
    assert_ne!(pod_digest("http://one"), pod_digest("http://two"));
}

#[test]
fn an_agent_that_cannot_be_upgraded_is_left_out_and_says_why() {
    let site = Site::start(Hub::new("--manage-agents"), shared_plane(), "--client-id box");
    await_names(&site.admin, "bundles", &["pinnace-agent"]);
    site.await_message("pinnace-agent", &["leaves out 1 cluster whose agent cannot be upgraded"]);
    let cluster = pinnace_crds::names::cluster("box");
    site.await_answer(
        &format!("explain pinnace-agent {cluster}"),
        &["does not get", "does not run from its chart"],
    );
    site.await_answer(
        &format!("status cluster/{cluster}"),
        &[&format!("Agent {VERSION}; the agent does not run")],
    );
    await_names(&site.admin, "bundledeployments -A", &[]);
}

#[test]
fn no_directory_gets_the_agents_standing() {
    let hub = Hub::new("");
    let caller = hub.caller("one", json!({}));
    let files = [
        ("fleet.yaml", "{labels: {pinnace/system: agent}, isAgent: true}"),
        ("a.yaml", &config_map("a", "1")),
    ];
    hub.send("pinnace-agent", "--all-clusters", &files);
    let options = caller.await_bundles(&["pinnace-agent"])["deployments"][0]["options"].take();
    let packed = caller
        .request(reqwest::Method::GET, &format!("/v1/content/{}", options.as_str().unwrap()))
        .send()
        .unwrap();
    let options: Value = serde_json::from_slice(&zstd::decode_all(packed).unwrap()).unwrap();
    assert_eq!(options, json!({"correctDrift": {"enabled": true}}));
}
