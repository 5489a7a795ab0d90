//! Who owns which fields of a live object, as server-side apply records it in `managedFields`.

use std::collections::BTreeSet;
use std::ops::Bound;

use serde_json::{Value, json};

use super::exclusions::Pointer;
use super::{items, marks, text};

/// Our field manager.
pub const MANAGER: &str = "pinnace";

/// Tools whose fields become ours with the object, so that what the bundle drops really goes.
const PREDECESSORS: &[&str] = &["helm", "kubectl-client-side-apply", FLEET];
const FLEET: &str = "fleetagent";

/// Kubernetes' own controllers. k3s and k0s run them under the distribution's name.
const CONTROL_PLANE: &[&str] = &[
    "clusterrole-aggregation-controller",
    "k0s",
    "k3s",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
];

/// Steps as FieldsV1 spells them: `f:name` into a map, and `k:{…}` or `v:…` into a list.
pub type Path = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Fields(BTreeSet<Path>);

impl Fields {
    fn from_tree(tree: &Value) -> Self {
        fn walk(node: &Value, path: &mut Path, paths: &mut BTreeSet<Path>) {
            let Some(children) = node.as_object() else { return };
            if !path.is_empty() && (children.is_empty() || children.contains_key(".")) {
                paths.insert(path.clone());
            }
            for (step, child) in children.iter().filter(|(step, _)| *step != ".") {
                path.push(step.clone());
                walk(child, path, paths);
                path.pop();
            }
        }
        let mut paths = BTreeSet::new();
        walk(tree, &mut Path::new(), &mut paths);
        Self(paths)
    }

    fn to_tree(&self) -> Value {
        let mut tree = json!({});
        for path in &self.0 {
            *path.iter().fold(&mut tree, |node, step| &mut node[step]) =
                if self.has_below(path) { json!({".": {}}) } else { json!({}) };
        }
        tree
    }

    fn has_below(&self, path: &Path) -> bool {
        self.0
            .range::<Path, _>((Bound::Excluded(path), Bound::Unbounded))
            .next()
            .is_some_and(|next| next.starts_with(path))
    }

    fn touches(&self, path: &Path) -> bool {
        self.0.contains(path) || self.has_below(path)
    }

    fn leaves(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|path| !self.has_below(path))
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    /// For people: a list's item stands for all that is in it, and a map only shows its entries.
    pub fn names(&self) -> Vec<String> {
        let item_of = |path: &Path| {
            (1..path.len())
                .filter_map(|length| path.get(..length))
                .find(|head| is_item(head) && self.0.contains(*head))
                .map(name)
        };
        let mut names: Vec<_> =
            self.leaves().map(|leaf| item_of(leaf).unwrap_or_else(|| name(leaf))).collect();
        names.dedup();
        names
    }
}

fn is_item(path: &[String]) -> bool {
    path.last().is_some_and(|step| !step.starts_with("f:"))
}

/// Such as `spec.containers[name=web].image`.
pub fn name(path: &[String]) -> String {
    let step = |step: &String| match step.split_once(':') {
        Some(("f", field)) => format!(".{field}"),
        Some((_, key)) => format!("[{}]", key.replace("\":", "=").replace(['{', '}', '"'], "")),
        None => String::new(),
    };
    path.iter().map(step).collect::<String>().trim_start_matches('.').into()
}

/// The value at a path, and the place of each list item on the way.
pub fn locate<'a>(object: &'a Value, path: &[String]) -> Option<(Vec<usize>, &'a Value)> {
    let mut places = Vec::new();
    let value = path.iter().try_fold(object, |value, step| {
        let (kind, key) = step.split_once(':')?;
        if kind == "f" {
            return value.get(key);
        }
        let key: Value = serde_json::from_str(key).ok()?;
        let is_it = |item: &Value| match key.as_object().filter(|_| kind == "k") {
            Some(fields) => fields.iter().all(|(field, wanted)| item[field] == *wanted),
            None => *item == key,
        };
        let (place, item) = items(value).iter().enumerate().find(|(_, item)| is_it(item))?;
        places.push(place);
        Some(item)
    })?;
    Some((places, value))
}

/// One entry of `managedFields`, other than our own apply.
pub struct Other<'a> {
    pub manager: &'a str,
    entry: &'a Value,
    fields: Fields,
}

impl Other<'_> {
    fn writes_status(&self) -> bool {
        self.entry["subresource"] == "status"
    }
}

pub struct Ownership<'a> {
    live: &'a Value,
    pub ours: Fields,
    others: Vec<Other<'a>>,
    is_reassigned: bool,
    /// What others add at these places does not count as added.
    excluded: Vec<Pointer>,
}

