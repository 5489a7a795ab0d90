//! Values and manifests deploy as they were written, or are refused.

mod diff;
mod manifests;
mod slices;
mod values;

use crate::charts::{folder, pinnace};
use crate::fixture::*;

fn render(files: &[(&str, &str)], flags: &str) -> anyhow::Result<Output> {
    pinnace(folder(files).path(), &format!("render --name app {flags}"), "")
}

/// A Bundle for all clusters, as someone would write it by hand. No reading of a directory has seen to it.
fn bundle(name: &str, mut spec: Value, files: &[(&str, &str)]) -> String {
    spec["resources"] =
        files.iter().map(|(name, content)| json!({"name": name, "content": content})).collect();
    spec["targets"] = json!([{"clusterSelector": {}}]);
    resource("Bundle", name, json!({}), spec)
}

fn render_bundle(spec: Value, files: &[(&str, &str)]) -> anyhow::Result<Output> {
    pinnace(folder(&[]).path(), "render --bundle-file -", &bundle("app", spec, files))
}
