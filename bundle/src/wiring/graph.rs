//! Whether the imports of one source's bundles fit the exports in their namespace.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use pinnace_crds::{BundleSpec, Export, Import, ImportSource, schema};

use super::in_any_variant;

#[derive(Default)]
pub struct Graph {
    nodes: BTreeMap<String, Node>,
    /// It has all bundles of the namespace, so one that it lacks does not exist.
    pub is_whole: bool,
}

struct Node {
    /// It is about to be stored. The others stay as they are.
    is_own: bool,
    imports: Vec<Import>,
    exports: Vec<Export>,
    depends_on: Vec<String>,
}

#[derive(Default)]
pub struct Misfits {
    /// The bundles that must not be stored, with the reason.
    pub faults: Vec<(String, String)>,
    /// What storing them does to others' bundles. To refuse that would leave no order in which to change both.
    pub warnings: Vec<String>,
}

impl Misfits {
    /// The first few, for those who take all or nothing.
    pub fn refusal(&self) -> Option<String> {
        let lines =
            Vec::from_iter(self.faults.iter().take(5).map(|(name, why)| format!("bundle {name}: {why}")));
        (!lines.is_empty()).then(|| lines.join("; "))
    }
}

fn hint<'a>(word: &str, known: impl Iterator<Item = &'a String> + Clone) -> Option<String> {
    let suffix = format!("-{word}");
    let longer = known.clone().map(String::as_str).find(|name| name.ends_with(&suffix));
    longer.or(schema::nearest(word, known.map(String::as_str))).map(|like| format!("; did you mean {like}?"))
}

impl Graph {
    /// One of its own replaces another's of that name.
    pub fn add(&mut self, name: &str, spec: &BundleSpec, is_own: bool) {
        if is_own || !self.nodes.contains_key(name) {
            let (imports, exports) =
                (in_any_variant(spec, |it| it.imports), in_any_variant(spec, |it| it.exports));
            let depends_on = spec.depends_on.iter().map(|reference| reference.name.clone()).collect();
            self.nodes.insert(name.into(), Node { is_own, imports, exports, depends_on });
        }
    }

    pub fn is_wired(&self) -> bool {
        self.nodes.values().any(|node| !node.imports.is_empty() || !node.exports.is_empty())
    }

    /// `removed` are the bundles that the source no longer has.
    pub fn check(&self, removed: &[&str]) -> Misfits {
        let mut misfits = Misfits::default();
        for (name, node) in &self.nodes {
            for (import, from) in node.imports.iter().filter_map(|import| Some((import, import.producer()?)))
            {
                let why = self.misfit(import, from).map(|why| format!("import {}: {why}", import.name));
                if node.is_own {
                    misfits.faults.extend(why.map(|why| (name.clone(), why)));
                } else if removed.contains(&from.bundle.as_str()) {
                    misfits.warnings.push(format!(
                        "bundle {name} imports from {}, whose removal waits for that to end",
                        from.bundle
                    ));
                } else if self.nodes.get(&from.bundle).is_some_and(|producer| producer.is_own) {
                    misfits.warnings.extend(
                        why.map(|why| format!("bundle {name} stays as it is deployed, and fails: {why}")),
                    );
                }
            }
            let cycle = self.cycle(name).filter(|_| node.is_own);
            misfits
                .faults
                .extend(cycle.map(|cycle| (name.clone(), format!("its imports have a cycle: {cycle}"))));
        }
        misfits.faults.dedup();
        misfits.warnings.dedup();
        misfits
    }

    fn misfit(&self, import: &Import, from: &ImportSource) -> Option<String> {
        let (ImportSource { bundle, export, .. }, is_optional) = (from, import.default.is_some());
        let Some(Node { exports, is_own, .. }) = self.nodes.get(bundle) else {
            let hint = || {
                hint(bundle, self.nodes.keys())
                    .unwrap_or("; deploy that first, or give the import a default".into())
            };
            return (self.is_whole && !is_optional).then(|| format!("there is no bundle {bundle}{}", hint()));
        };
        let named = Vec::from_iter(exports.iter().filter(|it| it.name == *export));
        match named.first() {
            // Another source may add it later, but in this one it is a slip.
            None if is_optional && !is_own => None,
            None => {
                let all =
                    Vec::from_iter(BTreeSet::from_iter(exports.iter().map(|it| it.name.as_str()))).join(", ");
                let others = if all.is_empty() { ", nor any other".into() } else { format!(", only {all}") };
                Some(format!("bundle {bundle} has no export {export}{others}"))
            }
            Some(first) if first.within != from.within => Some(format!(
                "bundle {bundle} is an installation of {}, so only its siblings see its exports; let that pass {export} on",
                first.within
            )),
            Some(_) => {
                let clashes =
                    Vec::from_iter(named.iter().map(|it| pinnace_wiring::clash(&it.schema, &import.schema)));
                let first =
                    clashes.first().cloned().flatten().filter(|_| clashes.iter().all(Option::is_some));
                first.map(|why| format!("it does not fit {from}: {why}"))
            }
        }
    }

    /// The shortest way from one of its imports back to it. `dependsOn` may be a part of that.
    fn cycle(&self, start: &str) -> Option<String> {
        let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(way) = ways.pop_front() {
            let Some(node) = way.last().and_then(|last| self.nodes.get(*last)) else { continue };
            let producers = node.imports.iter().filter_map(Import::producer).map(|from| from.bundle.as_str());
            for next in producers.chain(node.depends_on.iter().map(String::as_str).filter(|_| way.len() > 1))
            {
                let longer = || [&way[..], &[next]].concat();
                if next == start {
                    return Some(longer().join(" -> "));
                }
                ways.extend(seen.insert(next).then(longer));
            }
        }
        None
    }
}
