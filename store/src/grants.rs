//! Gives Clusters to the holders of credentials, and takes them away. Enrolment and approval both end here.

use pinnace_crds::{
    Cluster, ClusterRegistration, DEFAULT_GROUP, Digest, Kind, LOCAL_CLUSTER, LOCAL_NAMESPACE, ObjectMeta,
    RegistrationSpec, RegistrationStatus, StringMap, is_local, labels, names,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::departed::bare_cluster;
use crate::{Agent, Processes, Result, Transaction, View, agents, now, to_json};

/// Someone who asks for a Cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applicant {
    pub credential: Digest,
    /// What to create unless a Cluster of its namespace has its client ID.
    pub cluster: Cluster,
    /// What its token puts on a Cluster that was made beforehand.
    pub fixed_labels: StringMap,
    /// The name and the UID of its token, if it came by one.
    pub token: Option<(String, String)>,
    pub source: String,
    /// It comes from Fleet or is `local`, and asks for the Cluster of that name, whichever client ID that has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_name: bool,
}

impl Applicant {
    pub fn namespace(&self) -> &str {
        &self.cluster.metadata.namespace
    }

    pub fn client_id(&self) -> &str {
        &self.cluster.spec.client_id
    }

    /// `cluster` is the one that it gets. The record has its labels, so that a selector picks by what is granted.
    pub(crate) fn record(
        &self,
        name: String,
        cluster: &Cluster,
        status: RegistrationStatus,
    ) -> ClusterRegistration {
        let mut own = cluster.metadata.labels.clone();
        own.retain(|key, _| !labels::is_reserved(key) && key != labels::REASON);
        let spec = RegistrationSpec {
            client_id: self.client_id().into(),
            client_random: self.credential.fingerprint(),
            cluster_labels: own.clone(),
        };
        let token = match status.granted {
            Some(true) => cluster
                .metadata
                .annotations
                .get(labels::REGISTRATION_TOKEN)
                .filter(|name| labels::check_value(name).is_ok()),
            _ => self.token.as_ref().map(|(name, _)| name),
        };
        own.extend(token.map(|name| (labels::REGISTRATION_TOKEN.into(), name.clone())));
        own.extend((!status.reason.is_empty()).then(|| (labels::REASON.into(), status.reason.clone())));
        ClusterRegistration {
            metadata: ObjectMeta {
                name,
                namespace: self.namespace().into(),
                labels: own,
                ..ObjectMeta::default()
            },
            spec,
            status: RegistrationStatus {
                source_address: self.source.clone(),
                credential_fingerprint: self.credential.fingerprint(),
                ..status
            },
        }
    }
}

impl std::fmt::Display for Applicant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "client ID {:?} at {}, with the credential {}",
            self.client_id(),
            self.source,
            self.credential.fingerprint()
        )
    }
}

impl View {
    /// The Cluster that an applicant asks for, and the agent that holds it.
    pub async fn claimed(&mut self, applicant: &Applicant) -> Result<Option<(Cluster, Option<Agent>)>> {
        let namespace = applicant.namespace();
        let mut record = self.cluster_with_client_id(namespace, applicant.client_id()).await?;
        if record.is_none() && applicant.by_name {
            record = self.get(Kind::Cluster, namespace, &applicant.cluster.metadata.name).await?;
        }
        let Some(record) = record else { return Ok(None) };
        Ok(Some((record.decode()?, self.agent(&names::cluster_home(namespace, &record.name)).await?)))
    }

    /// The Cluster that a credential once held: as it is now, or as it was when it was deleted.
    pub async fn once_held_by(&mut self, credential: Digest) -> Result<Option<Cluster>> {
        let query = sqlx::query_as("SELECT namespace, client_id FROM revoked WHERE credential = $1");
        let row: Option<(String, String)> =
            query.bind(credential.to_string()).fetch_optional(self.connection()).await?;
        let Some((namespace, client_id)) = row else { return Ok(None) };
        if let Some(record) = self.cluster_with_client_id(&namespace, &client_id).await? {
            return record.decode().map(Some);
        }
        // A row from before format 3 does not say whose it was.
        if namespace.is_empty() {
            return Ok(None);
        }
        // One that is forgotten comes back bare, so that its box still needs approval.
        let last = self.departed(&namespace, &client_id).await?;
        Ok(Some(last.unwrap_or_else(|| bare_cluster(&namespace, &client_id))))
    }
}

