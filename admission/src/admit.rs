//! Decides whether an object may be stored, and in what form. It does no I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_bundle::Owner;
use pinnace_bundle::slips::{self, Version};
use pinnace_crds::schema::{self, FieldError, Keys};
use pinnace_crds::support::Features;
use pinnace_crds::{
    AGENT_BUNDLE, Bundle, BundleNamespaceMapping, BundleSpec, ClusterGroup, ClusterRegistrationToken,
    GitRepo, GitRepoRestriction, ImageScan, Kind, MAX_DEPTH, MAX_OBJECT_BYTES, ObjectMeta, Secret, Target,
    depth, duration, labels, names, support,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Rejection, Result, dump};

pub struct Admission<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    /// `Strict`, `Ignore`, or anything else for warnings. An unknown field that is a slip is refused in any case.
    pub field_validation: &'a str,
    /// The object that is being replaced, in full.
    pub old: Option<&'a Value>,
    pub features: Features,
}

pub struct Admitted {
    pub object: Value,
    pub name: String,
    pub is_changed: bool,
    pub warnings: Vec<String>,
}

impl Admitted {
    /// For a Bundle that its source had dropped, and whose `deletionTimestamp` was taken off the old object.
    pub fn revive(&mut self) {
        let generation = &mut self.object["metadata"]["generation"];
        (*generation, self.is_changed) = (json!(generation.as_i64().unwrap_or(0) + 1), true);
    }
}

