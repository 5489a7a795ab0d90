//! Carries revocations from the database that a restore replaces into the restored one.
//!
//! All that this needs of the replaced database is in clear text, so it works when that one's key is lost.
//! That database may also be an unrelated one, such as a fresh install's. So absence from it means something only
//! if its history includes the backup.

use std::collections::{HashMap, HashSet};

use pinnace_crds::{Digest, Kind};
use sqlx::{AnyConnection, Connection};

use super::{Destination, bad};
use crate::{
    Actor, Agent, History, KeyFile, NamedCredential, Result, Store, Transaction, credentials, migrations,
    parse, sqlite,
};

/// The first format that has named credentials, and the first that has the table `revocations`.
const OLDEST_FORMAT: i64 = 6;
const FORMAT_WITH_REVOCATIONS: i64 = 7;

/// Who may and may not come in, according to the replaced database.
pub struct Replaced {
    history: History,
    revocations: HashSet<String>,
    credentials: Vec<NamedCredential>,
    /// The UID of each registration token, by its digest.
    tokens: HashMap<String, String>,
    /// Agents' credentials that have ended, each with its namespace and client ID.
    revoked: HashMap<String, (String, String)>,
    /// By home.
    agents: HashMap<String, Holder>,
    /// The credentials of requests that were denied.
    denied: Vec<String>,
}

/// The agent that holds a Cluster.
struct Holder {
    credential: String,
    processes: String,
    namespace: String,
    client_id: String,
    cluster_uid: String,
}

/// What a restore has not brought back.
#[derive(Debug, Default)]
pub struct KeptOut {
    /// Whether the replaced database went on from the backup, and so knew of all that was revoked since.
    pub is_complete: bool,
    /// Such as `the credential ann`.
    pub revoked: Vec<String>,
    /// How many agents keep the credential that they have had since the backup.
    pub rotated: usize,
    /// The named credentials that are newer than the backup, and stay.
    pub kept: Vec<String>,
}

impl KeptOut {
    /// What two replaced databases have kept out together.
    pub fn and(mut self, other: Self) -> Self {
        self.is_complete |= other.is_complete;
        self.revoked.extend(other.revoked);
        self.rotated += other.rotated;
        self.kept.extend(other.kept);
        self
    }
}

impl Replaced {
    /// Changes nothing in it.
    pub async fn read(location: Destination<'_>) -> Result<Self> {
        let mut connection = match location {
            Destination::File(path) => sqlite::connect_read_only(path).await?,
            Destination::Server(url) => url.connect().await?,
        };
        let read = async {
            let mut view = connection.begin_with(location.dialect().begin_reading()).await?;
            Self::read_from(&mut view).await
        };
        let outcome = read.await;
        let _ = connection.close().await;
        outcome
    }

    async fn read_from(connection: &mut AnyConnection) -> Result<Self> {
        let format = migrations::format(connection).await?;
        if format < OLDEST_FORMAT {
            return Err(bad(format!("it has the old format {format}")));
        }

        let end = sqlx::query_scalar("SELECT revision FROM counter").fetch_one(&mut *connection).await?;
        let timelines =
            sqlx::query_as("SELECT revision, id FROM timelines").fetch_all(&mut *connection).await?;

        let mut revocations = Vec::new();
        if format >= FORMAT_WITH_REVOCATIONS {
            revocations =
                sqlx::query_scalar("SELECT token FROM revocations").fetch_all(&mut *connection).await?;
        }
        let credentials = credentials::read_all(connection).await?;
        let tokens = sqlx::query_as("SELECT token, uid FROM tokens").fetch_all(&mut *connection).await?;

        let revoked = sqlx::query_as("SELECT credential, namespace, client_id FROM revoked");
        let revoked: Vec<(String, String, String)> = revoked.fetch_all(&mut *connection).await?;
        let denied = sqlx::query_scalar("SELECT credential FROM requests WHERE expires_at = 0");
        let denied = denied.fetch_all(&mut *connection).await?;

        let holders = sqlx::query_as(
            "SELECT home, credential, processes, agents.namespace, alias, uid FROM agents JOIN objects
             ON kind = 'Cluster' AND objects.namespace = agents.namespace AND name = cluster",
        );
        let mut agents = HashMap::new();
        for (home, credential, processes, namespace, client_id, cluster_uid) in
            holders.fetch_all(&mut *connection).await?
        {
            agents.insert(home, Holder { credential, processes, namespace, client_id, cluster_uid });
        }

        Ok(Self {
            history: History::new(timelines, end, 0),
            revocations: revocations.into_iter().collect(),
            credentials,
            tokens: tokens.into_iter().collect(),
            revoked: revoked
                .into_iter()
                .map(|(credential, namespace, id)| (credential, (namespace, id)))
                .collect(),
            agents,
            denied,
        })
    }

