//! The pieces that several of the screens have.

use pinnace_crds::{RolloutPhase, StateCounts};
use pinnace_overview::{BundleLine, Cause, ClusterCounts, DeploymentLine, EventLine, Health};
use pinnace_terminal::{Cell, Screen, Tone, cells, count, digits, relative};

const BAR: i64 = 20;

pub fn tone(health: Health) -> Tone {
    match health {
        Health::Failing => Tone::Bad,
        Health::Offline | Health::Pending => Tone::Plain,
        Health::Updating => Tone::Busy,
        Health::Ready => Tone::Good,
    }
}

/// The phase of its rollout, unless its state says more.
pub fn phase(bundle: &BundleLine) -> Cell {
    match bundle.rollout.phase {
        Some(phase @ (RolloutPhase::Stalled | RolloutPhase::RolledBack)) => {
            Tone::Bad.of(format!("{phase:?}"))
        }
        _ if bundle.counts.err_applied > 0 => Tone::Bad.of("ErrApplied"),
        None | Some(RolloutPhase::Complete) => {
            if bundle.state == "Ready" { Tone::Good } else { Tone::Busy }.of(&bundle.state)
        }
        Some(phase) => Tone::Busy.of(format!("{phase:?}")),
    }
}

/// `#` is ready, `!` has failed, and `.` is anything else. Only what is all ready is all `#`.
pub fn bar(counts: &StateCounts) -> String {
    let share = |count: i64| (count.saturating_mul(BAR) / counts.desired_ready.max(1)).clamp(0, BAR) as usize;
    let (ready, failed) = (
        "#".repeat(share(counts.ready)),
        "!".repeat(share(counts.err_applied).max(usize::from(counts.err_applied > 0))),
    );
    format!(
        "[{:.<width$}] {}/{} ready",
        ready + &failed,
        digits(counts.ready),
        digits(counts.desired_ready),
        width = BAR as usize
    )
}

/// A Bundle counts a version that is held back as `WaitApplied`, so the words are not those of the states.
pub fn others(counts: &StateCounts) -> String {
    let waiting = counts.wait_applied + counts.out_of_sync + counts.pending;
    let parts = [
        (counts.err_applied + counts.modified, "failing"),
        (counts.not_ready, "not ready"),
        (waiting, "waiting"),
        (counts.offline, "offline"),
    ];
    Vec::from_iter(
        parts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!("{} {word}", digits(*count))),
    )
    .join(", ")
}

/// The first few, and how many more there are of `all`.
pub fn some<'a>(names: impl Iterator<Item = &'a str>, shown: usize, all: usize) -> String {
    let names = Vec::from_iter(names.take(shown));
    names.join(", ")
        + &if all > names.len() { format!(" +{}", digits(all - names.len())) } else { String::new() }
}

pub fn clusters(screen: &mut Screen, counts: &ClusterCounts) {
    let part = |number: i64, health: Health| {
        (if number > 0 { tone(health) } else { Tone::Plain }).of(format!(
            "{} {}",
            digits(number),
            health.name()
        ))
    };
    screen.line(cells![
        Tone::Strong.of(count(counts.total, "cluster")),
        format!(": {} online (", digits(counts.online)),
        part(counts.ready, Health::Ready),
        ", ",
        part(counts.updating, Health::Updating),
        ", ",
        part(counts.failing, Health::Failing),
        "), ",
        part(counts.offline, Health::Offline),
        ", ",
        part(counts.pending, Health::Pending),
    ]);
}

pub struct Listing {
    pub failures: usize,
    pub others: usize,
    pub message_length: usize,
    pub shows_namespaces: bool,
}

impl Listing {
    pub const WHOLE: Self = Self {
        failures: usize::MAX,
        others: usize::MAX,
        message_length: usize::MAX,
        shows_namespaces: false,
    };

    pub fn cut(&self, message: &str) -> String {
        let mut message = message.to_owned();
        pinnace_protocol::shorten(&mut message, self.message_length);
        message
    }

    fn row(&self, cause: &Cause) -> Vec<Cell> {
        let first = cause.examples.iter().map(|example| example.display_name.as_str());
        cells![
            Tone::Faint.of(&cause.id),
            if self.shows_namespaces { &cause.namespace } else { "" },
            if cause.clusters == 1 { some(first, 1, 1) } else { count(cause.clusters, "cluster") },
            tone(cause.health).of(&cause.state),
            some(cause.bundles.iter().map(String::as_str), 2, cause.bundles.len()),
            self.cut(&cause.message),
        ]
    }

    pub fn causes(&self, screen: &mut Screen, all: &pinnace_overview::Causes) {
        let (failures, others): (Vec<_>, Vec<_>) =
            all.causes.iter().partition(|cause| cause.health == Health::Failing);
        let mut hidden = all.more_causes;
        for (title, causes, most) in
            [("Failures", failures, self.failures), ("Offline or waiting", others, self.others)]
        {
            hidden += causes.len().saturating_sub(most);
            screen.section(title, causes.into_iter().take(most).map(|cause| self.row(cause)));
        }
        if hidden > 0 {
            screen.line(cells![format!("  and {} on fewer clusters", count(hidden, "more cause"))]);
        }
    }
}

/// Its line, and one for each object that there is something to say about.
pub fn deployment(line: &DeploymentLine, namespace: &str) -> Vec<Vec<Cell>> {
    let objects =
        format!("{}/{} objects ready", line.resource_counts.ready, line.resource_counts.desired_ready);
    // Its message would only repeat what its objects say.
    let is_told = ["NotReady", "Modified"].contains(&line.state.as_str()) && !line.resources.is_empty();
    let name = if line.bundle_namespace == namespace {
        line.bundle.clone()
    } else {
        format!("{}/{}", line.bundle_namespace, line.bundle)
    };
    let head = cells![
        name,
        tone(line.health).of(&line.state),
        if line.message.is_empty() || is_told { &objects } else { &line.message }
    ];
    let resources =
        line.resources.iter().map(|it| cells!["", &it.state, format!("{}: {}", it.object, it.message)]);
    let warnings = line.warnings.iter().map(|warning| cells!["", Tone::Busy.of("Warning"), warning]);
    let more = line
        .incomplete
        .then(|| cells!["", "", "and more, which `pinnace-agent status` lists on the cluster"]);
    [head].into_iter().chain(resources).chain(more).chain(warnings).collect()
}

pub fn events(screen: &mut Screen, events: &[EventLine]) {
    let rows = events.iter().skip(events.len().saturating_sub(8)).map(|event| {
        let repeats = if event.count > 1 { format!(" ({} times)", event.count) } else { String::new() };
        let reason = if event.warning { Tone::Bad } else { Tone::Plain }.of(&event.reason);
        cells![
            Tone::Faint.of(relative(&event.last)),
            reason,
            &event.actor,
            format!("{}{repeats}", event.message)
        ]
    });
    screen.section("Events", rows);
}
