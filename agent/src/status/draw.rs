//! Prints the report.

use pinnace_terminal::{Screen, Tone, cells, relative};

use super::Report;

fn tone(state: &str) -> Tone {
    match state {
        "Ready" => Tone::Good,
        "ErrApplied" | "Failing" | "Missing" => Tone::Bad,
        _ => Tone::Busy,
    }
}

fn contact(screen: &mut Screen, report: &Report) {
    let agent = match &report.agent {
        Some(holder) => Tone::Good.of(format!("runs as {holder}")),
        None => Tone::Bad.of(format!("none runs for namespace {}, so nothing is repaired", report.namespace)),
    };
    let last = match report.last_contact.as_ref().map(|time| format!("{time} ({})", relative(time))) {
        Some(time) if report.connected && report.answers => {
            Tone::Good.of(format!("{time}, and no poll has failed since"))
        }
        Some(time) if report.connected && report.steps.0.iter().any(|check| !check.ok) => Tone::Busy
            .of(format!("it has been in contact since {time}, and notes a loss only after some minutes")),
        Some(time) if report.connected => {
            Tone::Good.of(format!("it is in contact now, and has been since {time}"))
        }
        Some(time) if report.last_contact_is_lower_bound => {
            Tone::Bad.of(format!("{time} or later: it was still in contact when it ended without warning"))
        }
        Some(time) => Tone::Bad.of(time),
        None => Tone::Bad.of("none is on record"),
    };
    let failure = (!report.failure.is_empty()).then(|| cells![Tone::Strong.of("It says"), &report.failure]);
    screen.table(
        "",
        [cells![Tone::Strong.of("Agent"), agent], cells![Tone::Strong.of("Last contact"), last]]
            .into_iter()
            .chain(failure)
            .collect(),
    );
}

pub(super) fn draw(screen: &mut Screen, report: &Report) {
    if report.deployments.is_some() {
        contact(screen, report);
    }
    let steps = report.steps.0.iter().map(|check| {
        cells![if check.ok { Tone::Good.of("ok") } else { Tone::Bad.of("FAILS") }, check.step, &check.detail]
    });
    screen.section("Connecting, as tried just now", steps);
    if report.steps.0.len() == 1 {
        screen.line(cells!["  Give --bootstrap to try the way to the upstream."]);
    }
    let Some(deployments) = &report.deployments else { return };
    let rows = deployments.iter().flat_map(|it| {
        let unready = Vec::from_iter(it.objects.iter().filter(|object| object.state != "Ready"));
        let version =
            it.version.iter().flat_map(|version| version.split(':')).filter_map(|digest| digest.get(..8));
        let count = format!("{}/{} objects ready", it.objects.len() - unready.len(), it.objects.len());
        let head = cells![
            &it.name,
            tone(&it.state).of(&it.state),
            count,
            Tone::Faint.of(version
                .map(String::from)
                .reduce(|files, options| format!("version {files}:{options}"))
                .unwrap_or_default()),
            &it.message
        ];
        [head].into_iter().chain(unready.into_iter().map(|object| {
            cells!["", tone(object.state).of(object.state), format!("{}: {}", object.object, object.message)]
        }))
    });
    screen.section("Deployed", rows.chain(deployments.is_empty().then(|| cells!["nothing"])));
    if !report.answers {
        screen
            .line(cells![Tone::Faint.of(
                "  No agent can be asked from here, so drift and a newer version's errors do not show."
            )]);
    }
}
