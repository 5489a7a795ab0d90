//! Works out the version of a bundle that one cluster should have.

use std::collections::{BTreeSet, HashMap, HashSet};

use pinnace_bundle::agent::Wishes;
use pinnace_bundle::{Choice, ClusterFacts, Recipe};
use pinnace_crds::{BundleSpec, ClusterOptions, Dependency, DeploymentOptions, Digest, Hold, Version};
use pinnace_store::Home;

use super::slices::{Contents, Cut, Slice, Slices};
use crate::Drift;
use crate::rollup::Holder;

/// Templates that take no more work than this for a cluster never wait their turn.
const FREE_WORK: usize = 32 << 10;
/// The work beyond that, for one bundle in one step. So costly templates delay only their own bundle.
const STEP_WORK: usize = 4 << 20;

/// What a bundle's options come to. It lasts until the bundle changes.
pub(super) struct Versions {
    /// Of all the files.
    pub content: Digest,
    slices: Slices,
    drift: Drift,
    /// The files are the agent's own chart.
    pub is_agent: bool,
    /// The Bundle's.
    pub namespace: Box<str>,
    dependencies: Vec<Dependency>,
    /// The second part says that the cluster has wishes for its agent.
    by_choice: HashMap<(Choice, bool), Variant>,
    /// A step, and the work that was charged in it.
    charged: (u64, usize),
    /// The clusters that wait for a later step.
    pub queue: BTreeSet<Home>,
}

enum Variant {
    /// Merged and stored once for all the clusters that get it.
    Shared(Version),
    PerCluster(Box<Recipe>),
}

/// One cluster's case.
pub(super) struct Request<'a> {
    pub step: u64,
    pub home: &'a Home,
    pub cluster: ClusterFacts<'a>,
    pub wishes: Option<&'a Wishes>,
    /// Its options and files are stored already.
    pub staged: Option<Version>,
    pub live: Option<Version>,
    /// The cluster has all of the bundle's files.
    pub has_whole: bool,
    pub agent: Option<&'a Holder>,
    pub contents: &'a Contents,
}

