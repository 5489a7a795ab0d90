//! Compares a new version with the stored one, where that takes the store: for its files, or for the clusters.

use pinnace_bundle::slips::{Retyped, Version, in_bundle};
use pinnace_bundle::{Candidate, Owner};
use pinnace_crds::schema::FieldError;
use pinnace_crds::{Bundle, BundleResource, ClusterGroup, Digest, Kind, LabelSelector};
use pinnace_store::{Page, Result, Transaction};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Admission, Rejection};

const PAGE_SIZE: i64 = 1000;

impl Admission<'_> {
    /// Refuses an admitted object whose criteria have been retyped so that they miss their clusters.
    pub async fn check_criteria(
        &self,
        transaction: &mut Transaction,
        name: &str,
        object: &Value,
    ) -> crate::Result<()> {
        let Some(old) = self.old else { return Ok(()) };
        let selector =
            |group: &Value| LabelSelector::deserialize(&group["spec"]["selector"]).unwrap_or_default();

        let retyped = match self.kind {
            Kind::Bundle if old["spec"]["targets"] != object["spec"]["targets"] => {
                let versions = Version::of_json(old).zip(Version::of_json(object));
                versions.map(|(old, new)| Retyped::between(&old, &new))
            }
            Kind::ClusterGroup => Some(Retyped::between_selectors(&selector(old), &selector(object))),
            _ => None,
        };
        let Some(retyped) = retyped else { return Ok(()) };

        match judge(transaction, self.namespace, retyped).await? {
            Some(slip) => Err(Rejection::invalid(self.kind, name, vec![slip])),
            None => Ok(()),
        }
    }
}

/// For a Bundle that was read from a commit: why it must not be stored, or replace the one that its GitRepo has.
pub async fn in_commit(transaction: &mut Transaction, bundle: &Bundle) -> Result<Option<String>> {
    let namespace = &bundle.metadata.namespace;
    let Some(record) = transaction.get(Kind::Bundle, namespace, &bundle.metadata.name).await? else {
        return Ok(in_bundle(&Version::of(bundle), None).first().map(ToString::to_string));
    };
    let mut stored = record.value()?;
    let is_deployed = stored["metadata"]["deletionTimestamp"].is_null();
    if !is_deployed || Owner::of(&record.labels()?) != Owner::of(&bundle.metadata.labels) {
        return Ok(None);
    }

    let has_same_files = record.content == digest(&bundle.spec.resources);
    if !has_same_files {
        stored = transaction.whole(&record).await?;
    }
    let new = Version::of(bundle);
    let Some(mut old) = Version::of_json(&stored) else { return Ok(None) };
    if has_same_files {
        old = old.with_files_of(&new);
    }

    let slip = match in_bundle(&new, Some(&old)).into_iter().next() {
        Some(slip) => Some(slip),
        None => judge(transaction, namespace, Retyped::between(&old, &new)).await?,
    };
    Ok(slip.map(|slip| slip.to_string()))
}

/// As the store takes it of `Files`, without a copy of them.
fn digest(resources: &[BundleResource]) -> Option<Digest> {
    #[derive(Serialize)]
    struct Files<'a> {
        resources: &'a [BundleResource],
    }
    serde_json::to_vec(&Files { resources }).ok().map(Digest::of)
}

/// It reads the clusters only after an edit that looks like a slip, and no further than to one that shows it is none.
async fn judge(
    transaction: &mut Transaction,
    namespace: &str,
    mut retyped: Retyped,
) -> Result<Option<FieldError>> {
    if retyped.is_empty() {
        return Ok(None);
    }

    let groups: Vec<ClusterGroup> = transaction.each(Some(namespace)).await?;
    let mut last = String::new();
    while !retyped.is_empty() {
        let page = Page { namespace: Some(namespace), after: (namespace, &last), limit: PAGE_SIZE };
        let mut clusters = transaction.list(Kind::Cluster, page).await?;
        for cluster in &clusters {
            retyped.see(&Candidate::among(&cluster.name, &cluster.labels()?, &groups));
        }

        let Some(cluster) = clusters.pop() else { break };
        last = cluster.name;
    }
    Ok(retyped.slip())
}
