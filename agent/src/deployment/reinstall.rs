//! Renders a chart with the passwords that were kept beside its data.

use std::collections::{BTreeSet, HashMap, HashSet};

use pinnace_render::Render;

use super::inherit::survey;
use super::prepare::{Failure, Job, Prepared};
use crate::cluster::{Api, core_ref};
use crate::decide::{generated, marks, text};

impl Job {
    /// The values that the chart generates stay as the cluster has them, in each Secret and ConfigMap that was kept.
    pub(super) async fn reuse_kept_values(
        &self,
        api: &Api,
        prepared: &Prepared,
        render: &mut Render,
    ) -> Result<(), Failure> {
        let mut ids: Vec<_> = render.objects.iter().map(|object| object.id.clone()).collect();
        ids.retain(|id| id.api_version == "v1" && matches!(id.kind.as_str(), "Secret" | "ConfigMap"));
        if ids.is_empty() || prepared.legacy.is_in_place || !self.uses_helm().await? {
            return Ok(());
        }

        let mut kept: HashSet<_> =
            self.context.kept.lock().await.entries().iter().map(|entry| entry.object.clone()).collect();

        // The mark outlasts the list's entry, so a first version that fails does not cost the password.
        let places: BTreeSet<_> = ids.iter().map(|id| core_ref(&id.kind, &id.namespace, "")).collect();
        for place in places {
            let marked = match api.list_metadata(&place, marks::OPENS).await {
                Err(error) if error.may_pass() => {
                    return Err(Failure::of(&error, format!("cannot list the kind {}: {error}", place.kind)));
                }
                listed => listed.unwrap_or_default(),
            };
            let names = marked.iter().map(|live| text(&live["metadata"]["name"]));
            kept.extend(names.map(|name| core_ref(&place.kind, &place.namespace, name)));
        }

        ids.retain(|id| kept.contains(id));
        let live: HashMap<_, _> = survey(api, ids, |live| live).await?.into_iter().collect();
        let differs = |object: &pinnace_render::Object| {
            live.get(&object.id).is_some_and(|live| live["data"] != object.value["data"])
        };

        if render.objects.iter().any(differs)
            && let Some(second) = self.render_again(api, prepared).await?
        {
            generated::reuse(render, &second, &live);
        }
        Ok(())
    }
}