impl Versions {
    pub(super) fn new(content: Digest, drift: Drift, is_agent: bool, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            content,
            slices: Slices::default(),
            // Someone on site must be able to mend or uninstall an agent without its fighting back.
            drift: if is_agent { Drift::Report } else { drift },
            is_agent,
            dependencies: Vec::new(),
            by_choice: HashMap::new(),
            charged: (0, 0),
            queue: BTreeSet::new(),
        }
    }

    pub(super) fn dependencies(&self) -> &[Dependency] {
        &self.dependencies
    }

    /// Returns whether that is news.
    pub(super) fn depend_on(&mut self, dependencies: Vec<Dependency>) -> bool {
        let is_news = dependencies != self.dependencies;
        if is_news {
            (self.dependencies, self.by_choice) = (dependencies, HashMap::new());
        }
        is_news
    }

    /// For when options and slices that it takes to be stored may have been collected.
    pub(super) fn forget_stored(&mut self, collected: &HashSet<Digest>) {
        self.by_choice.retain(|_, variant| !matches!(variant, Variant::Shared(_)));
        self.slices.forget(collected);
    }

    /// A cluster from the queue, while this step has room for one.
    pub(super) fn next_in_queue(&mut self, step: u64) -> Option<Home> {
        (self.charged.0 != step || self.charged.1 < STEP_WORK).then(|| self.queue.pop_first()).flatten()
    }

    /// A hold says why the version cannot go live.
    pub(super) fn wanted(
        &mut self,
        spec: &BundleSpec,
        choice: Choice,
        request: &Request<'_>,
        to_store: &mut Vec<Vec<u8>>,
    ) -> (Version, Option<Hold>) {
        // Asked first, or costly templates would take the room in every step.
        let has_room = self.spent(request.step) < STEP_WORK;
        let (whole, hold) = self.with_all_files(spec, choice.clone(), request, to_store);
        // The agent's own chart is all used. A cluster that runs this very version needs nothing.
        if self.is_agent || request.live == Some(whole) {
            return (whole, hold);
        }
        let slice = match self.slices.known(&choice) {
            Some(known) => known,
            None if has_room => self.cut(spec, &choice, request, to_store),
            None => {
                self.queue.insert(request.home.clone());
                return (whole, Some(Hold::Queued));
            }
        };

        // Other content would be rendered anew, hooks and all, and would hide nothing from a cluster that has the whole.
        let version = if request.has_whole { whole } else { Version { content: slice.content, ..whole } };

        let is_lacking = |capability: &_| !request.agent.is_some_and(|agent| agent.can(*capability));
        let lacking = slice.needs.filter(is_lacking).filter(|_| request.live != Some(version));
        (version, hold.or(lacking.map(Hold::Needs)))
    }

    fn spent(&self, step: u64) -> usize {
        if self.charged.0 == step { self.charged.1 } else { 0 }
    }

    fn cut(
        &mut self,
        spec: &BundleSpec,
        choice: &Choice,
        request: &Request<'_>,
        to_store: &mut Vec<Vec<u8>>,
    ) -> Slice {
        let Cut { slice, json } = self.slices.cut(self.content, spec, choice, request.contents);
        let cost = json.as_ref().map_or(0, Vec::len);
        self.charged = (request.step, self.spent(request.step) + cost.saturating_sub(FREE_WORK));

        let is_stored = request.staged.is_some_and(|staged| staged.content == slice.content);
        to_store.extend(json.filter(|_| !is_stored));
        slice
    }

    /// A hold says why the version lacks its values.
    fn with_all_files(
        &mut self,
        spec: &BundleSpec,
        choice: Choice,
        request: &Request<'_>,
        to_store: &mut Vec<Vec<u8>>,
    ) -> (Version, Option<Hold>) {
        let spent = self.spent(request.step);
        let Self { content, drift, is_agent, namespace, dependencies, by_choice, charged, queue, .. } = self;
        let wishes = request.wishes.filter(|_| *is_agent);
        let mut store = |mut options: DeploymentOptions| {
            wishes.inspect(|wishes| wishes.add_to(&mut options));
            // Spelled out, so that an agent cut off from the upstream still knows it.
            options.correct_drift.get_or_insert_default().enabled.get_or_insert(*drift == Drift::Correct);
            let json = serde_json::to_vec(&ClusterOptions {
                bundle_namespace: if options.is_wired() { namespace.to_string() } else { String::new() },
                options,
                depends_on: dependencies.clone(),
                is_agent: *is_agent,
            })
            .unwrap_or_default();
            let version = Version { content: *content, options: Digest::of(&json) };
            to_store.extend(
                request.staged.is_none_or(|staged| staged.options != version.options).then_some(json),
            );
            version
        };
        let variant =
            by_choice.entry((choice, wishes.is_some())).or_insert_with_key(|(choice, has_wishes)| {
                let recipe = Recipe::new(choice.options(spec));
                match (!recipe.varies() && !has_wishes).then(|| recipe.options_for(&request.cluster, &mut 0))
                {
                    Some(Ok(options)) => Variant::Shared(store(options)),
                    _ => Variant::PerCluster(Box::new(recipe)),
                }
            });
        let recipe = match variant {
            Variant::Shared(version) => return (*version, None),
            Variant::PerCluster(recipe) => recipe,
        };
        let mut cost = 0;
        let hold = if spent >= STEP_WORK {
            queue.insert(request.home.clone());
            Hold::Queued
        } else {
            let options = recipe.options_for(&request.cluster, &mut cost);
            *charged = (request.step, spent + cost.saturating_sub(FREE_WORK));
            let mut why = match options {
                Ok(options) => return (store(options), None),
                Err(error) => error.to_string(),
            };
            pinnace_protocol::shorten(&mut why, 1024);
            Hold::Failed(why.into())
        };
        (store(recipe.without_values()), Some(hold))
    }
}
