//! Decides whether an agent is let in, as which Cluster, and else why it waits. It does no I/O.

use pinnace_crds::{Cluster, LOCAL_CLUSTER, StringMap, is_local, labels, names};
use pinnace_protocol::Enrolment;
use pinnace_store::{Agent, Applicant, show_time};

/// What gives a caller the right to ask.
pub(super) enum Invitation {
    Token(TokenTerms),
    /// Its credential once held this Cluster, which may since have been deleted. Or it has the client ID and the
    /// token of one that was.
    Return(Cluster),
    /// It knows the credential that holds this Cluster now.
    Clone(Cluster),
}

pub(super) struct TokenTerms {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: StringMap,
    pub bar: Option<Bar>,
}

/// Why a request needs an approval.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Bar {
    Expired(i64),
    UsedUp(i64),
    ApprovalRequired,
    KnownClientId,
    Retired,
    Clone,
    Deleted,
    NameTaken,
    /// With the namespace that its Cluster has under Fleet.
    FromFleet(String),
    /// The key of a label that the token fixes, and that the Cluster has otherwise.
    Label(String),
    /// The key of a label that the Cluster has, and that only another token gives.
    OthersLabel(String),
}

/// What the store knows that bears on an applicant.
#[derive(Default)]
pub(super) struct Facts {
    /// The Cluster with its client ID, and whether an agent holds that.
    pub claimed: Option<(Cluster, bool)>,
    /// Whether the name that a new Cluster would get is in use.
    pub name_taken: bool,
    /// The namespace of its Cluster under Fleet, if it asks for that one.
    pub fleet_namespace: Option<String>,
    /// The labels of the Cluster that it asks for that only another token gives.
    pub withheld: StringMap,
}

/// Tells a box whose new credential the store has lost from a clone. Both know the credential that `holder` has.
///
/// A clone learns what it is by polling beside the original. After a restore, nobody polls with that credential.
pub(super) fn has_lost_rotation(holder: &Agent, loaded_at: Option<i64>) -> bool {
    let is_unused = loaded_at.is_some_and(|loaded_at| holder.last_seen < loaded_at);
    is_unused && holder.processes.clones.is_empty() && !holder.standing.is_contested
}

impl Invitation {
    /// With warnings about the labels that it does not get.
    pub(super) fn applicant(&self, request: &Enrolment, source: String) -> (Applicant, Vec<String>) {
        let mut applicant = Applicant {
            credential: request.credential.digest(),
            cluster: Cluster::default(),
            fixed_labels: StringMap::new(),
            token: None,
            source,
            by_name: false,
        };
        let mut warnings = Vec::new();
        match self {
            // The agent's word counts for nothing here, or it could shed the labels that its token once fixed.
            Self::Return(cluster) | Self::Clone(cluster) => applicant.cluster = cluster.clone().declared(),
            Self::Token(token) => {
                let metadata = &mut applicant.cluster.metadata;
                (metadata.name, metadata.namespace) =
                    (names::cluster(&request.client_id), token.namespace.clone());
                if let Some(fleet) = &request.fleet_cluster {
                    (metadata.name, applicant.by_name) = (fleet.name.clone(), true);
                }
                metadata.labels = token.labels.clone();
                if is_local(&token.namespace, &request.client_id) {
                    (metadata.name, applicant.by_name) = (LOCAL_CLUSTER.into(), true);
                }
                for (key, value) in &request.labels {
                    match token.labels.get(key) {
                        Some(fixed) if fixed == value => {}
                        Some(fixed) => warnings.push(format!("the token fixes the label {key}={fixed}")),
                        None if labels::is_reserved(key) => {
                            warnings.push(format!("the label {key} is reserved, so it was not set"))
                        }
                        None => drop(metadata.labels.insert(key.clone(), value.clone())),
                    }
                }
                applicant.cluster.spec.client_id = request.client_id.clone();
                applicant.fixed_labels = token.labels.clone();
                applicant.token = Some((token.name.clone(), token.uid.clone()));
            }
        }
        (applicant, warnings)
    }

    /// None lets it in.
    pub(super) fn bar(&self, facts: &Facts) -> Option<Bar> {
        if let Some(namespace) = &facts.fleet_namespace {
            return Some(Bar::FromFleet(namespace.clone()));
        }
        match (self, &facts.claimed) {
            (Self::Clone(_), _) => Some(Bar::Clone),
            (Self::Return(_), Some((_, true))) => Some(Bar::Retired),
            (_, Some((_, true))) => Some(Bar::KnownClientId),
            (Self::Return(_), _) => Some(Bar::Deleted),
            (Self::Token(TokenTerms { bar: Some(bar), .. }), _) => Some(bar.clone()),
            (Self::Token(token), Some((cluster, false))) => {
                let contradicted = labels::contradicted(&token.labels, &cluster.metadata.labels);
                let withheld = facts.withheld.keys().next();
                contradicted.cloned().map(Bar::Label).or(withheld.cloned().map(Bar::OthersLabel))
            }
            (Self::Token(_), None) => facts.name_taken.then_some(Bar::NameTaken),
        }
    }
}

