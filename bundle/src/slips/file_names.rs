//! Finds files that would lose their meaning by a name that is nearly right. The content must fit the name too.

use pinnace_crds::FLEET_FILES;
use pinnace_crds::schema::FieldError;
use pinnace_render::style::{CHART_FILE, kustomization_folder, names_a_chart};
use pinnace_render::{is_manifest_name, tree};
use serde_json::Value;
use strsim::osa_distance;

use super::ciphertext;
use super::keys::{Dialect, is_telling, known};
use super::spelling::{distance, is_mistyped, is_near};
use super::version::{Version, documents, folders_above};
use crate::fleet_file;

const EXTENSIONS: [&str; 3] = [".yaml", ".yml", ".json"];

/// Each error's path is a file's.
pub(crate) fn check(version: &Version<'_>) -> Vec<FieldError> {
    let is_raw = is_raw(version);
    let dirs =
        Vec::from_iter(version.layers().map(|(_, options)| kustomization_folder(&options.kustomize.dir)));
    let mut slips = Vec::new();

    for name in version.own_files() {
        let meant = chart_file(version, name)
            .or_else(|| kustomization(version, name, &dirs))
            .or_else(|| if is_raw { raw_file(version, name) } else { None });
        slips.extend(meant.map(|(what, meant)| misnamed(name, what, &meant)));
        slips.extend(encrypted_defaults(version, name));
    }
    for folder in version.own_folders() {
        let (chart, name) = tree::split(folder);
        if is_near(name, "templates")
            && version.has_chart(chart)
            && !version.has_folder(&tree::join(chart, "templates"))
        {
            slips.push(misnamed(folder, "the chart's templates", "templates"));
        }
    }
    slips
}

fn misnamed(name: &str, what: &str, meant: &str) -> FieldError {
    let why = format!(
        "this looks like {what}, which must be named {meant} to count; rename it, or list it in .fleetignore"
    );
    FieldError::new(name, why)
}

pub(crate) fn is_near_fleet_file(name: &str) -> bool {
    let is_like = |known: &&str| is_near(name, known) || name.strip_suffix(".txt") == Some(known);
    !FLEET_FILES.contains(&name) && (FLEET_FILES.iter().any(is_like) || name.eq_ignore_ascii_case("fleet"))
}

/// For a file in a folder that has no `fleet.yaml`.
pub(crate) fn is_misnamed_fleet_file(name: &str, bytes: &[u8]) -> bool {
    let Some(documents) = documents(bytes).filter(|_| is_near_fleet_file(name)) else { return false };
    let is_close = FLEET_FILES.iter().any(|known| distance(name, known) <= 1);
    let Some(document) = documents.first() else { return is_close };
    let Some(map) = document.value.as_object() else { return false };

    // `alert.yaml` is two letters away, and may well have a `name` and `labels`.
    let is_option = |key: &String| {
        known(fleet_file::schema(), key, Dialect::FleetFile)
            .is_some_and(|(name, _)| is_close || is_telling(name))
    };
    let is_manifest = map.contains_key("kind") && map.contains_key("metadata");
    !is_manifest && map.keys().any(is_option)
}

/// Whether the bundle's own options deploy its files as they are.
pub(super) fn is_raw(version: &Version<'_>) -> bool {
    let options = &version.spec.options;
    !version.has_chart("")
        && !names_a_chart(&options.helm)
        && !version.has_kustomization(&kustomization_folder(&options.kustomize.dir))
}

/// It belongs to no chart or kustomization in a folder of the bundle.
pub(super) fn is_loose(version: &Version<'_>, name: &str) -> bool {
    !folders_above(name).any(|folder| version.has_chart(folder) || version.has_kustomization(folder))
}

/// A manifest, or in an overlay also a patch or the empty file that removes one.
pub(super) fn is_deployable(version: &Version<'_>, name: &str) -> bool {
    let is_patch = || {
        let documents = documents(version.text(name).as_bytes());
        documents.is_some_and(|all| all.iter().all(|it| it.value.is_object() || it.value.is_array()))
    };
    version.is_manifest(name) || name.starts_with("overlays/") && is_patch()
}

