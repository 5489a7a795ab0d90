//! Holds the table of fields in `docs/fleet.md` against the schemas, and against what the upstream does with each.

use std::collections::BTreeMap;

use pinnace_crds::Kind;
use pinnace_crds::support::{Features, warnings};

use crate::fixture::*;

/// By kind and path. In the table, a heading such as `spec:` stands before the names that follow it.
fn table() -> BTreeMap<(Kind, String), String> {
    let page = std::fs::read_to_string(repository().join("docs/fleet.md")).unwrap();
    let (mut rows, mut kind) = (BTreeMap::new(), None);
    for line in
        page.split("## Every field").nth(1).unwrap().lines().filter(|line| line.starts_with('|')).skip(2)
    {
        let [_, name, fields, support, _] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        kind = if name.is_empty() { kind } else { Kind::named(name) };
        let mut prefix = String::new();
        for word in fields.split('`').skip(1).step_by(2) {
            match word.strip_suffix(':') {
                Some(part) => prefix = format!("{part}."),
                None => assert_eq!(
                    rows.insert((kind.unwrap(), format!("{prefix}{word}")), support.to_owned()),
                    None,
                    "{word}"
                ),
            }
        }
    }
    rows
}

/// The paths that need a row, with their schemas. Where a row is about a part of a field, so must be others about the rest.
fn fields<'a>(schema: &'a Value, prefix: &str, is_split: &dyn Fn(&str) -> bool) -> Vec<(String, &'a Value)> {
    let own = schema["properties"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, field)| (format!("{prefix}{name}"), field));
    let own = own.filter(|(path, _)| !["apiVersion", "kind", "metadata"].contains(&path.as_str()));
    own.flat_map(|(path, field)| {
        if is_split(&path) { fields(field, &format!("{path}."), is_split) } else { vec![(path, field)] }
    })
    .collect()
}

fn sample(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("object") => json!({"key": "value"}),
        Some("array") => json!([{}]),
        Some("boolean") => json!(true),
        Some("integer") => json!(1),
        _ => json!("text"),
    }
}

/// The source that could fill a status in.
fn controllers() -> String {
    fn read(path: &std::path::Path) -> String {
        match path.read_dir() {
            Ok(entries) => entries.map(|entry| read(&entry.unwrap().path())).collect(),
            Err(_) => std::fs::read_to_string(path).unwrap(),
        }
    }
    let parts = [
        "admin/src",
        "agent/src",
        "bundle/src/agent.rs",
        "control/src",
        "protocol/src",
        "registration/src",
        "sources/src",
        "store/src",
    ];
    parts.map(|part| read(&repository().join(part))).concat().replace('_', "").to_lowercase()
}

#[test]
fn the_table_has_every_field_and_says_what_it_does() {
    let (mut rows, source) = (table(), controllers());
    for &kind in Kind::ALL.iter().filter(|kind| !kind.is_core()) {
        let paths = Vec::from_iter(rows.keys().filter(|(of, _)| *of == kind).map(|(_, path)| path.clone()));
        let is_split = |path: &str| {
            ["spec", "status"].contains(&path)
                || paths.iter().any(|other| other.starts_with(&format!("{path}.")))
        };
        for (path, schema) in fields(kind.schema(), "", &is_split) {
            let support =
                rows.remove(&(kind, path.clone())).unwrap_or_else(|| panic!("{kind:?} {path} has no row"));
            let object = path.rsplit('.').fold(sample(schema), |inner, key| json!({key: inner}));
            let (idle, waiting) =
                (warnings(kind, &object), Features::default().warnings(kind, &object).concat());
            let description = schema["description"].as_str().unwrap();
            let expected = match kind {
                _ if description.contains("Left empty") || description.starts_with("Unused") => "Empty",
                _ if path.starts_with("status.") => {
                    assert!(
                        source.contains(&path.rsplit('.').next().unwrap().to_lowercase()),
                        "nothing fills {kind:?} {path} in"
                    );
                    "Filled in"
                }
                Kind::BundleDeployment | Kind::ClusterRegistration | Kind::Content => "Filled in",
                _ if description.starts_with("Not supported: while") => "Refused",
                _ if idle.iter().any(|warning| warning.starts_with(&format!("{path} "))) => "No effect",
                _ if waiting.contains("--manage-agents") => "With `--manage-agents`",
                _ if waiting.contains("--scan-images") => "With `--scan-images`",
                _ => "Yes",
            };
            assert!(
                support.starts_with(expected),
                "{kind:?} {path}: the table says {support:?}, and it is {expected:?}"
            );
        }
    }
    assert!(rows.is_empty(), "there are no such fields: {rows:?}");
}
