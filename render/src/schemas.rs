//! Cuts a chart's values schema off from the outside, since Helm would load any file or URL that it names.

use serde_json::Value;

/// The meta-schemas that Helm has built in, without their scheme.
const DRAFTS: &[&str] = &[
    "schema",
    "draft-04/schema",
    "draft-06/schema",
    "draft-07/schema",
    "draft/2019-09/schema",
    "draft/2020-12/schema",
];

/// Returns one of the references that had to go, if any did.
pub(crate) fn confine(bytes: &mut Vec<u8>) -> Result<Option<String>, String> {
    if bytes.trim_ascii().is_empty() {
        return Ok(None);
    }
    let mut schema: Value =
        serde_json::from_slice(bytes).map_err(|error| format!("it is not JSON: {error}"))?;
    let (own, mut cut) = (schema["$id"].as_str().unwrap_or_default().trim_end_matches('#').to_owned(), None);
    visit(&mut schema, &own, &mut cut);
    *bytes = schema.to_string().into_bytes();
    Ok(cut)
}

fn visit(value: &mut Value, own: &str, cut: &mut Option<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, own, cut)),
        Value::Object(map) => map.retain(|key, child| match (key.as_str(), child) {
            ("$schema", Value::String(url)) => {
                let draft = ["http", "https"]
                    .iter()
                    .find_map(|scheme| url.strip_prefix(&format!("{scheme}://json-schema.org/")));
                draft.is_some_and(|draft| DRAFTS.contains(&draft.trim_end_matches('#')))
            }
            ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
                let is_inside = document.is_empty() || document == own;
                if is_inside {
                    *reference = format!("#{fragment}");
                } else {
                    *cut = Some(document.into());
                }
                is_inside
            }
            (_, child) => {
                visit(child, own, cut);
                true
            }
        }),
        _ => {}
    }
}
