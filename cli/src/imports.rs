//! Stands in for the imports that only a cluster can resolve, for `render` and `diff`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use pinnace_crds::Import;
use pinnace_wiring::{Schema, read_as};
use serde_json::{Value, json};

#[derive(Clone, clap::Args)]
pub struct Imports {
    /// The value of an import, or with BUNDLE/NAME of one bundle's; it is text unless the schema rules that out; may be repeated
    #[arg(long = "import", value_name = "NAME=VALUE", value_parser = parse)]
    given: Vec<(String, String)>,
    /// The names that were used, and the warnings that were given.
    #[arg(skip)]
    seen: Arc<Mutex<BTreeSet<String>>>,
}

fn parse(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it takes NAME=VALUE")
}

/// Of the first type that its schema allows, so that a chart can be rendered at all.
fn placeholder(import: &Import) -> Value {
    let text = json!(format!("import-{}", import.name.to_lowercase()));
    let samples = [
        ("string", text),
        ("integer", json!(1)),
        ("boolean", json!(false)),
        ("object", json!({})),
        ("array", json!([])),
    ];
    let allowed = pinnace_wiring::allowed_types(&import.schema);
    samples.into_iter().find(|(name, _)| allowed.contains(name)).map(|(_, sample)| sample).unwrap_or_default()
}

impl Imports {
    fn is_news(&self, entry: &str) -> bool {
        self.seen.lock().is_ok_and(|mut seen| seen.insert(entry.into()))
    }

    fn value_of(&self, bundle: &str, import: &Import) -> Option<Value> {
        let find = |wanted: &str| self.given.iter().rfind(|(name, _)| name == wanted);
        let (name, text) = find(&format!("{bundle}/{}", import.name)).or(find(&import.name))?;
        self.is_news(name);
        Some(read_as(&import.schema, text.as_str().into()))
    }

    /// A flag counts over any source.
    pub fn bind(&self, bundle: &str, import: &mut Import) {
        if let Some(value) = self.value_of(bundle, import) {
            import.from = None;
            import.fill(value);
        }
    }

    /// Gives each import that has no value yet its flag's, its default, or a placeholder.
    pub fn complete(&self, bundle: &str, imports: &mut [Import]) -> Result<()> {
        for import in imports.iter_mut().filter(|import| import.value().is_none()) {
            let (name, given) = (&import.name, self.value_of(bundle, import));
            let value = given.or(import.default.clone().map(|default| default.0));
            let checked = value.iter().try_for_each(|value| Schema::new(&import.schema)?.check(value));
            checked.map_err(|why| anyhow!("import {name}: the value {why}"))?;
            let warning = format!(
                "import {name} gets its value on the cluster, so a placeholder is used; --import {name}=VALUE stands in for it"
            );
            if value.is_none() && self.is_news(&warning) {
                crate::warn(warning);
            }
            import.fill(value.unwrap_or_else(|| placeholder(import)));
        }
        Ok(())
    }

    pub fn refuse_unused(&self) -> Result<()> {
        self.given.iter().try_for_each(|(name, _)| {
            ensure!(!self.is_news(name), "--import: there is no import {name}");
            Ok(())
        })
    }
}
