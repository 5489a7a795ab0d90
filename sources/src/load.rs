//! Reads a GitRepo from the store, with all that bears on following it.

use std::collections::HashMap;

use pinnace_crds::{GitRepo, GitRepoRestriction, Kind, names};
use pinnace_store::{Result, Store};

use crate::Settings;
use crate::plan::{self, Plan};

/// With its plan, or why it is not accepted.
pub(crate) async fn repo(
    store: &Store,
    settings: &Settings,
    namespace: &str,
    name: &str,
) -> Result<Option<(GitRepo, std::result::Result<Plan, String>)>> {
    let mut view = store.view().await?;
    let Some(record) = view.get(Kind::GitRepo, namespace, name).await? else { return Ok(None) };
    let rules = GitRepoRestriction::combine(view.each(Some(namespace)).await?);
    let (repo, mut secrets) = (record.decode::<GitRepo>()?, HashMap::new());
    for name in plan::secret_names(&repo.spec, &rules).into_iter().filter(|name| names::is_subdomain(name)) {
        if let Some(secret) = view.get(Kind::Secret, namespace, name).await? {
            match secret.decode() {
                Ok(secret) => secrets.insert(name.to_owned(), secret),
                Err(error) => return Ok(Some((repo.clone(), Err(error.to_string())))),
            };
        }
    }
    let plan = Plan::new(&repo, &rules, &secrets, settings);
    Ok(Some((repo, plan)))
}
