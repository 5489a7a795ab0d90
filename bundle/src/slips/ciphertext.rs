//! Finds values that are still encrypted. Nothing would decrypt them, so the ciphertext would become the password.

use pinnace_crds::schema::FieldError;
use pinnace_render::ciphertext;
use serde_json::Value;

use super::fields::join;

/// The first such value at or below `path`.
pub(crate) fn find(value: &Value, path: &str) -> Option<FieldError> {
    let why = "this value is encrypted, and Pinnace decrypts nothing; decrypt it first, or keep it in a \
               Secret on the cluster and use helm.valuesFrom";
    match value {
        Value::String(text) => {
            let is_encrypted = ciphertext::find(value).is_some() || text.starts_with("$ANSIBLE_VAULT;");
            is_encrypted.then(|| FieldError::new(path, why))
        }
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| find(item, &format!("{path}[{index}]")))
        }
        Value::Object(_) if is_for_an_operator(value) => None,
        Value::Object(map) => map.iter().find_map(|(key, child)| find(child, &join(path, key))),
        _ => None,
    }
}

/// A custom resource such as a SopsSecret, which is decrypted on the cluster.
fn is_for_an_operator(value: &Value) -> bool {
    value["kind"].as_str().is_some_and(|kind| kind.starts_with("Sops")) && value["apiVersion"].is_string()
}
