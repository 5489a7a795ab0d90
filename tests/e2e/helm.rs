//! Charts on a cluster.

use crate::charts::*;
use crate::fixture::*;

#[test]
fn a_secret_from_lookup_or_else_random_keeps_its_bytes() {
    let mut site = Site::new();
    let template = r#"{{ $old := (lookup "v1" "Secret" .Release.Namespace "keys").data }}
apiVersion: v1
kind: Secret
metadata: {name: keys}
data:
  looked: {{ $old.looked | default (randAlpha 12 | b64enc) }}
  random: {{ randAlpha 12 | b64enc }}
"#
    .to_owned()
        + &showing("{{ .Values.v }}");
    let keys = |site: &Site| eventually(|| Ok(site.edge.get("secret keys")?["data"].take())).unwrap();
    site.publish_chart("app", "helm: {values: {v: one}}", &template, &[]);
    site.await_ready("app");
    let first = keys(&site);

    site.restart_agent("");
    site.prove_repair("seen");
    site.edge.run("delete secret keys --wait=false").unwrap();
    assert_eq!(keys(&site), first);
    site.publish_chart("app", "keepResources: true\nhelm: {values: {v: one}}", &template, &[]);
    site.await_ready("app");
    assert_eq!(keys(&site), first);

    site.publish_chart("app", "helm: {values: {v: two}}", &template, &[]);
    site.await_ready("app");
    assert!(keys(&site)["looked"] == first["looked"] && keys(&site)["random"] != first["random"]);
}

#[test]
fn crds_their_resources_and_a_lookup_install_in_one_pass_and_the_crd_stays() {
    let mut site = Site::new();
    let group = format!("{}.test", site.id);
    let (crd, name) = (widget_crd(&group), format!("crd widgets.{group}"));
    let facts = format!(
        r#"{{{{ .Capabilities.APIVersions.Has "{group}/v1" }}}} {{{{ (lookup "{group}/v1" "Widget" "" "").items | len }}}}"#
    );
    let template = widget(&group, "w", "{size: 1}") + &showing(&facts);
    site.publish_chart("app", "deleteCRDResources: true", &template, &[("crds/a.yaml", &crd)]);
    site.await_ready("app");
    site.await_seen("true 0");
    assert!(!site.agent.log().contains("ERROR"), "{}", site.agent.log());

    site.publish_chart(
        "twin",
        "",
        &config_map("twin", "1"),
        &[("crds/a.yaml", &crd.replace("size:", "renamed:"))],
    );
    site.await_ready("twin");
    assert_eq!(site.edge.get(&name).unwrap()["metadata"]["generation"], 1);
    site.remove("twin");
    site.edge.run(&format!("delete {name} --wait=false")).unwrap();
    site.agent.await_log("repaired Widget").unwrap();
    site.remove("app");
    await_field(
        &site.admin,
        "clusters",
        "/items/0/status/agent/keptResources/0/name",
        format!("widgets.{group}"),
    );
    site.edge.get(&name).unwrap();
}

#[test]
fn a_chart_knows_its_release_and_its_cluster_and_what_it_keeps_stays() {
    let site = Site::new();
    let facts = "{{ .Release.Name }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }} {{ .Release.Revision }} \
        {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has \"policy/v1beta1\" }}";
    let template =
        showing(facts).replace("  name:", "  annotations: {helm.sh/resource-policy: keep}\n  name:");
    site.publish_chart("app", "", &template, &[]);
    site.await_seen("app true false 1 34 false");
    site.await_ready("app");
    site.publish_chart("app", "forceSyncGeneration: 1\nhelm: {releaseName: own}", &template, &[]);
    site.await_seen("own false true 2 34 false");
    site.remove("app");
    site.edge.get("configmap seen").unwrap();
}

#[test]
fn a_render_error_shows_the_charts_message_and_leaves_the_deployed_version_alone() {
    let site = Site::new();
    let template = showing(r#"{{ required "say which host" .Values.host }}"#);
    site.publish_chart("app", "helm: {values: {host: a}}", &template, &[]);
    site.await_ready("app");
    site.publish_chart("app", "", &template, &[]);
    site.await_message("app", &["ErrApplied", "app/templates/all.yaml", "say which host"]);
    site.prove_repair("seen");
}

#[test]
fn a_slow_render_is_cut_off_and_one_that_kills_the_agent_is_set_aside() {
    let mut site = Site::start(Hub::new(""), shared_plane(), "--render-timeout 3s");
    let endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}";
    site.publish_chart("slow", "", endless, &[]);
    site.await_message("slow", &["did not finish within 3s"]);
    for count in 1..=2 {
        site.restart_agent("--render-timeout 8s");
        let noted = eventually(|| {
            let note = site.agent_state().run("get secrets -o name")?;
            ensure!(
                note.contains("-attempts")
                    && site.applies(
                        note.lines()
                            .find(|name| name.ends_with("-attempts"))
                            .unwrap()
                            .trim_start_matches("secret/")
                    ) > count
            );
            Ok(())
        });
        noted.unwrap();
    }
    site.restart_agent("");
    site.await_message("slow", &["died 2 times", "set aside"]);
    site.publish_chart("other", "", &showing("fine"), &[]);
    site.await_seen("fine");
}

