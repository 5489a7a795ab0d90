//! Helm's hooks.

use crate::charts::*;
use crate::fixture::*;

fn hook(event: &str) -> String {
    job(event, &format!("helm.sh/hook: {event}"), "")
}

#[test]
fn each_hook_runs_once_on_its_own_event_and_the_test_never() {
    let mut site = Site::new();
    let events =
        ["pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete", "test"];
    let template = events.map(hook).concat() + &showing("{{ .Values.v }}");
    let seen = |site: &Site| {
        site.edge.get("configmap seen").map_or(Value::Null, |mut seen| seen["data"]["key"].take())
    };
    for (version, verb, before) in [("one", "install", Value::Null), ("two", "upgrade", json!("one"))] {
        site.publish_chart("app", &format!("helm: {{values: {{v: {version}}}}}"), &template, &[]);
        site.await_message("app", &["WaitApplied", &format!("the pre-{verb} hook Job"), "is running"]);
        site.restart_agent("");
        assert_eq!(seen(&site), before);
        site.set_job(&format!("pre-{verb}"), "Succeeded");
        site.await_message("app", &[&format!("the post-{verb} hook Job")]);
        assert_eq!(seen(&site), version);
        site.agent.kill();
        site.set_job(&format!("post-{verb}"), "Succeeded");
        site.restart_agent("");
        site.await_ready("app");
    }
    site.publish_chart("app", "correctDrift: {force: true}\nhelm: {values: {v: two}}", &template, &[]);
    site.await_ready("app");

    site.admin.run("delete bundle app").unwrap();
    await_names(&site.edge, "job pre-delete", &["pre-delete"]);
    assert_eq!(seen(&site), "two");
    site.set_job("pre-delete", "Succeeded");
    await_names(&site.edge, "job post-delete", &["post-delete"]);
    assert_eq!(seen(&site), Value::Null);
    site.set_job("post-delete", "Succeeded");
    await_names(&site.admin, "bundledeployments -A", &[]);
    assert_eq!(events.map(|event| site.applies(&format!("jobs/{event}"))), [1, 1, 1, 1, 1, 1, 0]);
    await_names(
        &site.agent_state(),
        "secrets",
        &["pinnace-contact", "pinnace-identity", "pinnace-kept", "pinnace-position"],
    );
}

#[test]
fn hooks_go_by_weight_and_follow_their_delete_policies_and_hold_up_nobody() {
    let site = Site::new();
    let annotated = |weight: i32, policy: &str| {
        format!(
            "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '{weight}', helm.sh/hook-delete-policy: {policy}"
        )
    };
    let hooks = job("a-last", &annotated(10, "before-hook-creation"), "ttlSecondsAfterFinished: 600,")
        + &job("z-first", &annotated(-1, "hook-succeeded"), "");
    let mut uids = Vec::new();
    for version in ["one", "two"] {
        site.publish("app", "", &(hooks.clone() + &config_map("seen", version)));
        site.await_message("app", &["z-first is running"]);
        site.deploy("other", "", &config_map("other", version));
        site.set_job("z-first", "Succeeded");
        site.await_message("app", &["a-last is running"]);
        await_names(&site.edge, "jobs", &["a-last", "z-first"]);
        site.set_job("a-last", "Succeeded");
        site.await_ready("app");
        await_names(&site.edge, "jobs", &["a-last"]);
        uids.push(
            await_field(&site.edge, "job a-last", "/spec/ttlSecondsAfterFinished", 600)["metadata"]["uid"]
                .take(),
        );
    }
    assert_ne!(uids[0], uids[1]);
}

#[test]
fn a_failed_hook_leaves_the_deployed_version_and_runs_again_only_when_asked() {
    let mut site = Site::new();
    let migrate = job("migrate", "helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-failed", "");
    site.deploy("app", "", &(config_map("seen", "one") + &config_map("old", "1")));
    site.publish("app", "", &(config_map("seen", "two") + &migrate));
    site.await_message("app", &["is running"]);
    site.prove_repair("seen");
    site.set_job("migrate", "Failed");
    site.await_message(
        "app",
        &["ErrApplied", "the pre-upgrade hook Job", "failed", "raise forceSyncGeneration"],
    );
    await_names(&site.edge, "jobs", &[]);
    site.restart_agent("");
    site.agent.await_log("connected to the upstream").unwrap();
    site.prove_repair("old");
    site.await_seen("one");
    assert_eq!(site.applies("jobs/migrate"), 1);

    site.publish("app", "forceSyncGeneration: 1", &(config_map("seen", "two") + &migrate));
    site.set_job("migrate", "Succeeded");
    site.await_seen("two");
    await_names(&site.edge, "configmap old", &[]);
}