impl<'a> Ownership<'a> {
    pub fn of(live: &'a Value) -> Self {
        let mut ownership = Self {
            live,
            ours: Fields::default(),
            others: Vec::new(),
            is_reassigned: false,
            excluded: Vec::new(),
        };
        for entry in items(&live["metadata"]["managedFields"]) {
            let (manager, fields) = (text(&entry["manager"]), Fields::from_tree(&entry["fieldsV1"]));
            if manager == MANAGER && entry["operation"] == "Apply" {
                ownership.ours = fields;
            } else {
                ownership.others.push(Other { manager, entry, fields });
            }
        }
        ownership
    }

    pub fn excluding(self, excluded: Vec<Pointer>) -> Self {
        Self { excluded, ..self }
    }

    fn is_excluded(&self, path: &Path) -> bool {
        let Some((places, _)) = locate(self.live, path).filter(|_| !self.excluded.is_empty()) else {
            return false;
        };
        let mut places = places.into_iter().map(|place| place.to_string());
        let steps: Pointer = path
            .iter()
            .filter_map(|step| step.strip_prefix("f:").map(String::from).or_else(|| places.next()))
            .collect();
        self.excluded.iter().any(|pointer| steps.starts_with(pointer))
    }

    pub fn was_ever_ours(&self) -> bool {
        !self.ours.0.is_empty()
    }

    /// The fields whose values are ours. An empty map that we declared and others filled is not one.
    pub fn our_values(&self) -> impl Iterator<Item = &Path> {
        self.ours.leaves().filter(|path| !self.others.iter().any(|other| other.fields.has_below(path)))
    }

    /// Who else owns any of these fields, or a part of one.
    pub fn owners_of(&self, paths: &[&Path]) -> Vec<&'a str> {
        let owners = self.others.iter().filter(|other| paths.iter().any(|path| other.fields.touches(path)));
        owners.map(|other| other.manager).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The fields that each manager has added beside ours, leaving out what Kubernetes needs to work.
    pub fn added(&self) -> impl Iterator<Item = (&'a str, Fields)> {
        self.others
            .iter()
            .map(|other| (other.manager, self.added_by(other)))
            .filter(|(_, fields)| !fields.0.is_empty())
    }

    fn added_by(&self, other: &Other<'_>) -> Fields {
        // The last is a bundle's `namespaceLabels`.
        if other.writes_status()
            || CONTROL_PLANE.contains(&other.manager)
            || other.manager.starts_with("pinnace/")
        {
            return Fields::default();
        }
        let spared = Fields(
            other
                .fields
                .0
                .iter()
                .filter(|path| is_housekeeping(path) || self.is_excluded(path))
                .cloned()
                .collect(),
        );
        Fields(
            other
                .fields
                .0
                .iter()
                .filter(|path| !spared.touches(path) && !self.ours.touches(path))
                .cloned()
                .collect(),
        )
    }

    /// Makes ours the added fields that `wanted` picks, so that the next apply removes them.
    pub fn take_added(&mut self, wanted: impl Fn(&Path) -> bool) {
        let added: Vec<_> = self.others.iter().map(|other| self.added_by(other)).collect();
        self.take(|index, _, path| {
            added.get(index).is_some_and(|added| added.0.contains(path)) && wanted(path)
        })
    }

    /// Makes ours all that these managers set, so that what the bundle does not declare goes.
    pub fn take_from(&mut self, managers: &[&str]) {
        self.take(|_, other, path| {
            managers.contains(&other.manager) && !other.writes_status() && !is_lifeline(path)
        })
    }

    /// Helm goes by the name of whichever program it is part of, so it is known by the annotation that it sets.
    pub fn helms(&self) -> Vec<&'a str> {
        self.owners_of(&[&["metadata", "annotations", marks::HELM_RELEASE]
            .map(|step| format!("f:{step}"))
            .into()])
    }

    /// The same for the tools that had the object before us. On one of Helm's, what kubectl set is an edit by hand.
    pub fn take_from_predecessors(&mut self) {
        let (helms, live) = (self.helms(), self.live);
        self.take(|_, other, path| {
            if helms.is_empty() { PREDECESSORS } else { &helms }.contains(&other.manager)
                && !other.writes_status()
                && !is_lifeline(path)
                && !is_outdated_default(live, path)
        })
    }

    /// A JSON Patch that gives all that is ours to Fleet's manager.
    pub fn return_to_fleet(mut self) -> Value {
        self.take(|_, other, _| other.manager == MANAGER);
        let fleet = self.helms().into_iter().next().unwrap_or(FLEET);
        self.take(|_, other, _| other.manager == fleet && other.entry["subresource"].is_null());
        self.patch_as(fleet)
    }

    fn take(&mut self, picks: impl Fn(usize, &Other<'_>, &Path) -> bool) {
        for (index, other) in self.others.iter_mut().enumerate() {
            let (taken, left): (BTreeSet<_>, _) =
                other.fields.0.iter().cloned().partition(|path| picks(index, other, path));
            self.is_reassigned |= !taken.is_empty();
            self.ours.0.extend(taken);
            other.fields.0 = left;
        }
    }

    /// Lets go of a field, so that leaving it out of the next apply does not reset it.
    pub fn give_up(&mut self, steps: &[&str]) {
        self.is_reassigned |=
            self.ours.0.remove(&steps.iter().map(|step| step.to_string()).collect::<Path>());
    }

    /// A JSON Patch that records what was reassigned, if anything was. It fails if the object has changed since.
    pub fn patch(&self) -> Option<Value> {
        self.is_reassigned.then(|| self.patch_as(MANAGER))
    }

    fn patch_as(&self, manager: &str) -> Value {
        let mut entries = vec![json!({
            "manager": manager, "operation": "Apply", "apiVersion": self.live["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": self.ours.to_tree(),
        })];
        for other in self.others.iter().filter(|other| !other.fields.0.is_empty()) {
            let mut entry = other.entry.clone();
            entry["fieldsV1"] = other.fields.to_tree();
            entries.push(entry);
        }
        json!([
            {"op": "add", "path": "/metadata/managedFields", "value": entries},
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.live["metadata"]["resourceVersion"]},
        ])
    }
}

