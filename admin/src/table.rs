//! The `Table` form, which `kubectl get` prints as it is.

use pinnace_crds::{Kind, READY_MESSAGE};
use serde_json::{Value, json};

use crate::route::Call;

pub(crate) fn column(name: &str, format: &str) -> Value {
    json!({"name": name, "type": "string", "format": format, "description": "", "priority": 0})
}

pub(crate) fn table(call: &Call, objects: Vec<Value>, metadata: Value) -> Value {
    let mut columns = vec![column("Name", "name")];
    columns.extend(call.kind.columns().iter().map(|(name, _)| column(name, "")));
    columns.extend(shows_age(call.kind).then(|| column("Age", "")));
    assemble(columns, objects.into_iter().map(|object| row(call, object)).collect(), metadata)
}

pub(crate) fn assemble(columns: Vec<Value>, rows: Vec<Value>, metadata: Value) -> Value {
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": metadata, "columnDefinitions": columns, "rows": rows})
}

pub(crate) fn metadata_of(mut object: Value) -> Value {
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"].take()})
}

/// As on an API server, a kind with columns of its own gets no other.
fn shows_age(kind: Kind) -> bool {
    kind.is_core() || kind.columns().is_empty()
}

fn row(call: &Call, mut object: Value) -> Value {
    let mut cells = vec![object["metadata"]["name"].clone()];
    cells.extend(call.kind.columns().iter().map(|(_, path)| cell(&object, path)));
    cells.extend(
        shows_age(call.kind)
            .then(|| age(object["metadata"]["creationTimestamp"].as_str().unwrap_or_default()).into()),
    );
    if call.params.include_object != "Object" {
        object = metadata_of(object);
        // It can hold a whole bundle, and no table shows it.
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
    }
    json!({"cells": cells, "object": object})
}

fn cell(object: &Value, path: &str) -> Value {
    let found = if path == READY_MESSAGE {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions
            .find(|condition| condition["type"] == "Ready")
            .map_or(&Value::Null, |ready| &ready["message"])
    } else {
        path.split('.').skip(1).fold(object, |value, key| &value[key])
    };
    match found {
        Value::Null => "".into(),
        Value::String(url) if path == ".spec.repo" && url.starts_with("http") => {
            pinnace_bundle::shown(url).into()
        }
        Value::String(_) => found.clone(),
        other => other.to_string().into(),
    }
}

pub(crate) fn age(time: &str) -> String {
    let seconds = pinnace_store::read_time(time).map_or(0, |then| pinnace_store::now() - then);
    let (unit, size) = [("d", 86_400), ("h", 3600), ("m", 60)]
        .into_iter()
        .find(|(_, size)| seconds >= 2 * size)
        .unwrap_or(("s", 1));
    format!("{}{unit}", seconds / size)
}
