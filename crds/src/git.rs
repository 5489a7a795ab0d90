//! GitRepo.

use crate::{
    AnyObject, Condition, CorrectDrift, ObjectMeta, ObjectRef, ResourceCounts, Summary, TargetMatch,
};

record! {
    /// A git repository whose folders become Bundles.
    struct GitRepo {
        metadata: ObjectMeta,
        spec: GitRepoSpec,
        status: GitRepoStatus,
    }

    /// What to fetch, and where its bundles go.
    struct GitRepoSpec {
        /// The repository's URL.
        repo: String,
        /// The branch to follow. The default is `master`, or else the repository's own default.
        branch: String,
        /// A commit or a tag to stay on, in place of a branch.
        revision: String,
        /// The folders to look for bundles in, as globs. The default is the whole repository.
        paths: Vec<String>,
        /// The bundles, one by one. They take the place of `paths`.
        bundles: Vec<BundlePath>,
        /// The clusters that get the bundles. The default is the ClusterGroup `default`.
        targets: Vec<TargetMatch>,
        /// The namespace for all objects, whatever the bundles say.
        target_namespace: String,
        /// A ServiceAccount on each cluster whose rights limit the bundles.
        service_account: String,
        /// How often to look for a new commit, such as `15s`.
        polling_interval: String,
        /// Looks for a new commit only when a webhook calls.
        disable_polling: bool,
        /// A Secret that verifies webhooks, with the key `github`, `gitlab` or `gitea`.
        webhook_secret: String,
        /// Holds new versions of the bundles back.
        paused: bool,
        /// Leaves objects in place when a bundle is removed.
        keep_resources: bool,
        /// Sets `deleteNamespace` on the bundles.
        delete_namespace: bool,
        /// What agents do about drift in these bundles.
        correct_drift: Option<CorrectDrift>,
        /// Raise this number to fetch and apply again although nothing has changed.
        force_sync_generation: i64,
        /// A Secret with the user and password, or the SSH key, for the repository.
        client_secret_name: String,
        /// The CAs that sign the git server's certificate, as PEM in base64.
        ca_bundle: String,
        /// Does not check the git server's certificate.
        #[serde(rename = "insecureSkipTLSVerify")]
        insecure_skip_tls_verify: bool,
        /// A Secret with the credentials for chart repositories.
        helm_secret_name: String,
        /// A Secret with chart credentials for each path, which goes before `helmSecretName`.
        helm_secret_name_for_paths: String,
        /// Chart credentials are sent only to URLs that match this regular expression.
        #[serde(rename = "helmRepoURLRegex")]
        helm_repo_url_regex: String,
        /// The least time between two commits with the results of image scans. The default is `15m`.
        image_scan_interval: String,
        /// How those commits look.
        image_scan_commit: CommitSpec,
        /// Accepted and unused: the upstream stores the bundles itself.
        oci_registry_secret: String,
    }

    /// One bundle of a repository.
    struct BundlePath {
        /// Its folder.
        base: String,
        /// The file that stands in for `fleet.yaml`, as a path from that folder.
        options: String,
    }

    /// The author and message of a commit.
    struct CommitSpec {
        /// The author's name.
        author_name: String,
        /// The author's email address.
        author_email: String,
        /// A Go template for the message. It sees the lists `.Images` and `.Files`.
        message_template: String,
    }

    /// What was fetched, and how its bundles fare.
    struct GitRepoStatus {
        /// The generation that this status describes.
        observed_generation: i64,
        /// `Ready`, and the steps that lead to it: `Accepted`, `GitPolling`, `Stalled` and `Deployed`. `ImageSynced` is about image scans.
        conditions: Vec<Condition>,
        /// The commit that the bundles come from.
        commit: String,
        /// When that commit was last read whole.
        last_synced_time: String,
        /// The repository, and after `#` the branch or revision.
        following: String,
        /// The commit that the branch or revision was last seen at.
        polling_commit: String,
        /// How the last reading went: `Current`, `InProgress` or `Failed`.
        git_job_status: String,
        /// A digest of the commit and the settings that were last read whole.
        synced_inputs: String,
        /// The `resourceVersion` at which the bundles last changed.
        bundles_revision: i64,
        /// Up to ten things that were skipped or withheld in reading the commit.
        warnings: Vec<String>,
        /// How many clusters are targeted.
        desired_ready_clusters: Option<i64>,
        /// How many of them have all the bundles ready.
        ready_clusters: Option<i64>,
        /// The bundles' deployments, counted by state.
        summary: Option<Summary>,
        /// The objects of those deployments, counted by state.
        resource_counts: Option<ResourceCounts>,
        /// Left empty, since nothing lists those objects.
        resource_errors: Vec<String>,
        /// The objects of the bundles. Left empty, to keep status small.
        resources: Vec<GitRepoResource>,
        /// When a commit with the results of image scans was last pushed.
        last_synced_image_scan_time: String,
        /// Text for tables.
        display: GitRepoDisplay,
    }

