//! Keeps what a chart has read from the cluster out of errors, drift reports and exports.

use pinnace_crds::MAX_CONTENT_BYTES;
use pinnace_render::{Render, archive};
use serde_json::json;

use super::prepare::{Failure, Job, Prepared};
use crate::cluster::{Api, lookups, redact};
use crate::decide::encodings::Readings;
use crate::decide::wording;

/// How Helm's errors start when they are about the cluster, and no template has written them.
const ABOUT_THE_CLUSTER: [&str; 2] =
    ["helm: unable to build kubernetes objects", "helm: kubernetes cluster unreachable"];
/// What Helm puts before the text of a `fail` or a `required`.
const FROM_THE_CHART: &str = "execution error at";

impl Job {
    /// For an error that the chart gives only against the cluster.
    pub(super) async fn without_lookups(
        &self,
        api: &Api,
        prepared: &Prepared,
        failure: Failure,
    ) -> Result<Failure, Failure> {
        let namespace = &prepared.policy.namespace;
        let message = failure.message().to_owned();
        let readings = Readings::of(&message);
        let is_quoted = |own: &str, value: &str| {
            (own == namespace || value.len() >= redact::SHORTEST_PASSWORD) && readings.contain(value)
        };
        let secrets = lookups::quoted_secrets(&self.context.api, api, namespace, is_quoted).await;
        let secrets =
            secrets.map_err(|error| Failure::of(&error, format!("the chart fails, and {error}")))?;

        let is_about_the_cluster =
            ABOUT_THE_CLUSTER.iter().any(|start| message.to_lowercase().starts_with(start));
        let failure = match failure {
            Failure::Tool(message) if !is_about_the_cluster => {
                self.in_known_words(prepared, &message).await?
            }
            other => other,
        };
        Ok(failure.without(&secrets))
    }

    /// A chart's own `fail` may quote a secret of `valuesFrom` or of an import in a form that is not recognised.
    pub(super) async fn without_reworked_values(
        &self,
        prepared: &Prepared,
        failure: Failure,
    ) -> Result<Failure, Failure> {
        match failure {
            Failure::Tool(message) if !prepared.secrets.is_empty() && message.contains(FROM_THE_CHART) => {
                self.in_known_words(prepared, &message).await
            }
            other => Ok(other),
        }
    }

    async fn in_known_words(&self, prepared: &Prepared, message: &str) -> Result<Failure, Failure> {
        let given = self.given_text(prepared).await?;
        let given = Vec::from_iter(given.iter().map(String::as_str));
        Ok(Failure::Tool(wording::only_known_words(message, &given)))
    }

    /// The values of the cluster's Secrets that the chart has copied into objects other than Secrets.
    pub(super) async fn copied_secrets(
        &self,
        api: &Api,
        prepared: &Prepared,
        render: &Render,
    ) -> Result<Vec<String>, Failure> {
        let mut readings = Readings::default();
        for object in render.objects.iter().filter(|object| !object.is("", "Secret") && !object.id.is_crd()) {
            readings.add_value(&object.value);
        }
        // Status shows the objects' names anyway.
        let is_name =
            |value: &str| render.objects.iter().any(|it| it.id.name == value || it.id.namespace == value);
        let is_quoted = |_: &str, value: &str| {
            value.len() >= redact::SHORTEST_PASSWORD && readings.contain(value) && !is_name(value)
        };
        let found =
            lookups::quoted_secrets(&self.context.api, api, &prepared.policy.namespace, is_quoted).await;
        let mut secrets = found.map_err(|error| {
            Failure::of(&error, format!("cannot tell what the chart has looked up: {error}"))
        })?;

        // A Secret may also hold what the bundle says itself, such as a host's name.
        if !secrets.is_empty() {
            let given = self.given_text(prepared).await?;
            secrets.retain(|secret| !given.iter().any(|text| text.contains(secret)));
        }
        Ok(secrets)
    }

    /// All that the chart has without the cluster: its files and their names, its values that are no secrets, and its own names.
    async fn given_text(&self, prepared: &Prepared) -> Result<Vec<String>, Failure> {
        let names = json!([
            self.options.release_name(&self.name),
            prepared.policy.namespace,
            self.context.user_of(&prepared.policy)
        ]);
        let values = json!(self.options.helm.values).to_string();
        let mut texts = vec![names.to_string(), redact::patch_without(&values, &prepared.secrets)];

        let mut files = Vec::from_iter(self.files().await?);
        let mut budget = MAX_CONTENT_BYTES;
        while let Some((name, bytes)) = files.pop() {
            if name.ends_with(".tgz") {
                files.extend(archive::unpack(&bytes, &mut budget).unwrap_or_default());
            } else {
                texts.extend(String::from_utf8(bytes));
            }
            texts.push(name);
        }
        Ok(texts)
    }
}
