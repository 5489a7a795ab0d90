//! Where an import's value goes.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{AnyObject, ExportSource, Import, ObjectRef};
use serde::Deserialize;
use serde_json::Value;

use crate::Path;

const MAX_DESTINATIONS: usize = 32;

pub struct Destination {
    /// None for the Helm values.
    pub objects: Option<Objects>,
    field: String,
    path: Path,
}

/// Picks among a bundle's objects. What is left out fits any, and a name may have a `*`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Objects {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
}

impl From<&ExportSource> for Objects {
    fn from(source: &ExportSource) -> Self {
        let ExportSource { api_version, kind, namespace, name, .. } = source.clone();
        Self { api_version, kind, namespace, name }
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        f.write_str(format!("{} {}{slash}{}", self.kind, self.namespace, self.name).trim_end())
    }
}

impl Objects {
    fn has(&self, id: &ObjectRef, home: &str) -> bool {
        let fits = |wanted: &str, own: &str| wanted.is_empty() || wanted == own;
        let is_named = match self.name.split_once('*') {
            Some((start, end)) => id.name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => fits(&self.name, &id.name),
        };
        is_named
            && self.kind == id.kind
            && fits(&self.api_version, &id.api_version)
            && fits(&self.namespace, if id.namespace.is_empty() { home } else { &id.namespace })
    }

    /// The place of the one that is meant. `home` is the namespace of those that name none.
    pub fn find<'a>(
        &self,
        ids: impl Iterator<Item = &'a ObjectRef> + Clone,
        home: &str,
    ) -> Result<usize, String> {
        let mut found = ids.clone().enumerate().filter(|(_, id)| self.has(id, home));
        match (found.next(), found.next()) {
            (Some((place, _)), None) => Ok(place),
            (Some((_, first)), Some((_, second))) => {
                Err(format!("both {first} and {second} fit {self}; name one"))
            }
            _ => {
                let like = ids.filter(|id| id.kind.eq_ignore_ascii_case(&self.kind)).take(3);
                let like =
                    Vec::from_iter(like.map(|id| format!("{} {} of {}", id.kind, id.name, id.api_version)))
                        .join(", ");
                Err(format!("the bundle has no {self}{}{like}", if like.is_empty() { "" } else { ", only " }))
            }
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.objects {
            Some(objects) => write!(f, "{} of {objects}", self.field),
            None => write!(f, "the Helm value {}", self.field),
        }
    }
}

impl Destination {
    pub fn of(import: &Import) -> Result<Vec<Self>, String> {
        match import.to.as_ref().map(|to| &to.0) {
            None => Ok(Vec::new()),
            Some(Value::Array(all)) if all.len() > MAX_DESTINATIONS => {
                Err(format!("may have at most {MAX_DESTINATIONS} entries"))
            }
            Some(Value::Array(all)) => all.iter().map(Self::parse).collect(),
            Some(one) => Ok(vec![Self::parse(one)?]),
        }
    }

    fn parse(to: &Value) -> Result<Self, String> {
        const FORMS: &str =
            "must be a path in the Helm values, a map with kind, name and field, or a list of such";
        if let Some(field) = to.as_str() {
            return Ok(Self { objects: None, field: field.into(), path: Path::parse(field)? });
        }
        let mut rest = to.as_object().cloned().ok_or(FORMS)?;
        let Some(Value::String(field)) = rest.remove("field") else { return Err(FORMS.into()) };
        let (objects, path) = (
            Objects::deserialize(Value::Object(rest)).map_err(|error| error.to_string())?,
            Path::parse(&field)?,
        );
        let path = path.fit(&objects.kind)?;
        match path.keys().as_slice() {
            _ if objects.kind.is_empty() => Err(FORMS.into()),
            ["apiVersion" | "kind" | "status", ..] | ["metadata"] => {
                Err(format!("an import cannot set {field}"))
            }
            ["metadata", key, ..] if !["labels", "annotations"].contains(key) => {
                Err(format!("an import cannot set {field}"))
            }
            _ => Ok(Self { objects: Some(objects), field, path }),
        }
    }
}