/// Fields whose removal would delete, unprotect, disown, shrink or restart something.
fn is_lifeline(path: &Path) -> bool {
    let steps: Vec<_> = path.iter().map(|step| step.strip_prefix("f:").unwrap_or(step)).collect();
    matches!(steps.as_slice(), ["metadata", "labels" | "annotations", key] if marks::OF_PREDECESSORS.contains(key))
        || matches!(
            steps.as_slice(),
            ["status", ..]
                | ["metadata", "finalizers" | "ownerReferences", ..]
                | ["spec", "replicas"]
                | [.., "caBundle"]
                | [
                    ..,
                    "annotations",
                    marks::HOLD | "kubectl.kubernetes.io/restartedAt" | "helm.sh/resource-policy"
                ]
        )
}

/// A pull policy may be the default of an image from long ago. It would get another now, and so restart the pods.
fn is_outdated_default(live: &Value, path: &Path) -> bool {
    let container = path
        .split_last()
        .filter(|(last, _)| *last == "f:imagePullPolicy")
        .and_then(|(_, parent)| locate(live, parent));
    container.is_some_and(|(_, container)| {
        let image = text(&container["image"]).rsplit('/').next().unwrap_or_default();
        let is_floating =
            !image.contains(':') || image.split('@').next().is_some_and(|name| name.ends_with(":latest"));
        container["imagePullPolicy"] == if is_floating { "IfNotPresent" } else { "Always" }
    })
}

fn is_housekeeping(path: &Path) -> bool {
    is_lifeline(path)
        || path.last().is_some_and(|step| step == "f:kubectl.kubernetes.io/last-applied-configuration")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod() -> Value {
        let container = |fields: Value| json!({"f:containers": {r#"k:{"name":"web"}"#: fields}});
        let entry = |manager: &str, operation: &str, fields: Value| json!({"manager": manager, "operation": operation, "fieldsV1": fields});
        let env = json!({"f:env": {".": {}, r#"k:{"name":"X"}"#: {".": {}, "f:name": {}, "f:value": {}}}});
        let annotations = json!({"f:annotations": {".": {}, "f:pinnace/hold": {}, "f:note": {}}});
        json!({
            "metadata": {"managedFields": [
                entry("pinnace", "Apply", json!({"f:spec": container(json!({".": {}, "f:image": {}}))})),
                entry("kubectl-edit", "Update", json!({"f:metadata": annotations, "f:spec": container(env)})),
                entry("k3s", "Update", json!({"f:spec": {"f:nodeName": {}}})),
            ]},
            "spec": {"containers": [{"name": "sidecar"}, {"name": "web", "image": "web:1"}]},
        })
    }

    #[test]
    fn added_fields_leave_out_the_hold_and_the_control_plane() {
        let pod = pod();
        let added: Vec<_> =
            Ownership::of(&pod).added().map(|(manager, fields)| (manager, fields.names())).collect();
        assert_eq!(
            added,
            [(
                "kubectl-edit",
                vec!["metadata.annotations.note".into(), "spec.containers[name=web].env[name=X]".to_owned()]
            )]
        );
    }

    #[test]
    fn taken_fields_change_hands_in_the_patch() {
        let mut pod = pod();
        let mut ownership = Ownership::of(&pod);
        assert_eq!(ownership.patch(), None);
        ownership.take_added(|_| true);
        pod["metadata"]["managedFields"] = ownership.patch().unwrap()[0]["value"].take();
        assert_eq!(
            pod["metadata"]["managedFields"][1]["fieldsV1"],
            json!({"f:metadata": {"f:annotations": {".": {}, "f:pinnace/hold": {}}}})
        );
        assert_eq!(Ownership::of(&pod).our_values().count(), 4);
    }

    #[test]
    fn a_path_finds_its_item_by_key() {
        let pod = pod();
        let ownership = Ownership::of(&pod);
        assert_eq!(locate(&pod, ownership.our_values().next().unwrap()), Some((vec![1], &json!("web:1"))));
    }
}
