//! What `pinnace approve` and `pinnace deny` call.

use std::collections::{HashMap, HashSet};

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use pinnace_crds::{FixedLabels, Kind, labels, names};
use pinnace_store::{Actor, Applicant, Request, Transaction};
use serde_json::Value;

use crate::Service;
use crate::access::Admin;
use crate::error::Result;
use crate::selection::{Outcome, Selection};

const KIND: Kind = Kind::ClusterRegistration;

/// The selected requests, and an outcome for each that is left out. A bulk passes over the denied ones, and
/// leaves those that come by the same earlier credential as a denied one.
async fn select(
    transaction: &mut Transaction,
    selection: &Selection,
    namespace: &str,
) -> Result<(Vec<Request>, Vec<Outcome>)> {
    let (mut requests, mut outcomes) = (Vec::new(), Vec::new());
    let all = transaction.requests(namespace).await?;
    let denied = all.iter().filter(|request| request.is_denied() && request.applicant.token.is_none());
    let suspect: HashSet<_> = denied.map(|request| request.sponsor.clone()).collect();
    let mut all: HashMap<_, _> = all.into_iter().map(|request| (request.name.clone(), request)).collect();
    for record in selection.find(transaction, KIND, namespace).await? {
        let mut leave = |why: &str| outcomes.push(Outcome::of(&record.name, Err(why.into())));
        match (all.remove(&record.name), selection.is_bulk()) {
            (Some(request), true) if request.is_denied() => {}
            (Some(request), true) if suspect.contains(&request.sponsor) => {
                leave("a request for its Cluster was denied; decide on it by name")
            }
            (Some(request), _) => requests.push(request),
            (None, true) => {}
            (None, false) => leave("it is not waiting for anything"),
        }
    }
    Ok((requests, outcomes))
}

pub(crate) async fn approve(
    State(service): State<Service>,
    Admin(actor): Admin,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let selection = Selection::read(&headers, body).await?;
    let mut transaction = service.store.begin().await?;
    let (mut requests, mut outcomes) = select(&mut transaction, &selection, &namespace).await?;

    // A token may have come to fix a label since its request was made.
    let fixed = FixedLabels(transaction.fixed_labels(&namespace).await?);
    for Request { applicant, .. } in requests.iter_mut().filter(|request| request.applicant.token.is_some()) {
        let labels = &mut applicant.cluster.metadata.labels;
        let withheld = fixed.withheld(labels, &applicant.fixed_labels);
        labels.retain(|key, _| !withheld.contains_key(key));
    }

    let mut askers = HashMap::<_, usize>::new();
    requests
        .iter()
        .flat_map(|request| wishes(&request.applicant))
        .for_each(|wish| *askers.entry(wish).or_default() += 1);
    for request in &requests {
        let claimed = transaction.claimed(&request.applicant).await?;
        let wanted = match &claimed {
            None => Wanted::Absent,
            Some((_, None)) => Wanted::Vacant,
            Some((_, Some(agent))) if agent.standing.is_offline => Wanted::Offline,
            Some(_) => Wanted::Online,
        };
        let name_taken = transaction
            .get(Kind::Cluster, &namespace, &request.applicant.cluster.metadata.name)
            .await?
            .is_some();
        let situation = Situation {
            is_bulk: selection.is_bulk(),
            as_new: selection.as_new,
            has_rivals: wishes(&request.applicant).any(|wish| askers.get(&wish) > Some(&1)),
            by_name: request.applicant.by_name,
            wanted,
            proof: Proof::of(request),
            breaks_a_label: claimed.as_ref().is_some_and(|(cluster, _)| {
                let own = &request.applicant.fixed_labels;
                labels::contradicted(own, &cluster.metadata.labels).is_some()
                    || !fixed.withheld(&cluster.metadata.labels, own).is_empty()
            }),
            name_taken,
        };
        let result = match decide(&situation) {
            Err(why) => Err(why.into()),
            Ok(Place::Own) => {
                let cluster = grant(&mut transaction, &actor, &request.applicant).await?;
                let displaced = match wanted {
                    Wanted::Online => ", in place of a box that is online",
                    Wanted::Offline => ", in place of a box that is offline",
                    Wanted::Absent | Wanted::Vacant => "",
                };
                Ok(format!("approved as Cluster {cluster}{displaced}"))
            }
            Ok(Place::Another) => {
                let apart = apart(&request.applicant);
                if transaction.get(Kind::Cluster, &namespace, &apart.cluster.metadata.name).await?.is_some() {
                    Err(format!("Cluster {} exists already", apart.cluster.metadata.name))
                } else {
                    retire_copied_credential(&mut transaction, request).await?;
                    Ok(format!(
                        "approved as the new Cluster {}",
                        grant(&mut transaction, &actor, &apart).await?
                    ))
                }
            }
        };
        outcomes.push(Outcome::of(&request.name, result));
    }
    selection.finish(transaction, (&actor, "approve"), (KIND, &namespace), outcomes).await
}

async fn grant(transaction: &mut Transaction, actor: &Actor, applicant: &Applicant) -> Result<String> {
    let cluster = transaction.grant(applicant, "").await?;
    transaction.audit(actor.did("enrol", Kind::Cluster.name(), (applicant.namespace(), &cluster), applicant));
    Ok(cluster)
}

/// What two applicants cannot both get.
fn wishes(applicant: &Applicant) -> impl Iterator<Item = (&'static str, &str)> {
    let name = applicant.by_name.then_some(("name", applicant.cluster.metadata.name.as_str()));
    std::iter::once(("client ID", applicant.client_id())).chain(name)
}

