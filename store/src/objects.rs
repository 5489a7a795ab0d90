//! The objects that the admin API shows, other than BundleDeployments.

use std::sync::Arc;

use pinnace_crds::{Digest, Files, Kind, Resource, StringMap, labels, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, Row};

use crate::batch::Batch;
use crate::departed::bare_cluster;
use crate::encryption::Cipher;
use crate::encryption::columns::{OBJECT_BODY, OBJECT_STATUS};
use crate::{
    Error, Result, Revision, Transaction, View, from_json, now, optional, parse, show_time, to_json,
};

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT kind, namespace, name, uid, revision, created, relabelled, content, labels, body, status FROM objects ",
            $rest
        ))
    };
}

/// A stored object. Body and status are apart, since different parts of the upstream write them.
///
/// One that is damaged still has its names and labels. Only reading its value fails.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub revision: Revision,
    pub created: Revision,
    pub relabelled: Revision,
    /// The files of a Bundle or a Content, which are not in the body.
    pub content: Option<Digest>,
    labels: String,
    /// Empty if it or the status does not decrypt.
    body: String,
    status: String,
}

#[derive(Debug)]
pub struct StatusWrite {
    pub kind: Kind,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub uid: String,
    pub json: String,
}

/// A stretch of a list, in the order of namespace and name.
pub struct Page<'a> {
    /// None for all namespaces.
    pub namespace: Option<&'a str>,
    /// The namespace and name that the last page ended with.
    pub after: (&'a str, &'a str),
    pub limit: i64,
}

impl Record {
    fn from_row(cipher: &Cipher, row: AnyRow) -> Result<Self> {
        let names: [&str; 3] = [row.try_get(0)?, row.try_get(1)?, row.try_get(2)?];
        let body = cipher.decrypt(&OBJECT_BODY, &names, row.try_get(9)?).ok();
        let status = cipher.decrypt(&OBJECT_STATUS, &names, row.try_get(10)?).ok();
        let (body, status) = body.zip(status).unwrap_or_default();

        Ok(Self {
            kind: names[0].into(),
            namespace: names[1].into(),
            name: names[2].into(),
            uid: row.try_get(3)?,
            revision: row.try_get(4)?,
            created: row.try_get(5)?,
            relabelled: row.try_get(6)?,
            content: optional(row.try_get(7)?, parse)?,
            labels: row.try_get(8)?,
            body,
            status,
        })
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::named(&self.kind)
    }

    pub fn labels(&self) -> Result<StringMap> {
        from_json(&self.labels, "object")
    }

    /// Of the status as it is stored.
    pub fn status_digest(&self) -> Digest {
        Digest::of(&self.status)
    }

    /// The object with its status and `resourceVersion`, but without its files.
    pub fn value(&self) -> Result<Value> {
        let mut value = Value::Object(serde_json::from_str(&self.body).map_err(|_| self.unreadable())?);
        value["metadata"]["resourceVersion"] = self.revision.to_string().into();
        if !self.status.is_empty() {
            value["status"] = serde_json::from_str(&self.status).map_err(|_| self.unreadable())?;
        }
        Ok(value)
    }

    pub fn decode<T: Resource>(&self) -> Result<T> {
        serde_json::from_value(self.value()?).map_err(|_| self.unreadable())
    }

    /// The parser's own message could quote a secret.
    fn unreadable(&self) -> Error {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        Error::Unreadable(format!("{} {}{slash}{}", self.kind, self.namespace, self.name))
    }

    /// What stands for a damaged object in a list: its metadata, and why there is no more. It cannot be written back.
    pub fn outline(&self) -> Value {
        let message = self.unreadable().to_string();
        let mut outline = json!({
            "apiVersion": self.kind().map(Kind::api_version),
            "kind": self.kind,
            "metadata": {
                "name": self.name,
                "uid": self.uid,
                "resourceVersion": self.revision.to_string(),
                "labels": self.labels().unwrap_or_default(),
                "annotations": {labels::REDACTED: "true"},
            },
            "status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Unreadable", "message": message}]},
        });
        if !self.namespace.is_empty() {
            outline["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        outline
    }
}

impl View {
    async fn records(&mut self, query: Query<'_, Any, AnyArguments>) -> Result<Vec<Record>> {
        let cipher = self.cipher.clone();
        self.read(query, |row| Record::from_row(&cipher, row)).await
    }

    async fn record(&mut self, query: Query<'_, Any, AnyArguments>) -> Result<Option<Record>> {
        let row = query.fetch_optional(self.connection()).await?;
        row.map(|row| Record::from_row(&self.cipher, row)).transpose()
    }

