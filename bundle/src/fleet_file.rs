//! `fleet.yaml`.

use std::path::Path;
use std::sync::LazyLock;

use pinnace_crds::schema::{self, FieldError, Keys};
use pinnace_crds::{
    BundleRef, CustomizationMode, DeploymentOptions, ImageScanSpec, RolloutStrategy, StringMap, Target,
    TargetMatch, labels, names,
};
use pinnace_yaml::KeyLines;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ReadError;
use crate::binding::Installation;
use crate::check::{check_criteria, check_dependencies, check_options, check_strategy};
use crate::discover::MAX_BUNDLES;
use crate::slips::{Slip, slips};
use crate::wiring::{self, Stage};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FleetFile {
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub paused: bool,
    pub targets: Vec<Target>,
    pub target_customizations: Vec<Target>,
    pub target_customization_mode: CustomizationMode,
    pub override_targets: Option<Vec<TargetMatch>>,
    pub depends_on: Vec<BundleRef>,
    pub rollout_strategy: Option<RolloutStrategy>,
    pub image_scans: Vec<ImageScanSpec>,
    pub blueprint: bool,
    pub installations: Vec<Installation>,
    #[serde(flatten)]
    pub options: DeploymentOptions,
}

impl FleetFile {
    pub(crate) fn parse(bytes: &[u8], path: &Path, warnings: &mut Vec<String>) -> Result<Self, ReadError> {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema::of::<FleetFile>);
        let (value, lines) =
            pinnace_yaml::read_one(bytes).map_err(|error| ReadError(error.in_file(path.display())))?;
        let place = |field: &str| format!("{}:{}", path.display(), line_of(&lines, field));
        let refuse = |error: &FieldError| Err(ReadError(format!("{}: {error}", place(&error.path))));

        let mut value = if value.is_null() { json!({}) } else { value };
        let findings = schema::conform(&mut value, &SCHEMA, Keys::Lenient);
        findings.invalid.first().map_or(Ok(()), refuse)?;
        let file = Self::deserialize(value).map_err(|error| ReadError::at(path, error))?;
        let mut slips = slips(&file, &findings);
        slips.sort_by_key(|(Slip::Warning(slip) | Slip::Error(slip))| line_of(&lines, &slip.path));
        for slip in slips {
            match slip {
                Slip::Warning(slip) => warnings.push(format!("{}: {}", place(&slip.path), slip.message)),
                Slip::Error(slip) => {
                    return Err(ReadError(format!("{}: {}", place(&slip.path), slip.message)));
                }
            }
        }
        file.check().first().map_or(Ok(()), refuse)?;
        Ok(file)
    }

    pub(crate) fn unbound(&self) -> Option<&str> {
        wiring::unbound(&self.options, self.targets.iter().chain(&self.target_customizations))
    }

    pub(crate) fn is_blueprint(&self) -> bool {
        self.blueprint || self.unbound().is_some()
    }

    fn check_installations(&self, errors: &mut Vec<FieldError>) {
        for (index, Installation { name, blueprint, namespace, bindings }) in
            self.installations.iter().enumerate()
        {
            let mut refuse = |key: &str, why: &str| {
                errors.push(FieldError::new(format!("installations[{index}].{key}"), why))
            };
            for (key, text) in [("name", name), ("namespace", namespace)] {
                if !names::is_dns_label(text) && (key == "name" || !text.is_empty()) {
                    refuse(key, "must be 1 to 63 lowercase letters, digits and inner dashes");
                }
            }
            if self.installations.iter().take(index).any(|other| other.name == *name) {
                refuse("name", "is there twice");
            } else if blueprint.is_empty() || blueprint.starts_with('/') {
                refuse("blueprint", "must be the path from here to a blueprint's folder");
            }
            for (import, from) in bindings {
                wiring::check_source(from, Stage::Binding)
                    .unwrap_or_else(|why| refuse(&format!("bindings.{import}"), &why));
            }
        }
    }

    fn check(&self) -> Vec<FieldError> {
        let mut errors =
            Vec::from_iter(labels::check(&self.labels).err().map(|error| FieldError::new("labels", error)));
        if !self.name.is_empty() {
            errors.extend(names::check_bundle(&self.name).err().map(|rule| FieldError::new("name", rule)));
        }
        check_options(&self.options, "", &mut errors);
        check_dependencies(&self.depends_on, &mut errors);
        let mut customizations = Vec::new();
        match self.installations.len() > MAX_BUNDLES {
            true => {
                errors.push(FieldError::new("installations", format!("there may be at most {MAX_BUNDLES}")))
            }
            false => self.check_installations(&mut errors),
        }
        self.rollout_strategy.iter().for_each(|strategy| check_strategy(strategy, &mut errors));
        for (key, targets) in
            [("targets", &self.targets), ("targetCustomizations", &self.target_customizations)]
        {
            for (index, target) in targets.iter().enumerate() {
                check_options(&target.options, &format!("{key}[{index}]."), &mut errors);
                customizations.push((format!("{key}[{index}]."), &target.options));
                check_criteria(&target.criteria, &format!("{key}[{index}]."), &mut errors);
            }
        }
        errors.extend(wiring::check(&self.options, &customizations, Stage::File));
        // As under Fleet, an entry without an image is passed over.
        for (index, scan) in self.image_scans.iter().enumerate().filter(|(_, scan)| !scan.image.is_empty()) {
            let prefix = format!("imageScans[{index}].");
            errors.extend(
                scan.tag_name.is_empty().then(|| FieldError::new(format!("{prefix}tagName"), "is needed")),
            );
            errors.extend(crate::check_scan(scan, &prefix));
        }
        for (index, criteria) in self.override_targets.iter().flatten().enumerate() {
            check_criteria(criteria, &format!("overrideTargets[{index}]."), &mut errors);
        }
        errors
    }
}

/// The line of the field, or of the nearest one above it that the file spells out.
fn line_of(lines: &KeyLines, field: &str) -> usize {
    let leads_there = |path: &str| {
        field.split_at_checked(path.len()).is_some_and(|(head, rest)| {
            head.eq_ignore_ascii_case(path) && (rest.is_empty() || rest.starts_with(['.', '[']))
        })
    };
    lines
        .iter()
        .filter(|(path, _)| leads_there(path))
        .max_by_key(|(path, _)| path.len())
        .map_or(1, |(_, line)| *line)
}
