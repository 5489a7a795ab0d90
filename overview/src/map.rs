//! Many clusters at once: the web page's map, and search.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::fleet::{Cluster, Focus};
use crate::{Audience, ClusterList, Health, Observer, Result};

/// A label such as a shop's number has as many values as there are clusters. Those beyond this share one group.
const MAX_GROUPS: usize = 200;
const MAX_LISTED: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MapQuery {
    /// With a bundle, it is the bundle's.
    pub namespace: String,
    pub bundle: String,
    /// The label to group by.
    pub label: String,
    /// The layout that the caller has.
    pub layout: String,
}

#[derive(Serialize)]
pub struct Map {
    /// Stands for the groups.
    layout: String,
    /// None if the caller has them.
    groups: Option<Vec<Group>>,
    /// For each cluster of each group, the first letter of its health.
    healths: String,
    /// What there is to group by.
    labels: BTreeSet<String>,
}

#[derive(Serialize)]
struct Group {
    title: String,
    /// Each one's namespace and name, and its display name if that is another.
    clusters: Vec<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    /// With a bundle, it is the bundle's.
    pub namespace: String,
    pub bundle: String,
    /// Words that must all be in a name, in a label as `key=value`, or in a state or a message.
    pub text: String,
    pub health: Option<Health>,
    pub cause: String,
    pub limit: Option<usize>,
}

fn focus<'a>(audience: &'a Audience, namespace: &'a str, bundle: &'a str) -> Focus<'a> {
    match bundle {
        "" => Focus::new(audience, Some(namespace).filter(|namespace| !namespace.is_empty())),
        _ => Focus { bundle: Some((namespace, bundle)), ..Focus::new(audience, None) },
    }
}

fn group<'a>(clusters: impl Iterator<Item = &'a Cluster>, label: &str) -> Vec<(String, Vec<&'a Cluster>)> {
    let mut by_value = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        // Those without the label go last, and numbers in their order.
        let value = cluster.label(label);
        by_value
            .entry((value.is_none(), value.and_then(|value| value.parse::<u64>().ok()), value))
            .or_default()
            .push(cluster);
    }
    let unlabelled = by_value.remove(&(true, None, None));
    let rest = by_value.keys().nth(MAX_GROUPS).copied().map(|first| by_value.split_off(&first));
    let rest = rest.map(|rest| {
        (format!("{} more values of {label}", rest.len()), rest.into_values().flatten().collect())
    });
    let unlabelled = unlabelled.map(|clusters| {
        (if label.is_empty() { "All clusters".into() } else { format!("No {label}") }, clusters)
    });
    let titled = by_value
        .into_iter()
        .map(|((.., value), clusters)| (format!("{label}={}", value.unwrap_or_default()), clusters));
    titled.chain(rest).chain(unlabelled).collect()
}

fn has_word(cluster: &Cluster, focus: Focus<'_>, word: &str) -> bool {
    let has = |text: &str| {
        text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    if let Some((key, value)) = word.split_once('=') {
        return cluster.label(key).is_some_and(|own| own == value || value.is_empty());
    }
    has(&cluster.name)
        || has(cluster.display_name())
        || cluster.own_labels().values().any(|value| has(value))
        || cluster.findings(focus).any(|finding| has(finding.message) || has(&finding.verdict.to_string()))
}

impl Observer {
    pub async fn map(&self, audience: &Audience, query: &MapQuery) -> Result<Map> {
        let (fleet, focus) = (self.fleet().await?, focus(audience, &query.namespace, &query.bundle));
        let (groups, mut hasher, mut healths, mut labels) =
            (group(fleet.select(focus), &query.label), DefaultHasher::new(), String::new(), BTreeSet::new());
        for (title, clusters) in &groups {
            title.hash(&mut hasher);
            for cluster in clusters {
                (cluster.namespace.as_str(), &cluster.name, cluster.display_name()).hash(&mut hasher);
                healths.extend(cluster.health(focus).name().chars().next());
                labels.extend(cluster.own_labels().keys());
            }
        }
        let names = |cluster: &&Cluster| {
            let display = Some(cluster.display_name()).filter(|display| **display != *cluster.name);
            [cluster.namespace.as_str(), &cluster.name].into_iter().chain(display).map(String::from).collect()
        };
        let layout = format!("{:016x}", hasher.finish());
        let groups = groups
            .into_iter()
            .map(|(title, clusters)| Group { title, clusters: clusters.iter().map(names).collect() });
        Ok(Map {
            groups: (layout != query.layout).then(|| groups.collect()),
            layout,
            healths,
            labels: labels.into_iter().cloned().collect(),
        })
    }

    /// The worst first.
    pub async fn search(&self, audience: &Audience, search: &Search) -> Result<ClusterList> {
        let (fleet, focus) = (self.fleet().await?, focus(audience, &search.namespace, &search.bundle));
        let (words, cause) = (
            Vec::from_iter(search.text.split_whitespace().take(10)),
            u32::from_str_radix(&search.cause, 16).ok(),
        );
        let mut found = Vec::new();
        for cluster in
            fleet.select(focus).filter(|cluster| words.iter().all(|word| has_word(cluster, focus, word)))
        {
            let finding = match search.cause.as_str() {
                "" => cluster.worst(focus),
                _ => cluster.findings(focus).find(|finding| Some(finding.cause_id()) == cause),
            };
            let health = finding.map_or(Health::Ready, |finding| finding.health);
            if (search.cause.is_empty() || finding.is_some())
                && search.health.is_none_or(|wanted| wanted == health)
            {
                found.push((
                    cluster.display_name() != search.text && *cluster.name != *search.text,
                    health,
                    cluster,
                    finding,
                ));
            }
        }
        if found.is_empty() && !search.cause.is_empty() && cause.is_none_or(|_| search.cause.len() != 8) {
            return Err(crate::Error::NotFound(format!(
                "{:?} is not the ID of a cause; `pinnace status` shows those",
                search.cause
            )));
        }
        found.sort_by_key(|(is_inexact, health, ..)| (*is_inexact, *health));
        let listed = found.iter().take(search.limit.unwrap_or(100).min(MAX_LISTED));
        Ok(ClusterList {
            total: found.len(),
            clusters: listed.map(|(.., cluster, finding)| cluster.line(*finding)).collect(),
        })
    }
}
