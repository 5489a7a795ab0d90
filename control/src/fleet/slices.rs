//! The part of a bundle's files that one cluster is served, and what its agent must be able to do with them.
//!
//! Clusters that use the same files get the same digest, so they share content and deltas.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pinnace_bundle::Choice;
use pinnace_crds::{BundleResource, BundleSpec, Capability, Digest, Files};
use pinnace_render::{Tree, slice, tree};

/// How much of the files that a step has read stays in memory for the rest of that step.
const CACHE_BYTES: usize = 16 << 20;

/// Gives the stored content with a digest. None if no cluster could download it either.
pub(crate) type ReadContent = Box<dyn Fn(Digest) -> Option<Vec<u8>> + Send>;

/// A bundle's files as they are stored, and decoded.
struct Content {
    resources: Vec<BundleResource>,
    tree: Tree,
    bytes: usize,
}

/// Reads bundles' files for one step.
#[derive(Default)]
pub(crate) struct Contents {
    read: Option<ReadContent>,
    cache: RefCell<HashMap<Digest, Arc<Content>>>,
}

impl Contents {
    pub(crate) fn new(read: ReadContent) -> Self {
        Self { read: Some(read), cache: RefCell::default() }
    }

    /// Whether two bundles' files have the same names.
    pub(super) fn have_same_names(&self, one: Digest, other: Digest) -> bool {
        let contents = self.get(one).zip(self.get(other));
        contents.is_some_and(|(one, other)| one.tree.keys().eq(other.tree.keys()))
    }

    fn get(&self, digest: Digest) -> Option<Arc<Content>> {
        let mut cache = self.cache.borrow_mut();
        if let Some(content) = cache.get(&digest) {
            return Some(content.clone());
        }
        if cache.values().map(|content| content.bytes).sum::<usize>() > CACHE_BYTES {
            cache.clear();
        }

        let json = self.read.as_ref()?(digest)?;
        let bytes = json.len();
        let Files { mut resources } = serde_json::from_slice(&json).ok()?;
        drop(json);
        tree::name_unnamed(&mut resources);
        let tree = tree::decode(resources.clone()).ok()?;

        Some(cache.entry(digest).or_insert(Arc::new(Content { resources, tree, bytes })).clone())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub content: Digest,
    pub needs: Option<Capability>,
}

/// The slices of one version's files.
#[derive(Default)]
pub(super) struct Slices {
    by_choice: HashMap<Choice, Slice>,
    /// By a digest of the files' names, and of the options that bear on what an agent needs.
    by_files: HashMap<Digest, Slice>,
}

/// A slice that was not known yet.
pub(super) struct Cut {
    pub slice: Slice,
    /// Its content, unless that is stored already.
    pub json: Option<Vec<u8>>,
}

impl Slices {
    /// Those whose content was collected must be stored again when a cluster gets them.
    pub(super) fn forget(&mut self, collected: &HashSet<Digest>) {
        self.by_choice.retain(|_, slice| !collected.contains(&slice.content));
        self.by_files.retain(|_, slice| !collected.contains(&slice.content));
    }

    pub(super) fn known(&self, choice: &Choice) -> Option<Slice> {
        self.by_choice.get(choice).copied()
    }

    pub(super) fn cut(
        &mut self,
        whole: Digest,
        spec: &BundleSpec,
        choice: &Choice,
        contents: &Contents,
    ) -> Cut {
        let cut = match contents.get(whole) {
            Some(content) => self.cut_from(whole, &content, spec, choice),
            None => Cut { slice: Slice { content: whole, needs: None }, json: None },
        };
        self.by_choice.insert(choice.clone(), cut.slice);
        cut
    }

    fn cut_from(&mut self, whole: Digest, content: &Content, spec: &BundleSpec, choice: &Choice) -> Cut {
        let options = choice.options(spec);
        let used = slice::used_files(&content.tree, &options, spec);

        let bearing = (&options.yaml, &options.kustomize, &options.helm.chart, &options.namespace_labels);
        let key = Digest::of(serde_json::to_vec(&(&used, bearing)).unwrap_or_default());
        if let Some(slice) = self.by_files.get(&key) {
            return Cut { slice: *slice, json: None };
        }

        let is_whole = used.len() == content.tree.len();
        let needs_strict_render = if is_whole {
            pinnace_render::needs_strict_render(&content.tree, &options)
        } else {
            let files = content.tree.iter().filter(|(name, _)| used.contains(name.as_str()));
            let files = files.map(|(name, bytes)| (name.clone(), bytes.clone())).collect();
            pinnace_render::needs_strict_render(&files, &options)
        };

        let json = (!is_whole).then(|| {
            let resources = content.resources.iter().filter(|file| used.contains(file.name.as_str()));
            serde_json::to_vec(&Files { resources: resources.cloned().collect() }).unwrap_or_default()
        });
        let slice = Slice {
            content: json.as_ref().map_or(whole, Digest::of),
            needs: needs_strict_render.then_some(Capability::StrictRender),
        };
        self.by_files.insert(key, slice);
        Cut { slice, json }
    }
}