    pub async fn get(&mut self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Record>> {
        let query = select!("WHERE kind = $1 AND namespace = $2 AND name = $3")
            .bind(kind.name())
            .bind(namespace)
            .bind(name);
        self.record(query).await
    }

    /// The object as it was written, a Bundle's files included.
    pub async fn whole(&mut self, record: &Record) -> Result<Value> {
        let mut value = record.value()?;
        if let Some(digest) = record.content.filter(|_| record.kind() == Some(Kind::Bundle)) {
            let files = match self.blob_if_kept(digest).await {
                Err(Error::Unreadable(_)) => return Err(record.unreadable()),
                files => files?.unwrap_or(b"{}".into()),
            };
            let mut files: Value = serde_json::from_slice(&files).map_err(|_| Error::Corrupt("blob"))?;
            if let Some(resources) = files.get_mut("resources") {
                value["spec"]["resources"] = resources.take();
            }
        }
        Ok(value)
    }

    pub async fn list(&mut self, kind: Kind, page: Page<'_>) -> Result<Vec<Record>> {
        let query = match page.namespace {
            Some(_) => select!("WHERE kind = $1 AND namespace = $2 AND name > $3 ORDER BY name LIMIT $4"),
            None => {
                select!("WHERE kind = $1 AND (namespace, name) > ($2, $3) ORDER BY namespace, name LIMIT $4")
            }
        };
        let query = query
            .bind(kind.name())
            .bind(page.namespace.unwrap_or(page.after.0))
            .bind(page.after.1)
            .bind(page.limit);
        self.records(query).await
    }

    pub async fn cluster_with_client_id(
        &mut self,
        namespace: &str,
        client_id: &str,
    ) -> Result<Option<Record>> {
        let query =
            select!("WHERE namespace = $1 AND alias = $2 AND alias <> ''").bind(namespace).bind(client_id);
        self.record(query).await
    }

    pub(crate) async fn objects_since(
        &mut self,
        kind: Kind,
        since: Revision,
        edited_since: Revision,
    ) -> Result<Vec<Record>> {
        let query = select!("WHERE kind = $1 AND revision > $2 AND edited > $3")
            .bind(kind.name())
            .bind(since)
            .bind(edited_since);
        self.records(query).await
    }
}

impl Transaction {
    /// Creates or replaces an object, and its namespace if that is new. The stored status stays
    /// unless the object brings one. A new object gets its UID, creation time and generation here.
    pub async fn put(&mut self, kind: Kind, mut object: Value) -> Result<Record> {
        self.expect_growth().await?;
        let namespace = text(&object["metadata"]["namespace"]);
        if kind.is_namespaced() && self.get(Kind::Namespace, "", &namespace).await?.is_none() {
            self.upsert(Kind::Namespace, json!({"metadata": {"name": namespace}}), None).await?;
        }
        let mut content = None;
        if kind == Kind::Bundle {
            let resources = object
                .get_mut("spec")
                .and_then(Value::as_object_mut)
                .and_then(|spec| spec.remove("resources"));
            let resources =
                resources.map(serde_json::from_value).transpose().map_err(|_| Error::Corrupt("Bundle"))?;
            let digest = self
                .put_blob(to_json(&Files { resources: resources.unwrap_or_default() })?.into_bytes())
                .await?;
            let name = names::content(digest);
            if self.get(Kind::Content, "", &name).await?.is_none() {
                self.upsert(Kind::Content, json!({"metadata": {"name": name}}), Some(digest)).await?;
            }
            content = Some(digest);
        }
        self.upsert(kind, object, content).await
    }

    pub async fn put_resource<T: Resource>(&mut self, resource: &T) -> Result<Record> {
        self.put(T::KIND, serde_json::to_value(resource).map_err(|_| Error::Corrupt(T::KIND.name()))?).await
    }

    pub(crate) async fn upsert(
        &mut self,
        kind: Kind,
        mut object: Value,
        content: Option<Digest>,
    ) -> Result<Record> {
        object["apiVersion"] = kind.api_version().into();
        object["kind"] = kind.name().into();
        let mut status = object.as_object_mut().and_then(|object| object.remove("status"));
        if kind == Kind::Namespace {
            status = Some(json!({"phase": "Active"}));
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] = object["metadata"]["name"].clone();
        }
        let metadata = object["metadata"].as_object_mut().ok_or(Error::Corrupt("object"))?;
        metadata.remove("resourceVersion");
        metadata.entry("uid").or_insert_with(|| uuid::Uuid::new_v4().to_string().into());
        metadata.entry("creationTimestamp").or_insert_with(|| show_time(now()).into());
        metadata.entry("generation").or_insert(1.into());

        let metadata = &object["metadata"];
        let namespace = text(&metadata["namespace"]);
        let name = text(&metadata["name"]);
        let names = [kind.name(), &namespace, &name];
        let body = self.cipher.encrypt(&OBJECT_BODY, &names, &object.to_string());
        let status = status.map(|status| self.cipher.encrypt(&OBJECT_STATUS, &names, &status.to_string()));

