//! Checks a GitRepo's spec against the GitRepoRestrictions of its namespace. It does no I/O.

use percent_encoding::percent_decode_str;
use pinnace_bundle::{Remote, regex};
use pinnace_crds::{GitRepoRestriction, GitRepoSpec, Violation};

/// The error says which field is not allowed. An account that the GitRepo leaves open is checked in each bundle.
pub(crate) fn check(spec: &GitRepoSpec, rules: &GitRepoRestriction) -> Result<(), String> {
    let refuse = |field: &str, list: &str, allowed: &[String]| {
        let allowed = allowed.join(", ");
        format!("a GitRepoRestriction does not allow this spec.{field}; its {list} are {allowed}")
    };
    let check_listed = |field: &str, value: &String, list: &str, allowed: &[String]| {
        if allowed.is_empty() || allowed.contains(value) { Ok(()) } else { Err(refuse(field, list, allowed)) }
    };

    if !spec.service_account.is_empty() {
        let allowed = &rules.allowed_service_accounts;
        check_listed("serviceAccount", &spec.service_account, "allowedServiceAccounts", allowed)?;
    }
    if !spec.client_secret_name.is_empty() {
        let allowed = &rules.allowed_client_secret_names;
        check_listed("clientSecretName", &spec.client_secret_name, "allowedClientSecretNames", allowed)?;
    }
    let allowed = &rules.allowed_target_namespaces;
    check_listed("targetNamespace", &spec.target_namespace, "allowedTargetNamespaces", allowed)?;

    let patterns = &rules.allowed_repo_patterns;
    if !patterns.is_empty() && !patterns.iter().any(|pattern| allows(pattern, &spec.repo)) {
        let refusal = refuse("repo", "allowedRepoPatterns", patterns);
        return Err(format!("{refusal}, and one must match the whole URL, which may have no `..`"));
    }

    if rules.allowed_target_namespace_selector.is_some() {
        return Err(Violation::NamespaceSelector.to_string());
    }
    Ok(())
}

/// Whether the pattern is the URL, or matches all of it. One that ends in `/` may match up to a `/` instead.
fn allows(pattern: &str, url: &str) -> bool {
    if pattern == url {
        return true;
    }
    if !is_plain(url) {
        return false;
    }

    // Alone first, since one such as `a)|(b` would compile only by breaking out of the group.
    let Ok(whole) = regex(pattern).and_then(|_| regex(&format!(r"\A(?:{pattern})\z"))) else {
        return false;
    };
    let matches = |url: &str| {
        let mut folders = url.match_indices('/').filter_map(|(at, _)| url.get(..=at));
        whole.is_match(url) || pattern.ends_with('/') && folders.any(|folder| whole.is_match(folder))
    };

    matches(url) && !borrows_a_host(url, matches)
}

/// Whether git and the server go to the place that the URL spells out.
fn is_plain(url: &str) -> bool {
    let path = Remote::parse(url).map_or(url, |remote| remote.path);
    let path = percent_decode_str(path).decode_utf8_lossy();

    let is_odd = path.contains(|c: char| c.is_control() || "%?#\\".contains(c));
    !is_odd && !path.split(['/', ':']).any(|segment| segment.starts_with(".."))
}

/// Whether the URL matches only by a host's name in its login or path, as `https://evil.test/a.example.com/b`
/// matches `https://.*\.example\.com/.*`.
fn borrows_a_host(url: &str, matches: impl Fn(&str) -> bool) -> bool {
    const ELSEWHERE: &str = "elsewhere.invalid";

    let Some(remote) = Remote::parse(url) else { return false };
    let start = url.strip_suffix(remote.path).and_then(|rest| rest.strip_suffix(remote.authority));
    let start = start.unwrap_or_default();
    if !matches(&format!("{start}{ELSEWHERE}{}", remote.path)) {
        return false;
    }

    // Its own host plays no part. That is right only if the pattern asks for none.
    let (folders, name) = remote.path.split_at(remote.path.rfind('/').unwrap_or(0));
    let without_hosts = |text: &str| {
        let parts = text.split('/').map(|part| if part.contains('.') { "x" } else { part });
        Vec::from_iter(parts).join("/")
    };
    !matches(&format!("{}{ELSEWHERE}{}{name}", without_hosts(start), without_hosts(folders)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_allows_the_urls_that_it_matches_whole() {
        for (pattern, url) in [
            ("/srv/team/.*", "/srv/team/app"),
            ("/srv/a|/srv/ab", "/srv/ab"),
            (r"^https://git\.example\.com/till/", "https://git.example.com/till/a/b.git"),
            (r"^https://git\.example\.com/till/.*\.git$", "https://git.example.com/till/v1..2.git"),
            (r"https://.*\.example\.com/.*", "https://git.example.com/my.team/a.git"),
            (r"https://dev\.test/My%20Team/.*", "https://dev.test/My%20Team/a"),
            (r"git@git\.example\.com:till/.*", "git@git.example.com:till/a.git"),
            (r".*/till/.*\.git", "https://any.test/till/a.git"),
            (".*", "git@any.test:a.git"),
            (r".*:app\.git", "git@any.test:app.git"),
            ("https://h.test/a(b", "https://h.test/a(b"),
        ] {
            assert!(allows(pattern, url), "{pattern} {url}");
        }
    }

    #[test]
    fn a_url_that_only_contains_a_match_or_leads_out_of_it_is_refused() {
        for (pattern, url) in [
            ("/srv/team/.*", "/srv/elsewhere/srv/team/app"),
            ("/srv/team/", "/srv/elsewhere/srv/team/app"),
            ("/srv/team/app", "/srv/team/app-of-others"),
            ("/srv/a|/srv/b", "/srv/another"),
            ("/srv/a|/srv/b", "/other/srv/b"),
            ("/srv/a)|(/srv/b", "/srv/another"),
            ("(?m)^/srv/a$", "/other\n/srv/a"),
            ("/srv/team/.*", "/srv/team/../elsewhere/app"),
            ("file:///srv/team/.*", "file:///srv/team/%2e%2E/elsewhere"),
            ("https://h.test/team/", "https://h.test/team/..%2fothers/a"),
            ("https://h.test/team/", "https://h.test/team/%252e%252e/others/a"),
            ("git@h.test:.*/team/.*", "git@h.test:../team/a"),
            ("https://h.test/.*/team", "https://h.test/others/a#/team"),
            (r"https://.*\.example\.com/.*", "https://evil.test/a.example.com/b"),
            (r"https://git\.example\.com[:/].*", "https://git.example.com:x@evil.test/a"),
        ] {
            assert!(!allows(pattern, url), "{pattern} {url}");
        }
    }
}
