use serde_json::json;

use super::*;
use crate::decide::{marks, text};

fn id_of(object: &Value) -> ObjectRef {
    ObjectRef {
        api_version: text(&object["apiVersion"]).into(),
        kind: text(&object["kind"]).into(),
        namespace: text(&object["metadata"]["namespace"]).into(),
        name: text(&object["metadata"]["name"]).into(),
    }
}

/// Its name is its UID too.
fn object(kind: &str, name: &str, owners: &[&Value]) -> Value {
    let api_version = match kind {
        "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Database" | "SealedSecret" => "example.com/v1",
        _ => "v1",
    };
    let is_namespaced = !matches!(kind, "Namespace" | "PersistentVolume" | "CustomResourceDefinition");
    let link = |owner: &&Value| {
        let name = &owner["metadata"]["name"];
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name})
    };

    json!({"apiVersion": api_version, "kind": kind, "metadata": {
        "name": name,
        "uid": name,
        "namespace": if is_namespaced { "shop" } else { "" },
        "labels": {marks::AGENT: "agent"},
        "ownerReferences": Value::from_iter(owners.iter().map(link)),
    }})
}

fn claim(owners: &[&Value]) -> Value {
    object("PersistentVolumeClaim", "data", owners)
}

fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split(' ').fold(&mut object, |place, step| &mut place[step]) = value;
    object
}

/// It mounts the claim `data`.
fn workload(kind: &str, name: &str, secret: &str, owners: &[&Value]) -> Value {
    let pod = json!({
        "containers": [{"envFrom": [{"secretRef": {"name": secret}}]}],
        "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}],
    });
    with(object(kind, name, owners), "spec template spec", pod)
}

struct Case<'a> {
    /// The first of them is being deleted.
    dropped: &'a [&'a Value],
    others: &'a [&'a Value],
    may_delete_data: bool,
    is_blind: bool,
}

impl Case<'_> {
    /// Such as `keep, mark password` or `anchor data`.
    fn plan(&self) -> String {
        let dropped = self.dropped.iter().map(|object| ObjectKey::of(&id_of(object))).collect();
        let intent = Intent { dropped, may_delete_data: self.may_delete_data };

        let mut graph = Graph::default();
        for object in self.dropped.iter().chain(self.others) {
            graph.add(Node::of(id_of(object), object, &intent));
        }
        if self.is_blind {
            graph.is_blind = true;
            graph.assume_claims();
        }

        let plan = Plan::new(&id_of(self.dropped[0]), self.dropped[0], &graph, &intent);
        let mut steps = Vec::from_iter(plan.keep.map(|_| "keep".to_owned()));
        for (id, protection) in plan.protect {
            steps.extend(protection.is_anchored.then(|| format!("anchor {}", id.name)));
            steps.extend((!protection.opens.is_empty()).then(|| format!("mark {}", id.name)));
        }
        steps.join(", ")
    }
}

fn plan(dropped: &[&Value], others: &[&Value]) -> String {
    Case { dropped, others, may_delete_data: false, is_blind: false }.plan()
}

fn plan_deleting_data(dropped: &[&Value], others: &[&Value]) -> String {
    Case { dropped, others, may_delete_data: true, is_blind: false }.plan()
}

#[test]
fn a_claim_is_anchored_however_long_its_chain_of_owners() {
    let database = object("Database", "db", &[]);
    let set = object("StatefulSet", "set", &[&database]);
    let config = object("ConfigMap", "config", &[]);
    let crd = object("CustomResourceDefinition", "crd", &[]);
    let crd = with(crd, "spec", json!({"group": "example.com", "names": {"kind": "Database"}}));

    assert_eq!(plan(&[&database], &[&claim(&[&database])]), "anchor data");
    assert_eq!(plan(&[&database], &[&set, &claim(&[&set])]), "anchor data");
    assert_eq!(plan(&[&config], &[&claim(&[&config])]), "anchor data");
    assert_eq!(plan(&[&crd], &[&database, &set, &claim(&[&set])]), "anchor data");
    assert_eq!(plan(&[&config], &[&database, &claim(&[&database])]), "");
}

#[test]
fn a_cycle_of_owners_ends() {
    let first = object("ConfigMap", "first", &[&object("ConfigMap", "second", &[])]);
    let second = object("ConfigMap", "second", &[&first]);

    assert_eq!(plan(&[&first], &[&second, &claim(&[&second])]), "anchor data");
    assert_eq!(plan_deleting_data(&[&first], &[&second, &claim(&[&second])]), "");
}

#[test]
fn an_owner_is_kept_where_a_second_owner_is_no_protection() {
    let database = object("Database", "db", &[]);
    let finalized = with(database.clone(), "metadata finalizers", json!(["example.com/cleanup"]));

    assert_eq!(plan(&[&finalized], &[&claim(&[&finalized])]), "keep");
    assert_eq!(plan(&[&finalized], &[&claim(&[])]), "");
    assert_eq!(plan(&[&database], &[&object("PersistentVolume", "disk", &[&database])]), "keep");
    assert_eq!(plan(&[&database], &[&object("Namespace", "shop", &[&database]), &claim(&[])]), "keep");
    assert_eq!(plan(&[&database], &[&object("Namespace", "other", &[&database]), &claim(&[])]), "");
}

