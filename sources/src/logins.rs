//! Reads logins out of Secrets. No error here quotes a value.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_bundle::Login;
use pinnace_crds::Secret;
use serde_json::Value;

const PATHS_KEY: &str = "secrets-path.yaml";

/// Without the byte order mark and the line break that editors and `echo` add.
pub(crate) fn text(secret: &Secret, key: &str) -> String {
    secret.data.get(key).and_then(|value| decode(value)).unwrap_or_default()
}

pub(crate) fn decode(base64: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()?;
    Some(pinnace_yaml::decode_text(&bytes).ok()?.trim_end_matches(['\r', '\n']).into())
}

pub(crate) fn for_git(secret: &Secret) -> Result<Login, String> {
    let login = Login { is_unverified: false, ..for_charts(secret) };
    if secret.data.contains_key("github_app_id") {
        return Err("is for a GitHub App, which is not supported; use a token as `password`".into());
    } else if [&login.username, &login.password, &login.ssh_key].iter().all(|part| part.is_empty()) {
        return Err("has neither `username` and `password` nor `ssh-privatekey`".into());
    }
    Ok(login)
}

pub(crate) fn for_charts(secret: &Secret) -> Login {
    let is_on = |key| ["true", "1", "t"].contains(&text(secret, key).trim().to_lowercase().as_str());
    Login {
        username: text(secret, "username"),
        password: text(secret, "password"),
        ssh_key: text(secret, "ssh-privatekey"),
        known_hosts: text(secret, "known_hosts"),
        ca: text(secret, "cacerts"),
        is_unverified: is_on("insecureSkipVerify"),
        is_plain_http: is_on("basicHTTP"),
    }
}

/// Chart logins by the path of a bundle, or by a glob of such paths.
#[derive(Clone, Default)]
pub(crate) struct ByPath(BTreeMap<String, Login>);

impl ByPath {
    pub(crate) fn read(secret: &Secret) -> Result<Self, String> {
        let document = pinnace_yaml::read_one(text(secret, PATHS_KEY).as_bytes());
        let Ok((Value::Object(entries), _)) = document else {
            return Err(format!("needs the key {PATHS_KEY}, with a YAML map from paths to logins"));
        };
        let login = |entry: &Value| {
            let field = |name: &str| {
                entry
                    .as_object()?
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(name))
                    .map(|(_, value)| value)
            };
            let text = |name| {
                field(name).map_or(String::new(), |value| {
                    value.as_str().map_or_else(|| value.to_string(), String::from)
                })
            };
            let file = |name| decode(&text(name)).unwrap_or_else(|| text(name));
            Login {
                username: text("username"),
                password: text("password"),
                ssh_key: file("sshPrivateKey"),
                known_hosts: file("sshKnownHosts"),
                ca: file("caBundle"),
                is_unverified: text("insecureSkipVerify") == "true",
                is_plain_http: text("basicHTTP") == "true",
            }
        };
        let tidy = |path: &str| path.trim_start_matches("./").trim_matches('/').to_owned();
        Ok(Self(entries.iter().map(|(path, entry)| (tidy(path), login(entry))).collect()))
    }

    pub(crate) fn get(&self, path: &str) -> Option<&Login> {
        let path = if path.is_empty() { "." } else { path };
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let fits = |pattern: &str| {
            glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(path, options))
        };
        self.0.get(path).or_else(|| self.0.iter().find(|(pattern, _)| fits(pattern)).map(|(_, login)| login))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(key: &str, value: &[u8]) -> Secret {
        Secret { data: [(key.into(), BASE64_STANDARD.encode(value))].into(), ..Secret::default() }
    }

    #[test]
    fn a_password_reads_the_same_however_its_file_was_saved() {
        for saved in [&b"p w"[..], b"p w\n", b"p w\r\n", b"\xEF\xBB\xBFp w", b"\xFF\xFEp\0 \0w\0\r\0\n\0"] {
            assert_eq!(for_git(&secret("password", saved)).unwrap().password, "p w");
        }
    }

    #[test]
    fn an_exact_path_goes_before_a_glob() {
        let file =
            b"apps/*: {username: any}\n./apps/shop/: {Username: own, password: 1234}\n.: {username: root}";
        let logins = ByPath::read(&secret(PATHS_KEY, file)).unwrap();
        let names = ["apps/shop", "apps/till", "apps/till/db", ""]
            .map(|path| logins.get(path).map(|it| it.username.as_str()));
        assert_eq!(names, [Some("own"), Some("any"), None, Some("root")]);
        assert_eq!(logins.get("apps/shop").unwrap().password, "1234");
    }
}
