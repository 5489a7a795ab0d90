//! Helm's hook annotations.

use std::fmt;

use pinnace_crds::schema::nearest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Object, Render, Role};

pub(crate) const ANNOTATION: &str = "helm.sh/hook";
/// The last is Helm 2's. It is no slip, and older charts still have it.
const EVENTS: [&str; 9] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "pre-delete",
    "post-delete",
    "crd-install",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    pub events: Vec<Event>,
    pub weight: i64,
    pub delete_before: bool,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}

impl Hook {
    /// Whether an object is, or was made as, a hook.
    pub fn is_on(object: &Value) -> bool {
        object["metadata"]["annotations"][ANNOTATION].is_string()
    }
}

/// Refuses an unknown event that is nearly a known one. Helm would drop its object.
pub(crate) fn refuse_slip(source: &str, event: &str) -> Result<(), String> {
    match nearest(event, EVENTS.into_iter()) {
        Some(meant) if meant != event => {
            Err(format!("{source}: Helm has no hook {event:?}; did you mean {meant:?}?"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn check(object: &Object) -> Result<(), String> {
    let events = object.value["metadata"]["annotations"][ANNOTATION].as_str().unwrap_or_default();
    events.split(',').try_for_each(|event| refuse_slip(&object.source, &event.trim().to_lowercase()))
}

/// Marks the hooks. Tests are dropped, and as under Helm, so is a hook with an event that is not known.
pub(crate) fn sort_out(render: &mut Render) {
    render.objects.retain_mut(|object| {
        if !Hook::is_on(&object.value) {
            return true;
        }
        let list = |key: &str| -> Vec<String> {
            let text = object.value["metadata"]["annotations"][key].as_str();
            text.into_iter().flat_map(|text| text.split(',')).map(|word| word.trim().to_lowercase()).collect()
        };
        let mut events = Vec::new();
        for name in
            list(ANNOTATION).into_iter().filter(|name| !matches!(name.as_str(), "test" | "test-success"))
        {
            let Ok(event) = Event::deserialize(Value::from(name.as_str())) else {
                let warning =
                    format!("{}: {} is skipped, since Helm has no hook {name:?}", object.source, object.id);
                render.skipped.push((object.id.name.clone(), warning.clone()));
                render.warnings.push(warning);
                return false;
            };
            events.push(event);
        }
        let policies = list("helm.sh/hook-delete-policy");
        let has = |policy: &str| policies.iter().any(|other| other == policy);
        let is_run = !events.is_empty();
        object.role = Role::Hook(Hook {
            events,
            weight: list("helm.sh/hook-weight").first().and_then(|weight| weight.parse().ok()).unwrap_or(0),
            delete_before: policies.is_empty() || has("before-hook-creation"),
            delete_on_success: has("hook-succeeded"),
            delete_on_failure: has("hook-failed"),
        });
        is_run
    });
}