#[test]
fn an_ephemeral_volume_goes_with_its_pod() {
    let spec = json!({"containers": [], "volumes": [{"name": "tmp", "ephemeral": {}}]});
    let pod = with(object("Pod", "web", &[]), "spec", spec);

    assert_eq!(plan(&[&pod], &[&object("PersistentVolumeClaim", "web-tmp", &[&pod])]), "");
    assert_eq!(plan(&[&pod], &[&claim(&[&pod])]), "anchor data");
}

#[test]
fn a_secret_stays_while_a_claim_that_it_opens_does() {
    let password = object("Secret", "password", &[]);
    let marked = with(password.clone(), "metadata annotations pinnace/opens", json!("data"));
    let db = workload("Deployment", "db", "password", &[]);
    let data = claim(&[]);

    assert_eq!(plan(&[&db, &password], &[&data]), "mark password");
    assert_eq!(plan(&[&password], &[&db, &data]), "keep, mark password");
    assert_eq!(plan(&[&marked], &[&data]), "keep, mark password");
    assert_eq!(plan(&[&marked], &[]), "");
    assert_eq!(plan(&[&password, &db], &[]), "");
    assert_eq!(plan(&[&object("Secret", "other", &[]), &db], &[&data]), "");
}

#[test]
fn an_old_revision_counts_only_once_no_workload_has_the_claim() {
    let old_secret = object("Secret", "old", &[]);
    let with_claim = workload("Deployment", "db", "new", &[]);
    let without_claim = object("Deployment", "db", &[]);
    let revision = workload("ReplicaSet", "db-1", "old", &[&with_claim]);

    assert_eq!(plan(&[&old_secret], &[&with_claim, &revision, &claim(&[])]), "");
    assert_eq!(plan(&[&old_secret], &[&without_claim, &revision, &claim(&[])]), "keep, mark old");
}

#[test]
fn the_secrets_of_a_custom_resource_stay_with_its_claims() {
    let database = with(object("Database", "db", &[]), "spec", json!({"auth": {"from": "declared"}}));
    let declared = object("Secret", "declared", &[]);
    let made = object("Secret", "made", &[&database]);
    let set = workload("StatefulSet", "set", "none", &[&database]);

    assert_eq!(
        plan(&[&database, &declared], &[&made, &claim(&[&database])]),
        "anchor data, mark declared, anchor made, mark made"
    );
    assert_eq!(
        plan(&[&database, &declared], &[&made, &set, &claim(&[])]),
        "mark declared, anchor made, mark made"
    );
    assert_eq!(plan(&[&database, &declared], &[&made, &claim(&[])]), "");
}

#[test]
fn the_source_of_a_needed_secret_is_kept() {
    let sealed = object("SealedSecret", "sealed", &[]);
    let password = object("Secret", "password", &[&sealed]);
    let db = workload("Deployment", "db", "password", &[]);

    assert_eq!(plan(&[&sealed, &db], &[&password, &claim(&[])]), "keep, mark password");
}

#[test]
fn the_key_of_an_encrypted_volume_is_kept() {
    let reference = json!({"name": "luks", "namespace": "shop"});
    let volume = with(object("PersistentVolume", "disk", &[]), "spec csi nodeStageSecretRef", reference);

    assert_eq!(plan(&[&object("Secret", "luks", &[])], &[&volume]), "keep");
}

#[test]
fn delete_data_resources_gives_up_only_the_bundles_own_claims() {
    let namespace = object("Namespace", "shop", &[]);
    let database = object("Database", "db", &[]);
    let password = object("Secret", "password", &[]);
    let db = workload("Deployment", "web", "password", &[]);
    let owned = claim(&[&database]);
    let pinned = with(owned.clone(), "metadata annotations helm.sh/resource-policy", json!("keep"));

    assert_eq!(plan_deleting_data(&[&database], &[&owned]), "");
    assert_eq!(plan_deleting_data(&[&database], &[&pinned]), "anchor data");
    assert_eq!(plan_deleting_data(&[&password, &db, &claim(&[])], &[]), "");
    assert_eq!(plan_deleting_data(&[&password, &db], &[&claim(&[])]), "keep, mark password");
    assert_eq!(plan_deleting_data(&[&namespace, &database], &[&owned]), "");
    assert_eq!(plan_deleting_data(&[&namespace], &[&owned]), "", "its owner is gone already");
    assert_eq!(plan_deleting_data(&[&namespace], &[&database, &owned]), "keep");
    assert_eq!(plan_deleting_data(&[&namespace], &[&claim(&[])]), "keep");
}

#[test]
fn without_the_right_to_list_claims_whatever_might_take_one_is_kept() {
    let blind =
        |dropped: &[&Value]| Case { dropped, others: &[], may_delete_data: false, is_blind: true }.plan();
    let set = object("StatefulSet", "set", &[]);
    let deleting =
        with(set.clone(), "spec persistentVolumeClaimRetentionPolicy whenDeleted", json!("Delete"));
    let password = object("Secret", "password", &[]);

    assert_eq!(blind(&[&object("Database", "db", &[])]), "keep");
    assert_eq!(blind(&[&deleting]), "keep");
    assert_eq!(blind(&[&password, &workload("Deployment", "db", "password", &[])]), "keep, mark password");
    assert_eq!(blind(&[&set]), "");
    assert_eq!(blind(&[&password]), "");
}
