//! Fills in the imports that need no other bundle. The upstream does that, since only it has a cluster's `templateValues`.

use pinnace_crds::{AnyObject, Import, ImportSource};
use pinnace_wiring::{Path, Schema};
use serde_json::Value;

/// The schema of each import that is not another bundle's export, with its place among all.
pub(crate) struct LocalImports(Vec<(usize, Result<Schema, String>)>);

impl LocalImports {
    pub(crate) fn new(imports: &[Import]) -> Self {
        let local = imports.iter().enumerate().filter(|(_, import)| import.producer().is_none());
        Self(local.map(|(place, import)| (place, Schema::new(&import.schema))).collect())
    }

    /// The error has the import's name.
    pub(crate) fn fill(&self, imports: &mut [Import], cluster: &AnyObject) -> Result<(), (String, String)> {
        let cluster = if self.0.is_empty() { Value::Null } else { Value::Object(cluster.0.clone()) };
        for (place, schema) in &self.0 {
            let Some(import) = imports.get_mut(*place) else { continue };
            let refuse = |why: String| (import.name.clone(), why);
            let (found, source) = match &import.from {
                // `pinnace render` stands in for it.
                Some(from) if *from == ImportSource::default() => continue,
                Some(from) if from.value.is_some() => (import.value(), "a literal or a flag".into()),
                Some(from) => {
                    (Path::parse(&from.template_value).map_err(refuse)?.get(&cluster), from.to_string())
                }
                None => (None, "the customizations that this cluster gets".into()),
            };
            let (value, source) = match (found, &import.default) {
                (Some(value), _) => (value.clone(), source),
                (None, Some(default)) => (default.0.clone(), "its default".into()),
                (None, None) => {
                    return Err(refuse(format!("it has no default, and there is nothing in {source}")));
                }
            };
            let schema = schema.as_ref().map_err(|why| refuse(format!("its schema {why}")))?;
            schema.check(&value).map_err(|why| refuse(format!("the value {why}; it is from {source}")))?;
            import.fill(value);
        }
        Ok(())
    }
}
