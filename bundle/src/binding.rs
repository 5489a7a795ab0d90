//! Makes one installation of a blueprint: what it takes from its entry, and from its parent. It does no I/O.

use std::collections::BTreeMap;

use pinnace_crds::{
    AnyObject, Bundle, BundleSpec, DeploymentOptions, ExportSource, Import, ImportSource, Target, labels,
    names, schema,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::merge;
use crate::wiring::{self, Stage};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Installation {
    pub name: String,
    /// A path from the parent's folder.
    pub blueprint: String,
    pub namespace: String,
    /// By the names of the blueprint's imports.
    pub bindings: BTreeMap<String, ImportSource>,
}

/// A bundle with its installations.
pub(crate) struct Parent<'a> {
    pub name: &'a str,
    pub installations: &'a [Installation],
}

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let hint = schema::nearest(name, known).map(|like| format!("; did you mean {like}?"));
    format!("{what} {name}{}", hint.unwrap_or_default())
}

/// Where and how carefully to deploy is the parent's to say. What to render is the blueprint's, and so is what it will not have deleted.
fn handed_down(
    parent: &DeploymentOptions,
    installation: &Installation,
    blueprint: &DeploymentOptions,
) -> DeploymentOptions {
    let own =
        |parents: &String| if installation.namespace.is_empty() { parents.clone() } else { String::new() };
    let unless_refused = |parents: Option<bool>, own: Option<bool>| parents.filter(|_| own != Some(false));
    DeploymentOptions {
        namespace: own(&parent.namespace),
        default_namespace: own(&parent.default_namespace),
        namespace_labels: parent.namespace_labels.clone(),
        namespace_annotations: parent.namespace_annotations.clone(),
        create_namespace: parent.create_namespace,
        delete_namespace: unless_refused(parent.delete_namespace, blueprint.delete_namespace),
        service_account: parent.service_account.clone(),
        correct_drift: parent.correct_drift.clone(),
        force_sync_generation: parent.force_sync_generation,
        keep_resources: parent.keep_resources.filter(|_| blueprint.keep_resources != Some(true)),
        delete_crd_resources: unless_refused(parent.delete_crd_resources, blueprint.delete_crd_resources),
        delete_data_resources: unless_refused(parent.delete_data_resources, blueprint.delete_data_resources),
        ..DeploymentOptions::default()
    }
}

