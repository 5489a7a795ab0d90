//! Works out the version of a bundle that one cluster should have.

use std::collections::HashMap;
use std::sync::Arc;

use pinnace_bundle::{Choice, ClusterFacts, Recipe, ValuesError};
use pinnace_crds::{BundleSpec, ClusterOptions, Dependency, DeploymentOptions, Digest, Version};

use super::Effect;
use crate::Drift;
use crate::placement::Wanted;

/// After this many clusters have each used up a template's whole allowance, the rest are spared the try.
const MAX_OVERRUNS: usize = 20;

/// What a bundle's options come to. It lasts until the bundle or its dependencies change.
pub(super) struct Versions {
    content: Digest,
    drift: Drift,
    pub dependencies: Vec<Dependency>,
    by_choice: HashMap<Choice, Variant>,
}

enum Variant {
    /// Merged and stored once for all the clusters that get it.
    Shared(Version),
    PerCluster(Box<Templated>),
}

struct Templated {
    recipe: Recipe,
    overruns: Vec<ValuesError>,
}

impl Versions {
    pub(super) fn new(content: Digest, drift: Drift) -> Self {
        Self { content, drift, dependencies: Vec::new(), by_choice: HashMap::new() }
    }

    /// Returns whether that is news.
    pub(super) fn depend_on(&mut self, dependencies: Vec<Dependency>) -> bool {
        let is_news = dependencies != self.dependencies;
        if is_news {
            (self.dependencies, self.by_choice) = (dependencies, HashMap::new());
        }
        is_news
    }

    pub(super) fn wanted(
        &mut self,
        spec: &BundleSpec,
        choice: Choice,
        cluster: &ClusterFacts<'_>,
        effects: &mut Vec<Effect>,
    ) -> Wanted {
        let Self { content, drift, dependencies, by_choice } = self;
        let mut store = |mut options: DeploymentOptions| {
            // Spelled out, so that an agent cut off from the upstream still knows it.
            options.correct_drift.get_or_insert_default().enabled.get_or_insert(*drift == Drift::Correct);
            let json = serde_json::to_vec(&ClusterOptions { options, depends_on: dependencies.clone() })
                .unwrap_or_default();
            let version = Version { content: *content, options: Digest::of(&json) };
            effects.push(Effect::Options(json));
            version
        };
        let variant = by_choice.entry(choice).or_insert_with_key(|choice| {
            let recipe = Recipe::new(choice.options(spec));
            match (!recipe.varies()).then(|| recipe.options_for(cluster)) {
                Some(Ok(options)) => Variant::Shared(store(options)),
                _ => Variant::PerCluster(Box::new(Templated { recipe, overruns: Vec::new() })),
            }
        });
        match variant {
            Variant::Shared(version) => Wanted { version: *version, fault: None },
            Variant::PerCluster(templated) => match templated.options_for(cluster) {
                Ok(options) => Wanted { version: store(options), fault: None },
                Err(error) => {
                    let mut fault = error.to_string();
                    pinnace_protocol::shorten(&mut fault, 1024);
                    Wanted {
                        version: store(templated.recipe.without_values()),
                        fault: Some(Arc::from(fault)),
                    }
                }
            },
        }
    }
}

impl Templated {
    fn options_for(&mut self, cluster: &ClusterFacts<'_>) -> Result<DeploymentOptions, ValuesError> {
        if let Some(last) = self.overruns.get(MAX_OVERRUNS - 1) {
            return Err(last.clone());
        }
        self.recipe
            .options_for(cluster)
            .inspect_err(|error| self.overruns.extend(error.was_costly().then(|| error.clone())))
    }
}
