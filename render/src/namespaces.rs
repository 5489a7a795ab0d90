//! Gives each object the namespace that the options ask for.

use std::collections::HashMap;

use pinnace_crds::{DeploymentOptions, ObjectRef};
use serde_json::{Value, json};

use crate::{ObjectKey, Render, Role, Scope, defined_by};

/// How the labels start that decide what may run in a namespace.
pub const POD_SECURITY: &str = "pod-security.kubernetes.io/";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

pub(crate) fn pod_security_labels(options: &DeploymentOptions) -> impl Iterator<Item = &String> {
    options.namespace_labels.keys().filter(|key| key.starts_with(POD_SECURITY))
}

/// The option `namespace` confines a bundle, and a privileged pod would take it to the whole node.
fn escapes_confinement(options: &DeploymentOptions) -> bool {
    !options.namespace.is_empty()
        && options.namespace_labels.get(ENFORCE).is_some_and(|level| level == "privileged")
}

pub(crate) fn check_pod_security(options: &DeploymentOptions) -> Result<(), String> {
    if escapes_confinement(options) {
        return Err(format!(
            "fleet.yaml: namespaceLabels: {ENFORCE} cannot be privileged in a bundle that the option namespace \
             confines; use defaultNamespace instead, or set the label elsewhere and remove it here"
        ));
    }
    Ok(())
}

/// The labels and annotations that the options give the deployment's namespace, as its `metadata`.
pub fn namespace_metadata(options: &DeploymentOptions) -> Option<Value> {
    let (mut labels, annotations) = (options.namespace_labels.clone(), &options.namespace_annotations);
    labels.retain(|key, _| {
        key != "kubernetes.io/metadata.name" && !(key == ENFORCE && escapes_confinement(options))
    });
    let parts =
        [("labels", &labels), ("annotations", annotations)].into_iter().filter(|(_, map)| !map.is_empty());
    Some(Value::from_iter(parts.map(|(key, map)| (key, json!(map)))))
        .filter(|metadata| *metadata != json!({}))
}

impl Render {
    /// The scope of each kind that the render's own CRDs define.
    pub fn own_scopes(&self) -> HashMap<(String, String), Scope> {
        let crds = self.objects.iter().filter(|object| object.id.is_crd());
        crds.map(|crd| defined_by(&crd.value)).collect()
    }
}

/// Of objects that then turn out to be the same one, the last is kept.
///
/// The error is about a cluster-scoped object that the option `namespace` forbids. All is filled in even so.
pub fn fill_namespaces(
    render: &mut Render,
    options: &DeploymentOptions,
    scope: impl Fn(&ObjectRef) -> Scope,
) -> Result<(), String> {
    let (own, forced, namespace) =
        (render.own_scopes(), !options.namespace.is_empty(), options.release_namespace());
    let (mut places, mut forbidden) = (HashMap::new(), None);
    for mut object in std::mem::take(&mut render.objects) {
        let kind = (object.id.group().to_owned(), object.id.kind.clone());
        match own.get(&kind).copied().unwrap_or_else(|| scope(&object.id)) {
            Scope::Cluster => {
                object.id.namespace.clear();
                object.value["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
                if forced && !(object.role == Role::Prerequisite && object.id.is_crd()) {
                    forbidden.get_or_insert(format!(
                        "{}: {} is cluster-scoped, which the option namespace forbids; use defaultNamespace instead",
                        object.source, object.id
                    ));
                }
            }
            Scope::Namespaced if forced || object.id.namespace.is_empty() => {
                object.id.namespace = namespace.into();
                object.value["metadata"]["namespace"] = namespace.into();
            }
            Scope::Namespaced => {}
        }
        if object.is("", "Namespace")
            && object.id.name == namespace
            && let Some(metadata) = namespace_metadata(options)
        {
            json_patch::merge(&mut object.value["metadata"], &metadata);
        }
        // Hooks for different events may share a name.
        let place = match object.role {
            Role::Hook(_) => render.objects.len(),
            _ => *places.entry(ObjectKey::of(&object.id)).or_insert(render.objects.len()),
        };
        match render.objects.get_mut(place) {
            Some(earlier) => {
                render.warnings.push(format!(
                    "{}: {} is declared again, and replaces the one at {}",
                    object.source, object.id, earlier.source
                ));
                *earlier = object;
            }
            None => render.objects.push(object),
        }
    }
    forbidden.map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Object;

    fn fill(objects: &[(&str, &str)], options: Value) -> Result<Vec<Value>, String> {
        let object = |(kind, namespace): &(&str, &str)| {
            Object::new(
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "x", "namespace": namespace}}),
                "f:1".into(),
            )
            .unwrap()
        };
        let mut render = Render { objects: objects.iter().map(object).collect(), ..Render::default() };
        let scope = |id: &ObjectRef| if id.kind == "Node" { Scope::Cluster } else { Scope::Namespaced };
        fill_namespaces(&mut render, &serde_json::from_value(options).unwrap(), scope)?;
        Ok(render.objects.iter().map(|object| object.value["metadata"]["namespace"].clone()).collect())
    }

    #[test]
    fn default_namespace_fills_gaps() {
        let objects = [("Pod", ""), ("Pod", "own"), ("Node", "stray")];
        assert_eq!(
            fill(&objects, json!({"defaultNamespace": "gap"})).unwrap(),
            [json!("gap"), json!("own"), Value::Null]
        );
        assert_eq!(fill(&objects[..1], json!({})).unwrap(), ["default"]);
    }

    #[test]
    fn namespace_overwrites_and_forbids_cluster_scope() {
        let options = json!({"namespace": "all", "defaultNamespace": "gap"});
        assert_eq!(
            fill(&[("Pod", ""), ("Secret", "own"), ("Pod", "twin")], options.clone()).unwrap(),
            ["all", "all"]
        );
        assert!(fill(&[("Node", "")], options).unwrap_err().contains("Node x is cluster-scoped"));
    }
}
