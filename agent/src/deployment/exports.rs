//! Reads the deployment's exports from its live objects, and offers them to the others.

use pinnace_crds::{AnyValue, DeploymentReport, Export, ExportStatus, ObjectRef};
use pinnace_wiring::{Objects, Schema};
use serde_json::Value;
use tokio::time::Instant;

use super::Deployment;
use super::progress::{Finding, Retry};
use super::report::non_ready;
use crate::cluster::lookout::Lookout;
use crate::cluster::{ApiError, redact};
use crate::decide::encodings::Readings;
use crate::decide::exchange::Offer;
use crate::decide::readiness::Health;

/// Under a key with one of these in its name, even a short value is a password.
const PASSWORD_KEYS: [&str; 4] = ["pass", "pwd", "secret", "token"];

fn is_secret(id: &ObjectRef) -> bool {
    id.api_version == "v1" && id.kind == "Secret"
}

fn passwords_in(secret: &Value) -> Vec<String> {
    let is_password = |(key, value): &(&str, String)| {
        value.len() >= redact::SHORTEST_PASSWORD
            || PASSWORD_KEYS.iter().any(|part| key.to_lowercase().contains(part))
    };
    redact::secret_data(secret).filter(is_password).map(|(_, value)| value).collect()
}

/// Whether an export has any of these in it, in any encoding.
fn quotes(offer: &Offer, secrets: &[String]) -> bool {
    let Ok(value) = &offer.value else { return false };
    let text = value.to_string();
    redact::without(text.clone(), secrets) != text
}

fn has_login(offer: &Offer) -> bool {
    let mut readings = Readings::default();
    offer.value.iter().for_each(|value| readings.add_value(value));
    readings.have_login()
}

#[derive(Default)]
pub(super) struct Exporting {
    pub lookout: Lookout,
    /// They have been read since anything last happened that could change them.
    pub is_fresh: bool,
    /// Why they could not be read just now. Meanwhile no importer starts a new version on the old ones.
    pub trouble: Option<String>,
    retry: Retry,
}

impl Deployment {
    fn is_producing(&self) -> bool {
        let is_sound = |progress: &super::Progress| {
            matches!(progress.finding, Finding::InSync | Finding::Drifted(..) | Finding::Missing(_))
                && progress.health == Health::Ready
        };
        self.record.current.is_good
            && self.record.operation.is_none()
            && self.is_fully_applied()
            && self.progress.iter().all(is_sound)
    }

    /// A chart may make its password in a hook.
    fn own_objects(&self) -> impl Iterator<Item = &ObjectRef> {
        let current = &self.record.current;
        let hooks = current.hooks.iter().map(|entry| &entry.id);
        current.managed().chain(hooks.filter(|id| !current.managed().any(|own| own == *id)))
    }

    fn source_of(&self, export: &Export) -> Result<&ObjectRef, String> {
        let (current, mut own) = (&self.record.current, Vec::from_iter(self.own_objects()));
        own.dedup();
        let place = Objects::from(&export.from).find(own.iter().copied(), &current.policy.namespace)?;
        own.get(place).copied().ok_or_else(String::new)
    }

    fn sources(&self) -> Vec<ObjectRef> {
        let mut ids = Vec::new();
        for id in
            self.record.current.policy.wiring.exports.iter().filter_map(|export| self.source_of(export).ok())
        {
            ids.extend((!ids.contains(id)).then(|| id.clone()));
        }
        ids
    }

    /// They are examined first, so that an edit which is about to be repaired reaches no importer.
    pub(super) fn note_exports_touched(&mut self) {
        let sources = self.sources();
        let objects = self.record.current.objects.iter().zip(&mut self.progress);
        objects
            .filter(|(entry, _)| sources.contains(&entry.id))
            .for_each(|(_, progress)| progress.look_again());
        self.exporting.is_fresh = false;
    }

    pub(super) fn exports_due(&self) -> Option<Instant> {
        self.exporting.retry.due().filter(|_| self.exporting.trouble.is_some())
    }

    pub(super) async fn offer(&mut self) {
        let sources = self.sources();
        self.exporting.lookout.follow(&self.context.api, sources);
        let wiring = &self.record.current.policy.wiring;
        let is_due = !self.exporting.is_fresh && !wiring.namespace.is_empty() && self.is_producing();
        if is_due && self.exporting.retry.is_waiting() {
            return;
        }
        self.exporting.trouble = None;
        if !is_due {
            return;
        }
        let outcome = Box::pin(self.read_exports()).await;
        self.exporting.retry.note(outcome.is_err());
        match outcome {
            Ok(offers) => {
                self.exporting.is_fresh = true;
                if self.context.exchange.lock().offer(&self.name, offers) {
                    self.context.claims_changed.send_replace(());
                }
            }
            Err(error) => self.exporting.trouble = Some(format!("its exports cannot be read: {error}")),
        }
    }

