//! Tries a bundle before it is sent, so that a mistake shows here and not on a thousand clusters.
//!
//! Charts and kustomizations are left to `pinnace render`, since what they do can depend on the cluster.

use std::collections::BTreeSet;

use pinnace_crds::{CustomizationMode, DeploymentOptions, Import};
use pinnace_render::{Error, Release, Render, Renderer};
use pinnace_wiring::Objects;

use crate::{Built, ReadError, Recipe};

/// Fails if no cluster could deploy it, or none that gets a certain customization. Returns whether it may give some cluster any objects.
/// Warnings go to `found`.
pub fn inspect(built: &Built, found: &mut Vec<String>) -> Result<bool, ReadError> {
    let (spec, directory) = (&built.bundle.spec, built.directory.display().to_string());
    let in_directory = |message: &str| format!("{}/{message}", directory.trim_end_matches('/'));
    let files = pinnace_render::tree::decode(spec.resources.clone())
        .map_err(|error| ReadError::at(&built.directory, error))?;
    let (mut warnings, mut errors, mut tried) = (BTreeSet::new(), Vec::new(), Vec::new());
    let (mut has_objects, mut own_warnings) = (false, BTreeSet::new());
    for (target, options) in crate::merge::each_variant(spec) {
        warnings.extend(Recipe::new(options.clone()).flaw().map(|flaw| format!("{directory}: {flaw}")));
        let is_unused = |import: &&Import| {
            import.to.is_none() && options.exports.iter().all(|it| it.from.import != import.name)
        };
        let unused = options.imports.iter().filter(is_unused);
        warnings.extend(unused.map(|import| {
            format!("{directory}: import {} has no to, so its value goes nowhere", import.name)
        }));
        has_objects |= options.allow_empty == Some(true) || !options.exports.is_empty();
        let style = (
            options.yaml.clone(),
            options.kustomize.clone(),
            pinnace_render::style::fetched_chart_folder(&options.helm),
            (options.imports.clone(), options.exports.clone()),
        );
        if tried.contains(&style) {
            continue;
        }
        tried.push(style);
        let outcome =
            Renderer::new(files.clone(), options.clone()).and_then(|renderer| match renderer.needs_tools() {
                true => {
                    // Then the bundle's own options are seldom meant for any cluster, and find fault with the tool's files.
                    own_warnings.clear();
                    Ok((true, renderer.warnings().to_vec()))
                }
                false => renderer.render(&Release::offline(""), Vec::new()).and_then(|it| {
                    find_exports(&options, &it).map(|()| (!it.objects.is_empty(), it.warnings))
                }),
            });
        match outcome {
            Ok((is_filled, more)) => {
                has_objects |= is_filled;
                let said = if tried.len() == 1 { &mut own_warnings } else { &mut warnings };
                said.extend(more.iter().map(|warning| in_directory(warning)));
            }
            // The bundle's own options may be meant for no cluster, and one of several matches may build on another.
            Err(error)
                if target.is_some() && spec.target_customization_mode == CustomizationMode::FirstMatch =>
            {
                return Err(ReadError(in_directory(&error.to_string())));
            }
            Err(error) => errors.push(in_directory(&error.to_string())),
        }
    }
    found.extend(warnings.union(&own_warnings).cloned());
    if let Some(error) = errors.first().filter(|_| errors.len() == tried.len()) {
        return Err(ReadError(error.clone()));
    }
    found.extend(
        BTreeSet::from_iter(&errors)
            .into_iter()
            .map(|error| format!("{error}; clusters with those options will fail")),
    );
    Ok(has_objects || !errors.is_empty())
}

fn find_exports(options: &DeploymentOptions, render: &Render) -> Result<(), Error> {
    for export in options.exports.iter().filter(|export| export.from.import.is_empty()) {
        let found = Objects::from(&export.from)
            .find(render.objects.iter().map(|object| &object.id), options.release_namespace());
        found.map_err(|why| Error::Invalid(format!("fleet.yaml: export {}: {why}", export.name)))?;
    }
    Ok(())
}
