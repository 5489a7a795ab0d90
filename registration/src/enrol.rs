//! Decides whether an agent is let in, and as which Cluster.

use pinnace_crds::{
    Cluster, ClusterRegistration, ClusterRegistrationToken, Kind, ObjectMeta, RegistrationSpec,
    RegistrationStatus, StringMap, labels, names,
};
use pinnace_protocol::{Enrolled, Enrolment, Reason, Refusal};
use pinnace_store::{Result, Token, Transaction, View, now, show_time};

const MAX_CLIENT_ID: usize = 253;
const MAX_LABELS: usize = 100;

/// The store's failures are the outer error, and the caller's the inner one.
type Answer<T> = Result<std::result::Result<T, Refusal>>;

pub(crate) fn check(request: &Enrolment) -> std::result::Result<(), Refusal> {
    let refuse = |message: String| Err(Refusal::new(Reason::BadRequest, message));
    if !(1..=MAX_CLIENT_ID).contains(&request.client_id.len()) || request.client_id.contains(char::is_control)
    {
        return refuse(format!("the client ID must be 1 to {MAX_CLIENT_ID} bytes of printable text"));
    }
    if !request.credential.is_sound() {
        return refuse("the credential must be 32 to 256 printable ASCII characters".into());
    }
    if request.labels.len() > MAX_LABELS {
        return refuse(format!("a cluster may enrol with at most {MAX_LABELS} labels"));
    }
    labels::check(&request.labels).or_else(|error| refuse(error.to_string()))
}

/// What can be said without writing.
pub(crate) enum Standing {
    /// A repeat, which is answered as before even if the token has since gone.
    Enrolled(Enrolled),
    Invited(Token),
}

pub(crate) async fn standing(view: &mut View, request: &Enrolment) -> Answer<Standing> {
    if let Some(agent) = view.agent_with_credential(request.credential.digest()).await? {
        return Ok(Ok(Standing::Enrolled(Enrolled {
            namespace: agent.namespace,
            cluster: agent.cluster,
            warnings: Vec::new(),
        })));
    }
    let refuse = |reason, what: String| {
        Ok(Err(Refusal::new(
            reason,
            format!("the registration token {what}; make a new one with `pinnace token create NAME`"),
        )))
    };
    let unknown =
        || refuse(Reason::UnknownToken, "is unknown: it was deleted, or is another upstream's".into());
    let Some(token) = view.token(request.token.digest()).await? else { return unknown() };
    let expiry = match view.get(Kind::ClusterRegistrationToken, &token.namespace, &token.name).await? {
        _ if token.expired_at != 0 => Some(token.expired_at),
        Some(record) if record.uid == token.uid => {
            record.decode::<ClusterRegistrationToken>()?.expiry().map(|time| time.as_second())
        }
        _ => return unknown(),
    };
    match expiry.filter(|expiry| *expiry <= now()) {
        Some(expiry) => {
            refuse(Reason::ExpiredToken, format!("{} expired at {}", token.name, show_time(expiry)))
        }
        None => Ok(Ok(Standing::Invited(token))),
    }
}

/// What the store knows that bears on a request.
struct Facts {
    /// The Cluster with the request's client ID, and whether an agent holds it.
    claimed: Option<(String, bool)>,
    /// Whether the name that a new Cluster would get is in use.
    name_taken: bool,
    was_revoked: bool,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Create(String),
    Claim(String),
    Refuse { cluster: String, why: String },
}

fn decide(client_id: &str, facts: Facts) -> Verdict {
    let name = names::cluster(client_id);
    match facts {
        Facts { claimed: Some((cluster, false)), .. } => Verdict::Claim(cluster),
        Facts { claimed: Some((cluster, true)), .. } => {
            let why = format!(
                "the client ID {client_id} is enrolled as Cluster {cluster} with another credential; to \
                 hand that Cluster over, delete it and create it again with the same spec.clientID"
            );
            Verdict::Refuse { cluster, why }
        }
        Facts { was_revoked: true, .. } => {
            let why = format!(
                "this agent's Cluster was deleted; to let it back in, create a Cluster with spec.clientID {client_id}"
            );
            Verdict::Refuse { cluster: String::new(), why }
        }
        Facts { name_taken: true, .. } => {
            let why = format!(
                "Cluster {name} exists with another client ID; create a Cluster with spec.clientID {client_id}"
            );
            Verdict::Refuse { cluster: name, why }
        }
        _ => Verdict::Create(name),
    }
}

