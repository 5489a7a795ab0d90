//! Keeps text without quotes as it was written, where YAML would read a number or a boolean.

use pinnace_crds::schema::FieldError;
use serde_json::Value;

use super::fields::join;
use super::keys::{Dialect, known};

/// Puts back what was written where the schema wants text and YAML has made a number or a boolean of it.
///
/// `written` is the same document with all scalars as text.
pub(crate) fn respell(
    value: &mut Value,
    written: &Value,
    schema: &Value,
    path: &str,
    slips: &mut Vec<FieldError>,
) {
    match value {
        Value::Object(map) => {
            for (key, child) in map {
                let field = known(schema, key, Dialect::FleetFile).map(|(_, field)| field);
                if let Some(field) = field.or(schema.get("additionalProperties")) {
                    respell(child, &written[key], field, &join(path, key), slips);
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                respell(item, &written[index], &schema["items"], &format!("{path}[{index}]"), slips);
            }
        }
        Value::Bool(_) | Value::Number(_) if schema["type"] == "string" => {
            let Some(text) = written.as_str() else { return };

            // Fleet reads `yes` as "true", and clusters are labelled either way.
            let is_ambiguous = value.is_boolean() && !matches!(text, "true" | "false");
            if is_ambiguous && path.to_lowercase().contains("selector.") {
                let why = format!(
                    "{text} may mean the label {text:?} or \"{value}\"; write one of those in quotes"
                );
                slips.push(FieldError::new(path, why));
            }
            *value = text.into();
        }
        _ => {}
    }
}
