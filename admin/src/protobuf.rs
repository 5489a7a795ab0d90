//! `kubectl create secret` and `kubectl create namespace` send protobuf, and accept JSON in return.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{Kind, StringMap};
use prost::Message;
use serde_json::{Value, json};

#[derive(Message)]
struct Envelope {
    #[prost(bytes, tag = "2")]
    object: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    generate_name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: StringMap,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: StringMap,
}

#[derive(Message)]
struct Object {
    #[prost(message, required, tag = "1")]
    metadata: Metadata,
}

#[derive(Message)]
struct SecretFields {
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    r#type: String,
    #[prost(btree_map = "string, string", tag = "4")]
    string_data: StringMap,
    #[prost(bool, optional, tag = "5")]
    immutable: Option<bool>,
}

pub(crate) fn decode(kind: Kind, bytes: &[u8]) -> Option<Value> {
    let bytes = Envelope::decode(bytes.strip_prefix(b"k8s\0")?).ok()?.object;
    let mut object = json!({});
    if kind == Kind::Secret {
        let secret = SecretFields::decode(bytes.as_slice()).ok()?;
        let data: StringMap =
            secret.data.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
        object = json!({"data": data, "stringData": secret.string_data, "type": secret.r#type, "immutable": secret.immutable});
    }
    let Metadata { name, generate_name, namespace, uid, resource_version, labels, annotations } =
        Object::decode(bytes.as_slice()).ok()?.metadata;
    object["metadata"] = json!({
        "name": name, "generateName": generate_name, "namespace": namespace, "uid": uid,
        "resourceVersion": resource_version, "labels": labels, "annotations": annotations,
    });
    Some(object)
}
