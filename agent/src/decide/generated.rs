//! Gives a new render the generated values of Secrets and ConfigMaps that were kept, such as a database's password.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_crds::ObjectRef;
use pinnace_render::{Object, Render};
use serde_json::Value;

/// A shorter value could be part of another text by chance.
const SHORTEST_REPLACED: usize = 8;

/// `second` is another render from the same inputs, so what differs in it is generated.
pub fn reuse(render: &mut Render, second: &Render, kept: &HashMap<ObjectRef, Value>) {
    let mut replacements = Vec::new();

    for object in &mut render.objects {
        let other = second.objects.iter().find(|other| other.id == object.id);
        let Some((live, other)) = kept.get(&object.id).zip(other) else { continue };

        let new = data(&object.id, &object.value);
        let old = data(&object.id, live);
        // A certificate must go on matching those that the chart issues beside it, and opens no data.
        let has_certificate = new.values().any(|value| value.contains("-----BEGIN CERTIFICATE"));

        for (key, encoded) in
            object.value.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten()
        {
            let is_generated = *encoded != other.value["data"][key];
            let is_pem = new.get(key).is_some_and(|value| value.contains("-----BEGIN "));
            if !is_generated || !live["data"][key].is_string() || has_certificate && is_pem {
                continue;
            }

            *encoded = live["data"][key].clone();
            replacements.extend(new.get(key).cloned().zip(old.get(key).cloned()));
        }
    }

    // A chart may put the same password into a URL or a variable too.
    replacements.retain(|(new, _)| new.len() >= SHORTEST_REPLACED);
    for object in &mut render.objects {
        for (new, old) in &replacements {
            replace_in_object(object, new, old);
        }
    }
}

fn is_secret(id: &ObjectRef) -> bool {
    id.api_version == "v1" && id.kind == "Secret"
}

fn decode(encoded: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// The entries that are text.
fn data(id: &ObjectRef, object: &Value) -> BTreeMap<String, String> {
    let entry = |(key, value): (&String, &Value)| {
        let value = value.as_str()?;
        let plain = if is_secret(id) { decode(value)? } else { value.to_owned() };
        Some((key.clone(), plain))
    };
    object["data"].as_object().into_iter().flatten().filter_map(entry).collect()
}

fn replace_in_object(object: &mut Object, from: &str, to: &str) {
    if !is_secret(&object.id) {
        return replace(&mut object.value, from, to);
    }

    for (key, plain) in data(&object.id, &object.value) {
        if plain.contains(from) {
            object.value["data"][key] = BASE64_STANDARD.encode(plain.replace(from, to)).into();
        }
    }
}

fn replace(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text.contains(from) => *text = text.replace(from, to),
        Value::Array(list) => list.iter_mut().for_each(|item| replace(item, from, to)),
        Value::Object(map) => map.values_mut().for_each(|child| replace(child, from, to)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use pinnace_render::Role;
    use serde_json::json;

    use super::*;
    use crate::cluster::core_ref;

    fn render(draw: &str, user: &str) -> Render {
        let encode = |text: String| BASE64_STANDARD.encode(text);
        let object = |kind, name, data| Object {
            id: core_ref(kind, "shop", name),
            value: json!({"data": data}),
            source: String::new(),
            role: Role::Managed,
        };
        let db = json!({
            "password": encode(format!("password-{draw}")),
            "user": encode(user.into()),
            "tls.crt": encode(format!("-----BEGIN CERTIFICATE {draw}")),
        });

        let objects = vec![
            object("Secret", "db", db),
            object("Secret", "app", json!({"url": encode(format!("db://password-{draw}@db"))})),
            object("ConfigMap", "app", json!({"dsn": format!("password=password-{draw}")})),
            object("Secret", "session", json!({"key": encode(format!("session-{draw}"))})),
        ];
        Render { objects, ..Render::default() }
    }

    #[test]
    fn a_kept_password_goes_wherever_the_new_one_was_and_all_else_is_new() {
        let old = render("old", "ann").objects;
        let kept = [(old[0].id.clone(), old[0].value.clone())].into();

        let mut first = render("one", "bob");
        reuse(&mut first, &render("two", "bob"), &kept);

        let mut expected = render("one", "bob").objects;
        expected[0].value["data"]["password"] = old[0].value["data"]["password"].clone();
        expected[1..3].clone_from_slice(&old[1..3]);
        assert_eq!(first.objects, expected);
    }
}
