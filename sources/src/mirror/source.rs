//! What an object of the management cluster says, and what is remembered of it. It does no I/O.

use pinnace_crds::{Condition, Digest, Kind, labels};
use serde_json::{Value, json};

use super::Key;

pub(super) const FINALIZER: &str = "pinnace/mirror";

/// An object there. Its spec is not kept.
pub(super) struct Seen {
    pub uid: String,
    pub version: String,
    pub generation: i64,
    pub finalizers: Vec<String>,
    pub is_deleted: bool,
    /// It is being deleted without its dependents. Only its first states say so.
    pub orphans: bool,
    /// Of what it declares. The copy here carries it as its mark.
    pub digest: String,
    pub naming: Digest,
    pub status: Digest,
    /// A status that was written, and what the server made of it. Its CRD may lack some of our fields.
    pub written: Option<(Digest, Digest)>,
    pub verdict: Verdict,
    /// What is still to be said in an event.
    pub remarks: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Verdict {
    /// It waits to be taken, or to be deleted.
    Open,
    Settled,
    /// It is tried again, since the cause may lie in another object.
    Rejected(String),
    /// It is not meant for us.
    Skipped(&'static str),
    Expired,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn key_of(kind: Kind, object: &Value) -> Key {
    Key::new(kind, text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

pub(super) fn digest(value: &Value) -> Digest {
    Digest::of(value.to_string())
}

pub(super) fn mark_of(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][labels::MIRRORED].as_str()
}

/// What someone has written, without what either server has added.
pub(super) fn declared(kind: Kind, object: &Value) -> Value {
    let mut declared = json!({"apiVersion": kind.api_version(), "kind": kind.name()});
    let is_own = |key: &str| !["apiVersion", "kind", "metadata", "status", "immutable"].contains(&key);
    for (key, value) in object.as_object().into_iter().flatten().filter(|(key, _)| is_own(key)) {
        declared[key] = value.clone();
    }
    let (metadata, ours) = (&object["metadata"], [labels::MIRRORED, labels::LEFT_BEHIND, labels::TOKEN_UID]);
    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with("kubectl.kubernetes.io/") && !ours.contains(&key.as_str()));
    let labels = metadata["labels"].as_object().cloned().unwrap_or_default();
    declared["metadata"] = json!({"name": metadata["name"], "labels": labels, "annotations": annotations});
    declared
}

/// The same with its mark, as it is stored here.
pub(super) fn copy_of(kind: Kind, object: &Value) -> Value {
    let mut copy = declared(kind, object);
    copy["metadata"]["annotations"][labels::MIRRORED] = mark_for(kind, object).into();
    copy
}

pub(super) fn mark_for(kind: Kind, object: &Value) -> String {
    digest(&declared(kind, object)).short(32)
}

/// The parts of a Cluster that enrolment writes, as a merge patch.
pub(super) fn naming(cluster: &Value) -> Value {
    let (metadata, mut patch) =
        (&cluster["metadata"], json!({"metadata": {"labels": cluster["metadata"]["labels"]}}));
    if let Some(token) = metadata["annotations"].get(labels::REGISTRATION_TOKEN) {
        patch["metadata"]["annotations"] = json!({labels::REGISTRATION_TOKEN: token});
    }
    if let Some(client_id) = cluster["spec"].get("clientID").filter(|id| *id != "") {
        patch["spec"] = json!({"clientID": client_id});
    }
    patch
}

/// What a Fleet that ran there has made for itself. Taken, it would deploy twice, or bring Fleet's agents back.
pub(super) fn reason_to_skip(kind: Kind, object: &Value) -> Option<&'static str> {
    let metadata = &object["metadata"];
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    let has_fleets_owner = owners.any(|owner| text(&owner["apiVersion"]).starts_with(pinnace_crds::GROUP));
    let is_for_agents = text(&metadata["annotations"]["objectset.rio.cattle.io/id"])
        .starts_with("fleet-manage-agent")
        || text(&metadata["name"]).starts_with("fleet-agent-");
    match kind {
        Kind::Bundle if is_for_agents => Some("it is for Fleet's own agent; it can be deleted"),
        Kind::Bundle if metadata["labels"][labels::REPO_NAME].is_string() => Some(
            "its label fleet.cattle.io/repo-name says that it is from a GitRepo, which the upstream reads itself; it can be deleted",
        ),
        Kind::ImageScan if has_fleets_owner => {
            Some("Fleet made it of a fleet.yaml, which the upstream reads itself; it can be deleted")
        }
        _ => None,
    }
}

impl Seen {
    pub(super) fn of(kind: Kind, object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            uid: text(&metadata["uid"]).into(),
            version: text(&metadata["resourceVersion"]).into(),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            finalizers: metadata["finalizers"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|name| text(name).into())
                .collect(),
            is_deleted: metadata["deletionTimestamp"].is_string(),
            orphans: metadata["finalizers"].as_array().is_some_and(|all| all.contains(&"orphan".into())),
            digest: mark_for(kind, object),
            naming: digest(&naming(object)),
            status: digest(&object["status"]),
            written: None,
            verdict: Verdict::Open,
            remarks: Vec::new(),
        }
    }

    /// A watch can lag behind a read, or behind the answer to a write.
    pub(super) fn is_later_than(&self, other: &Self) -> bool {
        matches!((self.version.parse::<u64>(), other.version.parse::<u64>()), (Ok(own), Ok(other)) if own > other)
    }

    /// None if they are right. Fleet's go with ours, since nothing else would take them away.
    pub(super) fn next_finalizers(&self) -> Option<Vec<String>> {
        let mut next = self.finalizers.clone();
        match (&self.verdict, self.is_deleted) {
            (Verdict::Open, _) => {}
            (_, true) => next.retain(|name| name != FINALIZER && !name.starts_with("fleet.cattle.io/")),
            (Verdict::Settled, false) if !next.iter().any(|name| name == FINALIZER) => {
                next.push(FINALIZER.into())
            }
            _ => {}
        }
        (next != self.finalizers).then_some(next)
    }

    /// The status that it should have, if that is news. `copy` is the object here, if it came from this one.
    pub(super) fn next_status(&self, kind: Kind, copy: Option<&Value>) -> Option<Value> {
        let fields = kind.schema().pointer("/properties/status/properties")?;
        let mut status = copy.and_then(|copy| copy.get("status")).cloned().unwrap_or(json!({}));
        let is_observed = fields.get("observedGeneration").is_some();
        match (&self.verdict, copy) {
            (Verdict::Rejected(why), _) => unready(&mut status, "Rejected", why),
            (Verdict::Skipped(why), _) => unready(&mut status, "Skipped", why),
            // One about an earlier spec must not pass for the newest's.
            (Verdict::Settled, Some(copy))
                if !is_observed || status["observedGeneration"] == copy["metadata"]["generation"] => {}
            _ => return None,
        }
        if is_observed {
            status["observedGeneration"] = self.generation.into();
        }
        let wanted = digest(&status);
        (status != json!({}) && wanted != self.status && self.written != Some((wanted, self.status)))
            .then_some(status)
    }
}

fn unready(status: &mut Value, reason: &str, why: &str) {
    let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != "Ready");
    conditions.insert(0, json!(Condition::new("Ready", false, reason, format!("{reason}: {why}"))));
    status["conditions"] = conditions.into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_goes_back_once_and_under_the_generation_that_it_has_there() {
        let there = Seen::of(Kind::GitRepo, &json!({"metadata": {"generation": 7}}));
        let mut seen = Seen { verdict: Verdict::Settled, ..there };
        let copy = |observed: i64| json!({"metadata": {"generation": 2}, "status": {"observedGeneration": observed, "commit": "a"}});
        assert_eq!(seen.next_status(Kind::GitRepo, Some(&copy(1))), None);
        let status = seen.next_status(Kind::GitRepo, Some(&copy(2))).unwrap();
        assert_eq!(status, json!({"observedGeneration": 7, "commit": "a"}));

        seen.status = digest(&json!("as an older CRD has pruned it"));
        seen.written = Some((digest(&status), seen.status));
        assert_eq!(seen.next_status(Kind::GitRepo, Some(&copy(2))), None);
    }

    #[test]
    fn a_finalizer_goes_only_once_the_deletion_is_dealt_with() {
        let finalizers = [FINALIZER, "fleet.cattle.io/gitrepo-finalizer", "other"];
        let seen = Seen::of(
            Kind::GitRepo,
            &json!({"metadata": {"deletionTimestamp": "now", "finalizers": finalizers}}),
        );
        assert_eq!(seen.next_finalizers(), None);
        assert_eq!(Seen { verdict: Verdict::Settled, ..seen }.next_finalizers(), Some(vec!["other".into()]));
    }
}