#[test]
fn a_failed_delete_hook_deletes_nothing_and_a_handover_runs_none() {
    let site = Site::new();
    let manifests = config_map("seen", "one") + &hook("pre-delete");
    site.publish("app", "name: first", &manifests);
    site.await_ready("first");
    site.publish("app", "name: second", &manifests);
    site.await_ready("second");
    await_names(&site.admin, "bundledeployments -A", &["second"]);
    assert_eq!(site.applies("jobs/pre-delete"), 0);

    site.admin.run("delete bundle second").unwrap();
    site.set_job("pre-delete", "Failed");
    let failed = eventually(|| {
        let ready = site.admin.get("clusters")?["items"][0]["status"]["conditions"][0].take();
        let message = ready["message"].as_str().unwrap_or_default();
        ensure!(
            ready["status"] == "False"
                && message.starts_with("Removing(1) [Bundle second")
                && message.contains("nothing is deleted"),
            "{ready}"
        );
        Ok(())
    });
    failed.unwrap();
    site.await_seen("one");
    site.publish("app", "name: second", &config_map("seen", "one"));
    site.await_ready("second");
    site.remove("second");
    await_names(&site.edge, "configmap seen", &[]);
}

#[test]
fn a_removal_that_is_called_off_prunes_nothing_on_doubt_and_honours_keep_resources() {
    let site = Site::new();
    let manifests = config_map("seen", "one") + &hook("pre-delete") + &hook("pre-upgrade");
    site.deploy("app", "deleteNamespace: true\ndeleteDataResources: true", &manifests);
    site.admin.run("delete bundle app").unwrap();
    site.set_job("pre-delete", "Failed");
    site.admin
        .apply(&resource("Bundle", "app", json!({}), json!({"targets": [{"clusterSelector": {}}]})))
        .unwrap();
    site.await_message("app", &["this version has no objects"]);

    site.prove_repair("seen");

    site.publish("app", "keepResources: true", &manifests.replace("one", "two"));
    site.await_message("app", &["the pre-upgrade hook"]);
    site.remove("app");
    site.edge.get("configmap seen").unwrap();
    assert_eq!(site.applies("jobs/pre-delete"), 1);
}

#[test]
fn a_revert_is_not_ready_before_it_is_back() {
    let site = Site::new();
    let good = config_map("seen", "one") + &hook("pre-upgrade");
    site.deploy("app", "", &good);
    site.publish("app", "", &(config_map("seen", "two") + &hook("post-upgrade")));
    site.set_job("post-upgrade", "Failed");
    site.await_message("app", &["ErrApplied"]);
    site.publish("app", "", &good);
    site.await_message("app", &["WaitApplied", "the pre-upgrade hook"]);
    site.set_job("pre-upgrade", "Succeeded");
    site.await_ready("app");
    site.await_seen("one");
}

#[test]
fn a_hook_waits_for_another_run_of_its_name_and_replaces_the_ordinary_job() {
    let site = Site::new();
    let migrate = job("migrate", "helm.sh/hook: 'pre-install,pre-upgrade'", "");
    site.deploy("a", "", &(config_map("a", "1") + &job("migrate", "", "")));
    site.publish("a", "", &(config_map("a", "2") + &migrate));
    site.await_message("a", &["is running"]);
    site.publish("b", "", &(config_map("b", "1") + &migrate));
    site.await_message("b", &["bundle a is running a hook of the same name"]);
    site.set_job("migrate", "Succeeded");
    site.await_ready("a");
    site.await_message("b", &["migrate is running"]);

    site.set_job("migrate", "Running");
    await_field(&site.edge, "job migrate", "/status/ready", 1);
    site.publish("b", "", &(config_map("b", "2") + &migrate));
    site.await_message("b", &["still at work", "raise forceSyncGeneration"]);
    assert_eq!(site.applies("jobs/migrate"), 3);
}

