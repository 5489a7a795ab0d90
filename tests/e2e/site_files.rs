//! A cluster is served only the files that it uses, and only versions that its agent can deploy.

use reqwest::Method;

use crate::fixture::*;

/// The status of a download, and what it unpacks to.
fn download(caller: &Caller, digest: &Value) -> (u16, String) {
    let path = format!("/v1/content/{}", digest.as_str().unwrap());
    let response = caller.request(Method::GET, &path).send().unwrap();
    let status = response.status().as_u16();
    let bytes = zstd::decode_all(&*response.bytes().unwrap()).unwrap_or_default();
    (status, String::from_utf8(bytes).unwrap())
}

fn order(caller: &Caller) -> Value {
    caller.await_bundles(&["app"])["deployments"][0].take()
}

fn secret(password: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{password: {password}}}}}"
    )
}

#[test]
fn a_cluster_can_download_no_other_sites_overlay_or_kustomization() {
    let kustomization = "resources: [../../base, login.yaml]";
    let styles = [
        ("yaml: {overlays: [ENV]}", vec![]),
        (
            "kustomize: {dir: overlays/ENV}",
            vec![
                ("base/kustomization.yaml", "resources: [a.yaml]"),
                ("overlays/prod/kustomization.yaml", kustomization),
                ("overlays/lab/kustomization.yaml", kustomization),
            ],
        ),
    ];
    for (option, more) in styles {
        let mut hub = Hub::new("");
        let [prod, twin, lab] = [("prod", "prod"), ("twin", "prod"), ("lab", "lab")]
            .map(|(name, env)| hub.caller(name, json!({"env": env})));
        let customization = |env: &str| {
            format!(
                "- {{name: {env}, clusterSelector: {{matchLabels: {{env: {env}}}}}, {}}}\n",
                option.replace("ENV", env)
            )
        };
        let fleet = format!(
            "rolloutStrategy: {{maxUnavailable: 100%}}\ntargetCustomizations:\n{}{}",
            customization("prod"),
            customization("lab")
        );
        let send = |hub: &Hub, lab_password: &str| {
            let (base, own, other) = (config_map("a", "shared"), secret("prod-only"), secret(lab_password));
            let files = [
                ("fleet.yaml", fleet.as_str()),
                ("base/a.yaml", &base),
                ("overlays/prod/login.yaml", &own),
                ("overlays/lab/login.yaml", &other),
            ];
            hub.send("app", "--all-clusters", &[&files[..], &more].concat());
        };
        send(&hub, "lab-only");

        let (own, labs) = (order(&prod), order(&lab));
        let (_, files) = download(&prod, &own["content"]);
        assert_has(&files, &["shared", "prod-only"]);
        assert!(!files.contains("lab-only"), "{files}");
        assert_eq!(order(&twin)["content"], own["content"]);

        let whole = hub.admin.get("bundle app").unwrap()["status"]["versions"][0]["content"].take();
        assert_eq!([download(&prod, &labs["content"]).0, download(&prod, &whole).0], [404, 404]);

        // Neither another site's change nor a restart gives it anything to do.
        send(&hub, "lab-changed");
        await_that("the lab has the change", || {
            download(&lab, &order(&lab)["content"]).1.contains("lab-changed")
        });
        hub.upstream.restart("").unwrap();
        send(&hub, "lab-again");
        await_that("the lab has the next", || {
            download(&lab, &order(&lab)["content"]).1.contains("lab-again")
        });
        assert_eq!(order(&prod)["generation"], own["generation"]);
    }
}

#[test]
fn a_version_that_needs_more_than_an_agent_announces_waits_and_says_so() {
    let hub = Hub::new("");
    let old = hub.caller("old", json!({}));
    let manifest = config_map("a", "1");
    hub.send("app", "--all-clusters", &[("a.yaml", &manifest)]);
    let first = order(&old);
    old.report(&first, json!({}));
    hub.await_ready("app");

    hub.send("app", "--all-clusters", &[("a.yaml", &manifest), ("kustomization.yml", "resources: [a.yaml]")]);
    hub.await_message(
        "app",
        &["waits for an agent with the capability strict-render", "upgrade this cluster's agent"],
    );
    assert_eq!(order(&old)["content"], first["content"]);

    let announcement = json!({"cluster": {"capabilities": ["strict-render", "of-a-newer-release"]}});
    assert_eq!(answer(old.request(Method::POST, "/v1/status").body(announcement.to_string())).0, 200);
    await_that("it gets the version", || order(&old)["content"] != first["content"]);
}

#[test]
fn the_agent_announces_its_capabilities() {
    let site = Site::new();
    await_field(
        &site.admin,
        "clusters",
        "/items/0/status/agent/capabilities",
        pinnace_crds::Capability::names(),
    );
}
