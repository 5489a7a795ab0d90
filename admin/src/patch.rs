//! The kinds of patch.

use pinnace_crds::Kind;
use serde_json::Value;

use crate::body;
use crate::error::{ApiError, Result};

pub(crate) enum Patch {
    Json(json_patch::Patch),
    Merge(Value),
}

impl Patch {
    pub(crate) fn read(kind: Kind, media_type: &str, bytes: &[u8]) -> Result<Self> {
        match media_type {
            "application/merge-patch+json" => Ok(Self::Merge(body::json(bytes)?)),
            "application/json-patch+json" => {
                let operations = serde_json::from_value(body::json(bytes)?);
                operations
                    .map(Self::Json)
                    .map_err(|_| ApiError::bad_request("the body is not a list of JSON Patch operations"))
            }
            // Secrets and Namespaces have no list to merge by key, so the two kinds of merge agree.
            "application/strategic-merge-patch+json" if kind.is_core() => {
                let mut patch = body::json(bytes)?;
                drop_directives(&mut patch);
                Ok(Self::Merge(patch))
            }
            "application/apply-patch+yaml" => {
                Err(ApiError::not_allowed("server-side apply is not supported; apply without --server-side"))
            }
            _ => Err(ApiError::unsupported_type(
                "send a merge patch or a JSON Patch; with kubectl patch, add --type merge or --type json",
            )),
        }
    }

    pub(crate) fn apply(&self, object: &mut Value) -> Result<()> {
        match self {
            Self::Merge(patch) => json_patch::merge(object, patch),
            Self::Json(patch) => json_patch::patch(object, patch)
                .map_err(|error| ApiError::bad_request(format!("the patch does not apply: {error}")))?,
        }
        Ok(())
    }
}

fn drop_directives(patch: &mut Value) {
    if patch["$patch"] == "delete" {
        *patch = Value::Null;
    } else if let Value::Object(map) = patch {
        map.retain(|key, _| !key.starts_with('$'));
        map.values_mut().for_each(drop_directives);
    }
}
