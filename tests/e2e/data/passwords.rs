//! The Secrets and ConfigMaps that are needed to open kept data.

use super::*;

/// A database with a generated password, which its client has in a URL.
const DATABASE: &str = r#"{{ $password := randAlphaNum 16 }}
{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {key: "{{ $password }}"} }
---
{apiVersion: v1, kind: Secret, metadata: {name: client}, stringData: {url: "db://{{ $password }}@db"} }
"#;

/// It mounts the claim `data`, beside this ConfigMap and the Secret `password`.
fn database(config: &str) -> String {
    let variable = "env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: password, key: key} } }]";
    let volumes = format!(
        "volumes: [{{name: data, persistentVolumeClaim: {{claimName: data}} }},\n\
         {{name: config, projected: {{sources: [{{configMap: {{name: {config} }} }}] }} }}], containers:"
    );
    workload("db", "replicas: 0,", variable).replace("containers:", &volumes) + &config_map(config, "1")
}

fn deploy_chart(site: &Site, options: &str) {
    let template = format!("{DATABASE}{}{}", database("config"), claim("data", ""));
    site.publish_files("app", options, &[SHOP[0], ("templates/all.yaml", &template)]);
    site.await_status("app", "/display/deployed", "True");
}

#[test]
fn a_generated_password_stays_with_its_claim_and_a_reinstall_uses_it() {
    let site = Site::new();
    let url = || site.edge.get("secret/client").unwrap()["data"].take();
    let state = || (uids(&site, "pvc/data secret/password configmap/config"), site.password());
    deploy_chart(&site, "");
    let (before, first_url) = (state(), url());

    site.remove("app");
    await_names(&site.edge, "deployment/db secret/client", &[]);
    assert_has(&await_kept(&site, "password"), &["needed to open the data in PersistentVolumeClaim"]);
    assert_eq!(state(), before);

    for options in ["", "forceSyncGeneration: 1\ndeleteDataResources: true"] {
        deploy_chart(&site, options);
        assert_eq!((state(), url()), (before.clone(), first_url.clone()));
    }

    site.remove("app");
    await_names(&site.edge, "pvc/data secret/password configmap/config", &[]);
}

#[test]
fn a_replaced_config_map_is_pruned_and_the_last_one_stays_with_the_claim() {
    let site = Site::new();
    let others: String = (0..6).map(|number| secret(&format!("other-{number}"), "")).collect();
    let data = claim("data", "") + &secret("password", "");
    site.deploy("app", "", &(database("config-1") + &data + &others));

    site.deploy("app", "", &(database("config-2") + &data + &others));
    await_names(&site.edge, "configmap/config-1", &[]);
    await_field(&site.edge, "deployment/db", "/status/observedGeneration", 2);

    // The workload stays, and goes on without the claim.
    site.deploy("app", "", &(workload("db", "replicas: 0,", "") + &others));
    for name in ["data", "password", "config-2"] {
        await_kept(&site, name);
    }
    uids(&site, "pvc/data secret/password configmap/config-2");
}

#[test]
fn a_secret_of_another_bundle_stays_after_the_workload_has_gone() {
    let mut site = Site::new();
    site.deploy("secrets", "", &(secret("db", "") + &secret("unused", "")));
    site.deploy("db", "", &stateful_set("db", "", ""));
    let before = uids(&site, "pvc/data-db-0 secret/db");

    site.remove("db");
    await_names(&site.edge, "statefulsets,pods,controllerrevisions", &[]);
    site.restart_agent("");
    site.remove("secrets");
    await_names(&site.edge, "secrets", &["db"]);
    assert_eq!(uids(&site, "pvc/data-db-0 secret/db"), before);
}
