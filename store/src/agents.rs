//! The agents that hold Clusters: their credentials and their standing.

use pinnace_crds::{AgentStatus, DeploymentReport, Digest, Goal, StringMap};
use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::batch::Batch;
use crate::{Home, Result, Revision, Transaction, View, Writes, from_json, optional, parse, to_json};

pub(crate) const TOMBSTONE: &str = "agent";

macro_rules! selection {
    ($rest:literal) => {
        concat!(
            "SELECT home, namespace, cluster, credential, last_seen, report, issued_at, processes, offline, rotating, contested,
             restored, ahead, evictions
             FROM agents ",
            $rest
        )
    };
}

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(selection!($rest))
    };
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub home: Home,
    pub namespace: String,
    pub cluster: String,
    pub credential: Digest,
    pub issued_at: i64,
    pub last_seen: i64,
    pub processes: Processes,
    pub standing: Standing,
    /// The last position of the agent's that this database never reached.
    pub ahead: String,
    /// The orphans that it is to remove, with their UIDs.
    pub evictions: StringMap,
    pub report: Option<Box<AgentStatus>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub is_offline: bool,
    /// It is ordered to bring a new credential.
    pub is_rotating: bool,
    /// A clone of it waits for approval.
    pub is_contested: bool,
    /// It has had orders that this database has lost, and waits for approval.
    pub is_restored: bool,
}

impl Standing {
    pub fn is_frozen(self) -> bool {
        self.is_contested || self.is_restored
    }

    /// Why a deployment on such a cluster is not ready.
    pub fn explain(self, goal: &Goal, report: Option<&DeploymentReport>) -> String {
        match self {
            Self { is_offline: true, .. } => goal.explain_silence(report),
            Self { is_restored: true, .. } => {
                "the cluster is ahead of the restored upstream, and waits for `pinnace approve`".into()
            }
            _ => goal.explain(report),
        }
    }
}

/// The random IDs of the processes that have lately used one credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Processes {
    pub current: String,
    /// Those before it, the oldest first.
    pub superseded: Vec<String>,
    /// Those that ran beside an earlier one.
    pub clones: Vec<String>,
}

impl Agent {
    fn from_row(row: AnyRow) -> Result<Self> {
        let flag = |column: usize| row.try_get::<i64, _>(column).map(|value| value != 0);
        Ok(Self {
            home: row.try_get::<&str, _>(0)?.into(),
            namespace: row.try_get(1)?,
            cluster: row.try_get(2)?,
            credential: parse(row.try_get(3)?)?,
            last_seen: row.try_get(4)?,
            report: optional(row.try_get(5)?, |json| from_json(json, "report"))?,
            issued_at: row.try_get(6)?,
            processes: from_json(row.try_get(7)?, "agent")?,
            standing: Standing {
                is_offline: flag(8)?,
                is_rotating: flag(9)?,
                is_contested: flag(10)?,
                is_restored: flag(11)?,
            },
            ahead: row.try_get(12)?,
            evictions: from_json(row.try_get(13)?, "agent")?,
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

    /// Those of them that are known, in any order.
    pub async fn agents_with_credentials(&mut self, credentials: &[Digest]) -> Result<Vec<Agent>> {
        let batch =
            Batch { columns: "wanted", sql: selection!("WHERE credential IN (SELECT wanted FROM batch)") };
        self.read_batch(batch, credentials, |credential| [credential], Agent::from_row).await
    }

    /// A stretch of all agents, in the order of their homes.
    pub async fn agents_after(&mut self, home: &str, limit: i64) -> Result<Vec<Agent>> {
        let query = select!("WHERE home > $1 ORDER BY home LIMIT $2").bind(home).bind(limit);
        self.read(query, Agent::from_row).await
    }

    pub(crate) async fn agents_since(&mut self, since: Revision, writes: Writes) -> Result<Vec<Agent>> {
        let query = match writes {
            Writes::None => return Ok(Vec::new()),
            Writes::Orders => select!("WHERE revision > $1 AND enrolled > $1"),
            Writes::Reports | Writes::All => select!("WHERE revision > $1"),
        };
        self.read(query.bind(since), Agent::from_row).await
    }
}

impl Transaction {
    pub async fn put_evictions(&mut self, home: &str, evictions: &StringMap) -> Result<()> {
        let query = sqlx::query(
            "UPDATE agents SET evictions = $1, revision = $2, enrolled = $2 WHERE home = $3 AND evictions <> $1",
        );
        self.write(query.bind(to_json(evictions)?).bind(self.revision).bind(home)).await
    }

    pub async fn order_rotation(&mut self, home: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE agents SET rotating = 1, revision = $1, enrolled = $1 WHERE home = $2 AND rotating = 0",
        );
        self.write(query.bind(self.revision).bind(home)).await
    }
}
