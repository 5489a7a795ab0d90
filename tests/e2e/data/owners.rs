//! Claims that Kubernetes would collect with an owner, a CRD or a Namespace.

use super::*;

const DELETES_CLAIMS: &str = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},";

/// The entry of `metadata` that an operator gives to what it makes for this object.
fn owned_by(site: &Site, object: &str) -> String {
    let owner = site.edge.get(object).unwrap();
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    format!("ownerReferences: [{reference}]")
}

/// Waits until the garbage collector has seen the owners go, and left the objects with their Namespace alone.
#[track_caller]
fn await_collector(site: &Site, objects: &str) {
    for object in objects.split(' ') {
        await_field(&site.edge, object, "/metadata/ownerReferences/1", Value::Null);
        await_field(&site.edge, object, "/metadata/ownerReferences/0/kind", "Namespace");
    }
}

fn group(site: &Site) -> String {
    format!("{}.example.com", site.id)
}

#[test]
fn the_claims_and_secrets_of_a_custom_resource_outlast_its_removal() {
    let site = Site::new();
    let group = group(&site);
    site.deploy("app", "", &(widget_crd(&group) + &widget(&group, "w", "{}")));

    let owner = owned_by(&site, &format!("widgets.{group}/w"));
    let made = claim("direct", &owner) + &secret("db", &owner) + &stateful_set("db", &owner, DELETES_CLAIMS);
    site.edge.apply(&made).unwrap();
    await_field(&site.edge, "pvc/data-db-0", "/metadata/ownerReferences/0/kind", "StatefulSet");
    let data = "pvc/direct pvc/data-db-0 secret/db";
    let before = uids(&site, data);

    site.remove("app");
    await_names(&site.edge, &format!("widgets.{group},statefulsets"), &[]);
    await_collector(&site, data);
    assert_eq!(uids(&site, data), before);
    assert_has(&await_kept(&site, "direct"), &["outlasts its owner Widget"]);
}

#[test]
fn a_pruned_stateful_set_leaves_its_claims_whatever_its_retention_policy() {
    let site = Site::new();
    let rest = config_map("a", "1") + &config_map("b", "1") + &config_map("c", "1");
    site.deploy("app", "", &(stateful_set("db", "", DELETES_CLAIMS) + &secret("db", "") + &rest));
    await_field(&site.edge, "pvc/data-db-0", "/metadata/ownerReferences/0/kind", "StatefulSet");
    let before = uids(&site, "pvc/data-db-0 secret/db");

    site.deploy("app", "", &rest);
    await_names(&site.edge, "statefulsets", &[]);
    await_collector(&site, "pvc/data-db-0");
    assert_has(&await_kept(&site, "db"), &["needed to open", "data-db-0"]);
    assert_eq!(uids(&site, "pvc/data-db-0 secret/db"), before);
}

#[test]
fn a_crd_takes_its_resources_but_not_their_claims() {
    let site = Site::new();
    let group = group(&site);
    site.deploy("app", "deleteCRDResources: true", &(widget_crd(&group) + &config_map("a", "1")));
    site.edge.apply(&widget(&group, "by-hand", "{}")).unwrap();
    site.edge.apply(&claim("data", &owned_by(&site, &format!("widgets.{group}/by-hand")))).unwrap();

    site.remove("app");
    await_names(&site.edge, &format!("crd/widgets.{group}"), &[]);
    let live = site.edge.get("pvc/data").unwrap();
    assert_has(&live["metadata"]["ownerReferences"].to_string(), &["Namespace"]);
    uids(&site, "pvc/data");
}

#[test]
fn a_resource_whose_finalizer_might_delete_a_claim_is_kept() {
    let site = Site::new();
    let group = group(&site);
    let resource = format!("widgets.{group}/w");
    site.deploy("app", "", &(widget_crd(&group) + &widget(&group, "w", "{}")));
    let finalizers = r#"{"metadata":{"finalizers":["example.com/wipe"]}}"#;
    site.edge.run(&format!("patch {resource} --type merge -p {finalizers}")).unwrap();
    site.edge.apply(&claim("data", &owned_by(&site, &resource))).unwrap();

    site.remove("app");
    assert_has(&await_kept(&site, "w"), &["finalizer might delete PersistentVolumeClaim"]);
    uids(&site, &format!("{resource} pvc/data"));
}

