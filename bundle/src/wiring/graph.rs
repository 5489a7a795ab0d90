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

#[derive(Clone, Copy, PartialEq)]
pub enum Stake {
    /// It is about to be stored.
    New,
    /// It is from the same source, and stays as it is, since its folder cannot be read.
    Kept,
    Foreign,
}

struct Node {
    stake: Stake,
    imports: Vec<Import>,
    exports: Vec<Export>,
    depends_on: Vec<String>,
}

#[derive(Default)]
pub struct Misfits {
    /// The bundles that must not be stored, with the reason.
    pub faults: Vec<(String, String)>,
    /// The new ones that are wired to those. Stored alone, they would be half of a change.
    pub held: BTreeSet<String>,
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
    /// A new one replaces another of that name.
    pub fn add(&mut self, name: &str, spec: &BundleSpec, stake: Stake) {
        if stake == Stake::New || !self.nodes.contains_key(name) {
            let (imports, exports) =
                (in_any_variant(spec, |it| it.imports), in_any_variant(spec, |it| it.exports));
            let depends_on = spec.depends_on.iter().map(|reference| reference.name.clone()).collect();
            self.nodes.insert(name.into(), Node { stake, imports, exports, depends_on });
        }
    }

    pub fn is_wired(&self) -> bool {
        self.nodes.values().any(|node| !node.imports.is_empty() || !node.exports.is_empty())
    }

    fn is_new(&self, name: &str) -> bool {
        self.nodes.get(name).is_some_and(|node| node.stake == Stake::New)
    }

    /// `removed` are the bundles that the source no longer has.
    pub fn check(&self, removed: &[&str]) -> Misfits {
        let (mut misfits, mut neighbours) = (Misfits::default(), BTreeMap::<&str, Vec<&str>>::new());
        let Misfits { faults, held, warnings } = &mut misfits;
        for (name, node) in &self.nodes {
            for (import, from) in node.imports.iter().filter_map(|import| Some((import, import.producer()?)))
            {
                let why = || self.misfit(import, from).map(|why| format!("import {}: {why}", import.name));
                match (node.stake, self.is_new(&from.bundle)) {
                    (Stake::New, is_new) => {
                        faults.extend(why().map(|why| (name.clone(), why)));
                        let like = (!self.nodes.contains_key(&from.bundle))
                            .then(|| hint(&from.bundle, self.nodes.keys()));
                        let like = like.flatten().filter(|_| self.is_whole && import.default.is_some());
                        warnings.extend(like.map(|like| {
                            format!(
                                "bundle {name}: import {} gets its default, as there is no bundle {}{like}",
                                import.name, from.bundle
                            )
                        }));
                        for (one, other) in
                            [(name, &from.bundle), (&from.bundle, name)].into_iter().filter(|_| is_new)
                        {
                            neighbours.entry(one).or_default().push(other);
                        }
                    }
                    (Stake::Kept, true) => faults
                        .extend(why().map(|why| {
                            (from.bundle.clone(), format!("it would break bundle {name}: {why}"))
                        })),
                    (_, true) => warnings.extend(
                        why().map(|why| format!("bundle {name} stays as it is deployed, and fails: {why}")),
                    ),
                    _ if removed.contains(&from.bundle.as_str()) => warnings.push(format!(
                        "bundle {name} imports from {}, whose removal waits for that to end",
                        from.bundle
                    )),
                    _ => {}
                }
            }
            let cycle = (node.stake == Stake::New).then(|| self.cycle(name)).flatten();
            faults.extend(cycle.map(|cycle| (name.clone(), format!("its imports have a cycle: {cycle}"))));
        }
        faults.dedup();
        warnings.dedup();
        let mut open = Vec::from_iter(faults.iter().map(|(name, _)| name.as_str()));
        while let Some(name) = open.pop() {
            open.extend(
                neighbours.remove(name).into_iter().flatten().filter(|other| held.insert((*other).into())),
            );
        }
        misfits
    }

    fn misfit(&self, import: &Import, from: &ImportSource) -> Option<String> {
        let (ImportSource { bundle, export, .. }, is_optional) = (from, import.default.is_some());
        let Some(Node { exports, stake, .. }) = self.nodes.get(bundle) else {
            let hint = || {
                hint(bundle, self.nodes.keys())
                    .unwrap_or("; deploy that first, or give the import a default".into())
            };
            return (self.is_whole && !is_optional).then(|| format!("there is no bundle {bundle}{}", hint()));
        };
        let named = Vec::from_iter(exports.iter().filter(|it| it.name == *export));
        match named.first() {
            // Another source may add it later, but in this one it is a slip.
            None if is_optional && *stake != Stake::New => None,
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
        let (mut open, mut reached_from) = (VecDeque::from([start]), BTreeMap::new());
        while let Some(name) = open.pop_front() {
            let Some(node) = self.nodes.get(name) else { continue };
            let producers = node.imports.iter().filter_map(Import::producer).map(|from| from.bundle.as_str());
            for next in producers.chain(node.depends_on.iter().map(String::as_str).filter(|_| name != start))
            {
                if next == start {
                    let mut way = Vec::from_iter(std::iter::successors(Some(name), |step| {
                        reached_from.get(step).copied()
                    }));
                    way.reverse();
                    return Some(format!("{} -> {start}", way.join(" -> ")));
                } else if !reached_from.contains_key(next) {
                    reached_from.insert(next, name);
                    open.push_back(next);
                }
            }
        }
        None
    }
}