    /// One transaction on a database that was just restored, and that nothing serves yet.
    pub async fn carry_over(&self, restored: Destination<'_>, key: Option<&KeyFile>) -> Result<KeptOut> {
        // The program before this one may have restored it.
        let mut connection = restored.connect().await?;
        let updated = migrations::update(&mut connection, restored.dialect()).await;
        let _ = connection.close().await;
        updated?;

        let store = Store::visit(restored, key).await?;
        let outcome = self.write(&store).await;
        store.close().await;
        outcome
    }

    async fn write(&self, store: &Store) -> Result<KeptOut> {
        let history = store.view().await?.history_since(0).await?;
        let mut kept_out = KeptOut { is_complete: self.history.includes(&history), ..KeptOut::default() };
        if history.includes(&self.history) {
            // The backup is no older, so it knows better.
            return Ok(KeptOut { is_complete: self.history.end() == history.end(), ..kept_out });
        }

        let mut transaction = store.begin().await?;
        let had_first_token = transaction.first_token().await?.is_some();
        transaction.note_revoked(&Vec::from_iter(self.revocations.iter().cloned())).await?;
        if had_first_token && transaction.first_token().await?.is_none() {
            kept_out.revoked.push("the first admin token".into());
        }

        self.revoke_credentials(&mut transaction, &mut kept_out).await?;
        self.revoke_tokens(&mut transaction, &mut kept_out).await?;
        self.revoke_agents(&mut transaction, &mut kept_out).await?;
        self.deny_requests(&mut transaction, &mut kept_out).await?;

        let actor = Actor { name: super::restore::ACTOR.into(), ..Actor::default() };
        for what in &kept_out.revoked {
            transaction.audit(actor.did("revoke", "Upstream", ("", ""), format!("{what} stays revoked")));
        }
        transaction.commit().await?;
        Ok(kept_out)
    }

    async fn revoke_credentials(&self, transaction: &mut Transaction, kept_out: &mut KeptOut) -> Result<()> {
        for credential in transaction.credentials().await? {
            let current = self.credentials.iter().find(|current| current.name == credential.name);
            let is_gone = current.is_none_or(|current| current.token != credential.token);
            if !(self.revocations.contains(&credential.token.to_string()) || kept_out.is_complete && is_gone)
            {
                continue;
            }

            transaction.delete_credential(&credential.name).await?;
            kept_out.revoked.push(format!("the credential {}", credential.name));
            // It was renewed, and its holder has only the new token.
            if let Some(current) = current {
                transaction.put_credential(current).await?;
                kept_out.kept.push(current.name.clone());
            }
        }

        // Those who revoked all of the backup's admins must not be locked out by that.
        if !kept_out.revoked.is_empty() && !transaction.has_owner().await? {
            for owner in self.credentials.iter().filter(|credential| credential.is_live_owner()) {
                transaction.put_credential(owner).await?;
                kept_out.kept.push(owner.name.clone());
            }
        }
        Ok(())
    }

