//! Warns of what applied bundles name and the namespace lacks: clusters for targets, and bundles for `dependsOn`.

use std::collections::BTreeSet;

use pinnace_bundle::{Candidate, Unmatched};
use pinnace_crds::{ClusterGroup, Kind, schema};
use pinnace_store::{Page, Record, Result, Store};

const PAGE_SIZE: i64 = 1000;

/// It reads no further than to the first match of each.
pub(crate) async fn warnings(
    store: &Store,
    namespace: &str,
    mut unmatched: Unmatched,
) -> Result<Vec<String>> {
    let mut view = store.view().await?;
    let page = |after, limit| Page { namespace: Some(namespace), after: (namespace, after), limit };
    let groups = view.list(Kind::ClusterGroup, page("", i64::MAX)).await?;
    let groups: Vec<ClusterGroup> = groups.iter().map(Record::decode).collect::<Result<_>>()?;
    let mut last = String::new();
    while !unmatched.is_empty() {
        let clusters =
            view.list(Kind::Cluster, Page { after: (namespace, &last), ..page("", PAGE_SIZE) }).await?;
        for cluster in &clusters {
            let labels = cluster.labels()?;
            let own = groups.iter().filter(|group| {
                group.spec.selector.as_ref().is_some_and(|selector| selector.matches(&labels))
            });
            let groups = own.map(|group| (group.metadata.name.as_str(), &group.metadata.labels)).collect();
            unmatched.see(&Candidate { name: &cluster.name, labels: &labels, groups });
        }
        let Some(cluster) = clusters.last() else { break };
        last = cluster.name.clone();
    }
    Ok(unmatched.warnings().collect())
}

pub(crate) fn dependency(bundle: &str, name: &str, known: &BTreeSet<String>) -> Option<String> {
    let others = || known.iter().map(String::as_str).filter(|other| *other != bundle);
    // People write the directory's name, where the bundle's starts with the repository's.
    let nearest = others()
        .find(|other| other.ends_with(&format!("-{name}")))
        .or_else(|| schema::nearest(name, others()));
    let hint = nearest.map(|other| format!("; did you mean {other:?}?")).unwrap_or_default();
    (!name.is_empty() && !known.contains(name))
        .then(|| format!("bundle {bundle}: dependsOn names {name:?}, and there is no such bundle{hint}"))
}
