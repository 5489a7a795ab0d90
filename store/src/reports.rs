//! What agents say about their clusters and deployments. A report that says nothing new is dropped.

use pinnace_crds::{AgentStatus, DeploymentReport};

use crate::batch::{Batch, Json};
use crate::encryption::columns::DEPLOYMENT_REPORT;
use crate::{Home, Result, Transaction, now};

pub struct Reported {
    pub home: Home,
    pub name: String,
    pub uid: String,
    pub report: DeploymentReport,
}

impl Transaction {
    pub async fn report_clusters(&mut self, reports: &[(Home, AgentStatus)]) -> Result<()> {
        let batch = Batch {
            columns: "home report",
            sql: "UPDATE agents SET report = batch.report, revision = $2 FROM batch
                  WHERE agents.home = batch.home AND agents.report <> batch.report",
        };
        self.write_batch(batch, &[self.revision], reports, |(home, report)| (home, Json(report))).await
    }

    /// One about a deployment that its cluster does not have is dropped too.
    pub async fn report_deployments(&mut self, reports: &[Reported]) -> Result<()> {
        let batch = Batch {
            columns: "home name uid report",
            sql: "UPDATE deployments SET report = batch.report, revision = $2, reported = $2, reported_at = $3 FROM batch
                  WHERE deployments.home = batch.home AND deployments.name = batch.name AND deployments.uid = batch.uid
                    AND deployments.report <> batch.report",
        };
        let cipher = self.cipher.clone();
        self.write_batch(batch, &[self.revision, now()], reports, |Reported { home, name, uid, report }| {
            (home, name, uid, cipher.encrypt(&DEPLOYMENT_REPORT, &[home, name], &Json(report).to_string()))
        })
        .await
    }

    /// What one box has said does not hold for the box that takes its place.
    pub(crate) async fn forget_reports(&mut self, home: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE deployments SET report = '', revision = $1, reported = $1 WHERE home = $2 AND report <> ''",
        );
        self.write(query.bind(self.revision).bind(home)).await
    }
}