#[test]
fn an_atomic_heir_waits_for_a_giver_that_runs_a_hook_first() {
    let site = Site::new();
    let fleet = format!("defaultNamespace: {}\nhelm: {{atomic: true}}", site.id);
    let apply = |giver: &str, heir: &str| {
        let files = [
            ("a/fleet.yaml", fleet.as_str()),
            ("a/a.yaml", giver),
            ("b/fleet.yaml", &fleet),
            ("b/a.yaml", heir),
        ];
        site.upstream.apply("r", &site.directory(&files), "--all-clusters").unwrap().ok().unwrap();
    };
    let (a, b, moved) =
        (config_map("a", "1") + &hook("pre-upgrade"), config_map("b", "1"), config_map("moved", "1"));
    apply(&(a.clone() + &moved), &b);
    ["r-a", "r-b"].into_iter().for_each(|name| site.await_ready(name));
    apply(&a, &(b.clone() + &moved));
    site.await_message("r-a", &["is running"]);
    site.await_message("r-b", &["WaitApplied", "may be about to give it up"]);
    site.set_job("pre-upgrade", "Succeeded");
    ["r-a", "r-b"].into_iter().for_each(|name| site.await_ready(name));
    assert!(!site.writes().iter().any(|request| request.starts_with("delete") && request.contains("/moved")));
}

#[test]
fn a_hook_may_be_of_a_kind_that_comes_only_later() {
    let site = Site::new();
    let group = format!("{}.test", site.id);
    let late =
        widget(&group, "w", "{}").replace("name: w", "name: w, annotations: {helm.sh/hook: post-install}");
    site.publish("app", "", &(config_map("seen", "one") + &late));
    site.await_seen("one");
    site.edge.apply(&widget_crd(&group).replace("Namespaced", "Cluster")).unwrap();
    site.await_ready("app");
    site.edge.get(&format!("widgets.{group} w")).unwrap();
}

#[test]
fn a_removal_that_is_called_off_leaves_the_namespace() {
    let site = Site::new();
    let outside = format!(
        "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {}, namespace: default}}}}\n",
        site.id
    );
    let (options, manifests) =
        ("deleteNamespace: true\ndeleteDataResources: true", outside + &hook("pre-delete"));
    site.deploy("app", options, &manifests);
    site.admin.run("delete bundle app").unwrap();
    await_names(&site.edge, "jobs", &["pre-delete"]);
    site.publish("app", options, &manifests);
    site.await_ready("app");
    assert_eq!(site.edge.get(&format!("namespace {}", site.id)).unwrap()["status"]["phase"], "Active");
}

#[test]
fn an_object_that_becomes_a_hook_is_neither_pruned_nor_put_back() {
    let site = Site::new();
    site.deploy("app", "", &(config_map("a", "1") + &config_map("seen", "one") + &job("migrate", "", "")));
    let setting = config_map("seen", "two")
        .replace("name: seen", "name: seen, annotations: {helm.sh/hook: pre-upgrade}");
    let manifests = config_map("a", "1")
        + &setting
        + &job("migrate", "helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-failed", "");
    site.publish("app", "", &manifests);
    site.await_message("app", &["is running"]);
    site.set_job("migrate", "Failed");
    await_names(&site.edge, "jobs", &[]);
    site.prove_repair("a");
    assert_eq!(site.applies("jobs/migrate"), 2);

    site.publish("app", "forceSyncGeneration: 1", &manifests);
    site.set_job("migrate", "Succeeded");
    site.await_ready("app");
    assert_eq!(site.edge.get("configmap seen").unwrap()["data"]["key"], "two");
}

#[test]
fn a_hook_that_another_bundle_still_needs_outlasts_its_delete_policy() {
    let site = Site::new();
    let shared = config_map("shared", "1").replace(
        "name: shared",
        "name: shared, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}",
    );
    site.publish("slow", "", &(config_map("a", "1") + &shared + &hook("pre-install")));
    site.await_message("slow", &["is running"]);
    site.deploy("quick", "", &(config_map("b", "1") + &shared));
    site.edge.get("configmap shared").unwrap();
}