impl Admission<'_> {
    pub fn admit(&self, mut object: Value) -> Result<Admitted> {
        let kind = self.kind;
        if depth(&object) > MAX_DEPTH {
            return Err(Rejection::too_deep());
        }
        let Some(fields) = object.as_object_mut() else {
            return Err(Rejection::malformed("the body is not an object"));
        };
        // The upstream alone writes status.
        fields.remove("status");
        for (key, expected) in [("apiVersion", kind.api_version()), ("kind", kind.name())] {
            if fields.insert(key.into(), expected.into()).is_some_and(|given| given != expected) {
                return Err(Rejection::malformed(format!("the {key} must be {expected}")));
            }
        }
        if let Some(why) = support::missing_part(&object) {
            return Err(Rejection::malformed(why));
        }
        if !object["metadata"]["annotations"][labels::REDACTED].is_null() {
            return Err(Rejection::malformed(
                "this copy was read by a viewer, so it lacks its files and values, and writing it would remove those; read it again as an admin",
            ));
        }
        let mut warnings = dump::take_in(kind, &mut object, self.old);
        warnings.extend(self.check_schema(&mut object)?);
        warnings.extend(support::warnings(kind, &object));
        warnings.extend(self.features.warnings(kind, &object));

        let mut metadata = self.metadata(&object)?;
        let mut errors = check_metadata(kind, &metadata);
        errors.extend(self.prepare(&mut object, &mut metadata, &mut warnings)?);
        if !errors.is_empty() {
            return Err(Rejection::invalid(kind, &metadata.name, errors));
        }

        let is_edited = self.old.is_none_or(|old| !is_same_spec(old, &object));
        if kind == Kind::Bundle && is_edited {
            self.check_version(&metadata.name, &object)?;
        }
        metadata.generation += i64::from(is_edited);
        object["metadata"] = serde_json::to_value(&metadata)?;
        if size_without_files(&mut object) > MAX_OBJECT_BYTES {
            return Err(Rejection::TooLarge(format!(
                "an object may be at most {} MiB, a Bundle's files aside. kubectl apply copies them into \
                 an annotation, so use pinnace apply, kubectl create or kubectl replace",
                MAX_OBJECT_BYTES >> 20
            )));
        }
        let is_changed = is_edited || self.old.is_none_or(|old| old["metadata"] != object["metadata"]);
        Ok(Admitted { object, name: metadata.name, is_changed, warnings })
    }

    fn check_version(&self, name: &str, bundle: &Value) -> Result<()> {
        let Some(new) = Version::of_json(bundle) else { return Ok(()) };
        let slips = slips::in_bundle(&new, self.old.and_then(Version::of_json).as_ref());
        if slips.is_empty() { Ok(()) } else { Err(Rejection::invalid(self.kind, name, slips)) }
    }

    fn check_schema(&self, object: &mut Value) -> Result<Vec<String>> {
        let slips = slips::in_object(self.kind, object, self.old);
        let findings = schema::conform(object, self.kind.schema(), Keys::Exact);
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        if !findings.invalid.is_empty() {
            return Err(Rejection::invalid(self.kind, name, findings.invalid));
        }
        self.kind
            .decodes(object)
            .map_err(|_| Rejection::malformed("a value is out of range for its field"))?;
        let unknown: Vec<_> = findings
            .unknown
            .iter()
            .take(20)
            .map(|field| format!("unknown field {:?}{}", field.path, field.hint()))
            .collect();
        match self.field_validation {
            "Strict" if !unknown.is_empty() => {
                Err(Rejection::malformed(format!("strict decoding error: {}", unknown.join(", "))))
            }
            _ if !slips.is_empty() => Err(Rejection::invalid(self.kind, name, slips)),
            "Ignore" => Ok(Vec::new()),
            _ => Ok(unknown),
        }
    }

    /// Takes from the client what is the client's to set, and the rest from the old object.
    fn metadata(&self, object: &Value) -> Result<ObjectMeta> {
        let read = |object: &Value| {
            object.get("metadata").map(ObjectMeta::deserialize).transpose().map(Option::unwrap_or_default)
        };
        let given = read(object)?;
        if self.kind.is_namespaced() && !given.namespace.is_empty() && given.namespace != self.namespace {
            return Err(Rejection::malformed("the object's namespace differs from the request's"));
        }
        let Some(old) = self.old.map(read).transpose()? else {
            let name = match (given.name, given.generate_name) {
                (name, prefix) if name.is_empty() && !prefix.is_empty() => {
                    prefix + &uuid::Uuid::new_v4().to_string().chars().take(5).collect::<String>()
                }
                (name, _) => name,
            };
            return Ok(ObjectMeta {
                name,
                namespace: self.namespace.into(),
                labels: given.labels,
                annotations: given.annotations,
                ..ObjectMeta::default()
            });
        };
        if given.name != old.name {
            return Err(Rejection::malformed("the object's name differs from the request's"));
        }
        if [(&given.resource_version, &old.resource_version), (&given.uid, &old.uid)]
            .iter()
            .any(|(given, old)| !given.is_empty() && given != old)
        {
            return Err(Rejection::conflict(
                self.kind,
                &old.name,
                "the object has been modified; read it again and repeat the change",
            ));
        }
        Ok(ObjectMeta { labels: given.labels, annotations: given.annotations, ..old })
    }

    /// The defaults and rules of each kind.
    fn prepare(
        &self,
        object: &mut Value,
        metadata: &mut ObjectMeta,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<FieldError>> {
        let mut errors = Vec::new();
        match self.kind {
            Kind::Bundle => {
                let mut spec = Bundle::deserialize(&*object)?.spec;
                let was_ours =
                    self.old.is_some_and(|old| old["metadata"]["labels"][labels::SYSTEM] == "agent");
                if was_ours
                    && metadata.name == AGENT_BUNDLE
                    && Owner::of(&metadata.labels) != Some(Owner::Upstream)
                {
                    let rule =
                        format!("must keep {}: agent, since this Bundle upgrades the agents", labels::SYSTEM);
                    errors.push(FieldError::new("metadata.labels", rule));
                } else if Owner::of(&metadata.labels) == Some(Owner::Upstream) {
                    let rule = format!("must be {AGENT_BUNDLE}, since it has the label {}", labels::SYSTEM);
                    errors.extend(
                        (metadata.name != AGENT_BUNDLE).then(|| FieldError::new("metadata.name", rule)),
                    );
                    let old = self.old.map_or(&Value::Null, |old| &old["spec"]);
                    errors.extend(pinnace_bundle::agent::without_effect(&object["spec"], old));
                    if self.features.manages_agents {
                        spec.resources = pinnace_bundle::agent::chart();
                    } else if spec.resources.is_empty() {
                        let why = "is filled in only by `pinnace serve --manage-agents`";
                        errors.push(FieldError::new("spec.resources", why));
                    }
                }
                errors.extend(
                    pinnace_bundle::check(&spec)
                        .into_iter()
                        .map(|error| FieldError::new(format!("spec.{}", error.path), error.message)),
                );
                let is_allowed = |target: &Target| {
                    spec.target_restrictions.is_empty() || spec.target_restrictions.contains(&target.criteria)
                };
                if !pinnace_bundle::ordinary_targets(&spec).all(is_allowed) {
                    warnings.push(
                        "spec.targets differs from spec.targetRestrictions, and a cluster must match both"
                            .into(),
                    );
                }
                // Reading the old spec copies its files, and without restrictions no target can be demoted.
                let old = self.old.filter(|_| !spec.target_restrictions.is_empty());
                let old = old.map(|old| BundleSpec::deserialize(&old["spec"])).transpose()?;
                if old.is_some_and(|old| pinnace_bundle::demotes_a_target(&old, &spec)) {
                    let message = "with N targetRestrictions only the last N targets select clusters, so \
                        this would take the bundle off some; add the new entry to both lists, or before \
                        the others if it only changes options";
                    errors.push(FieldError::new("spec.targets", message));
                }
                // As the store will give them back, so that an unchanged bundle compares equal.
                object["spec"]["resources"] = serde_json::to_value(&spec.resources)?;
                if spec.resources.is_empty() {
                    object["spec"].as_object_mut().map(|spec| spec.remove("resources"));
                }
            }
            Kind::Cluster => {
                labels::name_cluster(&mut metadata.labels, &metadata.name);
                let given = object["spec"]["clientID"].as_str().filter(|id| !id.is_empty());
                errors.extend(
                    given
                        .and_then(|id| pinnace_crds::names::check_client_id(id).err())
                        .map(|rule| FieldError::new("spec.clientID", rule)),
                );
                // Without it, no box could ask for this Cluster again.
                let client_id = self.old.and_then(|old| old.pointer("/spec/clientID"));
                if let Some(client_id) = client_id.filter(|_| !support::is_set(object, "spec.clientID")) {
                    json_patch::merge(object, &json!({"spec": {"clientID": client_id}}));
                    warnings.push("spec.clientID can be changed but not removed, so it stays".into());
                }
            }
            Kind::Namespace => {
                drop(metadata.labels.insert("kubernetes.io/metadata.name".into(), metadata.name.clone()))
            }
            Kind::ClusterGroup => {
                let selector = ClusterGroup::deserialize(&*object)?.spec.selector.unwrap_or_default();
                errors.extend(selector.check().err().map(|error| FieldError::new("spec.selector", error)));
            }
            Kind::ClusterRegistrationToken => {
                let spec = ClusterRegistrationToken::deserialize(&*object)?.spec;
                let invalid = labels::check(&spec.cluster_labels).err().map(|error| error.to_string());
                let is_ours = spec.cluster_labels.contains_key(labels::CLUSTER);
                let invalid =
                    invalid.or(is_ours.then(|| format!("{} is always the Cluster's name", labels::CLUSTER)));
                errors.extend(invalid.map(|error| FieldError::new("spec.clusterLabels", error)));
                errors.extend(
                    (spec.max_uses < 0).then(|| FieldError::new("spec.maxUses", "must not be negative")),
                );
            }
            Kind::GitRepo => errors = pinnace_bundle::check_repo(&GitRepo::deserialize(&*object)?.spec),
            Kind::ImageScan => {
                let spec = ImageScan::deserialize(&*object)?.spec;
                errors = pinnace_bundle::check_scan(&spec, "spec.");
                let needs_a_name = !spec.gitrepo_name.is_empty() && spec.tag_name.is_empty();
                errors.extend(
                    needs_a_name.then(|| FieldError::new("spec.tagName", "is needed with gitrepoName")),
                );
            }
            Kind::GitRepoRestriction => {
                let patterns = GitRepoRestriction::deserialize(&*object)?.allowed_repo_patterns;
                let invalid = patterns.iter().filter_map(|pattern| pinnace_bundle::regex(pattern).err());
                warnings.extend(
                    invalid
                        .map(|why| format!("allowedRepoPatterns: {why}, so it matches only that very URL")),
                );
            }
            Kind::BundleNamespaceMapping => {
                let mapping = BundleNamespaceMapping::deserialize(&*object)?;
                for (key, selector) in [
                    ("bundleSelector", mapping.bundle_selector),
                    ("namespaceSelector", mapping.namespace_selector),
                ] {
                    errors.extend(
                        selector.and_then(|it| it.check().err()).map(|error| FieldError::new(key, error)),
                    );
                }
            }
            Kind::Secret => errors = self.prepare_secret(object)?,
            _ => {}
        }
        for key in ["ttl", "pollingInterval", "imageScanInterval"] {
            let error = object["spec"][key]
                .as_str()
                .filter(|text| !text.is_empty())
                .and_then(|text| duration::parse(text).err());
            errors.extend(error.map(|error| FieldError::new(format!("spec.{key}"), error)));
        }
        Ok(errors)
    }

    fn prepare_secret(&self, object: &mut Value) -> Result<Vec<FieldError>> {
        let mut secret = Secret::deserialize(&*object)?;
        let plain = std::mem::take(&mut secret.string_data);
        secret.data.extend(plain.into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text))));
        if secret.r#type.is_empty() {
            secret.r#type = "Opaque".into();
        }
        let undecodable = secret.data.iter().filter(|(_, value)| BASE64_STANDARD.decode(value).is_err());
        let mut errors: Vec<_> = undecodable
            .map(|(key, _)| {
                FieldError::new(format!("data.{key}"), "must be base64; use stringData for plain text")
            })
            .collect();
        if self
            .old
            .map(Secret::deserialize)
            .transpose()?
            .is_some_and(|old| old.immutable && (old.data != secret.data || !secret.immutable))
        {
            errors.push(FieldError::new("data", "cannot change, since the Secret is immutable"));
        }
        *object = serde_json::to_value(secret)?;
        (object["apiVersion"], object["kind"]) = (json!("v1"), json!("Secret"));
        Ok(errors)
    }
}

