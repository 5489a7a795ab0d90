//! What the cluster's deployments export, and what that makes of another's imports.
//!
//! Offers are only in memory. After a restart each producer reads its exports again, and until then its importers keep their values.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pinnace_crds::{
    BundleRef, Dependency, DeploymentOptions, Digest, Export, Import, ImportSource, MAX_IMPORTED_BYTES,
    ObjectRef, State,
};
use pinnace_wiring::Schema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::redact;
use crate::state::is_default;

/// The part of a release's options that is stored for this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wiring {
    /// The Bundle's, on the upstream.
    pub namespace: String,
    /// Those from other bundles, and those that an export passes on.
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
    /// What the release was rendered with.
    #[serde(skip_serializing_if = "is_default")]
    pub imported: Imported,
}

/// An export, as it was last read.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub name: String,
    pub within: String,
    pub value: Result<Value, String>,
    pub is_secret: bool,
    /// The object that it was read from, and the bundle's Secrets that it quotes.
    pub objects: Vec<ObjectRef>,
    /// The export that it passes on, if any.
    pub passes_on: Option<ImportSource>,
}

#[derive(Default)]
pub struct Exchange {
    members: BTreeMap<Arc<str>, Member>,
}

#[derive(Default)]
struct Member {
    namespace: String,
    producers: BTreeSet<String>,
    /// None until it has been ready. They outlast a spell in which it is not.
    offers: Option<Vec<Offer>>,
}

/// How a producer stands, besides what it offers.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// The upstream has said that this cluster is not to have it.
    Absent,
    Ready,
    Unknown,
}

/// By the imports' names, each with whether it is secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imported(pub BTreeMap<String, (Value, bool)>);

#[derive(Debug, PartialEq)]
pub enum Unmet {
    /// For this producer.
    Waiting(String),
    Invalid(String),
}

/// In these, a bundle's objects are there and healthy.
pub const PRODUCING: [State; 2] = [State::Ready, State::Modified];

impl Wiring {
    pub fn of(options: &DeploymentOptions, namespace: &str) -> Self {
        let is_needed = |import: &&Import| {
            import.producer().is_some()
                || options.exports.iter().any(|export| export.from.import == import.name)
        };
        let imports =
            options.imports.iter().filter(is_needed).map(|import| Import { to: None, ..import.clone() });
        Self {
            namespace: namespace.into(),
            imports: imports.collect(),
            exports: options.exports.clone(),
            ..Self::default()
        }
    }

    pub fn producers(&self) -> impl Iterator<Item = &String> {
        self.imports.iter().filter_map(Import::producer).map(|from| &from.bundle)
    }

    pub fn has_secrets(&self) -> bool {
        self.imported.0.values().any(|(_, is_secret)| *is_secret)
    }

    /// What it has for an import of this name and source.
    pub fn value_of(&self, import: &Import) -> Option<(Value, bool)> {
        let is_same = self.imports.iter().any(|own| (&own.name, &own.from) == (&import.name, &import.from));
        let literal = || Some((import.value()?.clone(), false));
        self.imported.0.get(&import.name).filter(|_| is_same).cloned().or_else(literal)
    }

    /// The end of a sentence with these causes of waiting, which names the imports behind them.
    pub fn awaiting(&self, causes: &[String]) -> String {
        let is_named = |from: &ImportSource| {
            causes.iter().any(|cause| cause.split([' ', ',']).nth(1) == Some(&from.bundle))
        };
        let imports = self.imports.iter().filter(|import| import.producer().is_some_and(is_named));
        let names = Vec::from_iter(imports.map(|import| import.name.as_str())).join(", ");
        if names.is_empty() { names } else { format!(", to import {names}") }
    }

    /// What the imports imply. With a default, a producer counts only if the cluster is to have it.
    pub fn dependencies(&self, is_present: impl Fn(&str) -> bool) -> Vec<Dependency> {
        let needed = self.imports.iter().filter_map(|import| {
            import
                .producer()
                .map(|from| &from.bundle)
                .filter(|bundle| import.default.is_none() || is_present(bundle))
        });
        let dependency = |name: &String| Dependency {
            reference: BundleRef { name: name.clone(), selector: None, accepted_states: PRODUCING.into() },
            bundles: vec![name.clone()],
        };
        BTreeSet::from_iter(needed).into_iter().map(dependency).collect()
    }
}

impl Imported {
    /// What no message may show.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        self.0
            .values()
            .filter(|(_, is_secret)| *is_secret)
            .for_each(|(value, _)| redact::collect_leaves(value, &mut secrets));
        secrets
    }
}

impl Exchange {
    /// `wirings` are those of the releases that it is about to get, has, or may roll back to.
    pub fn join(&mut self, deployment: &Arc<str>, wirings: &[&Wiring]) {
        let Some(wiring) = wirings.iter().find(|wiring| !wiring.namespace.is_empty()) else {
            return drop(self.members.remove(deployment));
        };
        let member = self.members.entry(deployment.clone()).or_default();
        member.namespace.clone_from(&wiring.namespace);
        member.producers = wirings.iter().flat_map(|wiring| wiring.producers()).cloned().collect();
    }