    /// A GitRepo's status in short.
    struct GitRepoDisplay {
        /// Ready deployments out of all, such as `4/5`.
        ready_bundle_deployments: String,
        /// The worst state of the fetch or of any deployment.
        state: String,
        /// The reason for that state.
        message: String,
        /// Whether that state is a failure.
        error: bool,
    }

    /// One object, over all the clusters that get it.
    struct GitRepoResource {
        #[serde(flatten)]
        object: ObjectRef,
        #[serde(flatten)]
        health: ResourceHealth,
        /// Its namespace and name, joined by a slash.
        id: String,
        /// Its group and kind, in lowercase.
        r#type: String,
        /// Some cluster's report on it was cut short.
        incomplete_state: bool,
        /// The clusters on which it is not ready.
        per_cluster_state: Vec<ClusterResourceState>,
    }

    /// One object on one cluster.
    struct ClusterResourceState {
        #[serde(flatten)]
        health: ResourceHealth,
        /// The cluster's namespace and name.
        cluster_id: String,
        /// A merge patch from the live object to the declared one.
        patch: AnyObject,
    }

    /// How an object fares.
    struct ResourceHealth {
        /// Its state, as one word.
        state: String,
        /// The reason for that state.
        message: String,
        /// It is failing.
        error: bool,
        /// It is still on its way.
        transitioning: bool,
    }
}

impl GitRepoStatus {
    /// The spec is allowed, and its Secrets are there.
    pub const ACCEPTED: &str = "Accepted";
    /// The git server answers.
    pub const POLLING: &str = "GitPolling";
    /// True while the newest commit cannot be read whole.
    pub const STALLED: &str = "Stalled";
    /// All bundles are ready on their clusters.
    pub const DEPLOYED: &str = "Deployed";
    /// The repository has the results of its image scans.
    pub const IMAGES: &str = "ImageSynced";
    pub const IN_PROGRESS: &str = "InProgress";

    pub fn condition(&self, aspect: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == aspect)
    }

    pub fn set(&mut self, mut condition: Condition, now: &str) {
        condition.stamp(&self.conditions, now);
        self.conditions.retain(|other| other.r#type != condition.r#type);
        self.conditions.push(condition);
        self.conditions.sort_by_key(|condition| (condition.r#type != "Ready", condition.r#type.clone()));
    }

    /// The first step that fails, on the way from the spec to its bundles.
    pub fn failure(&self) -> Option<&Condition> {
        [(Self::ACCEPTED, false), (Self::POLLING, false), (Self::STALLED, true)]
            .into_iter()
            .find_map(|(aspect, is_bad)| self.condition(aspect).filter(|found| found.holds() == is_bad))
    }

    /// Derives `Ready` and the display from the rest, which two parts of the upstream write.
    pub fn conclude(&mut self, now: &str) {
        let failure = self.failure();
        let unready = |reason: &str, message: String| Condition::new("Ready", false, reason, message);
        let mut ready = match (failure, self.condition(Self::DEPLOYED)) {
            (Some(failure), _) => {
                let kept = self.commit.get(..7).map(|commit| {
                    format!("; the last good commit is {commit}, from {}", self.last_synced_time)
                });
                unready(&failure.reason, failure.message.clone() + &kept.unwrap_or_default())
            }
            (None, Some(deployed)) if self.git_job_status != Self::IN_PROGRESS => {
                Condition { r#type: "Ready".into(), ..deployed.clone() }
            }
            _ => unready("GitUpdating", "the repository is being read".into()),
        };
        self.display.error = failure.is_some() || ready.reason == "ErrApplied";
        if let Some(first) = self.warnings.first().filter(|_| ready.holds()) {
            ready.message = format!("Warnings({}) [{first}]", self.warnings.len());
        }
        // The clusters have what git has, so it stays ready.
        if let Some(images) = self.condition(Self::IMAGES).filter(|images| ready.holds() && !images.holds()) {
            let rest = if ready.message.is_empty() { String::new() } else { format!("; {}", ready.message) };
            ready.message = format!("{}: {}{rest}", images.reason, images.message);
        }
        (self.display.state, self.display.message) = (ready.reason.clone(), ready.message.clone());
        self.set(ready, now);
    }
}
