//! Keeps `namespaceLabels` and `namespaceAnnotations` on a namespace that the bundle does not declare.
//!
//! Each deployment applies them under a field manager of its own, so it adds to the namespace's own
//! and to other bundles', and what it stops setting goes.

mod pod_security;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Deployment;
use super::progress::Retry;
use crate::cluster::lookout::Lookout;
use crate::cluster::{ApiError, namespace_ref};
use crate::decide::fields::MANAGER;
use crate::decide::pace::Pace;
use crate::decide::{items, marks, text};
use crate::state::Release;

const CONTEST_RECHECK: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct NamespaceUpkeep {
    pub lookout: Lookout,
    pub due: Option<Instant>,
    /// The options have changed, so this is no repair.
    is_new: bool,
    pace: Pace,
    retry: Retry,
    pub error: Option<String>,
    pub warnings: Vec<String>,
}

impl NamespaceUpkeep {
    pub(super) fn expect(&mut self, old: &Release, new: &Release) {
        let (old, new) = (&old.policy, &new.policy);
        let has_any = old.namespace_metadata.is_some() || new.namespace_metadata.is_some();
        if has_any && old != new {
            (self.due, self.is_new) = (Some(Instant::now()), true);
        }
    }
}

/// The keys of the labels or annotations that an entry of `managedFields` owns.
fn owned_keys<'a>(entry: &'a Value, part: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let fields = entry["fieldsV1"]["f:metadata"][format!("f:{part}")].as_object();
    fields.into_iter().flatten().filter_map(|(key, _)| key.strip_prefix("f:"))
}

impl Deployment {
    pub(super) async fn keep_namespace(&mut self) {
        let latest = self.record.wanted();
        let id = namespace_ref(&latest.policy.namespace);
        let is_ours_to_do = latest.version.is_some() && !latest.managed().any(|declared| *declared == id);
        let is_watched = is_ours_to_do && latest.policy.namespace_metadata.is_some();
        self.namespace.lookout.follow(&self.context.api, Vec::from_iter(is_watched.then_some(id.clone())));
        if self.namespace.due.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        self.namespace.warnings.clear();
        let outcome = if is_ours_to_do { self.label_namespace().await } else { Ok(()) };
        let upkeep = &mut self.namespace;
        upkeep.retry.note(outcome.is_err());
        upkeep.is_new &= outcome.is_err() || upkeep.due.is_some();
        upkeep.due = upkeep.due.or(upkeep.retry.due());
        upkeep.error = outcome
            .err()
            .map(|error| format!("cannot set the labels and annotations of {id}: {}", error.explain(&[])));
    }

    async fn label_namespace(&mut self) -> Result<(), ApiError> {
        let (policy, upkeep) = (&self.record.wanted().policy, &mut self.namespace);
        let (api, id, manager) = (
            self.context.api_for(policy),
            namespace_ref(&policy.namespace),
            format!("{MANAGER}/{}", self.name),
        );
        if let Some(namespace) = policy.own_namespace(&self.name).filter(|_| upkeep.is_new) {
            api.ensure_namespace(namespace).await?;
        }
        // Its return wakes us.
        let Some(live) = api.get(&id).await?.filter(|live| !marks::is_terminating(live)) else {
            return Ok(());
        };
        let mut metadata = policy.namespace_metadata.clone().unwrap_or(json!({}));
        let mut is_as_wanted = true;
        for part in ["labels", "annotations"] {
            let (own, others): (Vec<_>, Vec<_>) = items(&live["metadata"]["managedFields"])
                .iter()
                .filter(|entry| match text(&entry["manager"]).split_once('/') {
                    Some((MANAGER, deployment)) => {
                        *deployment == *self.name || self.context.claims.lock().has(deployment)
                    }
                    _ => entry["manager"] == MANAGER && marks::agent(&live).is_some(),
                })
                .partition(|entry| entry["manager"] == manager.as_str());
            let mut wanted = metadata[part].as_object().cloned().unwrap_or_default();
            wanted.retain(|key, value| {
                let is_allowed = part != "labels" || pod_security::may_set(&live, &manager, key, value);
                if !is_allowed {
                    upkeep.warnings.push(format!(
                        "{id}: {key} is not set, since it would loosen what someone else has set"
                    ));
                }
                is_allowed
            });
            wanted.retain(|key, value| {
                let is_contested = live["metadata"][part][key] != *value
                    && others.iter().any(|entry| owned_keys(entry, part).any(|owned| owned == key));
                upkeep.warnings.extend(
                    is_contested
                        .then(|| format!("{id}: another bundle gives {key} another value, which stays")),
                );
                !is_contested
            });
            let owned = own.into_iter().flat_map(|entry| owned_keys(entry, part));
            is_as_wanted &= owned.eq(wanted.keys().map(String::as_str));
            is_as_wanted &= wanted.iter().all(|(key, value)| live["metadata"][part][key] == *value);
            metadata[part] = wanted.into();
        }
        let now = Instant::now();
        // The other bundle's going would show on no watch.
        upkeep.due = (!upkeep.warnings.is_empty()).then_some(now + CONTEST_RECHECK);
        if is_as_wanted {
            return Ok(());
        } else if !upkeep.is_new
            && (!policy.repair || marks::is_held(&live) || upkeep.pace.not_before(now).is_some())
        {
            upkeep.warnings.push(format!("{id}: its labels or annotations differ from the bundle's"));
            upkeep.due = upkeep.pace.not_before(now);
            return Ok(());
        }
        upkeep.pace.count_repair(now);
        metadata["name"] = id.name.as_str().into();
        api.apply_as(&manager, &id, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await
    }
}
