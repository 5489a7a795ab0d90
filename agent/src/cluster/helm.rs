//! Reads and edits the release that Helm, or Fleet through Helm, has stored under a name.

use pinnace_crds::ObjectRef;
use pinnace_render::Installed;
use serde_json::{Value, json};

use super::{Api, ApiError, core_ref};
use crate::decide::text;

/// One revision of a release.
pub struct Revision {
    pub secret: ObjectRef,
    pub number: u64,
    pub status: String,
    /// When Helm last wrote it, in seconds since 1970.
    pub written: u64,
}

impl Revision {
    fn of(namespace: &str, secret: &Value) -> Option<Self> {
        let labels = &secret["metadata"]["labels"];
        let times = ["createdAt", "modifiedAt"].into_iter().filter_map(|key| text(&labels[key]).parse().ok());
        Some(Self {
            secret: core_ref("Secret", namespace, text(&secret["metadata"]["name"])),
            number: text(&labels["version"]).parse().ok()?,
            status: text(&labels["status"]).into(),
            written: times.max().unwrap_or(0),
        })
    }

    /// None if it is damaged or gone.
    pub async fn read(&self, api: &Api) -> Result<Option<Installed>, ApiError> {
        Ok(api
            .get(&self.secret)
            .await?
            .and_then(|secret| Installed::decode(text(&secret["data"]["release"]))))
    }
}

/// The revisions that may have objects on the cluster, the newest first: the last that was deployed, and any
/// that failed or broke off after it. Without the right to read Secrets there, there are none.
pub async fn revisions(api: &Api, namespace: &str, name: &str) -> Result<Vec<Revision>, ApiError> {
    let secrets =
        match api.list_metadata(&core_ref("Secret", namespace, ""), &format!("owner=helm,name={name}")).await
        {
            Err(error) if error.code() == Some(403) => Vec::new(),
            listed => listed?,
        };
    let mut found: Vec<_> = secrets.iter().filter_map(|secret| Revision::of(namespace, secret)).collect();
    found.sort_by_key(|revision| std::cmp::Reverse(revision.number));
    let place = |status: &str| found.iter().position(|revision| revision.status == status);
    let ends = [place("deployed").map(|place| place + 1), place("uninstalled")];
    found.truncate(ends.into_iter().flatten().min().unwrap_or(usize::MAX));
    Ok(found)
}

/// Changes what is stored of those revisions. `release` is `namespace/name`, and `change` returns None for no change.
pub async fn edit(api: &Api, release: &str, change: impl Fn(&str) -> Option<String>) -> Result<(), ApiError> {
    let (namespace, name) = release.split_once('/').unwrap_or_default();

    for revision in revisions(api, namespace, name).await? {
        let Some(secret) = api.get(&revision.secret).await? else { continue };
        let Some(changed) = change(text(&secret["data"]["release"])) else { continue };

        let metadata = json!({"resourceVersion": secret["metadata"]["resourceVersion"]});
        api.patch(&revision.secret, &json!({"metadata": metadata, "data": {"release": changed}})).await?;
    }
    Ok(())
}
