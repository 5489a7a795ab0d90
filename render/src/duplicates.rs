//! Refuses an object that is declared twice, where the later one would drop part of the earlier.

use std::collections::HashMap;

use pinnace_crds::DeploymentOptions;
use serde_json::Value;

use crate::{Object, ObjectKey, Render, Role, Scope, usual_scope};

pub(crate) fn check(render: &Render, options: &DeploymentOptions) -> Result<(), String> {
    let own_scopes = render.own_scopes();
    let mut declared: HashMap<ObjectKey, &Object> = HashMap::new();

    for object in render.objects.iter().filter(|object| object.role == Role::Managed) {
        let id = &object.id;
        let scope = own_scopes.get(&(id.group().to_owned(), id.kind.clone())).copied();
        let namespace = match scope.unwrap_or_else(|| usual_scope(id)) {
            Scope::Cluster => "",
            Scope::Namespaced if id.namespace.is_empty() || !options.namespace.is_empty() => {
                options.release_namespace()
            }
            Scope::Namespaced => &id.namespace,
        };

        let key = ObjectKey::new(id.group(), &id.kind, namespace, &id.name);
        if let Some(earlier) = declared.insert(key, object)
            && !is_covered(&earlier.value, &object.value, 0)
        {
            return Err(format!(
                "{}: {id} is declared again, and differs from the one at {}; rename or remove one of them",
                object.source, earlier.source
            ));
        }
    }
    Ok(())
}

/// Whether `later` has all that `earlier` has. The namespace in `metadata` has been compared already.
fn is_covered(earlier: &Value, later: &Value, depth: usize) -> bool {
    match earlier {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| depth != 1 || *key != "namespace")
            .all(|(key, field)| is_covered(field, &later[key], depth + 1)),
        _ => earlier == later,
    }
}
