//! One bundle, one cluster, and a list of clusters.

use pinnace_overview::{BundleReport, ClusterList, ClusterReport};
use pinnace_terminal::{Screen, Tone, cells, count, relative};

use super::parts::{self, Listing};

fn facts<const N: usize>(screen: &mut Screen, facts: [(&str, String); N]) {
    let rows = facts.into_iter().filter(|(_, text)| !text.is_empty());
    screen.table("  ", rows.map(|(title, text)| cells![Tone::Faint.of(title), text]).collect());
}

pub fn bundle(screen: &mut Screen, report: &BundleReport) {
    let bundle = &report.bundle;
    screen.line(cells![
        Tone::Strong.of(format!("Bundle {}", bundle.name)),
        format!(" in {}, from {}  ", bundle.namespace, bundle.source),
        parts::phase(bundle)
    ]);
    facts(
        screen,
        [
            (
                "Version",
                report
                    .versions
                    .last()
                    .map(|newest| format!("{newest}, from {}", relative(&newest.created)))
                    .unwrap_or_default(),
            ),
            ("State", format!("{}  {}", parts::bar(&bundle.counts), parts::others(&bundle.counts))),
            ("Rollout", bundle.rollout.message.clone()),
            ("Paused", if bundle.paused { "new versions are held back".into() } else { String::new() }),
            ("Note", if bundle.state == "RolledBack" { String::new() } else { bundle.remark.clone() }),
        ],
    );
    let partitions = bundle.partitions.iter().filter(|_| bundle.partitions.len() > 1).map(|partition| {
        let counts = partition.summary.as_ref().map(|summary| summary.counts).unwrap_or_default();
        cells![&partition.name, parts::bar(&counts), parts::others(&counts)]
    });
    screen.section("Partitions", partitions);
    Listing::WHOLE.causes(screen, &report.causes);
    let resources = report.resources.iter().map(|it| {
        let example = it.example.as_ref().map_or("", |example| &example.display_name);
        cells![
            &it.object,
            &it.state,
            count(it.clusters.unwrap_or(0), "cluster"),
            format!("on {example}: {}", it.message)
        ]
    });
    screen.section("Resources", resources);
    screen.section("Warnings", report.warnings.iter().map(|warning| cells![warning]));
    parts::events(screen, &report.events);
}

pub fn cluster(screen: &mut Screen, report: &ClusterReport) {
    let (line, id) = (&report.cluster, &report.cluster.cluster);
    let alias = if id.display_name == id.name { String::new() } else { format!(" ({})", id.name) };
    screen.line(cells![
        Tone::Strong.of(format!("Cluster {}", id.display_name)),
        format!("{alias} in {}  ", id.namespace),
        parts::tone(line.health).of(&line.state)
    ]);
    let down = if report.non_ready_nodes.is_empty() {
        String::new()
    } else {
        format!("; not {}", report.non_ready_nodes.join(", "))
    };
    facts(
        screen,
        [
            ("Why", if line.bundle.is_empty() { line.message.clone() } else { String::new() }),
            ("Last seen", relative(&report.last_seen)),
            (
                "Agent",
                [&*report.agent_version, &report.upgrade_obstacle].join("; ").trim_matches([';', ' ']).into(),
            ),
            (
                "Nodes",
                if report.nodes.is_empty() { String::new() } else { format!("{} ready{down}", report.nodes) },
            ),
            (
                "Labels",
                Vec::from_iter(report.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(", "),
            ),
            ("Groups", report.groups.join(", ")),
            ("Paused", if report.paused { "new versions are held back".into() } else { String::new() }),
            ("Orphans", report.orphans.join(", ")),
        ],
    );
    let none =
        report.deployments.is_empty().then(|| cells!["none; `pinnace explain BUNDLE CLUSTER` says why"]);
    screen.section(
        "Bundles",
        report.deployments.iter().flat_map(|line| parts::deployment(line, &id.namespace)).chain(none),
    );
    screen.section(
        "Kept in place of being deleted",
        report.kept.iter().map(|it| cells![&it.object, &it.message]),
    );
    parts::events(screen, &report.events);
}

pub fn clusters(screen: &mut Screen, list: &ClusterList, shows_namespaces: bool) {
    let rows = list.clusters.iter().map(|it| {
        let (id, alias) =
            (&it.cluster, Some(&it.cluster.display_name).filter(|alias| **alias != it.cluster.name));
        cells![
            if shows_namespaces { &id.namespace } else { "" },
            &id.name,
            alias.map_or("", String::as_str),
            parts::tone(it.health).of(&it.state),
            &it.bundle,
            &it.message
        ]
    });
    screen.table("", rows.collect());
    screen.line(cells![Tone::Faint.of(count(list.total, "cluster"))]);
}
