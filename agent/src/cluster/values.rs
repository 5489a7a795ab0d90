//! The values that a chart gets from the cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{AnyObject, Digest};
use pinnace_render::ciphertext::{self, REMEDY};
use serde_json::{Value, json};

use super::{Api, redact};
use crate::decide::exchange::Imported;
use crate::decide::policy::ValuesSource;

#[derive(Default)]
pub struct Values {
    /// In the order in which they are laid over the bundle's.
    pub layers: Vec<AnyObject>,
    /// What no message may show.
    pub secrets: Vec<String>,
}

pub struct ValuesError {
    pub message: String,
    /// It says nothing about the values, only about the moment.
    pub may_pass: bool,
}

impl Values {
    pub fn digest(&self, imported: &Imported) -> Digest {
        let mut bytes = serde_json::to_vec(&self.layers).unwrap_or_default();
        bytes.extend(
            imported.0.iter().flat_map(|(name, (value, _))| json!([name, value]).to_string().into_bytes()),
        );
        Digest::of(bytes)
    }
}

/// Anything missing is an error, since the chart's defaults are not what was asked for.
pub async fn read(api: &Api, sources: &[ValuesSource]) -> Result<Values, ValuesError> {
    let mut values = Values::default();
    let mut budget = pinnace_yaml::Budget::default();
    for ValuesSource { id, key } in sources {
        let refuse =
            |why: String| ValuesError { message: format!("valuesFrom: {id} {why}"), may_pass: false };
        let object = api.get(id).await.map_err(|error| ValuesError {
            may_pass: error.may_pass(),
            ..refuse(format!("cannot be read: {error}"))
        })?;
        let (object, is_secret) =
            (object.ok_or_else(|| refuse("does not exist".into()))?, id.kind == "Secret");
        let bytes = match (&object["data"][key], &object["binaryData"][key]) {
            (Value::String(text), _) if !is_secret => text.clone().into_bytes(),
            (Value::String(encoded), _) | (_, Value::String(encoded)) => {
                BASE64_STANDARD.decode(encoded).unwrap_or_default()
            }
            _ => return Err(refuse(format!("has no key {key}"))),
        };
        crate::memory::ensure_room_for_values(&bytes, "reading it")
            .map_err(|shortage| refuse(format!("is too large: {shortage}")))?;
        // A parser's message can show a character or an anchor's name.
        let documents = pinnace_yaml::read_within(&bytes, &mut budget).map_err(|error| match is_secret {
            true => refuse(format!("has invalid YAML under {key}, at line {}", error.line)),
            false => refuse(format!("has invalid YAML under {key}: {error}")),
        })?;
        for document in documents {
            if is_secret {
                redact::collect_leaves(&document.value, &mut values.secrets);
            }
            if let Some(path) = ciphertext::find(&document.value) {
                return Err(refuse(format!("has ciphertext under {key}, at {path}; {REMEDY}")));
            }
            let Value::Object(layer) = document.value else {
                return Err(refuse(format!("has no YAML map under {key}")));
            };
            values.layers.push(AnyObject(layer));
        }
    }
    Ok(values)
}
