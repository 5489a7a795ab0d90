//! The small rows behind BundleDeployments.

use std::collections::HashSet;
use std::sync::Arc;

use pinnace_crds::{Course, DeploymentReport, Goal, Hold, Kind, Revisions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;
use uuid::Uuid;

use crate::batch::{Batch, Json};
use crate::encryption::Cipher;
use crate::encryption::columns::{Column, DEPLOYMENT_COURSE, DEPLOYMENT_HOLD, DEPLOYMENT_REPORT};
use crate::{
    Error, Home, Page, Result, Revision, Shared, Transaction, View, Writes, from_json, optional, parse,
};

macro_rules! columns {
    () => {
        "home, name, namespace, cluster, uid, created_at, generation, live, staged, removed_at,
         revision, created, reported_at, report, changes, hold, placed, source, course"
    };
}

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(concat!("SELECT ", columns!(), " FROM deployments ", $rest))
    };
}

/// The half of a deployment that control writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub uid: Uuid,
    pub created_at: i64,
    /// Most clusters have the same, so memory holds each once.
    pub goal: Shared<Goal>,
    pub changes: Shared<Revisions>,
    /// When its removal was ordered, or zero.
    pub removed_at: i64,
    /// The bundle's namespace, where a mapping has brought it from another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Shared<String>>,
}