/// What the file looks like, and the name that it would need.
type Meant = Option<(&'static str, String)>;

fn chart_file(version: &Version<'_>, name: &str) -> Meant {
    let (folder, file) = tree::split(name);
    // Templates and a chart's data may be named anything.
    if folders_above(name).any(|folder| tree::split(folder).1 == "templates") {
        return None;
    }

    if version.has_chart(folder) {
        // `values-a.yaml` is named so on purpose.
        let is_defaults = !version.has(folder, "values.yaml")
            && is_mistyped(file, "values.yaml")
            && !file.contains(['-', '_'])
            && version.first_document(name).is_object();
        return is_defaults.then(|| ("the chart's values", "values.yaml".into()));
    }

    let describes_a_chart = |it: Value| {
        let is_packaged =
            it["apiVersion"].is_string() || version.has_folder(&tree::join(folder, "templates"));
        it["kind"].is_null() && it["name"].is_string() && !it["version"].is_null() && is_packaged
    };
    let is_chart = is_near(file, CHART_FILE) && describes_a_chart(version.first_document(name));
    is_chart.then(|| ("a chart's description", CHART_FILE.into()))
}

/// `dirs` are the folders in which the options look for one.
fn kustomization(version: &Version<'_>, name: &str, dirs: &[String]) -> Meant {
    let (folder, file) = tree::split(name);
    let is_like = ["kustomization.yaml", "kustomize.yaml", "kustomization"]
        .iter()
        .any(|known| file == *known || is_near(file, known));
    if !is_like || !dirs.iter().any(|dir| dir == folder) || version.has_kustomization(folder) {
        return None;
    }

    // Flux has a kind Kustomization too, which is an ordinary manifest.
    let document = version.first_document(name);
    let is_for_kustomize =
        document["apiVersion"].as_str().is_none_or(|api| api.starts_with("kustomize.config."));
    (document.is_object() && is_for_kustomize).then(|| ("a kustomization", "kustomization.yaml".into()))
}

fn raw_file(version: &Version<'_>, name: &str) -> Meant {
    let (folder, file) = tree::split(name);
    if !is_loose(version, name) {
        return None;
    }

    // The folder's manifests would become this bundle's.
    let is_nested = !folder.is_empty() && !name.starts_with("overlays/");
    if is_nested && is_near_fleet_file(file) && is_misnamed_fleet_file(file, version.text(name).as_bytes()) {
        return Some(("a bundle's options", FLEET_FILES[0].into()));
    }
    if is_manifest_name(file) {
        return idle_removal(version, name);
    }

    let (stem, extension) = near_extension(file)?;
    let is_backup = EXTENSIONS.iter().any(|extension| version.has(folder, &format!("{stem}{extension}")));
    (!is_backup && is_deployable(version, name)).then(|| ("a manifest", format!("{stem}{extension}")))
}

/// An overlay's empty file, which is nearly named as one that it could remove.
fn idle_removal(version: &Version<'_>, name: &str) -> Meant {
    let (_, target) = name.strip_prefix("overlays/")?.split_once('/')?;
    let is_empty = version.text(name).lines().all(|line| line.trim().is_empty() || line.starts_with('#'));
    if !is_empty || version.files.contains_key(target) {
        return None;
    }

    let meant = version.files.keys().find(|other| is_mistyped(target, other))?;
    Some(("the removal of a file", tree::split(meant).1.into()))
}

/// The rest of the name, and the extension that its end is one keystroke away from.
fn near_extension(file: &str) -> Option<(&str, &'static str)> {
    // An editor's backup, or what Emacs has saved by itself.
    if file.ends_with('~') || file.starts_with('#') && file.ends_with('#') {
        return None;
    }

    let mut best = None;
    for (start, _) in file.char_indices().rev().take(6) {
        let (stem, end) = file.split_at_checked(start)?;
        let near = EXTENSIONS.into_iter().find(|extension| osa_distance(&end.to_lowercase(), extension) <= 1);
        if let Some(extension) = near.filter(|_| best.is_none() || end.starts_with('.')) {
            best = Some((stem, extension));
        }
    }
    best
}

fn encrypted_defaults(version: &Version<'_>, name: &str) -> Option<FieldError> {
    let (folder, file) = tree::split(name);
    if file != "values.yaml"
        || !version.has_chart(folder)
        || !pinnace_render::ciphertext::is_in(version.text(name).as_bytes())
    {
        return None;
    }

    let found = version.documents(name).iter().find_map(|document| ciphertext::find(&document.value, ""))?;
    Some(FieldError::new(name, found))
}
