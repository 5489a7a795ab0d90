//! Lays the folders under `overlays/` over raw manifests.

use pinnace_crds::MAX_CONTENT_BYTES;
use pinnace_crds::schema::nearest;
use pinnace_yaml::{Budget, Document};
use serde_json::Value;

use crate::tree::{self, Tree};
use crate::{manifests, patches};

/// In a file's name, this makes it a patch.
const PATCH: &str = "_patch.";

/// The folder that an entry of `yaml.overlays` means.
pub(crate) fn folder_of(overlay: &str) -> String {
    tree::resolve("overlays", overlay).unwrap_or_else(|| format!("overlays/{overlay}"))
}

/// The file that one of an overlay adds, replaces or patches.
pub(crate) fn target_of(name: &str) -> String {
    let (folder, file) = tree::split(name);
    tree::join(folder, &file.replacen(PATCH, ".", 1))
}

fn is_patch(name: &str) -> bool {
    tree::split(name).1.contains(PATCH)
}

/// Whether any patch, or any file that it may be for, has several documents.
pub(crate) fn patch_streams(files: &Tree, overlays: &[String]) -> bool {
    let folders: Vec<String> = overlays.iter().map(|overlay| folder_of(overlay)).collect();
    let mut budget = Budget::default();
    let mut is_stream = |name: &String| {
        files.get(name).is_some_and(|bytes| {
            pinnace_yaml::read_within(bytes, &mut budget).is_ok_and(|found| found.len() > 1)
        })
    };

    folders.iter().any(|folder| {
        tree::below(files, folder).filter(|(name, _)| is_patch(name)).any(|(name, _)| {
            let target = target_of(name);
            is_stream(&tree::join(folder, name))
                || is_stream(&target)
                || folders.iter().any(|other| is_stream(&tree::join(other, &target)))
        })
    })
}

pub(crate) fn lay(
    files: &mut Tree,
    overlays: &[String],
    mut budget: Budget,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let mut work = MAX_CONTENT_BYTES;
    for overlay in overlays {
        let folder = folder_of(overlay);
        let size = tree::below(files, &folder).map(|(name, bytes)| name.len() + bytes.len()).sum();
        patches::spend(&mut work, size).map_err(|why| format!("{folder}: {why}"))?;
        // Reading a directory tells a slip from an overlay that only other bundles have.
        if size == 0 {
            warnings.push(format!("{folder}: there is no such overlay, so it is skipped"));
        }

        let own = tree::below(files, &folder).map(|(name, bytes)| (name.to_owned(), bytes.clone()));
        let (patches, whole): (Vec<_>, Vec<_>) = own.partition(|(name, _)| is_patch(name));
        for (name, bytes) in whole {
            put(files, &folder, name, bytes, &mut budget)?;
        }
        for (name, bytes) in patches {
            patch(files, &tree::join(&folder, &name), &target_of(&name), &bytes, &mut budget, &mut work)?;
        }
    }
    Ok(())
}

/// Adds or replaces a file. An empty one removes it.
fn put(
    files: &mut Tree,
    folder: &str,
    name: String,
    bytes: Vec<u8>,
    budget: &mut Budget,
) -> Result<(), String> {
    // The render reports a file that is no YAML, unless a later overlay replaces it.
    let Ok(documents) = pinnace_yaml::read_within(&bytes, budget) else {
        files.insert(name, bytes);
        return Ok(());
    };
    let source = tree::join(folder, &name);
    let is_manifest_file = manifests::is_manifest_name(&name);

    if documents.is_empty() {
        if files.remove(&name).is_none()
            && is_manifest_file
            && let Some(meant) = nearest(tree::split(&name).1, manifests_beside(files, &name))
        {
            return Err(format!("{source}: there is no {name} to remove; did you mean {meant}?"));
        }
        return Ok(());
    }

    let holds_manifests = documents.iter().any(|document| manifests::is_like_one(&document.value));
    if is_manifest_file && !holds_manifests && !name.starts_with("templates/") {
        refuse_stray_patch(files, &source, &name, budget)?;
    }
    files.insert(name, bytes);
    Ok(())
}

/// A patch whose name lacks `_patch` would be skipped, or would take the place of what it is meant to patch.
fn refuse_stray_patch(files: &Tree, source: &str, name: &str, budget: &mut Budget) -> Result<(), String> {
    let (folder, file) = tree::split(name);
    let as_patch = |other: &str| {
        let (stem, ending) = other.rsplit_once('.')?;
        let is_meant =
            other == file || nearest(file, [format!("{stem}{PATCH}{ending}").as_str()].into_iter()).is_some();
        let bytes = files.get(&tree::join(folder, other)).filter(|_| is_meant)?;
        let documents = pinnace_yaml::read_within(bytes, budget).ok()?;
        let has_manifests = documents.iter().any(|document| manifests::is_like_one(&document.value));
        has_manifests.then(|| format!("{stem}{PATCH}{ending}"))
    };

    match manifests_beside(files, name).find_map(as_patch) {
        Some(meant) => {
            Err(format!("{source}: the file holds no manifest; if it is a patch, name it {meant}"))
        }
        None => Ok(()),
    }
}

