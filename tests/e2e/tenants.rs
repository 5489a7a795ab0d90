//! What keeps namespaces apart, and what joins them.

use crate::fixture::*;
use crate::forge::*;

fn object(kind: &str, mut fields: Value) -> String {
    (fields["apiVersion"], fields["kind"], fields["metadata"]) =
        (json!("fleet.cattle.io/v1alpha1"), json!(kind), json!({"name": "rule"}));
    fields.to_string()
}

#[test]
fn a_tenant_reaches_other_clusters_only_through_a_mapping_and_within_its_restrictions() {
    let (hub, forge) = (Hub::new("--removal-limit 0"), Forge::start());
    let (shop, team) = (hub.caller("shop", json!({})), hub.admin.in_namespace("team"));
    let first = forge.push(&[("fleet.yaml", "labels: {shared: 'yes'}"), ("a.yaml", &config_map("a", "1"))]);
    forge.follow(&team, "app", json!({}));
    await_commit(&team, "app", &first);
    hub.admin.run("create secret generic theirs --from-literal password=x").unwrap();
    forge.follow(&team, "app", json!({"helmSecretName": "theirs"}));
    await_repo(&team, "app", "NotAccepted", &["no Secret theirs in the GitRepo's namespace"]);

    let restrict = |more: Value| {
        let mut rules = json!({"allowedTargetNamespaces": ["shop"], "allowedServiceAccounts": ["clerk"]});
        rules.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        team.apply(&object("GitRepoRestriction", rules)).unwrap();
    };
    restrict(json!({}));
    forge.follow(&team, "app", json!({}));
    await_repo(&team, "app", "NotAccepted", &["spec.targetNamespace", "allowedTargetNamespaces are shop"]);
    forge.push(&[("fleet.yaml", "labels: {shared: 'yes'}\nserviceAccount: admin")]);
    forge.follow(&team, "app", json!({"targetNamespace": "shop"}));
    await_repo(&team, "app", "ReadFailed", &["does not allow the serviceAccount admin"]);
    restrict(json!({"defaultServiceAccount": "clerk"}));
    await_repo(&team, "app", "NoTargets", &[]);
    forge.push(&[("a.yaml", &config_map("a", "newer"))]);
    await_field(&team, "bundle app", "/status/versions/2/number", 3);
    // That one had no serviceAccount.
    hub.pinnace("rollback -n team app --to 1").ok().unwrap();
    shop.await_bundles(&[]);

    let mapping = json!({"bundleSelector": {"matchLabels": {"shared": "yes"}}, "namespaceSelector": {"matchLabels": {"open": "yes"}}});
    team.apply(&object("BundleNamespaceMapping", mapping)).unwrap();
    hub.admin.run("label namespace fleet-default open=yes").unwrap();
    let order = shop.await_bundles(&["app"])["deployments"][0].take();
    shop.report(&order, json!({}));
    assert_eq!(await_repo(&team, "app", "RolledBack", &[])["desiredReadyClusters"], 1);
    let deployment = hub.admin.get("bundledeployments -A -l fleet.cattle.io/bundle-namespace=team").unwrap()
        ["items"][0]
        .take();
    assert_eq!(deployment["metadata"]["labels"]["fleet.cattle.io/cluster-namespace"], "fleet-default");
    assert_eq!(deployment["spec"]["options"]["serviceAccount"], "clerk");

    team.run("delete bundlenamespacemapping rule").unwrap();
    await_repo(&team, "app", "RemovalWaiting", &["-n team bundle/app"]);
    assert_eq!(shop.await_bundles(&["app"])["deployments"][0]["leaving"], true);
    team.apply(&object("BundleNamespaceMapping", json!({"bundleSelector": {}, "namespaceSelector": {}})))
        .unwrap();
    await_repo(&team, "app", "RolledBack", &[]);

    // The cluster's own bundle of that name waits for the other to go, and then takes over in place.
    let own = hub
        .upstream
        .apply("app", &hub.directory(&[("a.yaml", &config_map("a", "2"))]), "--all-clusters")
        .unwrap();
    assert_has(&own.stderr, &["NameTaken(1) [Cluster fleet-default/shop has another namespace's bundle"]);
    team.run("delete bundlenamespacemapping rule").unwrap();
    await_repo(&team, "app", "RemovalWaiting", &[]);
    assert_eq!(shop.await_bundles(&["app"])["deployments"][0]["content"], order["content"]);
    hub.pinnace("approve -n team gitrepo/app").ok().unwrap();
    await_field(&hub.admin, "bundle app", "/status/summary/waitApplied", 1);
    await_that("it has the other", || {
        shop.await_bundles(&["app"])["deployments"][0]["content"] != order["content"]
    });
    assert_eq!(shop.await_bundles(&["app"])["deployments"][0]["uid"], order["uid"]);
}
