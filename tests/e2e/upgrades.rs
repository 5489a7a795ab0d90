//! An agent that upgrades itself, on a node that runs real pods.

use crate::fixture::*;
use crate::node::{AGENT, identity, prove_delivery, real_node, the_agent};

const UPSTREAM: &str = "pinnace charts/pinnace-upstream -n pinnace";

#[test]
fn a_good_image_replaces_the_agent_and_a_bad_one_is_undone() {
    let Some(site) = real_node() else { return };
    let image = |tag: &str| format!("localhost/pinnace-agent:{tag}");
    site.node.tag(&image(VERSION), &image("next")).unwrap();
    site.node.tag(&image("next"), "mirror.test/pinnace-agent:next").unwrap();
    site.node.add_image(&image("crash"), "echo error: it is broken; exit 3").unwrap();
    site.restricted_namespace("pinnace-system").unwrap();
    site.helm(&format!("install {AGENT} --wait --set clientID=box,pollWait=20s,image.pullPolicy=Never"))
        .unwrap();
    await_field(&site.admin, "clusters", "/items/0/status/agent/version", VERSION);
    let (first, installed, before) = (the_agent(&site), template(&site), identity(&site));

    // The very first version is a bad one, so there is no release to go back to.
    edit_cluster(&site, json!({"paused": true}));
    site.helm(&format!("upgrade {UPSTREAM} --wait --reuse-values --set manageAgents=true")).unwrap();
    await_that("there is a bundle", || site.admin.get("bundle pinnace-agent").is_ok());
    edit_bundle(&site, json!({"timeoutSeconds": 25, "values": {"image": {"tag": "missing"}}}));
    edit_cluster(&site, json!({"paused": false}));
    await_undone(&site, &["cannot start: ErrImageNeverPull"], &first, &installed);

    // What it was installed with needs no new pod.
    edit_bundle(&site, json!({"timeoutSeconds": 110, "values": null}));
    await_upgraded(&site);
    assert_eq!((the_agent(&site), template(&site)), (first.clone(), installed));

    edit_bundle(&site, json!({"values": {"image": {"tag": "next"}}}));
    await_upgraded(&site);
    let (second, good) = (the_agent(&site), template(&site));
    assert!(second != first && good["spec"]["containers"][0]["image"] == image("next"));

    assert_has(
        &refused(site.admin.attempt("label bundle pinnace-agent pinnace/system-", "")),
        &["must keep pinnace/system"],
    );

    edit_bundle(&site, json!({"timeoutSeconds": 25, "values": {"image": {"tag": "crash"}}}));
    await_undone(&site, &["ends with code 3", "it is broken"], &second, &good);
    edit_cluster(
        &site,
        json!({"agentEnvVars": [{"name": "HTTPS_PROXY", "value": format!("http://{}:1", Node::ADDRESS)}]}),
    );
    edit_bundle(&site, json!({"values": {"image": {"tag": "next"}}}));
    await_undone(&site, &["does not reach the upstream"], &second, &good);

    outlast_the_old_pod(&site);
    site.helm("upgrade pinnace-agent charts/pinnace-agent -n pinnace-system --reset-then-reuse-values --force-conflicts").unwrap();
    await_that("the Bundle's values are laid over Helm's", || {
        template(&site)["spec"]["containers"][0]["image"] == image("next")
    });
    await_upgraded(&site);
    shape_it_by_its_cluster(&site);
    move_to_the_hosts_network(&site);
    assert_eq!(identity(&site), before);
    follow_the_same_cluster(&site);

    // The bundle goes in the middle of a bad upgrade.
    let (last, good) = (the_agent(&site), template(&site));
    site.helm(&format!("upgrade {UPSTREAM} --wait --reuse-values --set manageAgents=false")).unwrap();
    eventually(|| site.admin.get("bundle pinnace-agent")).unwrap();
    edit_bundle(&site, json!({"timeoutSeconds": 15, "values": {"observe": true}}));
    await_that("the new version is tried", || template(&site) != good);
    site.admin.run("delete bundle pinnace-agent").unwrap();
    await_names(&site.admin, "bundledeployments -A", &["note"]);
    assert_eq!(template(&site), good);
    prove_delivery(&site, "unmanaged");
    assert_eq!(the_agent(&site), last);
    site.helm("uninstall pinnace-agent -n pinnace-system --wait").unwrap();
    await_names(&site.node.kubectl.in_namespace("pinnace-system"), "deployments", &[]);
}

fn template(site: &Installation) -> Value {
    site.node.kubectl.get("-n pinnace-system deployment pinnace-agent").unwrap()["spec"]["template"].take()
}

fn edit(site: &Installation, object: &str, spec: Value) {
    site.admin.run(&format!("patch {object} --type merge -p {}", json!({"spec": spec}))).unwrap();
}

fn edit_bundle(site: &Installation, helm: Value) {
    edit(site, "bundle pinnace-agent", json!({"helm": helm}));
}

fn edit_cluster(site: &Installation, spec: Value) {
    edit(site, site.admin.run("get clusters -o name").unwrap().trim(), spec);
}