pub(crate) async fn deny(
    State(service): State<Service>,
    Admin(actor): Admin,
    Path(namespace): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let selection = Selection::read(&headers, body).await?;
    let mut transaction = service.store.begin().await?;
    let (requests, mut outcomes) = select(&mut transaction, &selection, &namespace).await?;
    for request in &requests {
        retire_copied_credential(&mut transaction, request).await?;
        transaction.deny_request(request).await?;
        outcomes.push(Outcome::of(&request.name, Ok("denied".into())));
    }
    selection.finish(transaction, (&actor, "deny"), (KIND, &namespace), outcomes).await
}

/// A clone has seen the original's credential, so the original gets a new one.
async fn retire_copied_credential(transaction: &mut Transaction, request: &Request) -> Result<()> {
    Ok(transaction.order_rotation(&request.contests).await?)
}

/// The Cluster with a request's client ID.
#[derive(Clone, Copy, Default)]
enum Wanted {
    #[default]
    Absent,
    /// No agent holds it.
    Vacant,
    Offline,
    Online,
}

/// What a box has shown in order to ask.
#[derive(Clone, Copy, Default)]
enum Proof {
    #[default]
    Token,
    /// The credential that holds its Cluster now.
    Copied,
    /// That it held the Cluster until that was deleted, or got another credential.
    Retired,
}

impl Proof {
    fn of(request: &Request) -> Self {
        if request.applicant.token.is_some() {
            Self::Token
        } else if request.contests.is_empty() {
            Self::Retired
        } else {
            Self::Copied
        }
    }
}

#[derive(Default)]
struct Situation {
    is_bulk: bool,
    as_new: bool,
    /// Another selected request has the same client ID.
    has_rivals: bool,
    /// It comes from Fleet.
    by_name: bool,
    wanted: Wanted,
    proof: Proof,
    /// The wanted Cluster has another value for a label that the token fixes, or a label that only another token gives.
    breaks_a_label: bool,
    name_taken: bool,
}

#[derive(Debug, PartialEq)]
enum Place {
    /// The Cluster with its client ID, or a new one that gets it.
    Own,
    Another,
}

fn decide(situation: &Situation) -> std::result::Result<Place, &'static str> {
    match situation {
        Situation { is_bulk: true, proof: Proof::Retired, .. } => {
            Err("its box was retired or replaced, so only an approval by name brings it back")
        }
        Situation { as_new: true, wanted: Wanted::Absent, name_taken: false, .. } => Ok(Place::Own),
        Situation { as_new: true, .. } => Ok(Place::Another),
        Situation { has_rivals: true, .. } => {
            Err("several boxes ask for its Cluster; approve one by name, or use --as-new")
        }
        Situation { is_bulk: true, wanted: Wanted::Online, .. } => {
            Err("its Cluster is online; approve it by name to displace that box, or use --as-new")
        }
        Situation { is_bulk: true, wanted: Wanted::Offline, proof: Proof::Copied, .. } => {
            Err("it asks by a copied credential; approve it by name, or use --as-new")
        }
        Situation { is_bulk: true, by_name: true, wanted: Wanted::Absent, .. } => Err(
            "its Cluster from Fleet is not in this namespace; apply Fleet's Clusters first, or approve it by name",
        ),
        Situation { is_bulk: true, by_name: true, wanted: Wanted::Offline, .. } => Err(
            "another box has its Cluster from Fleet; approve it by name to displace that box, or use --as-new",
        ),
        Situation { is_bulk: true, breaks_a_label: true, .. } => Err(
            "its Cluster's labels contradict its token's, or are another token's; approve it by name, or use --as-new",
        ),
        Situation { wanted: Wanted::Absent, name_taken: true, .. } => {
            Err("a Cluster of its name has another client ID; use --as-new")
        }
        _ => Ok(Place::Own),
    }
}

/// The same applicant under a client ID of its own. It keeps its labels, values and pause, so nothing on it changes.
fn apart(applicant: &Applicant) -> Applicant {
    let (mut apart, fingerprint) = (applicant.clone(), applicant.credential.fingerprint());
    apart.by_name = false;
    apart.cluster.spec.client_id += &format!("-{fingerprint}");
    apart.cluster.metadata.name = names::cluster(&fingerprint);
    apart.cluster.metadata.labels.remove(labels::DISPLAY_NAME);
    apart
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_approval_by_name_lets_a_retired_box_in() {
        for wanted in [Wanted::Absent, Wanted::Vacant, Wanted::Offline, Wanted::Online] {
            for as_new in [false, true] {
                let by_name = Situation { proof: Proof::Retired, wanted, as_new, ..Situation::default() };
                assert!(decide(&by_name).is_ok());
                assert!(decide(&Situation { is_bulk: true, ..by_name }).is_err());
            }
        }
    }

    #[test]
    fn a_bulk_never_displaces_a_cluster_that_is_online() {
        for bits in 0..8 {
            let [as_new, has_rivals, name_taken] = [1, 2, 4].map(|bit| bits & bit != 0);
            let situation = Situation {
                is_bulk: true,
                wanted: Wanted::Online,
                as_new,
                has_rivals,
                name_taken,
                ..Situation::default()
            };
            assert_ne!(decide(&situation), Ok(Place::Own));
        }
        let claimed = || Situation { wanted: Wanted::Vacant, ..Situation::default() };
        assert_eq!(decide(&Situation { is_bulk: true, ..claimed() }), Ok(Place::Own));
        assert_eq!(decide(&Situation { wanted: Wanted::Online, ..claimed() }), Ok(Place::Own));
    }
}
