//! The JSON bodies of the agent protocol. Both sides ignore fields that they do not know.

use std::time::Duration;

use pinnace_crds::{AgentStatus, DeploymentReport, Digest, Revisions, StringMap, Version};
use serde::{Deserialize, Serialize};

use crate::Credential;

pub const REGISTER_PATH: &str = "/v1/register";
pub const DESIRED_PATH: &str = "/v1/desired";
pub const CONTENT_PATH: &str = "/v1/content";
pub const STATUS_PATH: &str = "/v1/status";
pub const TRUST_PATH: &str = "/v1/trust";

/// The random ID of the agent's process.
pub const PROCESS_HEADER: &str = "pinnace-process";
/// The `process` of the refusal that a superseded process has just had, which shows that it is alive.
pub const OUTLIVED_HEADER: &str = "pinnace-outlived";
/// The `position` of the last desired state that the agent took in.
pub const POSITION_HEADER: &str = "pinnace-position";
/// The `position` of the last reply to a status update.
pub const REPORTED_HEADER: &str = "pinnace-reported";
/// The digest of content that the agent holds, and its receipt.
pub const BASE_HEADER: &str = "pinnace-base";
pub const RECEIPT_HEADER: &str = "pinnace-receipt";
pub const DELTA_TYPE: &str = "application/vnd.pinnace.delta";
/// In `Prefer`: the agent takes a desired state that has `since`.
pub const DIFFERENCE: &str = "difference";

pub const MAX_REGISTER_BYTES: usize = 64 << 10;
pub const MAX_STATUS_BYTES: usize = 1 << 20;
/// The longest that the upstream holds a poll.
pub const MAX_WAIT: Duration = Duration::from_secs(300);
/// Under the minute after which most proxies and load balancers cut an idle request.
pub const FIRST_POLL: Duration = Duration::from_secs(55);
/// The longest that an agent asks for, unless it is told otherwise. Many NATs forget a connection after five minutes.
pub const LONGEST_POLL: Duration = Duration::from_secs(298);

/// Asks to enrol. Repeating it is harmless.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enrolment {
    pub token: Credential,
    #[serde(rename = "clientID")]
    pub client_id: String,
    #[serde(default)]
    pub labels: StringMap,
    /// Made and saved by the agent beforehand, so that a lost reply loses nothing.
    pub credential: Credential,
    /// The credential that the agent had before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Credential>,
    /// The new credential is the one that the upstream ordered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rotation: bool,
    /// The Cluster as which Fleet's agent on the same cluster is registered.
    #[serde(default, rename = "fleetCluster", skip_serializing_if = "Option::is_none")]
    pub fleet_cluster: Option<FleetCluster>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetCluster {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolled {
    pub namespace: String,
    pub cluster: String,
    /// Labels that were asked for and not set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// All that the upstream wants of a cluster. What it does not mention stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Desired {
    pub deployments: Vec<Order>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removals: Vec<Order>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Held>,
    /// Why the cluster gets no orders for now. The lists are then empty, and mean nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub frozen: String,
    /// The agent is to bring a new credential.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rotate: bool,
    /// The tag of the CAs that the upstream announces.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub trust: String,
    /// Where in the upstream's history these orders are from. The agent stores it before it acts, and echoes it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub position: String,
    /// The ETag of the state that this is a difference from. That one's other orders stand.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub since: String,
    /// In a difference: the deployments that are no longer mentioned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forgotten: Vec<String>,
}

/// A deployment whose newest version is held back. It orders nothing, but others may have to wait for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub name: String,
    pub changes: Revisions,
}

/// A deployment to have, or to remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub name: String,
    pub uid: String,
    /// Echoed in the report as `observedGeneration`.
    pub generation: i64,
    pub content: Digest,
    pub options: Digest,
    pub changes: Revisions,
    /// Its removal waits for approval or for a pause to end. It is kept and repaired, but another deployment may take its objects over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaving: bool,
    /// A part of its repository that the upstream cannot read. That might take over what it drops, so nothing is deleted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unread: String,
    /// The bundle is rolled back. What it had taken over stays, and so does what its newest version might take over.
    #[serde(default, rename = "rolledBack", skip_serializing_if = "std::ops::Not::not")]
    pub rolled_back: bool,
    /// This version may prune, however many objects it drops.
    #[serde(default, rename = "mayPrune", skip_serializing_if = "std::ops::Not::not")]
    pub may_prune: bool,
    /// This version is a good one, or has only new values. So it need not wait for newer versions of its dependencies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proven: bool,
}

impl Order {
    /// The upstream knows neither the files nor the options of an orphan, so its removal names the digest of nothing.
    pub fn for_orphan(name: &str, uid: &str) -> Self {
        let nothing = Digest::of("");
        Self {
            name: name.into(),
            uid: uid.into(),
            generation: 0,
            content: nothing,
            options: nothing,
            changes: Revisions::default(),
            leaving: false,
            unread: String::new(),
            may_prune: false,
            proven: false,
            rolled_back: false,
        }
    }

    pub fn is_for_orphan(&self) -> bool {
        self.generation == 0
    }

    pub fn version(&self) -> Version {
        Version { content: self.content, options: self.options }
    }
}

/// What has changed on the cluster since the last update that was acknowledged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusUpdate {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<AgentStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deployments: Vec<DeploymentUpdate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeploymentUpdate {
    pub name: String,
    pub uid: String,
    pub report: DeploymentReport,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusReply {
    /// The upstream lacks earlier updates, and wants everything again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resend: bool,
    /// A point in its history by which it has this update.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub position: String,
}

/// The body of every error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
    /// For `Superseded`: the process that has taken the caller's place.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub process: String,
}

impl Refusal {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string(), process: String::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    UnknownToken,
    NotGranted,
    NotOrdered,
    Superseded,
    Cloned,
    ReportsLost,
    UnknownCredential,
    NotFound,
    BadRequest,
    TooLarge,
    Unavailable,
    Overloaded,
    /// One that a newer upstream knows.
    #[serde(other)]
    Other,
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::Value;

    use super::*;

    /// Released agents send and read these, so a change here may only add.
    #[test]
    fn golden_messages_read_and_write_unchanged() {
        fn check<T: Serialize + DeserializeOwned>(golden: &Value) {
            let mut newer = golden.clone();
            newer["fieldOfANewerRelease"] = 1.into();
            assert_eq!(&serde_json::to_value(serde_json::from_value::<T>(newer).unwrap()).unwrap(), golden);
        }
        let golden: Value = serde_json::from_str(include_str!("../golden/v1.json")).unwrap();
        check::<Enrolment>(&golden["enrolment"]);
        check::<Enrolled>(&golden["enrolled"]);
        check::<Desired>(&golden["desired"]);
        check::<Desired>(&golden["difference"]);
        check::<pinnace_crds::ClusterOptions>(&golden["options"]);
        check::<StatusUpdate>(&golden["statusUpdate"]);
        check::<StatusReply>(&golden["statusReply"]);
        check::<crate::Trust>(&golden["trust"]);
        check::<Refusal>(&golden["refusal"]);
    }
}
