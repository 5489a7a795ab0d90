//! Which tools a bundle's files and options call for.

use pinnace_crds::{DeploymentOptions, Digest, HelmOptions};

use crate::tree::{self, Tree};
use crate::{Error, kustomization, manifests, overlays};

pub const CHART_FILE: &str = "Chart.yaml";

pub(crate) struct Style {
    /// The folder of the chart.
    pub chart: Option<String>,
    /// The folder of the kustomization.
    pub kustomization: Option<String>,
    /// Raw manifests have a `templates/` folder that only Helm can read.
    pub has_templates: bool,
}

/// An address for messages: without a password or a query, which may hold a key.
pub fn shown(address: &str) -> String {
    let address = address.split('?').next().unwrap_or_default();
    match address.split_once("://") {
        Some((scheme, rest)) => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
        }
        None => address.into(),
    }
}

/// Where a bundle keeps a chart that came from elsewhere. Fleet uses the same folder.
pub fn fetched_chart_folder(helm: &HelmOptions) -> String {
    format!(".chart/{}", Digest::of(format!("{}:{}:{}", helm.chart, helm.repo, helm.version)))
}

/// The folder of the chart that these options mean, if the bundle has it.
pub fn chart_folder(files: &Tree, helm: &HelmOptions) -> Option<String> {
    let own = own_chart_folder(helm).filter(|folder| files.contains_key(&tree::join(folder, CHART_FILE)));
    own.or_else(|| chart_in(files, &fetched_chart_folder(helm)))
}

fn own_chart_folder(helm: &HelmOptions) -> Option<String> {
    tree::resolve("", helm.chart.trim_start_matches('/'))
        .filter(|_| helm.repo.is_empty() || !helm.chart.is_empty())
}

/// Whether the options say that there is a chart. Otherwise there is one only if the root has it.
pub fn names_a_chart(helm: &HelmOptions) -> bool {
    !helm.repo.is_empty() || own_chart_folder(helm).is_none_or(|folder| !folder.is_empty())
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
        if chart.is_none() && names_a_chart(helm) {
            let version =
                if helm.version.is_empty() { String::new() } else { format!(" at version {}", helm.version) };
            return Err(Error::Invalid(format!(
                "helm.chart: the bundle holds no chart {:?}{version}; a path must lead to a {CHART_FILE}, and \
                 other charts are fetched only when pinnace apply reads a directory",
                shown(&helm.chart)
            )));
        }
        let folder = kustomization_folder(dir);
        let kustomization = kustomization::file_in(files, &folder).map(|_| folder.clone());
        if kustomization.is_none() && !folder.is_empty() {
            let path = tree::join(shown(dir).trim_end_matches('/'), "kustomization.yaml");
            // Bundles may share their customizations, so one that has nothing for Kustomize goes without.
            let is_meant = tree::below(files, &folder).next().is_some()
                || files.keys().any(|name| kustomization::is_own_file(name));
            if is_meant {
                return Err(Error::Invalid(format!(
                    "{path}: there is no such file; correct kustomize.dir, or remove it"
                )));
            }
            warnings.push(format!("{path}: there is no such file, so Kustomize does not run"));
        }
        let style = Self { chart, kustomization, has_templates: false };
        if style.kustomization.is_none() && style.chart.as_ref().is_some_and(|folder| !folder.is_empty()) {
            let beside = manifests::files_of(files).map(|(name, _)| name).filter(|name| !name.contains('/'));
            warnings.extend(beside.map(|name| {
                format!("{name}: it is not deployed, since the bundle is a chart; if it holds values, list it in helm.valuesFiles")
            }));
        }
        for overlay in options.yaml.overlays.iter().filter(|_| !style.is_raw()) {
            let overlay = overlays::folder_of(overlay);
            let message = format!("{overlay}: it has no effect, since overlays apply only to raw manifests");
            let is_in_use = [&style.kustomization, &style.chart].contains(&&Some(overlay.clone()));
            if !is_in_use && tree::below(files, &overlay).next().is_some() {
                return Err(Error::Invalid(format!(
                    "{message}; use values or kustomize.dir, and take it out of yaml.overlays"
                )));
            }
            warnings.push(message);
        }
        Ok(style)
    }

    pub(crate) fn is_raw(&self) -> bool {
        self.chart.is_none() && self.kustomization.is_none()
    }
}
