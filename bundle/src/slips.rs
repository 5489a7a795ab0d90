//! What to say of the keys of a `fleet.yaml` that were dropped or changed in reading it.

use pinnace_crds::schema::{FieldError, Findings, UnknownField};

use crate::fleet_file::FleetFile;

/// Keys that Fleet knows.
const UNSUPPORTED: [&str; 2] = ["targetrestrictions", "resources"];

pub(crate) enum Slip {
    Warning(FieldError),
    /// Going on would take the bundle off clusters, or past its canaries, or wire it wrongly.
    Error(FieldError),
}

pub(crate) fn slips(file: &FleetFile, findings: &Findings) -> Vec<Slip> {
    let versions = findings
        .stringified
        .iter()
        .filter(|path| ["helm.version", "semver.range"].iter().any(|end| path.to_lowercase().ends_with(end)));
    let versions = versions
        .map(|path| FieldError::new(path, "the version is read as a number, so 1.10 is 1.1; quote it"));
    let idle = file.image_scans.iter().enumerate().filter(|(_, scan)| scan.image.is_empty());
    let idle = idle.map(|(index, _)| {
        FieldError::new(format!("imageScans[{index}]"), "this scan has no image, so it is skipped")
    });
    findings
        .unknown
        .iter()
        .map(|unknown| judge(file, unknown))
        .chain(versions.chain(idle).map(Slip::Warning))
        .collect()
}

fn judge(file: &FleetFile, unknown: &UnknownField) -> Slip {
    let (path, key) = (unknown.path.to_lowercase(), unknown.path.rsplit('.').next().unwrap_or_default());
    let index_in =
        |list: &str| path.strip_prefix(list)?.strip_prefix('[')?.split_once(']')?.0.parse::<usize>().ok();
    let target = index_in("targetcustomizations").and_then(|index| file.target_customizations.get(index));
    let target = target.or(index_in("targets").and_then(|index| file.targets.get(index)));
    let own = index_in("overridetargets").and_then(|index| file.override_targets.as_ref()?.get(index));
    let is_in_selector =
        ["clusterselector.", "clustergroupselector."].iter().any(|selector| path.contains(selector));

    let is_wiring_key = unknown.nearest.as_deref().is_some_and(|like| {
        ["blueprint", "exports", "imports", "installations"].contains(&like)
            && like.len().abs_diff(key.len()) < 2
    });

    let say = |effect: &str| {
        FieldError::new(&unknown.path, format!("unknown key {key:?}{effect}{}", unknown.hint()))
    };
    if UNSUPPORTED.contains(&path.as_str()) {
        Slip::Warning(FieldError::new(
            &unknown.path,
            format!("{key} is not supported yet, and has no effect"),
        ))
    } else if ["imports[", "exports[", "installations["].iter().any(|list| path.contains(list))
        || is_wiring_key
    {
        Slip::Error(say(""))
    } else if own.is_some_and(|entry| entry.has_no_criteria()) {
        Slip::Error(say(", and without it the entry matches no cluster"))
    } else if is_in_selector && target.is_some_and(|target| target.do_not_deploy) {
        Slip::Error(say(", and without it doNotDeploy reaches more clusters; labels go under matchLabels"))
    } else if is_in_selector && path.starts_with("rolloutstrategy.") {
        Slip::Error(say(", and without it the partition takes in more clusters; labels go under matchLabels"))
    } else if is_in_selector {
        Slip::Warning(say(", and without it the selector matches more clusters; labels go under matchLabels"))
    } else {
        Slip::Warning(say(""))
    }
}