fn check_metadata(kind: Kind, metadata: &ObjectMeta) -> Vec<FieldError> {
    const LABEL: &str = "must be 1 to 63 lowercase letters, digits and inner dashes";
    let name = metadata.name.as_str();
    let name_rule = match kind {
        Kind::Cluster | Kind::ClusterRegistrationToken | Kind::Namespace => {
            (!names::is_dns_label(name)).then_some(LABEL)
        }
        Kind::Bundle | Kind::GitRepo => names::check_bundle(name).err(),
        _ => (!names::is_subdomain(name))
            .then_some("must be 1 to 253 lowercase letters, digits, and inner dashes and dots"),
    };
    let errors = [
        name_rule.map(|rule| FieldError::new("metadata.name", rule)),
        (kind.is_namespaced() && !names::is_dns_label(&metadata.namespace))
            .then(|| FieldError::new("metadata.namespace", LABEL)),
        labels::check(&metadata.labels).err().map(|error| FieldError::new("metadata.labels", error)),
        metadata
            .annotations
            .keys()
            .find_map(|key| labels::check_key(key).err())
            .map(|error| FieldError::new("metadata.annotations", error)),
    ];
    errors.into_iter().flatten().collect()
}

fn is_same_spec(old: &Value, new: &Value) -> bool {
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
    keys.filter(|key| *key != "metadata" && *key != "status").all(|key| old[key] == new[key])
}

