//! Finding drift, and what is done about it.

use crate::fixture::*;

const ENV: &str = "/spec/template/spec/containers/0/env";

#[test]
fn edits_deletions_and_stripped_labels_are_repaired() {
    let site = Site::new();
    site.deploy("app", "", &config_map("a", "1"));
    site.prove_repair("a");
    for damage in [
        "delete configmap a --wait=false",
        "label configmap a pinnace/agent- pinnace/deployment-",
        r#"patch configmap a -p {"data":null}"#,
    ] {
        site.edge.run(damage).unwrap();
        await_field(&site.edge, "configmaps -l pinnace/deployment=app", "/items/0/data/key", "1");
    }
    let uid = site.edge.get("configmap a").unwrap()["metadata"]["uid"].take();
    site.edge.run(&format!("delete namespace {} --wait=false", site.id)).unwrap();
    eventually(|| {
        ensure!(site.edge.get("configmap a")?["metadata"]["uid"] != uid);
        Ok(())
    })
    .unwrap();
    site.await_ready("app");
}

#[test]
fn replicas_return_and_an_added_variable_is_listed_until_force_removes_it() {
    let site = Site::new();
    let web = workload("web", "replicas: 0,", "");
    site.deploy("app", "", &web);
    site.edge.run("set env deployment/web EXTRA=1").unwrap();
    site.edge.run("scale deployment web --replicas 4").unwrap();
    await_field(&site.edge, "deployment web", "/spec/replicas", 0);
    site.await_ready("app");
    let status = site.await_status("app", "/addedFields/0/manager", "kubectl-set");
    assert_eq!(
        status["addedFields"][0]["fields"],
        json!(["spec.template.spec.containers[name=main].env[name=EXTRA]"])
    );
    let before = await_field(&site.edge, "deployment web", &format!("{ENV}/0/name"), "EXTRA");

    assert_eq!(site.deploy("app", "correctDrift: {force: true}", &web)["addedFields"], Value::Null);
    assert_eq!(site.edge.get("deployment web").unwrap().pointer(ENV), None);
    site.edge.run("set env deployment/web AGAIN=1").unwrap();
    let after = await_field(&site.edge, "deployment web", ENV, Value::Null);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

#[test]
fn drift_is_only_reported_where_the_upstream_or_the_bundle_says_so() {
    let site = Site::start(Hub::new("--drift report"), shared_plane(), "");
    site.deploy("app", "", &(config_map("edited", "1") + &config_map("gone", "1")));
    site.deploy("corrected", "correctDrift: {enabled: true}", &config_map("other", "1"));
    let edit = |value: &str| {
        site.edge.run(&format!(r#"patch configmap edited -p {{"data":{{"key":"{value}"}}}}"#)).unwrap()
    };
    edit("2");
    let status = site.await_status("app", "/display/state", "Modified");
    assert_eq!(status["modifiedStatus"][0]["patch"], r#"{"data":{"key":"1"}}"#);
    // Put back by hand, the field is no longer ours, and a second edit must still be seen.
    edit("1");
    site.await_ready("app");
    edit("3");
    site.edge.run("delete configmap gone").unwrap();
    site.await_message(
        "app",
        &["Modified(1)", "data.key changed by kubectl-patch", "gone: missing", "only reported"],
    );
    let counts = site.await_status("app", "/modifiedStatus/1/missing", true)["resourceCounts"].take();
    assert_eq!((&counts["modified"], &counts["missing"]), (&json!(1), &json!(1)));
    site.prove_repair("other");
    assert_eq!(site.edge.get("configmap edited").unwrap()["data"]["key"], "3");

    site.deploy("app", "forceSyncGeneration: 1", &(config_map("edited", "1") + &config_map("gone", "1")));
    site.await_ready("app");
    assert_eq!(site.edge.get("configmap edited").unwrap()["data"]["key"], "1");
}

#[test]
fn a_hold_suspends_repair_and_shows_in_status() {
    let site = Site::new();
    site.deploy("app", "correctDrift: {force: true}", &(config_map("held", "1") + &config_map("other", "1")));
    site.edge.run("annotate configmap held pinnace/hold=true").unwrap();
    assert_eq!(site.await_status("app", "/heldResources/0/name", "held")["display"]["state"], "Ready");
    site.edge.run(r#"patch configmap held -p {"data":{"key":"hotfix","extra":"x"}}"#).unwrap();
    site.await_message("app", &["Modified(1)", "pinnace/hold suspends its repair"]);
    site.deploy("app", "correctDrift: {force: true}", &(config_map("held", "1") + &config_map("other", "2")));
    assert_eq!(site.edge.get("configmap held").unwrap()["data"], json!({"key": "hotfix", "extra": "x"}));
    site.edge.run("annotate configmap held pinnace/hold-").unwrap();
    await_field(&site.edge, "configmap held", "/data", json!({"key": "1"}));
    site.await_ready("app");
}

#[test]
fn an_autoscaler_keeps_its_replica_count() {
    let site = Site::new();
    let scaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, \
        spec: {minReplicas: 1, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}";
    // This cluster has no metrics, which its autoscalers complain of.
    let options = "ignore: {conditions: [{type: ScalingActive}]}";
    let manifests = workload("web", "replicas: 1,", "")
        + &workload("outside", "replicas: 1,", "")
        + &config_map("a", "1")
        + scaler;
    site.deploy("app", options, &manifests);
    site.edge.run("autoscale deployment outside --min 2 --max 4").unwrap();
    site.edge.run("scale deployment web --replicas 3").unwrap();
    await_field(&site.edge, "deployment outside", "/status/replicas", 2);
    site.prove_repair("a");
    site.run_pods(&site.edge, "app");
    site.deploy("app", options, &manifests.replace("app:1", "app:2"));
    let replicas = "get deployments -o jsonpath={.items[*].spec.replicas},{..image}";
    assert_eq!(site.edge.run(replicas).unwrap(), "2 3,app:2 app:2");

    // At zero an autoscaler switches itself off, so that is drift.
    site.edge.run("scale deployment web --replicas 0").unwrap();
    await_field(&site.edge, "deployment web", "/spec/replicas", 1);
    site.edge.run("delete horizontalpodautoscaler outside").unwrap();
    await_field(&site.edge, "deployment outside", "/spec/replicas", 1);
}

#[test]
fn a_job_that_its_ttl_removed_does_not_run_again() {
    let mut site = Site::new();
    let job = |name: &str| {
        format!(
            "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{ttlSecondsAfterFinished: 0, backoffLimit: 0, \
            template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: i}}]}}}}}}}}\n"
        )
    };
    site.deploy("done", "", &(job("done") + &config_map("a", "1")));
    site.deploy("failed", "", &job("failed"));
    site.await_ready("failed");
    site.edge.run("delete job failed --wait=false").unwrap();
    site.agent.await_log(&format!("repaired Job {}/failed", site.id)).unwrap();
    for (name, phase) in [("done", "Succeeded"), ("failed", "Failed")] {
        let finished = eventually(|| {
            for pod in site.edge.run(&format!("get pods -l job-name={name} -o name"))?.lines() {
                site.edge.run(&format!(
                    r#"patch {pod} --subresource status -p {{"status":{{"phase":"{phase}"}}}}"#
                ))?;
            }
            ensure!(site.edge.run(&format!("get job {name} --ignore-not-found"))?.is_empty());
            Ok(())
        });
        finished.unwrap();
    }
    site.await_message("failed", &["NotReady(1)", "Failed is True"]);
    site.restart_agent("");
    site.deploy("done", "", &(job("done") + &config_map("a", "2")));
    site.await_ready("done");
    assert_eq!(
        site.deploy("failed", "forceSyncGeneration: 1", &job("failed"))["display"]["state"],
        "NotReady"
    );
    assert_eq!(site.writes().iter().filter(|write| write.contains("jobs/done")).count(), 1);
}

#[test]
fn a_ca_bundle_that_a_controller_fills_in_stays() {
    let site = Site::new();
    let object = format!("validatingwebhookconfiguration {}", site.id);
    let hook = |name: &str, ca: &str| {
        format!(
            "{{name: {name}.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 5, clientConfig: {{service: {{namespace: none, name: none}}, {ca}}}}}"
        )
    };
    let manifest = format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: {}}}, webhooks: [{}, {}]}}",
        site.id,
        hook("absent", ""),
        hook("empty", "caBundle: ''")
    );
    site.deploy("app", "correctDrift: {force: true}", &manifest);
    for (path, value) in [
        ("0/clientConfig/caBundle", r#""Y2E=""#),
        ("1/clientConfig/caBundle", r#""Y2E=""#),
        ("0/timeoutSeconds", "9"),
    ] {
        site.edge.run(&format!(r#"patch {object} --field-manager injector --type json -p [{{"op":"add","path":"/webhooks/{path}","value":{value}}}]"#)).unwrap();
    }
    await_field(&site.edge, &object, "/webhooks/0/timeoutSeconds", 5);
    site.deploy(
        "app",
        "correctDrift: {force: true}",
        &manifest.replace("timeoutSeconds: 5", "timeoutSeconds: 6"),
    );
    site.await_ready("app");
    assert_eq!(
        site.edge.run(&format!("get {object} -o jsonpath={{.webhooks[*].clientConfig.caBundle}}")).unwrap(),
        "Y2E= Y2E="
    );
}

#[test]
fn repair_backs_off_from_a_rival_and_names_it() {
    let site = Site::new();
    site.deploy("app", "", &(config_map("contested", "1") + &config_map("other", "1")));
    let state =
        || site.agent_state().run("get secrets -o jsonpath={.items[*].metadata.resourceVersion}").unwrap();
    let before = state();
    let (api, url) = direct(&site.edge);
    let url =
        format!("{url}/api/v1/namespaces/{}/configmaps/contested?fieldManager=rival-controller", site.id);
    for _ in 0..1000 {
        let reset = api
            .patch(&url)
            .header("content-type", "application/merge-patch+json")
            .body(r#"{"data":{"key":"theirs"}}"#);
        assert_eq!(answer(reset).0, 200);
    }
    let named = eventually(|| {
        answer(
            api.patch(&url)
                .header("content-type", "application/merge-patch+json")
                .body(r#"{"data":{"key":"theirs"}}"#),
        );
        let told = site
            .admin
            .run("get bundledeployments -A -o yaml")?
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        ensure!(
            told.contains("changed by rival-controller; repair is backing off")
                && told.contains("rival-controller keeps undoing")
        );
        Ok(())
    });
    named.unwrap();
    site.prove_repair("other");
    assert!(site.writes().iter().filter(|write| write.contains("contested")).count() < 16);
    assert_eq!(state(), before);
}

#[test]
fn an_edited_port_is_put_back_and_an_added_one_stays() {
    let site = Site::new();
    let service = |name: &str, ports: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{ports: [{ports}]}}}}\n"
        )
    };
    site.deploy(
        "app",
        "",
        &(service("bare", "{port: 80}")
            + &service("named", "{name: web, port: 80}")
            + &workload("web", "", "ports: [{containerPort: 80}]")),
    );
    site.edge.run(r#"patch service named -p {"spec":{"ports":[{"name":"debug","port":9000}]}}"#).unwrap();
    let script =
        site.directory(&[("edit.sed", r"s/ \(port\|containerPort\): 80$/ \1: 81/")]).join("edit.sed");
    let editor = format!("sed -i -f {}", script.display());
    for object in ["service bare", "service named", "deployment web"] {
        run(site.edge.command(&format!("edit {object}")).unwrap().env("KUBE_EDITOR", &editor), "")
            .unwrap()
            .ok()
            .unwrap();
    }
    for (object, ports, expected) in [
        ("service bare", "port", &["80"][..]),
        ("service named", "port", &["80", "9000"]),
        ("deployment web", "containerPort", &["80"]),
    ] {
        let repaired = eventually(|| {
            let found = site.edge.run(&format!("get {object} -o jsonpath={{..ports[*].{ports}}}"))?;
            ensure!(
                found.split(' ').collect::<std::collections::BTreeSet<_>>().iter().eq(expected),
                "{object}: {found}"
            );
            Ok(())
        });
        repaired.unwrap();
    }
    site.await_status("app", "/modifiedStatus", Value::Null);
    assert_eq!(site.agent.log().matches("repaired").count(), 3, "the edits were made");
}

#[test]
fn a_kind_that_cannot_be_watched_is_named_and_still_repaired() {
    let site = Site::new();
    let id = &site.id;
    let account = format!("system:serviceaccount:{id}-agent:default");
    site.edge.run(&format!("create namespace {id}")).unwrap();
    for kubectl in [&site.edge, &site.agent_state()] {
        kubectl
            .run(&format!("create rolebinding narrow --clusterrole cluster-admin --user {account}"))
            .unwrap();
    }
    let mut kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(&site.edge.kubeconfig).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = account.into();
    let folder = site.directory(&[("kubeconfig", &kubeconfig.to_string())]);
    let mut site = site;
    site.agent.kill();
    let flags = format!("--namespace {}-agent --client-id narrow", site.id);
    site.agent = start_agent(
        &site.bootstrap,
        &Kubectl::new(&folder.join("kubeconfig"), &folder),
        &flags,
        &site.path("narrow.log"),
    )
    .unwrap();

    site.deploy("app", "", &config_map("a", "1"));
    site.await_message("app", &["Warnings(1)", "ConfigMap cannot be watched", "forbidden"]);
    site.prove_repair("a");
}

#[test]
fn a_new_version_displaces_only_the_items_that_clash_with_it() {
    let site = Site::new();
    let version = |port: u16, aliases: &str| {
        let web = workload("web", "", "").replace("{containers:", &format!("{{{aliases} containers:"));
        format!(
            "{web}---\n{{apiVersion: v1, kind: Service, metadata: {{name: s}}, spec: {{ports: [{{port: {port}}}]}}}}"
        )
    };
    let options = "correctDrift: {enabled: false}";
    site.deploy("app", options, &version(80, ""));
    site.edge.run(r#"patch deployment web -p {"spec":{"template":{"spec":{"hostAliases":[{"ip":"192.0.2.9","hostnames":["printer"]}]}}}}"#).unwrap();
    site.edge
        .run(r#"patch service s --type json -p [{"op":"replace","path":"/spec/ports/0/port","value":81}]"#)
        .unwrap();
    site.deploy("app", options, &version(82, "hostAliases: [{ip: 192.0.2.2, hostnames: [db]}],"));
    assert_eq!(site.edge.run("get service s -o jsonpath={..port}").unwrap(), "82");
    assert_has(&site.edge.run("get deployment web -o jsonpath={..hostAliases}").unwrap(), &["printer", "db"]);
}