    /// Returns whether that is news.
    pub fn offer(&mut self, deployment: &str, offers: Vec<Offer>) -> bool {
        self.members.get_mut(deployment).is_some_and(|member| member.offers.replace(offers) != member.offers)
    }

    pub fn offers_of(&self, deployment: &str) -> &[Offer] {
        self.members.get(deployment).and_then(|member| member.offers.as_deref()).unwrap_or_default()
    }

    /// The objects that one must be able to read in order to know this value of an export.
    /// None while the export has no such value.
    pub fn objects_behind(&self, from: &ImportSource, value: &Value) -> Option<Vec<ObjectRef>> {
        let mut from = from;
        let mut objects = Vec::new();
        // Any longer chain is a cycle.
        for _ in 0..self.members.len() {
            let mut offers = self.offers_of(&from.bundle).iter();
            let offer =
                offers.find(|offer| offer.name == from.export && offer.value.as_ref() == Ok(value))?;
            objects.extend(offer.objects.iter().cloned());
            match &offer.passes_on {
                Some(next) => from = next,
                None => return Some(objects),
            }
        }
        None
    }

    /// It changes with anything that these producers offer.
    pub fn digest_of<'a>(
        &self,
        producers: impl Iterator<Item = &'a String>,
        standing: impl Fn(&str) -> Standing,
    ) -> Digest {
        let each = producers.map(|name| match self.members.get(name.as_str()) {
            Some(member) => format!("{name} {:?}", member.offers),
            None => format!("{name} {}", standing(name) as u8),
        });
        Digest::of(String::from_iter(each))
    }

    /// None of those that it imports from in turn, or two that have come to import from each other could never go.
    pub fn importers_of(&self, deployment: &str) -> Vec<Arc<str>> {
        let Some(own) = self.members.get(deployment) else { return Vec::new() };
        let (mut upstream, mut open) = (BTreeSet::new(), Vec::from_iter(&own.producers));
        while let Some(name) = open.pop() {
            if upstream.insert(name.as_str()) {
                open.extend(self.members.get(name.as_str()).into_iter().flat_map(|member| &member.producers));
            }
        }
        let importers = self.members.iter().filter(|(name, other)| {
            other.namespace == own.namespace
                && other.producers.contains(deployment)
                && !upstream.contains(&***name)
        });
        importers.map(|(name, _)| name.clone()).collect()
    }

    /// The error says why there is no such export. None while that is not known.
    fn find(
        &self,
        namespace: &str,
        from: &ImportSource,
        standing: Standing,
    ) -> Option<Result<&Offer, &'static str>> {
        let offers = match (self.members.get(from.bundle.as_str()), standing) {
            (Some(member), _) if member.namespace != namespace => {
                return Some(Err("the bundle of that name here is from another namespace"));
            }
            (Some(Member { offers: Some(offers), .. }), _) => offers.as_slice(),
            (None, Standing::Ready) => &[],
            (None, Standing::Absent) => return Some(Err("that bundle is not deployed to this cluster")),
            _ => return None,
        };
        Some(match offers.iter().find(|offer| offer.name == from.export) {
            Some(offer) if offer.within == from.within => Ok(offer),
            Some(_) => Err("that bundle is an installation, whose exports only its siblings see"),
            None => Err("that bundle has no such export on this cluster"),
        })
    }

    /// A default stands in for what is known to be missing, and never for what is late or wrong.
    /// What is late keeps the value that it has in `deployed`. A secret is left for the caller to check against its schema.
    pub fn resolve(
        &self,
        wiring: &Wiring,
        deployed: &Wiring,
        standing: impl Fn(&str) -> Standing,
    ) -> Result<Imported, Unmet> {
        let (mut imported, mut awaited, mut bytes) = (Imported::default(), None, 0);
        for (import, from) in wiring.imports.iter().filter_map(|import| Some((import, import.producer()?))) {
            let invalid = |why: &str| Unmet::Invalid(format!("import {}, from {from}: {why}", import.name));
            let value = match (self.find(&wiring.namespace, from, standing(&from.bundle)), &import.default) {
                (Some(Ok(offer)), _) => (offer.value.clone().map_err(|why| invalid(&why))?, offer.is_secret),
                (Some(Err(_)), Some(default)) => (default.0.clone(), false),
                (Some(Err(why)), None) => return Err(invalid(why)),
                (None, _) => {
                    let Some(value) = deployed.value_of(import) else {
                        awaited = Some(from.bundle.clone());
                        continue;
                    };
                    value
                }
            };
            bytes += value.0.to_string().len();
            if bytes > MAX_IMPORTED_BYTES {
                return Err(invalid(&format!("with it the imports exceed {} KiB", MAX_IMPORTED_BYTES >> 10)));
            }
            if !value.1 {
                check_schema(import, &value.0, false).map_err(|why| invalid(&why))?;
            }
            imported.0.insert(import.name.clone(), value);
        }
        awaited.map_or(Ok(imported), |bundle| Err(Unmet::Waiting(bundle)))
    }
}

