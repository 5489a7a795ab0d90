//! `fleet.yaml`.

use std::path::Path;
use std::sync::LazyLock;

use pinnace_crds::schema::{self, FieldError, Keys};
use pinnace_crds::{
    BundleRef, CustomizationMode, DeploymentOptions, ImageScanSpec, RolloutStrategy, StringMap, Target,
    TargetMatch, labels, names,
};
use pinnace_yaml::{Budget, RepeatedKey, Scalars, Settings};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ReadError;
use crate::binding::Installation;
use crate::check::{check_criteria, check_dependencies, check_options, check_strategy};
use crate::discover::MAX_BUNDLES;
use crate::places::Places;
use crate::slips::{self, Dialect, Note, Survey};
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
    #[serde(skip)]
    pub places: Places,
    #[serde(skip)]
    pub note: Note,
    #[serde(skip)]
    pub text: String,
}

pub(crate) fn schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(schema::of::<FleetFile>);
    &SCHEMA
}

/// The reader of YAML lists only so many repeated keys, so among more, one that differs could go unseen.
const MAX_SAME_REPEATS: usize = 20;

fn harmful_repeat(settings: &Settings) -> Option<&RepeatedKey> {
    settings.repeated.iter().find(|repeated| repeated.differs).or(settings.repeated.get(MAX_SAME_REPEATS))
}

/// Refuses the unknown keys that are slips. The others get a warning, and are noted.
fn check_keys(settings: &Settings, places: &Places, warnings: &mut Vec<String>) -> Result<Note, ReadError> {
    let mut survey = Survey::of(&settings.value, schema(), Dialect::FleetFile, &settings.anchors);
    if let Some(slip) = survey.slips.iter().min_by_key(|slip| places.line(&slip.path)) {
        return Err(places.refuse(&slip.path, &slip.message));
    }

    let mut note = Note::default();
    survey.harmless.sort_by_cached_key(|unknown| places.line(&unknown.path()));
    for unknown in &survey.harmless {
        let path = unknown.path();
        let key = unknown.key;

        // Fleet knows these two.
        let warning = match path.to_lowercase().as_str() {
            "targetrestrictions" if unknown.value.as_array().is_some_and(|entries| !entries.is_empty()) => {
                let why = "targetRestrictions would keep no cluster out; use overrideTargets, or doNotDeploy";
                return Err(places.refuse(&path, why));
            }
            "targetrestrictions" | "resources" => format!("{key} is not supported yet, and has no effect"),
            _ => match unknown.hint {
                Some(like) => format!("unknown key {key:?}; did you mean {like:?}?"),
                None => format!("unknown key {key:?}"),
            },
        };
        warnings.push(places.say(&path, warning));
        note.add_key(unknown, |path| places.portable(path));
    }
    for blank in &survey.blank {
        note.add_key(blank, |path| places.portable(path));
    }
    Ok(note)
}

impl FleetFile {
    pub(crate) fn parse(
        bytes: &[u8],
        path: &Path,
        budget: &mut Budget,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ReadError> {
        let read = |scalars, budget: &mut Budget| {
            pinnace_yaml::read_settings(bytes, scalars, budget)
                .map_err(|error| ReadError(error.in_file(path.display())))
        };
        let written = read(Scalars::AsWritten, &mut budget.clone())?;
        let mut settings = read(Scalars::Typed, budget)?;
        if let Some(repeated) = harmful_repeat(&settings).or(harmful_repeat(&written)) {
            return Err(ReadError(repeated.in_file(path.display())));
        }

        let mut places = Places::new(path, std::mem::take(&mut settings.lines));
        let refuse = |errors: &[FieldError]| match errors.first() {
            Some(error) => Err(places.refuse(&error.path, error)),
            None => Ok(()),
        };
        refuse(slips::find_ciphertext(&settings.value, "").as_slice())?;
        let mut note = check_keys(&settings, &places, warnings)?;
        let text = pinnace_yaml::decode_text(bytes).unwrap_or_default();
        if text.trim().is_empty() {
            note.add_empty(&path.file_name().unwrap_or_default().to_string_lossy());
        }

        let mut value = if settings.value.is_null() { json!({}) } else { settings.value };
        let mut ambiguous = Vec::new();
        slips::respell(&mut value, &written.value, schema(), "", &mut ambiguous);
        refuse(&ambiguous)?;
        crate::values::keep_quotes_in_fleet_file(bytes, &mut value);
        refuse(&schema::conform(&mut value, schema(), Keys::Lenient).invalid)?;

        let file = Self::deserialize(value).map_err(|error| ReadError::at(path, error))?;
        refuse(&file.check())?;
        for (index, _) in file.image_scans.iter().enumerate().filter(|(_, scan)| scan.image.is_empty()) {
            warnings.push(
                places.say(&format!("imageScans[{index}]"), "this scan has no image, so it is skipped"),
            );
        }

        places.listed_as_targets = file.targets.len();
        Ok(Self { places, note, text, ..file })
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
