//! Server-side apply, with a cure for each refusal that a plain create or replace would not meet.

use pinnace_crds::ObjectRef;
use serde_json::{Value, json};

use super::error::Refusal;
use super::{Api, ApiError, Mode};
use crate::decide::fields::Ownership;
use crate::decide::policy::OwnNamespace;
use crate::decide::rivals::{Proof, is_rekeyed_item, is_rival_choice};

/// Each cure is needed at most once.
const MAX_ATTEMPTS: usize = 6;

pub struct Applier<'a> {
    pub api: &'a Api,
    pub id: &'a ObjectRef,
    /// The deployment's own namespace, which is created if it is missing.
    pub namespace: Option<OwnNamespace<'a>>,
}

impl Applier<'_> {
    /// Fields that had to go are removed from `object`, with a warning each.
    pub async fn apply(
        &self,
        object: &mut Value,
        mode: Mode,
        warnings: &mut Vec<String>,
    ) -> Result<Value, ApiError> {
        for _ in 1..MAX_ATTEMPTS {
            let refusal = match self.api.apply(self.id, object, mode).await {
                Err(ApiError::Refused(refusal)) => refusal,
                other => return other,
            };
            let is_cured = self.trim(object, &refusal, warnings).await?
                || mode == Mode::Write && self.make_way(object, &refusal).await?;
            if !is_cured {
                return Err(ApiError::Refused(refusal));
            }
        }
        self.api.apply(self.id, object, mode).await
    }

    /// Writes an object that is not there. None if an ordinary apply is worth a try.
    pub async fn create(
        &self,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Value>, ApiError> {
        match self.api.apply_new(self.id, object.clone()).await {
            Err(ApiError::Refused(refusal)) if self.trim(object, &refusal, warnings).await? => Ok(None),
            outcome => outcome,
        }
    }

    /// Drops the unknown fields and the nulls that a plain create would drop.
    async fn trim(
        &self,
        object: &mut Value,
        refusal: &Refusal,
        warnings: &mut Vec<String>,
    ) -> Result<bool, ApiError> {
        let before = warnings.len();
        if refusal.is_misfit() {
            for warning in self.api.create_warnings(self.id, object).await? {
                let field = warning
                    .strip_prefix("unknown field ")
                    .and_then(|quoted| serde_json::from_str::<String>(quoted).ok());
                if let Some(field) = field.filter(|field| remove(object, field, |_| true)) {
                    warnings.push(format!("the unknown field {field} is left out"));
                }
            }
        }
        for (field, _) in refusal.causes() {
            if remove(object, field, Value::is_null) {
                warnings.push(format!("the null at {field} is left out"));
            }
        }
        Ok(warnings.len() > before)
    }

    /// Changes what in the cluster stands in the object's way.
    async fn make_way(&self, object: &Value, refusal: &Refusal) -> Result<bool, ApiError> {
        if refusal.code == 404
            && refusal.details["kind"] == "namespaces"
            && let Some(namespace) = self.namespace.filter(|own| own.name == self.id.namespace)
        {
            return self.api.create_namespace(namespace).await.map(|()| true);
        }
        let clashes: Vec<_> = refusal
            .causes()
            .filter(|(_, message)| message.contains("may not") || message.contains("only allowed"))
            .map(|(field, _)| field)
            .collect();
        // Two items of a list have the same name, or one that was alone now needs a name.
        let lists: Vec<_> = refusal
            .causes()
            .filter(|(field, message)| {
                field.ends_with("].name")
                    && (message.starts_with("Duplicate") || message.starts_with("Required"))
            })
            .filter_map(|(field, _)| Some(format!("f:{}", field.rsplit_once('[')?.0.rsplit('.').next()?)))
            .collect();
        let is_curable = refusal.code == 422 && !(clashes.is_empty() && lists.is_empty());
        let live = if is_curable { self.api.get(self.id).await? } else { None };
        let Some(live) = live else { return Ok(false) };

        // Nobody owns a defaulted `rollingUpdate`, so no apply can remove it.
        for key in ["strategy", "updateStrategy"] {
            let strategy = &object["spec"][key];
            if clashes.contains(&format!("spec.{key}.rollingUpdate").as_str())
                && strategy["rollingUpdate"].is_null()
            {
                let patch = json!({"spec": {key: {"type": strategy["type"], "rollingUpdate": null}}});
                return self.api.patch(self.id, &patch).await.map(|_| true);
            }
        }
        let mut ownership = Ownership::of(&live);
        ownership.take_added(|path| clashes.iter().any(|field| is_rival_choice(path, field, object)));
        ownership.take_added(|path| {
            lists.iter().any(|list| path.contains(list)) && is_rekeyed_item(path, object, &live, Proof::Clash)
        });
        let Some(patch) = ownership.patch() else { return Ok(false) };
        self.api.patch(self.id, &patch).await.map(|_| true)
    }
}

/// Removes a field that the server names as `a.b[0].c`, where a key may itself hold dots.
fn remove(value: &mut Value, path: &str, may_go: fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(map) if map.get(path).is_some_and(may_go) => map.remove(path).is_some(),
        Value::Object(map) => map.iter_mut().any(|(key, child)| {
            let rest = path
                .strip_prefix(key.as_str())
                .and_then(|rest| rest.strip_prefix('.').or(rest.starts_with('[').then_some(rest)));
            rest.is_some_and(|rest| remove(child, rest, may_go))
        }),
        Value::Array(items) => {
            let step = path.strip_prefix('[').and_then(|path| path.split_once(']'));
            let item =
                step.and_then(|(index, rest)| Some((items.get_mut(index.parse::<usize>().ok()?)?, rest)));
            item.is_some_and(|(item, rest)| remove(item, rest.trim_start_matches('.'), may_go))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_cross_lists_and_keys_with_dots() {
        let mut object = json!({"spec": {"a.b": [{}, {"c.d": 1, "e": null}]}});
        assert!(
            !remove(&mut object, "spec.a.b[1].c.d", Value::is_null)
                && !remove(&mut object, "spec.a.b[7].e", |_| true)
        );
        assert!(remove(&mut object, "spec.a.b[1].c.d", |_| true));
        assert_eq!(object, json!({"spec": {"a.b": [{}, {"e": null}]}}));
    }
}
