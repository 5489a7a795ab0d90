//! Keeps the ImageScans that a commit's `fleet.yaml` files ask for.

use std::collections::BTreeMap;

use pinnace_bundle::Owner;
use pinnace_crds::{ImageScan, ImageScanSpec, Kind, ObjectMeta, labels};
use pinnace_store::{Result, Transaction};

/// Unless the commit was read whole, none is deleted. Returns warnings.
pub(crate) async fn declare(
    transaction: &mut Transaction,
    repo: &ObjectMeta,
    mut wanted: BTreeMap<String, ImageScanSpec>,
    is_whole: bool,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    wanted.values_mut().for_each(|spec| spec.gitrepo_name.clone_from(&repo.name));
    for record in transaction.all(Kind::ImageScan, &repo.namespace).await? {
        // One that cannot be read holds up no commit, and is written anew if the commit has it.
        let Ok(mut scan) = record.decode::<ImageScan>() else { continue };
        let is_ours = Owner::of(&scan.metadata.labels) == Some(Owner::Repo(&repo.name));
        match wanted.remove(&record.name) {
            Some(_) if !is_ours => warnings.push(format!(
                "imageScans: an entry is skipped, since another ImageScan is named {}",
                record.name
            )),
            Some(spec) if spec != scan.spec => {
                (scan.spec, scan.metadata.generation) = (spec, scan.metadata.generation + 1);
                transaction.put_resource(&scan).await?;
            }
            None if is_ours && is_whole => transaction.delete(&record).await?,
            _ => {}
        }
    }
    for (name, spec) in wanted {
        let labels = [(labels::REPO_NAME.into(), repo.name.clone())].into();
        let metadata =
            ObjectMeta { name, namespace: repo.namespace.clone(), labels, ..ObjectMeta::default() };
        transaction.put_resource(&ImageScan { metadata, spec, ..ImageScan::default() }).await?;
    }
    Ok(warnings)
}
