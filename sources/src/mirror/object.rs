//! An object as the management cluster sends it. One that is nested too deeply to read spoils no list that it is in.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A field of an object that has lost a part of what it declares.
pub(super) const IS_TOO_DEEP: &str = "isTooDeep";

#[derive(Clone, Debug, Serialize)]
pub(super) struct Object(pub DynamicObject);

/// The fields that can be read.
fn readable(raw: &RawValue) -> Value {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
    let read = |(key, raw): (String, &RawValue)| match serde_json::from_str(raw.get()) {
        Ok(value) => Some((key, value)),
        Err(_) if key == "metadata" => Some((key, readable(raw))),
        Err(_) => (key == "spec").then(|| (IS_TOO_DEEP.into(), true.into())),
    };
    Value::Object(fields.into_iter().filter_map(read).collect())
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        serde_json::from_str(raw.get())
            .or_else(|_| serde_json::from_value(readable(&raw)))
            .map(Self)
            .map_err(D::Error::custom)
    }
}

impl kube::Resource for Object {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}
