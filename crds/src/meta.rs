//! Metadata and other small types that many resources use.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type StringMap = BTreeMap<String, String>;

/// A time as Kubernetes writes it: UTC, in whole seconds.
pub fn format_time(time: Timestamp) -> String {
    format!("{time:.0}")
}

record! {
    /// The name, labels and other facts that every object has.
    struct ObjectMeta {
        /// Unique among the objects of one kind in one namespace.
        name: String,
        /// A prefix from which the server makes a name when none is given.
        generate_name: String,
        /// The namespace that holds the object.
        namespace: String,
        /// Set by the server. It tells the object from an earlier one of the same name.
        uid: String,
        /// Set by the server, anew at each change.
        resource_version: String,
        /// Set by the server. It counts the changes to the spec.
        generation: i64,
        /// Set by the server: when the object was made.
        creation_timestamp: String,
        /// Set by the server: when the object's removal was ordered.
        deletion_timestamp: String,
        /// Keys and values for selectors to match.
        labels: StringMap,
        /// Keys and values for tools and people.
        annotations: StringMap,
        /// Accepted and dropped.
        finalizers: Vec<String>,
        /// Accepted and dropped.
        owner_references: Vec<AnyObject>,
        /// Accepted and dropped.
        managed_fields: Vec<AnyObject>,
    }

    /// Names one object in a cluster.
    #[derive(Eq, PartialOrd, Ord, Hash)]
    struct ObjectRef {
        /// The object's group and version.
        api_version: String,
        /// The object's kind.
        kind: String,
        /// The object's namespace, if its kind has them.
        namespace: String,
        /// The object's name.
        name: String,
    }

    /// Holds a little confidential data.
    struct Secret {
        metadata: ObjectMeta,
        /// The values, in base64.
        data: StringMap,
        /// Values in plain text, which are moved into `data` on write.
        string_data: StringMap,
        /// What the Secret is for. The default is `Opaque`.
        r#type: String,
        /// Forbids changes to the data.
        immutable: bool,
    }

    /// Groups clusters with the bundles that may reach them. It comes into being on first use.
    struct Namespace {
        metadata: ObjectMeta,
        /// Accepted and unused.
        spec: AnyObject,
        /// Always in the phase `Active`.
        status: AnyObject,
    }
}

impl ObjectRef {
    /// The API group, which is empty for the core kinds.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_crd(&self) -> bool {
        (self.group(), self.kind.as_str()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

impl std::fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// How deeply it is nested.
pub fn depth(value: &Value) -> usize {
    let children = value
        .as_object()
        .into_iter()
        .flat_map(|map| map.values())
        .chain(value.as_array().into_iter().flatten());
    children.map(|child| depth(child) + 1).max().unwrap_or(0)
}

/// A JSON object of any shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AnyObject(pub Map<String, Value>);

impl AnyObject {
    /// Recurses only where both sides are maps. Lists, scalars and nulls replace.
    pub fn merge(&mut self, over: Self) {
        fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
            for (key, value) in over {
                match (base.get_mut(&key), value) {
                    (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
                    (_, value) => drop(base.insert(key, value)),
                }
            }
        }
        merge(&mut self.0, over.0);
    }
}

impl JsonSchema for AnyObject {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "AnyObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// JSON of any type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AnyValue(pub Value);

impl JsonSchema for AnyValue {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "AnyValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

/// A count, or a text such as `25%` or `500m`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum IntOrString {
    Int(i64),
    String(String),
}

impl JsonSchema for IntOrString {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "IntOrString".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}
