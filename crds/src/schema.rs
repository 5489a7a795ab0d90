//! Structural schemas, and making a value fit one as an API server would.

use std::fmt;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The schema of a type, in the subset of OpenAPI that CRDs allow.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    tidy(&mut schema);
    schema
}

pub(crate) fn of_resource<T: JsonSchema>() -> Value {
    let mut schema = of::<T>();
    schema["properties"]["apiVersion"] =
        json!({"type": "string", "description": "The object's API group and version."});
    schema["properties"]["kind"] = json!({"type": "string", "description": "The object's kind."});
    schema
}

fn tidy(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    schema.remove("title");
    schema.remove("default");
    // An optional value without a type comes out as a choice between it and null.
    if let Some(Value::Array(choices)) = schema.remove("anyOf")
        && let Some(Value::Object(first)) = choices.into_iter().next()
    {
        schema.extend(first);
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    for (key, child) in schema {
        match (key.as_str(), child) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(tidy),
            ("items" | "additionalProperties", child) => tidy(child),
            _ => {}
        }
    }
}

/// How keys are compared with the schema's.
#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    Exact,
    /// As in `fleet.yaml`, where a number or a boolean also does for a string.
    Lenient,
}

/// Something wrong with one field. It never quotes the value, which could be a secret.
#[derive(Debug, PartialEq)]
pub struct FieldError {
    pub path: String,
    pub message: String,
}

impl FieldError {
    pub fn new(path: impl Into<String>, message: impl ToString) -> Self {
        Self { path: path.into(), message: message.to_string() }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.path, self.message)
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct UnknownField {
    pub path: String,
    /// A known key that is spelled much like it.
    pub nearest: Option<String>,
}

impl UnknownField {
    /// The end of a sentence that names the field.
    pub fn hint(&self) -> String {
        self.nearest.as_ref().map(|key| format!("; did you mean {key:?}?")).unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    /// These were removed.
    pub unknown: Vec<UnknownField>,
    pub invalid: Vec<FieldError>,
    /// The paths of numbers and booleans that were taken for strings.
    pub stringified: Vec<String>,
}

/// Removes nulls and unknown fields from `value`, and checks the types of the rest.
pub fn conform(value: &mut Value, schema: &Value, keys: Keys) -> Findings {
    let mut findings = Findings::default();
    findings.visit(value, schema, keys, "");
    findings
}

impl Findings {
    fn visit(&mut self, value: &mut Value, schema: &Value, keys: Keys, path: &str) {
        let expected = match (schema["type"].as_str(), &mut *value) {
            (None, _) if schema["x-kubernetes-preserve-unknown-fields"] == true => return,
            (Some("object"), Value::Object(map)) => return self.visit_object(map, schema, keys, path),
            (Some("array"), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(item, &schema["items"], keys, &format!("{path}[{index}]"));
                }
                return;
            }
            (Some("string"), Value::String(_)) => match schema["enum"].as_array() {
                Some(choices) if !choices.contains(value) => format!("one of {}", schema["enum"]),
                _ => return,
            },
            (Some("string"), Value::Number(_) | Value::Bool(_)) if keys == Keys::Lenient => {
                *value = value.to_string().into();
                self.stringified.push(path.into());
                return;
            }
            (Some("integer") | None, Value::Number(number)) if number.is_i64() => return,
            (Some("boolean"), Value::Bool(_)) | (None, Value::String(_)) => return,
            (Some("object"), _) => "a map".into(),
            (Some("array"), _) => "a list".into(),
            (Some("string"), _) => "a string".into(),
            (Some("integer"), _) => "an integer".into(),
            (Some(_), _) => "true or false".into(),
            (None, _) => "an integer or a string".into(),
        };
        self.invalid.push(FieldError::new(path, format!("must be {expected}")));
    }

    fn visit_object(&mut self, map: &mut Map<String, Value>, schema: &Value, keys: Keys, path: &str) {
        if schema["x-kubernetes-preserve-unknown-fields"] == true {
            return;
        }
        let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
        let known = || schema["properties"].as_object().into_iter().flatten();
        for (key, mut child) in std::mem::take(map) {
            let field = known()
                .find(|(name, _)| **name == key || keys == Keys::Lenient && name.eq_ignore_ascii_case(&key));
            let Some((name, field)) = field.or(schema.get("additionalProperties").map(|field| (&key, field)))
            else {
                let nearest = nearest(&key, known().map(|(name, _)| name.as_str()));
                self.unknown.push(UnknownField { path: below(&key), nearest: nearest.map(String::from) });
                continue;
            };
            // Dropping `canary:` from a selector's labels would widen it to every cluster.
            if child.is_null() && schema["additionalProperties"]["type"] == "string" {
                child = "".into();
            }
            if !child.is_null() {
                self.visit(&mut child, field, keys, &below(&key));
                map.insert(name.clone(), child);
            }
        }
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !map.contains_key(key) {
                self.invalid.push(FieldError::new(below(key), "is required"));
            }
        }
    }
}

/// The known word that `key` is most likely a slip for.
pub fn nearest<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let key: String = key.chars().take(64).flat_map(char::to_lowercase).collect();
    // A word that is merely cut short, such as `timeout`, is as near as can be allowed.
    let allowed = key.len().div_ceil(4);
    let distance = |name: &str| match strsim::osa_distance(&key, name) {
        distance if key.len() > 3 && name.starts_with(&key) => distance.min(allowed),
        distance => distance,
    };
    let distances = known.map(|name| (distance(&name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= allowed).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    #[test]
    fn drops_nulls_and_unknown_fields_but_keeps_free_form_values() {
        let mut bundle = json!({"spec": {"paused": null, "tragets": [], "helm": {"values": {"any": null}}}});
        let findings = conform(&mut bundle, Kind::Bundle.schema(), Keys::Exact);
        assert_eq!(bundle, json!({"spec": {"helm": {"values": {"any": null}}}}));
        assert_eq!(
            findings.unknown,
            [UnknownField { path: "spec.tragets".into(), nearest: Some("targets".into()) }]
        );
        assert_eq!(findings.invalid, []);
    }

    #[test]
    fn a_label_without_a_value_is_still_a_label() {
        let mut group = json!({"spec": {"selector": {"matchLabels": {"canary": null}}}});
        conform(&mut group, Kind::ClusterGroup.schema(), Keys::Exact);
        assert_eq!(group["spec"]["selector"], json!({"matchLabels": {"canary": ""}}));
    }

    #[test]
    fn names_each_invalid_field() {
        let selector = json!({"matchExpressions": [{"operator": "in"}], "matchLabels": {"a": 1}});
        let mut group = json!({"spec": {"selector": selector}});
        let findings = conform(&mut group, Kind::ClusterGroup.schema(), Keys::Exact);
        let paths: Vec<_> =
            findings.invalid.iter().map(|error| error.path.trim_start_matches("spec.selector.")).collect();
        assert_eq!(paths, ["matchExpressions[0].operator", "matchExpressions[0].key", "matchLabels.a"]);
    }
}
