//! Prints what a change would do.

use pinnace_terminal::{Screen, Tone, cells, count};

use super::outlook::{BundleOutlook, Change, Effect, Group};
use crate::status::parts::some;

fn lines(screen: &mut Screen, diff: &str) {
    for line in diff.lines() {
        let tone = match line.chars().next() {
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            Some('@') => Tone::Faint,
            _ => Tone::Plain,
        };
        screen.line(cells![tone.of(line)]);
    }
}

fn verb(effect: &Effect) -> &'static str {
    match effect.change {
        Change::Alter if !effect.rendered => "is not compared on",
        Change::Fail => "would fail on",
        Change::Lose => "would leave",
        Change::Gain => "would come to",
        Change::Alter => "would change on",
        Change::Same => "would have a new version with the same objects on",
    }
}

fn group(screen: &mut Screen, bundle: &str, Group { effect, clusters }: &Group) {
    let names = some(clusters.iter().map(|cluster| cluster.display_name.as_str()), 5, clusters.len());
    screen.heading(format!("=== {bundle} {} {}: {names}", verb(effect), count(clusters.len(), "cluster")));
    if !effect.rendered {
        screen.line(cells![
            "their values are their own, and --max-renders is used up, so their objects are not compared; raise it"
        ]);
    }
    effect.note.lines().for_each(|line| screen.line(cells![Tone::Bad.of(line)]));
    if !effect.options.is_empty() {
        screen.line(cells![Tone::Strong.of("--- options")]);
        lines(screen, &effect.options);
    }
    for object in &effect.objects {
        let (place, note) = (
            if object.namespace.is_empty() { "" } else { "/" },
            if object.note.is_empty() { "" } else { ": " },
        );
        let title = format!("--- {} {}{place}{}", object.kind, object.namespace, object.name);
        screen.line(cells![Tone::Strong.of(title), format!(" ({}{note}{})", object.change, object.note)]);
        lines(screen, &object.diff);
    }
}

pub fn draw(screen: &mut Screen, bundles: &[BundleOutlook]) {
    for bundle in bundles {
        bundle
            .groups
            .iter()
            .filter(|it| it.effect.change != Change::Same)
            .for_each(|it| group(screen, &bundle.name, it));
    }
    for bundle in bundles.iter().filter(|bundle| !bundle.warnings.is_empty()) {
        screen.heading(format!("=== {}", bundle.name));
        bundle.warnings.iter().for_each(|warning| screen.line(cells![Tone::Bad.of(warning)]));
    }

    let rows = bundles.iter().map(|bundle| {
        let tallies = bundle
            .groups
            .chunk_by(|one, other| verb(&one.effect) == verb(&other.effect))
            .filter_map(|alike| {
                let total: usize = alike.iter().map(|group| group.clusters.len()).sum();
                Some(format!("{} {}", verb(&alike.first()?.effect), count(total, "cluster")))
            });
        let rest = [
            (bundle.unchanged > 0)
                .then(|| format!("stays the same on {}", count(bundle.unchanged, "cluster"))),
            (bundle.unchanged == 0 && bundle.groups.is_empty()).then(|| "targets no cluster".into()),
            (!bundle.settings.is_empty()).then(|| format!("differs in {}", bundle.settings.join(", "))),
            (bundle.paused && !bundle.groups.is_empty())
                .then(|| "is paused, so new versions would wait".into()),
        ];
        let change = match bundle.change {
            "create" => Tone::Good.of("new"),
            "delete" => Tone::Bad.of("deleted"),
            _ if bundle.differs() => Tone::Busy.of("changed"),
            _ => "no difference".into(),
        };
        cells![&bundle.name, change, Vec::from_iter(tallies.chain(rest.into_iter().flatten())).join("; ")]
    });
    screen.section("Bundles", rows);
}
