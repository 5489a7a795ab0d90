//! The ways to write where a chart or a base is.

pub(crate) use pinnace_render::style::shown;

/// Hosts whose repositories may be named without a scheme, and are always two folders deep.
const FORGES: [&str; 3] = ["github.com/", "gitlab.com/", "bitbucket.org/"];

fn has_scheme(address: &str, schemes: &[&str]) -> bool {
    address.split_once("://").is_some_and(|(scheme, _)| schemes.contains(&scheme.to_lowercase().as_str()))
}

pub(crate) fn is_http(address: &str) -> bool {
    has_scheme(address, &["http", "https"])
}

pub(crate) fn is_oci(address: &str) -> bool {
    has_scheme(address, &["oci"])
}

/// The machine that an address leads to.
#[derive(Debug, PartialEq)]
pub struct Remote<'a> {
    /// In lowercase. It is `ssh` for `user@host:path` too.
    pub scheme: String,
    /// The host with its port.
    pub authority: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    /// Places in the address.
    pub(super) host_end: usize,
    pub(super) path_start: usize,
}

impl<'a> Remote<'a> {
    /// None for a local path, and for a host that two programs might read in two ways.
    pub fn parse(address: &'a str) -> Option<Self> {
        let (scheme, start, end) = match address.split_once("://") {
            Some((scheme, rest)) => {
                let start = scheme.len() + 3;
                (scheme.to_lowercase(), start, start + rest.find(['/', '?', '#']).unwrap_or(rest.len()))
            }
            None => ("ssh".into(), 0, address.find("]:").map(|at| at + 1).or(address.find(':'))?),
        };
        let whole = address
            .get(start..end)
            .filter(|whole| !whole.contains(['/', '\\']) && !whole.starts_with('-'))?;
        let authority = whole.rsplit('@').next()?;
        let host = authority
            .rsplit_once(':')
            .filter(|(_, port)| port.bytes().all(|c| c.is_ascii_digit()))
            .map_or(authority, |(host, _)| host);
        let is_plain = |c: char| {
            c.is_ascii_alphanumeric() || "-._".contains(c) || host.starts_with('[') && "[:]".contains(c)
        };
        let (host_end, path) = (end - (authority.len() - host.len()), address.get(end..)?);
        let is_sound = !host.is_empty()
            && !host.starts_with('-')
            && host.chars().all(is_plain)
            && !path.starts_with("::");
        is_sound.then_some(Self { scheme, authority, host, path, host_end, path_start: end })
    }

    pub fn is_http(&self) -> bool {
        matches!(self.scheme.as_str(), "http" | "https")
    }
}

/// Takes `//folder` out of an address.
pub(crate) fn split_folder(address: &str) -> (String, String) {
    let (address, query) = address.split_at(address.find('?').unwrap_or(address.len()));
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
    let (rest, folder) = rest.split_once("//").unwrap_or((rest, ""));
    (format!("{scheme}{rest}{query}"), folder.trim_matches('/').into())
}

#[derive(Debug, PartialEq)]
pub(crate) struct Git {
    pub url: String,
    /// A branch, a tag or a commit. Empty for the default branch.
    pub reference: String,
    pub folder: String,
}

impl Git {
    /// None unless the address says that it is git's.
    pub(crate) fn named_by(address: &str) -> Option<Self> {
        let path = address.split('?').next().unwrap_or_default();
        let first = path.split('/').next().unwrap_or_default();
        let is_git = address.starts_with("git::")
            || has_scheme(address, &["ssh", "git"])
            || first.split_once(':').is_some_and(|(host, _)| host.contains('@'))
            || FORGES.iter().any(|forge| address.starts_with(forge))
            || is_http(address) && format!("{path}/").contains(".git/");
        is_git.then(|| Self::parse(address))
    }

    pub(crate) fn parse(address: &str) -> Self {
        let (url, mut folder) = split_folder(address.trim_start_matches("git::"));
        let (url, query) = url.split_once('?').unwrap_or((&url, ""));
        let mut url = url.trim_end_matches('/').to_owned();
        if FORGES.iter().any(|forge| url.starts_with(forge)) {
            url = format!("https://{url}");
        }
        if folder.is_empty() {
            let is_on_forge = FORGES.iter().any(|forge| url.starts_with(&format!("https://{forge}")));
            let second_folder = url.match_indices('/').nth(4).map(|(at, _)| at).filter(|_| is_on_forge);
            let end = url.find(".git/").map(|at| at + 4).or(second_folder).unwrap_or(url.len());
            folder = url.split_off(end).trim_start_matches('/').into();
        }
        let reference =
            query.split('&').find_map(|pair| pair.strip_prefix("ref=").or(pair.strip_prefix("version=")));
        let reference =
            percent_encoding::percent_decode_str(reference.unwrap_or_default()).decode_utf8_lossy().into();
        Self { url, reference, folder }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_addresses_split_into_repository_folder_and_reference() {
        for (address, expected) in [
            ("git::https://h.test/a/b//c/d?ref=v1", ["https://h.test/a/b", "c/d", "v1"]),
            ("https://h.test/a/b.git/c?timeout=9&version=x%2Fy", ["https://h.test/a/b.git", "c", "x/y"]),
            ("git@h.test:a/b.git//c", ["git@h.test:a/b.git", "c", ""]),
            ("ssh://git@h.test:22/a/b", ["ssh://git@h.test:22/a/b", "", ""]),
            ("github.com/a/b/c/d?ref=main", ["https://github.com/a/b", "c/d", "main"]),
            ("gitlab.com/a/b/c//d", ["https://gitlab.com/a/b/c", "d", ""]),
        ] {
            let git = Git::named_by(address).unwrap();
            assert_eq!([git.url, git.folder, git.reference], expected);
        }
        for other in
            ["https://github.com/a/b/releases/download/c.tgz", "charts/a@b", "https://a.github.io/c.tgz"]
        {
            assert_eq!(Git::named_by(other), None);
        }
    }

    #[test]
    fn a_message_shows_no_credential() {
        assert_eq!(shown("https://me:p@ss@h.test/a@b?key=k"), "https://h.test/a@b");
    }
}