fn size_without_files(object: &mut Value) -> usize {
    let files = object.pointer_mut("/spec/resources").map(Value::take);
    let size = object.to_string().len();
    if let Some(files) = files {
        object["spec"]["resources"] = files;
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(kind: Kind, old: Option<&Value>, object: Value) -> Result<Admitted> {
        Admission { kind, namespace: "ns", field_validation: "Strict", old, features: Features::default() }
            .admit(object)
    }

    #[test]
    fn the_generation_counts_changes_to_the_spec_alone() {
        let bundle = |labels: Value, content: &str| json!({"metadata": {"name": "a", "labels": labels}, "spec": {"resources": [{"name": "f", "content": content, "encoding": ""}]}, "status": 5});
        let first = admit(Kind::Bundle, None, bundle(json!({}), "one")).unwrap().object;
        for (object, is_changed, generation) in [
            (bundle(json!({}), "one"), false, 1),
            (bundle(json!({"a": "b"}), "one"), true, 1),
            (bundle(json!({}), "two"), true, 2),
        ] {
            let admitted = admit(Kind::Bundle, Some(&first), object).unwrap();
            assert_eq!(
                (admitted.is_changed, &admitted.object["metadata"]["generation"]),
                (is_changed, &json!(generation))
            );
        }
    }

    #[test]
    fn objects_of_any_shape_get_an_error_and_no_panic() {
        let shapes = [
            json!(null),
            json!(3),
            json!([]),
            json!({}),
            json!({"metadata": 3}),
            json!({"metadata": {"name": "a"}, "spec": [], "data": 1}),
        ];
        for (kind, shape) in Kind::ALL.iter().flat_map(|kind| shapes.iter().map(move |shape| (kind, shape))) {
            assert!(admit(*kind, None, shape.clone()).is_err(), "{kind:?} {shape}");
        }
    }
}
