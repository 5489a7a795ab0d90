//! Notes the file and line of what the upstream may refuse, since it does not get `fleet.yaml` or the values files.
//!
//! Only what looks doubtful is noted, so that most bundles have no note.

use std::collections::HashMap;
use std::path::Path;

use pinnace_yaml::{Budget, Scalars};

use super::chart_values::ChartValues;
use super::helm_values::{Leaf, file_of, leaves};
use super::idle_targets::is_idle;
use super::note::{Note, Spot};
use super::version::Version;
use crate::places::Places;

/// Of one bundle's values.
const MAX_NOTED: usize = 100;

/// A file that has values.
struct Source {
    text: String,
    places: Places,
}

impl Source {
    fn of(name: &str, bytes: &[u8]) -> Option<Self> {
        let mut budget = Budget::new(1 << 20, 32 << 20);
        let settings = pinnace_yaml::read_settings(bytes, Scalars::Typed, &mut budget).ok()?;
        let text = pinnace_yaml::decode_text(bytes).ok()?;
        Some(Self { text, places: Places::new(Path::new(name), settings.lines) })
    }
}

/// `fleet_text` is that of the file that `places` describes, and `read` gives a values file by its name.
pub(crate) fn note_lines(
    version: &Version<'_>,
    places: &Places,
    fleet_text: &str,
    read: impl Fn(&str) -> Option<Vec<u8>>,
    note: &mut Note,
) {
    for (index, _) in version.spec.targets.iter().enumerate().filter(|(_, target)| is_idle(target)) {
        let field = places.option(Some(index), "");
        note.add_place(Spot::Target(index), places.portable(field.trim_end_matches('.')));
    }

    let files = version.values_files();
    let mut sources = HashMap::new();
    for (target, leaf) in doubtful_values(version) {
        let spot = Spot::Value(target, &leaf.path);
        let (place, text, line) = match file_of(&files, target, &leaf) {
            Some(name) => {
                let source = sources.entry(name).or_insert_with(|| Source::of(name, &read(name)?));
                let Some(source) = source else { continue };
                let line = source.places.line(&leaf.field);
                (format!("{name}:{line}"), source.text.as_str(), line)
            }
            None => {
                let field = places.option(target, &format!("helm.values.{}", leaf.field));
                (places.portable(&field), fleet_text, places.line(&field))
            }
        };

        note.add_place(spot, place);
        let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        if leaf.value.is_null() && leaf.path.last().is_some_and(|key| is_blank(written, key)) {
            note.add_blank(spot);
        }
    }
}

/// Those that are null or text where the chart has more, and then those that it does not know.
fn doubtful_values<'a>(version: &'a Version<'_>) -> Vec<(Option<usize>, Leaf<'a>)> {
    let has_values = version.layers().any(|(_, options)| !options.helm.values.0.is_empty());
    let Some(chart) = has_values.then(|| ChartValues::of(version)).flatten() else { return Vec::new() };
    let mut misshapen = Vec::new();
    let mut unknown = Vec::new();

    for (target, options) in version.layers() {
        for leaf in leaves(&options.helm.values.0) {
            let is_misshapen = leaf.value.is_null() && chart.has_default(&leaf.path)
                || leaf.value.is_string() && chart.is_nested(&leaf.path);
            if is_misshapen && misshapen.len() < MAX_NOTED {
                misshapen.push((target, leaf));
            } else if unknown.len() < MAX_NOTED && chart.is_doubtful(&leaf.path) {
                unknown.push((target, leaf));
            }
        }
    }
    misshapen.into_iter().chain(unknown).take(MAX_NOTED).collect()
}

/// Whether the line has the key with nothing after it, and not with `null` or `~`.
fn is_blank(line: &str, key: &str) -> bool {
    line.split(key).skip(1).any(|rest| {
        let value = rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':').map(str::trim);
        value.is_some_and(|value| value.is_empty() || value.starts_with(['#', ',', '}']))
    })
}
