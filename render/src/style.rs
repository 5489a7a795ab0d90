//! Which tools a bundle's files and options call for.

use pinnace_crds::{DeploymentOptions, Digest, HelmOptions};

use crate::Error;
use crate::tree::{self, Tree};

pub const CHART_FILE: &str = "Chart.yaml";

pub(crate) struct Style {
    /// The folder of the chart.
    pub chart: Option<String>,
    /// The folder of the kustomization.
    pub kustomization: Option<String>,
    /// Raw manifests have a `templates/` folder that only Helm can read.
    pub has_templates: bool,
}

/// Where a bundle keeps a chart that came from elsewhere. Fleet uses the same folder.
pub fn fetched_chart_folder(helm: &HelmOptions) -> String {
    format!(".chart/{}", Digest::of(format!("{}:{}:{}", helm.chart, helm.repo, helm.version)))
}

/// The folder of the chart that these options mean, if the bundle has it.
pub fn chart_folder(files: &Tree, helm: &HelmOptions) -> Option<String> {
    let fetched = fetched_chart_folder(helm);
    let own = tree::resolve("", &helm.chart).filter(|_| helm.repo.is_empty());
    chart_in(files, &fetched).or(own.filter(|folder| files.contains_key(&tree::join(folder, CHART_FILE))))
}

/// A chart at this folder, or directly in it, as archives have them.
pub fn chart_in(files: &Tree, folder: &str) -> Option<String> {
    let folders = tree::below(files, folder).map(|(name, _)| tree::split(name));
    let inner =
        folders.filter(|(inner, name)| *name == CHART_FILE && !inner.contains('/')).map(|(inner, _)| inner);
    inner.min().and_then(|inner| tree::resolve(folder, inner))
}

/// Where a bundle keeps a kustomization that came from elsewhere.
pub fn fetched_base_folder(source: &str) -> String {
    format!(".base/{}", Digest::of(source).short(16))
}

/// The folder that `kustomize.dir` means.
pub fn kustomization_folder(dir: &str) -> String {
    tree::resolve("", dir.trim_start_matches('/')).unwrap_or_else(|| fetched_base_folder(dir))
}

impl Style {
    pub(crate) fn of(
        files: &Tree,
        options: &DeploymentOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let (helm, dir) = (&options.helm, &options.kustomize.dir);
        let chart = chart_folder(files, helm);
        // Reading a chart's place as raw manifests would prune all that the chart made.
        if chart.is_none() && (!helm.repo.is_empty() || tree::resolve("", &helm.chart).as_deref() != Some(""))
        {
            let version =
                if helm.version.is_empty() { String::new() } else { format!(" at version {}", helm.version) };
            return Err(Error::Invalid(format!(
                "helm.chart: the bundle holds no chart {:?}{version}; a path must lead to a {CHART_FILE}, and \
                 other charts are fetched only when pinnace apply reads a directory",
                helm.chart
            )));
        }
        let folder = kustomization_folder(dir);
        let has = |name: &str| files.contains_key(&tree::join(&folder, name));
        let misspelt = ["kustomization.yml", "Kustomization"].into_iter().find(|name| has(name));
        let kustomization = has("kustomization.yaml").then(|| folder.clone());
        if kustomization.is_none() && (!dir.is_empty() || misspelt.is_some()) {
            let hint = misspelt.map(|name| format!("; {name} does not count")).unwrap_or_default();
            let path = tree::join(dir.trim_end_matches('/'), "kustomization.yaml");
            warnings.push(format!("{path}: there is no such file, so Kustomize does not run{hint}"));
        }
        let style = Self { chart, kustomization, has_templates: false };
        for overlay in options.yaml.overlays.iter().filter(|_| !style.is_raw()) {
            warnings.push(format!(
                "overlays/{overlay}: it has no effect, since overlays apply only to raw manifests"
            ));
        }
        Ok(style)
    }

    pub(crate) fn is_raw(&self) -> bool {
        self.chart.is_none() && self.kustomization.is_none()
    }
}
