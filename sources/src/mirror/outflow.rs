//! Writes to the management cluster: finalizers, enrolled Clusters, tokens' Secrets, status and events.
//!
//! Each write names the version that it goes by, so none overwrites what someone has just changed.

use pinnace_crds::{DEFAULT_GROUP, Kind, LOCAL_NAMESPACE, labels};
use pinnace_metrics::upstream::MIRROR_WRITES;
use pinnace_store::{now, show_time};
use serde_json::{Value, json};

use super::api::Api;
use super::session::Session;
use super::source::{Seen, Verdict, declared, digest, mark_of, naming};
use super::{Error, Key, Result};

/// How many objects that need nothing are looked at before the session's other work has its turn.
const LOOKS: usize = 100;

/// Whether enrolment makes such an object.
pub(super) fn may_be_ours(key: &Key) -> bool {
    key.kind == Kind::Cluster || *key == Key::new(Kind::ClusterGroup, LOCAL_NAMESPACE, DEFAULT_GROUP)
}

/// Goes through the backlog until it has made a write. Returns whether it did.
pub(super) async fn work_off(session: &mut Session<'_>) -> Result<bool> {
    for _ in 0..LOOKS {
        let Some(key) = session.backlog.pop() else { break };
        session.postponed.remove(&key);
        let why = match step(session, &key).await {
            Ok(false) => continue,
            Ok(true) => {
                session.backlog.push(&key);
                None
            }
            // The watch brings what has changed. The next round is for when it does not.
            Err(Error::Refused { code: 404 | 409, .. }) => Some(None),
            Err(error @ (Error::Refused { .. } | Error::Unfit(_))) => Some(Some(error.to_string())),
            Err(error) => return Err(error),
        };
        session.postponed.extend(why.map(|why| (key, why)));
        MIRROR_WRITES.add([], 1);
        return Ok(true);
    }
    Ok(false)
}

/// Makes the first write that the object needs, if any.
async fn step(session: &mut Session<'_>, key: &Key) -> Result<bool> {
    let (api, mut view) = (&session.mirror.api, session.store.view().await?);
    let stored =
        view.get(key.kind, &key.namespace, &key.name).await?.map(|record| record.value()).transpose()?;
    let values = match key.kind {
        Kind::ClusterRegistrationToken => view.get(Kind::Secret, &key.namespace, &key.name).await?,
        _ => None,
    };
    drop(view);
    let Some(seen) = session.there.get_mut(key) else {
        let is_ours = |object: &Value| {
            may_be_ours(key)
                && mark_of(object).is_none()
                && (key.kind != Kind::Cluster || object["status"]["credential"].is_object())
        };
        let Some(object) = stored.filter(is_ours) else { return Ok(false) };
        let has_a_home = session
            .namespaces
            .get(&key.of_namespace())
            .is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null());
        if !has_a_home {
            session.postponed.insert(key.clone(), None);
            return Ok(false);
        }
        // The watch will bring it. Until then it is known well enough not to be made twice.
        let created = api.create_at(key, declared(key.kind, &object)).await?;
        session.there.insert(key.clone(), Seen::of(key.kind, &created));
        return Ok(true);
    };
    if let Some(finalizers) = seen.next_finalizers() {
        let written = api
            .merge(key, json!({"metadata": {"resourceVersion": seen.version, "finalizers": finalizers}}))
            .await?;
        let Seen { version, finalizers, .. } = Seen::of(key.kind, &written);
        // The last write to a deleted object is answered with the state before it.
        (seen.version, seen.finalizers) = (version, if seen.is_deleted { Vec::new() } else { finalizers });
        return Ok(true);
    } else if seen.is_deleted {
        return Ok(false);
    } else if seen.verdict == Verdict::Expired {
        api.delete(key, &seen.version).await?;
        seen.verdict = Verdict::Open;
        return Ok(true);
    }
    let copy = stored.filter(|object| mark_of(object).is_some());
    if let Some(copy) =
        copy.as_ref().filter(|copy| seen.verdict == Verdict::Settled && mark_of(copy) == Some(&seen.digest))
    {
        let mut patch = naming(copy);
        if key.kind == Kind::Cluster && digest(&patch) != seen.naming {
            let sent = digest(&patch);
            patch["metadata"]["resourceVersion"] = seen.version.clone().into();
            api.merge(key, patch).await?;
            // Its next state comes by the watch, and is taken like any other.
            (seen.naming, seen.verdict) = (sent, Verdict::Open);
            return Ok(true);
        }
        let values = values.map(|record| record.value()).transpose()?;
        if let Some(values) =
            values.filter(|it| it["metadata"]["annotations"][labels::TOKEN_UID] == copy["metadata"]["uid"])
            && put_values(api, key, &seen.uid, &values).await?
        {
            return Ok(true);
        }
    }
    if let Some(status) = seen.next_status(key.kind, copy.as_ref()) {
        let (sent, written) =
            (digest(&status), Seen::of(key.kind, &api.put_status(key, &seen.version, status).await?));
        (seen.version, seen.status, seen.written) =
            (written.version, written.status, Some((sent, written.status)));
        return Ok(true);
    } else if seen.remarks.is_empty() {
        return Ok(false);
    }
    let message = std::mem::take(&mut seen.remarks).join("; ");
    api.create(["", "v1", "events"], &key.namespace, event(key, &seen.uid, message)).await.map(|_| true)
}

/// Returns whether that took a write. Kubernetes deletes the Secret with its token.
async fn put_values(api: &Api, token: &Key, uid: &str, values: &Value) -> Result<bool> {
    let owners = json!([{"apiVersion": token.kind.api_version(), "kind": token.kind.name(), "name": token.name, "uid": uid}]);
    let mut secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": values["type"], "data": values["data"],
        "metadata": {"name": token.name, "ownerReferences": owners},
    });
    let key = token.beside(Kind::Secret, &token.name);
    match api.get(&key).await? {
        None => drop(api.create_at(&key, secret).await?),
        Some(live) if live["type"] != secret["type"] => {
            return Err(Error::Unfit(
                "another Secret has its name; delete that, or give the token another name".into(),
            ));
        }
        Some(live)
            if live["data"]["values"] == secret["data"]["values"]
                && live["metadata"]["ownerReferences"] == owners =>
        {
            return Ok(false);
        }
        Some(live) => {
            secret["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            api.merge(&key, secret).await?;
        }
    }
    Ok(true)
}

fn event(key: &Key, uid: &str, mut message: String) -> Value {
    pinnace_protocol::shorten(&mut message, crate::follower::MAX_MESSAGE_BYTES);
    let (object, time) = (
        json!({"apiVersion": key.kind.api_version(), "kind": key.kind.name(), "namespace": key.namespace, "name": key.name, "uid": uid}),
        show_time(now()),
    );
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "pinnace-"}, "involvedObject": object,
        "type": "Warning", "reason": "Upstream", "message": message, "source": {"component": "pinnace"},
        "firstTimestamp": time, "lastTimestamp": time, "count": 1,
    })
}
