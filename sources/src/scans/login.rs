//! Finds a registry's login in a Secret of Docker's format. No error here quotes a value.

use pinnace_bundle::Login;
use pinnace_crds::Secret;
use serde_json::Value;

use crate::logins;

/// Docker writes an entry's name as a host or as a URL, and has several for its own registry.
fn tidy(name: &str) -> String {
    let name = name.to_lowercase();
    let name = match name.split_once("://") {
        Some((_, rest)) => rest.split('/').next().unwrap_or_default(),
        None => name.trim_end_matches('/').trim_end_matches("/v1").trim_end_matches("/v2"),
    };
    let (host, path) = name.split_at(name.find('/').unwrap_or(name.len()));
    let is_hub = ["docker.io", "registry-1.docker.io"].contains(&host);
    format!("{}{path}", if is_hub { "index.docker.io" } else { host })
}

/// `image` is its canonical name. The entry that has the longest start of that counts.
pub(super) fn read(secret: &Secret, image: &str) -> Result<Login, String> {
    let settings = Login { username: String::new(), password: String::new(), ..logins::for_charts(secret) };
    let settings = Login { ca: format!("{}\n{}", settings.ca, logins::text(secret, "ca.crt")), ..settings };
    let Some(key) =
        [".dockerconfigjson", ".dockercfg"].into_iter().find(|key| secret.data.contains_key(*key))
    else {
        let is_for_tls = !settings.ca.trim().is_empty() || settings.is_unverified || settings.is_plain_http;
        let has_login = secret.data.contains_key("password");
        return (is_for_tls && !has_login).then_some(settings).ok_or(
            "has no key .dockerconfigjson; make it with `kubectl create secret docker-registry`".into(),
        );
    };
    let file: Value =
        serde_json::from_str(&logins::text(secret, key)).map_err(|_| format!("has no JSON under {key}"))?;
    let entries = file.get("auths").unwrap_or(&file).as_object().into_iter().flatten();
    let (_, entry) = entries
        .map(|(name, entry)| (tidy(name), entry))
        .filter(|(name, _)| format!("{}/", image.to_lowercase()).starts_with(&format!("{name}/")))
        .max_by_key(|(name, _)| name.len())
        .ok_or_else(|| format!("has no login for {}", image.split('/').next().unwrap_or_default()))?;
    let text = |key: &str| entry[key].as_str().unwrap_or_default();
    let joined = logins::decode(text("auth")).unwrap_or_default();
    match joined.split_once(':').unwrap_or((text("username"), text("password"))) {
        (_, "") => Err("has no password for that registry; a credential helper cannot be asked".into()),
        (username, password) => {
            Ok(Login { username: username.into(), password: password.into(), ..settings })
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let file = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:a:b\n")},
            "R.test": {"username": "any", "password": "p"},
            "r.test/team": {"username": "team", "password": "p"},
        }});
        let data =
            [(".dockerconfigjson".into(), BASE64_STANDARD.encode(format!("\u{feff}{file}\r\n")))].into();
        let secret = Secret { data, ..Secret::default() };
        for (image, expected) in [
            ("index.docker.io/library/nginx", Some("hub a:b")),
            ("r.test/team/app", Some("team p")),
            ("r.test/teams/app", Some("any p")),
            ("r.test:5000/app", None),
            ("r.test.evil.test/app", None),
        ] {
            let found =
                read(&secret, image).ok().map(|login| format!("{} {}", login.username, login.password));
            assert_eq!(found.as_deref(), expected, "{image}");
        }
    }
}
