//! The labels and annotations that carry meaning, and the syntax of labels.

use crate::{StringMap, names};

pub const CLUSTER: &str = "fleet.cattle.io/cluster";
pub const CLUSTER_NAMESPACE: &str = "fleet.cattle.io/cluster-namespace";
pub const BUNDLE_NAME: &str = "fleet.cattle.io/bundle-name";
pub const BUNDLE_NAMESPACE: &str = "fleet.cattle.io/bundle-namespace";
pub const REPO_NAME: &str = "fleet.cattle.io/repo-name";
pub const COMMIT: &str = "fleet.cattle.io/commit";
pub const MANAGED: &str = "fleet.cattle.io/managed";
pub const REGISTRATION_TOKEN: &str = "fleet.cattle.io/registration-token";
pub const DISPLAY_NAME: &str = "management.cattle.io/cluster-display-name";
/// On a ClusterRegistration that is not granted: why.
pub const REASON: &str = "pinnace/reason";
/// On a Secret: the UID of the ClusterRegistrationToken whose values it holds.
pub const TOKEN_UID: &str = "pinnace/token-uid";
/// On a Bundle: the NAME of the `pinnace apply` that owns it.
pub const APPLIED_AS: &str = "pinnace/applied-as";
/// On a Bundle: which of its safeguards came from the directory, and not from someone's kubectl.
pub const APPLIED_SAFEGUARDS: &str = "pinnace/applied-safeguards";
/// On a Bundle: its folder in its GitRepo.
pub const FOLDER: &str = "pinnace/folder";
/// On a Bundle: the namespace and the ServiceAccount that its GitRepo confines it to.
pub const IMPOSED: &str = "pinnace/imposed";
/// On a Bundle: which of its values came from which of `valuesFiles`.
pub const VALUES_FILES: &str = "pinnace/values-files";
/// On what a viewer reads: parts are left out, so it must not be written back.
pub const REDACTED: &str = "pinnace/redacted";
/// On a Bundle: the part of its repository that could not be read when it last changed.
pub const UNREAD: &str = "pinnace/unread";
/// On a Bundle: the bundles that its `installations` have become.
pub const INSTALLS: &str = "pinnace/installs";
/// On one of those: its parent's name, and the blueprint's path from there.
pub const INSTALLED_BY: &str = "pinnace/installed-by";
/// On the Bundle with the agent's own chart, with the value `agent`.
pub const SYSTEM: &str = "pinnace/system";
/// On an object that came from a management cluster: a digest of what it was there.
pub const MIRRORED: &str = "pinnace/mirrored";
/// On one that has gone from there without an order to delete it: how that came about.
pub const LEFT_BEHIND: &str = "pinnace/left-behind";

/// Whether only operators and the upstream may set this label on a Cluster.
pub fn is_reserved(key: &str) -> bool {
    key != "fleet.cattle.io/created-by-agent-pod"
        && (key.starts_with("fleet.cattle.io/") || key.starts_with("management.cattle.io/"))
}

/// Whether a label or annotation is a tool's bookkeeping, which is not passed on.
pub fn is_internal(key: &str) -> bool {
    key.contains("cattle.io/")
        || key.starts_with("kubectl.kubernetes.io/")
        || [MIRRORED, LEFT_BEHIND].contains(&key)
}

/// The labels that a bundle's deployments have on every cluster.
pub fn of_deployments(namespace: &str, bundle: &str, bundle_labels: &StringMap) -> StringMap {
    let mut labels = bundle_labels.clone();
    labels.retain(|key, _| key.starts_with("fleet.cattle.io/") || !is_internal(key));
    let own = [
        (BUNDLE_NAME, bundle),
        (BUNDLE_NAMESPACE, namespace),
        (CLUSTER_NAMESPACE, namespace),
        (MANAGED, "true"),
    ];
    labels.extend(own.map(|(key, value)| (key.into(), value.into())));
    labels
}

/// The key of a label that a token fixes and a Cluster has otherwise. Every Cluster has a display name of its own.
pub fn contradicted<'a>(fixed: &'a StringMap, cluster: &StringMap) -> Option<&'a String> {
    fixed
        .keys()
        .find(|key| *key != DISPLAY_NAME && cluster.get(*key).is_some_and(|own| fixed.get(*key) != Some(own)))
}

/// Gives a Cluster the labels that the upstream keeps on every one.
pub fn name_cluster(labels: &mut StringMap, name: &str) {
    labels.insert(CLUSTER.into(), name.into());
    labels.entry(DISPLAY_NAME.into()).or_insert_with(|| name.into());
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidLabel {
    #[error("{0:?} is not a valid key: after an optional DNS prefix and a slash, it takes {SYNTAX}")]
    Key(String),
    #[error("{0:?} is not a valid label value: it takes {SYNTAX}")]
    Value(String),
    #[error("{0:?} is not a label; write it as key=value")]
    Pair(String),
}

const SYNTAX: &str = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

pub fn check_key(key: &str) -> Result<(), InvalidLabel> {
    let valid = match key.split_once('/') {
        Some((prefix, name)) => names::is_subdomain(prefix) && is_word(name),
        None => is_word(key),
    };
    if valid { Ok(()) } else { Err(InvalidLabel::Key(key.into())) }
}

pub fn check_value(value: &str) -> Result<(), InvalidLabel> {
    if value.is_empty() || is_word(value) { Ok(()) } else { Err(InvalidLabel::Value(value.into())) }
}

pub fn check(labels: &StringMap) -> Result<(), InvalidLabel> {
    labels.iter().try_for_each(|(key, value)| check_key(key).and(check_value(value)))
}

/// Reads a `key=value` argument.
pub fn parse_pair(pair: &str) -> Result<(String, String), InvalidLabel> {
    let (key, value) = pair.split_once('=').ok_or_else(|| InvalidLabel::Pair(pair.into()))?;
    check_key(key).and(check_value(value))?;
    Ok((key.into(), value.into()))
}

fn is_word(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || matches!(c, '-' | '_' | '.'))
}