    /// It fails only for a cause that may pass.
    async fn read_exports(&self) -> Result<Vec<Offer>, ApiError> {
        let policy = &self.record.current.policy;
        let (api, mut offers, mut secrets) =
            (self.context.api_for(policy), Vec::new(), Vec::from_iter(self.secrets.iter().cloned()));
        // Each object is read once, so that a user's name and password are from the same moment.
        let mut objects = Vec::new();
        for id in self.sources() {
            let live = match api.get(&id).await {
                Err(error) if error.may_pass() => return Err(error),
                Err(error) => Err(format!("cannot be read: {}", error.explain(&[]))),
                Ok(live) => live.ok_or("does not exist".to_owned()),
            };
            objects.push((id, live));
        }
        for export in &policy.wiring.exports {
            let import = policy.wiring.imports.iter().find(|import| import.name == export.from.import);
            let found = match import {
                Some(import) => {
                    policy.wiring.value_of(import).ok_or(format!("import {} has no value", import.name))
                }
                None => self.source_of(export).and_then(|id| {
                    let live = objects
                        .iter()
                        .find(|(other, _)| other == id)
                        .map_or(Err(String::new()), |(_, live)| live.clone());
                    let value = live
                        .and_then(|live| pinnace_wiring::read(export, live))
                        .map_err(|why| format!("{id} {why}"))?;
                    Ok((value, is_secret(id)))
                }),
            };
            let is_secret = found.as_ref().is_ok_and(|(_, is_secret)| *is_secret);
            let value = found.and_then(|(value, _)| {
                if is_secret {
                    redact::collect_leaves(&value, &mut secrets);
                }
                let schema =
                    Schema::new(&export.schema).map_err(|why| format!("the export's schema {why}"))?;
                schema.check_as(&value, is_secret).map(|()| value).map_err(|why| format!("the value {why}"))
            });
            offers.push(Offer {
                name: export.name.clone(),
                within: export.within.clone(),
                value,
                is_secret,
                objects: self
                    .source_of(export)
                    .ok()
                    .filter(|_| import.is_none())
                    .into_iter()
                    .cloned()
                    .collect(),
                passes_on: import.and_then(|import| import.producer().cloned()),
            });
        }
        // A URL in a ConfigMap may have a password in it, also one that has just been replaced.
        let is_public = |offer: &Offer| !offer.is_secret && offer.value.is_ok();
        for id in
            Vec::from_iter(self.own_objects().filter(|id| is_secret(id) && offers.iter().any(is_public)))
        {
            let passwords = match objects.iter().find(|(other, _)| other == id) {
                Some((_, read)) => read.iter().flat_map(passwords_in).collect(),
                None => match api.get(id).await {
                    Err(error) if error.may_pass() => return Err(error),
                    live => passwords_in(&live.ok().flatten().unwrap_or_default()),
                },
            };
            for offer in offers.iter_mut().filter(|offer| !offer.objects.iter().any(is_secret)) {
                if quotes(offer, &passwords) {
                    offer.is_secret = true;
                    offer.objects.push(id.clone());
                }
            }
        }
        let exchange = self.context.exchange.lock();
        for offer in &mut offers {
            let was_secret = exchange
                .offers_of(&self.name)
                .iter()
                .any(|old| old.is_secret && old.value.is_ok() && old.value == offer.value);
            offer.is_secret |= was_secret || quotes(offer, &secrets) || has_login(offer);
        }
        Ok(offers)
    }

    /// An export without a value keeps its deployment from being ready, and so stops a rollout.
    pub(super) fn describe_exports(&self, report: &mut DeploymentReport) {
        let exchange = self.context.exchange.lock();
        for Offer { name, value, is_secret, .. } in exchange.offers_of(&self.name) {
            let message = self.without_secrets(value.as_ref().err().cloned().unwrap_or_default());
            if value.is_err() && !report.pending {
                let object = ObjectRef { kind: "export".into(), name: name.clone(), ..ObjectRef::default() };
                report.non_ready_status.insert(0, non_ready(&object, String::new(), true, message.clone()));
            }
            let value = value.clone().ok().filter(|_| !is_secret).map(AnyValue);
            report.exports.push(ExportStatus { name: name.clone(), value, secret: *is_secret, message });
        }
    }
}
