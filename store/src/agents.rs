//! The agents that hold Clusters: their credentials, their reports and when they last called.

use pinnace_crds::{AgentStatus, Digest, names};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use crate::{
    Home, Result, Revision, Store, Transaction, View, Writes, from_json, now, optional, parse, to_json,
};

pub(crate) const TOMBSTONE: &str = "agent";

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT home, namespace, cluster, credential, last_seen, report FROM agents ",
            $rest
        ))
    };
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub home: Home,
    pub namespace: String,
    pub cluster: String,
    pub credential: Digest,
    pub last_seen: i64,
    pub report: Option<AgentStatus>,
}

impl Agent {
    fn from_row(row: AnyRow) -> Result<Self> {
        Ok(Self {
            home: row.try_get::<&str, _>(0)?.into(),
            namespace: row.try_get(1)?,
            cluster: row.try_get(2)?,
            credential: parse(row.try_get(3)?)?,
            last_seen: row.try_get(4)?,
            report: optional(row.try_get(5)?, |json| from_json(json, "report"))?,
        })
    }
}

impl View {
    pub async fn agent(&mut self, home: &str) -> Result<Option<Agent>> {
        select!("WHERE home = $1")
            .bind(home)
            .fetch_optional(self.connection())
            .await?
            .map(Agent::from_row)
            .transpose()
    }

    pub async fn agent_with_credential(&mut self, credential: Digest) -> Result<Option<Agent>> {
        let query = select!("WHERE credential = $1").bind(credential.to_string());
        query.fetch_optional(self.connection()).await?.map(Agent::from_row).transpose()
    }

    pub async fn is_revoked(&mut self, credential: Digest) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM revoked WHERE credential = $1").bind(credential.to_string());
        Ok(query.fetch_optional(self.connection()).await?.is_some())
    }

    pub(crate) async fn agents_since(&mut self, since: Revision, writes: Writes) -> Result<Vec<Agent>> {
        let query = match writes {
            Writes::None => return Ok(Vec::new()),
            Writes::Orders => select!("WHERE revision > $1 AND enrolled > $1"),
            Writes::Reports | Writes::All => select!("WHERE revision > $1"),
        };
        query.bind(since).fetch_all(self.connection()).await?.into_iter().map(Agent::from_row).collect()
    }
}

impl Transaction {
    /// Gives a Cluster that has no agent to the holder of this credential.
    pub async fn grant(&mut self, namespace: &str, cluster: &str, credential: Digest) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO agents (home, namespace, cluster, credential, revision, enrolled, last_seen) VALUES ($1, $2, $3, $4, $5, $5, $6)",
        );
        let query = query.bind(names::cluster_home(namespace, cluster)).bind(namespace).bind(cluster);
        self.write(query.bind(credential.to_string()).bind(self.revision).bind(now())).await
    }

    /// The report is dropped if it says nothing new.
    pub async fn report_cluster(&mut self, home: &str, report: &AgentStatus) -> Result<()> {
        let query =
            sqlx::query("UPDATE agents SET report = $1, revision = $2 WHERE home = $3 AND report <> $1");
        self.write(query.bind(to_json(report)?).bind(self.revision).bind(home)).await
    }

    pub(crate) async fn revoke(&mut self, home: &str) -> Result<()> {
        let Some(agent) = self.agent(home).await? else { return Ok(()) };
        self.write(sqlx::query("DELETE FROM agents WHERE home = $1").bind(home)).await?;
        self.write(
            sqlx::query("INSERT INTO revoked VALUES ($1) ON CONFLICT DO NOTHING")
                .bind(agent.credential.to_string()),
        )
        .await?;
        self.bury(TOMBSTONE, &agent.home).await
    }
}

impl Store {
    /// Notes that these agents have called. It takes no revision, so nothing wakes.
    pub async fn mark_seen(&self, homes: &[Home], at: i64) -> Result<()> {
        let mut transaction = self.writer().begin().await?;
        for homes in homes.chunks(256) {
            let places: Vec<_> = (2..).take(homes.len()).map(|place| format!("${place}")).collect();
            let sql = format!("UPDATE agents SET last_seen = $1 WHERE home IN ({})", places.join(", "));
            let query = homes
                .iter()
                .fold(sqlx::query(AssertSqlSafe(sql)).bind(at), |query, home| query.bind(&**home));
            query.persistent(false).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
