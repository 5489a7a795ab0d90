//! The fleet on one screen.

use pinnace_crds::RolloutPhase;
use pinnace_overview::{BundleLine, FleetStatus};
use pinnace_terminal::{Cell, Screen, Tone, cells, count, digits};

use super::parts::{self, Listing};

const MAX_ROWS: usize = 6;

fn few(screen: &mut Screen, title: &str, mut rows: Vec<Vec<Cell>>) {
    let hidden = rows.split_off(rows.len().min(MAX_ROWS)).len();
    screen.section(
        title,
        rows.into_iter().chain((hidden > 0).then(|| cells![format!("and {hidden} more, which -o json has")])),
    );
}

pub fn draw(screen: &mut Screen, status: &FleetStatus) {
    let listing = Listing {
        failures: 10,
        others: 5,
        message_length: 200,
        shows_namespaces: status.namespace.is_empty(),
    };
    let name = |namespace: &str, name: &str| {
        if listing.shows_namespaces { format!("{namespace}/{name}") } else { name.into() }
    };
    parts::clusters(screen, &status.clusters);
    let ready = status.bundles.iter().filter(|bundle| {
        bundle.counts.ready + bundle.counts.offline.max(bundle.rollout.skipped) >= bundle.counts.desired_ready
            && bundle.counts.ready > 0
    });
    screen.line(cells![
        Tone::Strong.of(count(status.bundles.len(), "bundle")),
        format!(": {} ready on all their online clusters", digits(ready.count()))
    ]);

    let is_rolling =
        |bundle: &&BundleLine| bundle.rollout.phase.is_some_and(|phase| phase != RolloutPhase::Complete);
    let mut rolling = Vec::from_iter(status.bundles.iter().filter(is_rolling));
    rolling.sort_by_key(|bundle| {
        !matches!(bundle.rollout.phase, Some(RolloutPhase::Stalled | RolloutPhase::RolledBack))
    });
    let rollouts = rolling.iter().map(|it| {
        cells![
            name(&it.namespace, &it.name),
            format!("version {}", it.version),
            parts::phase(it),
            parts::bar(&it.counts),
            listing.cut(&it.rollout.message)
        ]
    });
    few(screen, "Rollouts", rollouts.collect());

    let waiting = (status.waiting_registrations > 0).then(|| {
        cells![
            count(status.waiting_registrations, "enrolment"),
            Tone::Busy.of("Unapproved"),
            "see `kubectl get clusterregistrations -l pinnace/reason`, then `pinnace approve`"
        ]
    });
    let orphans = (status.clusters_with_orphans > 0).then(|| {
        cells![
            count(status.clusters_with_orphans, "cluster"),
            Tone::Busy.of("Orphans"),
            "see `pinnace orphans list`"
        ]
    });
    let repos = status.git_repos.iter().filter(|repo| repo.failing);
    let repos = repos.map(|it| {
        cells![
            format!("gitrepo/{}", name(&it.namespace, &it.name)),
            Tone::Bad.of(&it.state),
            listing.cut(&it.message)
        ]
    });
    let bundles =
        status.bundles.iter().filter(|bundle| !bundle.remark.is_empty() && bundle.state != "RolledBack");
    let bundles = bundles.map(|it| {
        cells![
            format!("bundle/{}", name(&it.namespace, &it.name)),
            Tone::Busy.of(&it.state),
            listing.cut(&it.remark)
        ]
    });
    let mirror = (!status.mirror_trouble.is_empty()).then(|| {
        cells!["management cluster", Tone::Bad.of("NotFollowed"), listing.cut(&status.mirror_trouble)]
    });
    few(
        screen,
        "Needs you",
        mirror.into_iter().chain(waiting).chain(repos).chain(bundles).chain(orphans).collect(),
    );
    listing.causes(screen, &status.causes);

    let elsewhere = Vec::from_iter(
        status
            .namespaces
            .iter()
            .map(String::as_str)
            .filter(|other| !listing.shows_namespaces && *other != status.namespace),
    );
    let hints = [
        (!status.causes.causes.is_empty())
            .then(|| "`pinnace status --cause ID` lists the clusters that have one.".to_owned()),
        (!elsewhere.is_empty()).then(|| {
            format!(
                "This is namespace {}; -A adds {}.",
                status.namespace,
                parts::some(elsewhere.iter().copied(), 3, elsewhere.len())
            )
        }),
    ];
    let hints = Vec::from_iter(hints.into_iter().flatten()).join(" ");
    if !hints.is_empty() {
        screen.line(Vec::new());
        screen.line(cells![Tone::Faint.of(hints)]);
    }
}
