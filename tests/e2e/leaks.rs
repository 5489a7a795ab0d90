//! No secret leaves a cluster, or reaches a bundle that may not read it.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::charts::*;
use crate::fixture::*;

const PASSWORD: &str = "k7/Quince+Marrow=p@ss";

fn secret(name: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{password: '{PASSWORD}'}}}}\n"
    )
}

/// An entry of `exports`, which has the name of its object.
fn export(kind: &str, name: &str, key: &str) -> String {
    format!("- {{name: {name}, from: {{kind: {kind}, name: {name}, jsonPath: .data.{key}}}}}\n")
}

/// Options that import an export into the ConfigMap `into`.
fn importing(bundle: &str, export: &str, into: &str) -> String {
    format!(
        "imports:\n- {{name: given, from: {{bundle: {bundle}, export: {export}}}, to: {{kind: ConfigMap, name: {into}, field: data.key}}}}\n"
    )
}

/// Neither the upstream nor the agent's log has the password, in any form that the tests give it.
#[track_caller]
fn assert_no_leak(site: &Site) {
    let told = site.admin.run("get bundledeployments -A -o json").unwrap() + &site.agent.log();
    let forms = ["quince".to_owned(), BASE64_STANDARD.encode(PASSWORD).to_lowercase()];
    assert!(!forms.iter().any(|form| told.to_lowercase().contains(form)), "{told}");
}

#[test]
fn an_account_imports_only_the_secrets_that_it_may_read() {
    let site = Site::new();
    let exports = export("Secret", "login", "password") + &export("ConfigMap", "host", "key");
    let exports = format!("exports:\n{exports}{}", export("ConfigMap", "dsn", "key"));
    let objects =
        secret("login") + &config_map("host", "db.local") + &config_map("dsn", &format!("pw={PASSWORD}"));
    site.deploy("db", &exports, &objects);

    // A bundle without an account gets it, and may pass it on.
    let relay = importing("db", "login", "relay") + "exports:\n- {name: login, from: {import: given}}";
    site.deploy("relay", &relay, &config_map("relay", ""));
    await_field(&site.edge, "configmap relay", "/data/key", PASSWORD);

    let grant = |name: &str, rights: &str| {
        site.edge.run(&format!("create role {name} {rights}")).unwrap();
        let account = format!("--serviceaccount {}-agent:narrow", site.id);
        site.edge.run(&format!("create rolebinding {name} --role {name} {account}")).unwrap();
    };
    site.agent_state().run("create serviceaccount narrow").unwrap();
    grant("maps", "--verb get,create,patch --resource configmaps");
    let publish = |bundle: &str, export: &str| {
        let options = format!("serviceAccount: narrow\n{}", importing(bundle, export, "seen"));
        site.publish("app", &options, &config_map("seen", ""));
    };
    publish("db", "host");
    site.await_seen("db.local");

    for (bundle, export) in [("db", "dsn"), ("relay", "login"), ("db", "login")] {
        publish(bundle, export);
        let import = format!("export {export} of bundle {bundle}");
        site.await_message("app", &[&import, "narrow may not get Secret", "login"]);
        assert_eq!(site.edge.get("configmap seen").unwrap()["data"]["key"], "db.local");
    }
    site.prove_repair("seen");
    assert_no_leak(&site);

    grant("login", "--verb get --resource secrets --resource-name login");
    site.await_seen(PASSWORD);
}

#[test]
fn every_document_of_values_from_counts_and_ciphertext_is_refused() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    let give = |values: &str| {
        let given = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "given"}, "stringData": {"values.yaml": values}});
        site.edge.apply(&given.to_string()).unwrap();
    };
    give("a: one\n---\nb: two");
    let options = "helm: {valuesFrom: [{secretKeyRef: {name: given}}]}";
    site.publish_chart("app", options, &showing("{{ .Values.a }} {{ .Values.b | sha1sum | trunc 4 }}"), &[]);
    site.await_seen("one ad78");

    give("a: one\nb: ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]");
    site.await_message("app", &["valuesFrom", "has ciphertext"]);
    site.await_seen("one ad78");
}

