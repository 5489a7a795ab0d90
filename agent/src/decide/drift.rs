//! Whether a live object differs from its declaration.
//!
//! The API server says what applying would give, with its defaults and its spelling of values, so
//! nothing here needs to know a kind's schema. Only the fields that we would own are compared.

use serde_json::{Map, Value};

use super::fields::{self, Ownership, locate};

const MASK: &str = "(hidden)";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drift {
    /// Which fields differ, and who changed them.
    pub message: String,
    /// A merge patch from the live object to the declared one, without secret values.
    pub patch: String,
    pub rivals: String,
    /// The fields alone.
    pub places: String,
}

impl Drift {
    /// What `force` removes.
    pub fn of_additions(manager: &str, fields: &[String]) -> Self {
        Self {
            message: format!("{} added by {manager}", fields.join(", ")),
            patch: String::new(),
            rivals: manager.into(),
            places: String::new(),
        }
    }
}

/// `preview` is the answer to a dry run of the apply. With `is_secret`, any value could be a secret.
pub fn compare(live: &Value, preview: &Value, is_secret: bool) -> Option<Drift> {
    let declared = Ownership::of(preview);
    let moved: Vec<_> =
        declared.our_values().filter(|path| locate(live, path) != locate(preview, path)).collect();
    if moved.is_empty() {
        return None;
    }
    let value = |object, path| locate(object, path).map(|(_, value)| value);
    let changed: Vec<_> =
        moved.into_iter().filter(|path| value(live, path) != value(preview, path)).collect();
    let rivals = Ownership::of(live).owners_of(&changed).join(", ");

    let mut message = changed.iter().take(3).map(|path| fields::name(path)).collect::<Vec<_>>().join(", ");
    match changed.len() {
        0 => message += "the order of a list",
        1..=3 => {}
        count => message += &format!(" and {} more", count - 3),
    }
    let places = message.clone();
    message += &if rivals.is_empty() { " changed".into() } else { format!(" changed by {rivals}") };

    let mut patch = merge_patch(&content(live), &content(preview));
    mask(&mut patch, is_secret || live["kind"] == "Secret");
    Some(Drift { message, patch: patch.to_string(), rivals, places })
}

pub fn content(object: &Value) -> Value {
    let mut object = object.clone();
    object.as_object_mut().map(|object| object.remove("status"));
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key == "labels" || key == "annotations");
    }
    object
}

fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    let keys = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    keys.map(|key| (key.clone(), merge_patch(&from[key], &to[key]))).collect::<Map<_, _>>().into()
}

/// Hides all of a Secret, and elsewhere the places where people put passwords.
fn mask(value: &mut Value, is_secret: bool) {
    match value {
        Value::String(text) if is_secret => *text = MASK.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, is_secret)),
        Value::Object(map) => {
            for (key, child) in map {
                let key = key.to_lowercase();
                let is_telling = matches!(key.as_str(), "value" | "args" | "command")
                    || ["password", "token", "last-applied"].iter().any(|word| key.contains(word));
                mask(child, is_secret || is_telling);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, data: Value, owner: &str, owned: &[&str]) -> Value {
        let fields = Value::from_iter(owned.iter().map(|key| (format!("f:{key}"), json!({}))));
        let entry = json!({"manager": owner, "operation": "Apply", "fieldsV1": {"f:data": fields}});
        json!({"kind": kind, "metadata": {"managedFields": [entry]}, "data": data})
    }

    #[test]
    fn names_the_field_and_the_rival_but_no_secret_value() {
        for (kind, patch) in
            [("ConfigMap", r#"{"data":{"a":"declared"}}"#), ("Secret", r#"{"data":{"a":"(hidden)"}}"#)]
        {
            let live = object(kind, json!({"a": "edited", "b": "same"}), "kubectl-edit", &["a"]);
            let drift = compare(
                &live,
                &object(kind, json!({"a": "declared", "b": "same"}), "pinnace", &["a", "b"]),
                false,
            )
            .unwrap();
            assert_eq!(
                (drift.message.as_str(), drift.patch.as_str()),
                ("data.a changed by kubectl-edit", patch)
            );
        }
    }

    #[test]
    fn what_a_webhook_stamps_on_each_write_is_no_drift() {
        let stamped = |time: &str| object("ConfigMap", json!({"a": "1", "stamp": time}), "pinnace", &["a"]);
        assert_eq!(compare(&stamped("then"), &stamped("now"), false), None);
    }
}
