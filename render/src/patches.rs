//! Applies an overlay's patch file to the documents of a manifest file.

use pinnace_crds::MAX_CONTENT_BYTES;
use pinnace_yaml::Document;
use serde::Deserialize;
use serde_json::Value;

use crate::{kinds, strategic};

const MAX_STEPS: usize = 10_000;
/// Finding a patch's document looks at every one.
const MAX_PATCHES: usize = 1000;
/// What a patch may say of the document that it is for.
const IDENTITY: [&str; 3] = ["/kind", "/metadata/name", "/metadata/namespace"];

/// Takes work off what all the overlays of a render may do. A JSON Patch can double a document with each step.
pub(crate) fn spend(budget: &mut usize, bytes: usize) -> Result<(), String> {
    let too_much = || format!("the overlays handle more than {} MiB in all", MAX_CONTENT_BYTES >> 20);
    budget.checked_sub(bytes).map(|left| *budget = left).ok_or_else(too_much)
}

/// The error has the line of the patch that failed.
pub(crate) fn apply_all(
    objects: &mut [Value],
    patches: Vec<Document>,
    budget: &mut usize,
) -> Result<(), (usize, String)> {
    if let Some(extra) = patches.get(MAX_PATCHES) {
        return Err((extra.line, format!("a file may have at most {MAX_PATCHES} patches")));
    }

    let count = patches.len();
    for (index, Document { value: patch, line, .. }) in patches.into_iter().enumerate() {
        let place = match (objects.len(), count) {
            // A sole patch may rename a sole object.
            (1, 1) => Ok(0),
            (documents, _) => place_of(&patch, objects, (documents == count).then_some(index)),
        };
        if let Some(object) = objects.get_mut(place.map_err(|why| (line, why.into()))?) {
            apply(object, patch, budget).map_err(|why| (line, why))?;
        }
    }
    Ok(())
}

/// Finds the document that a patch is for. `position` decides among several that fit.
fn place_of(patch: &Value, objects: &[Value], position: Option<usize>) -> Result<usize, &'static str> {
    let fits = |object: &Value, pointer: &str| match (patch.pointer(pointer), object.pointer(pointer)) {
        (Some(wanted), Some(actual)) => wanted == actual,
        // A patch may give an object its namespace.
        (Some(_), None) => pointer == "/metadata/namespace",
        (None, _) => true,
    };
    let fitting =
        objects.iter().enumerate().filter(|(_, object)| IDENTITY.iter().all(|key| fits(object, key)));
    let places: Vec<usize> = fitting.map(|(place, _)| place).collect();

    match places.as_slice() {
        [] => Err("no document there has this patch's kind and name"),
        [only] => Ok(*only),
        several => position.filter(|position| several.contains(position)).ok_or(
            "it has several documents that this patch could be for; give the patch a kind and a metadata.name, \
             or write one patch for each document in their order, with [] for no change",
        ),
    }
}

fn apply(object: &mut Value, patch: Value, budget: &mut usize) -> Result<(), String> {
    let group = object["apiVersion"].as_str().unwrap_or_default().rsplit_once('/').unwrap_or_default().0;
    match patch {
        Value::Array(steps) if steps.len() > MAX_STEPS => {
            Err(format!("a JSON Patch may have at most {MAX_STEPS} steps"))
        }
        Value::Array(steps) => steps.iter().enumerate().try_for_each(|(index, step)| {
            let failed =
                |why: &dyn std::fmt::Display| format!("step {} at {}: {why}", index + 1, step["path"]);
            let mut step = step.clone();
            let placed =
                step["from"].as_str().and_then(|from| object.pointer(from)).unwrap_or(&step["value"]);
            let (size, height) = pinnace_yaml::measure(placed);
            spend(budget, size)?;
            if height + step["path"].as_str().map_or(0, |path| path.matches('/').count())
                > pinnace_yaml::MAX_DEPTH
            {
                return Err(failed(&"it nests values too deeply"));
            }
            // Go's patcher replaces a key that is not there yet.
            let parent = step["path"].as_str().and_then(|path| object.pointer(path.rsplit_once('/')?.0));
            if step["op"] == "replace" && parent.is_some_and(Value::is_object) {
                step["op"] = "add".into();
            }
            let step = json_patch::PatchOperation::deserialize(step)
                .map_err(|_| failed(&"it is no JSON Patch operation"))?;
            json_patch::patch(object, &[step]).map_err(|error| failed(&error.kind))
        }),
        Value::Object(patch) if kinds::is_built_in(group) => strategic::merge(object, patch),
        Value::Object(_) => {
            json_patch::merge(object, &patch);
            Ok(())
        }
        _ => Err("a patch is a map, or a list of JSON Patch steps".into()),
    }
}
