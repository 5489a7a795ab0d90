//! Turns stored rows into the objects that clients see.

use std::collections::HashMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::{Bundle, DeploymentOptions, Digest, Kind, StringMap, names};
use pinnace_store::{
    Deployment, Error, Home, Page, Record, Result as Stored, Revision, Role, Standing, View, show_time,
};
use serde_json::Value;

use crate::deployment;
use crate::error::Result;
use crate::filter::Filter;
use crate::mirrored::hide_registry_login;
use crate::redact::redact;
use crate::route::Call;

pub(crate) enum Row {
    Object(Box<Record>),
    Deployment(Box<Deployment>),
}

impl From<Record> for Row {
    fn from(record: Record) -> Self {
        Self::Object(record.into())
    }
}

impl From<Deployment> for Row {
    fn from(deployment: Deployment) -> Self {
        Self::Deployment(deployment.into())
    }
}

impl Row {
    /// Its namespace and name.
    pub(crate) fn id(&self) -> (&str, &str) {
        match self {
            Self::Object(record) => (&record.namespace, &record.name),
            Self::Deployment(deployment) => (&deployment.home, &deployment.name),
        }
    }

    /// The namespace that a caller must see in order to see this. A deployment's is that of its cluster.
    pub(crate) fn tenant(&self) -> &str {
        match self {
            Self::Object(record) if record.kind() == Some(Kind::Namespace) => &record.name,
            Self::Object(record) => &record.namespace,
            Self::Deployment(deployment) => &deployment.namespace,
        }
    }

    /// The revisions at which it was created, last relabelled and last changed.
    pub(crate) fn revisions(&self) -> (Revision, Revision, Revision) {
        match self {
            Self::Object(record) => (record.created, record.relabelled, record.revision),
            Self::Deployment(deployment) => (deployment.created, deployment.created, deployment.revision),
        }
    }
}

/// Whether files and options are filled in. A table needs neither.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Brief,
    Full,
}

/// Reads one kind from one view, and remembers what many deployments share.
pub(crate) struct Presenter<'a> {
    view: &'a mut View,
    kind: Kind,
    bundles: HashMap<(String, String), Bundle>,
    options: HashMap<Digest, DeploymentOptions>,
    /// Of the last cluster alone, since a list is in their order.
    standing: Option<(Home, Standing)>,
}

impl<'a> Presenter<'a> {
    pub(crate) fn new(view: &'a mut View, kind: Kind) -> Self {
        Self { view, kind, bundles: HashMap::new(), options: HashMap::new(), standing: None }
    }

    pub(crate) async fn get(&mut self, namespace: &str, name: &str) -> Result<Option<Row>> {
        Ok(match self.kind {
            Kind::BundleDeployment => self.view.deployment(namespace, name).await?.map(Row::from),
            kind => self.view.get(kind, namespace, name).await?.map(Row::from),
        })
    }

    pub(crate) async fn page(&mut self, page: Page<'_>) -> Result<Vec<Row>> {
        Ok(match self.kind {
            Kind::BundleDeployment => self.view.deployments(page).await?.into_iter().map(Row::from).collect(),
            kind => self.view.list(kind, page).await?.into_iter().map(Row::from).collect(),
        })
    }

    pub(crate) async fn matches(&mut self, row: &Row, filter: &Filter) -> Result<bool> {
        Ok(filter.admits_name(row)
            && (!filter.tests_labels() || filter.admits_labels(&self.labels(row).await?)))
    }

    async fn labels(&mut self, row: &Row) -> Result<StringMap> {
        Ok(match row {
            Row::Object(record) => record.labels()?,
            Row::Deployment(row) => deployment::labels(row, self.bundle(row).await?),
        })
    }

    /// For one among many, where a damaged object shows as its outline and holds up no other.
    pub(crate) async fn show(&mut self, row: &Row, call: &Call) -> Result<Value> {
        let value = match (self.show_whole(row, call.detail()).await, row) {
            (Err(Error::Unreadable(_)), Row::Object(record)) => record.outline(),
            (Err(Error::Unreadable(_)), Row::Deployment(_)) => self.show_whole(row, Detail::Brief).await?,
            (value, _) => value?,
        };
        Ok(Self::censor(value, call))
    }

