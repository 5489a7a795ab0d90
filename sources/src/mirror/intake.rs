//! Carries out in the store what the management cluster says, in the caller's transaction.

use pinnace_admission::{Admission, Rejection, repos};
use pinnace_bundle::Owner;
use pinnace_crds::support::Features;
use pinnace_crds::{ClusterRegistrationToken, Kind, labels};
use pinnace_store::{Actor, Event, Record, Result, Transaction, now};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Key;
use super::object::IS_TOO_DEEP;
use super::source::{Verdict, copy_of, mark_of, text};

pub(super) struct Intake {
    pub transaction: Transaction,
    pub features: Features,
}

fn actor() -> Actor {
    Actor { name: "upstream:mirror".into(), ..Actor::default() }
}

fn has_expired(token: &Value) -> bool {
    let token = json!({
        "metadata": {"creationTimestamp": token["metadata"]["creationTimestamp"]},
        "spec": {"ttl": text(&token["spec"]["ttl"])},
        "status": {"expires": text(&token["status"]["expires"])},
    });
    ClusterRegistrationToken::deserialize(token)
        .ok()
        .and_then(|token| token.expiry())
        .is_some_and(|expiry| expiry.as_second() <= now())
}

impl Intake {
    async fn stored(&mut self, key: &Key) -> Result<Option<Record>> {
        self.transaction.get(key.kind, &key.namespace, &key.name).await
    }

    /// None unless it came from there.
    async fn copy(&mut self, key: &Key) -> Result<Option<Record>> {
        let Some(record) = self.stored(key).await? else { return Ok(None) };
        Ok(mark_of(&record.value()?).is_some().then_some(record))
    }

    /// With admission's warnings. What is rejected leaves the last good version in place.
    pub(super) async fn take(&mut self, key: &Key, object: &Value) -> Result<(Verdict, Vec<String>)> {
        if key.kind == Kind::ClusterRegistrationToken && has_expired(object) {
            return Ok((Verdict::Expired, Vec::new()));
        }
        if object[IS_TOO_DEEP] == true {
            return Ok((Verdict::Rejected("its spec is nested too deeply".into()), Vec::new()));
        }
        match self.admit(key, object).await {
            Ok(warnings) => Ok((Verdict::Settled, warnings)),
            Err(Rejection::Store(error)) => Err(error),
            Err(why) => {
                let mut why = why.to_string();
                pinnace_protocol::shorten(&mut why, crate::follower::MAX_MESSAGE_BYTES);
                Ok((Verdict::Rejected(why), Vec::new()))
            }
        }
    }

    async fn admit(&mut self, key: &Key, object: &Value) -> std::result::Result<Vec<String>, Rejection> {
        let (mut copy, mut old, mut was_retired) = (copy_of(key.kind, object), None, false);
        if let Some(record) = self.stored(key).await? {
            let (mut stored, labels) = (self.transaction.whole(&record).await?, record.labels()?);
            was_retired =
                stored["metadata"].as_object_mut().and_then(|it| it.remove("deletionTimestamp")).is_some();
            let is_new_here = mark_of(&stored).is_none() && !was_retired;
            let owner = match (key.kind, Owner::of(&labels)) {
                (Kind::Bundle | Kind::ImageScan, Some(owner @ (Owner::Apply(_) | Owner::Repo(_)))) => {
                    Some(owner.to_string())
                }
                _ => stored["metadata"]["annotations"]
                    .get(labels::TOKEN_UID)
                    .map(|_| "a registration token".into()),
            };
            if let Some(owner) = owner.filter(|_| is_new_here) {
                return Err(Rejection::conflict(
                    key.kind,
                    &key.name,
                    format!("on the upstream, that name belongs to {owner}"),
                ));
            } else if key.kind == Kind::Cluster && is_new_here && stored["status"]["credential"].is_object() {
                // A box that has enrolled here has brought a client ID of its own.
                copy["spec"]["clientID"] = stored["spec"]["clientID"].clone();
            }
            old = Some(stored);
        }
        let admission = Admission {
            kind: key.kind,
            namespace: &key.namespace,
            field_validation: "Warn",
            old: old.as_ref(),
            features: self.features,
        };
        let mut admitted = admission.admit(copy)?;
        if was_retired {
            admitted.revive();
        }
        if admitted.is_changed {
            // A token's life counts from then.
            if let Some(created) = object["metadata"].get("creationTimestamp") {
                admitted.object["metadata"]["creationTimestamp"] = created.clone();
            }
            admission.keep(&mut self.transaction, &actor(), &key.name, admitted.object).await?;
        }
        Ok(admitted.warnings)
    }

    /// `last` is its last state there, which may have asked to keep the clusters' objects.
    ///
    /// Bundles are only retired, so their removals count against the limit.
    pub(super) async fn delete(&mut self, key: &Key, last: Option<&Value>, orphans: bool) -> Result<()> {
        if self.copy(key).await?.is_none() {
            return Ok(());
        } else if let Some(last) = last.filter(|_| key.kind == Kind::Bundle) {
            self.take(key, last).await?;
        }
        let bundles = match key.kind {
            Kind::GitRepo if !orphans => {
                repos::made_by(&mut self.transaction, Kind::Bundle, &key.namespace, &key.name).await?
            }
            Kind::Bundle => self.stored(key).await?.into_iter().collect(),
            _ => Vec::new(),
        };
        for bundle in bundles {
            let id = key.beside(Kind::Bundle, &bundle.name);
            repos::safeguard(&mut self.transaction, &bundle, last.map_or(&Value::Null, |last| &last["spec"]))
                .await?;
            self.unmark(&id, None).await?;
            if let Some(bundle) = self.stored(&id).await? {
                self.transaction.retire_bundle(&bundle).await?;
            }
        }
        self.transaction.audit(actor().did("delete", key.kind.name(), (&key.namespace, &key.name), ""));
        match (key.kind, self.stored(key).await?) {
            (Kind::Bundle, _) | (_, None) => Ok(()),
            (Kind::GitRepo, Some(record)) => repos::delete(&mut self.transaction, &record).await,
            (_, Some(record)) => self.transaction.delete(&record).await,
        }
    }

    /// It stays, as an object like those that were written here, until one of its name is there again.
    pub(super) async fn leave_behind(&mut self, key: &Key, why: &str) -> Result<()> {
        if self.unmark(key, Some(why)).await? {
            let message = format!("it is kept, although {why}; to remove it, delete it on the upstream");
            tracing::warn!("{key}: {message}");
            let event = Event::new(key.kind, (&key.namespace, &key.name), "LeftBehind", message);
            self.transaction.put_events(&[event.warning()]).await?;
        }
        Ok(())
    }

    /// Returns whether it had the mark.
    async fn unmark(&mut self, key: &Key, why: Option<&str>) -> Result<bool> {
        let Some(record) = self.copy(key).await? else { return Ok(false) };
        let mut object = self.transaction.whole(&record).await?;
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"annotations": {labels::MIRRORED: null, labels::LEFT_BEHIND: why}}}),
        );
        self.transaction.put(key.kind, object).await.map(|_| true)
    }
}
