//! What this database's orders would do to a cluster that is ahead of it.

use std::collections::BTreeMap;

use pinnace_crds::{AgentStatus, MAX_LISTED};

use crate::Placement;

/// Such as `changes the version of web; leaves shop orphaned`.
pub fn consequences<'a>(
    report: Option<&AgentStatus>,
    placements: impl Iterator<Item = (&'a str, &'a Placement)>,
) -> String {
    let Some(report) = report else {
        return "may change anything, since its agent has not said what it has".into();
    };
    let mut deployed: BTreeMap<_, _> =
        report.deployed.iter().map(|entry| (entry.name.as_str(), entry)).collect();
    let (mut removed, mut changed, mut installed) = (Vec::new(), Vec::new(), Vec::new());
    for (name, placement) in placements {
        match (placement.goal.live, deployed.remove(name)) {
            (_, Some(entry)) if placement.is_removal() => {
                removed.extend((entry.uid == placement.uid).then_some(name))
            }
            (Some(live), Some(entry)) if entry.deployment_id != live.to_string() => changed.push(name),
            (Some(_), None) if !placement.is_removal() => installed.push(name),
            _ => {}
        }
    }
    let kinds = [
        ("removes ", removed, ""),
        ("changes the version of ", changed, ""),
        ("installs ", installed, ""),
        ("leaves ", deployed.into_keys().collect(), " orphaned"),
    ];
    let describe = |(before, mut names, after): (&str, Vec<&str>, &str)| {
        let more =
            (names.len() > MAX_LISTED).then(|| format!(" and {} more", names.split_off(MAX_LISTED).len()));
        (!names.is_empty())
            .then(|| format!("{before}{}{}{after}", names.join(", "), more.unwrap_or_default()))
    };
    let parts: Vec<_> = kinds.into_iter().filter_map(describe).collect();
    if parts.is_empty() { "changes nothing on it".into() } else { parts.join("; ") }
}
