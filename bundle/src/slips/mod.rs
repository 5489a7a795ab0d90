//! Finds slips: small mistakes that would deploy something other than what was meant.
//!
//! Some show in one version, by their spelling. Others look harmless, and show only beside the deployed version,
//! by what they would take away from it. Nothing here does I/O, and no message quotes a value that could be a secret.

mod changes;
mod chart_values;
mod ciphertext;
mod criteria;
mod fields;
mod file_names;
mod helm_values;
mod idle_targets;
mod keys;
mod lines;
mod note;
#[cfg(test)]
mod property;
mod references;
mod renames;
mod spelling;
#[cfg(test)]
mod tests;
mod unquoted;
#[cfg(test)]
mod values_tests;
mod version;

use pinnace_crds::Kind;
use pinnace_crds::schema::FieldError;
use serde_json::Value;

pub(crate) use self::ciphertext::find as find_ciphertext;
pub use self::criteria::Retyped;
pub(crate) use self::file_names::{check as check_file_names, is_misnamed_fleet_file, is_near_fleet_file};
pub(crate) use self::keys::{Dialect, Survey};
pub(crate) use self::lines::note_lines;
pub(crate) use self::note::Note;
pub(crate) use self::references::absent_references;
pub(crate) use self::spelling::{is_mistyped, is_near};
pub(crate) use self::unquoted::respell;
pub use self::version::Version;

/// The slips in an object as it was sent to the admin API, before its unknown fields are dropped.
///
/// Here and below, what the stored object has already is let through, so that it can still be paused or mended.
pub fn in_object(kind: Kind, object: &Value, stored: Option<&Value>) -> Vec<FieldError> {
    let survey = |object: &Value| Survey::of(object, kind.schema(), Dialect::Api, &Default::default()).slips;
    let mut slips = survey(object);
    if let Some(stored) = stored.filter(|_| !slips.is_empty()) {
        let known = survey(stored);
        slips.retain(|slip| !known.contains(slip));
    }

    if kind == Kind::Cluster {
        let find =
            |object: &Value| ciphertext::find(&object["spec"]["templateValues"], "spec.templateValues");
        slips.extend(find(object).filter(|slip| stored.and_then(find).as_ref() != Some(slip)));
    }
    slips
}

/// The same for an object in a file, whose labels may lack their quotes. `written` has all its scalars as text.
pub fn in_file(kind: Kind, object: &mut Value, written: &Value) -> Vec<FieldError> {
    let mut slips = in_object(kind, object, None);
    respell(object, written, kind.schema(), "", &mut slips);
    slips
}

/// The slips in a Bundle, by itself and beside the version that it would replace.
pub fn in_bundle(new: &Version<'_>, deployed: Option<&Version<'_>>) -> Vec<FieldError> {
    let mut slips = alone(new);
    let Some(deployed) = deployed else {
        slips.extend(idle_targets::check(None, new));
        return slips;
    };

    if !slips.is_empty() {
        let known = alone(deployed);
        slips.retain(|slip| !known.contains(slip));
    }
    slips.extend(idle_targets::check(Some(deployed), new));
    slips.extend(references::lost(deployed, new));
    slips.extend(renames::check(deployed, new));
    slips.extend(changes::check(deployed, new).or_else(|| helm_values::check(deployed, new)));
    slips
}

fn alone(version: &Version<'_>) -> Vec<FieldError> {
    let mut slips = file_names::check(version);
    for reference in absent_references(version) {
        slips.extend(reference.slip(version).map(|why| FieldError::new(reference.path(), why)));
    }

    // kubectl copies the whole Bundle into an annotation, with its files.
    let mut settings = version.settings();
    settings["annotations"].take();
    slips.extend(ciphertext::find(&settings, ""));
    slips
}