    async fn revoke_tokens(&self, transaction: &mut Transaction, kept_out: &mut KeptOut) -> Result<()> {
        let query = sqlx::query_as("SELECT token, namespace, name, uid FROM tokens ORDER BY namespace, name");
        let tokens: Vec<(String, String, String, String)> = query.fetch_all(transaction.connection()).await?;

        for (digest, namespace, name, uid) in tokens {
            let is_gone = !self.tokens.contains_key(&digest);
            if !(self.revocations.contains(&digest) || kept_out.is_complete && is_gone) {
                continue;
            }

            transaction.write(sqlx::query("DELETE FROM tokens WHERE token = $1").bind(&digest)).await?;
            transaction.note_revoked(&[digest]).await?;
            transaction.withdraw_sponsored(&uid).await?;
            kept_out.revoked.push(format!("the token {namespace}/{name}"));

            // One that has only had its value replaced stays, and gets another.
            let was_deleted = !self.tokens.values().any(|current| *current == uid);
            let record = transaction.get(Kind::ClusterRegistrationToken, &namespace, &name).await?;
            if let Some(record) = record.filter(|record| was_deleted && record.uid == uid) {
                transaction.delete(&record).await?;
            }
        }
        Ok(())
    }

    async fn revoke_agents(&self, transaction: &mut Transaction, kept_out: &mut KeptOut) -> Result<()> {
        for agent in transaction.agents_after("", i64::MAX).await? {
            if let Some((_, client_id)) = self.revoked.get(&agent.credential.to_string()) {
                self.revoke_agent(transaction, &agent, client_id, kept_out).await?;
            }
        }

        // A box that enrolled after the backup and was then cut off must not enrol again by its token.
        // One that was only rotated must, if the backup has no Cluster for it.
        let enrolled: HashSet<_> = self.agents.values().map(|it| (&it.namespace, &it.client_id)).collect();
        for (credential, (namespace, client_id)) in &self.revoked {
            if !enrolled.contains(&(namespace, client_id))
                || transaction.cluster_with_client_id(namespace, client_id).await?.is_some()
            {
                transaction.put_revoked(credential, namespace, client_id).await?;
            }
        }
        Ok(())
    }

    /// The Cluster goes to the box that held it last. If there is none, it is deleted again.
    async fn revoke_agent(
        &self,
        transaction: &mut Transaction,
        agent: &Agent,
        client_id: &str,
        kept_out: &mut KeptOut,
    ) -> Result<()> {
        let Some(cluster) = transaction.get(Kind::Cluster, &agent.namespace, &agent.cluster).await? else {
            return Ok(());
        };
        let holder = self.agents.get(&*agent.home);
        if let Some(holder) = holder.filter(|it| it.cluster_uid == cluster.uid || it.client_id == client_id) {
            let credential: Digest = parse(&holder.credential)?;
            if transaction.agent_with_credential(credential).await?.is_none() {
                transaction.rotate(agent, credential).await?;
                let query = sqlx::query("UPDATE agents SET processes = $1 WHERE home = $2");
                transaction.write(query.bind(&holder.processes).bind(&*agent.home)).await?;
                transaction.withdraw_request(credential).await?;
                kept_out.rotated += 1;
                return Ok(());
            }
        }

        transaction.delete(&cluster).await?;
        kept_out.revoked.push(format!("the Cluster {}/{}", agent.namespace, agent.cluster));
        Ok(())
    }

    async fn deny_requests(&self, transaction: &mut Transaction, kept_out: &mut KeptOut) -> Result<()> {
        for credential in &self.denied {
            let request = transaction.request_of(parse(credential)?).await?;
            if let Some(request) = request.filter(|request| !request.is_denied()) {
                transaction.deny_request(&request).await?;
                kept_out.revoked.push(format!(
                    "the request {}/{}",
                    request.applicant.namespace(),
                    request.name
                ));
            }
        }
        Ok(())
    }
}
