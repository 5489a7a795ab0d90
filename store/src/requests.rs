//! Requests that wait for approval. Each shows as a ClusterRegistration, but only the row counts.

use pinnace_crds::{ClusterRegistration, Digest, Kind, RegistrationStatus};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, Row};

use crate::encryption::Cipher;
use crate::encryption::columns::REQUEST_APPLICANT;
use crate::{Applicant, Result, Transaction, View, from_json, or_log, show_time, to_json};

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(concat!("SELECT name, sponsor, contests, expires_at, applicant FROM requests ", $rest))
    };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub name: String,
    /// The token or the Cluster whose allowance of requests it counts against.
    pub sponsor: String,
    /// The home of the Cluster that it is a clone of, if any.
    pub contests: String,
    /// Zero once it is denied.
    pub expires_at: i64,
    pub applicant: Applicant,
}

impl Request {
    fn from_row(cipher: &Cipher, row: AnyRow) -> Result<Self> {
        let applicant = cipher.decrypt(&REQUEST_APPLICANT, &[row.try_get(0)?], row.try_get(4)?)?;
        Ok(Self {
            name: row.try_get(0)?,
            sponsor: row.try_get(1)?,
            contests: row.try_get(2)?,
            expires_at: row.try_get(3)?,
            applicant: from_json(&applicant, "request")?,
        })
    }

    pub fn is_denied(&self) -> bool {
        self.expires_at == 0
    }
}

impl View {
    pub async fn request_of(&mut self, credential: Digest) -> Result<Option<Request>> {
        let query = select!("WHERE credential = $1").bind(credential.to_string());
        let row = query.fetch_optional(self.connection()).await?;
        row.map(|row| Request::from_row(&self.cipher, row)).transpose()
    }

    /// A damaged one is left out, so nothing approves it.
    pub async fn requests(&mut self, namespace: &str) -> Result<Vec<Request>> {
        let query = select!("WHERE namespace = $1 ORDER BY name").bind(namespace);
        let rows = query.fetch_all(self.connection()).await?;
        Ok(rows.into_iter().filter_map(|row| or_log(Request::from_row(&self.cipher, row))).collect())
    }

    /// How many wait in each namespace that has any.
    pub async fn waiting_requests(&mut self) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as(
            "SELECT namespace, COUNT(*) FROM requests WHERE expires_at <> 0 GROUP BY namespace",
        );
        Ok(query.fetch_all(self.connection()).await?)
    }

    pub async fn has_expired_requests(&mut self, now: i64) -> Result<bool> {
        let query = select!("WHERE expires_at BETWEEN 1 AND $1 LIMIT 1").bind(now);
        Ok(query.fetch_optional(self.connection()).await?.is_some())
    }

    /// Denied ones do not count: only an operator makes those, and they never expire.
    pub async fn count_requests(&mut self, sponsor: &str) -> Result<i64> {
        let query =
            sqlx::query_scalar("SELECT COUNT(*) FROM requests WHERE sponsor = $1 AND expires_at <> 0")
                .bind(sponsor);
        Ok(query.fetch_one(self.connection()).await?)
    }
}

impl Transaction {
    /// It takes the place of the credential's earlier request.
    pub async fn file_request(&mut self, request: &Request, status: RegistrationStatus) -> Result<()> {
        let Request { name, sponsor, contests, expires_at, applicant } = request;
        self.withdraw_request(applicant.credential).await?;
        self.delete_named(Kind::ClusterRegistration, applicant.namespace(), name).await?;
        let query = sqlx::query("INSERT INTO requests VALUES ($1, $2, $3, $4, $5, $6, $7)");
        let query = query.bind(applicant.credential.to_string()).bind(applicant.namespace()).bind(name);
        let stored = self.cipher.encrypt(&REQUEST_APPLICANT, &[name], &to_json(applicant)?);
        self.write(query.bind(sponsor).bind(contests).bind(*expires_at).bind(stored)).await?;
        self.recount_contests(contests).await?;
        let status = RegistrationStatus { granted: Some(false), expires: show_time(*expires_at), ..status };
        let claimed = self.claimed(applicant).await?;
        let cluster = claimed.as_ref().map_or(&applicant.cluster, |(cluster, _)| cluster);
        self.put_resource(&applicant.record(name.clone(), cluster, status)).await.map(drop)
    }

    /// The request stays, so that its agent cannot make it again, and contests nothing.
    pub async fn deny_request(&mut self, request: &Request) -> Result<()> {
        let record =
            self.get(Kind::ClusterRegistration, request.applicant.namespace(), &request.name).await?;
        let shown: ClusterRegistration =
            record.map(|record| record.decode()).transpose()?.unwrap_or_default();
        let status = RegistrationStatus {
            reason: "Denied".into(),
            message: "denied: only an approval by name lets it in".into(),
            ..shown.status
        };
        self.file_request(&Request { contests: String::new(), expires_at: 0, ..request.clone() }, status)
            .await
    }

    pub async fn expire_requests(&mut self, now: i64) -> Result<()> {
        let query = sqlx::query("SELECT namespace, name FROM requests WHERE expires_at BETWEEN 1 AND $1");
        self.withdraw(query.bind(now)).await
    }

    pub(crate) async fn withdraw_request(&mut self, credential: Digest) -> Result<()> {
        let query = sqlx::query("SELECT namespace, name FROM requests WHERE credential = $1");
        self.withdraw(query.bind(credential.to_string())).await
    }

    pub(crate) async fn withdraw_sponsored(&mut self, sponsor: &str) -> Result<()> {
        self.withdraw(sqlx::query("SELECT namespace, name FROM requests WHERE sponsor = $1").bind(sponsor))
            .await
    }

    /// The query gives the namespace and the name of each request.
    async fn withdraw(&mut self, query: Query<'_, Any, AnyArguments>) -> Result<()> {
        let found: Vec<(String, String)> =
            self.read(query, |row| Ok((row.try_get(0)?, row.try_get(1)?))).await?;
        for (namespace, name) in found {
            self.delete_named(Kind::ClusterRegistration, &namespace, &name).await?;
        }
        Ok(())
    }

    /// What follows from the deletion of a ClusterRegistration.
    pub(crate) async fn forget_request(&mut self, namespace: &str, name: &str) -> Result<()> {
        let query =
            sqlx::query_scalar("DELETE FROM requests WHERE namespace = $1 AND name = $2 RETURNING contests");
        let contests: Vec<String> = query.bind(namespace).bind(name).fetch_all(self.connection()).await?;
        self.recount_contests(&contests.concat()).await
    }

    /// A Cluster is contested exactly while a request says so.
    pub(crate) async fn recount_contests(&mut self, home: &str) -> Result<()> {
        if home.is_empty() {
            return Ok(());
        }
        let query = sqlx::query("SELECT 1 FROM requests WHERE contests = $1 LIMIT 1").bind(home);
        let contested = i64::from(query.fetch_optional(self.connection()).await?.is_some());
        let query = sqlx::query(
            "UPDATE agents SET contested = $1, revision = $2, enrolled = $2 WHERE home = $3 AND contested <> $1",
        );
        self.write(query.bind(contested).bind(self.revision).bind(home)).await
    }
}
