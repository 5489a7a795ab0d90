//! Takes an export's value from a live object.

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{Export, MAX_EXPORT_BYTES};
use serde_json::Value;

use crate::{Path, read_as};

/// A Secret's data is decoded. The schema is yet to be checked.
pub fn read(export: &Export, mut live: Value) -> Result<Value, String> {
    let (is_secret, field) = (live["apiVersion"] == "v1" && live["kind"] == "Secret", &export.from.json_path);
    let path = Path::parse(field)?;
    let is_there = path.get(&live).is_some();
    if let Some(data) = live.get_mut("data").and_then(Value::as_object_mut).filter(|_| is_secret) {
        let decode =
            |encoded: &Value| String::from_utf8(BASE64_STANDARD.decode(encoded.as_str()?).ok()?).ok();
        data.retain(|_, value| decode(value).map(|plain| *value = plain.into()).is_some());
    }
    match path.get(&live) {
        None if is_there => Err(format!("has no UTF-8 text at {field}")),
        None => Err(format!("has nothing at {field}")),
        Some(value) if value.to_string().len() > MAX_EXPORT_BYTES => {
            Err(format!("has over {} KiB at {field}", MAX_EXPORT_BYTES >> 10))
        }
        Some(value) => Ok(read_as(&export.schema, value.clone())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_secret_is_decoded_and_text_is_read_as_the_schema_says() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"port": "ODA=", "key": "/w=="}});
        let of = |path: &str, schema: Value| {
            read(&from_value(json!({"from": {"jsonPath": path}, "schema": schema})).unwrap(), secret.clone())
        };
        assert_eq!(of(".data.port", json!({})), Ok(json!("80")));
        assert_eq!(of(".data.port", json!({"type": "integer"})), Ok(json!(80)));
        assert_eq!(of(".data.key", json!({})), Err("has no UTF-8 text at .data.key".into()));
        assert_eq!(of(".data.host", json!({})), Err("has nothing at .data.host".into()));
    }
}
