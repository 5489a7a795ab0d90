//! What a write to a GitRepo does to its bundles at once, so that it holds even while git is away.

use pinnace_bundle::Owner;
use pinnace_crds::Kind;
use pinnace_store::{Record, Transaction};
use serde_json::Value;

use crate::error::Result;

pub(crate) async fn bundles_of(
    transaction: &mut Transaction,
    namespace: &str,
    repo: &str,
) -> Result<Vec<Record>> {
    let mut bundles = transaction.all(Kind::Bundle, namespace).await?;
    bundles
        .retain(|bundle| bundle.labels().is_ok_and(|labels| Owner::of(&labels) == Some(Owner::Repo(repo))));
    Ok(bundles)
}

/// Switching one off again takes the repository, since its `fleet.yaml` may ask for the same.
pub(crate) async fn impose_safeguards(
    transaction: &mut Transaction,
    namespace: &str,
    name: &str,
    repo: &Value,
) -> Result<()> {
    for record in bundles_of(transaction, namespace, name).await? {
        let (mut bundle, mut is_changed) = (record.value()?, false);
        for key in ["keepResources", "paused"].into_iter().filter(|key| repo["spec"][key] == true) {
            is_changed |= pinnace_bundle::impose_safeguard(&mut bundle, key);
        }
        if is_changed {
            transaction.amend(&record, bundle).await?;
        }
    }
    Ok(())
}
