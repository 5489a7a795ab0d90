//! Kubernetes' strategic merge patch, for its own kinds.

use serde_json::{Map, Value};

/// Merging compares each item with each other.
const MAX_ITEMS: usize = 1000;

/// The key by which the items of a list merge, by the field's name and its parent's. Other lists are replaced.
fn merge_key(kind: &str, parent: &str, field: &str) -> Option<&'static str> {
    Some(match (parent, field) {
        ("containers" | "initContainers" | "ephemeralContainers", "ports") => "containerPort",
        ("spec", "ports") if kind == "Service" => "port",
        ("spec", "volumes") if kind == "PodSecurityPolicy" => return None,
        ("", "imagePullSecrets") => return None,
        (
            _,
            "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes" | "imagePullSecrets",
        )
        | (_, "schedulingGates" | "resourceClaims" | "webhooks" | "matchConditions" | "variables")
        | ("", "secrets") => "name",
        (_, "volumeMounts") => "mountPath",
        (_, "volumeDevices") => "devicePath",
        (_, "hostAliases") => "ip",
        (_, "topologySpreadConstraints") => "topologyKey",
        ("metadata", "ownerReferences") => "uid",
        // A set of strings.
        ("metadata", "finalizers") => "",
        _ => return None,
    })
}

pub(crate) fn merge(object: &mut Value, patch: Map<String, Value>) -> Result<(), String> {
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    *object = Merge { kind: &kind }.map("", object.take(), patch)?.into();
    Ok(())
}

struct Merge<'a> {
    kind: &'a str,
}

impl Merge<'_> {
    fn map(
        &self,
        name: &str,
        base: Value,
        mut patch: Map<String, Value>,
    ) -> Result<Map<String, Value>, String> {
        let mut base = match (patch.remove("$patch"), base) {
            (Some(directive), _) if directive == "delete" => return Ok(Map::new()),
            (Some(directive), _) if directive != "replace" => {
                return Err("$patch must be delete or replace".into());
            }
            (None, Value::Object(base)) => base,
            _ => Map::new(),
        };
        let (directives, fields): (Vec<_>, Vec<_>) = patch.into_iter().partition(|(key, _)| {
            key == "$retainKeys"
                || key.starts_with("$setElementOrder/")
                || key.starts_with("$deleteFromPrimitiveList/")
        });
        for (key, value) in fields {
            let old = base.remove(&key).unwrap_or_default();
            if merge_key(self.kind, name, &key).is_some()
                && [&old, &value].iter().any(|list| list.get(MAX_ITEMS).is_some())
            {
                return Err(format!("{key} has over {MAX_ITEMS} items to merge"));
            }
            let new = match (value, merge_key(self.kind, name, &key)) {
                (Value::Null, _) => continue,
                (Value::Object(patch), _) => self.map(&key, old, patch)?.into(),
                (Value::Array(items), Some(by)) => self.list(&key, by, old, items)?.into(),
                (value, _) => value,
            };
            base.insert(key, new);
        }
        for (directive, entries) in directives {
            let entries = entries.as_array().filter(|entries| entries.len() <= MAX_ITEMS);
            let entries =
                entries.ok_or_else(|| format!("{directive} must be a list of at most {MAX_ITEMS} items"))?;
            let Some((verb, field)) = directive.split_once('/') else {
                base.retain(|key, _| entries.iter().any(|kept| kept == key));
                continue;
            };
            let by = merge_key(self.kind, name, field).unwrap_or_default();
            match base.get_mut(field).and_then(Value::as_array_mut) {
                Some(items) if verb == "$setElementOrder" => {
                    items.sort_by_cached_key(|item| place(entries, by, item).unwrap_or(usize::MAX))
                }
                Some(items) => items.retain(|item| !entries.contains(item)),
                None => {}
            }
        }
        Ok(base)
    }

    /// The patch's items keep their order. One that only the base has goes before the next of them that followed it there.
    fn list(&self, name: &str, by: &str, base: Value, patch: Vec<Value>) -> Result<Vec<Value>, String> {
        let (directives, patch): (Vec<_>, Vec<_>) =
            patch.into_iter().partition(|item| !item["$patch"].is_null());
        if directives.iter().any(|item| item["$patch"] == "replace") {
            return Ok(patch);
        } else if !by.is_empty() && patch.iter().chain(&directives).any(|item| item[by].is_null()) {
            return Err(format!("each item of {name} needs a {by}"));
        } else if directives.iter().any(|item| item["$patch"] != "delete") {
            return Err("$patch must be delete or replace".into());
        }
        let mut base = if let Value::Array(items) = base { items } else { Vec::new() };
        base.retain(|item| place(&directives, by, item).is_none());
        let is_untouched = |(index, item): &(usize, &Value)| {
            place(&patch, by, item).is_none() || place(&base, by, item) != Some(*index)
        };
        let mut untouched = base.iter().enumerate().filter(is_untouched).peekable();
        let mut merged = Vec::new();
        for item in &patch {
            let was_at = place(&base, by, item);
            while let Some((_, earlier)) = untouched.next_if(|(index, _)| Some(*index) < was_at) {
                merged.push(earlier.clone());
            }
            let old = was_at.and_then(|index| base.get(index)).cloned().unwrap_or_default();
            merged.push(match item {
                Value::Object(item) => self.map(name, old, item.clone())?.into(),
                _ => item.clone(),
            });
        }
        merged.extend(untouched.map(|(_, item)| item.clone()));
        Ok(merged)
    }
}

/// Where a list has the item with the same key.
fn place(items: &[Value], by: &str, item: &Value) -> Option<usize> {
    items.iter().position(|other| if by.is_empty() { other == item } else { other[by] == item[by] })
}
