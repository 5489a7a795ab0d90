//! The small rows behind BundleDeployments.

use pinnace_crds::{DeploymentReport, Goal, Kind, Revisions};
use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::{
    Error, Home, Page, Result, Revision, Transaction, View, Writes, from_json, now, optional, parse, to_json,
};

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT home, name, namespace, cluster, uid, created_at, generation, live, staged, removed_at, ",
            "revision, created, reported_at, report, changes, hold, placed FROM deployments ",
            $rest
        ))
    };
}

/// The half of a deployment that control writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub uid: String,
    pub created_at: i64,
    pub goal: Goal,
    pub changes: Revisions,
    /// When its removal was ordered, or zero.
    pub removed_at: i64,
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
    pub name: String,
    /// The namespace of the cluster and the bundle.
    pub namespace: String,
    pub cluster: String,
    pub placement: Placement,
    pub revision: Revision,
    pub created: Revision,
    /// The revision of the placement.
    #[serde(default)]
    pub placed: Revision,
    pub reported_at: i64,
    pub report: Option<DeploymentReport>,
}

impl Deployment {
    fn from_row(row: AnyRow) -> Result<Self> {
        let live = optional(row.try_get(7)?, parse)?;
        let staged = optional(row.try_get(8)?, parse)?.or(live).ok_or(Error::Corrupt("deployment"))?;
        Ok(Self {
            home: row.try_get::<&str, _>(0)?.into(),
            name: row.try_get(1)?,
            namespace: row.try_get(2)?,
            cluster: row.try_get(3)?,
            placement: Placement {
                uid: row.try_get(4)?,
                created_at: row.try_get(5)?,
                goal: Goal {
                    generation: row.try_get(6)?,
                    live,
                    staged,
                    hold: optional(row.try_get(15)?, |json| from_json(json, "deployment"))?,
                },
                changes: from_json(row.try_get(14)?, "deployment")?,
                removed_at: row.try_get(9)?,
            },
            revision: row.try_get(10)?,
            created: row.try_get(11)?,
            placed: row.try_get(16)?,
            reported_at: row.try_get(12)?,
            report: optional(row.try_get(13)?, |json| from_json(json, "report"))?,
        })
    }
}

impl View {
    pub async fn deployment(&mut self, home: &str, name: &str) -> Result<Option<Deployment>> {
        let query = select!("WHERE home = $1 AND name = $2").bind(home).bind(name);
        query.fetch_optional(self.connection()).await?.map(Deployment::from_row).transpose()
    }

    pub async fn deployments(&mut self, page: Page<'_>) -> Result<Vec<Deployment>> {
        let query = match page.namespace {
            Some(_) => select!("WHERE home = $1 AND name > $2 ORDER BY name LIMIT $3"),
            None => select!("WHERE (home, name) > ($1, $2) ORDER BY home, name LIMIT $3"),
        };
        let query = query.bind(page.namespace.unwrap_or(page.after.0)).bind(page.after.1).bind(page.limit);
        query.fetch_all(self.connection()).await?.into_iter().map(Deployment::from_row).collect()
    }

    pub(crate) async fn deployments_since(
        &mut self,
        since: Revision,
        writes: Writes,
    ) -> Result<Vec<Deployment>> {
        let query = match writes {
            Writes::None => return Ok(Vec::new()),
            Writes::Orders => select!("WHERE revision > $1 AND placed > $1"),
            Writes::Reports => select!("WHERE revision > $1 AND (reported > $1 OR $1 = 0)"),
            Writes::All => select!("WHERE revision > $1"),
        };
        query.bind(since).fetch_all(self.connection()).await?.into_iter().map(Deployment::from_row).collect()
    }
}

impl Transaction {
    /// Sets what a cluster should have of a bundle. Its last report stays.
    pub async fn place(
        &mut self,
        home: &str,
        namespace: &str,
        cluster: &str,
        name: &str,
        placement: &Placement,
    ) -> Result<()> {
        let Goal { generation, live, staged, ref hold } = placement.goal;
        let query = sqlx::query(
            "INSERT INTO deployments
               (home, name, uid, namespace, cluster, created_at, generation, live, staged, removed_at,
                revision, created, placed, changes, hold)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11, $11, $12, $13)
             ON CONFLICT (home, name) DO UPDATE SET
               uid = $3, generation = $7, live = $8, staged = $9, removed_at = $10, revision = $11, placed = $11,
               changes = $12, hold = $13",
        )
        .bind(home)
        .bind(name)
        .bind(&placement.uid)
        .bind(namespace)
        .bind(cluster)
        .bind(placement.created_at)
        .bind(generation)
        .bind(live.map(|live| live.to_string()).unwrap_or_default())
        .bind(if live == Some(staged) { String::new() } else { staged.to_string() })
        .bind(placement.removed_at)
        .bind(self.revision)
        .bind(to_json(&placement.changes)?)
        .bind(hold.as_ref().map(to_json).transpose()?.unwrap_or_default());
        self.write(query).await
    }

    /// Forgets a deployment. This orders nothing: an agent that still has it keeps it.
    pub async fn forget_deployment(&mut self, home: &str, name: &str) -> Result<()> {
        let Some(last) = self.deployment(home, name).await? else { return Ok(()) };
        self.write(
            sqlx::query("DELETE FROM deployments WHERE home = $1 AND name = $2").bind(home).bind(name),
        )
        .await?;
        self.bury(Kind::BundleDeployment.name(), &Deployment { revision: self.revision, ..last }).await
    }

    /// What one box has said does not hold for the box that takes its place.
    pub(crate) async fn forget_reports(&mut self, home: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE deployments SET report = '', revision = $1, reported = $1 WHERE home = $2 AND report <> ''",
        );
        self.write(query.bind(self.revision).bind(home)).await
    }

    /// Does nothing if the report is not new, or is about a deployment that this cluster does not have.
    pub async fn report_deployment(
        &mut self,
        home: &str,
        name: &str,
        uid: &str,
        report: &DeploymentReport,
    ) -> Result<()> {
        let query = sqlx::query(
            "UPDATE deployments SET report = $1, revision = $2, reported = $2, reported_at = $3
             WHERE home = $4 AND name = $5 AND uid = $6 AND report <> $1",
        );
        self.write(
            query.bind(to_json(report)?).bind(self.revision).bind(now()).bind(home).bind(name).bind(uid),
        )
        .await
    }
}
