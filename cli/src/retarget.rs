//! Gives bundles the targets that they have on the upstream, since forgetting a flag must not take them off their clusters.

use anyhow::{Context, Result, ensure};
use pinnace_bundle::Built;
use pinnace_crds::TargetMatch;

use crate::client::Client;

/// `owned` names the bundles of the last apply. Returns whether any targets but the default were found.
pub async fn keep_targets(client: &Client, owned: &[String], bundles: &mut [Built]) -> Result<bool> {
    let vanished: Vec<_> = owned
        .iter()
        .filter(|name| bundles.iter().all(|built| built.bundle.metadata.name != **name))
        .collect();
    let (mut known, mut new) = (Vec::new(), Vec::new());
    for built in bundles.iter_mut().filter(|built| built.has_default_targets) {
        match targets_of(client, &built.bundle.metadata.name).await? {
            Some(targets) => known.push((built, targets)),
            None => new.push(built),
        }
    }
    // A new bundle goes where its siblings go, or where those went whose place it takes.
    let mut usual: Vec<_> = known.iter().map(|(_, targets)| targets.clone()).collect();
    for name in vanished.into_iter().filter(|_| known.is_empty() && !new.is_empty()) {
        usual.extend(targets_of(client, name).await?);
    }
    usual.dedup();
    for built in new {
        let name = &built.bundle.metadata.name;
        ensure!(
            usual.len() < 2,
            "bundle {name} is new, and the others differ in their targets; give --all-clusters, -l or --cluster-group"
        );
        known.extend(usual.first().map(|targets| (built, targets.clone())));
    }
    known.retain(|(built, targets)| {
        pinnace_bundle::given_targets(&built.bundle.spec).as_ref() != Some(targets)
    });
    let mut said = Vec::new();
    for (built, targets) in known {
        if !said.contains(&targets) {
            say!(
                "no target flag was given, so the earlier targets stay: {}",
                serde_json::to_string(&targets)?
            );
            said.push(targets.clone());
        }
        pinnace_bundle::retarget(&mut built.bundle.spec, targets);
    }
    Ok(!said.is_empty())
}

async fn targets_of(client: &Client, name: &str) -> Result<Option<Vec<TargetMatch>>> {
    let Some(current) = client.bundle_without_files(name).await? else { return Ok(None) };
    let targets = pinnace_bundle::given_targets(&current.spec).filter(|targets| !targets.is_empty());
    targets.map(Some).with_context(|| {
        format!("the targets of bundle {name} were set by hand, and this would replace them; give --all-clusters, -l or --cluster-group")
    })
}