#[test]
fn a_value_from_a_secret_is_hidden_however_a_chart_reworks_it() {
    let site = Site::new();
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    site.edge
        .run(&format!("create secret generic given --from-literal values.yaml={{\"a\":\"{PASSWORD}\"}}"))
        .unwrap();
    let options = "helm: {values: {b: plain}, valuesFrom: [{secretKeyRef: {name: given}}]}";
    let template = r#"{{ fail (cat "weak:" (upper .Values.a) (substr 3 9 .Values.a) .Values.b) }}"#;
    site.publish_chart("app", options, template, &[]);
    site.await_message("app", &["templates/all.yaml", "weak: (hidden) (hidden) plain"]);
    assert_no_leak(&site);
}

#[test]
fn an_encoded_password_in_an_export_stays_on_the_cluster() {
    let site = Site::new();
    let forms = [
        ("url", "postgres://db/shop?password=k7%2FQuince%2BMarrow%3Dp%40ss".to_owned()),
        ("partly", "db?password=k7%2fQuince+Marrow=p%40ss".to_owned()),
        ("json", r#"{"password": "k7\/Quince\u002bMarrow=p@ss"}"#.to_owned()),
        ("basic", format!("Basic {}", BASE64_STANDARD.encode(format!("shop:{PASSWORD}")))),
        ("login", "redis://:another@cache".to_owned()),
        ("host", "postgres://shop@db/shop".to_owned()),
    ];
    let exports = String::from_iter(forms.iter().map(|(name, _)| export("ConfigMap", name, "key")));
    let objects = String::from_iter(forms.iter().map(|(name, text)| config_map(name, text)));
    site.publish("db", &format!("exports:\n{exports}"), &(objects + &secret("db")));

    let status = site.await_status("db", "/exports/5/value", "postgres://shop@db/shop");
    for export in &status["exports"].as_array().unwrap()[..5] {
        assert!(export["secret"] == true && export["value"].is_null(), "{export}");
    }
    site.deploy("app", &importing("db", "url", "seen"), &config_map("seen", ""));
    site.await_seen(&forms[0].1);
    assert_no_leak(&site);
}

#[test]
fn a_secret_that_a_chart_looks_up_elsewhere_shows_nowhere() {
    let site = Site::new();
    let vault = format!("{}-vault", site.id);
    site.edge.run(&format!("create namespace {vault}")).unwrap();
    site.edge.in_namespace(&vault).apply(&secret("db")).unwrap();
    let lookup = format!(
        r#"{{{{ $found := dig "data" "password" "" (lookup "v1" "Secret" "{vault}" "db") | b64dec }}}}"#
    );

    for (template, expected) in [
        (
            r#"{{ fail (cat "weak password:" $found (b64enc $found)) }}"#,
            "(app/templates/all.yaml:2:3): weak password: (hidden) (hidden)",
        ),
        (r#"{{ fail (cat "reworked:" (upper $found) (substr 3 9 $found)) }}"#, "reworked: (hidden) (hidden)"),
        ("{apiVersion: '{{ $found }}', kind: A, metadata: {name: a} }", "in version (hidden)"),
        // What does not depend on the cluster is shown whole.
        (r#"{{ fail (printf "port %d is taken" (add 8000 80)) }}"#, "port 8080 is taken"),
    ] {
        site.publish_chart("app", "", &format!("{lookup}\n{template}"), &[]);
        site.await_message("app", &[expected]);
        assert_no_leak(&site);
    }

    let options =
        format!("correctDrift: {{enabled: false}}\nexports:\n{}", export("ConfigMap", "seen", "key"));
    site.publish_chart("app", &options, &format!("{lookup}\n{}", showing("pw={{ urlquery $found }}")), &[]);
    site.await_status("app", "/exports/0/secret", true);
    site.edge.run(r#"patch configmap seen -p {"data":{"key":"edited"}}"#).unwrap();
    site.await_status("app", "/modifiedStatus/0/patch", r#"{"data":{"key":"(hidden)"}}"#);
    assert_no_leak(&site);
}
