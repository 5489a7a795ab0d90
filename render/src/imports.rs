//! Puts the imports' values where they go. One whose value is not known yet is left out.

use pinnace_crds::{DeploymentOptions, Import};
use pinnace_wiring::{Destination, place_in_object, place_in_values};

use crate::{Error, Object};

fn each(
    imports: &[Import],
    mut place: impl FnMut(&Import, &Destination) -> Result<(), String>,
) -> Result<(), Error> {
    for import in imports {
        let refuse = |why: String| Error::Invalid(format!("fleet.yaml: import {}: {why}", import.name));
        for to in Destination::of(import).map_err(refuse)? {
            place(import, &to).map_err(|why| refuse(format!("it cannot go to {to}: {why}")))?;
        }
    }
    Ok(())
}

pub(crate) fn into_values(options: &mut DeploymentOptions, uses_helm: bool) -> Result<(), Error> {
    each(&options.imports, |import, to| {
        match import.value() {
        _ if to.objects.is_some() => Ok(()),
        _ if !uses_helm => Err("the bundle has no chart; name an object, as in to: {kind: ConfigMap, name: app, field: data.host}".into()),
        Some(value) => place_in_values(to, value, &mut options.helm.values),
        None => Ok(()),
    }
    })
}

pub(crate) fn into_objects(options: &DeploymentOptions, objects: &mut [Object]) -> Result<(), Error> {
    each(&options.imports, |import, to| {
        let Some(wanted) = &to.objects else { return Ok(()) };
        let place = wanted.find(objects.iter().map(|object| &object.id), options.release_namespace())?;
        let Some(Object { value: object, .. }) = objects.get_mut(place) else { return Ok(()) };
        match import.value() {
            Some(value) => place_in_object(to, value, object),
            // So that a wrong path shows before there is a value.
            None => place_in_object(to, &serde_json::Value::Null, &mut object.clone()),
        }
    })
}