impl Bar {
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::Expired(_) => "ExpiredToken",
            Self::UsedUp(_) => "UsedUpToken",
            Self::ApprovalRequired => "ApprovalRequired",
            Self::KnownClientId => "KnownClientID",
            Self::Retired => "RetiredCredential",
            Self::Clone => "Clone",
            Self::Deleted => "DeletedCluster",
            Self::NameTaken => "NameTaken",
            Self::FromFleet(_) => "FromFleet",
            Self::Label(_) | Self::OthersLabel(_) => "FixedLabel",
        }
    }

    /// `cluster` is the name of the one that the applicant asks for.
    pub(super) fn explain(&self, applicant: &Applicant, cluster: &str) -> String {
        let token = applicant.token.as_ref().map_or("", |(name, _)| name);
        match self {
            Self::Expired(at) => format!("the registration token {token} expired at {}", show_time(*at)),
            Self::UsedUp(uses) => format!("the registration token {token} has had its {uses} use(s)"),
            Self::ApprovalRequired => format!("the registration token {token} requires it"),
            Self::KnownClientId => {
                format!(
                    "the client ID {} is enrolled as Cluster {cluster} with another credential",
                    applicant.client_id()
                )
            }
            Self::Clone => {
                format!("another box has the same identity, and keeps Cluster {cluster}; --as-new parts them")
            }
            Self::Retired => format!(
                "its credential for Cluster {cluster} was rotated or replaced, and another holds that now"
            ),
            Self::Deleted => "this agent's Cluster was deleted".into(),
            Self::NameTaken => {
                format!("Cluster {cluster} exists with another client ID; --as-new gives it another name")
            }
            Self::FromFleet(namespace) => {
                format!("it says that under Fleet it is the Cluster {namespace}/{cluster}")
            }
            Self::Label(key) => {
                format!("Cluster {cluster} has another label {key} than the token {token} fixes")
            }
            Self::OthersLabel(key) => {
                format!("Cluster {cluster} has a label {key} that another token fixes, and {token} does not")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pinnace_protocol::Credential;

    use super::*;

    fn token(bar: Option<Bar>) -> Invitation {
        let labels = [("env".into(), "dev".into())].into();
        Invitation::Token(TokenTerms {
            namespace: "ns".into(),
            name: "t".into(),
            uid: "u".into(),
            labels,
            bar,
        })
    }

    fn cluster(env: &str) -> Cluster {
        let mut cluster = Cluster::default();
        cluster.metadata.labels.insert("env".into(), env.into());
        cluster
    }

    #[test]
    fn only_a_valid_token_lets_in_and_only_to_a_cluster_that_nobody_holds() {
        let claimed = |env, is_held| Facts {
            claimed: Some((cluster(env), is_held)),
            name_taken: true,
            ..Facts::default()
        };
        for (invitation, facts, expected) in [
            (token(None), Facts::default(), None),
            (token(None), claimed("dev", false), None),
            (token(None), claimed("prod", false), Some(Bar::Label("env".into()))),
            (
                token(None),
                Facts { withheld: [("tier".into(), "payments".into())].into(), ..claimed("dev", false) },
                Some(Bar::OthersLabel("tier".into())),
            ),
            (token(None), claimed("dev", true), Some(Bar::KnownClientId)),
            (token(None), Facts { name_taken: true, ..Facts::default() }, Some(Bar::NameTaken)),
            (
                token(None),
                Facts { fleet_namespace: Some("ns".into()), ..claimed("dev", false) },
                Some(Bar::FromFleet("ns".into())),
            ),
            (token(Some(Bar::Expired(1))), claimed("dev", false), Some(Bar::Expired(1))),
            (token(Some(Bar::Expired(1))), claimed("dev", true), Some(Bar::KnownClientId)),
            (Invitation::Return(cluster("dev")), claimed("dev", false), Some(Bar::Deleted)),
            (Invitation::Return(cluster("dev")), Facts::default(), Some(Bar::Deleted)),
            (Invitation::Clone(cluster("dev")), claimed("dev", true), Some(Bar::Clone)),
        ] {
            assert_eq!(invitation.bar(&facts), expected);
        }
    }

    #[test]
    fn an_agent_overrides_no_fixed_label_however_it_asks() {
        let request = Enrolment {
            token: Credential::new(""),
            client_id: "another".into(),
            labels: [("env".into(), "prod".into())].into(),
            credential: Credential::new(""),
            former: None,
            rotation: false,
            fleet_cluster: None,
        };
        for invitation in [token(None), Invitation::Return(cluster("dev")), Invitation::Clone(cluster("dev"))]
        {
            assert_eq!(invitation.applicant(&request, String::new()).0.cluster.metadata.labels["env"], "dev");
        }
    }
}