impl Transaction {
    /// Gives the applicant the Cluster that it asks for, in place of any agent that holds it, or else
    /// a new one, whose name must be free. Returns that name.
    pub async fn grant(&mut self, applicant: &Applicant, process: &str) -> Result<String> {
        let (namespace, client_id) = (applicant.namespace(), applicant.client_id());
        let (mut cluster, holder) =
            self.claimed(applicant).await?.unwrap_or_else(|| (applicant.cluster.clone(), None));
        let (name, before) = (cluster.metadata.name.clone(), cluster.clone());
        let former_id = std::mem::replace(&mut cluster.spec.client_id, client_id.into());
        if former_id != client_id {
            self.delete_named(Kind::ClusterRegistration, namespace, &names::registration(&former_id)).await?;
        }
        match holder {
            Some(holder) => {
                self.revoke(&holder, client_id).await?;
                self.forget_reports(&holder.home).await?;
            }
            None => {
                for (key, value) in &applicant.fixed_labels {
                    cluster.metadata.labels.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
        }
        labels::name_cluster(&mut cluster.metadata.labels, &name);
        if is_local(namespace, client_id) {
            self.furnish_local(&mut cluster).await?;
        }
        // So that it can be traced to its token also after a return or a cloning, which need none.
        let token = applicant.token.iter().map(|(name, _)| (labels::REGISTRATION_TOKEN.into(), name.clone()));
        cluster.metadata.annotations.extend(token);
        if cluster.metadata.uid.is_empty() || cluster != before {
            self.put_resource(&cluster).await?;
        }

        let credential = applicant.credential.to_string();
        let query = sqlx::query(
            "INSERT INTO agents (home, namespace, cluster, credential, revision, enrolled, last_seen, issued_at, processes)
             VALUES ($1, $2, $3, $4, $5, $5, $6, $6, $7)",
        );
        let query = query.bind(names::cluster_home(namespace, &name)).bind(namespace).bind(&name);
        let processes = to_json(&Processes { current: process.into(), ..Processes::default() })?;
        self.write(query.bind(&credential).bind(self.revision).bind(now()).bind(processes)).await?;
        self.write(sqlx::query("DELETE FROM revoked WHERE credential = $1").bind(&credential)).await?;
        let query = sqlx::query("DELETE FROM departed WHERE namespace = $1 AND client_id = $2");
        self.write(query.bind(namespace).bind(client_id)).await?;
        self.withdraw_request(applicant.credential).await?;
        if let Some((token, uid)) = &applicant.token {
            self.count_use(namespace, token, uid).await?;
            self.keep_fixed_labels(namespace, &applicant.fixed_labels).await?;
        }

        let grant = names::registration(client_id);
        self.delete_named(Kind::ClusterRegistration, namespace, &grant).await?;
        let status =
            RegistrationStatus { cluster_name: name.clone(), granted: Some(true), ..Default::default() };
        self.put_resource(&applicant.record(grant, &cluster, status)).await?;
        Ok(name)
    }

    /// Fleet's label, and the group that a GitRepo without targets goes to.
    async fn furnish_local(&mut self, cluster: &mut Cluster) -> Result<()> {
        cluster.metadata.labels.entry("name".into()).or_insert(LOCAL_CLUSTER.into());
        if self.get(Kind::ClusterGroup, LOCAL_NAMESPACE, DEFAULT_GROUP).await?.is_none() {
            let (metadata, selector) = (
                json!({"namespace": LOCAL_NAMESPACE, "name": DEFAULT_GROUP}),
                json!({"matchLabels": {"name": LOCAL_CLUSTER}}),
            );
            self.put(Kind::ClusterGroup, json!({"metadata": metadata, "spec": {"selector": selector}}))
                .await?;
        }
        Ok(())
    }

    /// Puts a new credential in the place of an agent's own. Nothing else about it changes.
    pub async fn rotate(&mut self, agent: &Agent, credential: Digest) -> Result<()> {
        if let Some(record) = self.get(Kind::Cluster, &agent.namespace, &agent.cluster).await? {
            self.retire(agent, &record.decode::<Cluster>()?.spec.client_id).await?;
        }
        let query = sqlx::query(
            "UPDATE agents SET credential = $1, issued_at = $2, rotating = 0, revision = $3, enrolled = $3 WHERE home = $4",
        );
        self.write(query.bind(credential.to_string()).bind(now()).bind(self.revision).bind(&*agent.home))
            .await
    }

    /// What follows from the deletion of a Cluster.
    pub(crate) async fn dismiss(&mut self, cluster: Cluster) -> Result<()> {
        let last = cluster.declared();
        let (namespace, client_id) = (&last.metadata.namespace, &last.spec.client_id);
        self.delete_named(Kind::ClusterRegistration, namespace, &names::registration(client_id)).await?;
        let Some(agent) = self.agent(&names::cluster_home(namespace, &last.metadata.name)).await? else {
            return Ok(());
        };
        self.revoke(&agent, client_id).await?;
        self.put_departed(&last).await
    }

    async fn revoke(&mut self, agent: &Agent, client_id: &str) -> Result<()> {
        self.retire(agent, client_id).await?;
        self.write(sqlx::query("DELETE FROM agents WHERE home = $1").bind(&*agent.home)).await?;
        self.bury(agents::TOMBSTONE, std::slice::from_ref(&agent.home)).await
    }

    pub(crate) async fn put_revoked(
        &mut self,
        credential: &str,
        namespace: &str,
        client_id: &str,
    ) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO revoked (credential, namespace, client_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        self.write(query.bind(credential).bind(namespace).bind(client_id)).await
    }

    /// From now on the credential can only ask, and so its clones contest nothing.
    async fn retire(&mut self, agent: &Agent, client_id: &str) -> Result<()> {
        self.put_revoked(&agent.credential.to_string(), &agent.namespace, client_id).await?;
        self.write(sqlx::query("UPDATE requests SET contests = '' WHERE contests = $1").bind(&*agent.home))
            .await?;
        self.recount_contests(&agent.home).await
    }
}
