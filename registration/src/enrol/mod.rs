//! Looks up what bears on an enrolment, and writes what follows from it.

mod decide;

use std::net::IpAddr;

use pinnace_crds::{
    Cluster, ClusterRegistrationToken, FixedLabels, Kind, RegistrationStatus, is_local, labels, names,
};
use pinnace_protocol::{Enrolled, Enrolment, Reason, Refusal};
use pinnace_store::{Actor, Agent, Applicant, Processes, Request, Result, Transaction, View, now};

use self::decide::{Bar, Facts, Invitation, TokenTerms};
use crate::Settings;

const MAX_LABELS: usize = 100;
/// With the bound on requests, this bounds the writes that a token without rights can cause.
const REFILE_SECONDS: u64 = 30;

/// The store's failures are the outer error, and the caller's the inner one.
type Answer<T> = Result<std::result::Result<T, Refusal>>;

pub(crate) struct Call {
    pub request: Enrolment,
    pub source: IpAddr,
    pub process: String,
    /// When this process loaded the store, unless it knows of a call by the former credential since.
    pub loaded_at: Option<i64>,
}

impl Call {
    fn actor(&self, name: String) -> Actor {
        Actor { name, source: self.source.to_string() }
    }
}

pub(crate) enum Plan {
    /// A repeat, which is answered as before even if the token has since gone.
    Repeat(Enrolled),
    Rotate(Box<Agent>),
    /// A rotation that the store has lost. The cluster is held, as after any loss of history.
    RotateAgain(Box<Agent>),
    Grant(Box<Applicant>, Vec<String>),
    File(Box<Request>, Box<RegistrationStatus>),
}

pub(crate) fn check(request: &Enrolment) -> std::result::Result<(), Refusal> {
    let refuse = |message: String| Err(Refusal::new(Reason::BadRequest, message));
    if let Err(rule) = pinnace_crds::names::check_client_id(&request.client_id) {
        return refuse(format!("the client ID {rule}"));
    }
    if !request.credential.is_sound() {
        return refuse("the credential must be 32 to 256 printable ASCII characters".into());
    }
    if request
        .fleet_cluster
        .iter()
        .flat_map(|fleet| [&fleet.namespace, &fleet.name])
        .any(|name| !names::is_dns_label(name))
    {
        return refuse("the namespace and the name of a Cluster from Fleet must be DNS labels".into());
    }
    if request.labels.len() > MAX_LABELS {
        return refuse(format!("a cluster may enrol with at most {MAX_LABELS} labels"));
    }
    labels::check(&request.labels).or_else(|error| refuse(error.to_string()))
}

fn enrolled(agent: Agent) -> Enrolled {
    Enrolled { namespace: agent.namespace, cluster: agent.cluster, warnings: Vec::new() }
}

fn not_granted(why: &str) -> Refusal {
    Refusal::new(Reason::NotGranted, format!("enrolment is {why}"))
}

