//! Decides whether a GitRepo may be followed, and with what. It does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use pinnace_bundle::{Access, Login, Remote};
use pinnace_crds::{Digest, GitRepo, GitRepoRestriction, GitRepoSpec, ObjectMeta, Secret, duration};

use crate::logins::{self, ByPath};
use crate::{Settings, restrictions};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);
/// The Secret for a GitRepo that names none, if its namespace has one.
pub(crate) const DEFAULT_SECRET: &str = "gitcredential";

#[derive(Clone)]
pub(crate) struct Plan {
    pub metadata: ObjectMeta,
    /// With the restrictions' defaults.
    pub spec: GitRepoSpec,
    pub access: Access,
    pub charts_by_path: ByPath,
    /// Those of its namespace, as one.
    pub rules: GitRepoRestriction,
    /// Whether a `fleet.yaml` may have `imageScans`.
    pub may_scan: bool,
}

pub(crate) fn interval(spec: &GitRepoSpec) -> Duration {
    period(&spec.polling_interval, DEFAULT_INTERVAL)
}

/// Within what a timer can take.
pub(crate) fn period(text: &str, default: Duration) -> Duration {
    let given = duration::parse(text).ok().filter(|interval| !interval.is_zero());
    given.unwrap_or(default).clamp(Duration::from_secs(1), Duration::from_secs(u32::MAX.into()))
}

fn fill(field: &mut String, default: &str) {
    if field.is_empty() {
        *field = default.into();
    }
}

/// Those of its own namespace that it may need. It can name no others.
pub(crate) fn secret_names<'a>(spec: &'a GitRepoSpec, rules: &'a GitRepoRestriction) -> [&'a str; 6] {
    [
        &spec.client_secret_name,
        &rules.default_client_secret_name,
        DEFAULT_SECRET,
        &spec.webhook_secret,
        &spec.helm_secret_name,
        &spec.helm_secret_name_for_paths,
    ]
}

fn check_url(url: &str, allows_local: bool) -> Result<(), String> {
    let is_local = url.starts_with('/') || url.starts_with("file://");
    match Remote::parse(url) {
        _ if is_local && allows_local => Ok(()),
        _ if is_local => {
            Err("spec.repo is on the upstream's own machine, which takes `pinnace serve --allow-local-repos`"
                .into())
        }
        // Without a user, `host:8443/path` is more likely a URL that lacks its scheme.
        Some(_) if !url.contains("://") && !url.contains('@') => {
            Err(format!("spec.repo needs a scheme, such as https://{url}"))
        }
        Some(remote) if remote.is_http() || ["ssh", "git"].contains(&remote.scheme.as_str()) => Ok(()),
        _ => Err("spec.repo must be like https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH".into()),
    }
}

impl Plan {
    /// Enough to read a work tree that is there already.
    pub(crate) fn without_access(repo: &GitRepo, rules: &GitRepoRestriction) -> Result<Self, String> {
        let mut spec = repo.spec.clone();
        for text in [&mut spec.repo, &mut spec.branch, &mut spec.revision] {
            *text = text.trim().into();
        }
        fill(&mut spec.service_account, &rules.default_service_account);
        fill(&mut spec.client_secret_name, &rules.default_client_secret_name);
        // It may have been stored before it was checked on writing.
        pinnace_bundle::check_repo(&spec).first().map_or(Ok(()), |error| Err(error.to_string()))?;
        restrictions::check(&spec, rules)?;
        Ok(Self {
            metadata: repo.metadata.clone(),
            spec,
            access: Access::default(),
            charts_by_path: ByPath::default(),
            rules: rules.clone(),
            may_scan: true,
        })
    }

