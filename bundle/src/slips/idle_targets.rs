//! Finds entries of the targets that say what clusters get, and match none. A stray dash splits an entry into such.

use pinnace_crds::schema::FieldError;
use pinnace_crds::{DeploymentOptions, Target};

use super::note::Spot;
use super::version::Version;

pub(super) fn is_idle(target: &Target) -> bool {
    let has_effect = target.do_not_deploy || target.options != DeploymentOptions::default();
    has_effect && target.criteria.has_no_criteria()
}

/// An entry that the deployed version has so, by its name or its content, is let through.
pub(super) fn check(deployed: Option<&Version<'_>>, new: &Version<'_>) -> Option<FieldError> {
    let known = Vec::from_iter(deployed.iter().flat_map(|it| &it.spec.targets).filter(|old| is_idle(old)));
    let is_known = |target: &Target| {
        known.iter().any(|old| {
            old.criteria.name == target.criteria.name
                || old.do_not_deploy == target.do_not_deploy && old.options == target.options
        })
    };
    let index = new.spec.targets.iter().position(|target| is_idle(target) && !is_known(target))?;

    let why = format!(
        "{} has no criteria, so what it sets holds for no cluster; if it belongs to the entry above, \
         remove its dash, and if it is for all clusters, add clusterSelector: {{}}",
        new.title(index)
    );
    let place = new.note.place(Spot::Target(index)).map_or(format!("spec.targets[{index}]"), String::from);
    Some(FieldError::new(place, why))
}