impl Placement {
    pub fn is_removal(&self) -> bool {
        self.removed_at != 0
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deployment {
    pub home: Home,
    /// The bundle's name.
    pub name: Arc<str>,
    /// The cluster's.
    pub namespace: Arc<str>,
    pub cluster: Arc<str>,
    pub placement: Placement,
    pub revision: Revision,
    pub created: Revision,
    /// The revision of the placement.
    #[serde(default)]
    pub placed: Revision,
    pub reported_at: i64,
    pub report: Option<Shared<DeploymentReport>>,
}

impl Deployment {
    pub fn bundle_namespace(&self) -> &str {
        self.placement.source.as_ref().map_or(&self.namespace, |source| source)
    }
}

/// What a cluster should have of a bundle.
pub struct Placing {
    pub home: Home,
    pub name: Arc<str>,
    pub namespace: Arc<str>,
    pub cluster: Arc<str>,
    pub placement: Placement,
}

/// Reads rows, which share the names that they have in common.
struct Decoder {
    names: HashSet<Arc<str>>,
    cipher: Cipher,
}

impl Decoder {
    fn name(&mut self, row: &AnyRow, column: usize) -> Result<Arc<str>> {
        let text: &str = row.try_get(column)?;
        if let Some(known) = self.names.get(text) {
            return Ok(known.clone());
        }
        let new = Arc::<str>::from(text);
        self.names.insert(new.clone());
        Ok(new)
    }

    /// The inner error is the message for a value that is damaged.
    fn json<T: DeserializeOwned>(
        &self,
        row: &AnyRow,
        index: usize,
        column: &Column,
    ) -> Result<std::result::Result<Option<T>, String>> {
        let names: [&str; 2] = [row.try_get(0)?, row.try_get(1)?];
        let json = self.cipher.decrypt(column, &names, row.try_get(index)?);
        let value = json.and_then(|json| optional(&json, |json| from_json(json, "deployment")));

        Ok(value.map_err(|_| {
            let message = format!(
                "the stored {} of {} cannot be read, since it is damaged",
                column.name,
                names.join("/")
            );
            tracing::error!("{message}");
            message
        }))
    }

    fn decode(&mut self, row: AnyRow) -> Result<Deployment> {
        let live = optional(row.try_get(7)?, parse)?;
        let staged = optional(row.try_get(8)?, parse)?.or(live).ok_or(Error::Corrupt("deployment"))?;
        let generation = row.try_get(6)?;

        // A damaged part holds this one deployment back and says so, until control or the agent writes it anew.
        let hold =
            self.json(&row, 15, &DEPLOYMENT_HOLD)?.unwrap_or_else(|why| Some(Hold::Failed(why.into())));
        let course = match self.json(&row, 18, &DEPLOYMENT_COURSE)? {
            Ok(course) => course.unwrap_or_default(),
            Err(why) => Course { unread: Some(why.into()), ..Course::default() },
        };
        let report = self.json(&row, 13, &DEPLOYMENT_REPORT)?.unwrap_or_else(|error| {
            Some(DeploymentReport { observed_generation: generation, error, ..Default::default() })
        });

        Ok(Deployment {
            home: self.name(&row, 0)?,
            name: self.name(&row, 1)?,
            namespace: self.name(&row, 2)?,
            cluster: self.name(&row, 3)?,
            placement: Placement {
                uid: parse(row.try_get(4)?)?,
                created_at: row.try_get(5)?,
                goal: Goal { generation, live, staged, hold, course }.into(),
                changes: from_json(row.try_get(14)?, "deployment")?,
                removed_at: row.try_get(9)?,
                source: optional(row.try_get(17)?, |name| Ok(name.to_owned().into()))?,
            },
            revision: row.try_get(10)?,
            created: row.try_get(11)?,
            placed: row.try_get(16)?,
            reported_at: row.try_get(12)?,
            report: report.map(Shared::new),
        })
    }
}

impl View {
    fn decoder(&self) -> impl FnMut(AnyRow) -> Result<Deployment> + use<> {
        let mut decoder = Decoder { names: HashSet::new(), cipher: self.cipher.clone() };
        move |row| decoder.decode(row)
    }

    pub async fn deployment(&mut self, home: &str, name: &str) -> Result<Option<Deployment>> {
        let query = select!("WHERE home = $1 AND name = $2").bind(home).bind(name);
        query.fetch_optional(self.connection()).await?.map(self.decoder()).transpose()
    }

    pub async fn deployments(&mut self, page: Page<'_>) -> Result<Vec<Deployment>> {
        let query = match page.namespace {
            Some(_) => select!("WHERE home = $1 AND name > $2 ORDER BY name LIMIT $3"),
            None => select!("WHERE (home, name) > ($1, $2) ORDER BY home, name LIMIT $3"),
        };
        let query = query.bind(page.namespace.unwrap_or(page.after.0)).bind(page.after.1).bind(page.limit);
        self.read(query, self.decoder()).await
    }

    /// All of one cluster's.
    pub async fn deployments_of(&mut self, home: &str) -> Result<Vec<Deployment>> {
        self.deployments(Page { namespace: Some(home), after: ("", ""), limit: i64::MAX }).await
    }

    pub(crate) async fn deployments_since(
        &mut self,
        since: Revision,
        writes: Writes,
    ) -> Result<Vec<Deployment>> {
        let query = match writes {
            Writes::None => return Ok(Vec::new()),
            _ if since == 0 => return self.read(select!(""), self.decoder()).await,
            Writes::Orders => select!("WHERE revision > $1 AND placed > $1"),
            Writes::Reports => select!("WHERE revision > $1 AND reported > $1"),
            Writes::All => select!("WHERE revision > $1"),
        };
        self.read(query.bind(since), self.decoder()).await
    }
}

impl Transaction {
    /// The last reports stay.
    pub async fn place(&mut self, placings: &[Placing]) -> Result<()> {
        let batch = Batch {
            columns: "home name uid namespace cluster #created_at #generation live staged #removed_at changes hold source course",
            sql: "INSERT INTO deployments
                    (home, name, uid, namespace, cluster, created_at, generation, live, staged, removed_at, changes, hold,
                     source, course, revision, created, placed)
                  SELECT *, $2, $2, $2 FROM batch WHERE true
                  ON CONFLICT (home, name) DO UPDATE SET
                    uid = excluded.uid, generation = excluded.generation, live = excluded.live, staged = excluded.staged,
                    removed_at = excluded.removed_at, changes = excluded.changes, hold = excluded.hold,
                    source = excluded.source, course = excluded.course, revision = $2, placed = $2",
        };
        let cipher = self.cipher.clone();
        self.write_batch(
            batch,
            &[self.revision],
            placings,
            |Placing { home, name, namespace, cluster, placement }| {
                let Placement { uid, created_at, goal, changes, removed_at, source } = placement;
                let live = goal.live.map(|live| live.to_string()).unwrap_or_default();
                let staged =
                    if goal.live == Some(goal.staged) { String::new() } else { goal.staged.to_string() };
                let hold = goal.hold.as_ref().map(|hold| Json(hold).to_string()).unwrap_or_default();
                let course = (goal.course != Course::default()).then(|| Json(&goal.course).to_string());
                (
                    home,
                    name,
                    uid,
                    namespace,
                    cluster,
                    created_at,
                    goal.generation,
                    live,
                    staged,
                    removed_at,
                    Json(changes),
                    cipher.encrypt(&DEPLOYMENT_HOLD, &[home, name], &hold),
                    source.as_ref().map_or("", |source| source),
                    cipher.encrypt(&DEPLOYMENT_COURSE, &[home, name], &course.unwrap_or_default()),
                )
            },
        )
        .await
    }

    /// Forgets deployments, by home and name. This orders nothing: an agent that still has one keeps it.
    pub async fn forget_deployments(&mut self, pairs: &[(Home, Arc<str>)]) -> Result<()> {
        let batch = Batch {
            columns: "home name",
            sql: concat!(
                "DELETE FROM deployments WHERE (home, name) IN (SELECT * FROM batch) RETURNING ",
                columns!()
            ),
        };
        let decoder = self.decoder();
        let mut gone = self.read_batch(batch, pairs, |pair| pair, decoder).await?;
        gone.iter_mut().for_each(|last| last.revision = self.revision);
        self.bury(Kind::BundleDeployment.name(), &gone).await
    }
}