pub fn place_in_values(to: &Destination, value: &Value, values: &mut AnyObject) -> Result<(), String> {
    let mut whole = Value::Object(std::mem::take(&mut values.0));
    let outcome = to.path.set(&mut whole, value.clone());
    values.0 = whole.as_object_mut().map(std::mem::take).unwrap_or_default();
    outcome
}

/// Where Kubernetes takes only text, or only base64, the value becomes that.
pub fn place_in_object(to: &Destination, value: &Value, object: &mut Value) -> Result<(), String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let as_text = |value: &Value| Value::from(text(value));
    let as_base64 = |value: &Value| Value::from(BASE64_STANDARD.encode(text(value)));
    let each = |convert: &dyn Fn(&Value) -> Value| match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), convert(value))).collect(),
        other => other.clone(),
    };
    let (keys, kind) = (to.path.keys(), object["kind"].as_str().filter(|_| object["apiVersion"] == "v1"));
    let value = match (kind, keys.as_slice()) {
        (Some("Secret"), ["data", _]) | (Some("ConfigMap"), ["binaryData", _]) => as_base64(value),
        (Some("Secret"), ["data"]) | (Some("ConfigMap"), ["binaryData"]) => each(&as_base64),
        (Some("Secret"), ["stringData", _]) | (Some("ConfigMap"), ["data", _]) => as_text(value),
        (Some("Secret"), ["stringData"]) | (Some("ConfigMap"), ["data"]) => each(&as_text),
        (
            _,
            [.., "labels" | "annotations" | "nodeSelector", _]
            | [.., "env", "", "value"]
            | [.., "args" | "command", ""],
        ) => as_text(value),
        _ => value.clone(),
    };
    // A placeholder there would win over it.
    if let (Some("Secret"), ["data", key]) = (kind, keys.as_slice()) {
        object.get_mut("stringData").and_then(Value::as_object_mut).map(|plain| plain.remove(*key));
    }
    to.path.set(object, value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn placed(kind: &str, field: &str, value: Value) -> Value {
        let to = Destination::parse(&json!({"kind": kind, "field": field})).unwrap();
        let mut object = json!({"apiVersion": "v1", "kind": kind, "env": [{"name": "A"}]});
        place_in_object(&to, &value, &mut object).unwrap();
        to.path.get(&object).unwrap().clone()
    }

    #[test]
    fn a_value_takes_the_form_that_its_field_needs() {
        assert_eq!(placed("Secret", "data.a", json!("hi")), "aGk=");
        assert_eq!(placed("Secret", "data", json!({"a": 1})), json!({"a": "MQ=="}));
        assert_eq!(placed("ConfigMap", "data.a", json!({"b": true})), r#"{"b":true}"#);
        assert_eq!(placed("Pod", "env[name=A].value", json!(5432)), "5432");
        assert_eq!(placed("Pod", "metadata.labels.a", json!(true)), "true");
        assert_eq!(placed("Service", "spec.ports[0].port", json!(5432)), 5432);
    }

    #[test]
    fn no_import_changes_which_object_it_is() {
        for field in ["kind", "metadata", "metadata.name", ".metadata['namespace']", "status.a"] {
            assert!(Destination::parse(&json!({"kind": "Pod", "field": field})).is_err(), "{field}");
        }
    }

    #[test]
    fn exactly_one_object_must_fit() {
        let ids = ["a-db", "a-web"].map(|name| ObjectRef {
            api_version: "v1".into(),
            kind: "Service".into(),
            name: name.into(),
            ..ObjectRef::default()
        });
        let find = |name: &str, namespace: &str| {
            Objects {
                kind: "Service".into(),
                name: name.into(),
                namespace: namespace.into(),
                ..Objects::default()
            }
            .find(ids.iter(), "home")
        };
        assert_eq!((find("*-web", ""), find("a-db", "home")), (Ok(1), Ok(0)));
        assert!(find("", "").unwrap_err().contains("name one") && find("a-db", "other").is_err());
        assert_eq!(
            find("db", "").unwrap_err(),
            "the bundle has no Service db, only Service a-db of v1, Service a-web of v1"
        );
    }
}
