//! What a write to a GitRepo does to its bundles at once, so that it holds even while git is away.

use pinnace_bundle::Owner;
use pinnace_crds::Kind;
use pinnace_store::{Record, Result, Transaction};
use serde_json::Value;

/// The Bundles or the ImageScans that came from its commits.
pub async fn made_by(
    transaction: &mut Transaction,
    kind: Kind,
    namespace: &str,
    repo: &str,
) -> Result<Vec<Record>> {
    let mut records = transaction.all(kind, namespace).await?;
    records.retain(|it| it.labels().is_ok_and(|labels| Owner::of(&labels) == Some(Owner::Repo(repo))));
    Ok(records)
}

/// Switches on in a Bundle what this spec has switched on.
pub async fn safeguard(transaction: &mut Transaction, record: &Record, spec: &Value) -> Result<()> {
    let (mut bundle, mut is_changed) = (record.value()?, false);
    for key in ["keepResources", "paused"].into_iter().filter(|key| spec[key] == true) {
        is_changed |= pinnace_bundle::impose_safeguard(&mut bundle, key);
    }
    if is_changed { transaction.amend(record, bundle).await } else { Ok(()) }
}

/// Switching one off again takes the repository, since its `fleet.yaml` may ask for the same.
pub async fn impose_safeguards(
    transaction: &mut Transaction,
    namespace: &str,
    name: &str,
    repo: &Value,
) -> Result<()> {
    for record in made_by(transaction, Kind::Bundle, namespace, name).await? {
        safeguard(transaction, &record, &repo["spec"]).await?;
    }
    Ok(())
}

/// Its ImageScans go with it. Its bundles are the caller's to deal with.
pub async fn delete(transaction: &mut Transaction, repo: &Record) -> Result<()> {
    for scan in made_by(transaction, Kind::ImageScan, &repo.namespace, &repo.name).await? {
        transaction.delete(&scan).await?;
    }
    transaction.delete(repo).await
}
