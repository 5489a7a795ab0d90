//! The resources that widen or narrow what a namespace may deploy.

use crate::{LabelSelector, ObjectMeta, StringMap};

record! {
    /// Lets bundles of its namespace target the clusters of other namespaces.
    struct BundleNamespaceMapping {
        metadata: ObjectMeta,
        /// Which bundles. Without it the mapping does nothing.
        bundle_selector: Option<LabelSelector>,
        /// Which namespaces. Without it the mapping does nothing.
        namespace_selector: Option<LabelSelector>,
    }

    /// Limits the GitRepos of its namespace. An empty list allows anything.
    struct GitRepoRestriction {
        metadata: ObjectMeta,
        /// Regular expressions, one of which a repository's URL must match.
        allowed_repo_patterns: Vec<String>,
        /// The namespaces that a GitRepo may deploy to. It must then name one.
        allowed_target_namespaces: Vec<String>,
        /// Not supported: while it is set, every GitRepo of the namespace is refused.
        allowed_target_namespace_selector: Option<LabelSelector>,
        /// The ServiceAccounts that a GitRepo may deploy as.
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
