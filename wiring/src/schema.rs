//! The JSON Schema of an import or an export.

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use pinnace_crds::AnyObject;
use serde_json::{Value, json};

const ADDRESS: &str = "urn:pinnace:schema";
const ALL_TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

pub struct Schema {
    source: Value,
    /// None if it has no rules.
    compiled: Option<(Schemas, SchemaIndex)>,
}

/// The rule itself, below those that only group others.
fn innermost<'a, 's, 'v>(error: &'a ValidationError<'s, 'v>) -> &'a ValidationError<'s, 'v> {
    let is_group = !matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_) | ErrorKind::Contains);
    error.causes.first().filter(|_| is_group).map_or(error, innermost)
}

impl Schema {
    pub fn new(schema: &AnyObject) -> Result<Self, String> {
        let source = Value::Object(schema.0.clone());
        if schema.0.is_empty() {
            return Ok(Self { source, compiled: None });
        }
        crate::vetting::vet(&source)?;
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        let index = match compiler.add_resource(ADDRESS, source.clone()) {
            Ok(()) => compiler.compile(ADDRESS, &mut schemas),
            Err(error) => Err(error),
        };
        let index = index.map_err(|error| match error {
            boon::CompileError::ValidationError { src, .. } => {
                let first =
                    std::iter::successors(Some(&src), |error| error.causes.first()).last().unwrap_or(&src);
                format!("is not a JSON Schema: at {}, {}", first.instance_location, first.kind)
            }
            other => {
                format!("is not a JSON Schema: {}", other.to_string().replace(&format!("{ADDRESS}#"), ""))
            }
        })?;
        Ok(Self { source, compiled: Some((schemas, index)) })
    }

    /// The error follows the value's name in a sentence.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.check_as(value, false)
    }

    /// Of a secret, it does not name the keys either.
    pub fn check_as(&self, value: &Value, is_secret: bool) -> Result<(), String> {
        let Some((schemas, index)) = &self.compiled else { return Ok(()) };
        let Err(error) = schemas.validate(value, *index) else { return Ok(()) };
        let broken = innermost(&error);
        let holder = broken.schema_url.split_once('#').and_then(|(_, pointer)| self.source.pointer(pointer));
        let keyword = broken.kind.keyword_path().map_or("false", |path| path.keyword);
        let rule = match (&broken.kind, holder.and_then(|holder| holder.get(keyword))) {
            (ErrorKind::Required { want }, _) => format!("required: {}", json!(want)),
            (ErrorKind::Type { got, .. }, Some(rule)) => format!("type: {rule}, since its type is {got}"),
            (_, Some(rule)) => {
                format!("{keyword}: {}", String::from_iter(rule.to_string().chars().take(200)))
            }
            (_, None) => keyword.into(),
        };
        let place =
            Some(broken.instance_location.to_string()).filter(|place| !place.is_empty() && !is_secret);
        Err(format!(
            "{}breaks the rule {rule}",
            place.map(|place| format!("at {place} ")).unwrap_or_default()
        ))
    }
}

/// The schema, and those that it takes in with `allOf`.
fn parts(schema: &Value) -> Vec<&Value> {
    [schema].into_iter().chain(schema["allOf"].as_array().into_iter().flatten().flat_map(parts)).collect()
}

fn types(parts: &[&Value]) -> Vec<&'static str> {
    let allows = |part: &&Value, name: &str| {
        let is_it = |named: &Value| named == name || name == "integer" && named == "number";
        part["type"].is_null()
            || is_it(&part["type"])
            || part["type"].as_array().is_some_and(|all| all.iter().any(is_it))
    };
    ALL_TYPES.into_iter().filter(|name| parts.iter().all(|part| allows(part, name))).collect()
}

fn clash_at(given: &[&Value], wanted: &[&Value], place: &str) -> Option<String> {
    let [has, needs] = [given, wanted].map(types);
    let name = |types: &[&str]| {
        Vec::from_iter(types.iter().copied().filter(|it| *it != "integer" || !types.contains(&"number")))
            .join(" or ")
    };
    if !has.iter().any(|name| needs.contains(name)) {
        return Some(format!(
            "the export{place} is of type {}, and the import takes {}",
            name(&has),
            name(&needs)
        ));
    }
    let [offered, taken] = [given, wanted].map(|parts| parts.iter().find_map(|part| part["enum"].as_array()));
    if offered.zip(taken).is_some_and(|(offered, taken)| !offered.iter().any(|value| taken.contains(value))) {
        return Some(format!("the export{place} has no value in the import's enum"));
    }
    let keys =
        wanted.iter().filter_map(|part| part["properties"].as_object()).flat_map(|fields| fields.keys());
    let mut below = std::collections::BTreeSet::from_iter(keys)
        .into_iter()
        .map(|key| (["properties", key.as_str()].to_vec(), key.as_str()))
        .chain([(["items"].to_vec(), "[]")]);
    below.find_map(|(route, step)| {
        let [given, wanted] = [given, wanted].map(|all| {
            Vec::from_iter(
                all.iter()
                    .filter_map(|part| route.iter().try_fold(*part, |it, key| it.get(key)))
                    .flat_map(parts),
            )
        });
        let place = format!("{}.{step}", if place.is_empty() { "'s " } else { place });
        (!given.is_empty() && !wanted.is_empty()).then(|| clash_at(&given, &wanted, &place)).flatten()
    })
}

