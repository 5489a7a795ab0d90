//! The table of kinds: their names, columns, schemas and CRDs.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{API_VERSION, GROUP, VERSION, schema};

/// A Rust type that is one of the kinds.
pub trait Resource: DeserializeOwned + serde::Serialize {
    const KIND: Kind;
}

macro_rules! kinds {
    ($($kind:ident $plural:literal,)*) => {
        /// Fleet's kinds, and the two core kinds that go with them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {$($kind,)*}

        $(impl Resource for crate::$kind {
            const KIND: Kind = Kind::$kind;
        })*

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];

            pub fn name(self) -> &'static str {
                match self {$(Kind::$kind => stringify!($kind),)*}
            }

            pub fn plural(self) -> &'static str {
                match self {$(Kind::$kind => $plural,)*}
            }

            /// The structural OpenAPI schema of a whole object.
            pub fn schema(self) -> &'static Value {
                match self {$(Kind::$kind => {
                    static SCHEMA: OnceLock<Value> = OnceLock::new();
                    SCHEMA.get_or_init(schema::of_resource::<crate::$kind>)
                })*}
            }

            /// Checks that the kind's Rust type can read the object.
            pub fn decodes(self, object: &Value) -> Result<(), serde_json::Error> {
                match self {$(Kind::$kind => <crate::$kind as serde::Deserialize>::deserialize(object).map(drop),)*}
            }
        }
    };
}

kinds! {
    Bundle "bundles",
    BundleDeployment "bundledeployments",
    BundleNamespaceMapping "bundlenamespacemappings",
    Cluster "clusters",
    ClusterGroup "clustergroups",
    ClusterRegistration "clusterregistrations",
    ClusterRegistrationToken "clusterregistrationtokens",
    Content "contents",
    GitRepo "gitrepos",
    GitRepoRestriction "gitreporestrictions",
    ImageScan "imagescans",
    Namespace "namespaces",
    Secret "secrets",
}

/// A column's heading and its JSONPath.
pub type Column = (&'static str, &'static str);

/// The one path among the columns that is more than a chain of keys.
pub const READY_MESSAGE: &str = r#".status.conditions[?(@.type=="Ready")].message"#;

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    pub fn is_core(self) -> bool {
        matches!(self, Self::Namespace | Self::Secret)
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Namespace | Self::Content)
    }

    pub fn group(self) -> &'static str {
        if self.is_core() { "" } else { GROUP }
    }

    pub fn version(self) -> &'static str {
        if self.is_core() { "v1" } else { VERSION }
    }

    pub fn api_version(self) -> &'static str {
        if self.is_core() { "v1" } else { API_VERSION }
    }

    pub fn categories(self) -> &'static [&'static str] {
        if matches!(self, Self::ClusterGroup | Self::GitRepo | Self::ImageScan) { &["fleet"] } else { &[] }
    }

    /// What `kubectl get` shows after the name.
    pub fn columns(self) -> &'static [Column] {
        const STATUS: Column = ("Status", READY_MESSAGE);
        const BUNDLES: Column = ("Bundles-Ready", ".status.display.readyBundles");
        match self {
            Self::Bundle => &[("BundleDeployments-Ready", ".status.display.readyClusters"), STATUS],
            Self::BundleDeployment => &[
                ("Deployed", ".status.display.deployed"),
                ("Monitored", ".status.display.monitored"),
                STATUS,
            ],
            Self::Cluster => &[
                BUNDLES,
                ("Nodes-Ready", ".status.display.readyNodes"),
                ("Sample-Node", ".status.display.sampleNode"),
                ("Last-Seen", ".status.agent.lastSeen"),
                STATUS,
                ("Agent", ".status.agent.version"),
            ],
            Self::ClusterGroup => &[("Clusters-Ready", ".status.display.readyClusters"), BUNDLES, STATUS],
            Self::ClusterRegistration => &[
                ("Cluster-Name", ".status.clusterName"),
                ("Labels", ".spec.clusterLabels"),
                ("Client-ID", ".spec.clientID"),
                ("Reason", ".status.reason"),
                ("Source", ".status.sourceAddress"),
                ("Fingerprint", ".status.credentialFingerprint"),
                ("Status", ".status.message"),
            ],
            Self::ClusterRegistrationToken => &[
                ("Secret-Name", ".status.secretName"),
                ("Uses", ".status.uses"),
                ("Expires", ".status.expires"),
            ],
            Self::GitRepo => &[
                ("Repo", ".spec.repo"),
                ("Commit", ".status.commit"),
                ("BundleDeployments-Ready", ".status.display.readyBundleDeployments"),
                STATUS,
            ],
            Self::GitRepoRestriction => &[
                ("Default-ServiceAccount", ".defaultServiceAccount"),
                ("Allowed-ServiceAccounts", ".allowedServiceAccounts"),
            ],
            Self::ImageScan => &[("Repository", ".spec.image"), ("Latest", ".status.latestTag"), STATUS],
            Self::Namespace => &[("Status", ".status.phase")],
            Self::Secret => &[("Type", ".type")],
            Self::BundleNamespaceMapping | Self::Content => &[],
        }
    }

    /// The CustomResourceDefinition, for the kinds that are not part of Kubernetes.
    pub fn crd(self) -> Option<Value> {
        if self.is_core() {
            return None;
        }
        let mut schema = self.schema().clone();
        // Kubernetes describes metadata itself, and refuses a CRD that does.
        schema["properties"]["metadata"] = json!({"type": "object"});
        let mut version =
            json!({"name": VERSION, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        if schema["properties"].get("status").is_some() {
            version["subresources"] = json!({"status": {}});
        }
        if !self.columns().is_empty() {
            let column = |(name, path): &Column| json!({"name": name, "type": "string", "jsonPath": path});
            version["additionalPrinterColumns"] = self.columns().iter().map(column).collect();
        }
        let mut names =
            json!({"kind": self.name(), "plural": self.plural(), "singular": self.name().to_lowercase()});
        if !self.categories().is_empty() {
            names["categories"] = json!(self.categories());
        }
        Some(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{GROUP}", self.plural())},
            "spec": {
                "group": GROUP,
                "names": names,
                "scope": if self.is_namespaced() { "Namespaced" } else { "Cluster" },
                "versions": [version],
            },
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `cargo xtask generate` sets the variable, which makes this test write the files.
    #[test]
    fn generated_manifests_are_current() {
        let folder =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts/pinnace-crds/manifests");
        for (kind, crd) in Kind::ALL.iter().filter_map(|kind| Some((kind, kind.crd()?))) {
            let path = folder.join(format!("{}.yaml", kind.plural()));
            let text = format!(
                "# Generated from crds/src by `cargo xtask generate`.\n{}",
                pinnace_yaml::write(&crd)
            );
            if std::env::var_os("PINNACE_GENERATE").is_some() {
                std::fs::write(&path, &text).unwrap();
            }
            assert!(
                std::fs::read_to_string(&path).unwrap() == text,
                "{path:?} is stale; run `cargo xtask generate`"
            );
        }
        assert_eq!(folder.read_dir().unwrap().count(), 11);
    }

    #[test]
    fn every_field_has_a_description() {
        fn check(schema: &Value, path: &str) {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{path}.{name} has no description");
                check(field.get("items").unwrap_or(field), &format!("{path}.{name}"));
            }
        }
        Kind::ALL.iter().for_each(|kind| check(kind.schema(), kind.name()));
    }
}
