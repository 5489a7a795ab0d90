//! Gives each object the namespace that the options ask for.

use std::collections::HashMap;

use pinnace_crds::{DeploymentOptions, ObjectRef};

use crate::{Error, ObjectKey, Render};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Namespaced,
    Cluster,
}

/// Of objects that then turn out to be the same one, the last is kept.
pub fn fill_namespaces(
    render: &mut Render,
    options: &DeploymentOptions,
    scope: impl Fn(&ObjectRef) -> Scope,
) -> Result<(), Error> {
    let mut places = HashMap::new();
    for mut object in std::mem::take(&mut render.objects) {
        let forced = !options.namespace.is_empty();
        match scope(&object.id) {
            Scope::Cluster if forced => {
                return Err(Error::Invalid(format!(
                    "{}: {} is cluster-scoped, which the option namespace forbids; use defaultNamespace instead",
                    object.source, object.id
                )));
            }
            Scope::Cluster => {
                object.id.namespace.clear();
                object.value["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
            }
            Scope::Namespaced if forced || object.id.namespace.is_empty() => {
                object.id.namespace = options.release_namespace().into();
                object.value["metadata"]["namespace"] = options.release_namespace().into();
            }
            Scope::Namespaced => {}
        }
        let place = *places.entry(ObjectKey::of(&object.id)).or_insert(render.objects.len());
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
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Object;

    fn fill(objects: &[(&str, &str)], options: Value) -> Result<Vec<Value>, Error> {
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
        assert!(fill(&[("Node", "")], options).unwrap_err().to_string().contains("Node x is cluster-scoped"));
    }
}