/// Why what meets the first schema plainly cannot meet the second.
pub fn clash(export: &AnyObject, import: &AnyObject) -> Option<String> {
    let [export, import] = [export, import].map(|schema| Value::Object(schema.0.clone()));
    clash_at(&parts(&export), &parts(&import), "")
}

pub fn allowed_types(schema: &AnyObject) -> Vec<&'static str> {
    types(&parts(&Value::Object(schema.0.clone())))
}

/// Text stays text, unless the schema rules that out and it is JSON. ConfigMaps, Secrets and flags have only text.
pub fn read_as(schema: &AnyObject, value: Value) -> Value {
    let takes_text = allowed_types(schema).contains(&"string");
    value.as_str().filter(|_| !takes_text).and_then(|text| text.parse().ok()).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn any(schema: Value) -> AnyObject {
        serde_json::from_value(schema).unwrap()
    }

    #[test]
    fn a_broken_rule_is_named_and_the_value_is_not() {
        for (schema, value, expected) in [
            (json!({"minLength": 12}), json!("hunter2"), "breaks the rule minLength: 12"),
            (json!({"pattern": "^a"}), json!("hunter2"), r#"breaks the rule pattern: "^a""#),
            (json!({"allOf": [{"format": "ipv4"}]}), json!("hunter2"), r#"breaks the rule format: "ipv4""#),
            (
                json!({"type": "integer"}),
                json!("hunter2"),
                r#"breaks the rule type: "integer", since its type is string"#,
            ),
            (
                json!({"properties": {"pin": {"maximum": 9}}}),
                json!({"pin": 1234}),
                "at /pin breaks the rule maximum: 9",
            ),
            (json!({"required": ["a", "b"]}), json!({"a": 1}), r#"breaks the rule required: ["b"]"#),
        ] {
            assert_eq!(Schema::new(&any(schema)).unwrap().check(&value).unwrap_err(), expected);
        }
    }

    #[test]
    fn usual_patterns_are_taken() {
        let schema = any(json!({"pattern": r"^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?(:\d{1,5})?$"}));
        assert_eq!(Schema::new(&schema).unwrap().check(&json!("db.shop:5432")), Ok(()));
    }

    #[test]
    fn a_schema_reads_nothing_and_must_be_one() {
        for (schema, why) in [
            (json!({"items": {"$ref": "file:///etc/hostname"}}), "no $ref"),
            (json!({"$schema": "file:///etc/hostname"}), "is not a JSON Schema"),
            (json!({"type": "text"}), "at /type"),
            (json!({"pattern": "("}), "pattern"),
            (json!({"title": "x".repeat(16 << 10)}), "at most 16 KiB"),
            (json!({"properties": {"a": {"minlength": 1}}}), "did you mean minLength?"),
            (json!({"pattern": "(.{100}){100}"}), "size limit"),
            (json!({"patternProperties": {r"\pL{100}": {}}}), "cannot have the pattern"),
            (json!({"format": "regex"}), "format: regex"),
        ] {
            let error = Schema::new(&any(schema)).err().unwrap();
            assert!(error.contains(why), "{error}");
        }
    }

    #[test]
    fn only_schemas_without_a_common_value_clash() {
        let of = |a: Value, b: Value| clash(&any(a), &any(b));
        let typed = |name: &str| json!({"type": name});
        assert_eq!(of(typed("number"), typed("integer")), None);
        assert_eq!(of(json!({}), typed("integer")), None);
        assert_eq!(of(json!({"type": ["string", "object"]}), typed("object")), None);
        assert_eq!(
            of(typed("number"), json!({"allOf": [{}, typed("string")]})).unwrap(),
            "the export is of type number, and the import takes string"
        );
        assert_eq!(
            of(
                json!({"properties": {"port": typed("string")}}),
                json!({"properties": {"port": typed("integer")}})
            )
            .unwrap(),
            "the export's .port is of type string, and the import takes integer"
        );
        assert!(of(json!({"enum": ["a"]}), json!({"enum": ["b"]})).is_some());
        let repeats = vec![json!({"properties": {"a": {}}}); 9];
        let deep = (0..15).fold(json!({}), |inner, _| json!({"properties": {"a": inner}, "allOf": repeats}));
        assert_eq!(of(deep.clone(), deep), None);
    }
}
