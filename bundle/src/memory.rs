//! Limits the memory that YAML may take, for each bundle and for all bundles of one commit or apply.

use std::path::Path;

use pinnace_crds::FLEET_FILES;
use pinnace_render::{Tree, is_manifest_name, tree};
use pinnace_yaml::{Budget, MAX_ALIAS_BYTES};

use crate::ReadError;

const ALIASES: Limit = Limit { bundle: MAX_ALIAS_BYTES, all: 2 * MAX_ALIAS_BYTES };
/// For `fleet.yaml` and values files, which stay in memory until all bundles are stored.
const SETTINGS: Limit = Limit { bundle: 64 << 20, all: 256 << 20 };
/// What each bundle has even after others have used up the rest, so that they do not hold it up.
const RESERVED_BYTES: usize = 128 << 10;
/// For one bundle's manifests, which are in memory only while it is tried.
const MAX_MANIFEST_BYTES: usize = 512 << 20;
/// Less text than this stays under that limit, unless it has aliases.
const SMALL_TEXT_BYTES: usize = 2 << 20;

struct Limit {
    bundle: usize,
    all: usize,
}

/// What is spent of one limit.
#[derive(Default)]
struct Spent {
    by_earlier_bundles: usize,
    by_this_bundle: usize,
}

impl Spent {
    fn left(&self, limit: &Limit) -> usize {
        let share = limit.all.saturating_sub(self.by_earlier_bundles).clamp(RESERVED_BYTES, limit.bundle);
        share.saturating_sub(self.by_this_bundle)
    }
}

/// A bundle's installations count as part of it.
#[derive(Default)]
pub(crate) struct Memory {
    aliases: Spent,
    settings: Spent,
}

impl Memory {
    /// Lends the budget for reading a `fleet.yaml` or a values file.
    pub(crate) fn for_settings<T>(&mut self, read: impl FnOnce(&mut Budget) -> T) -> T {
        let mut budget = Budget::new(self.aliases.left(&ALIASES), self.settings.left(&SETTINGS));
        let outcome = read(&mut budget);

        self.aliases.by_this_bundle += budget.spent_on_aliases();
        self.settings.by_this_bundle += budget.spent();
        outcome
    }

    /// Refuses files that no render should be started on. Only one of them is in memory at a time.
    pub(crate) fn weigh(&mut self, files: &Tree, directory: &Path) -> Result<(), ReadError> {
        let is_nested = |name: &str| {
            let mut folders = name.match_indices('/').filter_map(|(slash, _)| name.get(..slash));
            folders.any(|folder| FLEET_FILES.iter().any(|file| files.contains_key(&tree::join(folder, file))))
        };
        let own = Vec::from_iter(files.iter().filter(|(name, _)| is_manifest_name(name) && !is_nested(name)));
        let is_large = own.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > SMALL_TEXT_BYTES;

        let mut budget = Budget::new(self.aliases.left(&ALIASES), MAX_MANIFEST_BYTES);
        for (name, bytes) in own {
            let may_have_aliases = bytes.contains(&b'&') && bytes.contains(&b'*');
            // Any other error is the render's to judge, since a template is not YAML.
            if (is_large || may_have_aliases)
                && let Err(error) = pinnace_yaml::read_within(bytes, &mut budget)
                && budget.is_exceeded()
            {
                return Err(ReadError(error.in_file(directory.join(name).display())));
            }
        }

        self.aliases.by_this_bundle += budget.spent_on_aliases();
        Ok(())
    }

    /// Goes on to the next bundle. One that was not kept has cost the others nothing.
    pub(crate) fn finish(&mut self, is_kept: bool) {
        for spent in [&mut self.aliases, &mut self.settings] {
            let bytes = std::mem::take(&mut spent.by_this_bundle);
            if is_kept {
                spent.by_earlier_bundles += bytes;
            }
        }
    }
}
