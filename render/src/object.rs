//! A rendered object and its identity.

use pinnace_crds::{Digest, ObjectRef};
use serde_json::Value;

use crate::Hook;

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub id: ObjectRef,
    /// Always a map, with a map under `metadata`.
    pub value: Value,
    /// The file and line that it came from.
    pub source: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Applied, repaired, and pruned when it is no longer declared.
    Managed,
    /// From a chart's `crds/`: created if it is missing, and never changed or deleted.
    Prerequisite,
    Hook(Hook),
}

/// What makes two objects the same one. The API version is only a view of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey(std::sync::Arc<str>);

impl ObjectKey {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self([group, kind, namespace, name].join("/").into())
    }

    pub fn of(id: &ObjectRef) -> Self {
        Self::new(id.group(), &id.kind, &id.namespace, &id.name)
    }

    /// Its group, kind and namespace.
    pub fn place(&self) -> [&str; 3] {
        let mut parts = self.0.split('/');
        std::array::from_fn(|_| parts.next().unwrap_or_default())
    }
}

impl Object {
    /// The error says which part of the identity is wrong.
    pub(crate) fn new(mut value: Value, source: String) -> Result<Self, String> {
        // A hook needs a name by which to find it again after a restart.
        if let Some(stem) = value["metadata"]["generateName"].as_str()
            && value["metadata"]["name"].is_null()
            && Hook::is_on(&value)
        {
            value["metadata"]["name"] = format!("{stem}{}", Digest::of(value.to_string()).short(5)).into();
        }
        let text = |pointer: &str| match value.pointer(pointer) {
            None | Some(Value::Null) => Ok(String::new()),
            Some(Value::String(text)) => Ok(text.clone()),
            Some(_) => Err(format!(
                "{source}: {} must be a string; quote it",
                pointer.trim_start_matches('/').replace('/', ".")
            )),
        };
        let id = ObjectRef {
            api_version: text("/apiVersion")?,
            kind: text("/kind")?,
            namespace: text("/metadata/namespace")?,
            name: text("/metadata/name")?,
        };
        if id.name.is_empty() {
            return Err(format!("{source}: the {} has no metadata.name", id.kind));
        }
        // These become parts of a URL's path.
        let is_segment = |text: &str| !matches!(text, "." | "..") && !text.contains(['/', '%']);
        if !is_segment(&id.name) || !is_segment(&id.namespace) {
            return Err(format!("{source}: a name or namespace cannot be . or .., or contain / or %"));
        }
        if !id.api_version.splitn(2, '/').all(pinnace_crds::names::is_subdomain) {
            return Err(format!("{source}: {:?} is not an apiVersion", id.api_version));
        }
        Ok(Self { id, value, source, role: Role::Managed })
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.id.group() == group && self.id.kind == kind
    }
}