        let query = sqlx::query(
            "INSERT INTO objects VALUES ($1, $2, $3, $4, $5, $5, $5, $5, $6, $7, $8, $9, $10)
             ON CONFLICT (kind, namespace, name) DO UPDATE SET
               revision = $5, edited = $5, alias = $6, content = $7, labels = $8, body = $9,
               relabelled = CASE WHEN objects.labels = $8 THEN objects.relabelled ELSE $5 END,
               status = CASE WHEN $10 = '' THEN objects.status ELSE $10 END
             RETURNING kind, namespace, name, uid, revision, created, relabelled, content, labels, body, status",
        )
        .bind(kind.name())
        .bind(namespace)
        .bind(name)
        .bind(text(&metadata["uid"]))
        .bind(self.revision)
        .bind(if kind == Kind::Cluster { text(&object["spec"]["clientID"]) } else { String::new() })
        .bind(content.map(String::from).unwrap_or_default())
        .bind(metadata.get("labels").map_or("{}".into(), Value::to_string))
        .bind(body)
        .bind(status.unwrap_or_default());
        self.wrote = true;
        let row = query.fetch_one(self.connection()).await?;
        let record = Record::from_row(&self.cipher, row)?;
        if !record.body.is_empty() {
            return Ok(record);
        }

        // The stored status is damaged, and must not spoil the object that replaces its own.
        let query =
            sqlx::query("UPDATE objects SET status = '' WHERE kind = $1 AND namespace = $2 AND name = $3");
        self.write(query.bind(&record.kind).bind(&record.namespace).bind(&record.name)).await?;
        Ok(Record { body: object.to_string(), ..record })
    }

    /// Does nothing if the object has since been deleted, or made anew.
    pub async fn put_status(
        &mut self,
        kind: Kind,
        namespace: &str,
        name: &str,
        uid: &str,
        status: &impl Serialize,
    ) -> Result<()> {
        let (namespace, name, uid) = (namespace.into(), name.into(), uid.into());
        self.put_statuses(&[StatusWrite { kind, namespace, name, uid, json: to_json(status)? }]).await
    }

    /// The same for many objects.
    pub async fn put_statuses(&mut self, writes: &[StatusWrite]) -> Result<()> {
        let batch = Batch {
            columns: "kind namespace name uid status",
            sql: "UPDATE objects SET status = batch.status, revision = $2 FROM batch
                  WHERE objects.kind = batch.kind AND objects.namespace = batch.namespace AND objects.name = batch.name
                    AND objects.uid = batch.uid AND objects.status <> batch.status",
        };
        let cipher = self.cipher.clone();
        self.write_batch(
            batch,
            &[self.revision],
            writes,
            |StatusWrite { kind, namespace, name, uid, json }| {
                let status = cipher.encrypt(&OBJECT_STATUS, &[kind.name(), namespace, name], json);
                (kind.name(), namespace, name, uid, status)
            },
        )
        .await
    }

    /// Deleting a Cluster or a token also revokes it, and deleting a ClusterRegistration withdraws its request.
    pub async fn delete(&mut self, record: &Record) -> Result<()> {
        self.make_room();
        let query = sqlx::query_scalar(
            "DELETE FROM objects WHERE kind = $1 AND namespace = $2 AND name = $3 RETURNING alias",
        );
        let query = query.bind(&record.kind).bind(&record.namespace).bind(&record.name);
        let client_ids: Vec<String> = query.fetch_all(self.connection()).await?;

        let mut last = Record { revision: self.revision, ..record.clone() };
        match record.kind() {
            Some(Kind::Cluster) => {
                // A damaged one must be revoked all the same.
                let cluster = record.decode().unwrap_or_else(|_| {
                    let mut bare = bare_cluster(&record.namespace, &client_ids.concat());
                    bare.metadata.name.clone_from(&record.name);
                    bare.metadata.labels = record.labels().unwrap_or_default();
                    bare
                });
                Box::pin(self.dismiss(cluster)).await?;
            }
            Some(Kind::ClusterRegistrationToken) => Box::pin(self.revoke_token(&record.uid)).await?,
            Some(Kind::ClusterRegistration) => self.forget_request(&record.namespace, &record.name).await?,
            // The values go now, not when the tombstone does.
            Some(Kind::Secret) => {
                let mut metadata = record.value().unwrap_or_else(|_| record.outline())["metadata"].take();
                metadata["annotations"] = json!({});
                last.body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}).to_string();
            }
            _ => {}
        }
        self.bury(&record.kind, &[last]).await
    }

    /// Does nothing if there is no such object.
    pub(crate) async fn delete_named(&mut self, kind: Kind, namespace: &str, name: &str) -> Result<()> {
        let Some(record) = self.get(kind, namespace, name).await? else { return Ok(()) };
        self.delete(&record).await
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
