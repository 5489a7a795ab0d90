//! Which changes of status are worth an event. The ordinary course of a rollout on one cluster is not.

use pinnace_crds::{BundleStatus, Condition, Kind, RolloutPhase};
use pinnace_store::Event;

const CLUSTER_TROUBLES: &[&str] = &["Offline", "ErrApplied", "Modified", "Cloned", "Restored", "Removing"];
const BUNDLE_TROUBLES: &[&str] =
    &["ErrApplied", "RemovalWaiting", "RemovalPaused", "Unpartitioned", "NameTaken", "NoTargets"];

/// A bundle's newest version, and the phase of its rollout.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Milestone(i64, Option<RolloutPhase>);

impl Milestone {
    pub(crate) fn of(status: &BundleStatus) -> Self {
        Self(status.versions.last().map_or(0, |newest| newest.number), status.rollout.phase)
    }
}

fn told<'a>(conditions: &'a [Condition], trouble: &str) -> Option<&'a str> {
    let ready = conditions.first()?;
    ready.part(trouble).map(|(_, text)| text).or((ready.reason == trouble).then_some(&ready.message))
}

fn begun(kind: Kind, id: (&str, &str), old: &[Condition], new: &[Condition]) -> Vec<Event> {
    let troubles = if kind == Kind::Cluster { CLUSTER_TROUBLES } else { BUNDLE_TROUBLES };
    let fresh = troubles.iter().filter(|trouble| told(old, trouble).is_none());
    fresh.filter_map(|trouble| Some(Event::new(kind, id, trouble, told(new, trouble)?).warning())).collect()
}

pub(crate) fn of_cluster(id: (&str, &str), old: &[Condition], new: &[Condition]) -> Vec<Event> {
    // These hide whatever else is wrong.
    let is_hidden = ["Offline", "Cloned", "Restored"].iter().any(|trouble| told(new, trouble).is_some());
    let gone = CLUSTER_TROUBLES
        .iter()
        .filter(|trouble| told(old, trouble).is_some() && told(new, trouble).is_none());
    let ended = gone.filter_map(|trouble| match *trouble {
        "Offline" => Some(Event::new(Kind::Cluster, id, "Online", "the agent is back")),
        _ => (!is_hidden)
            .then(|| Event::new(Kind::Cluster, id, "Cleared", format!("it is no longer {trouble}"))),
    });
    ended.chain(begun(Kind::Cluster, id, old, new)).collect()
}

pub(crate) fn of_bundle(
    id: (&str, &str),
    (before, old): (Milestone, &[Condition]),
    new: &BundleStatus,
) -> Vec<Event> {
    let mut events = begun(Kind::Bundle, id, old, &new.conditions);
    let (now, Some(version)) = (Milestone::of(new), new.versions.last()) else { return events };
    let event = |reason: &str, message: String| Event {
        topic: format!("{reason}.{}", version.number),
        ..Event::new(Kind::Bundle, id, reason, message)
    };
    if now.0 != before.0 {
        let count = new.summary.as_ref().map_or(0, |summary| summary.counts.desired_ready);
        events.push(event("NewVersion", format!("{version} is for {}", crate::rollout::clusters(count))));
    }
    let why = &new.rollout.message;
    events.extend(match now.1.filter(|_| now != before) {
        None | Some(RolloutPhase::Progressing) => None,
        Some(RolloutPhase::Complete) => Some(event(
            "Complete",
            format!("{version} has rolled out to {}", crate::rollout::clusters(new.rollout.updated)),
        )),
        Some(RolloutPhase::RolledBack) => Some(event("RolledBack", why.clone()).warning()),
        Some(RolloutPhase::Stalled) => Some(event("Stalled", format!("{version}: {why}")).warning()),
        Some(phase) => Some(event(&format!("{phase:?}"), format!("{version}: {why}"))),
    });
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_has_events_for_its_troubles_and_none_for_a_rollout() {
        let ready = |states: &str| {
            let parts = Vec::from_iter(
                states.split_whitespace().map(|state| format!("{state}(1) [Bundle a: why; because]")),
            );
            [Condition::new("Ready", states.is_empty(), states.split(' ').next().unwrap(), parts.join("; "))]
        };
        for (old, new, expected) in [
            ("", "WaitApplied", ""),
            ("WaitApplied", "NotReady", ""),
            ("NotReady", "", ""),
            ("WaitApplied", "ErrApplied", "ErrApplied"),
            ("ErrApplied", "ErrApplied", ""),
            ("ErrApplied", "Offline", "Offline"),
            ("Offline", "ErrApplied", "Online ErrApplied"),
            ("ErrApplied", "WaitApplied", "Cleared"),
            ("Modified", "WaitApplied Modified", ""),
            ("Modified", "ErrApplied Modified", "ErrApplied"),
        ] {
            let events = of_cluster(("ns", "a"), &ready(old), &ready(new));
            assert!(
                events.iter().all(|event| !event.is_warning || event.message == "Bundle a: why; because")
            );
            assert_eq!(
                Vec::from_iter(events.iter().map(|event| &*event.reason)).join(" "),
                expected,
                "{old} to {new}"
            );
        }
    }
}
