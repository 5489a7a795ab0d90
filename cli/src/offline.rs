//! Renders a bundle with no cluster at hand, for `render` and `diff`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use pinnace_crds::{DeploymentOptions, duration};
use pinnace_render::{Release, Render, Renderer, Tree};

use crate::imports::Imports;
use crate::source;

#[derive(clap::Args)]
pub struct Offline {
    /// Values that stand in for what valuesFrom would find; may be repeated
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    #[command(flatten)]
    pub imports: Imports,
    /// How long Helm and Kustomize may take
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    render_timeout: Duration,
    /// The cluster's Kubernetes version, for charts [default: Helm's]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// A further API that the cluster serves, for charts, such as monitoring.coreos.com/v1; may be repeated
    #[arg(long, value_name = "API")]
    api_versions: Vec<String>,
    #[arg(skip)]
    has_warned: std::cell::Cell<bool>,
}

impl Offline {
    /// Also why an agent would refuse it, if it would.
    pub fn render(
        &self,
        bundle: &str,
        files: Tree,
        mut options: DeploymentOptions,
        is_upgrade: bool,
    ) -> Result<(Render, Option<String>)> {
        let lacks_values = !options.helm.values_from.is_empty() && self.values.is_empty();
        if lacks_values && !self.has_warned.replace(true) {
            crate::warn(
                "helm.valuesFrom is read on the cluster, so those values are missing here; --values stands in for them",
            );
        }
        for path in &self.values {
            options.helm.values.merge(source::values_in(path)?);
        }
        self.imports.complete(bundle, &mut options.imports)?;
        let release = Release {
            revision: 1 + u64::from(is_upgrade),
            is_upgrade,
            kube_version: self.kube_version.clone(),
            api_versions: self.api_versions.clone(),
            timeout: self.render_timeout,
            ..Release::offline(bundle)
        };
        let renderer = Renderer::new(files, options.clone())?;
        let mut render = renderer.render(&release, renderer.prerequisites(&release)?)?;
        let forbidden =
            pinnace_render::fill_namespaces(&mut render, &options, pinnace_render::usual_scope).err();
        Ok((render, forbidden.map(|why| format!("{why}; an agent would refuse this bundle"))))
    }
}