/// It only reads, so a refusal that needs no write never gets as far as the writer's queue.
pub(crate) async fn plan(view: &mut View, call: &Call, settings: &Settings) -> Answer<Plan> {
    let request = &call.request;
    if let Some(agent) = view.agent_with_credential(request.credential.digest()).await? {
        return Ok(Ok(Plan::Repeat(enrolled(agent))));
    }
    let holder = match &request.former {
        Some(former) => view.agent_with_credential(former.digest()).await?,
        None => None,
    };
    if let Some(agent) = holder.as_ref().filter(|_| request.rotation) {
        return Ok(match agent.standing.is_rotating && agent.processes.current == call.process {
            true => Ok(Plan::Rotate(Box::new(agent.clone()))),
            false => Err(Refusal::new(
                Reason::NotOrdered,
                "this process has no order for a new credential, so the old one stays for now",
            )),
        });
    }
    let Some(invitation) = invitation(view, request, holder.as_ref()).await? else {
        return Ok(Err(Refusal::new(
            Reason::UnknownToken,
            "the registration token is unknown: it was deleted, or is another upstream's; make a new one with `pinnace token create NAME`",
        )));
    };
    let earlier = view.request_of(request.credential.digest()).await?;
    if let Some(denied) = earlier.as_ref().filter(|earlier| earlier.is_denied()) {
        return Ok(Err(not_granted(&format!("denied, as ClusterRegistration {}", denied.name))));
    }
    if let (Invitation::Clone(_), Some(holder), None) = (&invitation, holder, &earlier)
        && decide::has_lost_rotation(&holder, call.loaded_at)
    {
        return Ok(Ok(Plan::RotateAgain(holder.into())));
    }

    let (mut applicant, mut warnings) = invitation.applicant(request, call.source.to_string());
    let claimed = view.claimed(&applicant).await?.map(|(cluster, agent)| (cluster, agent.is_some()));

    let mut fixed = FixedLabels::default();
    if applicant.token.is_some() && (claimed.is_some() || !request.labels.is_empty()) {
        fixed = FixedLabels(view.fixed_labels(applicant.namespace()).await?);
    }
    for (key, value) in fixed.withheld(&applicant.cluster.metadata.labels, &applicant.fixed_labels) {
        applicant.cluster.metadata.labels.remove(&key);
        warnings
            .push(format!("only another token or an admin gives the label {key}={value}, so it was not set"));
    }
    let withheld = claimed
        .as_ref()
        .map(|(cluster, _)| fixed.withheld(&cluster.metadata.labels, &applicant.fixed_labels))
        .unwrap_or_default();

    let wished = &applicant.cluster.metadata.name;
    // A Cluster that has its client ID under another name was made for it, and one with an agent has moved in already.
    let is_known = claimed.as_ref().is_some_and(|(cluster, is_held)| {
        cluster.metadata.name != *wished || *is_held && cluster.spec.client_id == request.client_id
    });
    // A token for that namespace is all that it takes to ask for the Cluster `local`.
    let is_local = is_local(applicant.namespace(), applicant.client_id());
    let from_fleet = request.fleet_cluster.as_ref().filter(|_| applicant.by_name && !is_known && !is_local);
    applicant.by_name &= from_fleet.is_some() || is_local;
    let namespace = applicant.namespace();
    let facts = Facts {
        claimed,
        withheld,
        fleet_namespace: from_fleet.map(|fleet| fleet.namespace.clone()),
        name_taken: view.get(Kind::Cluster, namespace, wished).await?.is_some(),
    };
    let cluster = facts.claimed.as_ref().map_or(wished, |(cluster, _)| &cluster.metadata.name).clone();
    let Some(bar) = invitation.bar(&facts) else {
        if facts.claimed.is_some() && !request.labels.is_empty() {
            warnings = vec![format!("Cluster {cluster} was made beforehand, so it keeps its own labels")];
        }
        return Ok(Ok(Plan::Grant(applicant.into(), warnings)));
    };

    let home = names::cluster_home(namespace, &cluster);
    let terms = (
        applicant.credential,
        &home,
        applicant.client_id(),
        &applicant.cluster.metadata.labels,
        &applicant.token,
        bar.reason(),
    );
    let name = names::pending(&serde_json::to_string(&terms).unwrap_or_default());
    let why = bar.explain(&applicant, &cluster);
    if earlier.as_ref().is_some_and(|earlier| earlier.name == name) {
        return Ok(Err(awaits_approval(&name, &why)));
    }
    let expires_at = now().saturating_add_unsigned(settings.pending_ttl.as_secs());
    if let Some(fresh) =
        earlier.as_ref().filter(|earlier| earlier.expires_at.abs_diff(expires_at) < REFILE_SECONDS)
    {
        return Ok(Err(not_granted(&format!(
            "waiting, and its request {} is too new to change: {why}",
            fresh.name
        ))));
    }
    let sponsor = applicant.token.as_ref().map_or(&home, |(_, uid)| uid).clone();
    let has_a_place = earlier.is_some_and(|earlier| earlier.sponsor == sponsor);
    if !has_a_place && view.count_requests(&sponsor).await? >= settings.max_pending {
        return Ok(Err(not_granted(&format!(
            "waiting for room, since {} like requests are pending already: {why}",
            settings.max_pending
        ))));
    }
    let status = RegistrationStatus {
        cluster_name: cluster,
        reason: bar.reason().into(),
        message: why,
        ..Default::default()
    };
    let contests = if bar == Bar::Clone { home } else { String::new() };
    Ok(Ok(Plan::File(Request { name, sponsor, contests, expires_at, applicant }.into(), status.into())))
}

fn awaits_approval(name: &str, why: &str) -> Refusal {
    not_granted(&format!("waiting for `pinnace approve clusterregistration/{name}`: {why}"))
}

/// A credential that was once known counts before a token, so deleting the token strands nobody.
async fn invitation(
    view: &mut View,
    request: &Enrolment,
    holder: Option<&Agent>,
) -> Result<Option<Invitation>> {
    let mut known = view.once_held_by(request.credential.digest()).await?.map(Invitation::Return);
    if let (None, Some(former)) = (&known, &request.former) {
        known = match holder {
            Some(agent) => {
                let record = view.get(Kind::Cluster, &agent.namespace, &agent.cluster).await?;
                record.map(|record| record.decode()).transpose()?.map(Invitation::Clone)
            }
            None => view.once_held_by(former.digest()).await?.map(Invitation::Return),
        };
    }
    Ok(match (known, token_terms(view, request).await?) {
        // Someone has given the box a token for another namespace, in order to move it.
        (Some(Invitation::Return(last)), Some(token)) if token.namespace != last.metadata.namespace => {
            Some(Invitation::Token(token))
        }
        (None, Some(token)) => match retired_with(view, &token, &request.client_id).await? {
            Some(last) => Some(Invitation::Return(last)),
            None => Some(Invitation::Token(token)),
        },
        (known, _) => known,
    })
}

