//! What the sources of bundles write: the end of a bundle, and a GitRepo's status.

use pinnace_crds::{GitRepo, GitRepoStatus, Kind, Resource};

use crate::{Page, Record, Result, Transaction, View, now, show_time};

impl View {
    /// All of a kind in one namespace.
    pub async fn all(&mut self, kind: Kind, namespace: &str) -> Result<Vec<Record>> {
        self.list(kind, Page { namespace: Some(namespace), after: ("", ""), limit: i64::MAX }).await
    }

    /// The same decoded, and for None those of all namespaces.
    pub async fn each<T: Resource>(&mut self, namespace: Option<&str>) -> Result<Vec<T>> {
        self.list(T::KIND, Page { namespace, after: ("", ""), limit: i64::MAX })
            .await?
            .iter()
            .map(Record::decode)
            .collect()
    }

    /// The same for showing them, where a damaged one comes as its [outline](Record::outline) and holds up no other.
    pub async fn each_shown<T: Resource>(&mut self, namespace: Option<&str>) -> Result<Vec<T>> {
        let records = self.list(T::KIND, Page { namespace, after: ("", ""), limit: i64::MAX }).await?;
        let decode = |record: &Record| {
            record.decode().or_else(|error| serde_json::from_value(record.outline()).map_err(|_| error))
        };
        records.iter().map(decode).collect()
    }
}

impl Transaction {
    /// For a Bundle that its source no longer has. It targets nothing from now on, and control deletes it once its removals
    /// are ordered. So those can wait for approval, where the deletion of a Bundle cannot. Returns whether that is news.
    pub async fn retire_bundle(&mut self, bundle: &Record) -> Result<bool> {
        let mut object = bundle.value()?;
        let metadata = &mut object["metadata"];
        if !metadata["deletionTimestamp"].is_null() {
            return Ok(false);
        }
        metadata["deletionTimestamp"] = show_time(now()).into();
        self.amend(bundle, object).await.map(|()| true)
    }

    /// Writes a Bundle's next generation, with the files that it has.
    pub async fn amend(&mut self, bundle: &Record, mut object: serde_json::Value) -> Result<()> {
        object["metadata"]["generation"] =
            (object["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
        self.upsert(Kind::Bundle, object, bundle.content).await.map(drop)
    }

    /// Sources and control each write their own fields. `edit` is also given the time.
    pub async fn edit_repo_status(
        &mut self,
        namespace: &str,
        name: &str,
        edit: impl FnOnce(&mut GitRepoStatus, &str),
    ) -> Result<()> {
        let Some(record) = self.get(Kind::GitRepo, namespace, name).await? else { return Ok(()) };
        let (mut status, now) = (record.decode::<GitRepo>()?.status, show_time(now()));
        edit(&mut status, &now);
        status.conclude(&now);
        self.put_status(Kind::GitRepo, namespace, name, &record.uid, &status).await
    }
}