    /// For one that was asked for by name, where a damaged object is an error.
    pub(crate) async fn show_alone(&mut self, row: &Row, call: &Call) -> Result<Value> {
        Ok(Self::censor(self.show_whole(row, call.detail()).await?, call))
    }

    /// Leaves what the caller may see.
    fn censor(mut value: Value, call: &Call) -> Value {
        hide_registry_login(&mut value);
        if call.caller.role == Role::Viewer {
            redact(&mut value);
        }
        value
    }

    async fn show_whole(&mut self, row: &Row, detail: Detail) -> Stored<Value> {
        match row {
            Row::Object(record) => self.read_record(record, detail).await,
            Row::Deployment(row) => {
                let goal = &row.placement.goal;
                let (mut live, mut staged) = Default::default();
                if detail == Detail::Full {
                    staged = self.options(goal.staged.options).await?;
                    if let Some(version) = goal.live {
                        live = self.options(version.options).await?;
                    }
                }
                let standing = self.standing(&row.home).await?;
                let mut value = serde_json::to_value(deployment::show(
                    row,
                    self.bundle(row).await?,
                    live,
                    staged,
                    standing,
                ))
                .map_err(|_| Error::Corrupt("value"))?;
                (value["apiVersion"], value["kind"]) =
                    (self.kind.api_version().into(), self.kind.name().into());
                Ok(value)
            }
        }
    }

    pub(crate) async fn show_record(&mut self, record: &Record, detail: Detail) -> Result<Value> {
        Ok(self.read_record(record, detail).await?)
    }

    /// What an update starts from. Admission refuses an outline, so only a whole new object can replace a damaged one.
    pub(crate) async fn show_for_update(&mut self, record: &Record) -> Result<Value> {
        match self.read_record(record, Detail::Full).await {
            Err(Error::Unreadable(_)) => Ok(record.outline()),
            value => Ok(value?),
        }
    }

    async fn read_record(&mut self, record: &Record, detail: Detail) -> Stored<Value> {
        let mut value = record.value()?;
        match (self.kind, record.content.filter(|_| detail == Detail::Full)) {
            (Kind::Bundle, Some(_)) => return self.view.whole(record).await,
            (Kind::Content, Some(digest)) => {
                let Some(files) = self.view.blob_if_kept(digest).await? else { return Ok(value) };
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                let packed = encoder.write_all(&files).and_then(|()| encoder.finish());
                value["content"] = BASE64_STANDARD.encode(packed.map_err(|_| Error::Corrupt("blob"))?).into();
            }
            // Last-seen times take no revision, so they are not in the stored status.
            (Kind::Cluster, _) => {
                if let Some(agent) =
                    self.view.agent(&names::cluster_home(&record.namespace, &record.name)).await?
                {
                    value["status"]["agent"]["lastSeen"] = show_time(agent.last_seen).into();
                }
            }
            _ => {}
        }
        Ok(value)
    }

    /// An empty one if the bundle is damaged, or is gone and its deployment is not yet.
    async fn bundle(&mut self, row: &Deployment) -> Stored<&Bundle> {
        let id = (row.bundle_namespace().to_owned(), row.name.to_string());
        if !self.bundles.contains_key(&id)
            && let Some(record) = self.view.get(Kind::Bundle, row.bundle_namespace(), &row.name).await?
        {
            self.bundles.insert(id.clone(), record.decode().unwrap_or_default());
        }
        Ok(self.bundles.entry(id).or_default())
    }

    async fn standing(&mut self, home: &Home) -> Stored<Standing> {
        if let Some((_, standing)) = self.standing.as_ref().filter(|(last, _)| last == home) {
            return Ok(*standing);
        }
        let standing = self.view.agent(home).await?.map(|agent| agent.standing).unwrap_or_default();
        self.standing = Some((home.clone(), standing));
        Ok(standing)
    }

    async fn options(&mut self, digest: Digest) -> Stored<DeploymentOptions> {
        if let Some(options) = self.options.get(&digest) {
            return Ok(options.clone());
        }
        let Some(json) = self.view.blob_if_kept(digest).await? else {
            return Ok(DeploymentOptions::default());
        };
        let options: DeploymentOptions = serde_json::from_slice(&json).map_err(|_| Error::Corrupt("blob"))?;
        self.options.insert(digest, options.clone());
        Ok(options)
    }
}
