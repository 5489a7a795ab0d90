//! The copy of a chart that Helm gets to see.

use pinnace_crds::MAX_CONTENT_BYTES;
use serde_json::json;

use crate::style::{CHART_FILE, chart_in};
use crate::tree::{self, Tree};
use crate::{Error, archive, kustomization, manifests, schemas};

const MAX_SUBCHART_DEPTH: usize = 16;

/// A file's path within the innermost chart that holds it.
pub(crate) fn in_own_chart(mut name: &str) -> &str {
    while let Some((_, inner)) = name.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        name = inner;
    }
    name
}

/// Subcharts are unpacked, so that their files get the same treatment as the chart's own.
pub(crate) fn prepare(files: &Tree, folder: &str, warnings: &mut Vec<String>) -> Result<Tree, Error> {
    let own = tree::below(files, folder).filter(|(name, _)| !name.starts_with('.'));
    let mut waiting: Vec<_> = own.map(|(name, bytes)| (name.to_owned(), bytes.clone(), 0)).collect();
    let (mut chart, mut budget) = (Tree::new(), MAX_CONTENT_BYTES);
    while let Some((name, mut bytes, depth)) = waiting.pop() {
        let invalid = |message: String| Error::Invalid(format!("{}: {message}", tree::join(folder, &name)));
        let inner = in_own_chart(&name);
        if inner.starts_with("charts/") && inner.ends_with(".tgz") {
            if depth == MAX_SUBCHART_DEPTH {
                return Err(invalid(format!("subcharts are nested more than {MAX_SUBCHART_DEPTH} deep")));
            }
            let unpacked = archive::unpack(&bytes, &mut budget).map_err(invalid)?;
            let root = chart_in(&unpacked, "").ok_or_else(|| invalid(format!("it has no {CHART_FILE}")))?;
            let place = format!("{}.unpacked", name.trim_end_matches(".tgz"));
            let files = tree::below(&unpacked, &root).filter(|(file, _)| !file.starts_with('.'));
            waiting.extend(files.map(|(file, bytes)| (tree::join(&place, file), bytes.clone(), depth + 1)));
            if chart.len() + waiting.len() > pinnace_crds::MAX_FILES {
                return Err(invalid(format!("with it the chart has over {} files", pinnace_crds::MAX_FILES)));
            }
            continue;
        }
        // Charts' own repositories have these, and keep them out of the package with a `.helmignore`.
        if inner.starts_with("crds/") && kustomization::FILE_NAMES.contains(&tree::split(inner).1) {
            continue;
        }
        // Any other file is data for `.Files`, whose bytes must stay as they are.
        let is_source = [CHART_FILE, "values.yaml", "values.schema.json", "requirements.yaml"]
            .contains(&inner)
            || ["templates/", "crds/"].iter().any(|folder| inner.starts_with(folder));
        if is_source {
            tree::clean(&mut bytes);
        }
        if inner == "values.schema.json" {
            let cut = schemas::confine(&mut bytes).map_err(invalid)?;
            warnings.extend(cut.map(|reference| {
                format!(
                    "{name}: it refers to {reference}, outside the bundle, so those values are not checked"
                )
            }));
        }
        chart.insert(name, bytes);
    }
    Ok(chart)
}

/// Without templates, Helm prints just the CRDs of the subcharts that the values enable. None if there are none.
pub(crate) fn crds_alone(mut chart: Tree) -> Option<Tree> {
    chart.retain(|name, _| !in_own_chart(name).starts_with("templates/"));
    chart.keys().any(|name| in_own_chart(name).starts_with("crds/")).then_some(chart)
}

/// A chart for the `templates/` folder of raw manifests.
pub(crate) fn around_templates(files: &Tree, bundle: &str) -> Tree {
    let helpers = files.iter().filter(|(name, _)| name.ends_with(".tpl"));
    let templates =
        manifests::files_of(files).chain(helpers).filter(|(name, _)| name.starts_with("templates/"));
    let mut chart: Tree = templates.map(|(name, bytes)| (name.clone(), bytes.clone())).collect();
    chart.values_mut().for_each(tree::clean);
    chart.insert(
        CHART_FILE.into(),
        json!({"apiVersion": "v2", "name": bundle, "version": "v0.0.0"}).to_string().into(),
    );
    chart
}
