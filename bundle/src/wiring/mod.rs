//! Imports and exports, as far as they can be judged without a cluster.

mod describe;
mod graph;
mod local;
mod names;
mod rules;
#[cfg(test)]
mod tests;

pub use describe::{Wire, wires};
pub use graph::{Graph, Misfits, Stake};
pub(crate) use local::LocalImports;
pub use names::complete_names;
use pinnace_crds::{BundleSpec, DeploymentOptions, Import};
pub(crate) use rules::{Stage, check, check_source};

/// Each different entry that some cluster may get.
fn in_any_variant<T: PartialEq>(spec: &BundleSpec, list: impl Fn(DeploymentOptions) -> Vec<T>) -> Vec<T> {
    let mut all = Vec::new();
    if spec.is_wired() {
        for entry in crate::variants(spec).into_iter().flat_map(list) {
            all.extend((!all.contains(&entry)).then_some(entry));
        }
    }
    all
}

/// The first that neither the bundle nor a customization gives a source.
pub(crate) fn unbound(spec: &BundleSpec) -> Option<String> {
    let all = in_any_variant(spec, |options| options.imports);
    let is_bound =
        |import: &&Import| all.iter().any(|other| other.name == import.name && other.from.is_some());
    all.iter().find(|import| !is_bound(import)).map(|import| import.name.clone())
}

pub(crate) fn each_options(spec: &mut BundleSpec) -> impl Iterator<Item = &mut DeploymentOptions> {
    [&mut spec.options].into_iter().chain(spec.targets.iter_mut().map(|target| &mut target.options))
}
