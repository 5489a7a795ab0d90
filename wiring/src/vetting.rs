//! Refuses a schema that would lose a rule to a slip, read a file, or cost far more than its size.

use pinnace_crds::{AnyObject, schema};
use serde_json::Value;

const MAX_BYTES: usize = 16 << 10;
const MAX_PATTERN_BYTES: usize = 256;
const MAX_COMPILED_BYTES: usize = 32 << 10;

/// The keywords whose values are schemas or lists of such, those that have maps of them, and the rest.
const NESTING: &str = "additionalProperties allOf anyOf contains contentSchema else if items not oneOf prefixItems \
    propertyNames then unevaluatedItems unevaluatedProperties";
const NAMING: &str = "dependentSchemas patternProperties properties";
const PLAIN: &str = "$comment $schema const contentEncoding contentMediaType default dependentRequired deprecated \
    description enum examples exclusiveMaximum exclusiveMinimum format maxContains maxItems maxLength maxProperties \
    maximum minContains minItems minLength minProperties minimum multipleOf pattern readOnly required title type \
    uniqueItems writeOnly";

/// Each keyword with its value, at any depth.
fn keywords<'a>(schema: &'a Value, found: &mut Vec<(&'a str, &'a Value)>) {
    schema.as_array().into_iter().flatten().for_each(|item| keywords(item, found));
    for (key, value) in schema.as_object().into_iter().flatten() {
        found.push((key, value));
        if NESTING.split(' ').any(|word| word == key) {
            keywords(value, found);
        } else if NAMING.split(' ').any(|word| word == key) {
            value.as_object().into_iter().flatten().for_each(|(_, inner)| keywords(inner, found));
        }
    }
}

fn patterns<'a>(all: &[(&'a str, &'a Value)]) -> Vec<&'a str> {
    let each = all.iter().flat_map(|(key, value)| match (*key, value) {
        ("pattern", Value::String(pattern)) => vec![pattern.as_str()],
        ("patternProperties", Value::Object(map)) => map.keys().map(String::as_str).collect(),
        _ => Vec::new(),
    });
    each.collect()
}

/// Its bytes and its patterns.
pub fn weight(schema: &AnyObject) -> (usize, usize) {
    let (schema, mut all) = (Value::Object(schema.0.clone()), Vec::new());
    keywords(&schema, &mut all);
    (schema.to_string().len(), patterns(&all).len())
}

pub(crate) fn vet(schema: &Value) -> Result<(), String> {
    if schema.to_string().len() > MAX_BYTES {
        return Err(format!("may take at most {} KiB", MAX_BYTES >> 10));
    }
    let (mut all, known) =
        (Vec::new(), [NESTING, NAMING, PLAIN].into_iter().flat_map(|words| words.split(' ')));
    keywords(schema, &mut all);
    for (key, value) in &all {
        if *key == "$ref" || *key == "$defs" {
            return Err("may have no $ref; write the rules out, or use a YAML anchor".into());
        } else if *key == "format" && *value == "regex" {
            return Err("may not have format: regex".into());
        } else if !key.starts_with("x-") && known.clone().all(|word| word != *key) {
            let hint = schema::nearest(key, known).map(|like| format!("; did you mean {like}?"));
            return Err(format!("has the unknown keyword {key:?}{}", hint.unwrap_or_default()));
        }
    }
    patterns(&all).into_iter().try_for_each(|pattern| match pattern.len() {
        ..=MAX_PATTERN_BYTES => {
            let compiled = regex_lite::RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
            compiled.map(drop).map_err(|error| format!("cannot have the pattern {pattern:?}: {error}"))
        }
        _ => Err(format!("may have no pattern of over {MAX_PATTERN_BYTES} bytes")),
    })
}
