//! The bundles that a GitRepo would have if a work tree were its next commit. It blocks.

use std::path::Path;

use pinnace_bundle::{Checkout, Fetcher, Idle};
use pinnace_crds::{Bundle, GitRepo, GitRepoRestriction};

use crate::build::read_all;
use crate::plan::Plan;

pub struct Preview {
    pub bundles: Vec<Bundle>,
    /// The entries of `spec.paths` that lead to no bundle. While there is one, none is removed.
    pub missing: Vec<String>,
    pub warnings: Vec<String>,
    pub idle: Vec<Idle>,
}

/// The error says why the upstream would not take that commit whole.
pub fn preview(
    repo: &GitRepo,
    restrictions: Vec<GitRepoRestriction>,
    directory: &Path,
    fetcher: Fetcher,
) -> Result<Preview, String> {
    let plan = Plan::without_access(repo, &GitRepoRestriction::combine(restrictions))?;
    let reading = read_all(&plan, &Checkout::around(directory).map_err(|error| error.to_string())?, fetcher)?;
    if !reading.faults.is_empty() {
        return Err(Vec::from_iter(reading.faults.into_iter().map(|(_, why)| why)).join("\n"));
    } else if reading.bundles.is_empty() {
        return Err(format!(
            "{} has no bundle where GitRepo {} looks",
            directory.display(),
            repo.metadata.name
        ));
    }
    let bundles = reading.bundles.into_values().map(|(_, bundle)| bundle).collect();
    Ok(Preview { bundles, missing: reading.missing, warnings: reading.warnings, idle: reading.idle })
}