/// Waits until the bundle's newest version has this state, and its message all these parts.
#[track_caller]
fn await_state(site: &Installation, state: &str, parts: &[&str]) {
    let found = eventually(|| {
        let bundle = site.admin.get("bundle pinnace-agent")?;
        let status = &bundle["status"];
        let message = status["conditions"][0]["message"].as_str().unwrap_or_default();
        let is_current = status["observedGeneration"] == bundle["metadata"]["generation"];
        ensure!(
            is_current && status["summary"][state] == 1 && parts.iter().all(|part| message.contains(part)),
            "{status:#}"
        );
        Ok(())
    });
    found.unwrap();
}

#[track_caller]
fn await_upgraded(site: &Installation) {
    await_state(site, "ready", &[]);
}

/// The old agent works all along.
#[track_caller]
fn await_undone(site: &Installation, why: &[&str], pod: &str, good: &Value) {
    await_that("the new version is tried", || template(site) != *good);
    prove_delivery(site, why[0]);
    await_state(site, "errApplied", &[why, &["the old agent stays"]].concat());
    await_that("the change is undone", || template(site) == *good);
    assert_eq!(the_agent(site), pod);
}

/// The old pod's successor undoes a new one that would only observe, and goes back to what the site has made of the agent.
fn outlast_the_old_pod(site: &Installation) {
    let there = site.node.kubectl.in_namespace("pinnace-system");
    there.run("set env deployment/pinnace-agent MENDED=yes").unwrap();
    there.run("rollout status deployment/pinnace-agent --timeout=120s").unwrap();
    let (old, mended) = (the_agent(site), template(site));
    edit_cluster(site, json!({"agentEnvVars": null, "paused": true}));
    edit_bundle(site, json!({"timeoutSeconds": 20, "values": {"observe": true}}));
    edit_cluster(site, json!({"paused": false}));
    await_that("the new pod fails its trial", || {
        there.run("get pods -o json").unwrap().contains("only observes")
    });
    there.run(&format!("delete pod {old}")).unwrap();
    await_state(site, "errApplied", &["only observes", "the old agent stays"]);
    await_that("the change is undone", || template(site) == mended);
    edit_bundle(site, json!({"timeoutSeconds": 110, "values": {"observe": null}}));
    await_upgraded(site);
}

fn shape_it_by_its_cluster(site: &Installation) {
    let nodes = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]});
    let spec = json!({
        "agentEnvVars": [{"name": "PINNACE_LOG_LEVEL", "value": "debug"}, {"name": "TEXT", "value": "${.ClusterName}"}],
        "agentTolerations": [{"key": "edge", "operator": "Exists"}],
        "agentAffinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": nodes}},
        "agentResources": {"limits": {"memory": "400Mi"}},
        "privateRepoURL": "mirror.test/", "agentNamespace": "cattle-fleet-system", "redeployAgentGeneration": 1,
    });
    edit_cluster(site, spec.clone());
    edit_bundle(site, json!({"timeoutSeconds": 110}));
    let cluster =
        await_field(&site.admin, "clusters", "/items/0/status/agentDeployedGeneration", 1)["items"][0].take();
    await_upgraded(site);
    let (pod, shaped) = (template(site)["spec"].take(), the_agent(site));
    let container = &pod["containers"][0];
    assert_eq!([&pod["tolerations"], &pod["affinity"]], [&spec["agentTolerations"], &spec["agentAffinity"]]);
    assert_eq!(
        (&container["resources"], &container["image"]),
        (&spec["agentResources"], &json!("mirror.test/pinnace-agent:next"))
    );
    let (env, own) =
        (container["env"].as_array().unwrap(), json!({"name": "PINNACE_POLL_WAIT", "value": "20s"}));
    assert!(env.ends_with(spec["agentEnvVars"].as_array().unwrap()) && env.contains(&own), "{env:?}");
    assert_has(
        &cluster["status"]["conditions"][1].to_string(),
        &["Mismatch", "but the agent is in pinnace-system"],
    );

    edit_cluster(site, json!({"redeployAgentGeneration": 2}));
    await_field(&site.admin, "clusters", "/items/0/status/agentDeployedGeneration", 2);
    assert_ne!(the_agent(site), shaped);
}

/// There, the old pod answers on the new one's port.
fn move_to_the_hosts_network(site: &Installation) {
    site.node.kubectl.run("label namespace pinnace-system pod-security.kubernetes.io/enforce-").unwrap();
    edit_bundle(site, json!({"values": {"hostNetwork": true}}));
    await_upgraded(site);
    let (pod, good) = (the_agent(site), template(site));
    edit_bundle(site, json!({"timeoutSeconds": 25, "values": {"observe": true}}));
    await_undone(site, &["could not take the next upgrade"], &pod, &good);
    edit_bundle(site, json!({"timeoutSeconds": 110, "values": {"observe": null, "logFormat": "json"}}));
    await_upgraded(site);
    assert_ne!(the_agent(site), pod);
}

/// With the rights that the charts grant.
fn follow_the_same_cluster(site: &Installation) {
    site.helm("install pinnace-crds charts/pinnace-crds").unwrap();
    site.node.kubectl.run("create namespace fleet-default").unwrap();
    site.helm(&format!("upgrade {UPSTREAM} --wait --reuse-values --set mirror.enabled=true")).unwrap();
    await_field(&site.node.kubectl, "clusters -n fleet-default", "/items/0/status/agent/version", VERSION);
}