pub fn check_schema(import: &Import, value: &Value, is_secret: bool) -> Result<(), String> {
    let schema = Schema::new(&import.schema).map_err(|why| format!("its schema {why}"))?;
    schema.check_as(value, is_secret).map_err(|why| format!("the value {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn importing(from: &str, namespace: &str) -> Wiring {
        let import = json!({"name": "a", "from": {"bundle": from, "export": "x"}, "default": "spare", "schema": {"minLength": 3}});
        Wiring::of(&from_value(json!({"imports": [import]})).unwrap(), namespace)
    }

    fn with_db(offers: Option<(&str, &str, Result<&str, &str>)>) -> Exchange {
        let (mut exchange, db) = (Exchange::default(), Wiring { namespace: "n".into(), ..Wiring::default() });
        exchange.join(&"db".into(), &[&db]);
        if let Some((name, within, value)) = offers {
            let value = value.map(Value::from).map_err(String::from);
            let offer = Offer {
                name: name.into(),
                within: within.into(),
                value,
                is_secret: true,
                objects: vec![ObjectRef::default()],
                passes_on: None,
            };
            exchange.offer("db", vec![offer]);
        }
        exchange
    }

    #[test]
    fn a_default_is_for_what_is_missing_and_not_for_what_is_late_or_wrong() {
        let outcome = |exchange: Exchange, namespace, deployed: &Wiring, standing| match exchange.resolve(
            &importing("db", namespace),
            deployed,
            |_| standing,
        ) {
            Ok(imported) => imported.0["a"].0.as_str().unwrap().to_owned(),
            Err(unmet) => format!("{unmet:?}"),
        };
        let (waits, offered) =
            (r#"Waiting("db")"#, |name, within, value| with_db(Some((name, within, value))));
        for (exchange, standing, expected) in [
            (Exchange::default(), Standing::Absent, "spare"),
            (Exchange::default(), Standing::Ready, "spare"),
            (Exchange::default(), Standing::Unknown, waits),
            (with_db(None), Standing::Absent, waits),
            (offered("x", "", Ok("real")), Standing::Absent, "real"),
            (offered("y", "", Ok("real")), Standing::Ready, "spare"),
            (offered("x", "parent", Ok("real")), Standing::Ready, "spare"),
            (
                offered("x", "", Err("it is gone")),
                Standing::Ready,
                r#"Invalid("import a, from export x of bundle db: it is gone")"#,
            ),
        ] {
            assert_eq!(outcome(exchange, "n", &Wiring::default(), standing), expected);
        }
        let deployed = |from| Wiring {
            imported: Imported([("a".into(), (json!("last"), false))].into()),
            ..importing(from, "n")
        };
        assert_eq!(outcome(with_db(None), "n", &deployed("db"), Standing::Unknown), "last");
        assert_eq!(outcome(with_db(None), "n", &deployed("former"), Standing::Unknown), waits);
        assert_eq!(
            outcome(offered("x", "", Ok("real")), "other", &Wiring::default(), Standing::Ready),
            "spare"
        );
    }

    #[test]
    fn a_secret_that_breaks_its_schema_is_not_shown() {
        let import = &importing("db", "n").imports[0];
        assert_eq!(
            check_schema(import, &json!("pw"), true).unwrap_err(),
            "the value breaks the rule minLength: 3"
        );
    }

    #[test]
    fn a_secret_that_is_passed_on_keeps_its_source() {
        let source = |bundle: &str| importing(bundle, "n").imports[0].producer().cloned();
        let mut exchange = with_db(Some(("x", "", Ok("real"))));
        let passed =
            Offer { objects: Vec::new(), passes_on: source("db"), ..exchange.offers_of("db")[0].clone() };
        exchange.join(&"relay".into(), &[&importing("db", "n")]);
        exchange.offer("relay", vec![passed]);

        let behind = |value: &str| exchange.objects_behind(&source("relay").unwrap(), &json!(value));
        assert_eq!(behind("real"), Some(vec![ObjectRef::default()]));
        assert_eq!(behind("former"), None);
    }

    #[test]
    fn a_removal_waits_for_no_other_tenant_and_for_no_cycle() {
        let mut exchange = with_db(None);
        exchange.join(&"shop".into(), &[&importing("db", "n")]);
        exchange.join(&"stranger".into(), &[&importing("db", "other")]);
        assert_eq!(exchange.importers_of("db"), ["shop".into()]);
        exchange.join(&"db".into(), &[&importing("shop", "n")]);
        assert_eq!((exchange.importers_of("db"), exchange.importers_of("shop")), (vec![], vec![]));
    }
}
