//! The schema of a kind, as OpenAPI or a CRD gives it, laid over an object's maps.

use pinnace_crds::ObjectRef;
use serde_json::{Map, Value, json};

use super::{items, text};

/// The fields of `metadata`, which a CRD leaves unsaid.
const METADATA: [(&str, &str); 7] = [
    ("annotations", "object"),
    ("finalizers", "array"),
    ("generateName", "string"),
    ("labels", "object"),
    ("name", "string"),
    ("namespace", "string"),
    ("ownerReferences", "array"),
];

pub struct Schema {
    root: Value,
    /// What `$ref` can name.
    definitions: Value,
}

/// One map of an object.
pub struct Place<'a> {
    /// Such as `spec.ingress[0].`, and empty for the object itself.
    pub path: String,
    /// The same without the positions in lists.
    pub pattern: String,
    pub map: &'a Map<String, Value>,
    node: &'a Value,
}

impl Schema {
    /// From the OpenAPI 3 document of the kind's group and version.
    pub fn from_openapi(mut document: Value, id: &ObjectRef) -> Option<Self> {
        let definitions = document.pointer_mut("/components/schemas")?.take();
        let is_it = |name: &Value| {
            name["group"] == id.group() && name["version"] == version(id) && name["kind"] == id.kind
        };
        let mut nodes = definitions.as_object()?.values();
        let root = nodes.find(|node| items(&node["x-kubernetes-group-version-kind"]).iter().any(is_it))?;
        Some(Self { root: root.clone(), definitions })
    }

    pub fn from_crd(crd: &Value, id: &ObjectRef) -> Option<Self> {
        let served = items(&crd["spec"]["versions"]).iter().find(|served| served["name"] == version(id))?;
        let mut root = served["schema"]["openAPIV3Schema"].as_object()?.clone();

        let metadata = Map::from_iter(METADATA.map(|(name, kind)| (name.into(), json!({"type": kind}))));
        let fields = root.entry("properties").or_insert(json!({})).as_object_mut()?;
        fields.insert("metadata".into(), json!({"type": "object", "properties": metadata}));
        root.insert("x-kubernetes-embedded-resource".into(), true.into());
        Some(Self { root: root.into(), definitions: Value::Null })
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
        match reference.and_then(|reference| reference.rsplit('/').next()) {
            Some(name) => &self.definitions[name],
            None => node,
        }
    }

    /// All maps of the object, each before those in it. What is under an unknown field is left out.
    pub fn places<'a>(&'a self, object: &'a Value) -> Vec<Place<'a>> {
        let mut places = Vec::new();
        self.walk(object, &self.root, "", "", &mut places);
        places
    }

    fn walk<'a>(
        &'a self,
        value: &'a Value,
        node: &'a Value,
        path: &str,
        pattern: &str,
        places: &mut Vec<Place<'a>>,
    ) {
        let node = self.resolve(node);
        for (index, item) in items(value).iter().enumerate() {
            self.walk(item, &node["items"], &format!("{path}[{index}]"), pattern, places);
        }
        let Value::Object(map) = value else { return };

        let dot = if path.is_empty() { "" } else { "." };
        places.push(Place { path: format!("{path}{dot}"), pattern: format!("{pattern}{dot}"), map, node });
        for (key, child) in map {
            if let Some(inner) = node["properties"].get(key).or(node.get("additionalProperties")) {
                self.walk(
                    child,
                    inner,
                    &format!("{path}{dot}{key}"),
                    &format!("{pattern}{dot}{key}"),
                    places,
                );
            }
        }
    }

    /// Whether the value is of the sort that this field of the place takes: a map, a list or neither.
    pub fn fits(&self, place: &Place, field: &str, value: &Value) -> bool {
        self.is_of_sort(&place.node["properties"][field], value)
    }

    /// Whether this field of the place has a field `inner` in turn, which takes such a value.
    pub fn fits_below(&self, place: &Place, field: &str, inner: &str, value: &Value) -> bool {
        let node = self.resolve(&place.node["properties"][field]);
        let node = node.get("items").map_or(node, |item| self.resolve(item));
        node["properties"].get(inner).is_some_and(|node| self.is_of_sort(node, value))
    }

    fn is_of_sort(&self, node: &Value, value: &Value) -> bool {
        match text(&self.resolve(node)["type"]) {
            "object" => value.is_object(),
            "array" => value.is_array(),
            _ => !value.is_object() && !value.is_array(),
        }
    }
}

impl<'a> Place<'a> {
    /// The fields that the schema names here, but for the one that no manifest sets.
    pub fn fields(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let names = self.node["properties"].as_object().into_iter().flat_map(Map::keys);
        names.map(String::as_str).filter(|name| *name != "status")
    }

    /// Whether the API server keeps this key.
    pub fn keeps(&self, key: &str) -> bool {
        let is_resource = self.node["x-kubernetes-embedded-resource"] == true;
        self.node["properties"].as_object().is_none_or(|fields| fields.contains_key(key))
            || self.node["x-kubernetes-preserve-unknown-fields"] == true
            || is_resource && ["apiVersion", "kind", "metadata"].contains(&key)
    }

    /// How many maps lie between the two, if one is inside the other.
    pub fn distance(&self, other: &Self) -> Option<usize> {
        let between = self.path.strip_prefix(&other.path).or(other.path.strip_prefix(&self.path))?;
        Some(between.matches('.').count())
    }
}

fn version(id: &ObjectRef) -> &str {
    id.api_version.rsplit('/').next().unwrap_or_default()
}
