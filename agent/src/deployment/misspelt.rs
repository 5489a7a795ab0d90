//! Refuses a version with a misspelt field, before any part of it is stored or applied.
//!
//! It costs one dry run for each shape among the objects that have changed. Only where that finds an
//! unknown field is a schema read.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt};
use pinnace_crds::{Digest, ObjectRef};
use pinnace_render::{Object, ObjectKey, Render, Role};
use serde_json::Value;

use super::converge::IN_FLIGHT;
use super::prepare::{Failure, Job, Prepared};
use crate::cluster::{Api, ApiError, schemas};
use crate::decide::misspelt::{self, Misspelt, Origin};
use crate::decide::schema::Schema;
use crate::state::{StateError, StoredRender};

impl Job {
    pub(super) async fn refuse_misspelt_fields(
        &self,
        api: &Api,
        prepared: &Prepared,
        render: &Render,
    ) -> Result<(), Failure> {
        // The cluster has this very render already.
        if prepared.is_remake || prepared.legacy.is_in_place {
            return Ok(());
        }
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for object in self.suspects(api, render).await? {
            kinds.entry((&object.id.api_version, &object.id.kind)).or_default().push(object);
        }
        if kinds.is_empty() {
            return Ok(());
        }

        let origin = if self.uses_helm().await? { Origin::Chart } else { Origin::Manifest };
        let stored = self.deployed_render().await?;
        for objects in kinds.into_values() {
            let Some(first) = objects.first() else { continue };
            let Some(schema) = self.schema(render, &first.id).await? else { continue };
            for object in objects {
                let deployed = self.deployed(&object.id, &stored, &prepared.legacy.earlier);
                if let Some(misspelt) = misspelt::find(&object.value, deployed.as_ref(), &schema, origin) {
                    return Err(self.refusal(object, misspelt).await);
                }
            }
        }
        Ok(())
    }

    /// The changed objects that may have an unknown field.
    async fn suspects<'a>(&self, api: &Api, render: &'a Render) -> Result<Vec<&'a Object>, Failure> {
        let entries = self.record.current.objects.iter();
        let digests: HashMap<_, _> = entries.map(|entry| (ObjectKey::of(&entry.id), entry.digest)).collect();
        let mut shapes = BTreeMap::<_, Vec<_>>::new();
        for object in render.objects.iter().filter(|object| object.role != Role::Prerequisite) {
            let deployed = digests.get(&ObjectKey::of(&object.id));
            if deployed.is_none_or(|digest| *digest != Digest::of(object.value.to_string())) {
                shapes.entry(misspelt::shape(&misspelt::outline(&object.value))).or_default().push(object);
            }
        }

        let ask = async |objects: Vec<&'a Object>| {
            // The cluster does not have this version's CRDs yet.
            let Some(first) = objects.first().filter(|first| own_crd(render, &first.id).is_none()) else {
                return Ok(objects);
            };
            match schemas::knows_all_fields(api, &first.id, misspelt::outline(&first.value)).await {
                // A hook's kind need not be there before its turn.
                Ok(true) | Err(ApiError::UnknownKind { .. }) => Ok(Vec::new()),
                Ok(false) => Ok(objects),
                Err(error) => Err(unchecked(&first.id, &error, &first.value)),
            }
        };
        let questions = Vec::from_iter(shapes.into_values().map(ask));
        futures::stream::iter(questions).buffered(IN_FLIGHT).try_concat().await
    }

    async fn schema(&self, render: &Render, id: &ObjectRef) -> Result<Option<Schema>, Failure> {
        if let Some(crd) = own_crd(render, id) {
            return Ok(Schema::from_crd(crd, id));
        }
        // An OpenAPI document takes megabytes.
        self.turn().await?;
        schemas::read(&self.context.api, id).await.map_err(|error| unchecked(id, &error, &Value::Null))
    }

    /// It is empty if there is none, or if it is damaged.
    async fn deployed_render(&self) -> Result<StoredRender, StateError> {
        match self.context.state.read_render(&self.name, &self.record.current).await {
            Err(StateError::Damaged(_)) => Ok(StoredRender::default()),
            stored => stored,
        }
    }

    /// The object as it is declared now, by this deployment or by the Helm release that it adopts.
    fn deployed(&self, id: &ObjectRef, stored: &StoredRender, adopted: &Render) -> Option<Value> {
        // A slip may be what has moved it to another namespace.
        let is_it =
            |other: &ObjectRef| other.group() == id.group() && other.kind == id.kind && other.name == id.name;
        if let Some(object) = adopted.objects.iter().rfind(|object| is_it(&object.id)) {
            return Some(object.value.clone());
        }

        let release = &self.record.current;
        let objects = release.objects.iter().map(|entry| &entry.id).enumerate();
        let hooks = release.hooks.iter().map(|hook| (hook.line, &hook.id));
        let namesakes = objects.chain(hooks).filter(|(_, other)| is_it(other));
        let (line, _) = namesakes.min_by_key(|(_, other)| other.namespace != id.namespace)?;
        stored.object(line)
    }

    async fn refusal(&self, object: &Object, misspelt: Misspelt) -> Failure {
        let source = self.source_of_key(object, &misspelt.key).await.unwrap_or_else(|| object.source.clone());
        // It is tried again, since a newer CRD could have the field.
        Failure::Tool(format!("{source}: {}: {misspelt} Correct it or take it out", object.id))
    }

    /// The file and line of a key in a raw manifest.
    async fn source_of_key(&self, object: &Object, key: &str) -> Option<String> {
        let (name, start) = object.source.rsplit_once(':')?;
        let files = self.files().await.ok()?;
        let line = misspelt::line_of(str::from_utf8(files.get(name)?).ok()?, start.parse().ok()?, key)?;
        Some(format!("{name}:{line}"))
    }
}

/// The CRD of this kind, if the version brings it.
fn own_crd<'a>(render: &'a Render, id: &ObjectRef) -> Option<&'a Value> {
    let crds = render.objects.iter().filter(|object| object.id.is_crd() && object.role != Role::Prerequisite);
    let mut crds = crds.map(|object| &object.value);
    crds.find(|crd| crd["spec"]["group"] == id.group() && crd["spec"]["names"]["kind"] == id.kind)
}

fn unchecked(id: &ObjectRef, error: &ApiError, sent: &Value) -> Failure {
    Failure::of(error, format!("cannot check the fields of {id}: {}", error.explain(&[sent])))
}