#[test]
fn a_resource_that_owns_a_namespace_with_a_claim_is_kept() {
    let site = Site::new();
    let (id, group) = (&site.id, group(&site));
    site.deploy(
        "app",
        "",
        &(widget_crd(&group).replace("Namespaced", "Cluster") + &widget(&group, "w", "{}")),
    );
    let owner = owned_by(&site, &format!("widgets.{group}/w"));
    let namespace = format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {id}, {owner} }} }}\n");
    site.edge.apply(&format!("---\n{namespace}{}", claim("data", ""))).unwrap();

    site.remove("app");
    assert_has(&await_kept(&site, "w"), &["it owns the Namespace of PersistentVolumeClaim"]);
    uids(&site, &format!("namespace/{id} pvc/data"));
}

#[test]
fn a_hook_that_is_made_anew_leaves_its_claims() {
    let site = Site::new();
    let hook = config_map("setup", "1")
        .replace("name: setup", "name: setup, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}");
    site.deploy("app", "", &(config_map("a", "1") + &hook));
    site.edge.apply(&claim("data", &owned_by(&site, "configmap/setup"))).unwrap();
    let before = uids(&site, "pvc/data configmap/setup");

    site.deploy("app", "", &(config_map("a", "2") + &hook));
    await_collector(&site, "pvc/data");
    let after = uids(&site, "pvc/data configmap/setup");
    assert!(after[0] == before[0] && after[1] != before[1]);
}

#[test]
fn a_namespace_goes_with_the_bundles_own_claims_but_not_with_anothers() {
    let site = Site::new();
    let group = group(&site);
    let options = "deleteDataResources: true\ndeleteNamespace: true";
    let manifests = widget_crd(&group) + &widget(&group, "w", "{}") + &claim("declared", "");
    let deploy = || {
        site.deploy("app", options, &manifests);
        site.edge.apply(&claim("owned", &owned_by(&site, &format!("widgets.{group}/w")))).unwrap();
    };

    deploy();
    site.remove("app");
    await_names(&site.edge, &format!("namespace/{}", site.id), &[]);

    deploy();
    site.edge.apply(&claim("theirs", "")).unwrap();
    site.remove("app");
    assert_has(&await_kept(&site, &site.id), &["it holds PersistentVolumeClaim", "theirs"]);
    await_names(&site.edge, "pvc/declared", &[]);
    uids(&site, &format!("namespace/{} pvc/theirs", site.id));
}

#[test]
fn a_bundle_without_claims_is_removed_in_full_beside_anothers_data() {
    let site = Site::new();
    let group = group(&site);
    site.deploy("db", "", &(stateful_set("db", "", "") + &secret("db", "") + &widget_crd(&group)));
    uids(&site, "pvc/data-db-0");

    let web = workload("web", "", "envFrom: [{secretRef: {name: web}}, {configMapRef: {name: web}}]");
    site.deploy(
        "app",
        "",
        &(web + &secret("web", "") + &config_map("web", "1") + &widget(&group, "w", "{}")),
    );
    site.remove("app");
    await_names(&site.edge, &format!("deployment/web secret/web configmap/web widgets.{group}/w"), &[]);
}

#[test]
fn a_namespace_stays_after_the_list_of_kept_objects_has_overflowed_and_shrunk() {
    let site = Site::new();
    let namespace = format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}\n", site.id);
    let pinned = secret("pinned", "annotations: {helm.sh/resource-policy: keep}");
    let rest = namespace + &config_map("a", "1") + &config_map("b", "1") + &config_map("c", "1");
    site.deploy("app", "", &(rest.clone() + &pinned + &claim("data", "")));
    site.deploy("app", "", &rest);
    await_kept(&site, "data");

    let elsewhere = format!("namespace: {}-many\nkeepResources: true", site.id);
    let many: String = (0..1000).map(|number| config_map(&format!("m{number}"), "1")).collect();
    site.deploy("many", &elsewhere, &many);
    site.remove("many");
    site.deploy("one", &elsewhere, &config_map("m500", "1"));

    site.deploy("app", "deleteDataResources: true", &rest);
    site.remove("app");
    assert_has(&await_kept(&site, "pinnace-kept-lost"), &["has overflowed"]);
    assert_has(&await_kept(&site, &site.id), &["objects that are kept"]);
    uids(&site, &format!("namespace/{} pvc/data secret/pinned", site.id));
}
