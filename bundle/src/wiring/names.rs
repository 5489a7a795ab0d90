//! Lets an import name a bundle of its own source by the folder, since the bundle's name starts with the source's.

use std::path::Path;

use pinnace_crds::{Bundle, labels};

/// Each bundle comes with its folder. `unread` are the folders that gave none. Returns the bundles that cannot be completed,
/// with the reason.
pub fn complete_names(mut bundles: Vec<(&str, &mut Bundle)>, unread: &[&str]) -> Vec<(String, String)> {
    let known = Vec::from_iter(bundles.iter().map(|(folder, Bundle { metadata, .. })| {
        let is_installed = metadata.annotations.contains_key(labels::INSTALLED_BY);
        ((!is_installed).then_some(*folder), metadata.name.clone())
    }));
    let folders = Vec::from_iter(
        known
            .iter()
            .filter_map(|(folder, name)| Some(((*folder)?, Some(name))))
            .chain(unread.iter().map(|folder| (*folder, None))),
    );
    let mut faults = Vec::new();
    for (own, Bundle { metadata, spec, .. }) in &mut bundles {
        for import in super::each_options(spec).flat_map(|options| &mut options.imports) {
            let Some(from) =
                import.from.as_mut().filter(|from| !from.bundle.is_empty() && from.within.is_empty())
            else {
                continue;
            };
            if known.iter().any(|(_, name)| *name == from.bundle) {
                continue;
            }
            let own = Path::new(own);
            let relative = pinnace_render::tree::resolve(&own.to_string_lossy(), &from.bundle)
                .filter(|_| from.bundle.starts_with('.'));
            let fits = |folder: &str| {
                relative.as_ref().map_or(Path::new(folder).ends_with(&from.bundle), |path| path == folder)
            };
            let mut fitting = Vec::from_iter(folders.iter().filter(|(folder, _)| fits(folder)));
            let beside = own.parent().unwrap_or(Path::new("")).join(&from.bundle);
            if fitting.iter().any(|(folder, _)| Path::new(folder) == beside) {
                fitting.retain(|(folder, _)| Path::new(folder) == beside);
            }
            let why = match fitting.as_slice() {
                [] => continue,
                [(_, Some(name))] => {
                    from.bundle.clone_from(name);
                    continue;
                }
                [(folder, None)] => format!("it is from {folder}, which cannot be read"),
                [(first, _), (second, _), ..] => format!(
                    "{} could be {first} or {second}; give more of the path, or the bundle's name",
                    from.bundle
                ),
            };
            faults.push((metadata.name.clone(), format!("import {}: {why}", import.name)));
        }
    }
    faults
}
