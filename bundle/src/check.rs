//! The rules for a Bundle that its schema cannot state.

use std::collections::HashSet;

use pinnace_crds::schema::FieldError;
use pinnace_crds::{
    Amount, BundleRef, BundleSpec, DeploymentOptions, MAX_CONTENT_BYTES, MAX_FILES, MAX_PARTITIONS,
    RolloutStrategy, TargetMatch, ValuesFrom, duration, is_inner_path, labels, names,
};

use crate::wiring::{self, Stage};

/// The paths are relative to the spec.
pub fn check(spec: &BundleSpec) -> Vec<FieldError> {
    let mut errors = Vec::new();
    check_options(&spec.options, "", &mut errors);
    check_dependencies(&spec.depends_on, &mut errors);
    let targets = spec
        .targets
        .iter()
        .enumerate()
        .map(|(index, target)| (format!("targets[{index}]."), &target.options));
    errors.extend(wiring::check(&spec.options, &Vec::from_iter(targets), Stage::Bundle));
    let unbound =
        |name| format!("{name} is unbound: it needs a from, since only a directory can be a blueprint");
    errors.extend(
        wiring::unbound(&spec.options, spec.targets.iter().filter(|target| !target.do_not_deploy))
            .map(|name| FieldError::new("imports", unbound(name))),
    );
    spec.rollout_strategy.iter().for_each(|strategy| check_strategy(strategy, &mut errors));
    for (index, target) in spec.targets.iter().enumerate() {
        check_options(&target.options, &format!("targets[{index}]."), &mut errors);
        check_criteria(&target.criteria, &format!("targets[{index}]."), &mut errors);
    }
    for (index, restriction) in spec.target_restrictions.iter().enumerate() {
        check_criteria(restriction, &format!("targetRestrictions[{index}]."), &mut errors);
    }
    if spec.resources.len() > MAX_FILES {
        errors.push(FieldError::new("resources", format!("a bundle may have at most {MAX_FILES} files")));
        return errors;
    }
    let (mut seen, mut budget) = (HashSet::new(), MAX_CONTENT_BYTES);
    for (index, resource) in spec.resources.iter().enumerate() {
        let (name, path) = (&resource.name, format!("resources[{index}]"));
        if !name.is_empty() && !is_inner_path(name) {
            errors.push(FieldError::new(path + ".name", format!("{name:?} is not a path inside the bundle")));
        } else if !name.is_empty() && !seen.insert(name) {
            errors.push(FieldError::new(path + ".name", format!("{name:?} is there twice")));
        } else if let Err(error) = resource.decode(&mut budget) {
            errors.push(FieldError::new(path, format!("{name}: {error}")));
            break;
        }
    }
    errors
}

pub(crate) fn check_options(options: &DeploymentOptions, prefix: &str, errors: &mut Vec<FieldError>) {
    let (helm, kustomize) = (&options.helm, &options.kustomize);
    let namespaces = [("namespace", &options.namespace), ("defaultNamespace", &options.default_namespace)];
    let others = [
        ("helm.chart", &helm.chart),
        ("helm.repo", &helm.repo),
        ("helm.version", &helm.version),
        ("helm.releaseName", &helm.release_name),
        ("kustomize.dir", &kustomize.dir),
    ];
    for (key, _) in namespaces.iter().chain(&others).filter(|(_, text)| text.contains("${")) {
        errors.push(FieldError::new(
            format!("{prefix}{key}"),
            "only Helm values are templated; vary this with targetCustomizations",
        ));
    }
    for (key, name) in namespaces {
        if !name.is_empty() && !names::is_dns_label(name) {
            let message =
                format!("{name:?} is not a namespace: use at most 63 lowercase letters, digits and dashes");
            errors.push(FieldError::new(format!("{prefix}{key}"), message));
        }
    }
    let mut refuse =
        |key: &str, message: &str| errors.push(FieldError::new(format!("{prefix}{key}"), message));
    if !options.service_account.is_empty() && !names::is_subdomain(&options.service_account) {
        refuse("serviceAccount", "must be the name of a ServiceAccount");
    }
    if let Err(error) = labels::check(&options.namespace_labels) {
        refuse("namespaceLabels", &error.to_string());
    }
    for (index, source) in options.helm.values_from.iter().enumerate() {
        if *source == ValuesFrom::default() {
            refuse(
                &format!("helm.valuesFrom[{index}]"),
                "needs a configMapKeyRef or a secretKeyRef, with its name indented below it",
            );
        }
        let mut keys = source.config_map_key_ref.iter().chain(&source.secret_key_ref);
        if !keys.all(|key| {
            names::is_subdomain(&key.name)
                && (key.namespace.is_empty() || names::is_dns_label(&key.namespace))
        }) {
            refuse(
                &format!("helm.valuesFrom[{index}]"),
                "needs the name, and perhaps the namespace, of an object",
            );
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

pub(crate) fn check_dependencies(dependencies: &[BundleRef], errors: &mut Vec<FieldError>) {
    for (index, BundleRef { name, selector, .. }) in dependencies.iter().enumerate() {
        let error = match selector {
            Some(selector) => selector.check().err(),
            None => name.is_empty().then(|| "needs a name or a selector".into()),
        };
        errors.extend(error.map(|error| FieldError::new(format!("dependsOn[{index}]"), error)));
    }
}

pub(crate) fn check_strategy(strategy: &RolloutStrategy, errors: &mut Vec<FieldError>) {
    let mut amounts = vec![
        ("maxUnavailable".to_owned(), &strategy.max_unavailable),
        ("maxUnavailablePartitions".into(), &strategy.max_unavailable_partitions),
        ("autoPartitionSize".into(), &strategy.auto_partition_size),
    ];
    for (index, partition) in strategy.partitions.iter().enumerate() {
        amounts.push((format!("partitions[{index}].maxUnavailable"), &partition.max_unavailable));
        check_criteria(&partition.criteria, &format!("rolloutStrategy.partitions[{index}]."), errors);
    }
    let mut refuse =
        |key: &str, message: String| errors.push(FieldError::new(format!("rolloutStrategy.{key}"), message));
    for (key, _) in
        amounts.iter().filter(|(_, value)| value.as_ref().is_some_and(|value| Amount::read(value).is_none()))
    {
        refuse(key, "must be a whole number, or a percentage such as 10%".into());
    }
    for (key, text) in [("soakTime", &strategy.soak_time), ("progressDeadline", &strategy.progress_deadline)]
    {
        if let Some(error) = duration::parse(text).err().filter(|_| !text.is_empty()) {
            refuse(key, error.to_string());
        }
    }
    if strategy.partitions.len() > MAX_PARTITIONS {
        refuse("partitions", format!("there may be at most {MAX_PARTITIONS}"));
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
