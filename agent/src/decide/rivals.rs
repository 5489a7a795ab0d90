//! The fields of others that stand in the place of ours.
//!
//! Server-side apply sees them as additions and keeps them, but they cannot exist beside what we declare.

use serde_json::Value;

use super::fields::{Path, locate};
use super::items;

/// How sure we must be that an item without a name is one of ours.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    /// All that we declare of it but its key is the same.
    SameContent,
    /// The server has refused to have both.
    Clash,
}

/// Whether the field is in one of our list items with an edited key, such as port 80 turned into 81.
/// That is an item which we do not declare, with the name of one which we do and which is gone.
pub fn is_rekeyed_item(path: &Path, declared: &Value, live: &Value, proof: Proof) -> bool {
    path.iter().enumerate().any(|(depth, step)| {
        let Some(Ok(Value::Object(key))) = step.strip_prefix("k:").map(serde_json::from_str) else {
            return false;
        };
        let at = |object, length: usize| {
            path.get(..length).and_then(|head| locate(object, head)).map_or(&Value::Null, |(_, value)| value)
        };
        let (ours, present, item) = (items(at(declared, depth)), items(at(live, depth)), at(live, depth + 1));
        // A declaration may leave a part of the key, such as `protocol`, to its default.
        let is_same = |our: &Value, their: &Value| {
            key.keys().all(|part| our[part].is_null() || our[part] == their[part])
        };
        let has_content = |our: &Value| {
            our.as_object()
                .into_iter()
                .flatten()
                .all(|(field, value)| key.contains_key(field) || item[field] == *value)
        };
        let is_like = |our: &Value| {
            our["name"] == item["name"]
                && (our["name"].is_string() || proof == Proof::Clash || has_content(our))
        };
        !ours.iter().any(|our| is_same(our, item))
            && ours.iter().any(|our| is_like(our) && !present.iter().any(|their| is_same(our, their)))
    })
}

/// Whether someone's field sits in the same declared place as the one that the server refused, as
/// `valueFrom` does beside our `value`. Such fields exclude each other.
pub fn is_rival_choice(path: &Path, refused: &str, declared: &Value) -> bool {
    let parent: Vec<_> = refused.split('.').collect();
    let Some((_, parent)) = parent.split_last().filter(|(_, parent)| parent.len() > 1) else { return false };
    let mut depth = 0;
    for step in parent {
        let (field, is_item) = step.split_once('[').map_or((*step, false), |(field, _)| (field, true));
        if path.get(depth).and_then(|step| step.strip_prefix("f:")) != Some(field) {
            return false;
        }
        depth += 1 + usize::from(is_item);
    }
    path.len() > depth && path.get(..depth).is_some_and(|place| locate(declared, place).is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edited_port_is_ours_and_an_added_one_is_not() {
        let path = |port: u16| {
            vec!["f:ports".into(), format!(r#"k:{{"port":{port},"protocol":"TCP"}}"#), "f:name".into()]
        };
        let port = |name: &str, port: u16| json!({"name": name, "port": port, "protocol": "TCP"});
        let declared = json!({"ports": [{"name": "web", "port": 80}, {"name": "tls", "port": 443}]});
        let live = json!({"ports": [port("web", 81), port("tls", 443), port("debug", 9000)]});
        assert_eq!(
            [81, 443, 9000].map(|port| is_rekeyed_item(&path(port), &declared, &live, Proof::SameContent)),
            [true, false, false]
        );
    }

    #[test]
    fn an_item_without_a_name_is_ours_only_if_the_rest_of_it_is() {
        let path = vec!["f:aliases".into(), r#"k:{"ip":"theirs"}"#.into()];
        let aliases = |ip: &str, host: &str| json!({"aliases": [{"ip": ip, "hostnames": [host]}]});
        let is_ours = |host| {
            is_rekeyed_item(&path, &aliases("ours", "db"), &aliases("theirs", host), Proof::SameContent)
        };
        assert_eq!((is_ours("db"), is_ours("printer")), (true, false));
    }

    #[test]
    fn only_the_clashing_variable_is_a_rival() {
        let declared = json!({"spec": {"env": [{"name": "A", "value": "1"}]}});
        let path = |name: &str| {
            ["f:spec", "f:env", &format!(r#"k:{{"name":"{name}"}}"#), "f:valueFrom"]
                .map(String::from)
                .to_vec()
        };
        assert!(is_rival_choice(&path("A"), "spec.env[0].valueFrom", &declared));
        assert!(!is_rival_choice(&path("THEIRS"), "spec.env[0].valueFrom", &declared));
        assert!(!is_rival_choice(&path("A"), "spec.other", &declared));
    }
}
