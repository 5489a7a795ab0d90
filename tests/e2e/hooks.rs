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
        site.end_job(&format!("pre-{verb}"), "Succeeded");
        site.await_message("app", &[&format!("the post-{verb} hook Job")]);
        assert_eq!(seen(&site), version);
        site.agent.kill();
        site.end_job(&format!("post-{verb}"), "Succeeded");
        site.restart_agent("");
        site.await_ready("app");
    }
    site.publish_chart("app", "correctDrift: {force: true}\nhelm: {values: {v: two}}", &template, &[]);
    site.await_ready("app");

    site.admin.run("delete bundle app").unwrap();
    await_names(&site.edge, "job pre-delete", &["pre-delete"]);
    assert_eq!(seen(&site), "two");
    site.end_job("pre-delete", "Succeeded");
    await_names(&site.edge, "job post-delete", &["post-delete"]);
    assert_eq!(seen(&site), Value::Null);
    site.end_job("post-delete", "Succeeded");
    await_names(&site.admin, "bundledeployments -A", &[]);
    assert_eq!(events.map(|event| site.applies(&format!("jobs/{event}"))), [1, 1, 1, 1, 1, 1, 0]);
    await_names(&site.agent_state(), "secrets", &["pinnace-identity"]);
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
        site.end_job("z-first", "Succeeded");
        site.await_message("app", &["a-last is running"]);
        await_names(&site.edge, "jobs", &["a-last", "z-first"]);
        site.end_job("a-last", "Succeeded");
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
    site.end_job("migrate", "Failed");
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
    site.end_job("migrate", "Succeeded");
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
    site.end_job("pre-delete", "Failed");
    let failed = eventually(|| {
        let status = site.admin.get("bundledeployments -A")?["items"][0]["status"].take();
        ensure!(
            status["error"].as_str().is_some_and(|error| error.contains("nothing is deleted")),
            "{status}"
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