    /// The error says why the GitRepo is not accepted.
    pub(crate) fn new(
        repo: &GitRepo,
        rules: &GitRepoRestriction,
        secrets: &HashMap<String, Secret>,
        settings: &Settings,
    ) -> Result<Self, String> {
        let Self { metadata, spec, .. } = Self::without_access(repo, rules)?;
        check_url(&spec.repo, settings.allows_local)?;

        read(secrets, &spec.webhook_secret, |_| Ok(()))?;

        let may_use_default =
            rules.allowed_client_secret_names.is_empty() && secrets.contains_key(DEFAULT_SECRET);
        let git_secret = if spec.client_secret_name.is_empty() && may_use_default {
            DEFAULT_SECRET
        } else {
            &spec.client_secret_name
        };
        let mut git = read(secrets, git_secret, logins::for_git)?;
        let ca = Some(&spec.ca_bundle)
            .filter(|text| text.contains("-----BEGIN"))
            .cloned()
            .or(logins::decode(&spec.ca_bundle));
        let ca = ca.filter(|pem| pem.is_empty() || pem.contains("-----BEGIN CERTIFICATE"));
        git.ca += &format!("\n{}", ca.ok_or("spec.caBundle must be certificates in PEM, encoded in base64")?);
        git.is_unverified = spec.insecure_skip_tls_verify;
        let access = Access {
            scratch: settings.scratch.clone(),
            url: spec.repo.clone(),
            git,
            charts: read::<Login>(secrets, &spec.helm_secret_name, |secret| Ok(logins::for_charts(secret)))?,
            chart_urls: spec.helm_repo_url_regex.clone(),
        };
        Ok(Self {
            metadata,
            access,
            charts_by_path: read(secrets, &spec.helm_secret_name_for_paths, ByPath::read)?,
            rules: rules.clone(),
            may_scan: settings.scans_images,
            spec,
        })
    }

    /// Stands for all that the bundles are made of. `tip` is a commit, or the revision as it is written.
    pub(crate) fn inputs(&self, tip: &str) -> String {
        let (polling_interval, disable_polling, webhook_secret) = Default::default();
        let spec = GitRepoSpec { polling_interval, disable_polling, webhook_secret, ..self.spec.clone() };
        let accounts = &self.rules.allowed_service_accounts;
        let all = serde_json::json!([tip, spec, self.metadata.labels, accounts, self.may_scan]);
        Digest::of(all.to_string()).short(32)
    }
}

/// Without a name, it is the default.
fn read<T: Default>(
    secrets: &HashMap<String, Secret>,
    name: &str,
    read: impl Fn(&Secret) -> Result<T, String>,
) -> Result<T, String> {
    if name.is_empty() {
        return Ok(T::default());
    }
    let secret =
        secrets.get(name).ok_or_else(|| format!("there is no Secret {name} in the GitRepo's namespace"))?;
    read(secret).map_err(|why| format!("the Secret {name} {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn plan(spec: Value, restrictions: Value) -> Result<Plan, String> {
        let settings = Settings { scratch: "/scratch".into(), ..Settings::default() };
        let repo = from_value(json!({"spec": spec})).unwrap();
        Plan::new(
            &repo,
            &GitRepoRestriction::combine(from_value(restrictions).unwrap()),
            &HashMap::new(),
            &settings,
        )
    }

    #[test]
    fn only_other_machines_are_fetched_from() {
        for url in [
            "https://h.test/a",
            " HTTP://u:p@h.test:8/a\n",
            "git@h.test:a/b.git",
            "ssh://git@[::1]:22/a",
            "git://h.test/a",
        ] {
            assert!(plan(json!({"repo": url}), json!([])).is_ok(), "{url}");
        }
        let local = [
            "/srv/a",
            "file:///srv/a",
            "file://localhost/a",
            "./a:b",
            "../a",
            "a",
            "FILE://h/a",
            "h.test:8443/a",
            "",
        ];
        let programs = [
            "ext::sh -c id",
            "fd::3",
            "--upload-pack=id",
            "ssh://-oProxyCommand=id/a",
            "-oX=y:a",
            "u@-h:a",
            "ftp://h.test/a",
        ];
        for url in local.into_iter().chain(programs) {
            assert!(plan(json!({"repo": url}), json!([])).is_err(), "{url}");
        }
    }

    #[test]
    fn restrictions_add_up_and_their_defaults_are_checked_too() {
        let rules = json!([
            {"allowedServiceAccounts": ["a"], "allowedRepoPatterns": ["https://h[.]test/team/.*"], "allowedTargetNamespaces": ["shop"]},
            {"allowedServiceAccounts": ["b"], "defaultServiceAccount": "b"},
            {"defaultServiceAccount": "c"},
        ]);
        let with = |key: &str, value: &str| {
            let mut spec = json!({"repo": "https://h.test/team/a", "targetNamespace": "shop"});
            spec[key] = value.into();
            plan(spec, rules.clone()).map(|plan| plan.spec.service_account)
        };
        assert_eq!([with("branch", "main"), with("serviceAccount", "a")], [Ok("b".into()), Ok("a".into())]);
        for (key, value) in [
            ("serviceAccount", "c"),
            ("targetNamespace", ""),
            ("targetNamespace", "x"),
            ("repo", "https://h.test/b"),
        ] {
            assert!(with(key, value).unwrap_err().contains(key), "{key}");
        }
    }
}
