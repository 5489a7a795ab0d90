//! ImageScan.

use crate::{Condition, NameRef, ObjectMeta};

record! {
    /// Follows an image's tags, so that the newest can be written to a git repository.
    struct ImageScan {
        metadata: ObjectMeta,
        spec: ImageScanSpec,
        status: ImageScanStatus,
    }

    /// Which image to follow, and how.
    struct ImageScanSpec {
        /// The image, without a tag.
        image: String,
        /// The name by which comments in the repository's files refer to this scan.
        tag_name: String,
        /// The GitRepo to write to.
        gitrepo_name: String,
        /// How often to list the tags, such as `15m`.
        interval: String,
        /// A Secret with the registry's credentials, in Docker's format.
        secret_ref: Option<NameRef>,
        /// Stops the scans, and the writing of their last result.
        suspend: bool,
        /// Which tag counts as the newest.
        policy: ImagePolicy,
    }

    /// An order of tags. Set one of these.
    struct ImagePolicy {
        /// By version number.
        semver: Option<SemverPolicy>,
        /// By spelling.
        alphabetical: Option<AlphabeticalPolicy>,
    }

    /// Takes the highest version in a range.
    struct SemverPolicy {
        /// The range, such as `^1.2`.
        range: String,
    }

    /// Takes the first tag in alphabetical order.
    struct AlphabeticalPolicy {
        /// `desc` takes the greatest tag and `asc` the smallest.
        order: String,
    }

    /// What the last scan found.
    struct ImageScanStatus {
        /// The generation that this status describes.
        observed_generation: i64,
        /// `ImageScanned` says whether the last scan worked. `Ready` also needs the GitRepo of `gitrepoName` to exist.
        conditions: Vec<Condition>,
        /// When a scan last found something else than the one before. One that finds nothing new writes nothing.
        last_scan_time: String,
        /// The image's name in full, with its registry.
        canonical_image_name: String,
        /// The newest tag.
        latest_tag: String,
        /// That tag's digest. Of an image for several platforms, it is that of the whole.
        latest_digest: String,
        /// The image with that tag.
        latest_image: String,
    }
}
