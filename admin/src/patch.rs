//! The kinds of patch.

use json_patch::{AddOperation, CopyOperation, MoveOperation, PatchOperation, ReplaceOperation};
use pinnace_crds::{Kind, MAX_DEPTH, MAX_OBJECT_BYTES, depth};
use pinnace_listener::Footprint;
use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::limits::MAX_OBJECT_FOOTPRINT;
use crate::{body, limits};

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
            Self::Json(patch) => {
                let mut copied = Footprint::default();
                for operation in &patch.0 {
                    check_growth(object, operation, &mut copied)?;
                    json_patch::patch(object, std::slice::from_ref(operation)).map_err(|error| {
                        ApiError::bad_request(format!(
                            "the patch does not apply at {}: {}",
                            error.path, error.kind
                        ))
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// Each `copy` can double an object's size or depth, so a short patch could otherwise exhaust either.
fn check_growth(object: &Value, operation: &PatchOperation, copied: &mut Footprint) -> Result<()> {
    let value = match operation {
        PatchOperation::Add(AddOperation { value, .. })
        | PatchOperation::Replace(ReplaceOperation { value, .. }) => value,
        PatchOperation::Copy(CopyOperation { from, .. })
        | PatchOperation::Move(MoveOperation { from, .. }) => {
            let value = object.pointer(from.as_str()).unwrap_or(&Value::Null);
            serde_json::to_writer(&mut *copied, value)?;

            if copied.text() > MAX_OBJECT_BYTES {
                let limit = MAX_OBJECT_BYTES >> 20;
                return Err(ApiError::too_large(format!("a patch may copy or move at most {limit} MiB")));
            }
            if copied.structure() > MAX_OBJECT_FOOTPRINT {
                return Err(limits::too_many_values("patch", MAX_OBJECT_FOOTPRINT));
            }
            value
        }
        PatchOperation::Remove(_) | PatchOperation::Test(_) => return Ok(()),
    };
    if operation.path().count() + depth(value) > MAX_DEPTH { Err(body::too_deep()) } else { Ok(()) }
}

fn drop_directives(patch: &mut Value) {
    if patch["$patch"] == "delete" {
        *patch = Value::Null;
    } else if let Value::Object(map) = patch {
        map.retain(|key, _| !key.starts_with('$'));
        map.values_mut().for_each(drop_directives);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_that_doubles_an_object_again_and_again_is_refused() {
        let deeper =
            (0..15).map(|step| json!({"op": "copy", "from": "/a", "path": "/a".repeat((1 << step) + 1)}));
        let wider = (0..60).map(|step| json!({"op": "copy", "from": "/a", "path": format!("/a/k{step}")}));
        let wider = Value::from_iter(wider);
        for (operations, start, expected) in [
            (Value::from_iter(deeper), json!({}), "levels deep"),
            (wider.clone(), json!({"text": "x".repeat(1000)}), "at most 3 MiB"),
            (wider, json!({}), "too many values"),
        ] {
            let patch =
                Patch::read(Kind::Bundle, "application/json-patch+json", operations.to_string().as_bytes())
                    .unwrap();
            assert!(
                patch.apply(&mut json!({"a": start})).unwrap_err().message.contains(expected),
                "{expected}"
            );
        }
    }
}
