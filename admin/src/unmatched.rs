//! Warns of what applied bundles name and the namespace lacks: clusters for targets, and bundles for `dependsOn`.

use std::collections::BTreeSet;

use pinnace_bundle::{Candidate, Unmatched};
use pinnace_crds::{ClusterGroup, Kind, schema};
use pinnace_store::{Page, Result, Store};

const PAGE_SIZE: i64 = 1000;

/// It reads no further than to the first match of each.
pub(crate) async fn warnings(
    store: &Store,
    namespace: &str,
    mut unmatched: Unmatched,
) -> Result<Vec<String>> {
    let mut view = store.view().await?;
    let groups: Vec<ClusterGroup> = view.each_shown(Some(namespace)).await?;
    let mut last = String::new();
    while !unmatched.is_empty() {
        let clusters = view
            .list(
                Kind::Cluster,
                Page { namespace: Some(namespace), after: (namespace, &last), limit: PAGE_SIZE },
            )
            .await?;
        for cluster in &clusters {
            unmatched.see(&Candidate::among(&cluster.name, &cluster.labels()?, &groups));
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
