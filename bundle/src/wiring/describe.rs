//! A bundle's wiring in words.

use pinnace_crds::{Bundle, DeploymentOptions, Export, ExportStatus, Import};
use pinnace_wiring::{Destination, Objects};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::in_any_variant;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Wire {
    /// `import` or `export`.
    pub direction: String,
    pub name: String,
    pub from: String,
    /// An import's destinations, or an export's importers.
    pub to: Vec<String>,
    /// Where it is known off the cluster, and may be seen.
    pub value: Option<Value>,
    pub note: String,
}

impl Wire {
    fn note(&mut self, status: Option<&ExportStatus>) {
        if let Some(ExportStatus { value, secret, message, .. }) = status {
            self.value = value.clone().map(|value| value.0);
            self.note = if *secret && message.is_empty() {
                "it is secret, and stays on the cluster".into()
            } else {
                message.clone()
            };
        }
    }
}

/// `neighbours` are the bundles of its namespace. `status` gives a bundle's exports as some cluster has reported them.
pub fn wires<'a>(
    name: &str,
    options: &DeploymentOptions,
    neighbours: &[Bundle],
    status: impl Fn(&str) -> &'a [ExportStatus],
) -> Vec<Wire> {
    let reported = |bundle: &str, export: &str| status(bundle).iter().find(|it| it.name == export);
    let of_import = |import: &Import| {
        let from = import.from.as_ref().map_or("a customization".into(), ToString::to_string);
        let mut wire = Wire {
            direction: "import".into(),
            name: import.name.clone(),
            from: if import.default.is_some() && from != "a literal" {
                format!("{from}, or its default")
            } else {
                from
            },
            to: Destination::of(import).unwrap_or_default().iter().map(ToString::to_string).collect(),
            value: import.value().cloned(),
            note: String::new(),
        };
        wire.note(import.producer().and_then(|from| reported(&from.bundle, &from.export)));
        if let Some(from) = import.producer().filter(|_| wire.value.is_none() && wire.note.is_empty()) {
            let producer = neighbours.iter().find(|it| it.metadata.name == from.bundle);
            wire.note = match producer.map(|it| in_any_variant(&it.spec, |it| it.exports)) {
                None => "there is no such bundle".into(),
                Some(exports) if exports.iter().all(|it| it.name != from.export) => {
                    "that bundle has no such export".into()
                }
                Some(_) => String::new(),
            };
        }
        wire
    };
    let others = neighbours
        .iter()
        .filter(|other| !options.exports.is_empty() && other.metadata.deletion_timestamp.is_empty());
    let others = Vec::from_iter(
        others.map(|other| (&other.metadata.name, in_any_variant(&other.spec, |it| it.imports))),
    );
    let of_export = |Export { name: export, from, .. }: &Export| {
        let takes_it =
            |import: &&Import| import.producer().is_some_and(|it| it.bundle == name && it.export == *export);
        let importers = others.iter().flat_map(|(other, imports)| {
            imports
                .iter()
                .filter(takes_it)
                .map(move |import| format!("import {} of bundle {other}", import.name))
        });
        let mut wire = Wire {
            direction: "export".into(),
            name: export.clone(),
            from: match from.import.as_str() {
                "" => format!("{} of {}", from.json_path, Objects::from(from)),
                import => format!("its import {import}"),
            },
            to: importers.collect(),
            ..Wire::default()
        };
        wire.to.dedup();
        wire.note(reported(name, export));
        wire
    };
    options.imports.iter().map(of_import).chain(options.exports.iter().map(of_export)).collect()
}