/// The deleted Cluster that had enrolled with this token and client ID. A retired box still carries both, so
/// losing its credential must not bring it back. A new token, or a Cluster made for it, does.
async fn retired_with(view: &mut View, token: &TokenTerms, client_id: &str) -> Result<Option<Cluster>> {
    let Some(last) = view.departed(&token.namespace, client_id).await? else { return Ok(None) };

    let has_same_token = last.metadata.annotations.get(labels::REGISTRATION_TOKEN) == Some(&token.name);
    let is_made_anew = view.cluster_with_client_id(&token.namespace, client_id).await?.is_some();
    Ok((has_same_token && !is_made_anew).then_some(last))
}

async fn token_terms(view: &mut View, request: &Enrolment) -> Result<Option<TokenTerms>> {
    let Some(token) = view.token(request.token.digest()).await? else { return Ok(None) };
    let (labels, bar) = match view.get(Kind::ClusterRegistrationToken, &token.namespace, &token.name).await? {
        _ if token.expired_at != 0 => (token.last_labels, Some(Bar::Expired(token.expired_at))),
        Some(record) if record.uid == token.uid => {
            let object: ClusterRegistrationToken = record.decode()?;
            let bar = match (object.expiry().map(|time| time.as_second()), object.spec.max_uses) {
                (Some(expiry), _) if expiry <= now() => Some(Bar::Expired(expiry)),
                (_, most @ 1..) if object.status.uses >= Some(most) => Some(Bar::UsedUp(most)),
                _ => object.spec.require_approval.then_some(Bar::ApprovalRequired),
            };
            (object.spec.cluster_labels, bar)
        }
        _ => return Ok(None),
    };
    Ok(Some(TokenTerms { namespace: token.namespace, name: token.name, uid: token.uid, labels, bar }))
}

pub(crate) async fn enrol(
    transaction: &mut Transaction,
    call: &Call,
    settings: &Settings,
) -> Answer<Enrolled> {
    Ok(match plan(transaction, call, settings).await? {
        Err(refusal) => Err(refusal),
        Ok(Plan::Repeat(enrolled)) => Ok(enrolled),
        Ok(Plan::Rotate(agent)) => {
            // Its clones had the old credential, and can only ask from now on.
            let processes = Processes { clones: Vec::new(), ..agent.processes.clone() };
            transaction.mark_present(&agent.home, &processes).await?;
            Ok(rotate(transaction, call, *agent, "").await?)
        }
        Ok(Plan::RotateAgain(agent)) => {
            transaction.mark_ahead(&agent.home, &agent.ahead).await?;
            let remark = ", which a restore had lost; it is held until `pinnace approve clusters --all`";
            Ok(rotate(transaction, call, *agent, remark).await?)
        }
        Ok(Plan::Grant(applicant, warnings)) => {
            let cluster = transaction.grant(&applicant, &call.process).await?;
            let (namespace, token) = (applicant.namespace(), applicant.token.as_ref().map(|(name, _)| name));
            let actor = call.actor(format!("token:{}", token.map_or("", String::as_str)));
            let detail = [&[applicant.to_string()], warnings.as_slice()].concat().join("; ");
            transaction.audit(actor.did("enrol", Kind::Cluster.name(), (namespace, &cluster), detail));
            tracing::info!(namespace, cluster, token, source = applicant.source, "enrolled a cluster");
            Ok(Enrolled { namespace: namespace.into(), cluster, warnings })
        }
        Ok(Plan::File(request, mut status)) => {
            let refusal = awaits_approval(&request.name, &status.message);
            tracing::info!(
                namespace = request.applicant.namespace(),
                source = request.applicant.source,
                "{refusal}"
            );
            status.message.insert_str(0, "waiting for approval: ");
            transaction.file_request(&request, *status).await?;
            Err(refusal)
        }
    })
}

/// `remark` ends the audit entry.
async fn rotate(transaction: &mut Transaction, call: &Call, agent: Agent, remark: &str) -> Result<Enrolled> {
    let credential = call.request.credential.digest();
    transaction.rotate(&agent, credential).await?;

    let actor = call.actor(format!("cluster:{}", agent.cluster));
    let detail = format!("to the credential {}{remark}", credential.fingerprint());
    transaction.audit(actor.did("rotate", Kind::Cluster.name(), (&agent.namespace, &agent.cluster), detail));
    tracing::info!(namespace = agent.namespace, cluster = agent.cluster, "rotated a credential{remark}");

    Ok(enrolled(agent))
}
