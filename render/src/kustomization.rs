//! Finds every place where a kustomization, or a plugin's configuration, names a file, a folder or a URL.

use pinnace_yaml::Budget;
use serde_json::{Value, json};

use crate::manifests;
use crate::tree::{self, Tree};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// How many kustomizations may lie between the first and any other.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Reference {
    /// A file of manifests, or a kustomization's folder.
    Resource,
    /// The same, holding the configurations of plugins, which name further files.
    Plugin,
    Patch,
    /// A file whose bytes count.
    Data,
}

pub type Visitor<'a, E> = dyn FnMut(Reference, &mut String) -> Result<(), E> + 'a;

/// The path of the kustomization in a folder.
pub fn file_in(files: &Tree, folder: &str) -> Option<String> {
    FILE_NAMES.iter().map(|name| tree::join(folder, name)).find(|path| files.contains_key(path))
}

/// Whether a file is a kustomization of the bundle's own. Charts often carry one among their CRDs.
pub(crate) fn is_own_file(name: &str) -> bool {
    FILE_NAMES.contains(&tree::split(name).1)
        && !name.split('/').any(|part| matches!(part, ".chart" | "crds"))
}

/// Parses a kustomization. It is written anew for Kustomize, which so would not see a repeated key.
pub fn read(name: &str, bytes: &[u8], budget: &mut Budget) -> Result<Value, String> {
    let mut documents =
        pinnace_yaml::read_within(bytes, budget).map_err(|error| error.in_file(name))?.into_iter();
    let Some(document) = documents.next() else { return Ok(json!({})) };

    if let Some(second) = documents.next() {
        return Err(format!("{name}:{}: a second document starts here; only one is expected", second.line));
    }
    if !document.value.is_object() {
        return Err(format!("{name}: a kustomization must be a map"));
    }
    manifests::refuse_repeated_keys(name, &document)?;
    Ok(document.value)
}

/// Whether Kustomize could take this for a URL or a git address.
pub fn is_remote(path: &str) -> bool {
    let path = path.to_lowercase();
    let first = path.split('/').next().unwrap_or_default();
    let (before_colon, _) = first.split_once(':').unwrap_or_default();
    path.contains("://")
        || first == "github.com"
        || before_colon.contains('@')
        || matches!(before_colon, "http" | "https" | "git" | "github.com")
}

/// Go matches keys in any case, by Unicode's rules.
fn fold(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

/// Shows `visit` each reference of a kustomization, to check or to change.
pub fn each_reference<E>(kustomization: &mut Value, visit: &mut Visitor<'_, E>) -> Result<(), E> {
    let mut budget = Budget::default();
    for (key, value) in kustomization.as_object_mut().into_iter().flatten() {
        let key = fold(key);
        let reference = match key.as_str() {
            "resources" | "bases" | "components" => Reference::Resource,
            "generators" | "transformers" | "validators" => Reference::Plugin,
            _ => {
                files_under(&key, value, visit)?;
                continue;
            }
        };
        for entry in value.as_array_mut().into_iter().flatten() {
            let Value::String(entry) = entry else { continue };
            let is_inline = reference == Reference::Plugin
                && pinnace_yaml::read_within(entry.as_bytes(), &mut budget)
                    .is_ok_and(|found| found.iter().any(|it| it.value.is_object()));
            if !is_inline {
                visit(reference, entry)?;
            } else if let Some(edited) = each_plugin_file(entry.as_bytes(), visit)? {
                *entry = edited;
            }
        }
    }
    Ok(())
}

/// The same for plugins' configurations. It returns them written anew, or None if they are not YAML.
pub fn each_plugin_file<E>(configurations: &[u8], visit: &mut Visitor<'_, E>) -> Result<Option<String>, E> {
    let Ok(documents) = pinnace_yaml::read(configurations) else { return Ok(None) };
    let mut edited = String::new();
    for mut document in documents {
        files_under("", &mut document.value, visit)?;
        edited.extend(["---\n", &pinnace_yaml::write(&document.value)]);
    }
    Ok(Some(edited))
}

fn files_under<E>(key: &str, value: &mut Value, visit: &mut Visitor<'_, E>) -> Result<(), E> {
    match (key, value) {
        // Users' own keys, and paths into objects.
        ("labels" | "annotations" | "commonlabels" | "commonannotations" | "metadata" | "fieldspecs", _) => {
            Ok(())
        }
        (_, Value::Array(items)) => items.iter_mut().try_for_each(|item| files_under(key, item, visit)),
        (_, Value::Object(map)) => {
            map.iter_mut().try_for_each(|(key, child)| files_under(&fold(key), child, visit))
        }
        ("files", Value::String(entry)) => {
            let (name, mut path) = match entry.split_once('=') {
                Some((name, path)) => (name.to_owned(), path.to_owned()),
                None => (tree::split(entry).1.to_owned(), entry.clone()),
            };
            let before = path.clone();
            visit(Reference::Data, &mut path)?;
            if path != before {
                *entry = format!("{name}={path}");
            }
            Ok(())
        }
        // A patch written in place. A line break in a URL's fragment does not stop it from being one.
        (_, Value::String(text))
            if !text.to_lowercase().starts_with("http")
                && (text.is_empty() || text.contains('\n') || text.starts_with('{')) =>
        {
            Ok(())
        }
        (
            "crds"
            | "configurations"
            | "patches"
            | "patchesstrategicmerge"
            | "path"
            | "paths"
            | "envs"
            | "env"
            | "targetfilepath",
            Value::String(path),
        ) => visit(Reference::Patch, path),
        _ => Ok(()),
    }
}
