//! Lays the folders under `overlays/` over raw manifests.

use pinnace_crds::MAX_CONTENT_BYTES;
use serde::Deserialize;
use serde_json::Value;

use crate::tree::{self, Tree};
use crate::{kinds, strategic};

const MAX_STEPS: usize = 10_000;

/// Takes work off what all the overlays of a render may do. A JSON Patch can double a document with each step.
fn spend(budget: &mut usize, bytes: usize) -> Result<(), String> {
    let too_much = || format!("the overlays handle more than {} MiB in all", MAX_CONTENT_BYTES >> 20);
    budget.checked_sub(bytes).map(|left| *budget = left).ok_or_else(too_much)
}

pub(crate) fn lay(files: &mut Tree, overlays: &[String], warnings: &mut Vec<String>) -> Result<(), String> {
    let budget = &mut { MAX_CONTENT_BYTES };
    for overlay in overlays {
        let folder = tree::resolve("overlays", overlay).unwrap_or_else(|| format!("overlays/{overlay}"));
        let own = tree::below(files, &folder).map(|(name, bytes)| (name.to_owned(), bytes.clone()));
        let (patches, whole): (Vec<_>, Vec<_>) =
            own.partition(|(name, _)| tree::split(name).1.contains("_patch."));
        let size = patches.iter().chain(&whole).map(|(name, bytes)| name.len() + bytes.len()).sum();
        spend(budget, size).map_err(|why| format!("{folder}: {why}"))?;
        if patches.is_empty() && whole.is_empty() {
            warnings.push(format!("{folder}: there is no such overlay, so it is skipped"));
        }
        for (name, bytes) in whole {
            // An empty file is how an overlay removes objects, so it is no cause for a warning.
            match pinnace_yaml::read(&bytes).is_ok_and(|documents| documents.is_empty()) {
                true => files.remove(&name),
                false => files.insert(name, bytes),
            };
        }
        for (name, bytes) in patches {
            let (source, (inner, file)) = (tree::join(&folder, &name), tree::split(&name));
            let target = tree::join(inner, &file.replacen("_patch.", ".", 1));
            let base =
                files.get_mut(&target).ok_or_else(|| format!("{source}: there is no {target} to patch"))?;
            let Some(patch) = first_document(&source, &bytes, warnings)? else { continue };
            let mut object = first_document(&target, base, warnings)?.unwrap_or_default();
            spend(budget, base.len())
                .and_then(|()| apply(&mut object, patch, budget))
                .map_err(|why| format!("{source}: cannot patch {target}: {why}"))?;
            *base = pinnace_yaml::write(&object).into_bytes();
        }
    }
    Ok(())
}

fn first_document(name: &str, bytes: &[u8], warnings: &mut Vec<String>) -> Result<Option<Value>, String> {
    let mut documents = pinnace_yaml::read(bytes).map_err(|error| error.in_file(name))?.into_iter();
    let first = documents.next();
    warnings.extend(documents.next().map(|second| {
        format!(
            "{name}:{}: patching keeps only a file's first document, so those from here on are dropped",
            second.line
        )
    }));
    Ok(first.map(|document| document.value))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn laid(files: &[(&str, &str)], overlays: &[&str]) -> Result<(Tree, Vec<String>), String> {
        let (mut files, mut warnings) = (tree::of(files), Vec::new());
        lay(&mut files, &overlays.iter().map(|name| name.to_string()).collect::<Vec<_>>(), &mut warnings)?;
        files.retain(|name, _| !name.starts_with("overlays/"));
        Ok((files, warnings))
    }

    #[test]
    fn overlays_add_replace_and_remove_in_their_order() {
        let files = [
            ("a.yaml", "a: 0"),
            ("gone.yaml", "a: 0"),
            ("overlays/x/a.yaml", "a: 1"),
            ("overlays/x/gone.yaml", "# none\n"),
            ("overlays/w/a.yaml", "a: 2"),
            ("overlays/w/sub/b.yaml", "b: 2"),
            ("overlays/unused/a.yaml", "a: 3"),
        ];
        let (files, warnings) = laid(&files, &["x", "typo", "w"]).unwrap();
        assert_eq!(files, tree::of(&[("a.yaml", "a: 2"), ("sub/b.yaml", "b: 2")]));
        assert_eq!(warnings, ["overlays/typo: there is no such overlay, so it is skipped"]);
    }

    #[test]
    fn the_patch_and_the_kind_decide_how_lists_merge() {
        let merge = "spec: {volumes: [{name: b}]}";
        for (api_version, patch, expected) in [
            ("v1", merge, json!([{"name": "b"}, {"name": "a"}])),
            ("x.io/v1", merge, json!([{"name": "b"}])),
            ("v1", "[{op: add, path: /spec/volumes/-, value: c}]", json!([{"name": "a"}, "c"])),
            ("v1", "[{op: replace, path: /spec/volumes/0/new, value: 1}]", json!([{"name": "a", "new": 1}])),
        ] {
            let base = format!("{{apiVersion: {api_version}, kind: Pod, spec: {{volumes: [{{name: a}}]}}}}");
            let (files, _) =
                laid(&[("d/p.yaml", &base), ("overlays/x/d/p_patch.yaml", patch)], &["x"]).unwrap();
            assert_eq!(pinnace_yaml::read_one(&files["d/p.yaml"]).unwrap().0["spec"]["volumes"], expected);
        }
    }

    #[test]
    fn a_patch_that_keeps_doubling_or_nesting_is_refused() {
        let base = format!("l: [{}]", "x".repeat(1 << 20));
        let doubling = "- {op: copy, from: /l, path: /l/-}\n".repeat(20);
        assert!(
            laid(&[("a.yaml", &base), ("overlays/x/a_patch.yaml", &doubling)], &["x"])
                .unwrap_err()
                .contains("more than 128 MiB")
        );
        let nesting = "- {op: add, path: /m, value: []}\n- {op: move, from: /l, path: /m/0}\n- {op: move, from: /m, path: /l}\n".repeat(200);
        assert!(
            laid(&[("a.yaml", "l: 1"), ("overlays/x/a_patch.yaml", &nesting)], &["x"])
                .unwrap_err()
                .contains("too deeply")
        );
    }

    #[test]
    fn a_patch_that_cannot_work_or_drops_documents_says_so() {
        let with = |name, patch| laid(&[("a.yaml", "a: 1\n---\nb: 2\n"), (name, patch)], &["x"]);
        assert_eq!(
            with("overlays/x/b_patch.yaml", "a: 2").unwrap_err(),
            "overlays/x/b_patch.yaml: there is no b.yaml to patch"
        );
        assert!(
            with("overlays/x/a_patch.yaml", "[{op: remove, path: /z}]")
                .unwrap_err()
                .contains(r#"step 1 at "/z""#)
        );
        assert!(with("overlays/x/a_patch.yaml", "[3]").unwrap_err().contains("no JSON Patch"));
        assert!(
            with("overlays/x/a_patch.yaml", "a: 2").unwrap().1[0]
                .starts_with("a.yaml:3: patching keeps only")
        );
    }
}