impl Parent<'_> {
    pub(crate) fn name_of(&self, installation: &str) -> String {
        names::fit(&format!("{}-{installation}", self.name))
    }

    /// An installation becomes the bundle that it is.
    fn localise(&self, from: &mut ImportSource) -> Result<(), String> {
        let (wanted, mut known) =
            (std::mem::take(&mut from.installation), self.installations.iter().map(|it| it.name.as_str()));
        if !wanted.is_empty() && !known.clone().any(|name| name == wanted) {
            return Err(unknown("there is no installation", &wanted, &mut known));
        } else if !wanted.is_empty() {
            (from.bundle, from.within) = (self.name_of(&wanted), self.name.into());
        }
        Ok(())
    }

    /// For the parent's own options. An export of an installation's is passed on through an import.
    pub(crate) fn wire(&self, options: &mut DeploymentOptions) -> Result<(), String> {
        for export in options.exports.iter_mut().filter(|export| !export.from.installation.is_empty()) {
            let ExportSource { installation, export: inner, .. } = std::mem::take(&mut export.from);
            export.from.import = format!("{installation}.{inner}");
            if options.imports.iter().all(|import| import.name != export.from.import) {
                let from = Some(ImportSource { installation, export: inner, ..ImportSource::default() });
                options.imports.push(Import {
                    name: export.from.import.clone(),
                    from,
                    schema: export.schema.clone(),
                    ..Import::default()
                });
            }
        }
        options.imports.iter_mut().try_for_each(|Import { name, from, .. }| {
            from.iter_mut()
                .try_for_each(|from| self.localise(from))
                .map_err(|why| format!("import {name}: {why}"))
        })
    }

    /// One that is bound to the parent's import takes that one's source, so no value goes through the parent's bundle.
    fn bind(
        &self,
        parent: &DeploymentOptions,
        installation: &Installation,
        mut import: Import,
    ) -> Result<Import, String> {
        match installation.bindings.get(&import.name).cloned() {
            Some(from) if !from.import.is_empty() => {
                let known = || parent.imports.iter().map(|it| it.name.as_str());
                let outer = parent.imports.iter().find(|outer| outer.name == from.import);
                let outer = outer
                    .cloned()
                    .ok_or_else(|| unknown("this fleet.yaml has no import", &from.import, known()))?;
                if let Some(why) = pinnace_wiring::clash(&outer.schema, &import.schema) {
                    return Err(format!(
                        "it does not fit import {}: {}",
                        outer.name,
                        why.replace("the export", "that")
                    ));
                } else if import.schema.0.is_empty() {
                    import.schema = outer.schema;
                } else if !outer.schema.0.is_empty() && outer.schema != import.schema {
                    import.schema = AnyObject(
                        [("allOf".into(), json!([outer.schema, import.schema]))].into_iter().collect(),
                    );
                }
                (import.from, import.default) = (outer.from, outer.default.or(import.default));
            }
            Some(mut from) => {
                self.localise(&mut from)?;
                import.from = Some(from);
            }
            None if import.producer().is_some() => {
                return Err("a blueprint cannot name a bundle; take its from away, and bind it here".into());
            }
            None if import.from.is_some() => {}
            None => {
                let default = import
                    .default
                    .take()
                    .ok_or("it is unbound, and has no default; add it under bindings")?;
                import.fill(default.0);
            }
        }
        Ok(import)
    }

    /// `child` is the blueprint as it was read.
    pub(crate) fn install(
        &self,
        parent: &Bundle,
        installation: &Installation,
        child: &mut Bundle,
    ) -> Result<(), String> {
        let (BundleSpec { options, targets, .. }, declared) =
            (&parent.spec, std::mem::take(&mut child.spec.options.imports));
        let known = || declared.iter().map(|import| import.name.as_str());
        if let Some(name) = installation.bindings.keys().find(|name| known().all(|known| known != *name)) {
            return Err(unknown("bindings: the blueprint has no import", name, known()));
        } else if child.spec.targets.iter().any(|target| target.options.is_wired()) {
            return Err(
                "a blueprint's customizations cannot have imports or exports; vary the parent's imports"
                    .into(),
            );
        } else if !targets.is_empty() && !child.spec.targets.is_empty() {
            return Err("both the blueprint and a parent have targetCustomizations; keep the parent's, and pass the differences as imports".into());
        }
        let bound = |options: &DeploymentOptions| {
            let each = declared.iter().map(|import| {
                self.bind(options, installation, import.clone())
                    .map_err(|why| format!("import {}: {why}", import.name))
            });
            each.collect::<Result<Vec<_>, _>>()
        };
        let mut own = DeploymentOptions {
            imports: bound(options)?,
            ..merge(&child.spec.options, &handed_down(options, installation, &child.spec.options))
        };
        let home = [&installation.namespace, &options.namespace, &options.default_namespace]
            .into_iter()
            .find(|name| !name.is_empty());
        if let Some(home) = home {
            let is_forced = !own.namespace.is_empty() || !options.namespace.is_empty();
            *if is_forced { &mut own.namespace } else { &mut own.default_namespace } = home.clone();
        }
        own.exports.iter_mut().for_each(|export| export.within = self.name.into());
        for Target { options: varied, .. } in &mut child.spec.targets {
            *varied = merge(varied, &handed_down(options, installation, &merge(&child.spec.options, varied)));
            if home.is_some() {
                (varied.namespace, varied.default_namespace) = Default::default();
            }
        }
        for target in targets {
            let mut imports = bound(&merge(options, &target.options))?;
            imports.retain(|import| !own.imports.contains(import));
            let options = DeploymentOptions {
                imports,
                ..handed_down(&target.options, installation, &child.spec.options)
            };
            child.spec.targets.push(Target { options, ..target.clone() });
            child.spec.target_customization_mode = parent.spec.target_customization_mode;
        }
        let literals = own.imports.iter().filter(|import| import.value().is_some()).cloned().collect();
        let literals = DeploymentOptions { imports: literals, ..DeploymentOptions::default() };
        if let Some(error) = wiring::check(&literals, &[], Stage::Bundle).pop() {
            return Err(error.message);
        }

        let Bundle { metadata, spec, .. } = child;
        (spec.options, spec.paused) = (own, spec.paused || parent.spec.paused);
        spec.rollout_strategy = parent.spec.rollout_strategy.clone().or(spec.rollout_strategy.take());
        spec.depends_on.extend(parent.spec.depends_on.iter().cloned());
        metadata.name = self.name_of(&installation.name);
        metadata.labels.extend(parent.metadata.labels.clone());
        metadata
            .annotations
            .insert(labels::INSTALLED_BY.into(), format!("{}, from {}", self.name, installation.blueprint));
        Ok(())
    }
}
