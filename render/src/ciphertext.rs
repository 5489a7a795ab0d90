//! Recognises values that are still encrypted, so that none is applied in place of its clear text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Object, lfs};

/// How each value that SOPS has encrypted starts.
const SOPS: &[u8] = b"ENC[AES256_GCM,";
/// How each file that git-crypt has encrypted starts.
const GIT_CRYPT: &[u8] = b"\0GITCRYPT\0";
/// How the header of each value or file that Ansible Vault has encrypted starts.
const VAULT: &str = "$ANSIBLE_VAULT;";

pub const REMEDY: &str =
    "Pinnace does not decrypt, so decrypt it first or keep the value in a Secret on the cluster";

/// Whether a file or a value holds any ciphertext.
pub fn is_in(bytes: &[u8]) -> bool {
    has_sops_or_git_crypt(bytes) || has_vault(bytes)
}

fn has_sops_or_git_crypt(bytes: &[u8]) -> bool {
    bytes.starts_with(GIT_CRYPT) || bytes.windows(SOPS.len()).any(|window| window == SOPS)
}

/// Hexadecimal digits follow the header, which tells it from a script that only looks for one.
fn has_vault(bytes: &[u8]) -> bool {
    let starts_with_digits =
        |word: &str| word.as_bytes().get(..16).is_some_and(|start| start.iter().all(u8::is_ascii_hexdigit));
    let has_body = |rest: &str| {
        // In a quoted string of a file, the line break is an escape.
        let mut words = rest.split_whitespace().flat_map(|word| word.split("\\n"));
        words.nth(1).is_some_and(starts_with_digits)
    };
    bytes.contains(&b'$') && String::from_utf8_lossy(bytes).split(VAULT).skip(1).any(has_body)
}

/// The path of the first string that holds ciphertext, such as `db.users[0].password`.
///
/// A whole file as SOPS saves it does not count, since a workload may decrypt that itself. Nor does a playbook
/// with Ansible Vault's values in it.
pub fn find(value: &Value) -> Option<String> {
    find_string(value, &|text| {
        has_sops_or_git_crypt(text.as_bytes()) && !is_whole_file(text)
            || text.trim_start().starts_with(VAULT) && has_vault(text.as_bytes())
    })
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

/// Refuses a manifest that would put ciphertext, or a Git LFS pointer, on a cluster.
pub(crate) fn check(manifest: &Value, source: &str) -> Result<(), String> {
    let kind = manifest["kind"].as_str().unwrap_or_default();
    // An operator decrypts kinds such as SopsSecret on the cluster. A CRD may quote an example.
    if kind.starts_with("Sops") || kind == "CustomResourceDefinition" {
        return Ok(());
    }

    if let Some(path) = find_in_data(manifest, is_in).or_else(|| find(manifest)) {
        return Err(format!("{source}: {path} is encrypted, and would be applied as it is; {REMEDY}"));
    }

    let pointer = find_in_data(manifest, lfs::is_pointer)
        .or_else(|| find_string(manifest, &|text| lfs::is_pointer(text.as_bytes())));
    match pointer {
        Some(path) => Err(format!(
            "{source}: {path} is a Git LFS pointer, and would be applied in place of its file; {}",
            lfs::REMEDY
        )),
        None => Ok(()),
    }
}

/// The path of the first of a Secret's values, or of a ConfigMap's binary ones, whose bytes pass the test.
fn find_in_data(manifest: &Value, test: fn(&[u8]) -> bool) -> Option<String> {
    let in_part = |part: &str, test: &dyn Fn(&str) -> bool| {
        find_string(&manifest[part], test).map(|key| format!("{part}.{key}"))
    };
    // Kustomize breaks base64 into lines.
    let is_encoded =
        |text: &str| BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")).is_ok_and(|bytes| test(&bytes));

    match manifest["kind"].as_str()? {
        "Secret" => {
            in_part("data", &is_encoded).or_else(|| in_part("stringData", &|text| test(text.as_bytes())))
        }
        "ConfigMap" => in_part("binaryData", &is_encoded),
        _ => None,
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
    fn ansible_vault_text_and_git_lfs_pointers_are_refused() {
        let vault = "$ANSIBLE_VAULT;1.2;AES256;prod\r\n62313365396662343061393464336163\n";
        let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:aaaa\nsize 1234\n";

        for (text, cause) in [(vault, "is encrypted"), (pointer, "is a Git LFS pointer")] {
            let encoded = BASE64_STANDARD.encode(text);
            for (kind, part, value) in [
                ("Secret", "stringData", text),
                ("Secret", "data", &encoded),
                ("ConfigMap", "data", text),
                ("ConfigMap", "binaryData", &encoded),
            ] {
                let error = check(&json!({"kind": kind, part: {"a": value}}), "a.yaml:1").unwrap_err();
                assert!(error.starts_with(&format!("a.yaml:1: {part}.a {cause}")), "{error}");
            }
        }

        let script = "grep '$ANSIBLE_VAULT;1.1' file # or version https://git-lfs.github.com/spec/v1";
        let playbook = format!("password: !vault |\n  {vault}");
        assert_eq!(check(&json!({"kind": "Secret", "stringData": {"a": script}}), ""), Ok(()));
        assert_eq!(check(&json!({"kind": "ConfigMap", "data": {"a": playbook}}), ""), Ok(()));
    }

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
