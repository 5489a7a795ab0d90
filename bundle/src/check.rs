//! The rules for a Bundle that its schema cannot state.

use std::collections::HashSet;

use pinnace_crds::schema::FieldError;
use pinnace_crds::{BundleSpec, DeploymentOptions, MAX_CONTENT_BYTES, TargetMatch, names};

/// The paths are relative to the spec.
pub fn check(spec: &BundleSpec) -> Vec<FieldError> {
    let mut errors = Vec::new();
    check_options(&spec.options, "", &mut errors);
    for (index, target) in spec.targets.iter().enumerate() {
        check_options(&target.options, &format!("targets[{index}]."), &mut errors);
        check_criteria(&target.criteria, &format!("targets[{index}]."), &mut errors);
    }
    for (index, restriction) in spec.target_restrictions.iter().enumerate() {
        check_criteria(restriction, &format!("targetRestrictions[{index}]."), &mut errors);
    }
    let (mut seen, mut budget) = (HashSet::new(), MAX_CONTENT_BYTES);
    for (index, resource) in spec.resources.iter().enumerate() {
        let (name, path) = (&resource.name, format!("resources[{index}]"));
        if name.split('/').any(|part| matches!(part, "" | "..")) {
            errors.push(FieldError::new(path + ".name", format!("{name:?} is not a path inside the bundle")));
        } else if !seen.insert(name) {
            errors.push(FieldError::new(path + ".name", format!("{name:?} is there twice")));
        } else if let Err(error) = resource.decode(&mut budget) {
            errors.push(FieldError::new(path, format!("{name}: {error}")));
            break;
        }
    }
    errors
}

pub(crate) fn check_options(options: &DeploymentOptions, prefix: &str, errors: &mut Vec<FieldError>) {
    for (key, name) in [("namespace", &options.namespace), ("defaultNamespace", &options.default_namespace)] {
        if !name.is_empty() && !names::is_dns_label(name) {
            let message =
                format!("{name:?} is not a namespace: use at most 63 lowercase letters, digits and dashes");
            errors.push(FieldError::new(format!("{prefix}{key}"), message));
        }
    }
    let release = &options.helm.release_name;
    if !release.is_empty() && (release.len() > 53 || !names::is_subdomain(release)) {
        errors.push(FieldError::new(
            format!("{prefix}helm.releaseName"),
            "must be at most 53 lowercase letters, digits, dashes and dots",
        ));
    }
}

pub(crate) fn check_criteria(criteria: &TargetMatch, prefix: &str, errors: &mut Vec<FieldError>) {
    for (key, selector) in [
        ("clusterSelector", &criteria.cluster_selector),
        ("clusterGroupSelector", &criteria.cluster_group_selector),
    ] {
        if let Some(Err(error)) = selector.as_ref().map(|selector| selector.check()) {
            errors.push(FieldError::new(format!("{prefix}{key}"), error));
        }
    }
}
