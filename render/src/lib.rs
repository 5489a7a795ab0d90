//! From content and options to the objects that a cluster should have. Nothing here does I/O.
//!
//! This crate is internal and offers no stable API.

mod manifests;
mod namespaces;
mod normalise;
mod object;

use pinnace_crds::{BundleResource, DeploymentOptions, support};

pub use namespaces::{Scope, fill_namespaces};
pub use object::{Object, ObjectKey};

/// Trying again does not help: the bundle has to change.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Starts with the file, and the line where there is one.
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is not supported yet")]
    Unsupported(String),
}

#[derive(Debug, Default)]
pub struct Render {
    pub objects: Vec<Object>,
    /// What was skipped or changed on the way. Each starts with a file's name.
    pub warnings: Vec<String>,
    /// The `metadata.name` of each skipped document that has one, and the warning about it.
    pub skipped: Vec<(String, String)>,
}

/// The bundle's objects, fit for server-side apply. Their namespaces are still as the files give them.
pub fn render(files: &[BundleResource], options: &DeploymentOptions) -> Result<Render, Error> {
    let spelled = serde_json::to_value(options).unwrap_or_default();
    if let Some(option) = support::REFUSED_OPTIONS.iter().find(|option| support::is_set(&spelled, option)) {
        return Err(Error::Unsupported(format!("the option {option}")));
    }
    for (name, style) in [("Chart.yaml", "a Helm chart"), ("kustomization.yaml", "Kustomize")] {
        if files.iter().any(|file| file.name == name) {
            return Err(Error::Unsupported(format!("{name}: {style}")));
        }
    }
    let mut render = manifests::read(files)?;
    for object in &mut render.objects {
        normalise::normalise(object, &mut render.warnings)?;
    }
    Ok(render)
}