#[test]
fn atomic_returns_to_the_last_good_render_and_stays_there() {
    let mut site = Site::new();
    let options = "helm: {atomic: true, timeoutSeconds: 5, takeOwnership: true}";
    let rollback_hook = config_map("noted", "1")
        .replace("name: noted", "name: noted, annotations: {helm.sh/hook: post-rollback}");
    site.publish("app", options, &(config_map("seen", "good") + &config_map("old", "1") + &rollback_hook));
    site.await_ready("app");
    site.edge.apply(&config_map("found", "theirs")).unwrap();
    let uid = |site: &Site| site.edge.get("configmap old").unwrap()["metadata"]["uid"].take();
    let before = uid(&site);

    site.publish(
        "app",
        options,
        &(config_map("seen", "bad") + &config_map("found", "ours") + &workload("never", "", "")),
    );
    site.await_message(
        "app",
        &["ErrApplied", "Deployment", "not ready after timeoutSeconds (5)", "last good version is restored"],
    );
    site.await_seen("good");
    await_names(&site.edge, "deployments", &[]);
    await_names(&site.edge, "configmaps", &["found", "kube-root-ca.crt", "noted", "old", "seen"]);
    site.restart_agent("");
    site.agent.await_log("connected to the upstream").unwrap();
    site.prove_repair("seen");
    site.await_message("app", &["last good version is restored"]);
    assert_eq!((site.applies("deployments/never"), uid(&site)), (1, before));

    site.publish(
        "app",
        "helm: {atomic: true}",
        &(config_map("seen", "worse") + &config_map("Not_A_Name", "1")),
    );
    site.await_message("app", &["metadata.name", "last good version is restored"]);
    site.await_seen("good");
    site.publish("app", options, &config_map("seen", "mended"));
    site.await_ready("app");
    await_names(&site.edge, "configmaps seen old", &["seen"]);
}

#[test]
fn a_timeout_waits_for_readiness_and_jobs_and_a_late_release_still_goes_on() {
    let site = Site::new();
    let after = config_map("after", "1")
        .replace("name: after", "name: after, annotations: {helm.sh/hook: post-install}");
    site.publish(
        "app",
        "helm: {timeoutSeconds: 4, waitForJobs: true, atomic: true}",
        &(job("fill", "", "") + &after),
    );
    site.await_message("app", &["NotReady", "fill", "not ready after timeoutSeconds (4)"]);
    await_names(&site.edge, "configmap after", &[]);
    site.set_job("fill", "Succeeded");
    site.await_ready("app");
    site.edge.get("configmap after").unwrap();
}

#[test]
fn force_replaces_an_object_in_place() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.edge.run(r#"patch configmap a -p {"data":{"added":"1"}}"#).unwrap();
    let before = site.edge.get("configmap a").unwrap();
    site.publish("app", "helm: {force: true}", &(config_map("a", "1") + &config_map("b", "1")));
    let after = await_field(&site.edge, "configmap a", "/data", json!({"key": "1"}));
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

#[test]
fn a_renamed_bundle_goes_on_with_the_release_of_its_name() {
    let site = Site::new();
    let template = showing("{{ .Release.IsInstall }} {{ .Release.Revision }}");
    site.publish_chart("app", "name: old\nhelm: {releaseName: db}", &template, &[]);
    site.await_ready("old");
    let seeded = template + &job("seed", "helm.sh/hook: pre-install", "");
    site.publish_chart(
        "app",
        "name: new\nhelm: {releaseName: db}",
        &(seeded.clone() + &job("check", "helm.sh/hook: post-upgrade", "")),
        &[],
    );
    site.await_seen("false 2");
    site.set_job("check", "Failed");
    await_names(&site.admin, "bundledeployments -A", &["new"]);
    site.publish_chart("app", "name: new\nhelm: {releaseName: db}", &seeded, &[]);
    site.await_seen("false 3");
    await_names(&site.edge, "jobs", &["check"]);
}
