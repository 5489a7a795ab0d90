//! Nothing that the agent deletes takes data with it.

mod leftover_releases;
mod moves;
mod owners;
mod passwords;
mod state;

use crate::fixture::*;

const STORAGE: &str = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

/// `metadata` is further entries of that map.
fn claim(name: &str, metadata: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}, {metadata} }}, spec: {STORAGE} }}\n"
    )
}

fn secret(name: &str, metadata: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, {metadata} }}}}\n")
}

/// It has one claim, `data-NAME-0`, and uses the Secret of its own name. `spec` is further entries, each with a comma.
fn stateful_set(name: &str, metadata: &str, spec: &str) -> String {
    let container = format!("{{name: main, image: 'db:1', envFrom: [{{secretRef: {{name: {name} }} }}] }}");
    format!(
        "---\n{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}, {metadata} }}, spec: {{ {spec}\n\
         serviceName: {name}, selector: {{matchLabels: {{app: {name} }} }},\n\
         template: {{metadata: {{labels: {{app: {name} }} }}, spec: {{containers: [{container}] }} }},\n\
         volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {STORAGE} }}] }} }}\n"
    )
}

/// The UIDs of objects, none of which may be on its way out.
#[track_caller]
fn uids(site: &Site, objects: &str) -> Vec<Value> {
    let uid = |object: &str| {
        let mut live = eventually(|| site.edge.get(object)).unwrap();
        assert_eq!(live["metadata"]["deletionTimestamp"], Value::Null, "{object}");
        live["metadata"]["uid"].take()
    };
    objects.split(' ').map(uid).collect()
}

/// Waits until the Cluster lists an object as kept, and returns the reason.
#[track_caller]
fn await_kept(site: &Site, name: &str) -> String {
    let reason = eventually(|| {
        let agent = site.admin.get("clusters")?["items"][0]["status"]["agent"].take();
        let mut kept = agent["keptResources"].as_array().into_iter().flatten();
        let entry = kept.find(|entry| entry["name"] == name);
        entry
            .map(|entry| entry["reason"].to_string())
            .ok_or_else(|| anyhow::anyhow!("{name} is not in {agent}"))
    });
    reason.unwrap()
}
