//! Keeps operators from changing here what a management cluster would change back.

use pinnace_crds::{Kind, labels};
use serde_json::Value;

use crate::Service;
use crate::error::{ApiError, Result};

pub(crate) fn is_marked(object: &Value) -> bool {
    object["metadata"]["annotations"][labels::MIRRORED].is_string()
}

pub(crate) fn protect(service: &Service, kind: Kind, stored: &Value) -> Result<()> {
    if !service.features.mirrors || !is_marked(stored) {
        return Ok(());
    }
    // Not a conflict, which kubectl would try again.
    Err(ApiError::forbidden(format!(
        "{} {} comes from the management cluster, so change it there. While that is away, removing the annotation {} frees it until then",
        kind.name(),
        stored["metadata"]["name"].as_str().unwrap_or_default(),
        labels::MIRRORED
    )))
}