/// The names of the manifest files that are directly in the same folder.
fn manifests_beside<'a>(files: &'a Tree, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let names = tree::below(files, tree::split(name).0).map(|(other, _)| other);
    names.filter(|other| !other.contains('/') && manifests::is_manifest_name(other))
}

fn patch(
    files: &mut Tree,
    source: &str,
    target: &str,
    bytes: &[u8],
    budget: &mut Budget,
    work: &mut usize,
) -> Result<(), String> {
    let base = files.get_mut(target).ok_or_else(|| format!("{source}: there is no {target} to patch"))?;
    let patches = documents(source, bytes, budget)?;
    if patches.is_empty() {
        return Ok(());
    }

    patches::spend(work, base.len()).map_err(|why| format!("{source}: {why}"))?;
    let mut objects: Vec<Value> =
        documents(target, base, budget)?.into_iter().map(|document| document.value).collect();
    if objects.is_empty() {
        objects.push(Value::Null);
    }
    patches::apply_all(&mut objects, patches, work)
        .map_err(|(line, why)| format!("{source}:{line}: cannot patch {target}: {why}"))?;

    // `$patch: delete` leaves an empty map.
    objects.retain(|object| object.as_object().is_none_or(|fields| !fields.is_empty()));
    *base = objects.iter().map(pinnace_yaml::write).collect::<Vec<_>>().join("---\n").into_bytes();
    Ok(())
}

/// Writing a patched file anew would hide its repeated keys.
fn documents(name: &str, bytes: &[u8], budget: &mut Budget) -> Result<Vec<Document>, String> {
    let documents = pinnace_yaml::read_within(bytes, budget).map_err(|error| error.in_file(name))?;
    documents.iter().try_for_each(|document| manifests::refuse_repeated_keys(name, document))?;
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn laid(files: &[(&str, &str)], overlays: &[&str]) -> Result<(Tree, Vec<String>), String> {
        let (mut files, mut warnings) = (tree::of(files), Vec::new());
        lay(
            &mut files,
            &overlays.iter().map(|name| name.to_string()).collect::<Vec<_>>(),
            Budget::default(),
            &mut warnings,
        )?;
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
    fn a_patch_that_cannot_work_says_so() {
        let with = |name, patch| laid(&[("a.yaml", "a: 1"), (name, patch)], &["x"]).unwrap_err();

        assert_eq!(
            with("overlays/x/b_patch.yaml", "a: 2"),
            "overlays/x/b_patch.yaml: there is no b.yaml to patch"
        );
        assert!(with("overlays/x/a_patch.yaml", "[{op: remove, path: /z}]").contains(r#"step 1 at "/z""#));
        assert!(with("overlays/x/a_patch.yaml", "[3]").contains("no JSON Patch"));
        assert!(
            with("overlays/x/a_patch.yaml", "a: 2\na: 3").starts_with("overlays/x/a_patch.yaml:2: the key")
        );
    }

    const TWO: &str = "{apiVersion: v1, kind: A, metadata: {name: one}, n0: 0}\n---\n\
        {apiVersion: v1, kind: A, metadata: {name: two}, n0: 0}";

    #[test]
    fn each_patch_goes_to_its_own_document_and_none_is_lost() {
        let with = |patch: &str| {
            let (files, _) = laid(&[("a.yaml", TWO), ("overlays/x/a_patch.yaml", patch)], &["x"])?;
            let documents = pinnace_yaml::read(&files["a.yaml"]).unwrap();
            Ok::<_, String>(Value::from_iter(documents.iter().map(|document| document.value["n0"].clone())))
        };

        assert_eq!(with("{metadata: {name: two}, n0: 2}"), Ok(json!([0, 2])));
        assert_eq!(
            with("{metadata: {name: two}, n0: 2}\n---\n{metadata: {name: one}, n0: 1}"),
            Ok(json!([1, 2]))
        );
        assert_eq!(with("n0: 1\n---\nn0: 2"), Ok(json!([1, 2])));
        assert_eq!(with("[]\n---\n[{op: add, path: /n0, value: 2}]"), Ok(json!([0, 2])));
        assert_eq!(with("{metadata: {name: one}, $patch: delete}"), Ok(json!([0])));
        assert!(with("n0: 1").unwrap_err().contains("several documents"));
        assert!(with("{metadata: {name: tow}, n0: 1}").unwrap_err().contains("no document there"));
    }

    #[test]
    fn a_slip_in_the_name_of_an_overlays_file_is_refused() {
        let with = |name, content| laid(&[("shop.yaml", TWO), (name, content)], &["x"]).map(drop);

        for name in ["overlays/x/shop_pacth.yaml", "overlays/x/shop-patch.yaml", "overlays/x/shop.yaml"] {
            assert!(with(name, "n0: 1").unwrap_err().ends_with("name it shop_patch.yaml"), "{name}");
        }
        assert!(with("overlays/x/shpo.yaml", "").unwrap_err().ends_with("did you mean shop.yaml?"));
        assert_eq!(with("overlays/x/notes.yaml", "owner: ann"), Ok(()));
        assert_eq!(with("overlays/x/placeholder.yaml", ""), Ok(()));
    }
}