pub(crate) async fn enrol(transaction: &mut Transaction, request: &Enrolment) -> Answer<Enrolled> {
    let token = match standing(transaction, request).await? {
        Ok(Standing::Invited(token)) => token,
        Ok(Standing::Enrolled(enrolled)) => return Ok(Ok(enrolled)),
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (namespace, client_id, credential) =
        (&token.namespace, &request.client_id, request.credential.digest());
    let mut facts = Facts {
        claimed: None,
        name_taken: transaction.get(Kind::Cluster, namespace, &names::cluster(client_id)).await?.is_some(),
        was_revoked: transaction.is_revoked(credential).await?,
    };
    if let Some(cluster) = transaction.cluster_with_client_id(namespace, client_id).await? {
        let is_held = transaction.agent(&names::cluster_home(namespace, &cluster.name)).await?.is_some();
        facts.claimed = Some((cluster.name, is_held));
    }

    let mut warnings = Vec::new();
    let cluster = match decide(client_id, facts) {
        Verdict::Refuse { cluster, why } => {
            let status = RegistrationStatus {
                cluster_name: cluster,
                granted: Some(false),
                message: format!("not granted: {why}"),
            };
            record(transaction, &token, request, status.clone()).await?;
            return Ok(Err(Refusal::new(Reason::NotGranted, format!("enrolment is {}", status.message))));
        }
        Verdict::Claim(name) => {
            if !request.labels.is_empty() {
                warnings.push(format!("Cluster {name} was made beforehand, so it keeps its own labels"));
            }
            name
        }
        Verdict::Create(name) => {
            let (reserved, mut labels): (StringMap, StringMap) =
                request.labels.clone().into_iter().partition(|(key, _)| labels::is_reserved(key));
            warnings
                .extend(reserved.keys().map(|key| format!("the label {key} is reserved, so it was not set")));
            labels::name_cluster(&mut labels, &name);
            let mut cluster = Cluster {
                metadata: ObjectMeta {
                    name: name.clone(),
                    namespace: namespace.clone(),
                    labels,
                    ..ObjectMeta::default()
                },
                ..Cluster::default()
            };
            cluster.spec.client_id = client_id.clone();
            transaction.put_resource(&cluster).await?;
            name
        }
    };
    transaction.grant(namespace, &cluster, credential).await?;
    let status =
        RegistrationStatus { cluster_name: cluster.clone(), granted: Some(true), message: String::new() };
    record(transaction, &token, request, status).await?;
    tracing::info!(namespace, cluster, token = token.name, "enrolled a cluster");
    Ok(Ok(Enrolled { namespace: namespace.clone(), cluster, warnings }))
}

/// A client ID has at most two records, its grant and its last refusal, however often it asks.
async fn record(
    transaction: &mut Transaction,
    token: &Token,
    request: &Enrolment,
    status: RegistrationStatus,
) -> Result<()> {
    let granted = names::registration(&request.client_id);
    let refused = format!("{granted}-refused");
    let spec = RegistrationSpec {
        client_id: request.client_id.clone(),
        client_random: request.credential.digest().short(16),
        cluster_labels: request.labels.clone(),
    };
    let is_grant = status.granted == Some(true);
    for name in [&refused, &granted].into_iter().take(if is_grant { 2 } else { 1 }) {
        let Some(old) = transaction.get(Kind::ClusterRegistration, &token.namespace, name).await? else {
            continue;
        };
        if !is_grant
            && old.decode::<ClusterRegistration>().is_ok_and(|old| old.spec == spec && old.status == status)
        {
            return Ok(());
        }
        transaction.delete(&old).await?;
    }
    let metadata = ObjectMeta {
        name: if is_grant { granted } else { refused },
        namespace: token.namespace.clone(),
        labels: [(labels::REGISTRATION_TOKEN.into(), token.name.clone())].into(),
        ..ObjectMeta::default()
    };
    transaction.put_resource(&ClusterRegistration { metadata, spec, status }).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_alone_takes_over_no_cluster() {
        let decide = |claimed: Option<bool>, name_taken, was_revoked| {
            decide(
                "abc",
                Facts { claimed: claimed.map(|held| ("oslo".into(), held)), name_taken, was_revoked },
            )
        };
        assert_eq!(decide(None, false, false), Verdict::Create(names::cluster("abc")));
        assert_eq!(decide(Some(false), true, true), Verdict::Claim("oslo".into()));
        for verdict in
            [decide(Some(true), false, false), decide(None, true, false), decide(None, false, true)]
        {
            assert!(matches!(verdict, Verdict::Refuse { .. }), "{verdict:?}");
        }
    }
}
