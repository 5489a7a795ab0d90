//! The rules for one bundle's imports and exports.

use std::collections::HashSet;

use pinnace_crds::schema::FieldError;
use pinnace_crds::{
    DeploymentOptions, Export, ExportSource, Import, ImportSource, MAX_EXPORTS, MAX_IMPORTS, names,
};
use pinnace_wiring::{Destination, Path, Schema};

const MAX_SCHEMA_BYTES: usize = 128 << 10;
const MAX_PATTERNS: usize = 64;

/// Where something is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    File,
    Binding,
    Bundle,
}

fn check_name(name: &str, is_repeat: bool) -> Result<(), &'static str> {
    let is_sound = (1..=127).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    match is_sound {
        false => Err("must be 1 to 127 letters, digits, dashes, dots and underscores"),
        true if is_repeat => Err("is there twice"),
        true => Ok(()),
    }
}

pub(crate) fn check_source(from: &ImportSource, stage: Stage) -> Result<(), String> {
    let ImportSource { bundle, installation, export, import, template_value, value, within } = from;
    let given = [bundle, installation, import, template_value].map(|text| !text.is_empty());
    let forms = match stage {
        Stage::File => "{bundle, export}, {installation, export}, {templateValue} and {value}",
        Stage::Binding => "{installation, export}, {import}, {templateValue} and {value}",
        Stage::Bundle => "{bundle, export}, {templateValue} and {value}",
    };
    if stage == Stage::Binding && !bundle.is_empty() {
        return Err("a sibling is named with installation; for another bundle, give this fleet.yaml an import, and bind with import".into());
    } else if given.into_iter().chain([value.is_some()]).filter(|is_given| *is_given).count() != 1
        || export.is_empty() != (bundle.is_empty() && installation.is_empty())
        || stage != Stage::Binding && !import.is_empty()
        || if stage == Stage::Bundle { !installation.is_empty() } else { !within.is_empty() }
    {
        return Err(format!("must be one of {forms}"));
    } else if !template_value.is_empty() {
        Path::parse(template_value)?;
    } else if !bundle.is_empty() && stage == Stage::Bundle {
        names::check_bundle(bundle)
            .map_err(|rule| format!("no folder is named {bundle:?}, and a bundle's name {rule}"))?;
    }
    Ok(())
}

/// The error has the key at fault.
fn check_import(import: &Import, stage: Stage) -> Result<(), (&'static str, String)> {
    import.from.iter().try_for_each(|from| check_source(from, stage)).map_err(|why| ("from", why))?;
    Destination::of(import).map_err(|why| ("to", why))?;
    let schema = Schema::new(&import.schema).map_err(|why| ("schema", why))?;
    for (key, value) in [("from", import.value()), ("default", import.default.as_ref().map(|it| &it.0))] {
        value
            .map_or(Ok(()), |value| schema.check(value))
            .map_err(|why| (key, format!("the value for {} {why}", import.name)))?;
    }
    Ok(())
}

fn check_export(
    export: &Export,
    stage: Stage,
    has_import: impl Fn(&str) -> bool,
) -> Result<(), (&'static str, String)> {
    let ExportSource { kind, json_path, import, installation, export: inner, .. } = &export.from;
    Schema::new(&export.schema).map_err(|why| ("schema", why))?;
    match [kind, json_path, import, installation, inner].map(|text| !text.is_empty()) {
        _ if stage == Stage::File && !export.within.is_empty() => {
            Err(("within", "is filled in for installations, and cannot be set".into()))
        }
        [true, true, false, false, false] => Path::parse(json_path)
            .and_then(|path| path.fit(kind))
            .map(drop)
            .map_err(|why| ("from.jsonPath", why)),
        [false, false, true, false, false] if has_import(import) => Ok(()),
        [false, false, true, false, false] => Err(("from.import", format!("there is no import {import}"))),
        [false, false, false, true, true] if stage == Stage::File => Ok(()),
        _ if stage == Stage::File => {
            Err(("from", "must be one of {kind, name, jsonPath}, {installation, export} and {import}".into()))
        }
        _ => Err(("from", "must be one of {kind, name, jsonPath} and {import}".into())),
    }
}

/// `targets` are the customizations, each with the start of its errors' paths.
pub(crate) fn check(
    base: &DeploymentOptions,
    targets: &[(String, &DeploymentOptions)],
    stage: Stage,
) -> Vec<FieldError> {
    let all = || {
        [("", base)].into_iter().chain(targets.iter().map(|(prefix, options)| (prefix.as_str(), *options)))
    };
    let schemas = all().flat_map(|(_, it)| {
        it.imports.iter().map(|it| &it.schema).chain(it.exports.iter().map(|it| &it.schema))
    });
    let (bytes, patterns) =
        schemas.map(pinnace_wiring::weight).fold((0, 0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
    if bytes > MAX_SCHEMA_BYTES || patterns > MAX_PATTERNS {
        let rule = format!(
            "a bundle's schemas may have at most {} KiB and {MAX_PATTERNS} patterns together",
            MAX_SCHEMA_BYTES >> 10
        );
        return vec![FieldError::new("imports", rule)];
    }
    all().flat_map(|(prefix, options)| check_options(options, base, prefix, stage)).collect()
}

fn check_options(
    options: &DeploymentOptions,
    base: &DeploymentOptions,
    prefix: &str,
    stage: Stage,
) -> Vec<FieldError> {
    let DeploymentOptions { imports, exports, .. } = options;
    if imports.len() > MAX_IMPORTS || exports.len() > MAX_EXPORTS {
        let key = if imports.len() > MAX_IMPORTS { "imports" } else { "exports" };
        let rule = format!("a bundle may have at most {MAX_IMPORTS} imports and {MAX_EXPORTS} exports");
        return vec![FieldError::new(format!("{prefix}{key}"), rule)];
    }
    let mut taken = HashSet::new();
    let of_imports = imports.iter().enumerate().map(|(index, import)| {
        let is_repeat = imports.iter().take(index).any(|other| other.name == import.name);
        let named = check_name(&import.name, is_repeat).map_err(|rule| ("name", rule.into()));
        let places =
            Vec::from_iter(Destination::of(import).unwrap_or_default().iter().map(ToString::to_string));
        let contested = places.iter().find(|place| taken.contains(*place)).cloned();
        taken.extend(places);
        let is_free =
            contested.map_or(Ok(()), |place| Err(("to", format!("another import goes to {place} already"))));
        ("imports", index, named.and_then(|()| check_import(import, stage)).and(is_free))
    });
    let of_exports = exports.iter().enumerate().map(|(index, export)| {
        let is_repeat = exports.iter().take(index).any(|other| other.name == export.name);
        let has_import = |name: &str| imports.iter().chain(&base.imports).any(|import| import.name == name);
        let named = check_name(&export.name, is_repeat).map_err(|rule| ("name", rule.into()));
        ("exports", index, named.and_then(|()| check_export(export, stage, has_import)))
    });
    let errors = of_imports.chain(of_exports).filter_map(|(list, index, outcome)| {
        outcome.err().map(|(key, why)| FieldError::new(format!("{prefix}{list}[{index}].{key}"), why))
    });
    errors.collect()
}
