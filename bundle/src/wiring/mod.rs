//! Imports and exports, as far as they can be judged without a cluster.

mod describe;
mod graph;
mod local;
mod names;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub use describe::{Wire, wires};
pub use graph::{Graph, Misfits, Stake};
pub(crate) use local::LocalImports;
pub use names::complete_names;
use pinnace_crds::{BundleSpec, DeploymentOptions, Target};
pub(crate) use rules::{Stage, check, check_source};

/// Each different entry that some cluster may get.
fn in_any_variant<T: PartialEq>(spec: &BundleSpec, list: impl Fn(DeploymentOptions) -> Vec<T>) -> Vec<T> {
    let mut all = Vec::new();
    if spec.is_wired() {
        for entry in crate::merge::each_variant(spec).flat_map(|(_, options)| list(options)) {
            all.extend((!all.contains(&entry)).then_some(entry));
        }
    }
    all
}

/// The first import that neither the bundle nor a customization gives a source.
pub(crate) fn unbound<'a>(
    base: &'a DeploymentOptions,
    targets: impl Iterator<Item = &'a Target>,
) -> Option<&'a str> {
    let imports =
        Vec::from_iter(base.imports.iter().chain(targets.flat_map(|target| &target.options.imports)));
    let bound: HashSet<_> = imports.iter().filter(|it| it.from.is_some()).map(|it| &it.name).collect();
    imports.iter().find(|import| !bound.contains(&import.name)).map(|import| import.name.as_str())
}

pub(crate) fn each_options(spec: &mut BundleSpec) -> impl Iterator<Item = &mut DeploymentOptions> {
    [&mut spec.options].into_iter().chain(spec.targets.iter_mut().map(|target| &mut target.options))
}
