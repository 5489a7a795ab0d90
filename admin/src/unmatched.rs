//! Tries applied bundles' targets on a namespace's clusters, to warn of those that match none.

use pinnace_bundle::{Candidate, Unmatched};
use pinnace_crds::{ClusterGroup, Kind};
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
