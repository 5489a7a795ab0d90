//! Finds the claims, Secrets and ConfigMaps that an object refers to.

use std::collections::BTreeSet;

use pinnace_crds::{ObjectRef, names};
use pinnace_render::ObjectKey;
use serde_json::Value;

use crate::decide::order::{self, Stage};
use crate::decide::{items, text};

/// Where Pods, most workloads, CronJobs and ControllerRevisions have their pod's spec.
const POD_SPECS: [&str; 4] =
    ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec", "/data/spec/template/spec"];

#[derive(Debug, Default, PartialEq)]
pub struct References {
    /// In the object's own namespace, as are the next two.
    claims: BTreeSet<String>,
    /// How the names of a StatefulSet's claims start. An ordinal follows.
    claim_prefixes: BTreeSet<String>,
    /// The claims of a Pod's ephemeral volumes, which are meant to go with it.
    pub ephemeral_claims: BTreeSet<String>,
    /// Secrets and ConfigMaps.
    pub configs: BTreeSet<ObjectKey>,
}

impl References {
    pub fn of(id: &ObjectRef, live: &Value) -> Self {
        let mut references = Self::default();

        if order::stage(id) == Stage::Custom {
            references.read_names(&id.namespace, &live["spec"]);
        } else if id.kind == "PersistentVolume" {
            references.read_fields(&id.namespace, &live["spec"]);
        } else {
            references.read_workload(id, live);
        }
        references
    }

    pub fn mounts(&self, claim: &str) -> bool {
        let prefix = claim.trim_end_matches(|c: char| c.is_ascii_digit());
        self.claims.contains(claim) || prefix != claim && self.claim_prefixes.contains(prefix)
    }

    /// One name for each claim or claim template.
    pub fn claim_names(&self) -> impl Iterator<Item = String> {
        let first_replicas = self.claim_prefixes.iter().map(|prefix| format!("{prefix}0"));
        self.claims.iter().cloned().chain(first_replicas)
    }

    fn read_workload(&mut self, id: &ObjectRef, live: &Value) {
        let mut specs = POD_SPECS.iter().filter_map(|pointer| live.pointer(pointer));
        let Some(pod) = specs.find(|spec| spec["containers"].is_array()) else { return };
        self.read_fields(&id.namespace, pod);

        for template in items(&live["spec"]["volumeClaimTemplates"]) {
            self.claim_prefixes.insert(format!("{}-{}-", text(&template["metadata"]["name"]), id.name));
        }

        for volume in items(&live["spec"]["volumes"]) {
            if volume["ephemeral"].is_object() {
                self.ephemeral_claims.insert(format!("{}-{}", id.name, text(&volume["name"])));
            }
        }
    }

    /// The built-in kinds use the same few field names in `env`, `envFrom` and every type of volume.
    fn read_fields(&mut self, namespace: &str, value: &Value) {
        for item in items(value) {
            self.read_fields(namespace, item);
        }

        for (field, child) in value.as_object().into_iter().flatten() {
            let name = text(&child["name"]);
            match field.as_str() {
                "claimName" => {
                    self.claims.insert(text(child).into());
                }
                "secretName" => self.add_config("Secret", namespace, text(child)),
                "configMap" | "configMapRef" | "configMapKeyRef" => {
                    self.add_config("ConfigMap", namespace, name)
                }
                "secret" | "secretKeyRef" => self.add_config("Secret", namespace, name),
                _ if field == "secretRef" || field.ends_with("SecretRef") => {
                    self.add_config("Secret", child["namespace"].as_str().unwrap_or(namespace), name);
                }
                _ => {}
            }
            self.read_fields(namespace, child);
        }
    }

    /// A custom resource's schema is unknown, so any string in it that can be a name counts as one.
    fn read_names(&mut self, namespace: &str, value: &Value) {
        match value {
            Value::String(name) if names::is_subdomain(name) => {
                self.claims.insert(name.clone());
                self.add_config("Secret", namespace, name);
                self.add_config("ConfigMap", namespace, name);
            }
            Value::Array(list) => list.iter().for_each(|item| self.read_names(namespace, item)),
            Value::Object(map) => map.values().for_each(|child| self.read_names(namespace, child)),
            _ => {}
        }
    }

    fn add_config(&mut self, kind: &str, namespace: &str, name: &str) {
        if !name.is_empty() {
            self.configs.insert(ObjectKey::new("", kind, namespace, name));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn references(api_version: &str, kind: &str, live: Value) -> References {
        let id = ObjectRef {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: "shop".into(),
            name: "db".into(),
        };
        References::of(&id, &live)
    }

    #[test]
    fn every_way_for_a_pod_to_use_a_secret_or_a_config_map_is_found() {
        let pod = json!({
            "imagePullSecrets": [{"name": "registry"}],
            "initContainers": [{"envFrom": [{"secretRef": {"name": "a"}}, {"configMapRef": {"name": "a"}}]}],
            "containers": [{"env": [
                {"valueFrom": {"secretKeyRef": {"name": "b"}}},
                {"valueFrom": {"configMapKeyRef": {"name": "b"}}},
            ]}],
            "volumes": [
                {"name": "v", "secret": {"secretName": "c"}},
                {"name": "v", "configMap": {"name": "c"}},
                {"name": "v", "projected": {"sources": [{"secret": {"name": "d"}}, {"configMap": {"name": "d"}}]}},
                {"name": "v", "persistentVolumeClaim": {"claimName": "data"}},
            ],
        });
        let both = |name| ["Secret", "ConfigMap"].map(|kind| ObjectKey::new("", kind, "shop", name));
        let expected: BTreeSet<_> = ["a", "b", "c", "d"].into_iter().flat_map(both).collect();
        let spec = json!({"template": {"spec": pod}});

        for (api_version, kind, live) in [
            ("v1", "Pod", json!({"spec": pod})),
            ("apps/v1", "Deployment", json!({"spec": spec})),
            ("apps/v1", "ControllerRevision", json!({"data": {"spec": spec}})),
            ("batch/v1", "CronJob", json!({"spec": {"jobTemplate": {"spec": spec}}})),
        ] {
            let found = references(api_version, kind, live);
            assert_eq!(found.configs, expected, "{kind}");
            assert!(found.mounts("data") && !found.mounts("other"), "{kind}");
        }
    }

    #[test]
    fn a_claim_template_stands_for_the_claims_of_all_replicas() {
        let spec = json!({
            "template": {"spec": {"containers": []}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        });
        let found = references("apps/v1", "StatefulSet", json!({"spec": spec}));

        let mounted =
            ["data-db-0", "data-db-12", "data-db-", "data-db-2-0", "data"].map(|it| found.mounts(it));
        assert_eq!(mounted, [true, true, false, false, false]);
    }

    #[test]
    fn a_volume_may_name_a_secret_of_another_namespace() {
        let csi = json!({"nodeStageSecretRef": {"name": "luks", "namespace": "storage"}});
        let found = references("v1", "PersistentVolume", json!({"spec": {"csi": csi}}));

        assert_eq!(found.configs, [ObjectKey::new("", "Secret", "storage", "luks")].into());
    }
}
