//! From files and options to the objects that a cluster should have: manifests, overlays, Kustomize, Helm.
//!
//! Helm and Kustomize run as child processes on a scratch copy, which is first stripped of all that
//! would lead them out of it. This crate is internal and offers no stable API.

pub mod archive;
mod chart;
pub mod ciphertext;
mod duplicates;
mod helm;
mod hooks;
mod imports;
mod installed;
mod keeping;
mod kinds;
pub mod kustomization;
mod kustomize;
mod lfs;
mod manifests;
pub mod memory;
mod namespaces;
mod normalise;
mod object;
mod overlays;
mod patches;
mod schemas;
mod scratch;
pub mod slice;
mod sources;
mod strategic;
pub mod style;
pub mod tool;
pub mod tree;
mod unbuilt;

use std::time::Duration;

use pinnace_crds::DeploymentOptions;
use pinnace_yaml::Budget;

pub use helm::{Access, Release};
pub use hooks::{Event, Hook};
pub use installed::{Installed, Likeness};
pub use keeping::{Leave, holds_data, reason_to_keep};
pub use kinds::{Scope, defined_by, usual_scope};
pub use manifests::is_manifest_name;
pub use namespaces::{POD_SECURITY, fill_namespaces, namespace_metadata};
pub use object::{Object, ObjectKey, Role};
pub use scratch::sweep_scratch;
pub use sources::needs_strict_render;
pub use tree::Tree;

use crate::scratch::Scratch;
use crate::style::Style;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Only another bundle can help. It starts with the file, and the line where there is one.
    #[error("{0}")]
    Invalid(String),
    /// A tool failed, which may be down to the machine or to what the chart looked up.
    #[error("{0}")]
    Failed(String),
    /// A tool ran into a limit, so another try would be costly.
    #[error("{0}")]
    Overran(String),
}

#[derive(Debug, Default)]
pub struct Render {
    pub objects: Vec<Object>,
    /// What was skipped or changed on the way. Each starts with a file's name.
    pub warnings: Vec<String>,
    /// The `metadata.name` of each skipped document that has one, and the warning about it.
    pub skipped: Vec<(String, String)>,
}

pub struct Renderer {
    files: Tree,
    options: DeploymentOptions,
    style: Style,
    warnings: Vec<String>,
    /// Each pass over the files starts with a copy, and shares that among all that it reads.
    budget: Budget,
}

impl Renderer {
    pub fn new(files: Tree, options: DeploymentOptions) -> Result<Self, Error> {
        Self::within(files, options, Budget::default())
    }

    /// The same, where `budget` limits the memory that the YAML of the whole render may take.
    pub fn within(mut files: Tree, mut options: DeploymentOptions, budget: Budget) -> Result<Self, Error> {
        namespaces::check_pod_security(&options).map_err(Error::Invalid)?;

        let mut warnings = Vec::new();
        let mut style = Style::of(&files, &options, &mut warnings)?;
        sources::check(&files, &options, &style, &mut budget.clone(), &mut warnings)
            .map_err(Error::Invalid)?;
        if style.is_raw() {
            if let Some(name) = unbuilt::find(&files, &options.yaml.overlays) {
                return Err(Error::Invalid(format!(
                    "{name}: nothing builds this kustomization, so its folder would deploy as raw manifests; set \
                     kustomize.dir for this cluster, or list the file in .fleetignore"
                )));
            }
            overlays::lay(&mut files, &options.yaml.overlays, budget.clone(), &mut warnings)
                .map_err(Error::Invalid)?;
            style.has_templates = manifests::has_templates(&files);
            // Without its values, a chart would leave out whatever they switch on.
            let misspelt =
                files.keys().find(|name| ["chart.yaml", "chart.yml"].contains(&name.to_lowercase().as_str()));
            if let Some(name) = misspelt.filter(|_| style.has_templates) {
                return Err(Error::Invalid(format!(
                    "{name}: this looks like a chart, whose file must be named Chart.yaml"
                )));
            }
        }
        imports::into_values(&mut options, style.chart.is_some() || style.has_templates)?;
        Ok(Self { files, options, style, warnings, budget })
    }

    /// Those that need no render.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether a message of Helm's could quote what is on the cluster. A packed subchart may hold anything.
    pub fn may_look_up(&self) -> bool {
        self.files
            .iter()
            .any(|(name, bytes)| name.ends_with(".tgz") || bytes.windows(6).any(|word| word == b"lookup"))
    }

    /// Only Helm can give other objects for the same inputs, or for another release name.
    pub fn uses_helm(&self) -> bool {
        self.style.chart.is_some() || self.style.has_templates
    }

    /// Whether rendering starts Helm or Kustomize.
    pub fn needs_tools(&self) -> bool {
        !self.style.is_raw() || self.style.has_templates
    }

    /// What is in the `crds/` folders of the chart and its enabled subcharts. A cluster must have
    /// these before a chart that uses their kinds can be rendered against it.
    pub fn prerequisites(&self, release: &Release) -> Result<Vec<Object>, Error> {
        let mut render = Render::default();
        if let Some(folder) = &self.style.chart {
            let chart = chart::prepare(&self.files, folder, &mut Vec::new())?;
            if let Some(chart) = chart::crds_alone(chart) {
                let scratch = Scratch::new(release.timeout)?;
                helm::crds(&scratch, &chart, &self.options, release, &mut self.budget.clone(), &mut render)?;
            }
        }
        for object in &mut render.objects {
            object.role = Role::Prerequisite;
            normalise::normalise(object, &mut render.warnings)?;
        }
        Ok(render.objects)
    }

    /// All objects, fit for server-side apply. Their namespaces are still as the files give them.
    pub fn render(&self, release: &Release, prerequisites: Vec<Object>) -> Result<Render, Error> {
        let mut render = Render { warnings: self.warnings.clone(), ..Render::default() };
        let mut budget = self.budget.clone();
        if self.style.is_raw() {
            manifests::read(&self.files, self.style.has_templates, &mut budget, &mut render)?;
        }
        if self.needs_tools() {
            self.run_tools(release, &mut budget, &mut render)?;
        }
        imports::into_objects(&self.options, &mut render.objects)?;
        if !self.options.imports.is_empty() {
            ciphertext::check_all(&render.objects).map_err(Error::Invalid)?;
        }

        for object in &mut render.objects {
            normalise::normalise(object, &mut render.warnings)?;
            hooks::check(object).map_err(Error::Invalid)?;
        }
        hooks::sort_out(&mut render);

        duplicates::check(&render, &self.options).map_err(Error::Invalid)?;

        render.objects.splice(..0, prerequisites);
        Ok(render)
    }

    fn run_tools(&self, release: &Release, budget: &mut Budget, render: &mut Render) -> Result<(), Error> {
        let scratch = Scratch::new(release.timeout)?;
        let chart = match &self.style.chart {
            Some(folder) => Some(chart::prepare(&self.files, folder, &mut render.warnings)?),
            None => self.style.has_templates.then(|| chart::around_templates(&self.files, &release.bundle)),
        };
        if let Some(chart) = chart {
            helm::template(&scratch, chart, &self.options, release, budget, render)?;
        }
        if let Some(folder) = &self.style.kustomization {
            let from_helm = self.style.chart.is_some().then(|| std::mem::take(&mut render.objects));
            // Kustomize's output takes the place of Helm's.
            kustomize::build(&scratch, &self.files, folder, from_helm, &mut self.budget.clone(), render)?;
        }
        Ok(())
    }
}
