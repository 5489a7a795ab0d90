//! The resources that widen or narrow what a namespace may deploy.

use crate::{BundleSpec, DeploymentOptions, LabelSelector, ObjectMeta, StringMap};

record! {
    /// Lets bundles of its namespace target the clusters of other namespaces.
    struct BundleNamespaceMapping {
        metadata: ObjectMeta,
        /// Which bundles. Without it the mapping does nothing.
        bundle_selector: Option<LabelSelector>,
        /// Which namespaces. Without it the mapping does nothing.
        namespace_selector: Option<LabelSelector>,
    }

    /// Limits the GitRepos of its namespace, and the Bundles that the namespace's own admins write. An empty list allows anything.
    struct GitRepoRestriction {
        metadata: ObjectMeta,
        /// Regular expressions, one of which must match a repository's whole URL. One that ends in `/` covers all below that.
        allowed_repo_patterns: Vec<String>,
        /// The namespaces that a GitRepo may deploy to. It must then name one.
        allowed_target_namespaces: Vec<String>,
        /// Not supported: while it is set, every GitRepo of the namespace is refused.
        allowed_target_namespace_selector: Option<LabelSelector>,
        /// The ServiceAccounts that a GitRepo may deploy as. Each of its bundles must then have one.
        allowed_service_accounts: Vec<String>,
        /// The ServiceAccount for a GitRepo that names none.
        default_service_account: String,
        /// The Secrets that a GitRepo may use for git.
        allowed_client_secret_names: Vec<String>,
        /// The Secret for a GitRepo that names none.
        default_client_secret_name: String,
    }
}

impl BundleNamespaceMapping {
    /// Whether it lets a bundle with these labels into a namespace with those.
    pub fn leads(&self, bundle: &StringMap, namespace: &StringMap) -> bool {
        let both = self.bundle_selector.as_ref().zip(self.namespace_selector.as_ref());
        both.is_some_and(|(bundles, namespaces)| bundles.matches(bundle) && namespaces.matches(namespace))
    }
}

/// How a bundle would get more on a cluster than a restriction allows.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error(
        "without a serviceAccount it would have the agent's rights, and a GitRepoRestriction's allowedServiceAccounts \
         are {allowed}; set serviceAccount to one of them"
    )]
    NoAccount { allowed: String },
    #[error(
        "a GitRepoRestriction does not allow the serviceAccount {name}; its allowedServiceAccounts are {allowed}"
    )]
    Account { name: String, allowed: String },
    #[error("a GitRepoRestriction's allowedTargetNamespaces are {allowed}; set namespace to one of them")]
    Namespace { allowed: String },
    #[error(
        "a GitRepoRestriction has allowedTargetNamespaceSelector, which is not supported; use allowedTargetNamespaces"
    )]
    NamespaceSelector,
}

impl GitRepoRestriction {
    /// A namespace's restrictions as one: their lists add up, and the first default wins.
    pub fn combine(restrictions: Vec<Self>) -> Self {
        let mut all = Self::default();
        for one in restrictions {
            all.allowed_repo_patterns.extend(one.allowed_repo_patterns);
            all.allowed_target_namespaces.extend(one.allowed_target_namespaces);
            all.allowed_service_accounts.extend(one.allowed_service_accounts);
            all.allowed_client_secret_names.extend(one.allowed_client_secret_names);

            if all.allowed_target_namespace_selector.is_none() {
                all.allowed_target_namespace_selector = one.allowed_target_namespace_selector;
            }
            if all.default_service_account.is_empty() {
                all.default_service_account = one.default_service_account;
            }
            if all.default_client_secret_name.is_empty() {
                all.default_client_secret_name = one.default_client_secret_name;
            }
        }
        all
    }

    /// Whether it limits what a bundle may do on a cluster.
    pub fn confines_bundles(&self) -> bool {
        !self.allowed_service_accounts.is_empty()
            || !self.allowed_target_namespaces.is_empty()
            || self.allowed_target_namespace_selector.is_some()
    }

    /// Checks the account and the namespace that the bundle would have under each of its targets.
    pub fn check_bundle(&self, spec: &BundleSpec) -> Result<(), Violation> {
        if self.allowed_target_namespace_selector.is_some() {
            return Err(Violation::NamespaceSelector);
        }

        let accounts = &self.allowed_service_accounts;
        if let Some(name) = first_outside(accounts, spec, |options| &options.service_account) {
            let allowed = accounts.join(", ");
            if name.is_empty() {
                return Err(Violation::NoAccount { allowed });
            }
            return Err(Violation::Account { name: name.clone(), allowed });
        }

        let namespaces = &self.allowed_target_namespaces;
        if first_outside(namespaces, spec, |options| &options.namespace).is_some() {
            return Err(Violation::Namespace { allowed: namespaces.join(", ") });
        }
        Ok(())
    }
}

/// A value that a cluster could get for an option, and that the list does not allow. Unset is a value too.
fn first_outside<'a>(
    allowed: &[String],
    spec: &'a BundleSpec,
    option: fn(&DeploymentOptions) -> &String,
) -> Option<&'a String> {
    if allowed.is_empty() {
        return None;
    }

    let base = option(&spec.options);
    spec.targets
        .iter()
        .filter(|target| !target.do_not_deploy)
        .map(|target| option(&target.options))
        .map(|own| if own.is_empty() { base } else { own })
        .chain(spec.targets.is_empty().then_some(base))
        .find(|value| !allowed.contains(value))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn every_target_of_a_bundle_needs_an_allowed_account() {
        let rules: GitRepoRestriction = from_value(json!({"allowedServiceAccounts": ["narrow"]})).unwrap();
        let narrow = json!({"serviceAccount": "narrow"});

        for (spec, is_allowed) in [
            (json!({}), false),
            (json!({"targets": [{}]}), false),
            (json!({"targets": [narrow, {}]}), false),
            (json!({"serviceAccount": "narrow", "targets": [{"serviceAccount": "wide"}, {}]}), false),
            (json!({"serviceAccount": "narrow", "targets": [{}]}), true),
            (json!({"targets": [narrow, {"doNotDeploy": true}]}), true),
        ] {
            assert_eq!(rules.check_bundle(&from_value(spec.clone()).unwrap()).is_ok(), is_allowed, "{spec}");
        }
    }
}
