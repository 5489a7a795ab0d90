//! Finds files of the deployed version that are still there, but no longer count.

use std::collections::HashMap;

use pinnace_crds::schema::FieldError;
use pinnace_render::kustomization::FILE_NAMES;
use pinnace_render::style::CHART_FILE;
use pinnace_render::{is_manifest_name, tree};

use super::file_names::{is_deployable, is_loose, is_raw};
use super::version::{Version, folders_above};

pub(super) fn check(deployed: &Version<'_>, new: &Version<'_>) -> Vec<FieldError> {
    let added = new.own_files().filter(|name| !deployed.files.contains_key(name));
    let added: HashMap<_, _> = added.map(|name| ((tree::split(name).0, new.files.get(name)), name)).collect();
    let mut slips = Vec::new();

    for name in deployed.own_files() {
        let file = deployed.files.get(name);
        if new.files.contains_key(name) {
            if new.files.get(name) != file {
                slips.extend(repeated_default(deployed, new, name));
                slips.extend(emptied_defaults(deployed, new, name));
            }
        } else if new.note.is_git_ignored(name) && counts(deployed, name) {
            let why = "the deployed version has this file, and it is left out since git ignores it; \
                       to keep it, run git add --force on it, and to do without it, list it in .fleetignore";
            slips.push(FieldError::new(name, why));
        } else if new.note.is_hidden(name) && !deployed.note.is_hidden(name) && counts(deployed, name) {
            let why = "the deployed version has this file, and it is left out since its name or its folder's now \
                       starts with a dot; rename it back, or to do without it, delete it or list it in .fleetignore";
            slips.push(FieldError::new(name, why));
        } else if let Some(renamed) = added.get(&(tree::split(name).0, file))
            && loses_its_meaning(deployed, name, renamed)
        {
            let why = format!(
                "it is deployed as {name}, and under this name it would not count; rename it back, or delete it"
            );
            slips.push(FieldError::new(*renamed, why));
        }
    }
    slips
}

/// A file that a tool looks for by name.
pub(super) fn is_special(version: &Version<'_>, name: &str) -> bool {
    let (folder, file) = tree::split(name);
    file == CHART_FILE || FILE_NAMES.contains(&file) || file == "values.yaml" && version.has_chart(folder)
}

/// Whether objects could change without it, and no tool would complain.
fn counts(version: &Version<'_>, name: &str) -> bool {
    let is_template = folders_above(name).any(|folder| tree::split(folder).1 == "templates");
    is_special(version, name) || is_manifest_name(name) && (is_template || is_deployable(version, name))
}

fn loses_its_meaning(deployed: &Version<'_>, name: &str, renamed: &str) -> bool {
    if is_special(deployed, name) {
        return !is_special(deployed, renamed);
    }

    // `db.yaml.disabled` is how people switch a manifest off. `db.yaml.txt` is what Notepad makes of one.
    let suffix = renamed.strip_prefix(name).and_then(|rest| rest.strip_prefix(['.', '_', '-']));
    let is_switched_off = suffix.is_some_and(|suffix| !matches!(suffix, "" | "txt"))
        || [".bak", ".disabled", ".off", ".old"].iter().any(|end| renamed.ends_with(end));
    !is_switched_off
        && !is_manifest_name(renamed)
        && is_raw(deployed)
        && is_loose(deployed, name)
        && counts(deployed, name)
}

/// For a file of settings that has lost all its text, as after a failed write.
pub(super) fn emptied(name: &str) -> FieldError {
    let why = "this file is empty, so all that it sets in the deployed version would be lost; \
               restore it, or if that is meant, put a comment in it";
    FieldError::new(name, why)
}

fn emptied_defaults(deployed: &Version<'_>, new: &Version<'_>, name: &str) -> Option<FieldError> {
    let is_emptied = tree::split(name).1 == "values.yaml"
        && is_special(new, name)
        && new.files.get(name).is_some_and(|file| file.content.trim().is_empty())
        && deployed.first_document(name).as_object().is_some_and(|defaults| !defaults.is_empty());
    is_emptied.then(|| emptied(name))
}

/// Helm takes the last of two keys, and others' charts have such. So only one that is new counts.
fn repeated_default(deployed: &Version<'_>, new: &Version<'_>, name: &str) -> Option<FieldError> {
    if tree::split(name).1 != "values.yaml" || !is_special(new, name) {
        return None;
    }
    let repeated = |version: &Version<'_>| {
        let all = version.documents(name).into_iter().flat_map(|document| document.repeated);
        Vec::from_iter(all.filter(|repeated| repeated.differs))
    };

    let known = repeated(deployed);
    let slip = repeated(new).into_iter().find(|it| known.iter().all(|known| known.key != it.key))?;
    Some(FieldError::new("", slip.in_file(name)))
}
