//! What this database's orders would do to a cluster that is ahead of it.

use std::collections::BTreeMap;
use std::fmt;

use pinnace_crds::{AgentStatus, MAX_LISTED};

use crate::Placement;

/// The names of deployments.
#[derive(Default)]
pub struct Consequences {
    is_unknown: bool,
    removed: Vec<String>,
    /// The bundle's newest version is not the one that the cluster would get, so applying it anew has not helped.
    set_back: Vec<String>,
    changed: Vec<String>,
    installed: Vec<String>,
    orphaned: Vec<String>,
}

impl Consequences {
    pub fn of<'a>(
        report: Option<&AgentStatus>,
        placements: impl Iterator<Item = (&'a str, &'a Placement)>,
    ) -> Self {
        let mut all = Self { is_unknown: !report.is_some_and(|report| report.frozen), ..Self::default() };
        let entries = report.into_iter().flat_map(|report| &report.deployed);
        let mut deployed: BTreeMap<_, _> = entries.map(|entry| (entry.name.as_str(), entry)).collect();
        for (name, placement) in placements {
            let list = match (placement.goal.live, deployed.remove(name)) {
                (_, Some(entry)) if placement.is_removal() && entry.uid.parse() == Ok(placement.uid) => {
                    &mut all.removed
                }
                _ if placement.is_removal() => continue,
                (Some(live), Some(entry)) if entry.deployment_id == live.to_string() => continue,
                (Some(live), Some(_)) if live != placement.goal.staged => &mut all.set_back,
                (Some(_), Some(_)) => &mut all.changed,
                (Some(_), None) => &mut all.installed,
                (None, _) => continue,
            };
            list.push(name.into());
        }
        Self { orphaned: deployed.into_keys().map(String::from).collect(), ..all }
    }

    /// Such a cluster is approved only by name.
    pub fn needs_a_look(&self) -> bool {
        self.is_unknown || !self.set_back.is_empty()
    }
}

/// Such as `changes the version of web; leaves shop orphaned`.
impl fmt::Display for Consequences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [
            ("removes ", &self.removed, ""),
            ("sets ", &self.set_back, " back to the backup's version, as the newest is paused or held back"),
            ("changes the version of ", &self.changed, ""),
            ("installs ", &self.installed, ""),
            ("leaves ", &self.orphaned, " orphaned"),
        ];
        let describe = |(before, names, after): (&str, &Vec<String>, &str)| {
            let (shown, more) = names.split_at(names.len().min(MAX_LISTED));
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            (!names.is_empty()).then(|| format!("{before}{}{more}{after}", shown.join(", ")))
        };
        let parts: Vec<_> = kinds.into_iter().filter_map(describe).collect();
        match (self.is_unknown, parts.is_empty()) {
            (true, _) => f.write_str("may change anything, since its agent has not said what it has"),
            (false, true) => f.write_str("changes nothing on it"),
            (false, false) => f.write_str(&parts.join("; ")),
        }
    }
}
