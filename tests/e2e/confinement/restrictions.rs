//! What a GitRepoRestriction keeps a repository and a namespace's admins from.

use crate::fixture::*;
use crate::forge::*;

fn restrict(admin: &Kubectl, mut rules: Value) {
    rules["apiVersion"] = "fleet.cattle.io/v1alpha1".into();
    rules["kind"] = "GitRepoRestriction".into();
    rules["metadata"] = json!({"name": "rule"});
    admin.apply(&rules.to_string()).unwrap();
}

#[test]
fn a_restricted_repository_deploys_only_as_an_allowed_account_and_keeps_what_it_has() {
    let hub = Hub::new("");
    let forge = Forge::start();
    let shop = hub.caller("shop", json!({}));
    forge.push(&[("a.yaml", &config_map("a", "1"))]);
    forge.follow(&hub.admin, "app", json!({}));
    let deployed = shop.await_bundles(&["app"])["deployments"].take();

    restrict(&hub.admin, json!({"allowedServiceAccounts": ["narrow"]}));
    let customized = |account: &str| {
        format!("targetCustomizations: [{{name: one, clusterName: shop, serviceAccount: {account}}}]")
    };
    for (fleet_yaml, expected) in [
        (String::new(), "it would have the agent's rights"),
        (format!("serviceAccount: narrow\n{}", customized("wide")), "does not allow the serviceAccount wide"),
        (customized("narrow"), "it would have the agent's rights"),
    ] {
        let commit = forge.push(&[("fleet.yaml", &fleet_yaml), ("a.yaml", &config_map("a", "2"))]);
        await_repo(&hub.admin, "app", "ReadFailed", &[&commit[..7], expected]);
        assert_eq!(shop.await_bundles(&["app"])["deployments"], deployed);
    }

    let commit = forge.push(&[("fleet.yaml", "serviceAccount: narrow")]);
    await_commit(&hub.admin, "app", &commit);
    await_field(&hub.admin, "bundle app", "/spec/serviceAccount", "narrow");
}

#[test]
fn a_repository_must_fit_a_whole_pattern_and_keeps_what_it_has_if_it_does_not() {
    let hub = Hub::new("");
    let forge = Forge::start();
    let shop = hub.caller("shop", json!({}));
    let commit = forge.push(&[("a.yaml", &config_map("a", "1"))]);
    let allow = |pattern: String| {
        restrict(&hub.admin, json!({"allowedRepoPatterns": [pattern], "allowedServiceAccounts": ["narrow"]}));
    };

    allow(format!("{}/fleet.*", forge.url));
    forge.follow(&hub.admin, "app", json!({"serviceAccount": "narrow"}));
    await_commit(&hub.admin, "app", &commit);
    shop.await_bundles(&["app"]);

    allow("/fleet.*".into());
    await_repo(&hub.admin, "app", "NotAccepted", &["allowedRepoPatterns are /fleet.*", "whole URL"]);

    allow(format!("{}/team/.*", forge.url));
    let repo = format!("{}/team/../fleet.git", forge.url);
    forge.follow(&hub.admin, "app", json!({"serviceAccount": "narrow", "repo": repo}));
    await_repo(&hub.admin, "app", "NotAccepted", &["/team/.*"]);
    shop.await_bundles(&["app"]);
}

#[test]
fn a_namespaces_admin_gets_around_its_restriction_by_no_route() {
    let hub = Hub::new("");
    let tenant = hub.issue("tom", "--role admin --namespaces team");
    let owner = hub.admin.in_namespace("team");
    let bundle = |name: &str, labels: Value, mut spec: Value| {
        spec["resources"] = json!([{"name": "a.yaml", "content": config_map("a", "1")}]);
        resource("Bundle", name, labels, spec)
    };
    tenant.apply(&bundle("earlier", json!({}), json!({}))).unwrap();

    restrict(&owner, json!({"allowedServiceAccounts": ["narrow"], "allowedTargetNamespaces": ["till"]}));
    let confined = json!({"serviceAccount": "narrow", "namespace": "till"});
    tenant.apply(&bundle("own", json!({}), confined)).unwrap();
    tenant.run(r#"patch bundle earlier --type merge -p {"spec":{"paused":true}}"#).unwrap();
    owner.apply(&bundle("free", json!({}), json!({}))).unwrap();

    for (object, expected) in [
        (bundle("bare", json!({}), json!({"namespace": "till"})), "the agent's rights"),
        (bundle("anywhere", json!({}), json!({"serviceAccount": "narrow"})), "allowedTargetNamespaces"),
        (bundle("pinnace-agent", json!({"pinnace/system": "agent"}), json!({})), "what the agents run"),
        (resource("Cluster", "c", json!({}), json!({"privateRepoURL": "r.test"})), "what the agents run"),
    ] {
        assert_has(&refused(tenant.attempt("create -f -", &object)), &[expected]);
    }
    for (edit, expected) in [
        (r#"patch bundle own --type merge -p {"spec":{"serviceAccount":null}}"#, "the agent's rights"),
        (
            r#"patch bundle earlier --type merge -p {"spec":{"resources":[{"name":"b"}]}}"#,
            "the agent's rights",
        ),
        (r#"annotate bundle own pinnace/imposed={"serviceAccount":"wide"}"#, "only its GitRepo"),
    ] {
        assert_has(&refused(tenant.attempt(edit, "")), &[expected]);
    }

    let apply = |fleet_yaml: &str| {
        let directory = hub.directory(&[("fleet.yaml", fleet_yaml), ("a.yaml", &config_map("a", "1"))]);
        hub.pinnace_as(&tenant, &format!("apply applied --all-clusters {}", directory.display()))
    };
    assert_has(&refused(Ok(apply("namespace: till"))), &["the agent's rights"]);
    apply("{namespace: till, serviceAccount: narrow}").ok().unwrap();
}

#[test]
fn a_tenant_cannot_name_a_cluster_into_the_place_of_anothers() {
    let long = "x".repeat(50);
    let hub = Hub::new("");
    let theirs = pinnace_crds::names::cluster_home("fleet-default", &long);
    hub.caller(&long, json!({}));

    // Only the first 57 characters and five digits of a hash tell them apart.
    let name = format!("default-{}2393652", &long[..40]);
    assert_eq!(pinnace_crds::names::cluster_home("fleet", &name), theirs);

    let tenant = hub.issue("tom", "--role admin --namespaces fleet");
    let cluster = resource("Cluster", &name, json!({}), json!({}));
    assert_has(&refused(tenant.attempt("create -f -", &cluster)), &["same status.namespace"]);
}
