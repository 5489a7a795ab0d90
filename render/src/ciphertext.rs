//! Recognises values that are still encrypted, so that none is applied in place of its clear text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::Object;

/// How each value that SOPS has encrypted starts.
const SOPS: &[u8] = b"ENC[AES256_GCM,";
/// How each file that git-crypt has encrypted starts.
const GIT_CRYPT: &[u8] = b"\0GITCRYPT\0";

pub const REMEDY: &str =
    "Pinnace does not decrypt, so decrypt it first or keep the value in a Secret on the cluster";

/// Whether a file or a value holds any ciphertext.
pub fn is_in(bytes: &[u8]) -> bool {
    bytes.starts_with(GIT_CRYPT) || bytes.windows(SOPS.len()).any(|window| window == SOPS)
}

/// The path of the first string that holds ciphertext, such as `db.users[0].password`.
///
/// A whole file as SOPS saves it does not count, since a workload may decrypt that itself.
pub fn find(value: &Value) -> Option<String> {
    find_string(value, &|text| is_in(text.as_bytes()) && !is_whole_file(text))
}

/// The path of the first string that passes the test.
pub fn find_string(value: &Value, test: &dyn Fn(&str) -> bool) -> Option<String> {
    let join = |step: String, rest: String| {
        if rest.is_empty() || rest.starts_with('[') { step + &rest } else { format!("{step}.{rest}") }
    };
    match value {
        Value::String(text) => test(text).then(String::new),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find_string(item, test).map(|rest| join(format!("[{index}]"), rest))),
        Value::Object(map) => {
            map.iter().find_map(|(key, item)| find_string(item, test).map(|rest| join(key.clone(), rest)))
        }
        _ => None,
    }
}

/// Refuses a manifest that would put ciphertext on a cluster.
pub(crate) fn check(manifest: &Value, source: &str) -> Result<(), String> {
    let kind = manifest["kind"].as_str().unwrap_or_default();
    // An operator decrypts kinds such as SopsSecret on the cluster. A CRD may quote an example.
    if kind.starts_with("Sops") || kind == "CustomResourceDefinition" {
        return Ok(());
    }

    let in_part = |part: &str, test: &dyn Fn(&str) -> bool| {
        find_string(&manifest[part], test).map(|key| format!("{part}.{key}"))
    };
    // Kustomize breaks base64 into lines.
    let is_encoded =
        |text: &str| BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")).is_ok_and(|bytes| is_in(&bytes));
    let found = match kind {
        "Secret" => {
            in_part("data", &is_encoded).or_else(|| in_part("stringData", &|text| is_in(text.as_bytes())))
        }
        "ConfigMap" => in_part("binaryData", &is_encoded),
        _ => None,
    };

    match found.or_else(|| find(manifest)) {
        Some(path) => Err(format!("{source}: {path} is encrypted, and would be applied as it is; {REMEDY}")),
        None => Ok(()),
    }
}

pub(crate) fn check_all(objects: &[Object]) -> Result<(), String> {
    objects.iter().try_for_each(|object| check(&object.value, &object.source))
}

/// It has the metadata that SOPS needs to decrypt it.
fn is_whole_file(text: &str) -> bool {
    ["sops", "mac", "lastmodified"].iter().all(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const VALUE: &str = "ENC[AES256_GCM,data:p673w==,iv:YY=,tag:UQ=,type:str]";

    #[test]
    fn ciphertext_is_refused_wherever_a_manifest_holds_it() {
        let file = format!("key: {VALUE}\nsops:\n  lastmodified: today\n  mac: {VALUE}\n");
        for (manifest, path) in [
            (json!({"kind": "Secret", "stringData": {"a": VALUE}}), "stringData.a"),
            (json!({"kind": "Secret", "data": {"a": VALUE}}), "data.a"),
            (json!({"kind": "Secret", "data": {"a": BASE64_STANDARD.encode(&file)}}), "data.a"),
            (json!({"kind": "Secret", "data": {"a": BASE64_STANDARD.encode(GIT_CRYPT)}}), "data.a"),
            (json!({"kind": "Pod", "env": [{"value": format!("db://app:{VALUE}@db")}]}), "env[0].value"),
            (json!({"kind": VALUE}), "kind"),
        ] {
            let error = check(&manifest, "a.yaml:1").unwrap_err();
            assert!(error.starts_with(&format!("a.yaml:1: {path} is encrypted")), "{error}");
            assert!(!error.contains("p673w"));
        }

        assert_eq!(check(&json!({"kind": "SopsSecret", "spec": {"a": VALUE}}), ""), Ok(()));
        assert_eq!(check(&json!({"kind": "ConfigMap", "data": {"app.enc.yaml": file}}), ""), Ok(()));
    }
}
