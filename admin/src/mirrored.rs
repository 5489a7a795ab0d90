//! Guards the copies of a management cluster's objects: admins here neither change them nor use them to reach
//! that cluster's Secrets.

use pinnace_crds::{Kind, labels};
use serde_json::Value;

use crate::Service;
use crate::error::{ApiError, Result};
use crate::redact::redact;

fn mark(object: &Value) -> &Value {
    &object["metadata"]["annotations"][labels::MIRRORED]
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) fn is_marked(object: &Value) -> bool {
    mark(object).is_string()
}

/// Refuses to change what the management cluster would change back.
pub(crate) fn protect(service: &Service, kind: Kind, stored: &Value) -> Result<()> {
    if !service.features.mirrors || !is_marked(stored) {
        return Ok(());
    }
    // Not a conflict, which kubectl would try again.
    Err(ApiError::forbidden(format!(
        "{} {} comes from the management cluster, so change it there. While that is away, removing the annotation {} frees it until then",
        kind.name(),
        name(stored),
        labels::MIRRORED
    )))
}

/// Only the mirror marks an object. It would fill a marked Secret, and fetch those that a marked object names.
pub(crate) fn drop_false_mark(object: &mut Value, old: Option<&Value>) {
    if old.is_some_and(is_marked) {
        return;
    }
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.remove(labels::MIRRORED);
    }
}

/// The mirror fetches the login of an ImageScan from a commit, so no admin may pass one off as such.
pub(crate) fn refuse_false_scan(
    service: &Service,
    kind: Kind,
    old: Option<&Value>,
    new: &Value,
) -> Result<()> {
    let repo = |scan: &Value| scan["metadata"]["labels"].get(labels::REPO_NAME).cloned();
    let login = |scan: &Value| scan.pointer("/spec/secretRef/name").cloned();

    let asks_for_login = kind == Kind::ImageScan && repo(new).is_some() && login(new).is_some();
    let is_as_before = old.is_some_and(|old| repo(old) == repo(new) && login(old) == login(new));
    if !service.features.mirrors || !asks_for_login || is_as_before {
        return Ok(());
    }

    Err(ApiError::forbidden(format!(
        "ImageScan {} has the label {}, so only a commit sets its secretRef; change its fleet.yaml, or drop the label",
        name(new),
        labels::REPO_NAME
    )))
}

/// Whoever pushes to a repository can have these copied, with no rights in the management cluster.
fn is_registry_login(object: &Value) -> bool {
    is_marked(object) && [".dockerconfigjson", ".dockercfg"].iter().any(|key| !object["data"][key].is_null())
}

/// Scans use such a copy, and send it to its own registry alone. Nobody reads it.
pub(crate) fn hide_registry_login(object: &mut Value) {
    if is_registry_login(object) {
        object["data"] = Value::Object(Default::default());
        redact(object);
    }
}

/// An update could take its mark off, and a patch could test or move its data.
pub(crate) fn protect_registry_login(stored: &Value) -> Result<()> {
    if !is_registry_login(stored) {
        return Ok(());
    }
    Err(ApiError::forbidden(format!(
        "Secret {} is a registry's login from the management cluster, so change it there. Once that is no longer \
         followed, delete it here and create another",
        name(stored)
    )))
}
